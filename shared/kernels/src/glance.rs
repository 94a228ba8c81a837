//! Scales a row's levels, compares them with their source and looks for misses, all in one pass.
//!
//! Its slack is never more than that of [`crate::cells`]. So it clears nearly every row of a sound weight, and leaves
//! the others to be looked at value by value.

use fearless_simd::prelude::*;

use crate::sums::{GapSums, MOST_VALUES, vectors};
use crate::{Gaps, Grid, LANES, Operands, Slack, dispatch};

/// The levels of a row, or of part of one, in runs that each have one set of operands.
#[derive(Clone, Copy)]
pub struct ScaledRow<'a> {
    pub levels: &'a [f32],
    pub run_length: usize,
    pub operands: Operands<'a>,
}

/// The sums of [`crate::gaps`], if each of the `wanted` values surely lies in the cell of its stored one. It is quicker
/// unless the quantizer `may_clip`, as it then takes the outermost cells to be closed like the others.
pub fn gaps_if_in_cells(grid: &Grid, slack: &Slack, row: ScaledRow, wanted: &[f32], may_clip: bool) -> Option<Gaps> {
    let has_whole_vectors = row.run_length.is_multiple_of(LANES) && wanted.len().is_multiple_of(row.run_length);
    if !has_whole_vectors || wanted.len() > MOST_VALUES || row.operands.is_inverse {
        return None;
    }
    let has_offsets = !row.operands.zeros.is_empty() || !row.operands.biases.is_empty();
    match (grid, has_offsets, may_clip) {
        (Grid::Even { .. }, false, false) => {
            dispatch!(simd => glance::<_, false, false, false>(simd, grid, slack, row, wanted))
        }
        (Grid::Even { .. }, false, true) => {
            dispatch!(simd => glance::<_, false, false, true>(simd, grid, slack, row, wanted))
        }
        (Grid::Even { .. }, true, _) => {
            dispatch!(simd => glance::<_, false, true, true>(simd, grid, slack, row, wanted))
        }
        (Grid::Float { .. }, false, _) => {
            dispatch!(simd => glance::<_, true, false, true>(simd, grid, slack, row, wanted))
        }
        _ => None,
    }?
}

#[inline(always)]
fn glance<S: Simd, const IS_FLOAT: bool, const HAS_OFFSETS: bool, const MAY_CLIP: bool>(
    simd: S,
    grid: &Grid,
    slack: &Slack,
    ScaledRow { levels, run_length, operands }: ScaledRow,
    wanted: &[f32],
) -> Option<Gaps> {
    let [lowest, highest] = grid.range();
    let (finest_gap, relative_gap) = match *grid {
        Grid::Even { gap, .. } => (gap, 0.0),
        Grid::Float { finest, relative, .. } => (finest, relative),
        Grid::Listed(_) => return None,
    };
    // Under a bias, a level says nothing of the size of its value.
    let relative_slack = if operands.biases.is_empty() { slack.of_value } else { slack.of_level };
    let of_scale = if operands.zeros.is_empty() { slack.of_scale } else { 0.0 };
    let even_reach = if IS_FLOAT { 0.0 } else { slack.reach * finest_gap };
    let allowed_per_scale = even_reach + slack.of_level * slack.least_level + relative_slack * finest_gap;
    let always_allowed = slack.absolute + of_scale * finest_gap;

    let mut sums = GapSums::new(simd);
    let mut worst = S::f32s::splat(simd, 0.0);
    let runs = levels.chunks_exact(run_length).zip(wanted.chunks_exact(run_length));
    for (run, ((levels, wanted), &scale)) in runs.zip(operands.scales).enumerate() {
        let zero = if HAS_OFFSETS { operands.zeros.get(run).copied().unwrap_or(0.0) } else { 0.0 };
        let bias = if HAS_OFFSETS { operands.biases.get(run).copied().unwrap_or(0.0) } else { 0.0 };
        let size = S::f32s::splat(simd, scale).abs();
        let less_per_level = size.mul_add(-relative_slack, -of_scale);
        let ends = [lowest, highest].map(|level| S::f32s::splat(simd, (level - zero) * scale + bias));
        let (least, most) = (ends[0].min(ends[1]), ends[0].max(ends[1]));
        let inverse = 1.0 / scale;

        let mut worst_in_run = S::f32s::splat(simd, 0.0);
        for (level, wanted) in vectors(simd, levels).zip(vectors(simd, wanted)) {
            let centred = if HAS_OFFSETS { level - zero } else { level };
            let value = if HAS_OFFSETS { centred * scale + bias } else { centred * scale };
            sums.add(wanted, value);

            let clipped = if MAY_CLIP { wanted.max(least).min(most) } else { wanted };
            let mut excess = centred.abs().mul_add(less_per_level, (clipped - value).abs());
            if IS_FLOAT {
                // The gap between the two is that above the smaller.
                let smaller = (clipped * inverse).abs().min(centred.abs());
                let power_below = S::f32s::from_bits(smaller.to_bits() & 0x7f80_0000);
                excess = (power_below * relative_gap).max(finest_gap).mul_add(size * -slack.reach, excess);
            }
            worst_in_run = worst_in_run.max(excess);
        }
        worst = worst.max(worst_in_run - size.mul_add(allowed_per_scale, always_allowed));
    }
    // A scale of zero clips every value to its one level.
    let has_zero_scale = || {
        let scales = operands.scales.iter().take(wanted.len() / run_length);
        scales.fold(false, |any, scale| any | (scale.abs() < f32::MIN_POSITIVE))
    };
    if worst.reduce_max() > 0.0 || MAY_CLIP && has_zero_scale() { None } else { Some(sums.finish(wanted.len())) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Coded, count_outside};

    #[test]
    fn a_glance_clears_the_nearest_level_and_none_that_the_cells_refuse() {
        let integers: Vec<f32> = (0..16).map(|level| level as f32).collect();
        let e2m1 = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0].map(|size| [size, -size]);
        let slack = Slack { reach: 0.5, of_value: 0.004, of_level: 0.004, of_scale: 1e-4, ..Slack::default() };
        let kinds: [(&[f32], &[f32], &[f32]); 4] = [
            (&integers, &[], &[]),
            (&integers, &[7.0], &[]),
            (&integers, &[], &[1.5]),
            (e2m1.as_flattened(), &[], &[]),
        ];
        for (table, zeros, biases) in kinds {
            let grid = Grid::from_table(table).unwrap();
            let operands = Operands { scales: &[-0.3], zeros, biases, is_inverse: false };
            for wanted in (-900..900).map(|n| (n as f32 + 0.3) / 150.0) {
                let distance = |level: f32| (operands.apply(level, 0) - wanted).abs();
                let nearest = table.iter().map(|&level| distance(level)).fold(f32::INFINITY, f32::min);
                for &level in table {
                    let row = ScaledRow { levels: &[level; LANES], run_length: LANES, operands };
                    let [is_cleared_quickly, is_cleared] = [false, true]
                        .map(|may_clip| gaps_if_in_cells(&grid, &slack, row, &[wanted; LANES], may_clip).is_some());
                    let stored = Coded { values: &[operands.apply(level, 0)], levels: &[level], scales: &[-0.3] };
                    let is_inside = count_outside(&grid, slack, stored, &[wanted]) == 0;
                    assert!(is_inside || !(is_cleared || is_cleared_quickly), "{wanted} at {level}");
                    assert!(is_cleared || distance(level) > nearest || !crate::has_vectors(), "{wanted} at {level}");
                }
            }
        }
    }
}
