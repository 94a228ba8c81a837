//! The configs and tokenizer files that differ between two folders. Each is only a note: what a difference means
//! is for [`super::settings`] to say.

use std::collections::BTreeSet;

use futures::StreamExt;
use serde_json::Value;

use crate::checkpoint::Content;
use crate::model::Checkpoint;
use crate::source::{Source, SourceError, read_all, split_name};
use crate::verdict::{Code, Finding};
use crate::{human, limits};

const TOKENIZER_FILES: [&str; 7] =
    ["tokenizer", "vocab.", "merges.", "special_tokens", "added_tokens", "chat_template", "spiece."];

#[derive(PartialEq)]
enum FileContent<'a> {
    Absent,
    Config(&'a Value),
    Bytes(Vec<u8>),
}

pub async fn compare(source: &dyn Source, sides: [&Checkpoint; 2]) -> Vec<Finding> {
    if sides.iter().any(|side| side.expected.content != Content::Folder) {
        return Vec::new();
    }
    let configs = sides.iter().flat_map(|side| side.config_files.all()).map(|file| file.name.as_str());
    let all = sides.iter().flat_map(|side| &side.expected.entries).map(|entry| entry.name.as_str());
    let of_tokenizers = all.filter(|name| TOKENIZER_FILES.iter().any(|start| split_name(name).1.starts_with(start)));
    let names: BTreeSet<&str> = configs.chain(of_tokenizers).collect();

    let compare_one = async |name| {
        let how = match futures::try_join!(content(source, sides[0], name), content(source, sides[1], name)) {
            Ok((base, other)) => difference(base, other)?,
            Err(error) => format!("it is not compared: {error}"),
        };
        Some(Finding::note(Code::FileChanged, how).about(name))
    };
    let findings: Vec<Option<Finding>> = futures::stream::iter(names).map(compare_one).buffered(4).collect().await;
    findings.into_iter().flatten().collect()
}

async fn content<'a>(source: &dyn Source, side: &'a Checkpoint, name: &str) -> Result<FileContent<'a>, SourceError> {
    if let Some(config) = side.config_files.all().find(|file| file.name == name) {
        return config.json.as_ref().map(FileContent::Config).map_err(SourceError::other);
    }
    match side.expected.entries.iter().find(|entry| entry.name == name).and_then(|entry| entry.places.first()) {
        Some(at) => read_all(source, at, limits::MANIFEST_BYTES).await.map(FileContent::Bytes),
        None => Ok(FileContent::Absent),
    }
}

/// How a file differs between the sides, if it does.
fn difference(base: FileContent, other: FileContent) -> Option<String> {
    Some(match (base, other) {
        (base, other) if base == other => return None,
        (_, FileContent::Absent) => "only the base has this file".to_owned(),
        (FileContent::Absent, _) => "only the other side has this file".to_owned(),
        (FileContent::Config(Value::Object(base)), FileContent::Config(Value::Object(other))) => {
            let keys: BTreeSet<&String> = base.keys().chain(other.keys()).collect();
            let differing: Vec<&String> = keys.into_iter().filter(|key| base.get(*key) != other.get(*key)).collect();
            format!("it differs in {}", human::short_list(&differing))
        }
        _ => "its content differs".to_owned(),
    })
}
