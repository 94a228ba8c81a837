//! The settings without which llama.cpp refuses a GGUF file.

use serde_json::Value;

use super::stacks::Tensors;
use crate::llama_cpp::{Architecture, Trait};
use crate::model::ModelConfig;
use crate::model::config::is_in_use;
use crate::name::path;
use crate::verdict::{Code, Finding, Severity};

const SIZES: [&str; 3] = ["context_length", "embedding_length", "block_count"];
const RMS_EPSILON: &str = "attention.layer_norm_rms_epsilon";
const LAYER_NORM_EPSILON: &str = "attention.layer_norm_epsilon";

/// A file that states fewer than two of a model's sizes is only a few tensors.
pub fn describes_a_model(config: &ModelConfig) -> bool {
    SIZES.iter().filter(|key| config.main().settings.get(**key).is_some()).count() >= 2
}

/// For a file that has a tokenizer, and so is meant to be run.
pub fn check(config: &ModelConfig, model: &Tensors) -> Vec<Finding> {
    let architecture = Architecture::of(config);
    let stated = |key: &str| config.main().settings.get(key);
    if architecture.name.is_none() || !describes_a_model(config) {
        return Vec::new();
    }
    // A hybrid lists a value for each layer, with zero for those that do without.
    let is_set = |value: &Value| value.as_array().map_or(is_in_use(value), |values| values.iter().any(is_in_use));
    let has = |key: &str| stated(key).is_some_and(is_set);
    let members = model.stacks.iter().flat_map(|stack| stack.items.values()).flat_map(|block| &block.own);
    let has_module = |module: &str| members.clone().any(|member| path::module(member.name) == module);

    let mut needed = SIZES.to_vec();
    if has_module("attn_output") {
        needed.push("attention.head_count");
    }
    if has_module("ffn_down_exps") {
        needed.extend(["expert_count", "expert_used_count"]);
    }
    let refusal = |key: &str, severity: Severity| {
        let key = config.main().full_key(key);
        let message =
            format!("{} has no {key}, or zero for it, which llama.cpp needs; convert it again", config.name());
        Finding::new(Code::ConfigMismatch, severity, message)
    };
    let mut findings: Vec<Finding> =
        needed.iter().filter(|key| !has(key)).map(|key| refusal(key, Severity::Error)).collect();

    let epsilon = if architecture.has(Trait::HasLayerNorms) { LAYER_NORM_EPSILON } else { RMS_EPSILON };
    if stated(epsilon).is_none() && !architecture.has(Trait::ChoosesEpsilon) {
        // Releases of llama.cpp differ in which of the two they read for some architectures.
        let has_other = stated(RMS_EPSILON).or(stated(LAYER_NORM_EPSILON)).is_some();
        findings.push(refusal(epsilon, if has_other { Severity::Warning } else { Severity::Error }));
    }
    findings
}
