//! NVIDIA's Model Optimizer, whose `quant_algo` says how all modules, or each one, are packed.

use serde_json::Value;

use super::{Format, mxfp4, nvfp4, scaled_bytes};
use crate::dtype::DType;
use crate::quant::config::Config;
use crate::quant::module::{Module, Recognised};
use crate::quant::patterns::Syntax;
use crate::quant::rules::Rules;
use crate::quant::stored::{Decodable, Reading};
use crate::quant::{Codebook, Scaling};

pub const FORMAT: Format = Format {
    codes: &["weight"],
    activation_scales: &[SMOOTHING],
    by_marker,
    owns_config,
    by_config,
    rules,
    ..Format::NONE
};

/// The factors by which AWQ and SmoothQuant scale each input before the weight gets it.
pub const SMOOTHING: &str = "pre_quant_scale";

/// Each module has its own algorithm under `quantized_layers`.
const MIXED: &str = "MIXED_PRECISION";

#[derive(Clone, Copy)]
enum Packing {
    Nvfp4,
    Mxfp4,
    Int4,
    Int8,
    Fp8,
    Fp8Tiles,
    Mxfp8,
}

/// Each `quant_algo`, how it packs weights, and whether it has calibrated scales for inputs.
const ALGORITHMS: [(&str, Packing, bool); 16] = [
    ("NVFP4", Packing::Nvfp4, true),
    ("NVFP4_AWQ", Packing::Nvfp4, true),
    ("W4A16_NVFP4", Packing::Nvfp4, false),
    ("W4A8_NVFP4_FP8", Packing::Nvfp4, true),
    ("MXFP4", Packing::Mxfp4, false),
    ("W4A16_MXFP4", Packing::Mxfp4, false),
    ("W4A8_MXFP4_FP8", Packing::Mxfp4, false),
    ("W4A16_AWQ", Packing::Int4, false),
    ("W4A8_AWQ", Packing::Int4, true),
    ("W8A16", Packing::Int8, false),
    ("W8A8_SQ_PER_CHANNEL", Packing::Int8, true),
    ("FP8", Packing::Fp8, true),
    ("FP8_PER_CHANNEL_PER_TOKEN", Packing::Fp8, false),
    ("FP8_BLOCK_SCALES", Packing::Fp8, false),
    ("FP8_PB_WO", Packing::Fp8Tiles, false),
    ("MXFP8", Packing::Mxfp8, false),
];

fn algorithm(name: &str) -> Option<(Packing, bool)> {
    let (_, packing, is_calibrated) = ALGORITHMS.iter().find(|(known, ..)| known.eq_ignore_ascii_case(name))?;
    Some((*packing, *is_calibrated))
}

impl Packing {
    /// How the names of its formats begin.
    fn format(self) -> &'static str {
        match self {
            Self::Nvfp4 => "NVFP4",
            Self::Mxfp4 => "MXFP4",
            Self::Int4 => "INT4",
            Self::Int8 => "INT8",
            Self::Fp8 | Self::Fp8Tiles | Self::Mxfp8 => "FP8",
        }
    }
}

/// A conversion of an FP8 checkpoint keeps that `quant_method`, and the oldest exports have none.
fn owns_config(config: &Config) -> bool {
    match config.method().as_deref() {
        None | Some("fp8") => config["quant_algo"].is_string(),
        Some(method) => method.starts_with("modelopt"),
    }
}

/// A setting for `module`: its own if it is listed, or else the general one, unless modules differ.
fn setting<'a>(config: &'a Config, module: &str, key: &str) -> &'a Value {
    match config.entry("quantized_layers", module) {
        Some(own) => &own[key],
        None if config["quant_algo"] == MIXED => &Value::Null,
        None => &config[key],
    }
}

fn rules(config: &Config) -> Option<Rules<'_>> {
    let scheme = config["quant_algo"].as_str()?;
    let algorithm_of = |module: &str| algorithm(setting(config, module, "quant_algo").as_str()?);
    let rules = if scheme == MIXED {
        // Its exclusions may be of modules that another producer had quantized before.
        let listed = config["quantized_layers"].as_object()?.values();
        let packings = listed.map(|own| Some(algorithm(own["quant_algo"].as_str()?)?.0.format()));
        let mut formats: Vec<&str> = packings.collect::<Option<_>>()?;
        formats.sort_by(Ord::cmp);
        formats.dedup();
        let expects_codes = Box::new(move |module: &str| algorithm_of(module).is_some());
        Rules { expects_codes, exclusion_key: "quantized_layers", ..Rules::new(scheme, &formats) }
    } else {
        let formats = [algorithm(scheme)?.0.format()];
        Rules::new(scheme, &formats).all_but(config, &["exclude_modules", "ignore"], Syntax::Wildcards)
    };
    let is_calibrated = move |module: &str| algorithm_of(module).is_some_and(|(_, is_calibrated)| is_calibrated);
    Some(Rules { expects_input_scale: Box::new(is_calibrated), ..rules })
}

/// The export for diffusion models has its config in the header, and may have ComfyUI's markers
/// without ComfyUI's layout. It tiles the scales only on request, and does not record that.
fn by_marker(module: &Module) -> Option<Recognised> {
    module.metadata("quantization_config")?.get("quant_algo")?;
    let blocks = module.has("weight_scale").filter(|_| nvfp4::has_nibbles(module));
    let (Some(blocks), Some(_), Ok(shape)) = (blocks, module.has("weight_scale_2"), module.codes.unpacked(4)) else {
        return super::by_tensors(module);
    };
    match (blocks.per_run(&shape, nvfp4::BLOCK).is_ok(), *blocks.shape == nvfp4::tiled_size(&shape, nvfp4::BLOCK)) {
        (true, false) => module.is(nvfp4::OF_MODELOPT, nvfp4::decode(module, "weight_scale_2", nvfp4::BLOCK)),
        (false, true) => module.is(nvfp4::OF_MODELOPT, nvfp4::decode_tiled(module)),
        _ => module.is_unknown("ModelOpt's export for diffusion does not record whether its scales are tiled"),
    }
}

fn by_config(module: &Module) -> Option<Recognised> {
    let owner = if module.is_parameter { module.codes.name.as_str() } else { module.name() };
    let name = setting(module.config(), owner, "quant_algo").as_str()?;
    let Some((packing, _)) = algorithm(name) else { return module.has_unknown("quant_algo", name) };
    let length = setting(module.config(), owner, "group_size").as_u64().filter(|&length| length > 0);

    // Modules that it left in an earlier format have other names for their scales.
    let scale = module.has("weight_scale").filter(|_| module.role != "weight_packed")?;
    let (is_bytes, is_fp8) = (module.codes.is(DType::U8), module.codes.dtype.is_fp8());
    let has_scale_for_each_output = module.is_parameter
        && matches!(module.codes.shape[..], [experts, _, outputs] if *scale.shape == [experts, outputs]);
    match packing {
        Packing::Nvfp4 if is_bytes => {
            let length = length.or_else(|| (name == "W4A8_NVFP4_FP8").then_some(32))?;
            module.is(nvfp4::OF_MODELOPT, nvfp4::decode(module, "weight_scale_2", length))
        }
        Packing::Mxfp4 if is_bytes && mxfp4::is_power(scale) => {
            module.is("MXFP4 (ModelOpt)", mxfp4::beside(module, "weight_scale", Codebook::E2M1))
        }
        Packing::Int4 if is_bytes => module.is("INT4 (ModelOpt)", int4(module, length)),
        Packing::Fp8Tiles if is_fp8 => {
            module.is("FP8 (tile)", scaled_bytes::in_tiles(module, [length.unwrap_or(128); 2]))
        }
        Packing::Mxfp8 if is_fp8 => module.is("FP8 (tile)", scaled_bytes::in_tiles(module, [1, 32])),
        // Its stacks have their outputs last, which the shapes of a square one cannot show.
        Packing::Fp8 if is_fp8 && has_scale_for_each_output => {
            module.take("weight_scale");
            module.is("FP8 (channel)", scaled_bytes::by_last_axis(module, scale))
        }
        _ => None,
    }
}

/// Two's complement, with neighbouring rows in one byte.
fn int4(module: &Module, length: Option<u64>) -> Reading<Decodable> {
    // This belongs to a kernel's step through FP8, and is no factor of the weight.
    module.take("weight_scale_2");
    let [scale] = module.need(["weight_scale"])?;
    let weight = module.codes.nibbles_down(Codebook::Signed)?;
    // It packs no partial groups.
    let length = length.unwrap_or(weight.recipe.size[1].div_ceil(scale.shape.last().copied().unwrap_or(1)));
    let (groups, scale) = scale.per_run(&weight.shape, length)?;
    Ok(weight.scaled(Scaling::new(groups, scale)))
}
