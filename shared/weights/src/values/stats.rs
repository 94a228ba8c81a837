//! Statistics of one tensor.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use shardlens_kernels::{self as kernels, MOST_VALUES, Moments, WordSums};

use super::{FEWEST_FOR_KERNELS, LANES, are_trusted, bounded};
use crate::quant::{Codebook, Order, Tile, Window, WordSink};

/// Extremes and moments are those of the finite values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Stats {
    pub finite: u64,
    pub min: f64,
    pub max: f64,
    pub mean: f64,
    /// The sum of squared distances from the mean.
    pub squares: f64,
    pub zeros: u64,
    pub nan: u64,
    pub inf: u64,
    /// The row and column of the first value that is not finite.
    pub first_bad: Option<[u64; 2]>,
}

impl Stats {
    pub fn count(&self) -> u64 {
        self.finite + self.nan + self.inf
    }

    /// The minimum, maximum, mean and population deviation, if any value is finite.
    pub fn summary(&self) -> Option<[f64; 4]> {
        (self.finite > 0).then(|| [self.min, self.max, self.mean, (self.squares / self.finite as f64).sqrt()])
    }

    pub fn merge(&mut self, other: &Self) {
        if self.finite == 0 {
            (self.min, self.max, self.mean, self.squares) = (other.min, other.max, other.mean, other.squares);
        } else if other.finite > 0 {
            let (gap, share) = (other.mean - self.mean, other.finite as f64 / (self.finite + other.finite) as f64);
            self.mean = bounded(self.mean + gap * share);
            self.squares = bounded(self.squares + other.squares + gap * gap * share * self.finite as f64);
            (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
        }
        self.finite += other.finite;
        self.zeros += other.zeros;
        self.nan += other.nan;
        self.inf += other.inf;
        self.first_bad = self.first_bad.into_iter().chain(other.first_bad).min();
    }

    /// Adds the values of `window` from the start of `row` on.
    pub fn add(&mut self, values: &[f32], window: &Window, row: u64) {
        self.add_precisely(values, |n| window.position(row, n));
    }

    /// Adds the `values` of a short `batch` of `tile`, which come in `order`.
    pub(super) fn add_batch(&mut self, tile: &Tile, batch: &Window, order: Order, values: &[f32]) {
        let is_large = tile.window.elements() >= FEWEST_FOR_KERNELS;
        match is_large.then(|| Self::of_moments(kernels::moments(values)?, values.len() as u64)).flatten() {
            Some(stats) => self.merge(&stats),
            None => self.add_precisely(values, |n| batch.position_in(order, n)),
        }
    }

    fn of_moments(Moments { min, max, sum, squares, zeros }: Moments, count: u64) -> Option<Self> {
        Self::of_rounded_sums(count, [min, max], [sum, squares], zeros.into())
    }

    /// From the sum of `count` values and that of their squares, which were gathered in `f32`. `None` if
    /// a value is not finite, or if rounding may have spoiled the sums.
    pub fn of_rounded_sums(count: u64, [min, max]: [f32; 2], [sum, squares]: [f64; 2], zeros: u64) -> Option<Self> {
        let mean = sum / count as f64;
        // The variance is what is left of the squares once the mean's are taken away, so enough must be left.
        let is_centred = sum * mean <= 0.875 * squares;
        // A GPU need not carry an overflow or a NaN through its sums, so the extremes must rule those out.
        let is_moderate = min.abs() < 1e12 && max.abs() < 1e12;
        let (min, max) = (min.into(), max.into());
        (zeros == count || are_trusted(squares, count) && is_centred && is_moderate).then(|| Self {
            finite: count,
            min,
            max,
            mean,
            squares: squares - sum * mean,
            zeros,
            ..Self::default()
        })
    }

    /// `position` gives the row and column of the `n`th value.
    fn add_precisely(&mut self, values: &[f32], position: impl Fn(usize) -> [u64; 2]) {
        let of_all = kernels::with_vectors(
            #[inline(always)]
            || of_finite(values),
        );
        match of_all {
            Some(stats) => self.merge(&stats),
            None => values.iter().enumerate().for_each(|(n, &value)| self.add_one(value.into(), || position(n))),
        }
    }

    /// Of one finite `value` that occurs `count` times.
    pub(super) fn of_repeated(value: f64, count: u64) -> Self {
        let zeros = if value == 0.0 { count } else { 0 };
        Self { finite: count, min: value, max: value, mean: value, zeros, ..Self::default() }
    }

    pub(super) fn add_one(&mut self, value: f64, position: impl FnOnce() -> [u64; 2]) {
        self.merge(&if value.is_finite() {
            Self::of_repeated(value, 1)
        } else {
            let first_bad = Some(position());
            Self { nan: value.is_nan().into(), inf: value.is_infinite().into(), first_bad, ..Self::default() }
        });
    }

    pub fn add_tile(&mut self, tile: &Tile) {
        if tile.recipe.exceeds_f32() {
            for rows in tile.window.batches() {
                for (n, value) in tile.decode_exactly(rows.clone()).into_iter().enumerate() {
                    self.add_one(value, || tile.window.position(rows.start, n));
                }
            }
            return;
        }
        let (mut sink, is_large) =
            (TileSink { stats: self, values: Vec::new() }, tile.window.elements() >= FEWEST_FOR_KERNELS);
        if !is_large
            || tile.sum_words(&mut sink).or_else(|| sink.add_nibbles(tile)).or_else(|| sink.add_bf16(tile)).is_none()
        {
            sink.add_decoded(tile, &tile.window);
        }
    }
}

/// Adds the parts of one tile.
struct TileSink<'a> {
    stats: &'a mut Stats,
    values: Vec<f32>,
}

impl TileSink<'_> {
    /// Sums bfloat16 straight from its codes. `None`, with none added, unless all of those sums can be trusted.
    fn add_bf16(&mut self, tile: &Tile) -> Option<()> {
        let mut of_tile = Stats::default();
        /// Shorter lines are better decoded together.
        const SHORTEST_LINE: u64 = 1024;
        let has_long_lines = tile.window.oriented(tile.order()).width() >= SHORTEST_LINE;
        for line in tile.plain_lines().filter(|_| tile.recipe.levels == Codebook::BF16 && has_long_lines)? {
            for codes in line.chunks(2 * MOST_VALUES) {
                of_tile.merge(&Stats::of_moments(kernels::moments_of_bf16(codes)?, codes.len() as u64 / 2)?);
            }
        }
        self.stats.merge(&of_tile);
        Some(())
    }

    /// Scales the levels of a short `batch` as it sums them. `None`, with none added, where that cannot be done.
    fn add_scaled(&mut self, tile: &Tile, batch: &Window) -> Option<()> {
        let (length, scales) = tile.scaled_runs(batch).filter(|_| tile.window.elements() >= FEWEST_FOR_KERNELS)?;
        let levels = kernels::aligned(&mut self.values, batch.elements() as usize);
        tile.unpack_lines(batch, levels);
        self.stats.merge(&Stats::of_moments(kernels::moments_of_scaled(levels, length, scales)?, batch.elements())?);
        Some(())
    }

    /// Sums four-bit codes as it decodes them. `None`, with none added, unless they lie as that kernel needs.
    fn add_nibbles(&mut self, tile: &Tile) -> Option<()> {
        let (nibbles, width) = (tile.scaled_nibbles()?, tile.window.width());
        let height = (MOST_VALUES as u64 / width).max(1);
        for (rows, nibbles) in tile.window.cut(height, width).zip(nibbles.pieces((height * width) as usize)) {
            let mut of_rows = Stats::default();
            let is_summed = nibbles.short_pieces().all(|piece| {
                let stats = piece.moments().and_then(|moments| Stats::of_moments(moments, piece.count() as u64));
                stats.inspect(|stats| of_rows.merge(stats)).is_some()
            });
            if is_summed { self.stats.merge(&of_rows) } else { self.add_decoded(tile, &rows) }
        }
        Some(())
    }
}

impl WordSink for TileSink<'_> {
    fn covers(&self, [least, greatest]: [f32; 2]) -> bool {
        self.stats.finite > 0 && self.stats.min <= least.into() && self.stats.max >= greatest.into()
    }

    fn add_sums(&mut self, WordSums { sum, squares, zeros }: WordSums, count: u64) -> bool {
        let known_extremes = [self.stats.min as f32, self.stats.max as f32];
        let of_batch =
            Stats::of_rounded_sums(count, known_extremes, [sum, squares], zeros).filter(|_| squares.is_finite());
        of_batch.inspect(|of_batch| self.stats.merge(of_batch)).is_some()
    }

    fn add_decoded(&mut self, tile: &Tile, part: &Window) {
        let mut may_fuse = true;
        for batch in part.short_batches(tile.order()) {
            // What stops one batch mostly stops the next too.
            may_fuse = may_fuse && self.add_scaled(tile, &batch).is_some();
            if may_fuse {
                continue;
            }
            let values = kernels::aligned(&mut self.values, batch.elements() as usize);
            tile.decode_as_stored(&batch, values);
            self.stats.add_batch(tile, &batch, tile.order(), values);
        }
    }
}

/// `None` if any value is not finite. Sums are taken in `f64` around the first value, so that a
/// small spread around a large mean is not lost.
#[inline(always)]
fn of_finite(values: &[f32]) -> Option<Stats> {
    let first = *values.first()?;
    let (whole, rest) = values.as_chunks::<LANES>();
    let mut padded = [first; LANES];
    padded[..rest.len()].copy_from_slice(rest);

    let (mut min, mut max, mut zeros) = ([first; LANES], [first; LANES], [0u32; LANES]);
    let (mut sum, mut squares) = ([0f64; LANES], [0f64; LANES]);
    for run in [whole, &[padded]] {
        for lanes in run {
            for n in 0..LANES {
                min[n] = if lanes[n] < min[n] { lanes[n] } else { min[n] };
                max[n] = if lanes[n] > max[n] { lanes[n] } else { max[n] };
                zeros[n] += u32::from(lanes[n] == 0.0);
            }
        }
        for lanes in run {
            for n in 0..LANES {
                let distance = f64::from(lanes[n]) - f64::from(first);
                sum[n] += distance;
                squares[n] += distance * distance;
            }
        }
    }
    let (count, sum, squares) = (values.len() as f64, sum.iter().sum::<f64>(), squares.iter().sum::<f64>());
    let padding_zeros = if first == 0.0 { (LANES - rest.len()) as u64 } else { 0 };
    squares.is_finite().then(|| Stats {
        finite: values.len() as u64,
        min: min.into_iter().fold(first, f32::min).into(),
        max: max.into_iter().fold(first, f32::max).into(),
        mean: f64::from(first) + sum / count,
        squares: (squares - sum * sum / count).max(0.0),
        zeros: zeros.into_iter().map(u64::from).sum::<u64>() - padding_zeros,
        ..Stats::default()
    })
}
