//! How a weight was quantized, as far as its files say.

use crate::dtype::DType;
use crate::model::{ModelConfig, TensorRef};
use crate::quant::Config;

/// The steps of an llm-compressor recipe after which each value still has its nearest level.
const ROUNDING_MODIFIERS: [&str; 3] = ["QuantizationModifier", "AWQModifier", "SmoothQuantModifier"];
const GPTQ_MODIFIER: &str = "GPTQModifier";
const AUTO_ROUND_MODIFIER: &str = "AutoRoundModifier";

/// The values of `quant_method` whose libraries have no way but to round.
const ROUNDING_LIBRARIES: [&str; 2] = ["bitsandbytes", "fbgemm_fp8"];
const CALIBRATING_LIBRARIES: [&str; 3] = ["gptq", "auto-round", "auto_round"];

/// From this release of compressed-tensors on, GPTQ is known to take its scales before it moves any value.
const FIRST_WITH_FIXED_SCALES: [u32; 2] = [0, 12];

/// The search of the MSE observer keeps at least this share of a scale.
const LEAST_SEARCHED_SCALE: f32 = 0.8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    /// Each value gets the nearest level.
    Nearest,
    /// It may round, but its library also has methods that leave no mark.
    Unknown,
    /// llama.cpp's oldest types keep the codes of a search when they are given an importance matrix.
    Importance,
    /// Each value gets one of its two neighbouring levels.
    AutoRound,
    /// Values are moved on purpose. If the scales follow from the source, they keep at least this share of its extremes.
    Calibrated { least_scale: Option<f32> },
}

impl Method {
    /// The user has `vouched` that it was calibrated, which counts where the files declare no such method.
    pub fn from_files(weight: TensorRef, vouched: bool) -> Self {
        match Self::declared(weight) {
            Self::Nearest | Self::Unknown | Self::Importance if vouched => Self::Calibrated { least_scale: None },
            declared => declared,
        }
    }

    fn declared(weight: TensorRef) -> Self {
        let config = weight.config();
        if is_of_ggml(weight) {
            let keeps_searched_codes = matches!(weight.dtype, DType::Q4_0 | DType::Q4_1 | DType::Q5_0 | DType::Q5_1);
            let has_importance = config.is_some_and(|config| config.has_importance_matrix);
            return if keeps_searched_codes && has_importance { Self::Importance } else { Self::Nearest };
        }
        let Some(quantization) = weight.quantization() else { return Self::Unknown };
        let applied = |modifier: &str| config.is_some_and(|config| config.has_modifier(modifier));
        let is_known = config.is_some_and(is_recipe_known);
        let groups = quantization.groups();
        let has_activation_order = groups.0.iter().any(|(group, _)| group["weights"]["actorder"].is_string());

        if applied(GPTQ_MODIFIER) && is_known {
            Self::Calibrated { least_scale: least_scale(quantization) }
        } else if applied(AUTO_ROUND_MODIFIER) && is_known {
            Self::AutoRound
        } else if is_known || quantization.has_method(&ROUNDING_LIBRARIES) {
            Self::Nearest
        } else if applied(GPTQ_MODIFIER) || has_activation_order || quantization.has_method(&CALIBRATING_LIBRARIES) {
            Self::Calibrated { least_scale: None }
        } else {
            Self::Unknown
        }
    }
}

/// Whether it has one of GGUF's block types.
pub fn is_of_ggml(weight: TensorRef) -> bool {
    weight.is_quantized() && (weight.dtype.block().is_some() || weight.config().is_some_and(|config| config.is_gguf))
}

/// Whether llm-compressor's recipe is there, and names only steps whose effect is known.
pub fn is_recipe_known(config: &ModelConfig) -> bool {
    let is_known =
        |name: &str| ROUNDING_MODIFIERS.contains(&name) || [GPTQ_MODIFIER, AUTO_ROUND_MODIFIER].contains(&name);
    !config.modifiers.is_empty() && config.modifiers.iter().all(|name| is_known(name))
}

/// `None` unless the config's observer is known to take each scale from the extremes of its group.
fn least_scale(config: &Config) -> Option<f32> {
    let version = config.text("version")?;
    let release: Vec<u32> = version.split('.').map_while(|number| number.parse().ok()).collect();
    if release[..] < FIRST_WITH_FIXED_SCALES[..] {
        return None;
    }
    let mut least = 1.0;
    for (group, _) in config.groups().0 {
        let weights = &group["weights"];
        let has_options = weights["observer_kwargs"].as_object().is_some_and(|options| !options.is_empty());
        match weights["observer"].as_str()? {
            _ if has_options => return None,
            "minmax" | "static_minmax" | "memoryless_minmax" => {}
            "mse" | "memoryless_mse" => least = LEAST_SEARCHED_SCALE,
            _ => return None,
        }
    }
    Some(least)
}
