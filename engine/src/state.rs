//! What Shardlens keeps on disk: plain files, private to the user.
//!
//! Each is written under a unique name and renamed, since locks cannot be trusted on Lustre and
//! NFS, and each carries a format version.

use std::fs::{self, DirBuilder};
use std::io::{BufWriter, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use etcetera::BaseStrategy;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    content: T,
}

/// The state folder, which may not exist yet.
pub fn folder() -> PathBuf {
    let of_platform = || {
        let folders = etcetera::choose_base_strategy().ok()?;
        Some(folders.state_dir().unwrap_or(folders.data_dir()).join("shardlens"))
    };
    let folder = crate::env::path("SHARDLENS_STATE_DIR").or_else(of_platform).unwrap_or(".shardlens".into());
    std::path::absolute(&folder).unwrap_or(folder)
}

pub fn create_folder(folder: &Path) -> Result<()> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    created.with_context(|| format!("{} cannot be created", folder.display()))
}

/// Puts a whole file in place, or leaves what was there.
pub fn write_with(path: &Path, fill: impl FnOnce(&mut dyn Write) -> std::io::Result<()>) -> Result<()> {
    let folder = path.parent().context("a file has a folder")?;
    create_folder(folder)?;
    let write = || {
        let mut file = BufWriter::new(tempfile::NamedTempFile::new_in(folder)?);
        fill(&mut file)?;
        let file = file.into_inner()?;
        file.as_file().sync_data()?;
        file.persist(path).map(drop).map_err(|failure| failure.error)
    };
    write().with_context(|| format!("{} cannot be written", path.display()))
}

pub fn write<T: Serialize>(path: &Path, content: &T) -> Result<()> {
    write_with(path, |file| Ok(serde_json::to_writer(file, &Stored { format: FORMAT, content })?))
}

pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let read = || {
        let bytes = fs::read(path)?;
        match serde_json::from_slice::<Stored<serde::de::IgnoredAny>>(&bytes)?.format {
            FORMAT => Ok(serde_json::from_slice::<Stored<T>>(&bytes)?.content),
            newer => bail!("it has format version {newer}, which needs a newer Shardlens"),
        }
    };
    read().with_context(|| format!("{} cannot be read", path.display()))
}

/// The names in `folder`, in order, without those of files still being written.
pub fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<String> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.retain(|name| !name.starts_with('.'));
    names.sort();
    names
}

/// Unguessable hex digits, two for each of `N` bytes.
pub fn random<const N: usize>() -> String {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system has randomness");
    hex::encode(bytes)
}

/// A new name that sorts after earlier ones.
pub fn new_id() -> String {
    format!("{}{}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S-%3f"), random::<3>())
}

/// RFC 3339, in UTC.
pub fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}
