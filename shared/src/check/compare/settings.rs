//! The settings, configs and tokenizers of two checkpoints. They hold no weights, so a difference never fails a check.

use std::collections::BTreeSet;

use futures::StreamExt;
use serde_json::{Map, Value};

use crate::checkpoint::{Content, Entry};
use crate::model::{Checkpoint, Settings};
use crate::source::{Source, SourceError, read_all, split_name};
use crate::verdict::{Code, Finding, Severity};
use crate::{human, limits};

const TOKENIZER_FILES: [&str; 7] =
    ["tokenizer", "vocab.", "merges.", "special_tokens", "added_tokens", "chat_template", "spiece."];

fn is_setting(name: &str) -> bool {
    let (_, file) = split_name(name);
    file.ends_with("config.json") || TOKENIZER_FILES.iter().any(|start| file.starts_with(start))
}

/// A finding for each setting that both sides state differently, in whatever format they state it.
pub fn compare_meanings(base: &Settings, other: &Settings) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (label, before) in &base.by_label {
        let Some(after) = other.by_label.get(label).filter(|after| !after.agrees_with(before)) else { continue };
        let (severity, effect) = match before.changes_output && after.changes_output {
            true => (Severity::Warning, ", which changes the model's output"),
            false => (Severity::Note, ""),
        };
        let message = format!("{label} is {before} in the base and {after} on the other side{effect}");
        findings.push(Finding::new(Code::SettingChanged, severity, message));
    }
    findings
}

/// A note for each config or tokenizer file that differs between two folders.
pub async fn compare_files(source: &dyn Source, sides: [&Checkpoint; 2]) -> Vec<Finding> {
    if sides.iter().any(|side| side.expected.content != Content::Folder) {
        return Vec::new();
    }
    let entries = sides.into_iter().flat_map(|side| &side.expected.entries);
    let names: BTreeSet<&str> = entries.map(|entry| entry.name.as_str()).filter(|name| is_setting(name)).collect();
    let compare_one = async |name| {
        let message = difference(source, name, sides).await?;
        Some(Finding::note(Code::FileChanged, message).about(name))
    };
    let notes: Vec<Option<Finding>> = futures::stream::iter(names).map(compare_one).buffered(4).collect().await;
    notes.into_iter().flatten().collect()
}

/// How the file `name` differs between the sides, if it does.
async fn difference(source: &dyn Source, name: &str, sides: [&Checkpoint; 2]) -> Option<String> {
    let [base, other] = sides.map(|side| side.expected.entries.iter().find(|entry| entry.name == name));
    let (Some(base), Some(other)) = (base, other) else {
        return Some(format!("only the {} has this file", if base.is_some() { "base" } else { "other side" }));
    };
    let read = async |entry: &Entry| {
        read_all(source, entry.places.first().ok_or_else(SourceError::missing)?, limits::MANIFEST_BYTES).await
    };
    let (base, other) = match (read(base).await, read(other).await) {
        (Ok(base), Ok(other)) if base == other => return None,
        (Ok(base), Ok(other)) => (base, other),
        (Err(error), _) | (_, Err(error)) => return Some(format!("it cannot be compared: {error}")),
    };
    let settings = |bytes: &[u8]| serde_json::from_slice::<Map<String, Value>>(bytes).ok();
    let (Some(base), Some(other), true) = (settings(&base), settings(&other), name.ends_with("config.json")) else {
        return Some("its content differs".to_owned());
    };
    let keys: BTreeSet<&String> = base.keys().chain(other.keys()).collect();
    let changed: Vec<&String> = keys.into_iter().filter(|key| base.get(*key) != other.get(*key)).collect();
    (!changed.is_empty()).then(|| format!("it differs in {}", human::short_list(&changed)))
}
