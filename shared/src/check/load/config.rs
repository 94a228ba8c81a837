//! What a config states, whether it is a JSON file or GGUF metadata.

use std::fmt;

use serde_json::{Map, Value};

use crate::header::{self, Header};
use crate::human;
use crate::model::spelling::{LANGUAGE_PARTS, LAYERS};
use crate::quant::Weight;
use crate::verdict::{Code, Finding};

/// Parts nest as in `thinker_config.vision_config.encoder_config`.
const DEEPEST_PART: usize = 3;

/// Objects in a config that describe no part of the model, whatever their keys are.
const NOT_PARTS: [&str; 5] = ["quantization", "compression_config", "id2label", "label2id", "per_layer_config"];

/// The key under which the number of a GGUF's tokens is kept among its settings.
pub const GGUF_TOKENS: &str = "tokenizer.ggml.tokens";

pub struct Config<'a> {
    file: &'a str,
    pub is_gguf: bool,
    /// The whole config first, then the objects within it, level by level.
    pub parts: Vec<Part<'a>>,
    /// The position in `parts` of the language model, or else of the whole.
    main: usize,
}

/// A config, or the object within it that describes one part of a model, such as its vision tower.
pub struct Part<'a> {
    /// Empty for the whole config.
    pub path: String,
    pub settings: &'a Value,
}

/// A number in a config, with the key that a user would search for.
#[derive(Clone, Debug)]
pub struct Stated {
    pub key: String,
    pub value: u64,
}

impl fmt::Display for Stated {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} = {}", human::clip(&self.key, 200), human::number(self.value))
    }
}

/// The settings of a GGUF model, under the name of its architecture. An adapter has none of its own.
pub fn settings_of_gguf(header: &Header) -> Option<(String, Value)> {
    let text = |key: &str| header.metadata.iter().find(|(own, _)| own == key).map(|(_, value)| value.as_str());
    let architecture = text("general.architecture").filter(|_| text("general.type") != Some("adapter"))?;
    let mut settings = Map::new();
    for (key, value) in &header.metadata {
        if let Some(key) = key.strip_prefix(architecture).and_then(|rest| rest.strip_prefix('.')) {
            settings.insert(key.to_owned(), serde_json::from_str(value).unwrap_or_default());
        }
    }
    let tokens = text(GGUF_TOKENS).and_then(header::cut_array_length);
    settings.extend(tokens.map(|count| (GGUF_TOKENS.to_owned(), count.into())));
    Some((architecture.to_owned(), settings.into()))
}

impl<'a> Config<'a> {
    pub fn of_gguf(file: &'a str, (architecture, settings): &'a (String, Value)) -> Self {
        Self { file, is_gguf: true, parts: vec![Part { path: architecture.clone(), settings }], main: 0 }
    }

    pub fn of_file(file: &'a str, settings: &'a Value) -> Self {
        let mut parts = vec![Part { path: String::new(), settings }];
        let mut level = 0..1;
        for _ in 0..DEEPEST_PART {
            let inner: Vec<Part> = parts[level.clone()].iter().flat_map(Part::inner).collect();
            parts.extend(inner);
            level = level.end..parts.len();
        }
        let whole_has_layers = parts[0].stated(LAYERS).is_some();
        let is_language_model = |part: &Part| match part.path.rsplit('.').next().unwrap_or_default() {
            // A model that speaks has a second language model, for the codes of its voice.
            _ if part.path.contains("talker") => false,
            // Beside layers of its own, a model's decoder is a small head.
            "decoder" | "decoder_config" => !whole_has_layers,
            key => LANGUAGE_PARTS.contains(&key),
        };
        let main = parts.iter().position(is_language_model).unwrap_or(0);
        Self { file, is_gguf: false, parts, main }
    }

    pub fn whole(&self) -> &Part<'a> {
        &self.parts[0]
    }

    pub fn main(&self) -> &Part<'a> {
        &self.parts[self.main]
    }

    pub fn is_main(&self, part: &Part) -> bool {
        part.path == self.main().path
    }

    /// The class that Transformers builds for it.
    pub fn architecture(&self) -> &str {
        self.whole().settings["architectures"][0].as_str().unwrap_or_default()
    }

    /// Whether the model comes with code of its own, which may read a setting in its own way.
    pub fn has_own_code(&self) -> bool {
        self.whole().settings["auto_map"].is_object()
    }

    /// What messages call it.
    pub fn name(&self) -> String {
        if self.is_gguf { format!("the metadata of {}", self.file) } else { self.file.to_owned() }
    }

    /// The error that this config says what is `stated`, while the tensors show what is `found`.
    pub fn mismatch(&self, stated: impl fmt::Display, found: &str, advice: &str) -> Finding {
        Finding::error(Code::ConfigMismatch, format!("{} has {stated}, but {found}; {advice}", self.name()))
    }
}

/// Lets a page link `finding` to the weight that it is about.
pub fn pointing_at(weight: &Weight, finding: Finding) -> Finding {
    Finding { file: Some(weight.file.to_string()), ..finding.on_tensor(&weight.name) }
}

impl<'a> Part<'a> {
    pub fn entries(&self) -> impl Iterator<Item = (&'a str, &'a Value)> + use<'a> {
        self.settings.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value))
    }

    fn inner(&self) -> Vec<Self> {
        let is_part = |key: &str, value: &Value| value.is_object() && !NOT_PARTS.iter().any(|not| key.starts_with(not));
        let objects = self.entries().filter(|(key, value)| is_part(key, value));
        objects.map(|(key, settings)| Self { path: self.key(key), settings }).collect()
    }

    /// The full name of its setting `key`.
    pub fn key(&self, key: &str) -> String {
        if self.path.is_empty() { key.to_owned() } else { format!("{}.{key}", self.path) }
    }

    /// The first of `spellings` that it gives a positive number.
    pub fn stated(&self, spellings: &[&str]) -> Option<Stated> {
        let positive = |key: &&str| Some((self.settings[*key].as_u64().filter(|&value| value > 0)?, self.key(key)));
        spellings.iter().find_map(positive).map(|(value, key)| Stated { key, value })
    }

    /// Whether any setting whose key has one of these `words` is in use: not null, false, zero or empty.
    pub fn uses(&self, words: &[&str]) -> bool {
        self.entries().any(|(key, value)| is_in_use(value) && words.iter().any(|word| key.contains(word)))
    }

    /// Whether a setting whose key has one of these `words` holds `number`, alone or in a list.
    pub fn has_number(&self, words: &[&str], number: u64) -> bool {
        let holds =
            |value: &Value| *value == number || value.as_array().is_some_and(|all| all.contains(&number.into()));
        self.entries().any(|(key, value)| words.iter().any(|word| key.contains(word)) && holds(value))
    }

    /// Whether it gives some layers sizes or modules of their own, as models from a search for architectures do.
    pub fn overrides_layers(&self) -> bool {
        self.uses(&["block_configs", "per_layer_config"])
    }
}

pub fn is_in_use(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(is_set) => *is_set,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(entries) => !entries.is_empty(),
    }
}
