//! Intel's AutoRound, which packs as GPTQ, AWQ or compressed-tensors do, with differences of its own.

use super::gptq::ZeroPoints;
use super::{Format, awq, gptq, mxfp4};
use crate::dtype::DType;
use crate::quant::Codebook;
use crate::quant::config::Config;
use crate::quant::module::{Module, Recognised};
use crate::quant::rules::Rules;

pub const FORMAT: Format = Format {
    codes: &["qweight", "weight_packed"],
    owns_config: |config| config.has_method(&["auto-round", "auto_round"]),
    by_config,
    rules,
    ..Format::NONE
};

/// Plain layers are described in several ways, so only a config that fits no weight is a fault.
fn rules(config: &Config) -> Option<Rules<'_>> {
    let rules = Rules::of_method(config, &["GPTQ", "AWQ", "MX", "NVFP4", "FP8", "INT", "MLX"]);
    (config["packing_format"] != "auto_round:fake").then_some(rules)
}

fn by_config(module: &Module) -> Option<Recognised> {
    let config = module.config();
    let own_type = config.entry("extra_config", module.name()).and_then(|own| own["data_type"].as_str());
    let data_type = own_type.or(config["data_type"].as_str()).unwrap_or("int");
    let packing = config["packing_format"].as_str().unwrap_or("auto");
    if data_type.starts_with("mx_int") {
        return mx_int4(module, data_type);
    }
    if matches!(data_type, "int" | "int_sym" | "int_asym") {
        return match packing {
            "auto" | "auto_round:auto_gptq" | "auto_round:gptq" => gptq::recognise(module, ZeroPoints::LessOne),
            "auto_round" | "auto_round:gptqmodel" => gptq::recognise(module, ZeroPoints::True),
            "auto_round:auto_awq" | "auto_round:awq" => awq::recognise(module),
            "mlx" | "auto_round:mlx" => None,
            other => module.has_unknown("packing_format", other),
        };
    }
    // Floats are stored as compressed-tensors stores them.
    let is_float = matches!(data_type, "fp" | "fp8" | "mx_fp" | "mx_fp4" | "mx_fp8" | "nv_fp" | "nv_fp4");
    match packing.strip_prefix("auto_round:").unwrap_or(packing) {
        _ if !is_float || gptq::has_words(module) => module.has_unknown("data_type", data_type),
        "auto" | "auto_round" | "llm_compressor" | "fp8" | "fp8_static" | "mx_fp" | "nv_fp" => None,
        _ => module.has_unknown("packing_format", packing),
    }
}

/// The tensors of MXFP4, but a code is a sign and a number of quarters.
fn mx_int4(module: &Module, data_type: &str) -> Option<Recognised> {
    if module.role != "weight_packed" || !module.codes.is(DType::U8) {
        return module.has_unknown("data_type", data_type);
    }
    let level = |code: u8| f32::from(code & 7) / if code & 8 == 0 { 4.0 } else { -4.0 };
    module
        .is("MXINT4 (AutoRound)", mxfp4::beside(module, "weight_scale", Codebook::Listed((0..16).map(level).collect())))
}
