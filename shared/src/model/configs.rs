//! The config and the tokenizer that lie beside each model's files.

use futures::StreamExt;
use indexmap::IndexMap;
use serde_json::Value;

use super::tokenizer::{self, Token};
use crate::checkpoint::{Content, ExpectedFiles, FileLookup};
use crate::header::Format;
use crate::quant::read_json;
use crate::source::{Fault, Location, Source, split_name};

/// Without a listing, each config is asked for on the chance that it exists, so only this many are.
const MOST_GUESSES: usize = 64;

const AT_ONCE: usize = 16;

/// Every config that belongs to some weights file.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Configs(IndexMap<Location, Config>);

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Config {
    /// Its name within the source.
    pub name: String,
    /// A JSON object, or why the file cannot be read.
    pub settings: Result<Value, String>,
    /// Those of the tokenizer beside it whose ids were cheap to learn.
    pub tokens: Vec<Token>,
}

impl Configs {
    /// Needs no header, so it can run while the headers are read.
    pub async fn read(source: &dyn Source, expected: &ExpectedFiles) -> Self {
        let mut wanted: IndexMap<Location, String> = IndexMap::new();
        for entry in expected.entries.iter().filter(|entry| entry.model.is_some()) {
            let (folder, file) = split_name(&entry.name);
            let Some(config) = config_name(file) else { continue };
            for at in &entry.places {
                wanted.entry(at.parent().join(config)).or_insert_with(|| format!("{folder}{config}"));
            }
        }
        let is_listed = expected.content == Content::Folder;
        if !is_listed {
            wanted.truncate(MOST_GUESSES);
        }
        let read = async |(at, name): (Location, String)| {
            let folder = at.parent();
            let tokens = tokenizer::read(source, &folder, |file| is_listed && expected.may_have(file));
            let (settings, tokens) = futures::join!(read_json(source, &at), tokens);
            let settings = match settings {
                Ok(settings) if settings.is_object() => Ok(settings),
                Ok(_) => Err("it is not a JSON object".to_owned()),
                Err(error) if error.fault == Fault::Missing => return None,
                Err(error) => Err(error.message),
            };
            Some((at, Config { name, settings, tokens }))
        };
        let wanted = wanted.into_iter().filter(|(at, _)| expected.may_have(at));
        let configs: Vec<_> = futures::stream::iter(wanted).map(read).buffered(AT_ONCE).collect().await;
        Self(configs.into_iter().flatten().collect())
    }

    /// The name and the settings of each that could be read.
    pub fn readable(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.values().filter_map(|config| Some((config.name.as_str(), config.settings.as_ref().ok()?)))
    }

    pub fn beside(&self, file: &FileLookup) -> Option<&Config> {
        let place = file.sighting.as_ref().map(|found| &found.at).ok().or(file.entry.places.first())?;
        self.0.get(&place.parent().join(config_name(split_name(&file.entry.name).1)?))
    }
}

/// Whether PEFT calls the weights of an adapter `file`.
pub(super) fn is_adapter_file(file: &str) -> bool {
    file.starts_with("adapter_model")
}

/// The config that loaders read with the weights file called `file`.
fn config_name(file: &str) -> Option<&'static str> {
    match Format::of_name(file) {
        // GGUF describes itself, and npy files hold data.
        Some(Format::Gguf | Format::Npy) => None,
        // Mistral ships its own layout beside that of Transformers, each with a config of its own.
        Some(Format::Safetensors) if file.starts_with("consolidated") => Some("params.json"),
        _ if is_adapter_file(file) => Some("adapter_config.json"),
        _ => Some("config.json"),
    }
}
