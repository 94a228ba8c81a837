//! The units of work that several checks use: hashing a file, and measuring or comparing values.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::digest::Algorithm;
use crate::quant::Fetcher;
use crate::source::{Hashed, Location, Source, SourceError, hash_source};
use crate::values::{CompareUnit, Comparison, Measurement, ScanUnit};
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

/// The output of a [`ScanUnit`].
#[derive(Clone, Serialize, Deserialize)]
pub struct Measured {
    pub measurement: Measurement,
    /// The adapter that computed it, unless the processor did.
    pub gpu: Option<Box<str>>,
}

impl Unit for ScanUnit {
    type Output = Measured;

    const KIND: &str = "measure";
    const STAGE: &str = "scanning";
    const NOUN: &str = "piece";

    fn files(&self) -> Vec<&Location> {
        self.files()
    }

    fn bytes(&self) -> u64 {
        self.bytes()
    }

    fn reads(&self) -> Vec<(&Location, Range<u64>)> {
        self.reads()
    }

    async fn run(&self, source: &dyn Source, advance: Advance<'_>) -> Result<Measured, SourceError> {
        let measurement = self.run(&mut Fetcher::new(source), advance).await?.ok_or_else(SourceError::cancelled)?;
        Ok(Measured { measurement, gpu: None })
    }
}

impl Unit for CompareUnit {
    type Output = Comparison;

    const KIND: &str = "compare";
    const STAGE: &str = "comparing";
    const NOUN: &str = "piece";

    fn files(&self) -> Vec<&Location> {
        self.files()
    }

    fn bytes(&self) -> u64 {
        self.bytes()
    }

    fn reads(&self) -> Vec<(&Location, Range<u64>)> {
        self.reads()
    }

    async fn run(&self, source: &dyn Source, advance: Advance<'_>) -> Result<Comparison, SourceError> {
        self.run(&mut Fetcher::new(source), advance).await?.ok_or_else(SourceError::cancelled)
    }
}
