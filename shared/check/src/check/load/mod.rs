//! Whether a checkpoint will load: its tensors' names and shapes against what its config describes.
//!
//! But for those of GGUF, the rules are general, with no class for each architecture, so each speaks only where a
//! config leaves no other reading. What a rule does not understand, it leaves alone.

mod adapter;
mod blocks;
mod experts;
mod generation;
mod gguf;
mod gguf_keys;
mod layers;
mod lists;
mod mismatch;
mod names;
mod pipeline;
mod resuming;
mod siblings;
mod stacks;
mod vocabulary;
mod widths;

pub(super) use self::adapter::check as check_adapter;
use self::stacks::Tensors;
use crate::ids::Side;
use crate::model::adapter::{AdapterConfig, Contents};
use crate::model::{Checkpoint, ModelConfig, ModelPart};
use crate::verdict::{Code, Finding, Inventory, Severity, State};

/// Fails the weights that the errors among its [`findings`] name, for a checkpoint that is checked on its own.
pub(super) fn record(inventory: &mut Inventory, checkpoint: &Checkpoint, findings: &[Finding]) {
    let errors = findings.iter().filter(|finding| finding.severity == Severity::Error);
    for name in errors.filter_map(|error| error.tensor.as_deref()) {
        if let Some(tensor) = checkpoint.tensors(Side::Base).find(|tensor| tensor.name() == name) {
            inventory.record(tensor.id, State::Failed);
        }
    }
}

/// The reasons why the models in `checkpoint` would not load, or would load wrongly.
pub(super) fn findings(checkpoint: &Checkpoint) -> Vec<Finding> {
    let models = checkpoint.models();
    let readable = models.iter().filter(|model| model.is_readable());
    let mut findings: Vec<Finding> = readable.flat_map(|model| of_model(checkpoint, model)).collect();
    // Several precisions of one model share a config, and so its faults.
    findings.dedup();
    findings.extend(pipeline::components(checkpoint));
    findings.extend(resuming::findings(checkpoint, &models));
    findings.extend(checkpoint.config_files.findings());
    findings.extend(super::quantization::findings(checkpoint));
    findings
}

fn of_model(checkpoint: &Checkpoint, model: &ModelPart) -> Vec<Finding> {
    let weights = &checkpoint.weights.all[model.weights.clone()];
    let config = model.own_config();
    let has_config_file = config.is_some_and(|config| !config.is_gguf);
    let mut findings = Vec::from_iter(names::placeholders(model, weights));
    let has_placeholders = !findings.is_empty();
    findings.extend(names::wrapper_prefix(model, weights, has_config_file));
    if has_config_file {
        findings.extend(names::lost_index(&checkpoint.expected, model));
    }
    // An adapter in GGUF has the architecture of its base, and none of its settings.
    let Some(config) = config.filter(|config| !config.is_adapter && model.is_whole() && !weights.is_empty()) else {
        return findings;
    };
    let tensors = Tensors::new(weights, model.prefix);
    let gguf_header = model.files[0].header().filter(|_| config.is_gguf);
    let names_no_tokenizer = gguf_header.is_some_and(|header| header.metadata.get("tokenizer.ggml.model").is_none());
    // Nobody means to run such a file, so it need not have all that a model has.
    if names_no_tokenizer && !gguf_keys::describes_a_model(config) {
        let message =
            "it has no tokenizer and hardly any settings, so it is checked as loose tensors, and not as a model";
        findings.push(Finding::note(Code::NotChecked, message).about(&model.files[0].entry.name));
        findings.extend(of_layers(config, &tensors));
        return findings;
    }
    match widths::flat_matrices(config, &tensors) {
        Some(flat) if !model.is_adapter() => findings.push(flat),
        // Such a save has no shapes to compare, and one cause should not give many findings.
        _ if has_placeholders => {}
        _ if model.is_adapter() => findings.extend(of_adapter(checkpoint, model, config)),
        _ => {
            // One cause should not give many findings.
            let of_blocks = pipeline::blocks(config, weights, model.prefix);
            findings.extend(if of_blocks.is_empty() { against_config(config, &tensors) } else { of_blocks });
        }
    }
    match gguf_header {
        Some(header) => {
            findings.extend(gguf::tokenizer(config, &header.metadata));
            if header.metadata.get("tokenizer.ggml.tokens").is_some() {
                findings.extend(gguf_keys::check(config, &tensors));
            }
        }
        None => findings.extend(generation::check(config)),
    }
    findings
}

fn of_adapter(checkpoint: &Checkpoint, model: &ModelPart, config: &ModelConfig) -> Vec<Finding> {
    let tensors = model.weights.clone().map(|index| checkpoint.tensor(Side::Base, index));
    let contents = Contents::from_tensors(tensors, model.prefix);
    check_adapter(&contents, &AdapterConfig::from_settings(&config.whole().settings), &config.file)
}

fn of_layers(config: &ModelConfig, tensors: &Tensors) -> Vec<Finding> {
    let (described, mut findings) = layers::pair_with_config(config, tensors);
    for stack in &described {
        findings.extend(siblings::check(config, stack));
        findings.extend(blocks::check(config, tensors, stack));
        findings.extend(experts::check(config, stack));
        findings.extend(widths::check(config, tensors, stack));
    }
    findings
}

fn against_config(config: &ModelConfig, tensors: &Tensors) -> Vec<Finding> {
    let mut findings = of_layers(config, tensors);
    // One cause should not give many findings.
    if findings.iter().all(|finding| finding.severity != Severity::Error) {
        findings.extend(if config.is_gguf { gguf::blocks(config, tensors) } else { lists::check(config) });
    }
    findings.extend(vocabulary::check(config, tensors));
    findings.extend(vocabulary::tokens_past_embedding(config, tensors));
    findings
}
