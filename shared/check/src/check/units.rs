//! Hashing a whole file, which several checks ask for.

use serde::{Deserialize, Serialize};

use crate::digest::Algorithm;
use crate::source::{Hashed, Location, Source, SourceError, hash_source};
use crate::work::{Advance, Unit};

/// A file to hash whole.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HashUnit {
    pub at: Location,
    /// Zero if unknown. It serves for scheduling and progress only.
    pub size: u64,
    pub algorithms: Vec<Algorithm>,
}

impl Unit for HashUnit {
    type Output = Hashed;

    const KIND: &str = "hash";
    const STAGE: &str = "hashing";
    const NOUN: &str = "file";

    fn files(&self) -> Vec<&Location> {
        vec![&self.at]
    }

    fn bytes(&self) -> u64 {
        self.size
    }

    async fn run(&self, source: &dyn Source, advance: Advance<'_>) -> Result<Hashed, SourceError> {
        hash_source(source, &self.at, &self.algorithms, |bytes| _ = advance(bytes)).await
    }

    fn mark_reused(output: &mut Hashed) {
        output.reused = true;
    }
}
