//! Sums over four-bit codes whose levels are whole numbers, without decoding them one by one.
//!
//! The eight codes in a 32-bit word share their operands. So their levels are summed as bytes, a vector to an
//! instruction, and only those sums are scaled. This finds no extremes, but [`Runs::prepare`] bounds them, and
//! after the first few batches of a weight that nearly always shows that there are no new ones.

#![cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod gather;

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i32x16};

pub use self::gather::transpose_nibbles;
use crate::{LANES, Operands, dispatch};

/// The words in a vector.
const WIDTH: usize = 8;

/// Sixteen levels, each a whole number of `unit`s.
#[derive(Clone, Copy)]
pub struct WholeLevels {
    table: [i8; 16],
    unit: f32,
    lowest: i8,
    highest: i8,
}

impl WholeLevels {
    /// `None` if there is no such unit, or this machine lacks the instructions.
    pub fn new(levels: &[f32; 16]) -> Option<Self> {
        let fits =
            |unit: &f32| levels.iter().all(|level| (level / unit).fract() == 0.0 && (level / unit).abs() < 128.0);
        let unit = [1.0, 0.5].into_iter().find(fits).filter(|_| avx2::is_present())?;
        let table = levels.map(|level| (level / unit) as i8);
        Some(Self { table, unit, lowest: table.into_iter().min()?, highest: table.into_iter().max()? })
    }
}

/// What a scan gathers, but for the extremes.
#[derive(Clone, Copy, Debug, Default)]
pub struct WordSums {
    pub sum: f64,
    pub squares: f64,
    pub zeros: u64,
}

/// Vectors of words, and which runs they are of. The kernel takes them in steps, each with one vector of operands.
#[derive(Clone, Copy)]
pub struct Words<'a> {
    vectors: &'a [[u8; 4 * WIDTH]],
    runs_in_step: usize,
    vectors_in_step: usize,
    /// How far apart the steps start, and the vectors within one.
    strides: [usize; 2],
}

impl<'a> Words<'a> {
    /// One run after the other, each of `run_words`. Together they fill whole vectors.
    pub fn in_runs(bytes: &'a [u8], run_words: usize) -> Self {
        let (runs_in_step, vectors_in_step) = ((WIDTH / run_words).max(1), (run_words / WIDTH).max(1));
        Self { vectors: bytes.as_chunks().0, runs_in_step, vectors_in_step, strides: [vectors_in_step, 1] }
    }

    /// One of `lines` after the other, each of whole vectors, and with one word of every run.
    pub fn in_lines(bytes: &'a [u8], lines: usize) -> Self {
        let vectors = bytes.as_chunks().0;
        Self { vectors, runs_in_step: WIDTH, vectors_in_step: lines, strides: [1, vectors.len() / lines] }
    }

    #[inline(always)]
    fn position(self, step: usize, vector: usize) -> usize {
        step * self.strides[0] + vector * self.strides[1]
    }
}

/// The operands of some runs of words, in the form `(level - centre) * scale + rest`.
///
/// The centre is the level whose value is nearest to zero, so that no sum cancels. The lists hold the bits of the
/// numbers, with a centre in each of its four bytes, and end in padding.
pub struct Runs {
    levels: WholeLevels,
    scales: Vec<u32>,
    /// Whether the format has zero points or biases, and so needs the other two lists.
    has_offsets: bool,
    centres: Vec<u32>,
    rests: Vec<u32>,
}

impl Runs {
    pub fn new(levels: WholeLevels) -> Self {
        Self { levels, scales: Vec::new(), has_offsets: false, centres: Vec::new(), rests: Vec::new() }
    }

    /// A byte counts a step's codes that are at their centre, and each vector adds two to that. Sixteen bits hold
    /// the sum of its centred levels, and each vector adds four to that.
    pub fn most_vectors_in_step(&self) -> usize {
        let span = usize::from(self.levels.highest.max(0).abs_diff(self.levels.lowest.min(0)));
        usize::min(u8::MAX as usize / 2, i16::MAX as usize / (4 * span.max(1)))
    }

    /// Whether a run of neighbouring words may have this many.
    pub fn may_have(&self, words: usize) -> bool {
        (words.is_power_of_two() || words > 0 && words.is_multiple_of(WIDTH))
            && words / WIDTH <= self.most_vectors_in_step()
    }

    /// Takes the first `count` of `operands`, and tells the least and the greatest value that any code could have.
    pub fn prepare(&mut self, operands: Operands, count: usize) -> Option<[f32; 2]> {
        self.has_offsets = !operands.zeros.is_empty() || !operands.biases.is_empty();
        let centred_levels_fit_bytes = self.levels.highest.checked_sub(self.levels.lowest).is_some();
        if operands.is_inverse || count == 0 || self.has_offsets && !centred_levels_fit_bytes {
            return None;
        }
        for list in [&mut self.scales, &mut self.centres, &mut self.rests] {
            list.resize(count.next_multiple_of(LANES) + LANES, 0);
        }
        match self.has_offsets {
            true => dispatch!(simd => self.fill::<_, true>(simd, operands, count)),
            false => dispatch!(simd => self.fill::<_, false>(simd, operands, count)),
        }
    }

    #[inline(always)]
    fn fill<S: Simd, const HAS_OFFSETS: bool>(&mut self, simd: S, operands: Operands, count: usize) -> [f32; 2] {
        let WholeLevels { unit, lowest, highest, .. } = self.levels;
        let [low, high] = [lowest, highest].map(|level| f32::from(level) * unit);
        let (mut least, mut greatest) = (f32x16::splat(simd, f32::INFINITY), f32x16::splat(simd, f32::NEG_INFINITY));
        let [scales, zeros, biases] =
            [operands.scales, operands.zeros, operands.biases].map(|all| all.get(..count).unwrap_or_default());
        for first in (0..count).step_by(LANES) {
            let (scale, lanes) = (vector_at(simd, scales, first), first..first + LANES);
            (scale * unit).to_bits().store_slice(&mut self.scales[lanes.clone()]);
            let (mut at_low, mut at_high) = (scale * low, scale * high);
            if HAS_OFFSETS {
                let (zero, bias) = (vector_at(simd, zeros, first), vector_at(simd, biases, first));
                (at_low, at_high) = ((low - zero) * scale + bias, (high - zero) * scale + bias);
                // Clamping whole numbers also settles the NaN that a scale of zero gives here.
                let nearest: i32x16<S> = ((zero - bias / scale) * (1.0 / unit)).round_ties_even().to_int();
                let centre = nearest.max(i32::from(lowest)).min(i32::from(highest));
                ((centre.cast_unsigned() & 0xff) * 0x0101_0101).store_slice(&mut self.centres[lanes.clone()]);
                let rest = (centre.to_float::<f32x16<S>>() * unit - zero) * scale + bias;
                rest.to_bits().store_slice(&mut self.rests[lanes]);
            }
            (least, greatest) = (least.min(at_low.min(at_high)), greatest.max(at_low.max(at_high)));
        }
        [least.reduce_min(), greatest.reduce_max()]
    }

    /// Adds `words`, which are of the runs that were prepared last, to `sums`.
    pub fn add(&self, words: Words, sums: &mut WordSums) {
        #[cfg(target_arch = "x86_64")]
        let done = avx512::add(self, words, sums);
        #[cfg(not(target_arch = "x86_64"))]
        let done = 0;
        avx2::add(self, words, done, sums);
    }
}

/// Past their end, the last of `operands` is repeated. Those that a format lacks are zero.
#[inline(always)]
fn vector_at<S: Simd>(simd: S, operands: &[f32], first: usize) -> f32x16<S> {
    match operands.get(first..first + LANES) {
        Some(whole) => f32x16::from_slice(simd, whole),
        None if operands.is_empty() => f32x16::splat(simd, 0.0),
        None => f32x16::simd_from(simd, std::array::from_fn(|lane| operands[(first + lane).min(operands.len() - 1)])),
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod avx2 {
    pub fn is_present() -> bool {
        false
    }

    pub fn add(_: &super::Runs, _: super::Words, _: usize, _: &mut super::WordSums) {
        unreachable!("whole levels are made only on a machine with AVX2");
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;

    /// A machine with AVX-512 would otherwise leave AVX2 untested. With these numbers, all sums are exact.
    #[test]
    fn each_kernel_gives_the_sums_of_the_decoded_values() {
        let table = std::array::from_fn(|code| code as f32);
        let Some(levels) = WholeLevels::new(&table) else { return };
        let bytes: Vec<u8> = (0..7 * 64).map(|n: u32| (n * n % 251) as u8).collect();
        let numbers = |modulus: usize| Vec::from_iter((0..112).map(|n| (n * 3 % modulus) as f32 - 1.0));
        let (scales, zeros) = (numbers(4), numbers(11));
        for (run_words, zeros) in [1, 2, 4, 8, 16].into_iter().flat_map(|words| [(words, &[][..]), (words, &zeros)]) {
            let (operands, mut runs) =
                (Operands { scales: &scales, zeros, biases: &[], is_inverse: false }, Runs::new(levels));
            runs.prepare(operands, 112 / run_words).unwrap();
            let codes = bytes.iter().flat_map(|byte| [byte & 15, byte >> 4]).enumerate();
            let values: Vec<f64> =
                codes.map(|(n, code)| operands.apply(code.into(), n / 8 / run_words).into()).collect();
            let (mut widest, mut narrow) = (WordSums::default(), WordSums::default());
            runs.add(Words::in_runs(&bytes, run_words), &mut widest);
            avx2::add(&runs, Words::in_runs(&bytes, run_words), 0, &mut narrow);
            for WordSums { sum, squares, zeros } in [widest, narrow] {
                assert_eq!([sum, squares], [values.iter().sum(), values.iter().map(|it| it * it).sum::<f64>()]);
                assert_eq!(zeros as usize, values.iter().filter(|&&value| value == 0.0).count());
            }
        }
    }
}
