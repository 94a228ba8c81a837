//! What Shardlens keeps on disk: plain files, private to the user.
//!
//! Each is written under a unique name and renamed, since locks cannot be trusted on Lustre and
//! NFS, and each carries a format version. Those whose names end in `.gz` are compressed.

use std::fs;
use std::io::{BufWriter, Read};
use std::path::Path;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::system;

/// Version 2 added what a reader of version 1 would skip, and so get a verdict wrong: a report's
/// coverage, and a job's strictness. Both have defaults, so the same types read both versions.
/// In version 3, a saved report holds its manifest as that was understood.
const FORMAT: u32 = 3;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    content: T,
}

/// For the record of a job. It does not wait for the disk, as what a power cut loses can be done again.
pub fn write<T: Serialize>(path: &Path, content: &T) -> Result<()> {
    system::write_private_file(path, |file| {
        let stored = Stored { format: FORMAT, content };
        if !is_compressed(path) {
            return Ok(serde_json::to_writer(file, &stored)?);
        }
        let mut compressed = BufWriter::with_capacity(64 << 10, GzEncoder::new(file, Compression::new(2)));
        serde_json::to_writer(&mut compressed, &stored)?;
        compressed.into_inner()?.finish().map(drop)
    })
}

/// For what cannot be made again.
pub fn write_durably<T: Serialize>(path: &Path, content: &T) -> Result<()> {
    write(path, content)?;
    fs::File::open(path).and_then(|file| file.sync_data()).map_err(|cause| Error::state(path, "written", cause))
}

fn is_compressed(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "gz")
}

pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let read = || -> Result<T, Box<dyn std::error::Error>> {
        let (mut file, mut bytes) = (fs::File::open(path)?, Vec::new());
        if is_compressed(path) {
            GzDecoder::new(file).read_to_end(&mut bytes)?
        } else {
            file.read_to_end(&mut bytes)?
        };
        match serde_json::from_slice::<Stored<IgnoredAny>>(&bytes)?.format {
            ..=FORMAT => Ok(serde_json::from_slice::<Stored<T>>(&bytes)?.content),
            newer => Err(format!("it has format version {newer}, which needs a newer Shardlens").into()),
        }
    };
    read().map_err(|cause| Error::state(path, "read", cause))
}

/// The names in `folder`, in order, without those of files still being written.
pub fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<String> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.retain(|name| !name.starts_with('.'));
    names.sort();
    names
}

/// The lengths of the parts of a [`new_id`].
pub const ID_PARTS: [usize; 3] = [8, 6, 9];

/// A new name that sorts after earlier ones.
pub fn new_id() -> String {
    format!("{}{}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S-%3f"), system::random_hex::<3>())
}
