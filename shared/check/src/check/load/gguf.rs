//! What llama.cpp needs of a GGUF file: a tokenizer that it can use, and certain tensors in every block.

use foldhash::HashSet;

use super::mismatch::mismatch;
use super::stacks::Tensors;
use crate::container::{MetaValue, Metadata};
use crate::human;
use crate::llama_cpp::{Architecture, Trait};
use crate::model::ModelConfig;
use crate::model::config::setting::LAYERS;
use crate::name::path;
use crate::verdict::{Code, Finding};

const AGAIN: &str = "convert the model again, from a folder that has all files of its tokenizer";
const TOKENIZERS: [&str; 9] = ["bert", "gemma4", "gpt2", "hybriddna", "llama", "plamo2", "rwkv", "t5", "whitespace"];

pub fn tokenizer(config: &ModelConfig, metadata: &Metadata) -> Vec<Finding> {
    let length = |array: &str| metadata.get(&format!("tokenizer.ggml.{array}")).and_then(MetaValue::length);
    let has = |array: &str| length(array) > Some(0);
    let pre_tokenizer = metadata.text("tokenizer.ggml.pre");
    let refusal = |array: &str| {
        let message =
            format!("{} has no tokenizer.ggml.{array}, so llama.cpp refuses to load it; {AGAIN}", config.name());
        Finding::error(Code::ConfigMismatch, message)
    };
    let model = match metadata.text("tokenizer.ggml.model") {
        None if has("tokens") => return vec![refusal("model")],
        None | Some("none" | "no_vocab") => return Vec::new(),
        Some(model) => model,
    };
    // Kimi's tokenizer joins tokens by their ranks alone.
    let needs_merges = matches!(model, "gpt2" | "gemma4") && pre_tokenizer != Some("kimi-k2");

    let mut findings = Vec::from_iter((!has("tokens")).then(|| refusal("tokens")));
    findings.extend((has("tokens") && needs_merges && !has("merges")).then(|| refusal("merges")));
    for array in ["token_type", "scores"].into_iter().filter(|array| has(array) && length(array) < length("tokens")) {
        findings.push(refusal(&format!("{array} for its last tokens")));
    }
    if !TOKENIZERS.contains(&model) {
        let (file, model) = (config.name(), human::clip(model, 40));
        let message = format!("{file} names the tokenizer {model:?}, which llama.cpp is not known to have; {AGAIN}");
        findings.push(Finding::warning(Code::ConfigMismatch, message));
    }
    if model == "gpt2" && pre_tokenizer.is_none() {
        let message = format!(
            "{} has no tokenizer.ggml.pre, so llama.cpp splits text into words by a default rule, which makes the output \
             worse; convert the model again with a current converter",
            config.name()
        );
        findings.push(Finding::warning(Code::ConfigMismatch, message));
    }
    findings
}

/// What no block has. If only some lack a tensor, their siblings show that.
pub fn blocks(config: &ModelConfig, model: &Tensors) -> Option<Finding> {
    // Without this, it is a few tensors and no model.
    config.main().number(&LAYERS)?;
    let architecture = Architecture::of(config);
    let blocks = model.stacks.iter().filter(|stack| stack.name.ends_with("blk")).flat_map(|stack| stack.items.values());
    let modules: HashSet<&str> = blocks.flat_map(|block| &block.own).map(|member| path::module(member.name)).collect();
    let needed = architecture.traits().flat_map(|own| if let Trait::Needs(modules) = own { *modules } else { &[] });
    let lacking: Vec<&str> = needed.copied().filter(|module| !modules.contains(module)).collect();
    let stated = format!("the architecture {}", architecture.name?);
    let found = format!("no block has {}", lacking.join(" or "));
    let advice = "llama.cpp refuses to load such a file, so convert the model again";
    (!lacking.is_empty() && !modules.is_empty()).then(|| mismatch(config, stated, &found, advice))
}
