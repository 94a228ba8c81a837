//! The settings in two JSON configs, compared by their meaning, however each side spells them.
//!
//! Defaults differ from one architecture to the next, so only what a config states is known.

use serde_json::Value;

use crate::human;
use crate::model::ModelConfig;
use crate::model::config::setting::{
    ACTIVATION, ATTENTION_CAP, COMPARED, COMPARED_IF_BOTH_STATE, Effect, HEADS, LAYERS, LOGIT_CAP, ROPE_BASE,
    ROPE_SCALING, SLIDING_WINDOW, Setting,
};
use crate::model::config::{Part, Stated, shown_key};
use crate::name::{family, path};
use crate::source::split_name;

pub const NONE: &str = "none";

/// Any other value of a setting is quoted, and so is left out of what is shared.
#[rustfmt::skip]
const KNOWN_WORDS: &[&str] = &[
    NONE, "linear", "dynamic", "yarn", "longrope", "llama3", "silu", "relu", "gelu", "gelu_pytorch_tanh", "quick_gelu",
    "full_attention", "sliding_attention", "linear_attention", "absolute", "softmax", "sigmoid", "sqrtsoftplus",
];

/// Nearly every class that lets a config leave out its RoPE base takes this one.
const USUAL_ROPE_BASE: &str = "10000";

/// A setting that the two sides do not agree on.
pub struct ChangedSetting {
    pub setting: &'static Setting,
    /// As the base spells it, if it states it.
    pub key: String,
    /// Each is `None` if its side leaves it to a default.
    pub values: [Option<String>; 2],
    /// llama.cpp's converter writes this whatever the source says.
    pub is_converters_choice: bool,
}

impl ChangedSetting {
    pub fn new(setting: &'static Setting, key: String, values: [impl Into<Option<String>>; 2]) -> Self {
        Self { setting, key, values: values.map(Into::into), is_converters_choice: false }
    }

    /// Whether `pattern` names it, by any of its spellings or by the last key of one.
    pub fn is_named_by(&self, pattern: &str) -> bool {
        let keys = self.setting.keys.iter().copied().chain([self.key.as_str()]);
        keys.flat_map(|key| [key, path::last_segment(key)]).any(|key| family::matches_start(pattern, key))
    }

    pub fn describe(&self) -> String {
        let (label, key) = (self.setting.label, shown_key(&self.key));
        let [before, after] = self.values.each_ref().map(|value| value.as_deref().unwrap_or("not stated"));
        format!("{label} ({key}) is {before} in the base and {after} on the other side")
    }
}

pub fn changed_settings(base: &ModelConfig, other: &ModelConfig) -> Vec<ChangedSetting> {
    let class = |config: &ModelConfig| config.whole().settings["model_type"].as_str().map(str::to_owned);
    let are_in_one_spelling = split_name(&base.file).1 == split_name(&other.file).1;
    // A config that has lost the name of its class is no better for that.
    let are_of_one_class = class(other).is_none() && are_in_one_spelling || class(base) == class(other);

    let mut changes = Vec::new();
    for (base_part, other_part) in paired_parts(base, other) {
        // A library writes every setting of its own class, but leaves the defaults out of a nested part.
        let is_written_whole = |part: &Part| are_of_one_class && part.path.is_empty();
        for setting in COMPARED {
            let stated = [meaning(base, base_part, setting), meaning(other, other_part, setting)];
            let Some(key) = stated.iter().flatten().next().map(|stated| stated.key.clone()) else { continue };
            let values = stated.map(|stated| stated.map(|stated| stated.value));
            let is_rope_base = *setting == ROPE_BASE;
            let is_usual = |value: &String| value == NONE || is_rope_base && value == USUAL_ROPE_BASE;
            let is_changed = match &values {
                [Some(before), Some(after)] => before != after,
                // Whatever the class has become, its default is not known to be that base.
                [Some(lost), None] if is_rope_base && are_in_one_spelling && other_part.path.is_empty() => {
                    !is_usual(lost)
                }
                [Some(lost), None] => {
                    is_written_whole(other_part) && !is_usual(lost) && setting.effect == Effect::ChangesNumbers
                }
                // A later release of the library adds settings, with the values that were their defaults.
                [None, Some(new)] => is_written_whole(base_part) && !is_usual(new) && is_rope_base,
                [None, None] => false,
            };
            if is_changed {
                changes.push(ChangedSetting::new(setting, key, values));
            }
        }
        changes.extend(COMPARED_IF_BOTH_STATE.iter().filter_map(|it| stated_otherwise(base_part, other_part, it)));
    }
    changes
}

/// The change, if both parts state `setting` and disagree.
fn stated_otherwise(base: &Part, other: &Part, setting: &'static Setting) -> Option<ChangedSetting> {
    let (before, after) = (base.get(setting)?, other.get(setting)?);
    let (old, new) = match (before.value, after.value) {
        // The text part of a model is named after the whole, as `gemma3_text` is.
        (Value::String(old), Value::String(new)) if old.trim_end_matches("_text") == new.trim_end_matches("_text") => {
            return None;
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            let mut texts = old.iter().map(value_text).zip(new.iter().map(value_text)).enumerate();
            let (position, (old, new)) = texts.find(|(_, (old, new))| old != new)?;
            (format!("{} in place {position}", old?), new?)
        }
        (Value::Array(old), Value::Array(new)) => (human::count(old.len(), "value"), human::count(new.len(), "value")),
        (old, new) => (value_text(old)?, value_text(new)?),
    };
    (old != new).then(|| ChangedSetting::new(setting, before.key, [old, new]))
}

/// `None` for a list or an object.
pub fn value_text(value: &Value) -> Option<String> {
    match value {
        Value::Number(number) => number.as_f64().map(number_text),
        Value::String(word) if KNOWN_WORDS.contains(&word.as_str()) => Some(word.clone()),
        Value::String(text) => Some(text.parse().map_or_else(|_| format!("{:?}", human::clip(text, 40)), number_text)),
        Value::Bool(is_set) => Some(is_set.to_string()),
        _ => None,
    }
}

/// The two language models, and the parts that have one path, such as two vision towers.
fn paired_parts<'a>(base: &'a ModelConfig, other: &'a ModelConfig) -> Vec<(&'a Part, &'a Part)> {
    let mut pairs = vec![(base.main(), other.main())];
    for part in base.parts[1..]
        .iter()
        .filter(|part| !base.is_main(part) && part.number(&LAYERS).or(part.number(&HEADS)).is_some())
    {
        pairs.extend(other.parts.iter().find(|own| own.path == part.path).map(|own| (part, own)));
    }
    pairs
}

/// The value of `setting` in `part`, written so that equal text means the same model.
fn meaning(config: &ModelConfig, part: &Part, setting: &Setting) -> Option<Stated<String>> {
    let is = |other: &Setting| setting == other;
    let none = || Some(Stated { key: part.full_key(setting.keys[0].split('.').next()?), value: NONE.to_owned() });
    // Some configs keep the settings of their language model at the top.
    let of_whole = || config.whole().get(setting).filter(|_| config.is_main(part));
    let Some(Stated { key, value }) = part.get(setting).or_else(of_whole) else {
        let is_null = part.values_of(setting).next().is_some();
        let is_off = is_null && (is(&SLIDING_WINDOW) || is(&ATTENTION_CAP) || is(&LOGIT_CAP));
        let is_unscaled = is(&ROPE_SCALING)
            && config.file.ends_with("config.json")
            && part.number(&LAYERS).or(part.number(&ROPE_BASE)).is_some();
        return if is_off || is_unscaled { none() } else { None };
    };
    let value = match value {
        _ if is(&SLIDING_WINDOW) && part.settings["use_sliding_window"] == false => NONE.to_owned(),
        Value::String(kind) if is(&ROPE_SCALING) && matches!(kind.as_str(), "default" | "mrope") => NONE.to_owned(),
        Value::String(name) if is(&ACTIVATION) => value_text(&usual_activation(name).into())?,
        // A list has a value for each layer.
        other => value_text(other)?,
    };
    Some(Stated { key, value })
}

/// GGUF keeps floats in 32 bits, so that is the precision at which they are compared.
pub fn number_text(value: f64) -> String {
    if value.fract() == 0.0 && value.abs() < 1e7 { value.to_string() } else { (value as f32).to_string() }
}

/// Transformers has several names for some functions.
pub fn usual_activation(name: &str) -> &str {
    match name {
        "swish" => "silu",
        "gelu_new" | "gelu_fast" => "gelu_pytorch_tanh",
        _ => name,
    }
}
