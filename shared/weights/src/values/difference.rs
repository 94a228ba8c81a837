//! How two tensors of one shape differ. Zero equals minus zero, and NaN equals NaN.

use serde::{Deserialize, Serialize};
use shardlens_kernels::{self as kernels, Gaps};

use super::trace::DeltaTrace;
use super::{FEWEST_FOR_KERNELS, Fit, LANES, LevelFindings, are_trusted, bounded, each_batch_of_pairs};
use crate::quant::{Codebook, Recipe, Tile};

/// Fewer values than this may lose most of their size by chance. That cannot happen to values that are only rounded.
const SHORTEST_STRETCH: u64 = 256;
pub(super) const SHORTEST_ROUNDED_ROW: u64 = 32;

/// Sums run over the pairs in which both values are finite.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    pub elements: u64,
    pub changed: u64,
    /// Changed pairs with a NaN or an infinity.
    pub non_finite: u64,
    pub largest: f64,
    pub base_squares: f64,
    pub other_squares: f64,
    pub gap_squares: f64,
}

/// What comparing two windows gave.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    pub difference: Difference,
    /// Values that are NaN on the other side, and were not in the base.
    pub new_nan: u64,
    /// The same for infinities.
    pub new_inf: u64,
    /// The largest mean squared gap in any stretch of rows that has lost most of its values.
    pub ruined_mean_square: f64,
    /// Against what a cast or an adapter should give. These three are boxed, as a `diff` keeps many without them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fit: Option<Box<Fit>>,
    /// For a quantized merge, whose `difference` is from what it should be.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trace: Option<Box<DeltaTrace>>,
    /// If the values were held against their levels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub levels: Option<Box<LevelFindings>>,
}

impl Difference {
    /// `None` if a value is not finite, or if rounding may have spoiled the sums.
    pub(super) fn of_gaps(
        Gaps { changed, largest, base_squares, other_squares, gap_squares }: Gaps,
        count: usize,
    ) -> Option<Self> {
        let (elements, changed, largest) = (count as u64, changed.into(), largest.into());
        let sides_are_trusted = are_trusted(base_squares, elements) && are_trusted(other_squares, elements);
        (sides_are_trusted && (changed == 0 || are_trusted(gap_squares, elements))).then_some(Self {
            elements,
            changed,
            largest,
            base_squares,
            other_squares,
            gap_squares,
            non_finite: 0,
        })
    }

    pub fn merge(&mut self, other: &Self) {
        self.elements += other.elements;
        self.changed += other.changed;
        self.non_finite += other.non_finite;
        self.largest = bounded(self.largest.max(other.largest));
        self.base_squares = bounded(self.base_squares + other.base_squares);
        self.other_squares = bounded(self.other_squares + other.other_squares);
        self.gap_squares = bounded(self.gap_squares + other.gap_squares);
    }

    /// The norm of the difference over that of the base, unless only the base is all zero.
    pub fn relative_error(&self) -> Option<f64> {
        if self.gap_squares == 0.0 {
            Some(0.0)
        } else {
            Some((self.gap_squares / self.base_squares).sqrt()).filter(|error| error.is_finite())
        }
    }

    /// The multiple of the base that is closest to the other side, unless the base is all zero.
    pub(crate) fn gain(&self) -> Option<f64> {
        let product = (self.base_squares + self.other_squares - self.gap_squares) / 2.0;
        Some(product / self.base_squares).filter(|gain| gain.is_finite())
    }

    pub fn cosine(&self) -> Option<f64> {
        let norms = self.base_squares.sqrt() * self.other_squares.sqrt();
        let cosine = (self.base_squares + self.other_squares - self.gap_squares) / 2.0 / norms;
        if self.changed == 0 { Some(1.0) } else { cosine.is_finite().then(|| cosine.clamp(-1.0, 1.0)) }
    }
}

impl Comparison {
    pub fn merge(&mut self, other: &Self) {
        self.difference.merge(&other.difference);
        self.new_nan += other.new_nan;
        self.new_inf += other.new_inf;
        if let Some(fit) = &other.fit {
            self.fit.get_or_insert_default().merge(fit);
        }
        if let Some(trace) = &other.trace {
            self.trace.get_or_insert_default().merge(trace);
        }
        if let Some(levels) = &other.levels {
            self.levels.get_or_insert_default().merge(levels);
        }
        self.ruined_mean_square = self.ruined_mean_square.max(other.ruined_mean_square);
    }

    /// `None` unless the values have levels of their own, and were held against those.
    pub fn against_levels(&self) -> Option<&LevelFindings> {
        self.levels.as_deref().filter(|levels| levels.lines > 0)
    }

    /// Adds two tiles of one window.
    pub(super) fn add_tiles(&mut self, base: &Tile, other: &Tile) {
        if base.recipe.exceeds_f32() || other.recipe.exceeds_f32() {
            base.window.batches().for_each(|rows| self.add_exactly(base, other, rows));
        } else {
            each_batch_of_pairs(base, other, |before, after| self.add_values(base, before, after));
        }
    }

    /// Adds a short batch of the window of `tile`.
    pub(super) fn add_values(&mut self, tile: &Tile, before: &[f32], after: &[f32]) {
        self.add_span(tile, before, after, SHORTEST_STRETCH);
    }

    /// Adds a row, or a piece of one, whose values should each have their nearest level.
    pub(super) fn add_rounded_row(&mut self, tile: &Tile, before: &[f32], after: &[f32]) {
        self.add_span(tile, before, after, SHORTEST_ROUNDED_ROW);
    }

    fn add_span(&mut self, tile: &Tile, before: &[f32], after: &[f32], shortest: u64) {
        let is_large = tile.window.elements() >= FEWEST_FOR_KERNELS;
        let quick = is_large.then(|| kernels::gaps(before, after)).flatten();
        let difference = quick.and_then(|gaps| Difference::of_gaps(gaps, before.len())).or_else(|| {
            kernels::with_vectors(
                #[inline(always)]
                || of_finite(before, after),
            )
        });
        match difference {
            Some(difference) => self.add_stretch(&difference, shortest),
            None => before.iter().zip(after).for_each(|(&a, &b)| self.add_pair(a.into(), b.into())),
        }
    }

    pub(super) fn add_stretch(&mut self, stretch: &Difference, shortest: u64) {
        self.difference.merge(stretch);
        // That is a relative error of over 0.7, in enough values for it to be no accident.
        if stretch.gap_squares > 0.5 * stretch.base_squares && stretch.elements >= shortest {
            self.ruined_mean_square = self.ruined_mean_square.max(stretch.gap_squares / stretch.elements as f64);
        }
    }

    fn add_exactly(&mut self, base: &Tile, other: &Tile, rows: std::ops::Range<u64>) {
        let (before, after) = (base.decode_exactly(rows.clone()), other.decode_exactly(rows.clone()));
        before.iter().zip(&after).for_each(|(&a, &b)| self.add_pair(a, b));
        // Even `f64` cannot tell all 64-bit integers apart, so those that look equal are compared as codes.
        let is_long = |recipe: &Recipe| recipe.layout.bits == 64 && recipe.levels != Codebook::F64;
        if is_long(base.recipe) && is_long(other.recipe) {
            let codes_differ = rows.flat_map(|row| base.codes(row).zip(other.codes(row))).map(|(a, b)| a != b);
            let look_equal = before.iter().zip(&after).map(|(a, b)| a == b);
            self.difference.changed +=
                codes_differ.zip(look_equal).filter(|&(differ, equal)| differ && equal).count() as u64;
        }
    }

    fn add_pair(&mut self, before: f64, after: f64) {
        let is_changed = before != after && !(before.is_nan() && after.is_nan());
        let mut pair = Difference { elements: 1, changed: is_changed.into(), ..Difference::default() };
        if before.is_finite() && after.is_finite() {
            pair.largest = (before - after).abs();
            pair.base_squares = before * before;
            pair.other_squares = after * after;
            pair.gap_squares = pair.largest * pair.largest;
        } else if is_changed {
            pair.non_finite = 1;
            self.new_nan += u64::from(after.is_nan());
            self.new_inf += u64::from(after.is_infinite());
        }
        self.difference.merge(&pair);
    }
}

/// In `f64`. `None` if any value is not finite.
#[inline(always)]
fn of_finite(before: &[f32], after: &[f32]) -> Option<Difference> {
    let [(before_whole, before_rest), (after_whole, after_rest)] = [before, after].map(<[f32]>::as_chunks::<LANES>);
    let pad = |rest: &[f32]| [std::array::from_fn::<f32, LANES, _>(|n| rest.get(n).copied().unwrap_or(0.0))];
    let (mut changed, mut largest) = ([0u32; LANES], [0f32; LANES]);
    let (mut base, mut other, mut gap) = ([0f64; LANES], [0f64; LANES], [0f64; LANES]);
    for (before, after) in [(before_whole, after_whole), (&pad(before_rest), &pad(after_rest))] {
        for (a, b) in before.iter().zip(after) {
            for n in 0..LANES {
                let size = (a[n] - b[n]).abs();
                changed[n] += u32::from(a[n] != b[n]);
                largest[n] = if size > largest[n] { size } else { largest[n] };
            }
        }
        for (a, b) in before.iter().zip(after) {
            for n in 0..LANES {
                let (a, b) = (f64::from(a[n]), f64::from(b[n]));
                base[n] += a * a;
                other[n] += b * b;
                gap[n] += (a - b) * (a - b);
            }
        }
    }
    let [base_squares, other_squares, gap_squares] = [base, other, gap].map(|lanes| lanes.iter().sum::<f64>());
    let largest = f64::from(largest.into_iter().fold(0.0, f32::max));
    let (elements, changed) = (before.len() as u64, changed.into_iter().map(u64::from).sum());
    let difference = Difference { elements, changed, largest, base_squares, other_squares, gap_squares, non_finite: 0 };
    (base_squares + other_squares + largest).is_finite().then_some(difference)
}
