//! A GGUF file may be made from a Q8_0 one, and does not say so. That first step is simple enough to repeat.

use half::f16;
use shardlens_kernels::with_vectors;

use crate::values::Precision;

const BLOCK: usize = 32;
const HIGHEST_CODE: f32 = 127.0;

/// The least and the most that Q8_0 makes of each value in a `row`, which is known to within a relative `cast_error`
/// and an absolute `error`.
pub fn through_q8_0(row: &[f32], cast_error: f32, error: f32) -> [Vec<f32>; 2] {
    // The scale comes from a value too, so each error counts twice. The rest settles ties.
    let relative = 2.0 * cast_error + 8.0 * f32::EPSILON;
    let absolute = 2.0 * (error + Precision::F16.least_half_step());
    let (mut least, mut most) = (row.to_vec(), row.to_vec());
    with_vectors(
        #[inline(always)]
        || {
            for (least, most) in least.as_chunks_mut::<BLOCK>().0.iter_mut().zip(most.as_chunks_mut::<BLOCK>().0) {
                // The bits of positive floats are in the order of their values, and compare faster.
                let largest = f32::from_bits(least.iter().fold(0, |largest, value| value.abs().to_bits().max(largest)));
                let scale = (largest / HIGHEST_CODE).max(f32::MIN_POSITIVE);
                let stored_scale = f16::from_f32(scale).to_f32();
                for (least, most) in least.iter_mut().zip(most) {
                    let doubt = relative * least.abs() + absolute;
                    *least = ((*least - doubt) / scale).round_ties_even() * stored_scale - error;
                    *most = ((*most + doubt) / scale).round_ties_even() * stored_scale + error;
                }
            }
        },
    );
    [least, most]
}
