//! The FP8 of Mistral's `consolidated` files, which has names of its own for the scales.

use super::{Format, scaled_bytes};

pub const FORMAT: Format = Format {
    scales: &["qscale_weight"],
    activation_scales: &["qscale_act"],
    by_tensors: |module| scaled_bytes::scaled_by(module, "qscale_weight"),
    ..Format::NONE
};
