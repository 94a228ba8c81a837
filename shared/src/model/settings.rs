//! The settings that decide a model's output, by their meaning, from its config or its GGUF metadata.

use std::fmt;

use indexmap::IndexMap;
use serde_json::Value;

use super::Checkpoint;
use crate::checkpoint::Content;
use crate::header::{Format, Header};
use crate::quant::read_json;
use crate::source::{Location, Source, read_all};
use crate::{human, limits};

/// Each setting's label, its places in a config, and its GGUF keys after the architecture's name.
const MODEL: &[(&str, &[&str], &[&str])] = &[
    ("the number of layers", &["/num_hidden_layers", "/n_layer"], &["block_count"]),
    ("the context length", &["/max_position_embeddings", "/n_ctx", "/n_positions"], &["context_length"]),
    ("the hidden size", &["/hidden_size", "/n_embd"], &["embedding_length"]),
    ("the number of heads", &["/num_attention_heads", "/n_head"], &["attention.head_count"]),
    (KEY_VALUE_HEADS, &["/num_key_value_heads"], &["attention.head_count_kv"]),
    ("the number of active experts", &["/num_experts_per_tok"], &["expert_used_count"]),
    ("the vocabulary size", &["/vocab_size"], &["vocab_size"]),
    (
        "the norm epsilon",
        &["/rms_norm_eps", "/layer_norm_epsilon", "/layer_norm_eps"],
        &["attention.layer_norm_rms_epsilon", "attention.layer_norm_epsilon"],
    ),
    ("the RoPE base", &["/rope_theta", "/rope_parameters/rope_theta"], &["rope.freq_base"]),
    ("the RoPE scaling factor", &["/rope_scaling/factor", "/rope_parameters/factor"], &["rope.scaling.factor"]),
    ("the sliding window", &["/sliding_window"], &["attention.sliding_window"]),
    ("the soft cap of attention", &["/attn_logit_softcapping"], &["attn_logit_softcapping"]),
    ("the soft cap of the logits", &["/final_logit_softcapping"], &["final_logit_softcapping"]),
];
const KEY_VALUE_HEADS: &str = "the number of key-value heads";
const ACTIVATION: &str = "the activation function";
const ROPE_SCALING: &str = "the RoPE scaling";
const CHAT_TEMPLATE: &str = "the chat template";

/// Each special token's label, and its name in configs and in GGUF. Padding is never predicted or read.
const TOKENS: [(&str, &str, &str, bool); 3] = [
    ("the id of the start token", "bos", "bos", true),
    ("the id of the end token", "eos", "eos", true),
    ("the id of the padding token", "pad", "padding", false),
];

pub struct Setting {
    /// Several where a checkpoint allows several, as it may for its end token.
    values: Vec<String>,
    /// `false` too where the checkpoint's own value is not certain.
    pub changes_output: bool,
}

impl Setting {
    pub fn agrees_with(&self, other: &Self) -> bool {
        self.values.iter().any(|value| other.values.contains(value))
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let describe = |value: &String| match value.chars().count() {
            ..=40 => value.clone(),
            length => format!("{:?} ({})", human::clip(value, 40), human::count(length, "character")),
        };
        f.write_str(&self.values.iter().map(describe).collect::<Vec<_>>().join(" or "))
    }
}

/// Only what a checkpoint states is here, since defaults differ from one architecture to the next.
#[derive(Default)]
pub struct Settings {
    pub by_label: IndexMap<&'static str, Setting>,
    /// Its quantization config says that the weights were rotated or rescaled first.
    pub declares_transforms: bool,
}

impl Checkpoint {
    /// The header that has the metadata, if this is one GGUF model.
    pub(crate) fn gguf_header(&self) -> Option<&Header> {
        let mut readable = self.survey.files.iter().filter(|file| file.header().is_some());
        let is_gguf = readable.clone().all(|file| file.inspection().is_some_and(|found| found.format == Format::Gguf));
        readable.next().filter(|_| is_gguf)?.header()
    }
}

impl Settings {
    /// A file that cannot be read states nothing. The comparison of the files themselves tells of it.
    pub async fn read(source: &dyn Source, checkpoint: &Checkpoint) -> Self {
        if let Some(header) = checkpoint.gguf_header() {
            return Self::of_gguf(header);
        }
        let place = |name: &str| -> Option<&Location> {
            let mut entries =
                checkpoint.expected.entries.iter().filter(|_| checkpoint.expected.content == Content::Folder);
            entries.find(|entry| entry.name == name)?.places.first()
        };
        let json = async |name| read_json(source, place(name)?).await.ok();
        let text =
            async |name| String::from_utf8(read_all(source, place(name)?, limits::MANIFEST_BYTES).await.ok()?).ok();
        let (config, tokenizer, template) =
            futures::join!(json("config.json"), json("tokenizer_config.json"), text("chat_template.jinja"));
        Self::of_configs(&config.unwrap_or_default(), &tokenizer.unwrap_or_default(), template)
    }

    fn set(&mut self, label: &'static str, values: impl IntoIterator<Item = String>, changes_output: bool) {
        let values = Vec::from_iter(values);
        if !values.is_empty() {
            self.by_label.insert(label, Setting { values, changes_output });
        }
    }

    fn of_configs(config: &Value, tokenizer: &Value, template: Option<String>) -> Self {
        let stated = |pointer: &str| {
            [&config["text_config"], config]
                .into_iter()
                .find_map(|part| part.pointer(pointer).filter(|value| !value.is_null()))
        };
        let mut settings = Self::default();
        for (label, pointers, _) in MODEL {
            settings.set(label, pointers.iter().find_map(|pointer| stated(pointer)?.as_f64()).map(number), true);
        }
        settings.set(ACTIVATION, stated("/hidden_act").and_then(Value::as_str).map(str::to_owned), true);
        let pointers = ["/rope_scaling/rope_type", "/rope_scaling/type", "/rope_parameters/rope_type"];
        let scaling = pointers.into_iter().find_map(|pointer| stated(pointer)?.as_str());
        if scaling.is_some() || stated("/rope_theta").is_some() {
            settings.set(ROPE_SCALING, [scaling.filter(|kind| *kind != "default").unwrap_or("none").to_owned()], true);
        }
        for (label, name, _, changes_output) in TOKENS {
            // The tokenizer's own choice goes before the config's, and converters follow it.
            let token = &tokenizer[format!("{name}_token")];
            let token = token.as_str().or(token["content"].as_str());
            let of_tokenizer = token.and_then(|token| id_of(tokenizer, token));
            let is_certain = token.is_none() || of_tokenizer.is_some();
            let of_config = stated(&format!("/{name}_token_id")).map(ids).unwrap_or_default();
            let all: indexmap::IndexSet<String> = of_tokenizer.into_iter().chain(of_config).collect();
            settings.set(label, all, changes_output && is_certain);
        }
        // A list of named templates is not compared.
        let inline = &tokenizer["chat_template"];
        if tokenizer.is_object() && !inline.is_array() || template.is_some() {
            settings.set(CHAT_TEMPLATE, [template_or_none(template.as_deref().or(inline.as_str()))], true);
        }
        let transforms = &config["quantization_config"]["transform_config"];
        settings.declares_transforms = transforms.as_object().is_some_and(|transforms| !transforms.is_empty());
        settings
    }

    fn of_gguf(header: &Header) -> Self {
        let stated = |key: &str| header.metadata.iter().find(|(own, _)| own == key).map(|(_, value)| value.as_str());
        let architecture = stated("general.architecture").unwrap_or_default();
        let of_model = |key: &str| stated(&format!("{architecture}.{key}"));
        let mut settings = Self::default();
        for (label, _, keys) in MODEL {
            let value = keys.iter().find_map(|key| of_model(key)?.parse().ok());
            settings.set(label, value.filter(|&value| value != 0.0).map(number), true);
        }
        // llama.cpp runs latent attention with one key-value head, whatever the config has.
        if of_model("attention.kv_lora_rank").is_some() {
            settings.by_label.shift_remove(KEY_VALUE_HEADS);
        }
        // Other kinds of scaling are stored as tensors, and leave no setting.
        let has_rope_tensors = header.tensors.iter().any(|tensor| tensor.name.starts_with("rope_f"));
        let is_one_part = stated("split.count").is_none_or(|parts| parts == "0" || parts == "1");
        let unstated = (!has_rope_tensors && is_one_part && of_model("rope.freq_base").is_some()).then_some("none");
        settings.set(ROPE_SCALING, of_model("rope.scaling.type").or(unstated).map(str::to_owned), true);

        for (label, _, name, changes_output) in TOKENS {
            settings.set(label, stated(&format!("tokenizer.ggml.{name}_token_id")).map(str::to_owned), changes_output);
        }
        if stated("tokenizer.ggml.model").is_some_and(|model| model != "none") {
            settings.set(CHAT_TEMPLATE, [template_or_none(stated("tokenizer.chat_template"))], true);
        }
        settings
    }
}

/// GGUF keeps floats in 32 bits, so that is the precision at which they are compared.
fn number(value: f64) -> String {
    if value.fract() == 0.0 && value.abs() < 1e7 { value.to_string() } else { (value as f32).to_string() }
}

/// One id, or a list of them.
fn ids(value: &Value) -> Vec<String> {
    let all = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    all.iter().filter_map(Value::as_u64).map(|id| id.to_string()).collect()
}

fn id_of(tokenizer: &Value, token: &str) -> Option<String> {
    let (id, _) = tokenizer["added_tokens_decoder"].as_object()?.iter().find(|(_, added)| added["content"] == token)?;
    Some(id.clone())
}

fn template_or_none(template: Option<&str>) -> String {
    template.map_or("absent", str::trim).to_owned()
}
