//! Pieces of work on values. Each is plain data, and may be done anywhere, in any order, and twice.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use thin_vec::ThinVec;

use super::bytes::have_same_bytes;
use super::samples::SampleHashes;
use super::{Comparison, Difference, ExpectedDelta, LevelRule, RowBands, SampleRun, SampleSearch, Stats, levels};
use crate::quant::{Fetcher, Tile, Window};
use crate::source::{Location, Source, SourceError};
use crate::tensor::{TensorView, common_tiles, files_of};
use crate::work::{Advance, Unit};

/// The statistics of one window.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ScanUnit {
    pub view: TensorView,
    pub window: Window,
    /// The rows among which runs of zeros are looked for, with nothing seen yet.
    pub bands: RowBands,
    /// For an array of data. The window then holds whole samples.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub samples: Option<Box<SampleSearch>>,
}

impl ScanUnit {
    /// For the statistics alone.
    pub fn new(view: TensorView, window: Window) -> Self {
        Self { view, window, bands: RowBands::default(), samples: None }
    }
}

/// The outcome of a [`ScanUnit`], or of several together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    pub stats: Stats,
    pub bands: RowBands,
    /// Of just those scales that are zero or not finite, if there are any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bad_scales: Option<Box<Stats>>,
    /// If its samples were hashed. A merge leaves these out, as a cache has millions.
    #[serde(default, skip_serializing_if = "ThinVec::is_empty")]
    pub samples: ThinVec<SampleRun>,
}

impl Measurement {
    pub fn new(bands: RowBands) -> Self {
        Self { bands, ..Self::default() }
    }

    /// Takes in all that a tile tells besides its statistics, which any device may compute.
    pub fn observe(&mut self, tile: &Tile) {
        self.bands.add_tile(tile);
        let is_bad = |scale: f32| !(scale.abs() > 0.0 && scale.abs() < f32::INFINITY);
        let scales = &tile.operands.scales;
        let (bad, zeros) = shardlens_kernels::with_vectors(
            #[inline(always)]
            || {
                scales
                    .iter()
                    .fold((0, 0), |(bad, zeros), &it| (bad + u32::from(is_bad(it)), zeros + u32::from(it == 0.0)))
            },
        );
        // Zeros are common in sound weights, and need no position.
        if bad == 0 || bad == zeros && tile.own_scale(0).is_some() {
            return self.add_zero_scales(zeros.into());
        }
        for (n, &scale) in scales.iter().enumerate().filter(|&(_, &scale)| is_bad(scale)) {
            if let Some(position) = tile.own_scale(n) {
                self.bad_scales.get_or_insert_default().add_one(scale.into(), || position);
            }
        }
    }

    /// For scales among which there is none that is not finite.
    pub fn add_zero_scales(&mut self, zeros: u64) {
        if zeros > 0 {
            self.bad_scales.get_or_insert_default().merge(&Stats { finite: zeros, zeros, ..Stats::default() });
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.stats.merge(&other.stats);
        self.bands.merge(&other.bands);
        if let Some(bad_scales) = &other.bad_scales {
            self.bad_scales.get_or_insert_default().merge(bad_scales);
        }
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
        self.view.files()
    }

    fn bytes(&self) -> u64 {
        self.view.bytes_in(&self.window)
    }

    /// Those of its codes come first.
    fn reads(&self) -> Vec<(&Location, Range<u64>)> {
        self.view.reads(&self.window)
    }

    async fn run(&self, source: &dyn Source, advance: Advance<'_>) -> Result<Measured, SourceError> {
        let fetcher = &mut Fetcher::new(source);
        let mut measurement = Measurement::new(self.bands.clone());
        let mut samples = self.samples.as_deref().map(|&search| SampleHashes::new(search, &self.window));
        let mut reader = self.view.reader();
        for window in self.view.tiles(&self.window) {
            let tile = reader.tile(fetcher, window).await?;
            measurement.stats.add_tile(&tile);
            measurement.observe(&tile);
            samples.iter_mut().for_each(|samples| samples.add_tile(&tile));
            if !advance(self.view.bytes_in(&tile.window)) {
                return Err(SourceError::cancelled());
            }
        }
        measurement.samples.extend(samples.into_iter().flat_map(SampleHashes::into_runs));
        Ok(Measured { measurement, gpu: None })
    }
}

/// The comparison of one window of two tensors of the same size.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CompareUnit {
    /// Without a base, all values are new, and only those that are not finite are counted.
    pub base: Option<TensorView>,
    pub other: TensorView,
    pub window: Window,
    pub delta: Option<Box<ExpectedDelta>>,
    /// Each of the other side's values is also held against its level.
    pub rule: Option<Box<LevelRule>>,
    /// It is all of two tensors that decode alike, and their sums are not needed if they are equal.
    pub may_compare_bytes: bool,
}

impl CompareUnit {
    /// What it reads besides the two sides: an adapter's factors, or a norm.
    fn small_views(&self) -> impl Iterator<Item = &TensorView> {
        let of_norm = self.rule.iter().flat_map(|rule| rule.smoothed_norm.iter().flatten());
        self.delta.iter().flat_map(|delta| delta.views()).chain(of_norm)
    }
}

impl Unit for CompareUnit {
    type Output = Comparison;

    const KIND: &str = "compare";
    const STAGE: &str = "comparing";
    const NOUN: &str = "piece";

    fn files(&self) -> Vec<&Location> {
        files_of(self.base.iter().chain([&self.other]).chain(self.small_views()))
    }

    fn bytes(&self) -> u64 {
        self.base.iter().chain([&self.other]).map(|view| view.bytes_in(&self.window)).sum()
    }

    fn reads(&self) -> Vec<(&Location, Range<u64>)> {
        let of_sides = self.base.iter().chain([&self.other]).flat_map(|view| view.reads(&self.window));
        of_sides.chain(self.small_views().flat_map(|view| view.reads(&view.whole()))).collect()
    }

    async fn run(&self, source: &dyn Source, advance: Advance<'_>) -> Result<Comparison, SourceError> {
        let Some(base) = &self.base else {
            let unit = ScanUnit::new(self.other.clone(), self.window.clone());
            let stats = unit.run(source, advance).await?.measurement.stats;
            return Ok(Comparison { new_nan: stats.nan, new_inf: stats.inf, ..Comparison::default() });
        };
        let fetcher = &mut Fetcher::new(source);
        if let (true, Some(before), Some(after)) =
            (self.may_compare_bytes, base.stored_matrix(), self.other.stored_matrix())
            && have_same_bytes(fetcher, [before, after], advance).await?
        {
            let difference = Difference { elements: self.window.elements(), ..Difference::default() };
            return Ok(Comparison { difference, ..Comparison::default() });
        }
        if let Some(rule) = &self.rule {
            return levels::compare(self, base, rule, fetcher, advance).await;
        }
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
                return Err(SourceError::cancelled());
            }
        }
        Ok(comparison)
    }
}
