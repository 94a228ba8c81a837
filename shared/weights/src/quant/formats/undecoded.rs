//! The tensors of formats that are not decoded, so that they are not taken for plain ones even
//! without their config: HQQ, EXL2, EXL3, Quanto, AQLM, EETQ and sparse compressed-tensors.

use super::Format;

pub const FORMAT: Format = Format {
    codes: &["W_q", "q_weight", "trellis", "_data", "compressed"],
    scales: &["zero", "Scales", "w_scales", "weight_scales", "codebooks"],
    ..Format::NONE
};
