//! The cell of a stored code: the range of values that a quantizer rounds to that code.
//!
//! It reaches from the midpoint with the next lower level to the midpoint with the next higher one. The two outermost
//! cells are open, since a quantizer may clip. Unlike the other kernels, these are plain loops that run on any machine.

use crate::with_vectors;

/// The gap beyond an outermost level. Unlike infinity, it gives zero when its scale is zero.
const OPEN: f32 = 1e30;

/// The most levels that a [`Grid::Listed`] holds.
const MOST_LISTED: usize = 16;

/// All the levels that a format's codes stand for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Grid {
    /// Integers, or multiples of any one `gap`.
    Even { lowest: f32, highest: f32, gap: f32 },
    /// The gap above a level is `relative` times the power of two at or below it, and at least `finest`.
    Float { highest: f32, finest: f32, relative: f32 },
    /// In rising order. A shorter list repeats its last.
    Listed([f32; MOST_LISTED]),
}

/// How far a cell reaches, and by how much a quantizer's arithmetic may have missed its edges.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Slack {
    /// The share of the gap to each neighbour that belongs to the cell.
    pub reach: f32,
    /// Relative to the value.
    pub of_value: f32,
    /// Relative to the level times its scale. That differs from the value where there is a zero point or a bias.
    pub of_level: f32,
    /// Levels count as at least this large, since a quantizer may number them from another zero than the file does.
    pub least_level: f32,
    /// The absolute error of a scale that is too small for its dtype.
    pub of_scale: f32,
    pub absolute: f32,
}

/// Stored values, each with its level and its scale.
#[derive(Clone, Copy)]
pub struct Coded<'a> {
    pub values: &'a [f32],
    pub levels: &'a [f32],
    pub scales: &'a [f32],
}

impl Grid {
    /// The grid of a `table` with the level of each code, if it is of one of these kinds.
    pub fn from_table(table: &[f32]) -> Option<Self> {
        let mut levels: Vec<f32> = table.iter().copied().filter(|level| level.is_finite()).collect();
        levels.sort_by(f32::total_cmp);
        levels.dedup();
        let [lowest, .., highest] = levels[..] else { return None };
        let gaps: Vec<f32> = levels.windows(2).map(|pair| pair[1] - pair[0]).collect();

        let even = Self::Even { lowest, highest, gap: (highest - lowest) / gaps.len() as f32 };
        let finest = gaps.iter().copied().fold(f32::INFINITY, f32::min);
        let float = Self::Float { highest, finest, relative: gaps[gaps.len() - 1] / power_below(highest) };
        let has_these_gaps = |grid: &Self| {
            let is_near = |(&level, &gap): (&f32, &f32)| (grid.gaps(level)[1] / gap - 1.0).abs() < 1e-4;
            grid.gaps(lowest)[0] == OPEN && levels.iter().zip(&gaps).all(is_near)
        };
        let listed = Self::Listed(std::array::from_fn(|n| levels.get(n).copied().unwrap_or(highest)));
        [even, float, listed].into_iter().find(has_these_gaps)
    }

    /// Its lowest level and its highest.
    pub fn range(&self) -> [f32; 2] {
        match *self {
            Self::Even { lowest, highest, .. } => [lowest, highest],
            Self::Float { highest, .. } => [-highest, highest],
            Self::Listed(levels) => [levels[0], levels[MOST_LISTED - 1]],
        }
    }

    /// How far the next lower level is from `level`, and the next higher one.
    #[inline(always)]
    fn gaps(&self, level: f32) -> [f32; 2] {
        match *self {
            Self::Even { lowest, highest, gap } => {
                [if level > lowest { gap } else { OPEN }, if level < highest { gap } else { OPEN }]
            }
            Self::Float { highest, finest, relative } => {
                let size = level.abs();
                let outward = if size < highest { larger(relative * power_below(size), finest) } else { OPEN };
                // Below a power of two, the levels are twice as dense.
                let inward = larger(relative * power_below(size * (1.0 - f32::EPSILON)), finest);
                if level < 0.0 { [outward, inward] } else { [inward, outward] }
            }
            Self::Listed(ref levels) => {
                let (mut below, mut above) = (-OPEN, OPEN);
                for n in 0..MOST_LISTED {
                    let (rising, falling) = (levels[n], levels[MOST_LISTED - 1 - n]);
                    below = if rising < level { rising } else { below };
                    above = if falling > level { falling } else { above };
                }
                [level - below, above - level]
            }
        }
    }
}

#[inline(always)]
fn power_below(size: f32) -> f32 {
    f32::from_bits(size.to_bits() & 0x7f80_0000)
}

/// `f32::max` minds NaN, which costs two more instructions.
#[inline(always)]
fn larger(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

/// The lowest and the highest value that may have been rounded to `value`.
#[inline(always)]
fn cell(grid: &Grid, slack: &Slack, value: f32, level: f32, scale: f32) -> [f32; 2] {
    let [below, above] = grid.gaps(level);
    let [down, up] = if scale < 0.0 { [above, below] } else { [below, above] };
    let reach = slack.reach * scale.abs();

    // Sizes are taken one step further out, which is beyond either edge.
    let step = if below < above { below } else { above };
    let of_value = slack.of_value * (value.abs() + step * scale.abs());
    let of_level = (larger(level.abs(), slack.least_level) + step) * (slack.of_level * scale.abs() + slack.of_scale);
    let error = of_value + of_level + slack.absolute;
    [value - down * reach - error, value + up * reach + error]
}

/// Runs `$work` with the kind of `$grid` known to the compiler, so that its loop holds no branch.
macro_rules! with_known_kind {
    ($grid:ident => $work:expr) => {
        with_vectors(
            #[inline(always)]
            || match *$grid {
                $grid @ Grid::Even { .. } => $work,
                $grid @ Grid::Float { .. } => $work,
                $grid @ Grid::Listed(_) => $work,
            },
        )
    };
}

/// How many of the `wanted` values lie outside the cells of those that are stored. NaN lies outside none.
pub fn count_outside(grid: &Grid, slack: Slack, stored: Coded, wanted: &[f32]) -> u32 {
    let Coded { values, levels, scales } = stored;
    with_known_kind!(grid => {
        let mut outside = 0;
        for (((&value, &level), &scale), &wanted) in values.iter().zip(levels).zip(scales).zip(wanted) {
            let [low, high] = cell(&grid, &slack, value, level, scale);
            outside += u32::from((wanted < low) | (wanted > high));
        }
        outside
    })
}

/// Puts the edges of each stored value's cell in `lows` and `highs`.
pub fn cells(grid: &Grid, slack: Slack, stored: Coded, lows: &mut [f32], highs: &mut [f32]) {
    let Coded { values, levels, scales } = stored;
    with_known_kind!(grid => {
        let edges = lows.iter_mut().zip(highs.iter_mut());
        for (((&value, &level), &scale), (low, high)) in values.iter().zip(levels).zip(scales).zip(edges) {
            [*low, *high] = cell(&grid, &slack, value, level, scale);
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Holds the cells against a search for the nearest level, at many values and with both signs of the scale.
    fn cells_hold_the_nearest_values(table: &[f32]) -> Grid {
        let grid = Grid::from_table(table).unwrap();
        let slack = Slack { reach: 0.5, of_value: 1e-6, ..Slack::default() };
        for scale in [0.25, -3.0] {
            for n in -700..700 {
                let wanted = (n as f32 + 0.317) / 500.0 * grid.range()[1] * scale;
                let distance = |level: f32| (level * scale - wanted).abs();
                let nearest = table.iter().map(|&level| distance(level)).fold(f32::INFINITY, f32::min);
                for &level in table {
                    let stored = Coded { values: &[level * scale], levels: &[level], scales: &[scale] };
                    let is_outside = count_outside(&grid, slack, stored, &[wanted]) == 1;
                    assert_eq!(is_outside, distance(level) > nearest, "{wanted} at {level} x {scale}");
                }
            }
        }
        grid
    }

    #[test]
    fn each_kind_of_grid_has_the_cells_of_its_nearest_levels() {
        let integers: Vec<f32> = (-8..8).map(|level| level as f32).collect();
        assert!(matches!(cells_hold_the_nearest_values(&integers), Grid::Even { .. }));
        let e2m1 = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0].map(|size| [size, -size]);
        assert!(matches!(cells_hold_the_nearest_values(e2m1.as_flattened()), Grid::Float { .. }));
        assert!(matches!(cells_hold_the_nearest_values(&[-127.0, -65.0, -10.0, 1.0, 38.0, 113.0]), Grid::Listed(_)));
    }

    #[test]
    fn a_long_uneven_table_is_no_grid() {
        let cubes: Vec<f32> = (0..40).map(|n| (n * n * n) as f32).collect();
        assert_eq!(Grid::from_table(&cubes), None);
        assert_eq!(Grid::from_table(&[1.0, 1.0, f32::NAN]), None);
    }
}
