//! Whether a checkpoint will load: its tensors' names and shapes against what its config describes.
//!
//! The rules are general, with no class for each architecture, so each speaks only where a config
//! leaves no other reading. What a rule does not understand, it leaves alone.

mod adapter;
mod config;
mod experts;
mod layers;
mod names;
mod siblings;
mod stacks;
mod vocabulary;
mod widths;

use self::config::Config;
use self::stacks::Tensors;
use crate::checkpoint::Content;
use crate::header::Format;
use crate::ids::Side;
use crate::model::{Checkpoint, ModelPart, Token};
use crate::verdict::{Code, Finding, Inventory, Severity, State};

/// The [`findings`] of a checkpoint that is checked on its own. The weights that errors name fail.
pub(super) fn check(inventory: &mut Inventory, checkpoint: &Checkpoint) -> Vec<Finding> {
    let findings = findings(checkpoint);
    let errors = findings.iter().filter(|finding| finding.severity == Severity::Error);
    for name in errors.filter_map(|error| error.tensor.as_deref()) {
        if let Some(tensor) = checkpoint.tensors(Side::Base).find(|tensor| tensor.name() == name) {
            inventory.record(tensor.id, State::Failed);
        }
    }
    findings
}

/// The reasons why the models in `checkpoint` would not load, or would load wrongly.
pub(super) fn findings(checkpoint: &Checkpoint) -> Vec<Finding> {
    let models = checkpoint.models();
    let readable = models.iter().filter(|model| model.is_readable());
    let mut findings: Vec<Finding> = readable.flat_map(|model| of_model(checkpoint, model)).collect();
    // Several precisions of one model share a config, and so its faults.
    findings.dedup();
    findings.extend(super::quantization::findings(checkpoint));
    findings
}

fn of_model(checkpoint: &Checkpoint, model: &ModelPart) -> Vec<Finding> {
    let weights = &checkpoint.weights.all[model.weights.clone()];
    let config_file = checkpoint.configs.beside(model.files[0]).filter(|_| model.has_usual_name());
    let mut findings = Vec::from_iter(names::placeholders(model, weights));
    let has_placeholders = !findings.is_empty();
    findings.extend(names::wrapper_prefix(model, weights, config_file.is_some()));
    findings.extend(config_file.and_then(|_| names::lost_index(&checkpoint.expected, model)));
    if !model.is_whole() || weights.is_empty() {
        return findings;
    }
    if model.is_adapter() {
        match config_file.map(|file| (&file.name, &file.settings)) {
            Some((name, Ok(settings))) if !has_placeholders => findings.extend(adapter::check(weights, name, settings)),
            Some((name, Err(why))) => findings.push(unreadable(checkpoint, name, why)),
            _ => {}
        }
        return findings;
    }

    let gguf_header = model.files[0].header().filter(|_| model.format() == Some(Format::Gguf));
    let gguf_settings = gguf_header.and_then(config::settings_of_gguf);
    let (config, tokens) = match (&gguf_settings, config_file) {
        (Some(settings), _) => (Config::of_gguf(&model.files[0].entry.name, settings), &[][..]),
        (None, Some(file)) => match &file.settings {
            Ok(settings) => (Config::of_file(&file.name, settings), &file.tokens[..]),
            Err(why) => return [findings, vec![unreadable(checkpoint, &file.name, why)]].concat(),
        },
        (None, None) => return findings,
    };
    let tensors = Tensors::new(weights, model.prefix);
    findings.extend(match widths::flat_matrices(&config, &tensors) {
        Some(flat) => vec![flat],
        // Such a save has no shapes to compare, and one cause should not give many findings.
        None if has_placeholders => Vec::new(),
        None => against_config(&config, &tensors, tokens),
    });
    findings
}

fn against_config(config: &Config, tensors: &Tensors, tokens: &[Token]) -> Vec<Finding> {
    let (described, mut findings) = layers::pair_with_config(config, tensors);
    for stack in &described {
        findings.extend(siblings::check(config, stack));
        findings.extend(experts::check(config, stack));
        findings.extend(widths::check(config, tensors, stack));
    }
    findings.extend(vocabulary::check(config, tensors));
    findings.extend(vocabulary::tokens_past_embedding(config, tensors, tokens));
    findings
}

fn unreadable(checkpoint: &Checkpoint, config: &str, why: &str) -> Finding {
    let message = format!("the tensors are not compared with {config}, which cannot be read: {why}");
    match checkpoint.expected.content {
        Content::Folder => Finding::not_checked(message),
        // It was not asked for, and a server may answer for a file that is not there with anything.
        _ => Finding::note(Code::NotChecked, message),
    }
}
