//! Reads the config files of a source, each of them once.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::StreamExt;
use indexmap::IndexMap;
use serde_json::Value;

use super::{ModelConfig, TokenizerSummary, tokenizer, with_whole_numbers};
use crate::checkpoint::{Content, ExpectedFiles, FileLookup};
use crate::format::Format;
use crate::source::{Fault, Location, Source, SourceError, read_all, split_name};
use crate::verdict::Finding;
use crate::{limits, quant, text};

/// Without a listing, each config is asked for on the chance that it exists, so only this many are.
const MOST_GUESSES: usize = 256;

const AT_ONCE: usize = 16;

/// Where llm-compressor lists the methods that it applied.
const RECIPE: &str = "recipe.yaml";

pub const GENERATION_CONFIG: &str = "generation_config.json";
const POOLING_CONFIG: &str = "1_Pooling/config.json";

/// The files that describe the weights in `file`, the model's own config first.
pub fn config_files(file: &str) -> &'static [&'static str] {
    let (_, file) = split_name(file);
    match Format::of_name(file) {
        // GGUF describes itself, and npy files hold data.
        Some(Format::Gguf | Format::Npy) => &[],
        // Mistral ships its own layout beside that of Transformers, each with a config of its own.
        Some(Format::Safetensors) if file.starts_with("consolidated") => &["params.json"],
        _ if is_adapter_file(file) => &["adapter_config.json"],
        _ => &["config.json", quant::GPTQ_CONFIG, quant::MODELOPT_CONFIG],
    }
}

/// Whether PEFT calls the weights of an adapter `file`.
pub fn is_adapter_file(file: &str) -> bool {
    file.starts_with("adapter_model")
}

#[derive(Clone, Debug, PartialEq)]
pub struct ConfigFile {
    /// Its name within the source.
    pub name: String,
    /// A JSON object, or why the file cannot be read.
    pub json: Result<Value, String>,
    /// `None` unless it is readable, and the config of a model.
    model: Option<Arc<ModelConfig>>,
}

/// The configs that are there.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ConfigFiles(IndexMap<Location, ConfigFile>);

impl ConfigFiles {
    /// Needs no header, so it can run while the headers are read.
    pub async fn read(source: &dyn Source, expected: &ExpectedFiles) -> Self {
        let is_listed = expected.content == Content::Folder;
        let (wanted, of_models) = wanted_files(expected);
        let read_one = async |(at, name): (Location, String)| {
            let json = read_object(source, &at, is_listed).await?;
            Some((at, ConfigFile { name, json, model: None }))
        };
        let found = futures::stream::iter(wanted).map(read_one).buffered(AT_ONCE).collect::<Vec<_>>();
        let read_beside = async |config: &Location| {
            let folder = config.parent();
            futures::join!(
                tokenizer_texts(source, expected, &folder),
                read_start(source, expected, folder.join(RECIPE))
            )
        };
        let texts = futures::stream::iter(&of_models).map(read_beside).buffered(AT_ONCE).collect::<Vec<_>>();
        let (found, texts) = futures::join!(found, texts);

        let mut files = Self(found.into_iter().flatten().collect());
        for (at, (texts, recipe)) in of_models.iter().zip(texts) {
            let Some(ConfigFile { name, json: Ok(json), .. }) = files.0.get(at) else { continue };
            let mut model = ModelConfig::from_json(name, json);
            let tokenizer_config = files.json(&at.parent().join(tokenizer::CONFIG));
            let were_files_sought = expected.can_seek(at);
            model.tokenizer = TokenizerSummary::from_files(&model, tokenizer_config, &texts, were_files_sought);
            model.generation = files.json(&at.parent().join(GENERATION_CONFIG)).cloned();
            model.pooling = files.json(&at.parent().join(POOLING_CONFIG)).and_then(pooling);
            match recipe.map(|bytes| modifiers(&bytes?)) {
                Some(Ok(modifiers)) => model.modifiers = modifiers,
                Some(Err(why)) => model.unread_recipe = Some(why),
                None => {}
            }
            files.0[at].model = Some(model.into());
        }
        files
    }

    pub fn all(&self) -> impl Iterator<Item = &ConfigFile> {
        self.0.values()
    }

    /// The name and the content of each readable one that describes a model.
    pub fn of_models(&self) -> impl Iterator<Item = (&str, &Value)> {
        let of_models = self.all().filter(|file| file.model.is_some());
        of_models.filter_map(|file| Some((file.name.as_str(), file.json.as_ref().ok()?)))
    }

    fn json(&self, at: &Location) -> Option<&Value> {
        self.0.get(at)?.json.as_ref().ok()
    }

    /// Those of the [`config_files`] of `weights` that are there, under their names.
    fn beside(&self, weights: &FileLookup) -> impl Iterator<Item = (&'static str, &ConfigFile)> {
        let place = weights.sighting.as_ref().map(|found| &found.at).ok().or(weights.entry.places.first());
        let folder = place.map(Location::parent);
        let names = config_files(&weights.entry.name).iter();
        names.filter_map(move |&name| Some((name, self.0.get(&folder.as_ref()?.join(name))?)))
    }

    /// The config of the model that starts with the file `first`, or why that config cannot be read.
    pub fn model_config(&self, first: &FileLookup) -> Result<Option<Arc<ModelConfig>>, String> {
        if first.inspection().is_some_and(|found| found.format == Format::Gguf) {
            return Ok(first
                .header()
                .and_then(|header| ModelConfig::from_gguf(&first.entry.name, header))
                .map(Arc::new));
        }
        let own_name = config_files(&first.entry.name).first();
        match self.beside(first).find(|(name, _)| Some(name) == own_name) {
            Some((_, ConfigFile { name, json: Err(why), .. })) => Err(format!("{name}: {why}")),
            Some((_, file)) => Ok(file.model.clone()),
            None => Ok(None),
        }
    }

    /// What the configs beside `weights` say of quantization.
    pub fn quantization(&self, weights: &FileLookup) -> quant::Config {
        let mut config = quant::Config::default();
        for (name, file) in self.beside(weights) {
            config.add(name, file.json.as_ref().ok().map(with_whole_numbers));
        }
        config
    }

    /// A config that is there and cannot be read may say anything, so each leaves a check incomplete.
    pub fn findings(&self) -> impl Iterator<Item = Finding> {
        let unread = |name: &str, why: &str| {
            Finding::not_checked(format!("it cannot be read, so nothing is held against it: {why}")).about(name)
        };
        self.all().filter_map(move |file| match (&file.json, &file.model) {
            (Err(why), _) => Some(unread(&file.name, why)),
            // Other tools have recipes too, which say nothing of quantization.
            (Ok(json), Some(model)) if json["quantization_config"].is_object() => {
                Some(unread(&format!("{}{RECIPE}", split_name(&file.name).0), model.unread_recipe.as_ref()?))
            }
            _ => None,
        })
    }
}

/// The places and names of all configs to ask for, and the places of those that describe models.
fn wanted_files(expected: &ExpectedFiles) -> (IndexMap<Location, String>, Vec<Location>) {
    let mut wanted = IndexMap::new();
    let mut of_models = Vec::new();
    for entry in expected.entries.iter().filter(|entry| entry.model.is_some()) {
        let (folder, _) = split_name(&entry.name);
        let names = config_files(&entry.name);
        for at in entry.places.iter().filter(|_| !names.is_empty()) {
            let own = at.parent().join(names[0]);
            if wanted.contains_key(&own) || expected.content != Content::Folder && wanted.len() >= MOST_GUESSES {
                continue;
            }
            of_models.push(own);
            let of_tokenizer = at.is_local().then_some(&tokenizer::CONFIG);
            for name in names.iter().chain(of_tokenizer) {
                wanted.insert(at.parent().join(name), format!("{folder}{name}"));
            }
        }
    }
    if expected.content == Content::Folder {
        // Libraries also stop at the config of a tokenizer, a processor or a scheduler.
        let names: foldhash::HashSet<String> = wanted.drain(..).map(|(_, name)| name).collect();
        let configs = expected.entries.iter().filter(|entry| is_config(&entry.name) || names.contains(&entry.name));
        wanted.extend(configs.filter_map(|entry| Some((entry.places.first()?.clone(), entry.name.clone()))));
    }
    (wanted, of_models)
}

fn is_config(name: &str) -> bool {
    let (_, file) = split_name(name);
    matches!(file, "config.json" | "model_index.json") || file.ends_with("_config.json")
}

/// The config at `at`, which must be there.
pub async fn read_config(source: &dyn Source, at: &Location) -> Result<Value, SourceError> {
    let json = read_object(source, at, true).await.ok_or_else(|| SourceError::missing().about(at))?;
    json.map(|json| with_whole_numbers(&json)).map_err(|why| SourceError::other(why).about(at))
}

/// `None` if there is no such file.
async fn read_object(source: &dyn Source, at: &Location, is_listed: bool) -> Option<Result<Value, String>> {
    // A server may answer for a file that is not there with a refusal, or with a page.
    let may_be_absent = !is_listed && !at.is_local();
    let bytes = match read_all(source, at, limits::MANIFEST_BYTES).await {
        Ok(bytes) => bytes,
        Err(error) if error.fault == Fault::Missing => return None,
        Err(error) if error.fault == Fault::Outside && !is_listed => return None,
        Err(error) if matches!(error.fault, Fault::Denied | Fault::Blocked) && may_be_absent => return None,
        Err(error) => return Some(Err(error.message)),
    };
    if may_be_absent && bytes.trim_ascii_start().starts_with(b"<") {
        return None;
    }
    Some(match text::decode(&bytes).and_then(|text| text::parse_json(&text)) {
        Ok(json) if json.is_object() => Ok(json),
        Ok(_) => Err("it is not a JSON object".to_owned()),
        Err(error) => Err(error.to_string()),
    })
}

/// The starts of the tokenizer's texts in `folder`, by their names within it.
async fn tokenizer_texts(source: &dyn Source, expected: &ExpectedFiles, folder: &Location) -> BTreeMap<String, String> {
    let further_templates = expected.entries.iter().filter_map(|entry| {
        let name = &entry.name[entry.name.find(tokenizer::TEMPLATE_FOLDER)?..];
        entry.places.contains(&folder.join(name)).then_some(name)
    });
    let read = async |name: &str| {
        let start = read_start(source, expected, folder.join(name)).await?.ok()?;
        Some((name.to_owned(), String::from_utf8_lossy(&start).trim_start_matches('\u{feff}').to_owned()))
    };
    let texts = futures::future::join_all(tokenizer::TEXT_FILES.into_iter().chain(further_templates).map(read)).await;
    texts.into_iter().flatten().collect()
}

/// `None` if the file is absent.
async fn read_start(source: &dyn Source, expected: &ExpectedFiles, at: Location) -> Option<Result<Vec<u8>, String>> {
    if !expected.can_seek(&at) || !expected.may_have(&at) {
        return None;
    }
    let mut start = Vec::new();
    match crate::source::Reader::new(source, &at).fill(&mut start, tokenizer::START_BYTES).await {
        Ok(_) => Some(Ok(start)),
        Err(error) if matches!(error.fault, Fault::Missing | Fault::Outside) => None,
        Err(error) => Some(Err(error.message)),
    }
}

/// Sentence Transformers names the mode, or in earlier releases has a flag for each.
fn pooling(config: &Value) -> Option<&'static str> {
    let modes = [("mean", "mean_tokens"), ("cls", "cls_token"), ("lasttoken", "lasttoken")];
    let is_chosen =
        |(mode, flag): &(&str, &str)| config["pooling_mode"] == *mode || config[format!("pooling_mode_{flag}")] == true;
    modes.into_iter().find(is_chosen).map(|(mode, _)| mode)
}

/// A recipe has each method as a key, such as `AWQModifier`, within its stages.
fn modifiers(recipe: &[u8]) -> Result<Vec<String>, String> {
    let recipe = text::decode(recipe).and_then(|text| text::parse_yaml(&text)).map_err(|error| error.to_string())?;
    let (mut modifiers, mut pending) = (Vec::new(), vec![&recipe]);
    while let Some(node) = pending.pop() {
        pending.extend(node.as_array().into_iter().flatten());
        for (key, value) in node.as_object().into_iter().flatten() {
            if key.ends_with("Modifier") { modifiers.push(key.clone()) } else { pending.push(value) }
        }
    }
    Ok(modifiers)
}
