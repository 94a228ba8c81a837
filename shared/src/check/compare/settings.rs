//! The settings, configs and tokenizers of two checkpoints. They hold no weights, so a difference is never an error.

use std::collections::BTreeSet;

use futures::StreamExt;

use crate::checkpoint::{Content, Entry};
use crate::ids::Side;
use crate::model::{Checkpoint, Settings};
use crate::source::{Source, SourceError, read_all, split_name};
use crate::verdict::{Code, Finding, Severity};
use crate::{human, limits, text};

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

/// A finding for each config or tokenizer file that differs between two folders.
pub async fn compare_files(source: &dyn Source, sides: [&Checkpoint; 2]) -> Vec<Finding> {
    if sides.iter().any(|side| side.expected.content != Content::Folder) {
        return Vec::new();
    }
    let entries = sides.into_iter().flat_map(|side| &side.expected.entries);
    let names: BTreeSet<&str> = entries.map(|entry| entry.name.as_str()).filter(|name| is_setting(name)).collect();
    let compare_one = async |name| Some(difference(source, name, sides).await?.about(name));
    let findings: Vec<Option<Finding>> = futures::stream::iter(names).map(compare_one).buffered(4).collect().await;
    findings.into_iter().flatten().collect()
}

/// How the file `name` differs between the sides, if it does.
async fn difference(source: &dyn Source, name: &str, sides: [&Checkpoint; 2]) -> Option<Finding> {
    let changed = |how: String| Some(Finding::note(Code::FileChanged, how));
    let [base, other] = sides.map(|side| side.expected.entries.iter().find(|entry| entry.name == name));
    let (Some(base), Some(other)) = (base, other) else {
        return changed(format!("only the {} has this file", if base.is_some() { "base" } else { "other side" }));
    };
    let read = async |entry: &Entry| {
        read_all(source, entry.places.first().ok_or_else(SourceError::missing)?, limits::MANIFEST_BYTES).await
    };
    let (base, other) = match (read(base).await, read(other).await) {
        (Ok(base), Ok(other)) if base == other => return None,
        (Ok(base), Ok(other)) => (base, other),
        (Err(error), _) | (_, Err(error)) => return changed(format!("it cannot be compared: {error}")),
    };
    if !name.ends_with("config.json") {
        return changed("its content differs".to_owned());
    }
    let parse = |bytes: &[u8]| text::decode(bytes).and_then(|text| text::parse_json(&text));
    // What a config that is cut off says is unknown, and the weights' meaning depends on it.
    let unreadable =
        |side: Side, error| Some(Finding::not_checked(format!("in the {}, it cannot be read: {error}", side.label())));
    let (base, other) = match (parse(&base), parse(&other)) {
        (Ok(base), Ok(other)) => (base, other),
        (Err(error), _) => return unreadable(Side::Base, error),
        (_, Err(error)) => return unreadable(Side::Other, error),
    };
    let (Some(base), Some(other)) = (base.as_object(), other.as_object()) else {
        return changed("its content differs".to_owned());
    };
    let keys: BTreeSet<&String> = base.keys().chain(other.keys()).collect();
    let differing: Vec<&String> = keys.into_iter().filter(|key| base.get(*key) != other.get(*key)).collect();
    if differing.is_empty() {
        return None;
    }
    changed(format!("it differs in {}", human::short_list(&differing)))
}
