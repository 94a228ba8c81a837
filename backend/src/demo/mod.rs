//! Small, real checkpoints with a manifest of each of the three kinds, a GGUF conversion and a training run.
//! The same every time.

mod cache;
mod conversion;
mod gguf;
mod merge;
mod run;
mod tensors;

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;
use sha2::{Digest, Sha256};

/// The examples, before they are written.
pub struct Examples {
    pub files: Files,
    pub manifests: [PathBuf; 3],
    /// Those of the model that has a faulty GGUF conversion, and of a training run.
    pub folders: [PathBuf; 2],
}

impl Examples {
    pub fn in_folder(folder: &Path) -> Result<Self> {
        let folder = std::path::absolute(folder)?;
        let mut files = Files::default();
        let manifests = [
            conversion::add(&mut files, &folder.join("conversion"))?,
            cache::add(&mut files, &folder.join("cache"))?,
            merge::add(&mut files, &folder.join("merge"))?,
        ];
        let folders = [gguf::add(&mut files, &folder.join("gguf"))?, run::add(&mut files, &folder.join("run"))?];
        Ok(Self { files, manifests, folders })
    }
}

/// Paths, and what is to be written there.
#[derive(Default)]
pub struct Files(pub Vec<(PathBuf, Vec<u8>)>);

impl Files {
    fn put(&mut self, path: PathBuf, content: &[u8]) -> PathBuf {
        self.0.push((path.clone(), content.to_vec()));
        path
    }

    fn put_json(&mut self, path: PathBuf, document: &Value) -> PathBuf {
        self.put(path, format!("{document:#}\n").as_bytes())
    }
}

fn sha256(content: &[u8]) -> String {
    hex::encode(Sha256::digest(content))
}
