//! The tensors that the converter computes from a config, for the kinds of RoPE scaling that GGUF has no setting for.

use std::f64::consts::TAU;

use serde_json::Value;

use crate::model::ModelConfig;
use crate::model::config::setting::{CONTEXT, HEAD_SIZE, HEADS, HIDDEN_SIZE, ORIGINAL_CONTEXT, ROPE_BASE};

/// Each has a divisor for the frequency of each rotated pair of a head.
pub const TENSORS: [&str; 3] = ["rope_freqs.weight", "rope_factors_long.weight", "rope_factors_short.weight"];

/// With this divisor, a pair is not rotated at all.
const UNROTATED: f64 = 1e30;

/// The values of each of the [`TENSORS`]. It is empty where the source calls for no such tensor, and `None` where
/// the source does not say enough.
pub fn factors(source: &ModelConfig) -> [Option<Vec<f64>>; 3] {
    let parameters = parameters(source);
    let list =
        |key: &str| parameters[key].as_array().map_or(Some(Vec::new()), |all| all.iter().map(Value::as_f64).collect());
    let frequencies = match parameters["rope_type"].as_str().or(parameters["type"].as_str()) {
        Some("llama3") => of_llama3(source, parameters),
        Some("proportional") => of_proportional(source, parameters),
        _ => Some(Vec::new()),
    };
    [frequencies, list("long_factor"), list("short_factor")]
}

/// The object that describes RoPE, in the layers with full attention if it goes by kind of layer.
pub fn parameters(source: &ModelConfig) -> &Value {
    let all = ["rope_parameters", "rope_scaling"].into_iter().find_map(|key| source.value(key)).unwrap_or(&Value::Null);
    all.get("full_attention").unwrap_or(all)
}

pub fn head_size(source: &ModelConfig) -> Option<f64> {
    source.real(&HEAD_SIZE).or_else(|| Some((source.real(&HIDDEN_SIZE)? / source.real(&HEADS)?).floor()))
}

/// LongRoPE's scale of attention, which grows with the context.
pub fn attention_factor(source: &ModelConfig) -> Option<f64> {
    let original = source.real(&ORIGINAL_CONTEXT)?;
    let growth = (source.real(&CONTEXT)? / original).max(1.0);
    (parameters(source)["type"] != "yarn").then(|| (1.0 + growth.ln() / original.ln()).sqrt())
}

/// Long wavelengths are stretched by the factor, short ones are kept, and those between them are blended.
fn of_llama3(source: &ModelConfig, parameters: &Value) -> Option<Vec<f64>> {
    let (factor, context) = (parameters["factor"].as_f64()?, source.real(&ORIGINAL_CONTEXT).unwrap_or(8192.0));
    let low = parameters["low_freq_factor"].as_f64().unwrap_or(1.0);
    let high = parameters["high_freq_factor"].as_f64().unwrap_or(4.0);
    let (base, head_size) = (source.real(&ROPE_BASE).unwrap_or(1e4), head_size(source)?);
    // Step 3.5 lists the rotated share of each layer, and starts with one that has full attention.
    let rotated = head_size * source.value("partial_rotary_factors/0").and_then(Value::as_f64).unwrap_or(1.0);
    let divisor = |pair: f64| {
        let wavelength = TAU * base.powf(2.0 * pair / rotated);
        if 2.0 * pair >= rotated || wavelength < context / high {
            1.0
        } else if wavelength > context / low {
            factor
        } else {
            let kept = (context / wavelength - low) / (high - low);
            1.0 / ((1.0 - kept) / factor + kept)
        }
    };
    Some(pairs(head_size)?.map(divisor).collect())
}

/// Gemma 4 rotates only the first pairs of the heads of its layers with full attention, which are larger.
fn of_proportional(source: &ModelConfig, parameters: &Value) -> Option<Vec<f64>> {
    let of_layers = || source.value("per_layer_config")?.as_object()?.values().find_map(|layer| layer.get("head_dim"));
    let head_size = source.value("global_head_dim").or_else(of_layers)?.as_f64()?;
    let rotated_pairs = (head_size * parameters["partial_rotary_factor"].as_f64()? / 2.0).floor();
    Some(pairs(head_size)?.map(|pair| if pair < rotated_pairs { 1.0 } else { UNROTATED }).collect())
}

/// `None` for a size that no head has.
fn pairs(head_size: f64) -> Option<impl Iterator<Item = f64>> {
    (2.0..65536.0).contains(&head_size).then(|| (0..head_size as u32 / 2).map(f64::from))
}
