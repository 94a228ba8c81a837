//! `adapter_config.json`.

use std::fmt;

use serde_json::Value;

use super::patterns::Overrides;
use super::selection::{Selection, texts};
use crate::human;
use crate::model::config::is_in_use;
use crate::name::path;

/// Settings that change how an adapter is trained or run, but not what merging it does.
const HARMLESS: [&str; 3] = ["eva_config", "megatron_config", "runtime_config"];

/// The variants of LoRA that are computed.
const COMPUTED: [&str; 2] = ["use_rslora", "use_dora"];

/// What PEFT takes where a config has no `r`.
const DEFAULT_RANK: u64 = 8;

/// The tasks for which a model is loaded without the head that predicts tokens.
const OTHER_TASKS: [&str; 4] = ["SEQ_CLS", "TOKEN_CLS", "QUESTION_ANS", "FEATURE_EXTRACTION"];

/// Its `peft_type`. A config that another trainer wrote may have none, and is then taken for LoRA's.
#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    Lora,
    TrainableTokens,
    /// PEFT's other methods reuse LoRA's names for factors of other shapes.
    Other,
}

/// The rank that a config gives a module. It is shown with the setting that it comes from.
#[derive(Clone, Copy)]
pub struct Rank {
    pub value: u64,
    setting: &'static str,
}

impl fmt::Display for Rank {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} by {}", human::number(self.value), self.setting)
    }
}

pub struct AdapterConfig {
    settings: Value,
    pub method: Method,
    pub selection: Selection,
    ranks: Overrides,
    alphas: Overrides,
    /// What the user says that each delta was multiplied by when it was merged.
    pub strength: f32,
}

impl AdapterConfig {
    pub const FILE: &str = "adapter_config.json";

    pub fn from_settings(settings: &Value) -> Self {
        let method = match settings["peft_type"].as_str().map(str::to_ascii_uppercase).as_deref() {
            Some("LORA") => Method::Lora,
            Some("TRAINABLE_TOKENS") => Method::TrainableTokens,
            _ if settings.get("peft_type").is_some() => Method::Other,
            _ => Method::Lora,
        };
        Self {
            settings: settings.clone(),
            method,
            selection: Selection::from_settings(settings),
            ranks: Overrides::from_setting(settings, "rank_pattern"),
            alphas: Overrides::from_setting(settings, "alpha_pattern"),
            strength: 1.0,
        }
    }

    /// The setting that makes this something other than LoRA, DoRA or trainable tokens, if any does.
    pub fn variant(&self) -> Option<String> {
        let mut settings = self.settings.as_object()?.iter();
        let (key, value) = settings.find(|(key, value)| self.changes_the_merge(key, value))?;
        Some(format!("{key} = {}", human::clip(&value.to_string(), 60)))
    }

    /// PEFT names its variants `use_*` or `*_config`, so an unknown one of those counts too.
    fn changes_the_merge(&self, key: &str, value: &Value) -> bool {
        match key {
            "peft_type" => self.method == Method::Other,
            // The other initialisations alter the base while the adapter is made.
            "init_lora_weights" => value.as_str().is_some_and(|how| !matches!(how, "gaussian" | "eva" | "orthogonal")),
            "alora_invocation_tokens" | "layer_replication" => is_in_use(value),
            _ if HARMLESS.contains(&key) || COMPUTED.contains(&key) => false,
            _ => (key.starts_with("use_") || key.ends_with("_config")) && is_in_use(value),
        }
    }

    pub fn is_dora(&self) -> bool {
        self.settings["use_dora"] == true
    }

    pub fn says_transposed(&self) -> bool {
        self.settings["fan_in_fan_out"] == true
    }

    /// Whether a head that is tied to the embedding gets the embedding's factors.
    pub fn ties_head(&self) -> bool {
        self.settings["ensure_weight_tying"] == true
    }

    /// Whether it was trained for a task other than predicting tokens.
    pub fn is_for_other_task(&self) -> bool {
        self.settings["task_type"].as_str().is_some_and(|task| OTHER_TASKS.contains(&task))
    }

    /// The class of the model that it was trained on, which PEFT records if it was told no task.
    pub fn model_class(&self) -> Option<&str> {
        self.settings["auto_mapping"]["base_model_class"].as_str()
    }

    pub fn has_target_parameters(&self) -> bool {
        is_in_use(&self.settings["target_parameters"])
    }

    /// Whether `name` is one of its `target_parameters`.
    pub fn targets_parameter(&self, name: &str) -> bool {
        texts(&self.settings["target_parameters"]).any(|entry| path::ends_with(name, entry))
    }

    /// The names of the parameters that it targets in `module`, should that have them.
    pub fn parameters_of(&self, module: &str) -> Vec<String> {
        let name_for = |entry: &str| {
            let name = format!("{module}.{}", path::last_segment(entry));
            path::ends_with(&name, entry).then_some(name)
        };
        texts(&self.settings["target_parameters"]).filter_map(name_for).collect()
    }

    /// Whether the weight `name` is within one of its `modules_to_save`.
    pub fn trains_whole(&self, name: &str) -> bool {
        let holds_it = |entry: &str| name.match_indices('.').any(|(dot, _)| path::ends_with(&name[..dot], entry));
        texts(&self.settings["modules_to_save"]).any(holds_it)
    }

    /// The rank of the module or parameter `name`. The error says what is not understood.
    pub fn rank(&self, name: &str) -> Result<Rank, String> {
        let (value, setting) = match (self.ranks.get(name)?, self.settings.get("r")) {
            (Some(own), _) => (own.as_u64(), "rank_pattern"),
            (None, Some(usual)) => (usual.as_u64(), "r"),
            (None, None) if self.settings["peft_type"].is_null() => return Err("it has no r".to_owned()),
            (None, None) => (Some(DEFAULT_RANK), "default, having no r"),
        };
        let value = value.filter(|&rank| rank > 0).ok_or_else(|| format!("its {setting} is no positive number"))?;
        Ok(Rank { value, setting })
    }

    /// The scale of the delta for the module or parameter `name`, whose factors have this `rank`.
    pub fn scale(&self, name: &str, rank: u64) -> Result<f32, String> {
        let alpha = self.alphas.get(name)?.unwrap_or(&self.settings["lora_alpha"]);
        let alpha = alpha.as_f64().ok_or_else(|| format!("{} gives no lora_alpha", Self::FILE))?;
        let divisor = if self.settings["use_rslora"] == true { (rank as f64).sqrt() } else { rank as f64 };
        Ok((alpha / divisor) as f32)
    }

    /// The setting that lists the tokens whose rows are trained.
    pub fn token_setting(&self) -> &'static str {
        if self.method == Method::TrainableTokens { "token_indices" } else { "trainable_token_indices" }
    }

    pub fn trains_tokens(&self) -> bool {
        is_in_use(&self.settings[self.token_setting()])
    }

    /// The rows of `module` that are trained, in the order in which the adapter has them. `None` if it lists none
    /// for that module, or lists what are no rows.
    pub fn token_rows(&self, module: &str) -> Option<Vec<u64>> {
        let rows = match &self.settings[self.token_setting()] {
            Value::Object(by_module) => by_module.iter().find(|(entry, _)| path::ends_with(module, entry))?.1,
            of_embedding => of_embedding,
        };
        rows.as_array()?.iter().map(Value::as_u64).collect()
    }
}
