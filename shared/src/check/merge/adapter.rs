//! A PEFT LoRA adapter: its config, and what each of its tensors is for.

use indexmap::IndexMap;
use regex_lite::Regex;
use serde_json::Value;

use crate::check::Opened;
use crate::checkpoint::{Input, Placement};
use crate::finding::Status;
use crate::header::Format;
use crate::quant::{Weight, read_json};
use crate::source::{Location, Source, SourceError};

const CONFIG: &str = "adapter_config.json";

/// Settings that change how an adapter is trained, but not what merging it does.
const HARMLESS: [&str; 3] = ["use_rslora", "eva_config", "megatron_config"];

pub struct Adapter {
    pub opened: Opened,
    config: Value,
}

/// The tensors that an adapter has for one module.
#[derive(Default)]
pub(super) struct Lora<'a> {
    pub a: Option<&'a Weight>,
    pub b: Option<&'a Weight>,
    pub is_embedding: bool,
    /// Its bias is adapted too.
    pub has_bias: bool,
    /// The role of a tensor that plain LoRA does not have.
    pub foreign: Option<&'a str>,
}

/// Names are as the base model has them.
#[derive(Default)]
pub(super) struct Contents<'a> {
    /// By module. One with several adapted parameters has `.base_layer` after its name for each inner one.
    pub loras: IndexMap<&'a str, Lora<'a>>,
    /// Whole tensors that replace the base's.
    pub saved: IndexMap<String, &'a Weight>,
}

impl Adapter {
    /// `at` is its folder, or a file in it.
    pub async fn read(source: &dyn Source, at: &Location) -> Result<Self, SourceError> {
        let is_file = at.file_name() == CONFIG || Format::of_name(&at.file_name()).is_some();
        let folder = match source
            .locate(&if is_file { at.parent() } else { at.clone() })
            .await
            .map_err(|error| error.about(at))?
        {
            crate::source::Located::Folder { at, .. } | crate::source::Located::File { at, .. } => at,
        };
        let config = folder.join(CONFIG);
        let config = read_json(source, &config).await.map_err(|error| error.about(&config))?;
        let tensors =
            if is_file && at.file_name() != CONFIG { at.clone() } else { folder.join("adapter_model.safetensors") };
        let opened = Opened::read(source, &Input::At(tensors.clone()), &Placement::default(), |_, _, _| ()).await;
        let opened = opened
            .map_err(|error| SourceError::other(format!("{error}; only adapters saved as safetensors are read")))?;
        match opened.judge().1.into_iter().find(|finding| finding.status() != Status::Passed) {
            Some(fault) => Err(SourceError::other(fault.message).about(folder)),
            None if opened.weights.all.is_empty() => Err(SourceError::other("it has no tensors").about(tensors)),
            None => Ok(Self { opened, config }),
        }
    }

    /// The setting that makes this something other than `scale * B·A`, if any does.
    pub(super) fn variant(&self) -> Option<String> {
        let is_set = |value: &Value| {
            !(value.is_null() || *value == false || value.as_object().is_some_and(|object| object.is_empty()))
        };
        let is_variant = |key: &str| {
            key.starts_with("use_")
                || key.ends_with("_config")
                || matches!(key, "alora_invocation_tokens" | "layer_replication")
        };
        let mut settings = self.config.as_object()?.iter();
        let unknown = settings.find(|(key, value)| match key.as_str() {
            "peft_type" => !value.as_str().is_some_and(|kind| kind.eq_ignore_ascii_case("lora")),
            // These alter the base while the adapter is made.
            "init_lora_weights" => value.as_str().is_some_and(|how| !matches!(how, "gaussian" | "eva" | "orthogonal")),
            key => is_variant(key) && is_set(value) && !HARMLESS.contains(&key),
        });
        unknown.map(|(key, value)| {
            if key == "use_dora" {
                "DoRA".to_owned()
            } else {
                format!("{key} = {}", crate::human::clip(&value.to_string(), 60))
            }
        })
    }

    pub(super) fn says_transposed(&self) -> bool {
        self.config["fan_in_fan_out"] == true
    }

    /// Whether `name` is one of its `target_parameters`.
    pub(super) fn targets_parameter(&self, name: &str) -> bool {
        self.lists("target_parameters", name)
    }

    /// Whether the weight `name` is in one of its `modules_to_save`.
    pub(super) fn trains_whole(&self, name: &str) -> bool {
        self.lists("modules_to_save", crate::family::module(name))
    }

    fn lists(&self, setting: &str, name: &str) -> bool {
        let targets = self.config[setting].as_array().into_iter().flatten().filter_map(Value::as_str);
        targets
            .into_iter()
            .any(|target| name.strip_suffix(target).is_some_and(|before| before.is_empty() || before.ends_with('.')))
    }

    /// The scale of the delta for the module or parameter `name`. Its rank is that of its tensors,
    /// which is what `rank_pattern` gave it.
    pub(super) fn scale(&self, name: &str, rank: u64) -> Result<f32, String> {
        let mut alpha = &self.config["lora_alpha"];
        for (pattern, value) in self.config["alpha_pattern"].as_object().into_iter().flatten() {
            let regex = Regex::new(&format!(r"^(.*\.)?({pattern})$"))
                .map_err(|_| format!("the alpha_pattern {pattern:?} is not understood"))?;
            if regex.is_match(name) {
                alpha = value;
                break;
            }
        }
        let alpha = alpha.as_f64().ok_or_else(|| format!("{CONFIG} gives no lora_alpha"))?;
        Ok((alpha / if self.config["use_rslora"] == true { (rank as f64).sqrt() } else { rank as f64 }) as f32)
    }

    pub(super) fn contents(&self) -> Contents<'_> {
        let mut contents = Contents::default();
        for weight in &self.opened.weights.all {
            let name = weight.name.strip_prefix("base_model.model.").unwrap_or(&weight.name);
            let marker = [".lora_", ".token_adapter.", ".trainable_tokens"].iter().find_map(|marker| name.find(marker));
            let Some((module, role)) = marker.map(|at| (&name[..at], &name[at + 1..])) else {
                let plain = [".base_layer", ".modules_to_save.default", ".modules_to_save"]
                    .iter()
                    .fold(name.to_owned(), |name, wrapper| name.replace(wrapper, ""));
                if !plain.contains(".original_module") {
                    contents.saved.insert(plain, weight);
                }
                continue;
            };
            let lora = contents.loras.entry(module).or_default();
            lora.is_embedding |= role.starts_with("lora_embedding_");
            match role.split('.').next() {
                Some("lora_B") if role.ends_with(".bias") => lora.has_bias = true,
                Some("lora_A" | "lora_embedding_A") if lora.a.is_none() => lora.a = Some(weight),
                Some("lora_B" | "lora_embedding_B") if lora.b.is_none() => lora.b = Some(weight),
                _ => lora.foreign = Some(role),
            }
        }
        contents
    }
}
