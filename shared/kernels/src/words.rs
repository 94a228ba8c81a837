//! Sums over four-bit codes whose levels are whole numbers, without decoding them one by one.
//!
//! The eight codes in a 32-bit word share their operands. So their levels are summed as bytes, 64 to an
//! instruction, and only those sums are scaled. This finds no extremes, but [`Runs::prepare`] bounds them, and
//! after the first few batches of a weight that nearly always shows that there are no new ones.

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, i32x8};

use crate::{Operands, dispatch};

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

/// The operands of some runs of words, in the form `(level - centre) * scale + rest`.
///
/// The centre is the level whose value is nearest to zero, so that no sum cancels. Each list ends in padding.
pub struct Runs {
    levels: WholeLevels,
    scales: Vec<f32>,
    /// These two are empty for a format with neither zero points nor biases.
    centres: Vec<f32>,
    rests: Vec<f32>,
}

impl Runs {
    pub fn new(levels: WholeLevels) -> Self {
        Self { levels, scales: Vec::new(), centres: Vec::new(), rests: Vec::new() }
    }

    /// Whether a run may have this many words.
    pub fn can_be(words: usize) -> bool {
        words.is_power_of_two() || words > 0 && words.is_multiple_of(WIDTH)
    }

    /// Takes the first `count` of `operands`, and tells the least and the greatest value that any code could have.
    pub fn prepare(&mut self, operands: Operands, count: usize) -> Option<[f32; 2]> {
        let has_offsets = !operands.zeros.is_empty() || !operands.biases.is_empty();
        // A level less a centre must fit a byte.
        if operands.is_inverse
            || count == 0
            || has_offsets && self.levels.highest.checked_sub(self.levels.lowest).is_none()
        {
            return None;
        }
        let padded = count.next_multiple_of(WIDTH) + WIDTH;
        let copy = |into: &mut Vec<f32>, from: &[f32], length: usize| {
            into.clear();
            into.extend_from_slice(from.get(..count).unwrap_or_default());
            into.resize(length, into.last().copied().unwrap_or(0.0));
        };
        copy(&mut self.scales, operands.scales, padded);
        copy(&mut self.centres, operands.zeros, if has_offsets { padded } else { 0 });
        copy(&mut self.rests, operands.biases, if has_offsets { padded } else { 0 });
        dispatch!(simd => if has_offsets { self.centre(simd) } else { self.bound(simd) })
    }

    #[inline(always)]
    fn extreme_levels(&self) -> [f32; 2] {
        [self.levels.lowest, self.levels.highest].map(|level| f32::from(level) * self.levels.unit)
    }

    #[inline(always)]
    fn bound<S: Simd>(&self, simd: S) -> [f32; 2] {
        let (mut least, mut greatest) = (f32x8::splat(simd, self.scales[0]), f32x8::splat(simd, self.scales[0]));
        for scales in self.scales.as_chunks().0 {
            let scales = f32x8::load_array_ref(simd, scales);
            (least, greatest) = (least.min(scales), greatest.max(scales));
        }
        let ([low, high], least, greatest) = (self.extreme_levels(), least.reduce_min(), greatest.reduce_max());
        let corners = [low * least, low * greatest, high * least, high * greatest];
        [corners.into_iter().fold(f32::INFINITY, f32::min), corners.into_iter().fold(f32::NEG_INFINITY, f32::max)]
    }

    /// Turns zero points into centres and biases into rests, and bounds the values on the way.
    #[inline(always)]
    fn centre<S: Simd>(&mut self, simd: S) -> [f32; 2] {
        let (WholeLevels { unit, lowest, highest, .. }, [low, high]) = (self.levels, self.extreme_levels());
        let (mut least, mut greatest) = (f32x8::splat(simd, f32::INFINITY), f32x8::splat(simd, f32::NEG_INFINITY));
        let offsets = self.centres.as_chunks_mut().0.iter_mut().zip(self.rests.as_chunks_mut().0);
        for (scales, (zeros, biases)) in self.scales.as_chunks().0.iter().zip(offsets) {
            let scale = f32x8::load_array_ref(simd, scales);
            let (zero, bias) = (f32x8::load_array_ref(simd, zeros), f32x8::load_array_ref(simd, biases));
            let (at_low, at_high) = ((low - zero) * scale + bias, (high - zero) * scale + bias);
            (least, greatest) = (least.min(at_low.min(at_high)), greatest.max(at_low.max(at_high)));

            // Clamping whole numbers also settles the NaN that a scale of zero gives here.
            let nearest: i32x8<S> = ((zero - bias / scale) * (1.0 / unit)).round_ties_even().to_int();
            let centre: f32x8<S> = nearest.max(i32::from(lowest)).min(i32::from(highest)).to_float();
            centre.store_array(zeros);
            ((centre * unit - zero) * scale + bias).store_array(biases);
        }
        [least.reduce_min(), greatest.reduce_max()]
    }

    /// Adds `words` to `sums`. Each of the prepared runs has `run_words` of them, and together they fill whole vectors.
    pub fn add(&self, words: &[u8], run_words: usize, sums: &mut WordSums) {
        avx2::add(self, words.as_chunks().0, run_words, sums);
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod avx2 {
    pub fn is_present() -> bool {
        false
    }

    pub fn add(runs: &super::Runs, _: &[[u8; 32]], _: usize, _: &mut super::WordSums) {
        unreachable!("no levels such as {:?} are made on this machine", runs.levels.table);
    }
}

/// Portable vectors have no instruction that multiplies bytes and adds neighbours.
#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use fearless_simd::prelude::*;
    use fearless_simd::{Level, f32x8, i8x16, i32x8, u8x32, u64x4};

    use super::{Runs, WIDTH, WordSums};

    pub fn is_present() -> bool {
        Level::new().as_avx2().is_some()
    }

    pub fn add(runs: &Runs, vectors: &[[u8; 32]], run_words: usize, sums: &mut WordSums) {
        match Level::new().as_avx2() {
            Some(avx2) if runs.rests.is_empty() => add_vectors::<false>(avx2, runs, vectors, run_words, sums),
            Some(avx2) => add_vectors::<true>(avx2, runs, vectors, run_words, sums),
            None => unreachable!("whole levels are made only on a machine with AVX2"),
        }
    }

    fearless_simd::kernel!(
        fn add_vectors<const HAS_OFFSETS: bool>(
            avx2: Avx2,
            runs: &Runs,
            vectors: &[[u8; 32]],
            run_words: usize,
            sums: &mut WordSums,
        ) {
            let table = _mm256_broadcastsi128_si256(i8x16::simd_from(avx2, runs.levels.table).into());
            let (nibble, ones, pairs) = (_mm256_set1_epi8(15), _mm256_set1_epi8(1), _mm256_set1_epi16(1));
            let (none, unit, eight) = (_mm256_setzero_si256(), _mm256_set1_ps(runs.levels.unit), _mm256_set1_ps(8.0));
            // A step takes one vector of several runs, or the several vectors of one run.
            let (runs_in_step, vectors_in_step) = ((WIDTH / run_words).max(1), (run_words / WIDTH).max(1));
            let run_of_lane: __m256i =
                i32x8::simd_from(avx2, std::array::from_fn(|lane| (lane / run_words) as i32)).into();
            let for_lanes = |all: &[f32], first: usize| {
                _mm256_permutevar8x32_ps(f32x8::from_slice(avx2, &all[first..first + WIDTH]).into(), run_of_lane)
            };

            let (mut sum, mut squares, mut zeros) = (_mm256_setzero_ps(), _mm256_setzero_ps(), none);
            for (step, vectors) in vectors.chunks_exact(vectors_in_step).enumerate() {
                let scale = _mm256_mul_ps(for_lanes(&runs.scales, step * runs_in_step), unit);
                // Where the scale is zero, every level counts as the centre.
                let is_scaled = _mm256_castps_si256(_mm256_cmp_ps::<_CMP_NEQ_UQ>(scale, _mm256_setzero_ps()));
                let (mut centre, mut rest) = (none, _mm256_setzero_ps());
                if HAS_OFFSETS {
                    let whole = _mm256_cvtps_epi32(for_lanes(&runs.centres, step * runs_in_step));
                    centre = _mm256_mullo_epi32(
                        _mm256_and_si256(whole, _mm256_set1_epi32(0xff)),
                        _mm256_set1_epi32(0x0101_0101),
                    );
                    rest = for_lanes(&runs.rests, step * runs_in_step);
                }

                let (mut of_levels, mut of_squares, mut at_centre) = (none, none, none);
                for vector in vectors {
                    let codes: __m256i = u8x32::load_array_ref(avx2, vector).into();
                    let [low, high] = [codes, _mm256_srli_epi16::<4>(codes)];
                    let centred = |codes| {
                        let levels = _mm256_shuffle_epi8(table, _mm256_and_si256(codes, nibble));
                        _mm256_and_si256(_mm256_sub_epi8(levels, centre), is_scaled)
                    };
                    let (low, high) = (centred(low), centred(high));
                    let in_pairs = _mm256_add_epi16(_mm256_maddubs_epi16(ones, low), _mm256_maddubs_epi16(ones, high));
                    of_levels = _mm256_add_epi32(of_levels, _mm256_madd_epi16(in_pairs, pairs));
                    let squared = |size| _mm256_madd_epi16(_mm256_maddubs_epi16(size, size), pairs);
                    let in_word = _mm256_add_epi32(squared(_mm256_abs_epi8(low)), squared(_mm256_abs_epi8(high)));
                    of_squares = _mm256_add_epi32(of_squares, in_word);
                    // A comparison gives -1 where it holds.
                    let mut hits =
                        _mm256_abs_epi8(_mm256_add_epi8(_mm256_cmpeq_epi8(low, none), _mm256_cmpeq_epi8(high, none)));
                    if HAS_OFFSETS {
                        hits = _mm256_and_si256(
                            hits,
                            _mm256_castps_si256(_mm256_cmp_ps::<_CMP_EQ_OQ>(rest, _mm256_setzero_ps())),
                        );
                    }
                    at_centre = _mm256_add_epi64(at_centre, _mm256_sad_epu8(hits, none));
                }

                let mut own_sum = _mm256_mul_ps(_mm256_cvtepi32_ps(of_levels), scale);
                let mut own_squares = _mm256_mul_ps(_mm256_mul_ps(_mm256_cvtepi32_ps(of_squares), scale), scale);
                if HAS_OFFSETS {
                    // With `n` values of `x + rest`: the sum gains `n * rest`, and the squares `rest * (2 * sum + n * rest)`.
                    let count = _mm256_mul_ps(eight, _mm256_set1_ps(vectors_in_step as f32));
                    let with_rests = _mm256_add_ps(own_sum, _mm256_mul_ps(rest, count));
                    own_squares = _mm256_add_ps(own_squares, _mm256_mul_ps(rest, _mm256_add_ps(own_sum, with_rests)));
                    own_sum = with_rests;
                }
                (sum, squares) = (_mm256_add_ps(sum, own_sum), _mm256_add_ps(squares, own_squares));
                zeros = _mm256_add_epi64(zeros, at_centre);
            }
            let total =
                |lanes: __m256| f32x8::simd_from(avx2, lanes).to_array().into_iter().map(f64::from).sum::<f64>();
            sums.sum += total(sum);
            sums.squares += total(squares);
            sums.zeros += u64x4::simd_from(avx2, zeros).to_array().into_iter().sum::<u64>();
        }
    );
}
