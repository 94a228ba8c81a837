//! The work on one file: its digests, those of its tensors, and the statistics of its weights.

use std::ops::Range;

use bytes::Bytes;
use futures::StreamExt;
use futures::channel::mpsc;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::sweep::Sweep;
use crate::check::FileUnit;
use crate::digest::{Algorithm, Digests, Hasher};
use crate::source::{Hashed, Location, Source, SourceError};
use crate::values::ScanUnit;
use crate::work::{Advance, Results, Unit};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PassUnit {
    pub at: Location,
    /// Zero if unknown.
    pub size: u64,
    pub algorithms: Vec<Algorithm>,
    /// The ranges that are hashed by themselves too, by their starts.
    pub(super) tensors: Vec<Range<u64>>,
    pub(super) scans: Vec<ScanUnit>,
}

/// All that a pass gives but the digests of the whole file.
#[derive(Clone, Serialize, Deserialize)]
pub struct Swept {
    size: u64,
    pub(super) tensors: Vec<String>,
    pub(super) scans: Results<ScanUnit>,
}

/// The output of a [`PassUnit`].
#[derive(Clone, Serialize, Deserialize)]
pub struct PassResults {
    pub(super) hashed: Hashed,
    pub(super) swept: Swept,
}

impl Swept {
    pub fn with_digests(self, digests: Digests) -> PassResults {
        PassResults { hashed: Hashed::new(self.size, digests), swept: self }
    }
}

impl PassResults {
    /// The size of the file, and its SHA-256.
    pub(in crate::check) fn file_digest(&self) -> Result<(u64, &str), String> {
        Ok((self.hashed.size, self.hashed.sha256().map_err(|error| error.message)?))
    }

    /// In the order of the unit's ranges.
    pub(in crate::check) fn tensor_digests(&self) -> &[String] {
        &self.swept.tensors
    }

    pub(super) fn without_scans(&self) -> Self {
        let swept = Swept { size: self.swept.size, tensors: self.swept.tensors.clone(), scans: Vec::new() };
        Self { hashed: self.hashed.clone(), swept }
    }
}

/// The digests for a receipt are a pass that scans nothing.
impl From<FileUnit> for PassUnit {
    fn from(FileUnit { at, size, tensors }: FileUnit) -> Self {
        Self { at, size, algorithms: vec![Algorithm::Sha256], tensors, scans: Vec::new() }
    }
}

impl PassUnit {
    pub(super) fn new(at: Location, size: u64) -> Self {
        Self { at, size, algorithms: Vec::new(), tensors: Vec::new(), scans: Vec::new() }
    }

    pub(super) fn add_algorithms(&mut self, more: &[Algorithm]) {
        self.algorithms.extend(more);
        self.algorithms.sort();
        self.algorithms.dedup();
    }

    /// Scans the file's weights in the order in which they lie, and sends all its bytes to `pieces` on the way.
    /// Whoever receives them computes the file's digests, which may be on another core.
    ///
    /// Of a local file, each piece but the last is a whole number of SHA-256 blocks.
    pub async fn sweep(
        &self,
        source: &dyn Source,
        advance: Advance<'_>,
        pieces: mpsc::Sender<Bytes>,
    ) -> Result<Swept, SourceError> {
        let start_of = |scan: &ScanUnit| scan.reads().first().map_or(0, |(_, range)| range.start);
        let mut order: Vec<(u64, usize)> = self.scans.iter().map(start_of).zip(0..).collect();
        order.sort_unstable();

        let sweep = Sweep::new(source, self, advance, pieces);
        let mut scans = vec![Err(String::new()); self.scans.len()];
        for (start, place) in order {
            sweep.pass_to(start).await?;
            // The sweep counts the bytes, so a scan only asks whether to go on.
            let measured = self.scans[place].run(&sweep, &|_| advance(0)).await;
            sweep.ensure_sound().await?;
            scans[place] = measured.map_err(|error| error.message);
        }
        if !advance(0) {
            return Err(SourceError::cancelled());
        }
        let (size, tensors) = sweep.finish().await?;
        Ok(Swept { size, tensors, scans })
    }
}

impl Unit for PassUnit {
    type Output = PassResults;

    const KIND: &str = "pass";
    const STAGE: &str = "hashing and scanning";
    const NOUN: &str = "file";

    fn files(&self) -> Vec<&Location> {
        let of_scans = self.scans.iter().flat_map(Unit::files);
        [&self.at].into_iter().chain(of_scans).collect::<IndexSet<_>>().into_iter().collect()
    }

    fn bytes(&self) -> u64 {
        self.size
    }

    async fn run(&self, source: &dyn Source, advance: Advance<'_>) -> Result<PassResults, SourceError> {
        let (sender, mut pieces) = mpsc::channel::<Bytes>(0);
        let hash = async {
            let mut hasher = Hasher::new(&self.algorithms, self.size);
            while let Some(piece) = pieces.next().await {
                hasher.update(&piece);
            }
            hasher.finish()
        };
        let (swept, digests) = futures::join!(self.sweep(source, advance, sender), hash);
        Ok(swept?.with_digests(digests))
    }

    fn mark_reused(output: &mut PassResults) {
        output.hashed.reused = true;
    }
}
