//! The settings, configs and tokenizers of two checkpoints. They hold no weights, so a difference is never an error.

use std::collections::BTreeSet;

use futures::StreamExt;
use serde_json::{Map, Value};

use crate::checkpoint::Content;
use crate::ids::Side;
use crate::model::{Checkpoint, Settings};
use crate::source::{Source, SourceError, read_all, split_name};
use crate::verdict::{Code, Finding, Severity};
use crate::{human, limits, text};

const TOKENIZER_FILES: [&str; 7] =
    ["tokenizer", "vocab.", "merges.", "special_tokens", "added_tokens", "chat_template", "spiece."];

/// The files that state the settings which are compared by meaning, even with a GGUF file's.
const STATING_FILES: [&str; 3] = ["config.json", "tokenizer_config.json", "chat_template.jinja"];

fn is_config(name: &str) -> bool {
    name.ends_with("config.json")
}

fn is_setting(name: &str) -> bool {
    let (_, file) = split_name(name);
    is_config(file) || TOKENIZER_FILES.iter().any(|start| file.starts_with(start))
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

/// A finding for each config that cannot be read, and for each such file that differs between two folders.
pub async fn compare_files(source: &dyn Source, sides: [&Checkpoint; 2]) -> Vec<Finding> {
    let folders = sides.map(|side| Some(side).filter(|side| side.expected.content == Content::Folder));
    let are_folders = folders.iter().all(Option::is_some);
    let is_wanted = |name: &&str| if are_folders { is_setting(name) } else { STATING_FILES.contains(name) };
    let entries = folders.into_iter().flatten().flat_map(|side| &side.expected.entries);
    let names: BTreeSet<&str> = entries.map(|entry| entry.name.as_str()).filter(is_wanted).collect();
    let compare_one = async |name| {
        let [base, other] = folders.map(|folder| read(source, folder, name));
        let finding = match futures::join!(base, other) {
            (Err(error), _) => unreadable(Side::Base, name, &error),
            (_, Err(error)) => unreadable(Side::Other, name, &error),
            (Ok(base), Ok(other)) if are_folders => Finding::note(Code::FileChanged, difference(base, other)?),
            _ => return None,
        };
        Some(finding.about(name))
    };
    let findings: Vec<Option<Finding>> = futures::stream::iter(names).map(compare_one).buffered(4).collect().await;
    findings.into_iter().flatten().collect()
}

#[derive(PartialEq)]
enum FileContent {
    Config(Map<String, Value>),
    Other(Vec<u8>),
}

/// `None` if there is no folder, or if it lacks the file `name`.
async fn read(source: &dyn Source, folder: Option<&Checkpoint>, name: &str) -> Result<Option<FileContent>, String> {
    let mut entries = folder.into_iter().flat_map(|folder| &folder.expected.entries);
    let Some(entry) = entries.find(|entry| entry.name == name) else { return Ok(None) };
    let at = entry.places.first().ok_or_else(|| SourceError::missing().message)?;
    let bytes = read_all(source, at, limits::MANIFEST_BYTES).await.map_err(|error| error.message)?;
    if !is_config(name) {
        return Ok(Some(FileContent::Other(bytes)));
    }
    let parsed = text::decode(&bytes).and_then(|text| text::parse_json(&text));
    Ok(Some(match parsed.map_err(|error| error.to_string())? {
        Value::Object(config) => FileContent::Config(config),
        _ => FileContent::Other(bytes),
    }))
}

/// The weights' meaning depends on what a config says, so one that is cut off is no mere note.
fn unreadable(side: Side, name: &str, error: &str) -> Finding {
    let message = format!("in the {}, it cannot be read: {error}", side.label());
    if is_config(name) || STATING_FILES.contains(&name) {
        Finding::not_checked(message)
    } else {
        Finding::note(Code::FileChanged, message)
    }
}

/// How a file differs between the sides, if it does.
fn difference(base: Option<FileContent>, other: Option<FileContent>) -> Option<String> {
    Some(match (base, other) {
        (base, other) if base == other => return None,
        (_, None) => "only the base has this file".to_owned(),
        (None, _) => "only the other side has this file".to_owned(),
        (Some(FileContent::Config(base)), Some(FileContent::Config(other))) => {
            let keys: BTreeSet<&String> = base.keys().chain(other.keys()).collect();
            let differing: Vec<&String> = keys.into_iter().filter(|key| base.get(*key) != other.get(*key)).collect();
            format!("it differs in {}", human::short_list(&differing))
        }
        _ => "its content differs".to_owned(),
    })
}
