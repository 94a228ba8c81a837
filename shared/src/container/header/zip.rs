//! Zip archives, which PyTorch files are too, end in a record that a truncated one lacks.

use futures::TryStreamExt;

use crate::human;
use crate::source::{Location, Source, SourceError, Span};
use crate::verdict::{Code, Finding};

pub const MAGIC: &[u8] = b"PK\x03\x04";

/// The record, and the longest comment that may follow it.
const REACH: u64 = 22 + u16::MAX as u64;

pub(super) async fn check_end(
    source: &dyn Source,
    at: &Location,
    size: Option<u64>,
) -> Result<Option<Finding>, SourceError> {
    let unknown = |cause: &str| Ok(Some(Finding::not_checked(format!("{cause}, so truncation cannot be judged"))));
    let Some(size) = size else { return unknown("the server gives no file size") };
    let start = size.saturating_sub(REACH);
    let reading = source.open(at, Span { start, end: Some(size) }).await?;
    if reading.start != start {
        return unknown("the server would send the whole archive to show its end");
    }
    let end: Vec<u8> = reading.body.map_ok(Vec::from).try_concat().await?;
    let is_whole = end.windows(22).any(|record| record.starts_with(b"PK\x05\x06"));
    let message = format!(
        "it is a zip archive that stops after {} without its directory; download or copy it again",
        human::count(size, "byte")
    );
    Ok((!is_whole).then(|| Finding::error(Code::Truncated, message)))
}
