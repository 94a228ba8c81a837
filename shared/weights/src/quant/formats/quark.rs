//! AMD's Quark, whose config gives a dtype and a kind of scale for all weights, or for some modules.

use serde_json::Value;

use super::{Format, mxfp4};
use crate::dtype::DType;
use crate::name::family::matches_wildcard;
use crate::quant::Codebook;
use crate::quant::config::Config;
use crate::quant::module::{Module, Recognised};
use crate::quant::patterns::Syntax;
use crate::quant::rules::Rules;

pub const FORMAT: Format = Format {
    codes: &["weight"],
    owns_config: |config| config.has_method(&["quark"]),
    by_config,
    rules,
    ..Format::NONE
};

const MXFP4: &str = "MXFP4 (Quark)";

/// The settings for the weight and the inputs of `module`.
fn settings<'a>(config: &'a Config, module: &str) -> &'a Value {
    let own = config["layer_quant_config"].as_object().and_then(|by_module| {
        let matching = || by_module.iter().find(|(pattern, _)| matches_wildcard(pattern, module)).map(|(_, own)| own);
        by_module.get(module).or_else(matching)
    });
    own.unwrap_or(&config["global_quant_config"])
}

fn rules(config: &Config) -> Option<Rules<'_>> {
    // Its other exports keep the weights plain.
    if config["export"]["weight_format"] != "real_quantized" || config["global_quant_config"]["weight"].is_null() {
        return None;
    }
    Some(Rules {
        expects_codes: Box::new(|module| !settings(config, module)["weight"].is_null()),
        expects_input_scale: Box::new(|module| settings(config, module)["input_tensors"]["is_dynamic"] == false),
        ..Rules::of_method(config, &["FP8", "INT8", "MXFP4"]).all_but(config, &["exclude"], Syntax::Wildcards)
    })
}

fn by_config(module: &Module) -> Option<Recognised> {
    let weight = &settings(module.config(), module.name())["weight"];
    if weight.is_null() {
        // Bytes may also be E5M3 scales, but those come in blocks of 16 and with a second scale.
        let scale = module.has("weight_scale").filter(|_| module.codes.is(DType::U8))?;
        return match module.codes.unpacked(4).and_then(|shape| scale.per_run(&shape, 32)) {
            Ok(_) if mxfp4::is_power(scale) => module.is(MXFP4, mxfp4::beside(module, "weight_scale", Codebook::E2M1)),
            _ => module.is_unknown("the config does not say how Quark packed it"),
        };
    }
    let is_mx = weight["scale_format"] == "e8m0" && weight["group_size"].as_u64().is_none_or(|length| length == 32);
    let is_by_channel = matches!(weight["qscheme"].as_str(), None | Some("per_tensor" | "per_channel"));
    let has_usual_tiles = weight["block_size"][0] == 128 && weight["block_size"][1] == 128;
    match weight["dtype"].as_str().unwrap_or("quantized in several steps") {
        "fp4" if is_mx && module.codes.is(DType::U8) => {
            module.is(MXFP4, mxfp4::beside(module, "weight_scale", Codebook::E2M1))
        }
        // The tensors tell the rest, also of a module that the config describes under another name.
        "fp4" if is_mx => None,
        "fp8_e4m3" | "fp8_e5m2" | "int8" if is_by_channel || has_usual_tiles || is_mx => None,
        other => module.has_unknown("dtype", other),
    }
}
