//! Which unit gives the digest of each tensor.

use foldhash::HashMap;
use sha2::{Digest, Sha256};

use super::units::{FileUnit, TensorUnit};
use crate::model::Elements;
use crate::quant::ByteRange;
use crate::source::Location;
use crate::work::{Results, Unit};

/// Where a tensor's digest comes from.
pub enum Origin {
    Known(String),
    /// The tensor unit at this position.
    Unit(usize),
    /// The file unit at this position, which hashes this range among others.
    InFile(usize, ByteRange),
    /// It has none, for this reason.
    Unreadable(String),
}

/// The outcome of each unit of a [`Plan`].
#[derive(Default)]
pub struct DigestResults {
    pub tensors: Results<TensorUnit>,
    pub files: Results<FileUnit>,
}

#[derive(Default)]
pub struct Plan {
    pub tensor_units: Vec<TensorUnit>,
    pub file_units: Vec<FileUnit>,
    file_positions: HashMap<Location, usize>,
}

impl Plan {
    /// Files come first, so that the tensors in them need no units of their own.
    pub fn add_file(&mut self, at: Location, size: u64) {
        self.file_positions.insert(at.clone(), self.file_units.len());
        self.file_units.push(FileUnit { at, size, tensors: Vec::new() });
    }

    pub fn add_tensor(&mut self, elements: Result<Elements, String>) -> Origin {
        let unit = match elements {
            Ok(elements) => TensorUnit(elements),
            Err(why) => return Origin::Unreadable(why),
        };
        if unit.bytes() == 0 {
            return Origin::Known(hex::encode(Sha256::digest([])));
        }
        if let Some(bytes) = unit.in_place()
            && let Some(&file) = self.file_positions.get(&*bytes.at)
        {
            self.file_units[file].tensors.push(bytes.range());
            return Origin::InFile(file, bytes.clone());
        }
        self.tensor_units.push(unit);
        Origin::Unit(self.tensor_units.len() - 1)
    }

    /// Once all tensors are added. Those that share all their bytes are then hashed once.
    pub fn finish(&mut self) {
        for unit in &mut self.file_units {
            unit.tensors.sort_by_key(|range| (range.start, range.end));
            unit.tensors.dedup();
        }
    }

    pub fn digest(&self, origin: &Origin, results: &DigestResults) -> Result<String, String> {
        const NOT_HASHED: &str = "it was not hashed";
        match origin {
            Origin::Known(digest) => Ok(digest.clone()),
            Origin::Unreadable(why) => Err(why.clone()),
            Origin::Unit(unit) => {
                let hashed = results.tensors.get(*unit).ok_or(NOT_HASHED)?.as_ref()?;
                hashed.sha256().map(str::to_owned).map_err(|error| error.message)
            }
            Origin::InFile(unit, bytes) => {
                let (digests, wanted) = (results.files.get(*unit).ok_or(NOT_HASHED)?.as_ref()?, bytes.range());
                let ranges = &self.file_units[*unit].tensors;
                let position = ranges.partition_point(|range| (range.start, range.end) < (wanted.start, wanted.end));
                Ok(digests.tensor_digests().get(position).ok_or(NOT_HASHED)?.clone())
            }
        }
    }
}
