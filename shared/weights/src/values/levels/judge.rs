//! Finds the values that lie outside their cells.

use shardlens_kernels::{self as kernels, Grid, Slack, with_vectors};

use super::rule::{largest_zeroed_scale, nested_block};
use super::stored::Batch;
use super::wanted::Wanted;
use super::{FactorRanges, LevelFindings, LevelRule, Spots, requantized};
use crate::quant::{Fetcher, Tile, Window};
use crate::source::SourceError;
use crate::tensor::TensorView;
use crate::values::difference::SHORTEST_ROUNDED_ROW;
use crate::values::{Comparison, Difference, LANES, Precision, bounded};

/// Half the widest gap in bitsandbytes's table for nested scales, and a little for its arithmetic.
const NESTED_SCALE_ERROR: f32 = 0.52 * 0.0140625;

/// A scale may round to zero beside the larger ones that share its own scale. GGUF has that many values to a block.
const SHARING_VALUES: usize = 256;

/// The values under such a scale are within so many steps of its largest neighbour, and within this share of that
/// neighbour's range. Half a unit of the scale, and of the minimum, come to less.
const STEPS_UNDER_ZERO_SCALE: f32 = 1.5;
const RANGE_UNDER_ZERO_SCALE: f32 = 0.12;

pub struct Judge<'a> {
    rule: &'a LevelRule,
    pub grid: Grid,
    pub slack: Slack,
    /// The mean gap between two levels.
    pub mean_gap: f32,
    has_scales_of_scales: bool,
    largest_zeroed_scale: f32,
    nested_block: Option<usize>,
    /// Some value so far has been beyond half a step. Most quantizers never clip, which is quicker to confirm.
    may_clip: bool,
    pub found: LevelFindings,
    /// Those of the row at hand.
    levels: Vec<f32>,
    /// The edges of the cells of the batch at hand.
    lows: Vec<f32>,
    highs: Vec<f32>,
}

/// The misses in one row of a batch.
#[derive(Clone, Copy)]
struct Misses {
    count: u64,
    first: usize,
    last: usize,
}

impl<'a> Judge<'a> {
    /// For a `window` of a weight that the `rule` applies to.
    pub async fn new(
        rule: &'a LevelRule,
        stored: &TensorView,
        window: &Window,
        fetcher: &mut Fetcher<'_>,
    ) -> Result<Self, SourceError> {
        let no_grid = || SourceError::other("its table of levels has fewer than two values");
        let recipe = stored.common_recipe().ok_or_else(no_grid)?;
        let grid = match Precision::of(recipe) {
            Some(precision) => precision.grid(),
            None => Grid::from_table(&stored.level_table(fetcher).await?).ok_or_else(no_grid)?,
        };
        let [lowest, highest] = grid.range();
        let factors = rule.free_factors.map(|channels| FactorRanges::open(channels.in_window(window)));
        Ok(Self {
            rule,
            grid,
            slack: rule.slack(recipe, &grid),
            mean_gap: (highest - lowest) / (2f32.powi(recipe.layout.bits.into()) - 1.0),
            has_scales_of_scales: recipe.scaling.as_ref().is_some_and(|scaling| scaling.scale.scaling.is_some()),
            largest_zeroed_scale: recipe.scaling.as_deref().map_or(0.0, largest_zeroed_scale),
            nested_block: nested_block(recipe).map(|length| length as usize),
            found: LevelFindings { factors: factors.unwrap_or_default(), ..LevelFindings::default() },
            may_clip: false,
            levels: Vec::new(),
            lows: Vec::new(),
            highs: Vec::new(),
        })
    }

    /// Takes in a `batch` of `tile` in one pass and gives its sums, if all its values are plainly in their cells.
    /// Nearly every batch of a sound weight is.
    pub fn glance(&mut self, tile: &Tile, batch: &Window, wanted: &[f32]) -> Option<Comparison> {
        let has_had_misses = !self.found.misses.is_empty() || self.found.requantized_lines > 0;
        let is_listed = matches!(self.grid, Grid::Listed(_));
        if has_had_misses || is_listed || self.nested_block.is_some() || self.rule.free_factors.is_some() {
            return None;
        }
        let mut sums = Comparison::default();
        for (row, wanted) in batch.rows.clone().zip(wanted.chunks(batch.width() as usize)) {
            let stored = tile.scaled_row(row, batch, &mut self.levels)?;
            let glance = |may_clip| kernels::gaps_if_in_cells(&self.grid, &self.slack, stored, wanted, may_clip);
            let without_clipping = if self.may_clip { None } else { glance(false) };
            self.may_clip = without_clipping.is_none();
            let gaps = without_clipping.or_else(|| glance(true))?;
            sums.add_stretch(&Difference::of_gaps(gaps, wanted.len())?, SHORTEST_ROUNDED_ROW);
        }
        self.found.lines += batch.height();
        Some(sums)
    }

    /// Takes in a batch value by value. For a merge, it also notes whether the base alone would have missed.
    pub fn add(&mut self, stored: &Batch, wanted: &Wanted) {
        self.add_misses(stored, &wanted.values, wanted.error);
        if let Some(base) = wanted.without_delta().filter(|_| !self.found.differs_from_base) {
            let mut of_base = self.fresh();
            of_base.add_misses(stored, base, 0.0);
            self.found.differs_from_base = !of_base.found.misses.is_empty();
        }
    }

    /// The same judge before it has seen anything.
    fn fresh(&self) -> Self {
        let found = LevelFindings { factors: self.found.factors.clone(), ..LevelFindings::default() };
        Self { found, levels: Vec::new(), lows: Vec::new(), highs: Vec::new(), ..*self }
    }

    /// The quantizer was given the `wanted` values to within `error`.
    fn add_misses(&mut self, stored: &Batch, wanted: &[f32], error: f32) {
        let mut slack = Slack { absolute: self.slack.absolute + error, ..self.slack };
        self.found.lines += stored.window.height();
        let restored;
        let stored = match self.nested_block {
            Some(length) => {
                // The true scale is as uncertain as the value that it is taken from.
                slack.of_value *= 2.0;
                slack.absolute *= 2.0;
                restored = with_true_scales(stored, wanted, length, slack);
                &restored
            }
            None => stored,
        };
        let has_zero_scales = with_vectors(
            #[inline(always)]
            || stored.scales.iter().fold(false, |any, &scale| any | (scale == 0.0)),
        );
        let is_settled = self.rule.expects_misses && !self.found.misses.is_empty() && !has_zero_scales;
        let has_no_misses = || kernels::count_outside(&self.grid, slack, stored.coded(), wanted) == 0;
        if self.rule.free_factors.is_none() && (is_settled || has_no_misses()) {
            return;
        }

        self.lows.resize(wanted.len(), 0.0);
        self.highs.resize(wanted.len(), 0.0);
        kernels::cells(&self.grid, slack, stored.coded(), &mut self.lows, &mut self.highs);
        if has_zero_scales {
            self.judge_zero_scales(stored, wanted, slack);
        }
        if let Some(channels) = self.rule.free_factors {
            self.found.factors.narrow(channels, &stored.window, wanted, [&self.lows, &self.highs]);
        }
        for (row, span) in stored.rows() {
            let (lows, highs, wanted) = (&self.lows[span.clone()], &self.highs[span.clone()], &wanted[span.clone()]);
            let Some(mut misses) = find_misses([wanted, wanted], [lows, highs]) else { continue };
            if self.rule.is_of_ggml {
                let [least, most] = requantized::through_q8_0(wanted, self.rule.cast_error(), error);
                let Some(after_q8_0) = find_misses([&least, &most], [lows, highs]) else {
                    self.found.requantized_lines += 1;
                    continue;
                };
                misses = std::cmp::min_by_key(misses, after_q8_0, |misses| misses.count);
            }
            misses.add_to(&mut self.found.misses, row, &stored.window);
            let squares = distance_squares(wanted, &stored.values[span], [lows, highs]);
            self.found.distance_squares = bounded(self.found.distance_squares + squares);
        }
    }

    /// A scale of zero leaves one level, so its values are judged by their size. Their cells are then opened.
    fn judge_zero_scales(&mut self, stored: &Batch, wanted: &[f32], slack: Slack) {
        let [lowest, highest] = self.grid.range();
        let levels_under_zero =
            (STEPS_UNDER_ZERO_SCALE * self.mean_gap).min(RANGE_UNDER_ZERO_SCALE * (highest - lowest));
        let underflow = self.largest_zeroed_scale * (highest - lowest) + slack.absolute;
        for (row, span) in stored.rows() {
            let mut lost = Vec::new();
            for start in span.clone().step_by(SHARING_VALUES) {
                let block = start..span.end.min(start + SHARING_VALUES);
                let largest_scale = stored.scales[block.clone()].iter().fold(0.0, |most, scale| scale.abs().max(most));
                let beside_larger = if self.has_scales_of_scales { largest_scale * levels_under_zero } else { 0.0 };
                for n in block.filter(|&n| stored.scales[n] == 0.0) {
                    let loss = (self.lows[n] - wanted[n]).max(wanted[n] - self.highs[n]);
                    if loss > underflow + beside_larger {
                        lost.push(n - span.start);
                        self.found.largest_loss = bounded(self.found.largest_loss.max(loss.into()));
                    }
                    self.lows[n] = f32::NEG_INFINITY;
                    self.highs[n] = f32::INFINITY;
                }
            }
            if let (Some(&first), Some(&last)) = (lost.first(), lost.last()) {
                Misses { count: lost.len() as u64, first, last }.add_to(&mut self.found.lost, row, &stored.window);
            }
        }
    }
}

impl Misses {
    fn add_to(self, spots: &mut Spots, row: u64, batch: &Window) {
        let start = batch.columns.start;
        spots.add_line(row, start + self.first as u64..start + self.last as u64 + 1, self.count);
    }
}

/// The values, each known to lie between its `least` and its `most`, that cannot be in their cells.
fn find_misses([least, most]: [&[f32]; 2], [lows, highs]: [&[f32]; 2]) -> Option<Misses> {
    let are_outside = || {
        let edges = lows.iter().zip(highs);
        least.iter().zip(most).zip(edges).map(|((least, most), (low, high))| (most < low) | (least > high))
    };
    let count: u32 = with_vectors(
        #[inline(always)]
        || are_outside().map(u32::from).sum(),
    );
    if count == 0 {
        return None;
    }
    Some(Misses {
        count: count.into(),
        first: are_outside().position(|it| it)?,
        last: are_outside().rposition(|it| it)?,
    })
}

/// Estimates the sum of d², where the quantizer was given `wanted + d`.
///
/// A value that has crossed into the next cell by a little is rare in proportion to d, so it counts for much. One
/// that is far from its cell shows d itself, less the error of rounding.
fn distance_squares(wanted: &[f32], stored: &[f32], [lows, highs]: [&[f32]; 2]) -> f64 {
    let of_one = |n: usize| {
        let gap = (wanted[n] - stored[n]).abs();
        let (down, up) = (stored[n] - lows[n], highs[n] - stored[n]);
        let half_step = if wanted[n] < stored[n] { down } else { up };
        let near = 4.0 * half_step * (gap - half_step);
        let far = gap * gap - half_step * half_step / 3.0;
        let estimate = if gap < 3.0 * half_step { near } else { far };
        if gap > half_step { estimate } else { 0.0 }
    };
    with_vectors(
        #[inline(always)]
        || {
            let mut lanes = [0.0; LANES];
            let whole = wanted.len() / LANES * LANES;
            for start in (0..whole).step_by(LANES) {
                lanes = std::array::from_fn(|lane| lanes[lane] + of_one(start + lane));
            }
            lanes.into_iter().chain((whole..wanted.len()).map(of_one)).map(f64::from).sum()
        },
    )
}

/// bitsandbytes picks codes by each block's largest magnitude, and only then quantizes that scale. This puts the true
/// scale back wherever the stored one is its rounding. Other blocks keep theirs, and so miss.
fn with_true_scales(stored: &Batch, wanted: &[f32], length: usize, slack: Slack) -> Batch {
    let mut restored = stored.clone();
    for (start, block) in (0..).step_by(length).zip(wanted.chunks(length)) {
        let largest = block.iter().fold(0.0, |most, value| value.abs().max(most));
        let allowed = NESTED_SCALE_ERROR * stored.outer_scales[start].abs() + slack.of_value * largest + slack.absolute;
        if (stored.scales[start] - largest).abs() <= allowed {
            for n in start..start + block.len() {
                restored.scales[n] = largest;
                restored.values[n] = largest * stored.levels[n];
            }
        }
    }
    restored
}
