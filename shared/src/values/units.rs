//! Pieces of work on values. Each is plain data, and may be done anywhere, in any order, and twice.

use serde::{Deserialize, Serialize};

use super::{Comparison, ExpectedDelta, RowBands, Stats};
use crate::quant::{Fetcher, Window};
use crate::source::{Location, SourceError};
use crate::tensor::{TensorView, common_tiles, files_of};

/// The statistics of one window.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ScanUnit {
    pub view: TensorView,
    pub window: Window,
    /// The rows among which runs of zeros are looked for, with nothing seen yet.
    pub bands: RowBands,
}

/// The outcome of a [`ScanUnit`], or of several together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Measurement {
    pub stats: Stats,
    pub bands: RowBands,
}

impl Measurement {
    pub fn new(stats: Stats, bands: RowBands) -> Self {
        Self { stats, bands }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.stats.merge(&other.stats);
        self.bands.merge(&other.bands);
    }
}

impl ScanUnit {
    /// The files that it reads.
    pub fn files(&self) -> Vec<&Location> {
        self.view.files()
    }

    /// About how many bytes it reads.
    pub fn bytes(&self) -> u64 {
        self.view.bytes_in(&self.window)
    }

    /// Does it on this thread. `advance` is told the bytes read, and stops the work, which then
    /// gives `None`, by returning `false`.
    pub async fn run(
        &self,
        fetcher: &mut Fetcher<'_>,
        mut advance: impl FnMut(u64) -> bool,
    ) -> Result<Option<Measurement>, SourceError> {
        let (mut stats, mut bands, mut reader) = (Stats::default(), self.bands.clone(), self.view.reader());
        for window in self.view.tiles(&self.window) {
            let tile = reader.tile(fetcher, window).await?;
            stats.add_tile(&tile);
            bands.add_tile(&tile);
            if !advance(self.view.bytes_in(&tile.window)) {
                return Ok(None);
            }
        }
        Ok(Some(Measurement { stats, bands }))
    }
}

/// The comparison of one window of two tensors of the same size.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CompareUnit {
    /// Without a base, all values are new, and only those that are not finite are counted.
    pub(crate) base: Option<TensorView>,
    pub(crate) other: TensorView,
    pub(crate) window: Window,
    pub(crate) delta: Option<ExpectedDelta>,
}

impl CompareUnit {
    /// The files that it reads.
    pub fn files(&self) -> Vec<&Location> {
        let of_adapter = self.delta.iter().flat_map(ExpectedDelta::views);
        files_of(self.base.iter().chain([&self.other]).chain(of_adapter))
    }

    /// About how many bytes it reads.
    pub fn bytes(&self) -> u64 {
        self.base.iter().chain([&self.other]).map(|view| view.bytes_in(&self.window)).sum()
    }

    /// Does it on this thread, with `advance` as for [`ScanUnit::run`].
    pub async fn run(
        &self,
        fetcher: &mut Fetcher<'_>,
        mut advance: impl FnMut(u64) -> bool,
    ) -> Result<Option<Comparison>, SourceError> {
        let Some(base) = &self.base else {
            let unit = ScanUnit { view: self.other.clone(), window: self.window.clone(), bands: RowBands::default() };
            return Ok(unit.run(fetcher, advance).await?.map(|Measurement { stats, .. }| Comparison {
                new_nan: stats.nan,
                new_inf: stats.inf,
                ..Comparison::default()
            }));
        };
        let fitting = match &self.delta {
            Some(delta) => Some(delta.prepare(fetcher, base, &self.window).await?),
            None => None,
        };
        let mut comparison = Comparison::default();
        let (mut base_reader, mut other_reader) = (base.reader(), self.other.reader());
        for window in common_tiles(&[base, &self.other], &self.window) {
            let base_tile = base_reader.tile(fetcher, window.clone()).await?;
            let other_tile = other_reader.tile(fetcher, window.clone()).await?;
            match &fitting {
                Some(fitting) => fitting.add_tiles(&base_tile, &other_tile, &mut comparison),
                None => comparison.add_tiles(&base_tile, &other_tile),
            }
            if !advance(base.bytes_in(&window) + self.other.bytes_in(&window)) {
                return Ok(None);
            }
        }
        Ok(Some(comparison))
    }
}
