//! What a model's config says, whether that is a JSON file or GGUF metadata. Every check asks this, and none reads
//! a config for itself.

mod files;
pub mod setting;
mod tokenizer;

use std::fmt;

use serde_json::{Map, Value};

pub use self::files::config_files;
pub use self::files::{ConfigFiles, GENERATION_CONFIG, is_adapter_file, read_config};
use self::setting::Setting;
pub use self::tokenizer::{DEFAULT_TEMPLATE, Token, TokenizerSummary, is_placeholder, token_ids, token_text};
use crate::container::Listing;
use crate::human;

/// Parts nest as in `thinker_config.vision_config.encoder_config`.
const DEEPEST_PART: usize = 3;

/// Objects in a config that describe no part of the model, whatever their keys are.
const NOT_PARTS: [&str; 5] = ["quantization", "compression_config", "id2label", "label2id", "per_layer_config"];

/// Where a model of several parts keeps the config of its language model.
const LANGUAGE_PARTS: [&str; 3] = ["text_config", "llm_config", "language_config"];

const NORMS_LESS_ONE: [&str; 4] = ["gemma", "qwen3next", "qwen35", "nemotron"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ModelConfig {
    /// The name of its file within the source.
    pub file: String,
    pub is_gguf: bool,
    /// The class that a library builds for it, or else the name of its family.
    pub architecture: Option<String>,
    /// Only GGUF gives a model a name.
    pub model_name: Option<String>,
    pub is_adapter: bool,
    /// The whole config first, then the objects within it, level by level.
    pub parts: Vec<Part>,
    /// The position in `parts` of the language model, or else of the whole.
    main: usize,
    pub tokenizer: TokenizerSummary,
    /// The content of `generation_config.json` beside it.
    pub generation: Option<Value>,
    /// How Sentence Transformers makes one vector of those of a text's tokens.
    pub pooling: Option<&'static str>,
    /// The methods that llm-compressor's recipe beside it names, such as `AWQModifier`.
    pub modifiers: Vec<String>,
    /// Why that recipe cannot be read, if it is there.
    pub unread_recipe: Option<String>,
    /// llama.cpp was given one when it quantized this file.
    pub has_importance_matrix: bool,
}

/// A config, or the object within it that describes one part of a model, such as its vision tower.
#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    /// Empty for the whole of a JSON config, and the architecture in GGUF.
    pub path: String,
    pub settings: Value,
}

/// A setting's value in a config, with the key that a user would search for.
#[derive(Clone, Debug)]
pub struct Stated<T = u64> {
    pub key: String,
    pub value: T,
}

/// What a config says of tying the head to the embedding, which lets a model save the two as one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tie {
    Tied,
    Untied,
    /// Transformers leaves out the setting where it is the architecture's default.
    Unstated,
    /// The config is there but cannot be read.
    Unknown,
}

impl fmt::Display for Stated {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} = {}", shown_key(&self.key), human::number(self.value))
    }
}

impl Tie {
    /// Why equal values would not prove that a model with this tie can do without a copy.
    pub fn doubt(self) -> Option<&'static str> {
        (self == Self::Unknown).then_some("only one side has it, and the config that may tie it cannot be read")
    }
}

impl ModelConfig {
    pub fn from_json(file: &str, json: &Value) -> Self {
        let mut parts = vec![Part { path: String::new(), settings: with_whole_numbers(json) }];
        let mut level = 0..1;
        for _ in 0..DEEPEST_PART {
            let inner: Vec<Part> = parts[level.clone()].iter().flat_map(Part::inner).collect();
            parts.extend(inner);
            level = level.end..parts.len();
        }
        let whole_has_layers = parts[0].number(&setting::LAYERS).is_some();
        let is_language_model = |part: &Part| match part.name() {
            // A model that speaks has a second language model, for the codes of its voice.
            _ if part.path.contains("talker") => false,
            // Beside layers of its own, a model's decoder is a small head.
            "decoder" | "decoder_config" => !whole_has_layers,
            name => LANGUAGE_PARTS.contains(&name),
        };
        let classes = [&json["architectures"][0], &json["_class_name"], &json["architecture"], &json["model_type"]];
        Self {
            file: file.to_owned(),
            architecture: classes.into_iter().find_map(Value::as_str).map(str::to_owned),
            main: parts.iter().position(is_language_model).unwrap_or(0),
            parts,
            ..Self::default()
        }
    }

    /// `None` without an architecture, as in all parts of a split file but the first.
    pub fn from_gguf(file: &str, header: &Listing) -> Option<Self> {
        let text = |key: &str| header.metadata.text(key);
        let architecture = text("general.architecture")?.trim();
        let mut settings = Map::new();
        for (key, value) in &header.metadata.0 {
            if let Some(key) = key.strip_prefix(architecture).and_then(|rest| rest.strip_prefix('.')) {
                settings.insert(key.to_owned(), value.to_json());
            }
        }
        // Some kinds of RoPE scaling are stored as tensors, and leave no setting. Those may be in a later part.
        let has_rope_tensors = header.tensors.iter().any(|tensor| tensor.name.starts_with("rope_f"));
        let is_split = header.metadata.number("split.count") > Some(1);
        let has_factor = settings.contains_key("rope.scale_linear") || settings.contains_key("rope.scaling.factor");
        if settings.contains_key("rope.freq_base") && !has_rope_tensors && !is_split && !has_factor {
            settings.entry("rope.scaling.type").or_insert("none".into());
        }
        Some(Self {
            file: file.to_owned(),
            is_gguf: true,
            architecture: Some(architecture.to_owned()),
            model_name: text("general.name").map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned),
            is_adapter: text("general.type") == Some("adapter"),
            parts: vec![Part { path: architecture.to_owned(), settings: settings.into() }],
            tokenizer: TokenizerSummary::from_gguf(&header.metadata),
            has_importance_matrix: header.metadata.0.iter().any(|(key, _)| key.starts_with("quantize.imatrix.")),
            ..Self::default()
        })
    }

    pub fn whole(&self) -> &Part {
        &self.parts[0]
    }

    /// The language model, or else the whole.
    pub fn main(&self) -> &Part {
        &self.parts[self.main]
    }

    /// What the language model has for `setting`. Some configs keep that at their top.
    pub fn get(&self, setting: &Setting) -> Option<Stated<&Value>> {
        self.main().get(setting).or_else(|| self.whole().get(setting))
    }

    /// The same as a number. Of a list with one for each layer, it is the first.
    pub fn real(&self, setting: &Setting) -> Option<f64> {
        let value = self.get(setting)?.value;
        value.as_f64().or(value[0].as_f64())
    }

    /// The same for a key that only one family of models has. A slash leads into an object or a list.
    pub fn value(&self, key: &str) -> Option<&Value> {
        let in_part = |part| Value::pointer(part, &format!("/{key}")).filter(|value| !value.is_null());
        in_part(&self.main().settings).or_else(|| in_part(&self.whole().settings))
    }

    pub fn is_main(&self, part: &Part) -> bool {
        part.path == self.main().path
    }

    /// Whether the name of its class has one of these `endings`.
    pub fn is_class(&self, endings: &[&str]) -> bool {
        self.architecture.as_ref().is_some_and(|class| endings.iter().any(|ending| class.ends_with(ending)))
    }

    pub fn has_modifier(&self, name: &str) -> bool {
        self.modifiers.iter().any(|own| own == name)
    }

    /// Whether its norms multiply by one more than they store.
    pub fn has_norms_less_one(&self) -> bool {
        self.is_of_family(&NORMS_LESS_ONE)
    }

    /// Whether MLX adds that one when it converts the model, and not when it runs it.
    pub fn has_norms_that_mlx_completes(&self) -> bool {
        self.is_of_family(&["qwen3next", "qwen35"])
    }

    fn is_of_family(&self, families: &[&str]) -> bool {
        let class = self.architecture.as_deref().unwrap_or_default().to_ascii_lowercase().replace('_', "");
        !self.is_gguf && families.iter().any(|family| class.contains(family))
    }

    /// Whether the model comes with code of its own, which may read a setting in its own way.
    pub fn has_own_code(&self) -> bool {
        self.whole().settings["auto_map"].is_object()
    }

    /// Either level of a nested config may tie the head.
    pub fn tie(&self) -> Tie {
        let stated = [self.whole(), self.main()].map(|part| Some(is_in_use(part.get(&setting::TIED_HEAD)?.value)));
        // Transformers 5 calls every T5 tied, marks so those that were not, and then keeps a head that is stored.
        if self.whole().settings["scale_decoder_outputs"] == false {
            Tie::Unstated
        } else if stated.contains(&Some(true)) {
            Tie::Tied
        } else if stated.contains(&Some(false)) {
            Tie::Untied
        } else {
            Tie::Unstated
        }
    }

    /// What messages call it.
    pub fn name(&self) -> String {
        if self.is_gguf { format!("the metadata of {}", self.file) } else { self.file.clone() }
    }
}

impl Part {
    /// The last key of its path.
    pub fn name(&self) -> &str {
        self.path.rsplit('.').next().unwrap_or_default()
    }

    pub fn entries(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.settings.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value))
    }

    fn inner(&self) -> Vec<Self> {
        let is_part = |key: &str, value: &Value| value.is_object() && !NOT_PARTS.iter().any(|not| key.starts_with(not));
        let objects = self.entries().filter(|(key, value)| is_part(key, value));
        objects.map(|(key, settings)| Self { path: self.full_key(key), settings: settings.clone() }).collect()
    }

    pub fn full_key(&self, key: &str) -> String {
        if self.path.is_empty() { key.to_owned() } else { format!("{}.{key}", self.path) }
    }

    /// The values that it has under any key of `setting`, nulls included.
    pub fn values_of(&self, setting: &Setting) -> impl Iterator<Item = (&'static str, &Value)> {
        let nested = |key: &str| key.split('.').try_fold(&self.settings, |object, name| object.get(name));
        // The keys of GGUF have dots of their own.
        setting.keys.iter().filter_map(move |&key| Some((key, self.settings.get(key).or_else(|| nested(key))?)))
    }

    pub fn get(&self, setting: &Setting) -> Option<Stated<&Value>> {
        let (key, value) = self.values_of(setting).find(|(_, value)| !value.is_null())?;
        Some(Stated { key: self.full_key(key), value })
    }

    /// `None` unless it gives `setting` a positive whole number.
    pub fn number(&self, setting: &Setting) -> Option<Stated> {
        let mut numbers = self.values_of(setting).filter_map(|(key, value)| Some((key, value.as_u64()?)));
        numbers.find(|(_, value)| *value > 0).map(|(key, value)| Stated { key: self.full_key(key), value })
    }

    /// Whether any setting whose key has one of these `words` is in use.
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
        let lacks_heads =
            self.settings["attention.head_count"].as_array().is_some_and(|heads| heads.contains(&0.into()));
        lacks_heads || self.uses(&["block_configs", "per_layer_config"])
    }
}

/// The path of a key holds the names of the objects around it, which a file may call anything.
pub fn shown_key(key: &str) -> String {
    let is_plain =
        key.len() <= 100 && key.chars().all(|letter| letter.is_ascii_alphanumeric() || "_.-".contains(letter));
    if is_plain { key.to_owned() } else { format!("{:?}", human::clip(key, 200)) }
}

/// Whether `value` is neither null, false, zero nor empty.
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

/// Scripts that divide or go through a spreadsheet write a count of 32 as `32.0`.
fn with_whole_numbers(json: &Value) -> Value {
    match json {
        Value::Object(entries) => entries.iter().map(|(key, value)| (key, with_whole_numbers(value))).collect(),
        Value::Array(items) => items.iter().map(with_whole_numbers).collect(),
        _ => match json.as_f64() {
            Some(number) if json.is_f64() && number.fract() == 0.0 && number.abs() < 1e15 => (number as i64).into(),
            _ => json.clone(),
        },
    }
}
