//! Small, real checkpoints with a manifest of each of the three kinds, and a GGUF conversion.
//! The same every time.

mod cache;
mod conversion;
mod gguf;
mod merge;
mod tensors;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;
use sha2::{Digest, Sha256};
use shardlens_engine::system;

/// Writes the examples under `folder`, and returns the paths of their manifests.
pub fn write(folder: &Path) -> Result<Vec<PathBuf>> {
    let folder = std::path::absolute(folder)?;
    Ok(vec![
        conversion::write(&folder.join("conversion"))?,
        cache::write(&folder.join("cache"))?,
        merge::write(&folder.join("merge"))?,
    ])
}

/// Writes a model and its faulty GGUF conversion under `folder`, and returns the model's folder.
pub fn write_gguf(folder: &Path) -> Result<PathBuf> {
    gguf::write(&std::path::absolute(folder)?.join("gguf"))
}

/// Leaves a file alone that is already right, as another server may be reading it.
fn put(path: PathBuf, content: &[u8]) -> Result<PathBuf> {
    if std::fs::read(&path).ok().as_deref() != Some(content) {
        system::write_private_file(&path, |file| file.write_all(content)).context("the examples cannot be written")?;
    }
    Ok(path)
}

fn put_json(path: PathBuf, document: &Value) -> Result<PathBuf> {
    put(path, format!("{document:#}\n").as_bytes())
}

fn sha256(content: &[u8]) -> String {
    hex::encode(Sha256::digest(content))
}
