//! Faults of a save that show without its config: placeholders, prefixes that wrappers left, and a lost index.

use super::mismatch::pointing_at;
use crate::checkpoint::{Content, ExpectedFiles};
use crate::format::Format;
use crate::human;
use crate::model::ModelPart;
use crate::name::{Kind, Wrapper};
use crate::quant::Weight;
use crate::verdict::{Code, Finding, Severity};

pub fn placeholders(model: &ModelPart, weights: &[Weight]) -> Option<Finding> {
    // A trainer's own files hold placeholders, or no tensors, by design.
    if !model.has_usual_name() && model.format() != Some(Format::Safetensors) {
        return None;
    }
    let fix = "under DeepSpeed ZeRO-3 or FSDP each rank holds only placeholders, so gather the weights and save again";
    if weights.is_empty() && model.is_whole() {
        let message = format!("it holds no tensors, so loading it changes nothing; {fix}");
        return Some(Finding::error(Code::EmptyTensor, message).about(&model.files[0].entry.name));
    }
    // Markers and buffers may be empty, and so may a matrix of which a setting makes one side zero.
    let is_placeholder = |weight: &&Weight| match weight.shape[..] {
        [0] => weight.role.kind == Kind::Weight || weight.role.is_lora() || weight.role.is_routed_expert(),
        _ => weight.shape.contains(&0) && weight.role.is_lora() && model.is_adapter(),
    };
    let mut placeholders = weights.iter().filter(is_placeholder);
    let first = placeholders.next()?;
    let message = format!(
        "{} of {} hold no values, such as {}, which is {}; {fix}",
        human::number(placeholders.count() as u64 + 1),
        human::count(weights.len(), "weight"),
        first.name,
        human::shape(&first.shape),
    );
    Some(pointing_at(first, Finding::error(Code::EmptyTensor, message)))
}

/// `has_config` says that a library is meant to load the model as it is.
pub fn wrapper_prefix(model: &ModelPart, weights: &[Weight], has_config: bool) -> Option<Finding> {
    let is_around_all = weights.iter().all(|weight| weight.role.wrapper.is_some());
    let is_fault = |wrapper: &Wrapper| match wrapper {
        // A part of a model may well be called `module`.
        Wrapper::DataParallel => is_around_all,
        Wrapper::Peft | Wrapper::PeftLayer => has_config && !model.is_adapter(),
        Wrapper::Compile | Wrapper::Fsdp | Wrapper::Checkpointing => true,
    };
    let found = weights.iter().filter_map(|weight| weight.role.wrapper).find(is_fault)?;
    let (prefix, wrapper) = found.describe();
    let mut wrapped = weights.iter().filter(|weight| weight.role.wrapper == Some(found));
    let first = wrapped.next()?;
    let message = format!(
        "{} of {} have \"{prefix}\" in their names, such as {}; that comes from {wrapper}, and a loader of the plain \
         model finds none of them, so unwrap the model before saving, or take it out of the names",
        human::number(wrapped.count() as u64 + 1),
        human::count(weights.len(), "weight"),
        first.name,
    );
    let severity = match model.format() {
        _ if has_config || model.is_adapter() => Severity::Error,
        Some(Format::Safetensors) => Severity::Warning,
        // A training run loads its own checkpoint into the same wrapper.
        _ => Severity::Note,
    };
    Some(pointing_at(first, Finding::new(Code::WrapperPrefix, severity, message)))
}

/// Transformers finds shards only through their index, though some servers load whatever is in the folder.
pub fn lost_index(expected: &ExpectedFiles, model: &ModelPart) -> Option<Finding> {
    let is_sharded = expected.content == Content::Folder && model.files.len() > 1 && model.is_whole();
    if !is_sharded || model.model.index.is_some() {
        return None;
    }
    let index = format!("{}.index.json", model.file_name());
    // One that is there and does not list these shards has a finding of its own.
    let is_there = expected.entries.iter().any(|entry| entry.name == index);
    let message = format!(
        "not found, though the model is in {}; Transformers finds shards only through it, so copy it or save the \
         model again",
        human::count(model.files.len(), "numbered shard"),
    );
    (!is_there).then(|| Finding::warning(Code::MissingFile, message).about(&index))
}
