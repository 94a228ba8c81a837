//! Checks each member of a zip archive against the CRC-32 in its directory.

use miniz_oxide::inflate::stream::{InflateState, inflate};
use miniz_oxide::{DataFormat, MZError, MZFlush, MZStatus};

use super::zip::{self, Archive, Member, Method};
use super::{Ranges, Stop};
use crate::source::SourceError;
use crate::verdict::Finding;

const PIECE_BYTES: u64 = 8 << 20;

/// A legacy PyTorch file is no archive, and neither is a `.distcp` file or the first piece of a cut one.
pub async fn is_one_archive(name: &str, file: &Ranges<'_>) -> bool {
    let is_partial = crate::container::distributed::is_data(name) || crate::format::is_first_piece(name);
    !is_partial && zip::starts_archive(file).await.unwrap_or(false)
}

/// Reads all of the archive in `file`, up to its first damaged member. `None` if all are sound.
/// `advance` is told the bytes read, and stops the work by returning `false`.
pub async fn check(file: &Ranges<'_>, advance: &dyn Fn(u64) -> bool) -> Option<Finding> {
    check_members(file, advance).await.err().map(|Stop(finding)| *finding)
}

async fn check_members(file: &Ranges<'_>, advance: &dyn Fn(u64) -> bool) -> Result<(), Stop> {
    let archive = Archive::open(file, zip::LONGEST_END).await?;
    let can_check = |member: &&Member| member.has_crc() && member.method != Method::Other;
    for member in archive.members.iter().filter(can_check) {
        member.check_crc(crc_of(&archive, member, advance).await?)?;
    }
    match archive.members.iter().find(|member| !can_check(member)) {
        None => Ok(()),
        Some(member) if member.has_crc() => Err(member.not_read()),
        Some(member) => Err(Stop::not_read(format!(
            "no digest is listed, and its member {} was saved without a CRC",
            member.label()
        ))),
    }
}

async fn crc_of(archive: &Archive<'_>, member: &Member, advance: &dyn Fn(u64) -> bool) -> Result<u32, Stop> {
    let data = archive.locate(member).await?;
    let mut crc = crc32fast::Hasher::new();
    let mut inflater = (member.method == Method::Deflated).then(|| InflateState::new_boxed(DataFormat::Raw));
    for start in data.clone().step_by(PIECE_BYTES as usize) {
        let piece = archive.file.read(start, PIECE_BYTES.min(data.end - start)).await?;
        match &mut inflater {
            Some(inflater) => add_inflated(inflater, &piece, &mut crc).map_err(|_| member.not_inflated())?,
            None => crc.update(&piece),
        }
        if !advance(piece.len() as u64) {
            return Err(SourceError::other("the check of its CRCs was stopped").into());
        }
    }
    Ok(crc.finalize())
}

fn add_inflated(inflater: &mut InflateState, mut piece: &[u8], crc: &mut crc32fast::Hasher) -> Result<(), MZError> {
    let mut content = vec![0; 1 << 16];
    loop {
        let step = inflate(inflater, piece, &mut content, MZFlush::None);
        crc.update(&content[..step.bytes_written]);
        piece = &piece[step.bytes_consumed..];
        match step.status {
            // `Buf` means that it needs the next piece.
            Ok(MZStatus::StreamEnd) | Err(MZError::Buf) => return Ok(()),
            Ok(_) if step.bytes_consumed + step.bytes_written == 0 => return Ok(()),
            Ok(_) => {}
            Err(error) => return Err(error),
        }
    }
}
