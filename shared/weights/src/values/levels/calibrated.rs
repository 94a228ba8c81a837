//! What can be asked of a weight whose values GPTQ has moved on purpose.
//!
//! Its scales still identify the source, if they were taken before any value was moved. Damaged codes leave the
//! scales right, and show as a block whose errors are far above those that are usual in its columns.

use std::collections::BTreeMap;
use std::ops::Range;

use shardlens_kernels::{Grid, Slack, with_vectors};

use super::judge::Judge;
use super::stored::Batch;
use super::{Calibration, LevelFindings, Spots};
use crate::quant::{Groups, Tile, Window};
use crate::values::{LANES, Precision, bounded};

const BLOCK: usize = 64;

/// A block is ruined if its errors average this many times those that are usual in its columns and in its row, and
/// its cosine with the source is below that. Random codes give about zero, and sound blocks of real models 0.41.
const RUINED_ERROR: f32 = 5.0;
const RUINED_COSINE: f32 = 0.35;

/// A column is ruined if its mean error is this many steps, and makes up this share of its squared errors. Fewer rows
/// may agree so by chance.
const RUINED_COLUMN_STEPS: f32 = 4.0;
const RUINED_COLUMN_SHARE: f32 = 0.75;
const FEWEST_ROWS: u64 = 16;

/// No column's usual error counts as less than that of plain rounding, in steps.
const LEAST_USUAL_ERROR: f32 = 0.3;

/// The standard deviation of a Gaussian, over the median of its magnitude.
const MEDIAN_TO_DEVIATION: f32 = 1.4826;

/// Gathers the batches of one tile.
pub struct CalibratedTile<'a> {
    tile: &'a Tile<'a>,
    grid: Grid,
    slack: Slack,
    mean_gap: f32,
    /// Each value's error in steps and with its sign, row by row.
    errors: Vec<f32>,
    /// By row, the blocks that may be ruined. Their columns count from the tile's first.
    suspects: BTreeMap<u64, Vec<Range<usize>>>,
    extremes: Option<Extremes>,
}

/// The least and the greatest source value in each group of a tile, counting zero among them.
struct Extremes {
    least_scale: f32,
    /// The neighbouring columns that share a group, with that group's position in a row.
    runs: Vec<(Range<usize>, usize)>,
    by_group: Vec<[f32; 2]>,
}

impl<'a> CalibratedTile<'a> {
    pub fn new(calibration: Calibration, tile: &'a Tile<'a>, judge: &Judge) -> Self {
        let least_scale = calibration.least_scale.filter(|_| has_whole_groups(tile));
        Self {
            tile,
            grid: judge.grid,
            slack: judge.slack,
            mean_gap: judge.mean_gap,
            errors: vec![0.0; tile.window.elements() as usize],
            suspects: BTreeMap::new(),
            extremes: least_scale.map(|least_scale| Extremes::new(tile, least_scale)),
        }
    }

    /// Takes in a batch, whose quantizer was given the `wanted` values to within `error`.
    pub fn add(&mut self, stored: &Batch, wanted: &[f32], error: f32) {
        self.slack.absolute = self.slack.absolute.max(error);
        let tile = self.tile;
        // One tiny scale must not outweigh all other errors.
        let [lowest, highest] = self.grid.range();
        let steps = (highest - lowest) / self.mean_gap;
        let first_column = (stored.window.columns.start - tile.window.columns.start) as usize;
        for (row, span) in stored.rows() {
            let (values, scales, wanted) = (&stored.values[span.clone()], &stored.scales[span.clone()], &wanted[span]);
            let start = ((row - tile.window.rows.start) * tile.window.width()) as usize + first_column;
            let errors = &mut self.errors[start..][..values.len()];
            with_vectors(
                #[inline(always)]
                || {
                    for (((error, value), wanted), scale) in errors.iter_mut().zip(values).zip(wanted).zip(scales) {
                        let step = scale * self.mean_gap;
                        *error = if step == 0.0 { 0.0 } else { ((value - wanted) / step).clamp(-steps, steps) };
                    }
                    for block in blocks(values.len()) {
                        if may_be_ruined(&errors[block.clone()], &values[block.clone()], &wanted[block.clone()]) {
                            self.suspects
                                .entry(row)
                                .or_default()
                                .push(first_column + block.start..first_column + block.end);
                        }
                    }
                },
            );
            if let Some(extremes) = &mut self.extremes {
                extremes.add(tile.row_group(row) as usize, first_column, wanted);
            }
        }
    }

    pub fn finish(self, found: &mut LevelFindings) {
        found.steps_off = bounded(found.steps_off + f64::from(sum(&self.errors, |error| error)));
        let mut usual_in_columns = vec![None; self.tile.window.width() as usize];
        for (&row, suspects) in &self.suspects {
            self.judge_row(row, suspects, &mut usual_in_columns, found);
        }
        self.judge_columns(found);
        if let Some(extremes) = &self.extremes {
            self.judge_scales(extremes, found);
        }
    }

    /// Damage all down a column would pass for its usual error. But codes that were zeroed are all off to one side.
    fn judge_columns(&self, found: &mut LevelFindings) {
        let Window { rows, columns } = &self.tile.window;
        let (height, width) = (self.tile.window.height(), self.tile.window.width() as usize);
        if height < FEWEST_ROWS {
            return;
        }
        let (mut sums, mut squares) = (vec![0.0; width], vec![0.0; width]);
        for errors in self.errors.chunks(width) {
            for ((sum, squares), error) in sums.iter_mut().zip(&mut squares).zip(errors) {
                *sum += error;
                *squares += error * error;
            }
        }
        for (column, (sum, squares)) in columns.clone().zip(sums.into_iter().zip(squares)) {
            let (mean, mean_square): (f32, f32) = (sum / height as f32, squares / height as f32);
            if mean.abs() > RUINED_COLUMN_STEPS && mean * mean > RUINED_COLUMN_SHARE * mean_square {
                let extent = Window { rows: rows.clone(), columns: column..column + 1 };
                found.ruined.merge(&Spots { count: height, lines: 0, extent });
            }
        }
    }

    /// GPTQ moves all of a row that has an outlier far, so a block must also stand out from the rest of its row.
    fn judge_row(&self, row: u64, suspects: &[Range<usize>], usual: &mut [Option<f32>], found: &mut LevelFindings) {
        let Window { rows, columns } = &self.tile.window;
        let width = usual.len();
        let errors = &self.errors[(row - rows.start) as usize * width..];
        let mut score = |block: Range<usize>| {
            let relative = |n: usize| errors[n].abs() / *usual[n].get_or_insert_with(|| self.usual_error(n));
            block.map(relative).sum::<f32>() / BLOCK as f32
        };
        let others = blocks(width).filter(|block| !suspects.contains(block));
        let usual_in_row = median(others.map(&mut score).collect()).max(1.0);
        for block in suspects.iter().filter(|&block| score(block.clone()) > RUINED_ERROR * usual_in_row) {
            let first = columns.start + block.start as u64;
            found.ruined.add_line(row, first..first + BLOCK as u64, BLOCK as u64);
        }
    }

    /// Of the `n`th column. GPTQ moves its last columns much further than its first.
    fn usual_error(&self, n: usize) -> f32 {
        let errors = self.errors[n..].iter().step_by(self.tile.window.width() as usize);
        (MEDIAN_TO_DEVIATION * median(errors.map(|error| error.abs()).collect())).max(LEAST_USUAL_ERROR)
    }

    fn judge_scales(&self, extremes: &Extremes, found: &mut LevelFindings) {
        let Window { rows, columns } = &self.tile.window;
        let groups_in_row = extremes.by_group.len() / self.tile.window.height() as usize;
        found.judged_scales += extremes.by_group.len() as u64;
        for row in rows.clone() {
            let first = self.tile.row_group(row) as usize;
            let is_wrong = |group: &usize| !self.follows_from_source(extremes, first + group);
            let wrong: Vec<usize> = (0..groups_in_row).filter(is_wrong).collect();
            if wrong.is_empty() {
                continue;
            }
            let mut runs = extremes.runs.iter().filter(|(_, group)| wrong.binary_search(group).is_ok());
            let start = runs.clone().next().map_or(columns.start, |(run, _)| run.start as u64);
            let end = runs.next_back().map_or(columns.end, |(run, _)| run.end as u64);
            found.wrong_scales.add_line(row, start..end, wrong.len() as u64);
        }
    }

    /// Whether the scale and zero point of `group` spread the levels over its source values.
    fn follows_from_source(&self, extremes: &Extremes, group: usize) -> bool {
        let [least, greatest] = extremes.by_group[group];
        let (scale, zero) = (self.tile.operands.scales[group], self.tile.operands.zeros.get(group));
        let [lowest, highest] = self.grid.range();
        let steps = highest - lowest;
        // A quantizer gives a group of zeros, or nearly so, some small scale that it can divide by.
        if greatest - least <= steps * f32::EPSILON {
            return true;
        }
        let span = if zero.is_some() { greatest - least } else { 2.0 * greatest.max(-least) };
        // A range is rounded before it is divided, and so is the product of a search.
        let roundings = 1.0 + f32::from(zero.is_some()) + f32::from(extremes.least_scale < 1.0);
        let allowed = roundings * self.slack.of_value * span + 2.0 * self.slack.absolute + steps * self.slack.of_scale;
        let has_right_scale = (extremes.least_scale * span - allowed..=span + allowed).contains(&(scale * steps));

        let zero_error = zero.map_or(0.0, |zero| (zero - lowest + steps * least / span).abs());
        has_right_scale && zero_error <= 0.5 + steps * allowed / span
    }
}

impl Extremes {
    fn new(tile: &Tile, least_scale: f32) -> Self {
        let mut runs: Vec<(Range<usize>, usize)> = Vec::new();
        for n in 0..tile.window.width() as usize {
            let group = tile.column_group(n) as usize;
            match runs.last_mut() {
                Some((run, last)) if *last == group => run.end += 1,
                _ => runs.push((n..n + 1, group)),
            }
        }
        Self { least_scale, runs, by_group: vec![[0.0; 2]; tile.operands.scales.len()] }
    }

    /// Takes in the `values` of a row, from its column `first` on.
    fn add(&mut self, row_group: usize, first: usize, values: &[f32]) {
        let end = first + values.len();
        let runs = &self.runs[self.runs.partition_point(|(run, _)| run.end <= first)..];
        for (run, group) in runs.iter().take_while(|(run, _)| run.start < end) {
            let [least, greatest] = &mut self.by_group[row_group + group];
            for &value in &values[run.start.max(first) - first..run.end.min(end) - first] {
                *least = if value < *least { value } else { *least };
                *greatest = if value > *greatest { value } else { *greatest };
            }
        }
    }
}

/// Whether `tile` has whole rows, each with plain scales of its own.
fn has_whole_groups(tile: &Tile) -> bool {
    let Some(scaling) = &tile.recipe.scaling else { return false };
    let is_by_row = matches!(scaling.groups, Groups::Tiles { height: 1, .. } | Groups::Indexed(_));
    let is_plain = Precision::of(&scaling.scale).is_some() && !scaling.is_inverse && scaling.bias.is_none();
    is_by_row && is_plain && tile.is_in_rows() && tile.window.width() == tile.recipe.size[1]
}

/// The blocks that cover a row of `width` values. The last may overlap the one before it.
#[inline(always)]
fn blocks(width: usize) -> impl Iterator<Item = Range<usize>> {
    let count = if width < BLOCK { 0 } else { width.div_ceil(BLOCK) };
    (1..=count).map(move |n| width.min(n * BLOCK) - BLOCK..width.min(n * BLOCK))
}

/// Whether a block would be ruined if its columns' usual errors were the least.
#[inline(always)]
fn may_be_ruined(errors: &[f32], values: &[f32], wanted: &[f32]) -> bool {
    if sum(errors, f32::abs) <= RUINED_ERROR * LEAST_USUAL_ERROR * BLOCK as f32 {
        return false;
    }
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    dot(values, wanted) <= RUINED_COSINE * dot(values, values).sqrt() * dot(wanted, wanted).sqrt()
}

/// Zero if there are no `values`.
fn median(mut values: Vec<f32>) -> f32 {
    let middle = values.len() / 2;
    if values.is_empty() { 0.0 } else { *values.select_nth_unstable_by(middle, f32::total_cmp).1 }
}

/// Of `term` for each of `values`, side by side in lanes.
#[inline(always)]
fn sum(values: &[f32], term: impl Fn(f32) -> f32) -> f32 {
    let (whole, rest) = values.as_chunks::<LANES>();
    let mut lanes = [0.0; LANES];
    for values in whole {
        lanes = std::array::from_fn(|lane| lanes[lane] + term(values[lane]));
    }
    lanes.into_iter().chain(rest.iter().map(|&value| term(value))).sum()
}
