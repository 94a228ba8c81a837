//! Layouts of scales that a config declares, and that no format here decodes.
//!
//! Scales in such a layout fit none that we know, which is no fault of theirs.

use serde_json::Value;

use super::scaled_bytes::as_tile;
use crate::dtype::DType;
use crate::human;
use crate::quant::module::{Module, Recognised};
use crate::quant::stored::{Reading, Refusal, unknown};

/// Leaves `recognised` as it is, unless the config gives its scales a layout that is not known.
pub fn check_layout(module: &Module, recognised: Recognised) -> Recognised {
    let schemes = module.schemes().0;
    let of_schemes: Vec<String> = schemes.iter().filter_map(|it| unknown_strategy(module, &it["weights"])).collect();
    let is_broken = matches!(recognised.reading, Err(Refusal::Broken(_)));
    // Where the module may be in several groups, tensors that fit a known layout show which one it is.
    let why = if is_broken {
        of_schemes.into_iter().next().or_else(|| unknown_setting(module))
    } else if of_schemes.len() == schemes.len() {
        of_schemes.into_iter().next()
    } else {
        None
    };
    match why {
        Some(why) => Recognised { reading: Err(unknown(why)), ..recognised },
        None => recognised,
    }
}

/// The same for a format whose scales always cover runs of `length`.
pub fn check_run_length<T>(module: &Module, length: u64, reading: Reading<T>) -> Reading<T> {
    let mut declared = module.schemes().choices("group_size");
    declared.extend(module.config().number(module.name(), "group_size"));
    match (reading, declared.first()) {
        (Err(Refusal::Broken(_)), Some(other)) if !declared.contains(&length) => {
            Err(unknown(format!("its group_size is {other}, where such codes are known only with {length}")))
        }
        (reading, _) => reading,
    }
}

/// Judges the settings for `weights` in one of the `config_groups`.
fn unknown_strategy(module: &Module, weights: &Value) -> Option<String> {
    let (strategy, block) = (&weights["strategy"], &weights["block_structure"]);
    let is_fp4 = weights["type"] == "float" && weights["num_bits"] == 4;
    let has_known_blocks = has_byte_codes(module) && as_tile(block).is_some();
    let is_known = match strategy.as_str().map(str::to_ascii_lowercase).as_deref() {
        Some("group" | "tensor_group") => true,
        Some("tensor" | "channel") => !is_fp4,
        Some("block") => has_known_blocks,
        Some(_) => false,
        None => strategy.is_null() && (block.is_null() || has_known_blocks),
    };
    let setting = if strategy.is_null() { describe("block_structure", block) } else { describe("strategy", strategy) };
    (!is_known).then_some(setting)
}

/// Judges the settings that other producers have for all weights.
fn unknown_setting(module: &Module) -> Option<String> {
    let config = module.config();
    let (block, group_size) = (&config["weight_block_size"], &config["group_size"]);
    let axis = &config["global_quant_config"]["weight"]["ch_axis"];
    let is_by_channel = config["global_quant_config"]["weight"]["qscheme"] == "per_channel";
    if !block.is_null() && (as_tile(block).is_none() || !has_byte_codes(module)) {
        Some(describe("weight_block_size", block))
    } else if !group_size.is_null() && !group_size.is_number() {
        Some(describe("group_size", group_size))
    } else if is_by_channel && axis.as_i64().is_some_and(|axis| axis != 0) {
        Some(describe("ch_axis", axis))
    } else {
        None
    }
}

/// Tiles of scales are decoded only for codes of one byte each.
fn has_byte_codes(module: &Module) -> bool {
    module.codes.dtype.is_fp8() || module.codes.is(DType::I8)
}

fn describe(setting: &str, value: &Value) -> String {
    format!("its {setting} is {}, which is not decoded for such codes", human::clip(&value.to_string(), 60))
}
