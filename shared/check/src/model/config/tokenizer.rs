//! What a model's tokenizer files say, as far as their starts tell.
//!
//! A `tokenizer.json` takes tens of megabytes, but it lists the added tokens first, and those have
//! the highest ids.

use std::collections::BTreeMap;

use serde_json::Value;

use super::ModelConfig;
use crate::container::{MetaValue, Metadata};

/// This holds the added tokens of all but the few tokenizers that reserve many thousands.
pub(super) const START_BYTES: u64 = 256_000;

pub(super) const CONFIG: &str = "tokenizer_config.json";

/// The files of which only the start is read.
pub(super) const TEXT_FILES: [&str; 4] = [JSON, ADDED_TOKENS, TEMPLATE, PROCESSOR_TEMPLATE];
const JSON: &str = "tokenizer.json";
const ADDED_TOKENS: &str = "added_tokens.json";
const TEMPLATE: &str = "chat_template.jinja";
const PROCESSOR_TEMPLATE: &str = "chat_template.json";

/// It has a file for each further template.
pub(super) const TEMPLATE_FOLDER: &str = "additional_chat_templates/";

pub const DEFAULT_TEMPLATE: &str = "default";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TokenizerSummary {
    /// The number of all tokens, which only GGUF states.
    pub size: Option<u64>,
    /// The tokens whose ids were cheap to learn.
    pub added: Vec<Token>,
    /// The ids of the start, end and padding token. A model may allow several for each.
    pub special_ids: [Vec<u64>; 3],
    /// For each of those: no tokenizer that was not read could overrule it.
    pub are_ids_certain: [bool; 3],
    /// The end token that the tokenizer itself names.
    pub end_token: Option<Token>,
    /// The chat templates by name, or `None` if they are not known.
    pub templates: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Token {
    pub id: u64,
    pub text: String,
    pub file: &'static str,
    /// If not, it is of a vocabulary so small that it was read whole.
    pub is_added: bool,
}

impl TokenizerSummary {
    /// `config` is the content of [`CONFIG`]. `starts` are those of the [`TEXT_FILES`] and of the further templates
    /// that are there, by their names within the model's folder.
    pub(super) fn from_files(
        model: &ModelConfig,
        config: Option<&Value>,
        starts: &BTreeMap<String, String>,
        were_files_sought: bool,
    ) -> Self {
        let config = config.unwrap_or(&Value::Null);
        let start_of = |file: &str| starts.get(file).map_or("", String::as_str);
        let mut tokenizer =
            Self { added: tokens_of_config(config), templates: templates(config, starts), ..Self::default() };
        tokenizer.added.extend(tokens_of_tokenizer(start_of(JSON)));
        tokenizer.added.extend(tokens_by_text(&first_value(start_of(ADDED_TOKENS)), ADDED_TOKENS));

        for (position, name) in ["bos", "eos", "pad"].into_iter().enumerate() {
            // The tokenizer's own choice goes before the model's, and converters follow it.
            let chosen = token_text(&config[format!("{name}_token")]);
            let own = tokenizer.added.iter().find(|token| Some(token.text.as_str()) == chosen);
            let own_id = own.map(|token| token.id);
            tokenizer.are_ids_certain[position] = were_files_sought && (chosen.is_none() || own_id.is_some());
            let others = ids_in_config(model, name).into_iter().filter(|&id| Some(id) != own_id);
            tokenizer.special_ids[position] = own_id.into_iter().chain(others).collect();
            if name == "eos" {
                tokenizer.end_token = own.cloned();
            }
        }
        tokenizer
    }

    pub(super) fn from_gguf(metadata: &Metadata) -> Self {
        let id_of = |token: &str| metadata.number(&format!("tokenizer.ggml.{token}_token_id"));
        let template = |(key, text): &(String, MetaValue)| {
            let name = match key.strip_prefix("tokenizer.chat_template")? {
                "" => DEFAULT_TEMPLATE,
                rest => rest.strip_prefix('.')?,
            };
            Some((name.to_owned(), text.as_text()?.to_owned()))
        };
        let has_tokenizer = metadata.text("tokenizer.ggml.model").is_some_and(|model| model != "none");
        Self {
            size: metadata.get("tokenizer.ggml.tokens").and_then(MetaValue::length),
            special_ids: ["bos", "eos", "padding"].map(|token| id_of(token).into_iter().collect()),
            are_ids_certain: [true; 3],
            templates: has_tokenizer.then(|| metadata.0.iter().filter_map(template).collect()),
            ..Self::default()
        }
    }

    pub fn default_template(&self) -> Option<&str> {
        self.templates.as_ref()?.get(DEFAULT_TEMPLATE).map(String::as_str)
    }
}

/// A tokenizer is often shared with a multimodal model, whose placeholders never reach the embedding.
pub fn is_placeholder(token: &str) -> bool {
    let token = token.to_lowercase();
    ["image", "img", "audio", "video", "vision"].iter().any(|word| token.contains(word))
}

/// A config gives a token as its text, or as an object that has it.
pub fn token_text(token: &Value) -> Option<&str> {
    token.as_str().or(token["content"].as_str())
}

/// Transformers prefers a template's own file to what the config has.
fn templates(config: &Value, files: &BTreeMap<String, String>) -> Option<BTreeMap<String, String>> {
    let of_processor = files.get(PROCESSOR_TEMPLATE).map(|text| first_value(text)).unwrap_or_default();
    let mut by_name: BTreeMap<&str, &str> = BTreeMap::new();
    for inline in [&of_processor["chat_template"], &config["chat_template"]] {
        by_name.extend(inline.as_str().map(|text| (DEFAULT_TEMPLATE, text)));
        for named in inline.as_array().into_iter().flatten() {
            by_name.extend(named["name"].as_str().zip(named["template"].as_str()));
        }
    }
    for (file, text) in files {
        let further = file.strip_prefix(TEMPLATE_FOLDER).and_then(|name| name.strip_suffix(".jinja"));
        let name = if file == TEMPLATE { Some(DEFAULT_TEMPLATE) } else { further };
        by_name.extend(name.map(|name| (name, text.as_str())));
    }
    let is_known = config.is_object() || !by_name.is_empty();
    is_known.then(|| by_name.into_iter().map(|(name, text)| (name.to_owned(), text.to_owned())).collect())
}

fn ids_in_config(model: &ModelConfig, token: &str) -> Vec<u64> {
    let stated = [model.main(), model.whole()].map(|part| &part.settings[format!("{token}_token_id")]);
    stated.into_iter().find(|ids| !ids.is_null()).map(token_ids).unwrap_or_default()
}

/// A config gives a special token one id, or a list of them.
pub fn token_ids(ids: &Value) -> Vec<u64> {
    let ids = ids.as_array().map_or(std::slice::from_ref(ids), Vec::as_slice);
    ids.iter().filter_map(Value::as_u64).collect()
}

fn token(id: Option<u64>, text: Option<&str>, file: &'static str) -> Option<Token> {
    Some(Token { id: id?, text: text?.to_owned(), file, is_added: true })
}

fn tokens_of_config(config: &Value) -> Vec<Token> {
    let added = config["added_tokens_decoder"].as_object().into_iter().flatten();
    added.filter_map(|(id, added)| token(id.parse().ok(), added["content"].as_str(), CONFIG)).collect()
}

fn tokens_of_tokenizer(start: &str) -> Vec<Token> {
    let file = JSON;
    let added = value_of("added_tokens", start);
    let added = added.as_array().into_iter().flatten();
    let added = added.filter_map(|added| token(added["id"].as_u64(), added["content"].as_str(), file));
    let trained = tokens_by_text(&value_of("vocab", start), file).into_iter();
    added.chain(trained.map(|token| Token { is_added: false, ..token })).collect()
}

fn tokens_by_text(ids: &Value, file: &'static str) -> Vec<Token> {
    ids.as_object().into_iter().flatten().filter_map(|(text, id)| token(id.as_u64(), Some(text), file)).collect()
}

/// The value of the first `key` in the `start` of a JSON document, or null if it is absent or cut off.
fn value_of(key: &str, start: &str) -> Value {
    start.split_once(&format!("\"{key}\":")).map(|(_, rest)| first_value(rest)).unwrap_or_default()
}

fn first_value(text: &str) -> Value {
    serde_json::Deserializer::from_str(text).into_iter().next().and_then(Result::ok).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn added_tokens_are_read_though_the_vocabulary_is_cut_off() {
        let start = r#"{"added_tokens": [{"id": 7, "content": "<pad>"}], "model": {"vocab": {"a": 0, "b": 1}}}"#;
        let ids = |start: &str| tokens_of_tokenizer(start).iter().map(|token| token.id).collect::<Vec<_>>();
        assert_eq!(ids(start), [7, 0, 1]);
        assert_eq!(ids(&start[..start.len() - 6]), [7]);
    }
}
