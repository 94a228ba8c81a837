//! Which task gives the digest of each tensor.

use foldhash::HashMap;
use sha2::{Digest, Sha256};

use super::tasks::{FileDigests, FileTask, TensorTask};
use crate::model::Elements;
use crate::quant::ByteRange;
use crate::source::{Hashed, Location};

/// Where a tensor's digest comes from.
pub enum Origin {
    Known(String),
    /// The tensor task at this position.
    Task(usize),
    /// The file task at this position, which hashes this range among others.
    InFile(usize, ByteRange),
    /// It has none, for this reason.
    Unreadable(String),
}

/// The outcome of each task of a [`super::FingerprintCheck`].
#[derive(Default)]
pub struct DigestResults {
    tensors: Vec<Result<Hashed, String>>,
    pub(super) files: Vec<Result<FileDigests, String>>,
}

impl DigestResults {
    pub fn new(tensors: Vec<Result<Hashed, String>>, files: Vec<Result<FileDigests, String>>) -> Self {
        Self { tensors, files }
    }
}

#[derive(Default)]
pub struct Plan {
    pub tensor_tasks: Vec<TensorTask>,
    pub file_tasks: Vec<FileTask>,
    file_positions: HashMap<Location, usize>,
}

impl Plan {
    /// Files come first, so that the tensors in them need no tasks of their own.
    pub fn add_file(&mut self, at: Location, size: u64) {
        self.file_positions.insert(at.clone(), self.file_tasks.len());
        self.file_tasks.push(FileTask { at, size, tensors: Vec::new() });
    }

    pub fn add_tensor(&mut self, elements: Result<Elements, String>) -> Origin {
        let task = match elements {
            Ok(elements) => TensorTask(elements),
            Err(why) => return Origin::Unreadable(why),
        };
        if task.bytes() == 0 {
            return Origin::Known(hex::encode(Sha256::digest([])));
        }
        if let Some(bytes) = task.in_place()
            && let Some(&file) = self.file_positions.get(&*bytes.at)
        {
            self.file_tasks[file].tensors.push(bytes.range());
            return Origin::InFile(file, bytes.clone());
        }
        self.tensor_tasks.push(task);
        Origin::Task(self.tensor_tasks.len() - 1)
    }

    /// Once all tensors are added. Those that share all their bytes are then hashed once.
    pub fn finish(&mut self) {
        for task in &mut self.file_tasks {
            task.tensors.sort_by_key(|range| (range.start, range.end));
            task.tensors.dedup();
        }
    }

    pub fn digest(&self, origin: &Origin, results: &DigestResults) -> Result<String, String> {
        const NOT_HASHED: &str = "it was not hashed";
        match origin {
            Origin::Known(digest) => Ok(digest.clone()),
            Origin::Unreadable(why) => Err(why.clone()),
            Origin::Task(task) => {
                let hashed = results.tensors.get(*task).ok_or(NOT_HASHED)?.as_ref()?;
                hashed.sha256().map(str::to_owned).map_err(|error| error.message)
            }
            Origin::InFile(task, bytes) => {
                let (digests, wanted) = (results.files.get(*task).ok_or(NOT_HASHED)?.as_ref()?, bytes.range());
                let ranges = &self.file_tasks[*task].tensors;
                let position = ranges.partition_point(|range| (range.start, range.end) < (wanted.start, wanted.end));
                Ok(digests.tensors.get(position).ok_or(NOT_HASHED)?.clone())
            }
        }
    }
}
