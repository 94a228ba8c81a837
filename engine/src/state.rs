//! What Shardlens keeps on disk: plain files, private to the user.
//!
//! Each is written under a unique name and renamed, since locks cannot be trusted on Lustre and
//! NFS, and each carries a format version.

use std::fs;
use std::path::Path;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::system;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    content: T,
}

pub fn write<T: Serialize>(path: &Path, content: &T) -> Result<()> {
    write_as(FORMAT, path, content)
}

/// For a kind of file whose format has a later version than the others.
pub fn write_as<T: Serialize>(format: u32, path: &Path, content: &T) -> Result<()> {
    system::write_private_file(path, |file| Ok(serde_json::to_writer(file, &Stored { format, content })?))
}

pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    read_up_to(FORMAT, path)
}

pub fn read_up_to<T: DeserializeOwned>(latest_format: u32, path: &Path) -> Result<T> {
    let read = || -> Result<T, Box<dyn std::error::Error>> {
        let bytes = fs::read(path)?;
        match serde_json::from_slice::<Stored<IgnoredAny>>(&bytes)?.format {
            format if format <= latest_format => Ok(serde_json::from_slice::<Stored<T>>(&bytes)?.content),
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

/// A new name that sorts after earlier ones.
pub fn new_id() -> String {
    format!("{}{}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S-%3f"), system::random_hex::<3>())
}
