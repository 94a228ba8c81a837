//! One file for each producer or family of formats. To add one, write its [`Format`] and list it here.
//!
//! Names, dtypes and shapes do not fix a layout: ComfyUI's NVFP4 has the very tensors of ModelOpt's.
//! So a module is known by its own marker first, then by what the config says, and by its tensors last.

mod auto_round;
mod awq;
mod bitsandbytes;
mod comfy;
mod compressed_tensors;
mod declared;
mod fbgemm;
mod fp8;
pub(super) mod gguf;
mod gptq;
mod mistral;
mod mlx;
mod modelopt;
mod mxfp4;
mod nvfp4;
mod packed_int;
mod quark;
mod scaled_bytes;
mod torchao;
mod undecoded;

pub(super) use modelopt::SMOOTHING;
pub use nvfp4::has_merged_global_scale;

use super::config::Config;
use super::module::{Module, Recognised};
use super::rules::Rules;

/// At each step, the first to answer wins.
const ALL: &[&Format] = &[
    &gguf::FORMAT,
    &bitsandbytes::FORMAT,
    &modelopt::FORMAT,
    &comfy::FORMAT,
    &torchao::FORMAT,
    &compressed_tensors::FORMAT,
    &auto_round::FORMAT,
    &quark::FORMAT,
    &fbgemm::FORMAT,
    &fp8::FORMAT,
    &mistral::FORMAT,
    &nvfp4::FORMAT,
    &mxfp4::FORMAT,
    &packed_int::FORMAT,
    &scaled_bytes::FORMAT,
    &awq::FORMAT,
    &gptq::FORMAT,
    &mlx::FORMAT,
    &undecoded::FORMAT,
];

/// Claims a module, or leaves it to the next step.
type Recogniser = fn(&Module) -> Option<Recognised>;

/// How a format is told from others. Tensors are listed by their role, the last part of their name.
pub struct Format {
    /// The tensors in which it stores a module's codes.
    pub codes: &'static [&'static str],
    /// Neighbours that show a tensor to be packed, even where the format does not fit.
    scales: &'static [&'static str],
    /// Neighbours that scale a weight's inputs or outputs, and play no part in its values.
    activation_scales: &'static [&'static str],
    /// Small tensors whose data says how a weight is packed. They are read with the headers.
    markers: &'static [&'static str],
    /// Tensors that mark a model by being there. They are no weights, and are never read.
    flags: &'static [&'static str],
    /// Knows a module by a tensor or header entry that only this format has.
    by_marker: Recogniser,
    /// Whether a config is this producer's.
    owns_config: fn(&Config) -> bool,
    /// Knows a module by such a config, where its tensors would mislead or its settings are unknown.
    by_config: Recogniser,
    /// Knows a module by the names, dtypes and shapes of its tensors.
    by_tensors: Recogniser,
    /// What such a config says must hold of the tensors.
    pub rules: fn(&Config) -> Option<Rules<'_>>,
}

impl Format {
    const NONE: Self = Self {
        codes: &[],
        scales: &[],
        activation_scales: &[],
        markers: &[],
        flags: &[],
        by_marker: |_| None,
        owns_config: |_| false,
        by_config: |_| None,
        by_tensors: |_| None,
        rules: |_| None,
    };
}

/// Scales for the attention cache, which any producer may add.
const CACHE_SCALES: [&str; 3] = ["k_scale", "v_scale", "kv_scale"];

/// What else is stored for quantizing activations. In a plain model, these may be trained parameters.
const OTHER_CALIBRATION: [&str; 7] = [
    "q_scale",
    "prob_scale",
    "input_zero_point",
    "output_zero_point",
    "input_scale_ub",
    "k_zero_point",
    "v_zero_point",
];

pub(super) fn named_by(config: &Config) -> Option<&'static Format> {
    ALL.iter().copied().find(|format| (format.owns_config)(config))
}

pub(super) fn by_marker(module: &Module) -> Option<Recognised> {
    ALL.iter().find_map(|format| (format.by_marker)(module))
}

pub(super) fn without_marker(module: &Module) -> Option<Recognised> {
    let config = module.config();
    if !module.codes.dtype.may_hold_codes() {
        return None;
    }
    if config.is_unreadable {
        return module.is_unknown("it depends on a config that cannot be read");
    }
    let recognised = match module.context.producer {
        Some(producer) => (producer.by_config)(module).or_else(|| by_tensors(module)),
        None => match config.method() {
            Some(method) => module.has_unknown("quant_method", &method),
            None => by_tensors(module),
        },
    };
    Some(declared::check_layout(module, recognised?))
}

fn by_tensors(module: &Module) -> Option<Recognised> {
    ALL.iter().find_map(|format| (format.by_tensors)(module))
}

fn roles(list: fn(&Format) -> &'static [&'static str]) -> impl Iterator<Item = &'static str> {
    ALL.iter().copied().flat_map(list).copied()
}

pub(super) fn scales() -> impl Iterator<Item = &'static str> {
    roles(|format| format.scales)
}

pub(super) fn activation_scales() -> impl Iterator<Item = &'static str> {
    roles(|format| format.activation_scales)
}

/// Whether some format stores a module's codes under this `role`.
pub(crate) fn names_codes(role: &str) -> bool {
    roles(|format| format.codes).any(|codes| codes == role)
}

/// Whether the last part of a name is that of a scale for activations.
pub fn is_activation_scale(role: &str) -> bool {
    activation_scales().chain(CACHE_SCALES).any(|scale| scale == role)
}

pub(super) fn is_marker(role: &str) -> bool {
    roles(|format| format.markers).any(|marker| marker == role)
}

pub(super) fn is_flag(role: &str) -> bool {
    roles(|format| format.flags).any(|flag| flag == role)
}

/// Whether a tensor of a quantized model is there only because the model is quantized.
pub(super) fn is_no_parameter(role: &str) -> bool {
    is_activation_scale(role) || OTHER_CALIBRATION.contains(&role) || is_marker(role)
}

/// Whether a tensor may lie beside codes without a say in what they mean.
pub(super) fn is_bystander(role: &str) -> bool {
    role == "bias" || role.ends_with("_bias") || role == "_extra_state" || is_no_parameter(role)
}
