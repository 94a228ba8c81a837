//! The settings of two models of which one or both are GGUF.
//!
//! llama.cpp's defaults are known, so a key that a file leaves out counts as the value that the runtime takes.

use indexmap::IndexSet;
use serde_json::Value;

use super::settings::{ChangedSetting, NONE, number_text, usual_activation, value_text};
use crate::llama_cpp::{Architecture, SlidingLayers, Trait, rope};
use crate::model::ModelConfig;
use crate::model::config::setting::*;
use crate::pairing;

/// GGUF's numbers for these, from zero on.
const GATINGS: [&str; 5] = [NONE, "softmax", "sigmoid", "softmax of the chosen", "sqrtsoftplus"];
const POOLINGS: [&str; 5] = [NONE, "mean", "cls", "lasttoken", "rank"];

/// For these, zero means that they are not in use.
#[rustfmt::skip]
const OFF_AT_ZERO: [Setting; 14] = [
    CONTEXT, HEADS, KEY_VALUE_HEADS, SLIDING_WINDOW, ATTENTION_CAP, LOGIT_CAP, CLIPPING, ROTATED_SIZE, ATTENTION_SCALE,
    LOGIT_SCALE, EXPERT_SCALE, ACTIVE_EXPERTS, EXPERT_GROUPS, LINEAR_KEY_HEADS,
];

/// More layers than any model has.
const MOST_LAYERS: f64 = 10_000.0;

pub fn changed_settings(base: &ModelConfig, other: &ModelConfig) -> Vec<ChangedSetting> {
    let sides = [base, other];
    let file = Runtime::new(if other.is_gguf { other } else { base });
    let are_both_gguf = base.is_gguf && other.is_gguf;
    if !are_both_gguf && pairing::not_followed(file.config).is_some() {
        return Vec::new();
    }
    let mut changes = Vec::new();
    for setting in COMPARED.iter().chain(COMPARED_IF_BOTH_STATE) {
        let value = |config: &ModelConfig| match config.is_gguf {
            true => Runtime::new(config).takes(setting),
            false => file.expects(config, setting),
        };
        let [Some(before), Some(after)] = sides.map(value) else { continue };
        let (source, [expected, written]) =
            if base.is_gguf { (other, [&after, &before]) } else { (base, [&before, &after]) };
        if before == after || !are_both_gguf && file.has_by_layer(setting, expected) {
            continue;
        }
        let key = sides.iter().find_map(|config| config.get(setting)).map_or(setting.keys[0].to_owned(), |it| it.key);
        let is_converters_choice =
            !are_both_gguf && (file.is_converters_choice(setting) || also_states(source, setting, written));
        changes.push(ChangedSetting { is_converters_choice, ..ChangedSetting::new(setting, key, [before, after]) });
    }
    if are_both_gguf {
        changes.extend(other_changes(base, other));
    }
    changes
}

/// The keys that the table of settings does not have.
fn other_changes(base: &ModelConfig, other: &ModelConfig) -> Vec<ChangedSetting> {
    if base.architecture != other.architecture {
        let names = [base, other].map(|config| text(&config.architecture.clone().into()).unwrap_or_default());
        return vec![ChangedSetting::new(&ARCHITECTURE, ARCHITECTURE.keys[0].to_owned(), names)];
    }
    let is_in_table =
        |key: &str| COMPARED.iter().chain(COMPARED_IF_BOTH_STATE).any(|setting| setting.keys.contains(&key));
    let change = |key: &str| {
        let values = [base, other].map(|config| config.main().settings.get(key).and_then(text));
        (values[0] != values[1]).then(|| ChangedSetting::new(&OTHER_KEY, base.main().full_key(key), values))
    };
    let keys: IndexSet<&str> = base.main().entries().chain(other.main().entries()).map(|(key, _)| key).collect();
    keys.into_iter().filter(|key| !is_in_table(key)).filter_map(change).collect()
}

/// A list whose items are all alike means the same as one of them.
fn text(value: &Value) -> Option<String> {
    let Some(items) = value.as_array() else { return value_text(value) };
    let texts: Vec<String> = items.iter().map(value_text).collect::<Option<_>>()?;
    Some(if texts.iter().all(|text| *text == texts[0]) {
        texts.first()?.clone()
    } else {
        format!("[{}]", texts.join(", "))
    })
}

fn stated(config: &ModelConfig, setting: &Setting) -> Option<String> {
    let is_off = |text: &String| text == "0" && OFF_AT_ZERO.contains(setting);
    text(config.get(setting)?.value).filter(|text| !is_off(text))
}

/// A config may contradict itself under two spellings, and the converter may read the other one.
fn also_states(source: &ModelConfig, setting: &Setting, value: &str) -> bool {
    let values: Vec<String> = source.main().values_of(setting).filter_map(|(_, own)| text(own)).collect();
    values.len() > 1 && values[1..].iter().any(|own| own == value && *own != values[0])
}

/// A GGUF file, as llama.cpp would run it.
struct Runtime<'a> {
    config: &'a ModelConfig,
    architecture: Architecture,
}

impl<'a> Runtime<'a> {
    fn new(config: &'a ModelConfig) -> Self {
        Self { config, architecture: Architecture::of(config) }
    }

    /// The value with which it runs. `None` if it does not use `setting`, or if its default is not known.
    fn takes(&self, setting: &Setting) -> Option<String> {
        let config = self.config;
        let named = |names: &[&str]| names.get(config.real(setting)? as usize).map(|name| (*name).to_owned());
        let own = match *setting {
            LAYERS => Some(number_text(self.layers()?)),
            LAYER_KINDS => return Some(layer_list(&self.sliding_layers()?)),
            ROPE_SCALING => return Some(scaling(config).to_owned()),
            ROPE_FACTOR if scaling(config) == NONE => return None,
            YARN_FAST | YARN_SLOW | YARN_WHOLE_SCALE if scaling(config) != "yarn" => return None,
            SLIDING_WINDOW | LOCAL_ROPE_BASE if self.window().is_none() && self.architecture.name.is_some() => {
                return None;
            }
            ROPE_SECTIONS => sections(config),
            ROTATED_SIZE => config.get(setting).and_then(|stated| text(stated.value)),
            GATING => named(&GATINGS).filter(|name| name != NONE),
            POOLING => named(&POOLINGS),
            NORM_EPSILON if self.architecture.has(Trait::HasLayerNorms) => {
                config.value("attention.layer_norm_epsilon").and_then(text)
            }
            _ => stated(config, setting),
        };
        own.or_else(|| self.default(setting))
    }

    fn default(&self, setting: &Setting) -> Option<String> {
        let assumed = self.architecture.traits().find_map(|own| match own {
            Trait::Assumes(of, value) if *of == setting => Some((*value).to_owned()),
            _ => None,
        });
        let has_attention = self.config.get(&HEADS).is_none_or(|heads| *heads.value != 0);
        let usual = match *setting {
            _ if assumed.is_some() => return assumed,
            KEY_VALUE_HEADS if has_attention => return self.takes(&HEADS),
            LOCAL_ROPE_BASE if self.window().is_some() => return self.takes(&ROPE_BASE),
            ORIGINAL_CONTEXT if scaling(self.config) == "yarn" => return self.takes(&CONTEXT),
            ROTATED_SIZE => return rope::head_size(self.config).filter(|size| size.is_finite()).map(number_text),
            SLIDING_WINDOW if self.window().is_some() => NONE,
            POOLING if self.architecture.has(Trait::Bidirectional) => NONE,
            ROPE_BASE if has_attention => "10000",
            ROPE_SECTIONS => NONE,
            YARN_ATTENTION if scaling(self.config) == NONE && self.config.get(&ORIGINAL_CONTEXT).is_none() => "1",
            YARN_FAST => "32",
            YARN_SLOW | EXPERT_GROUPS => "1",
            CAUSAL => "true",
            _ => return None,
        };
        Some(usual.to_owned())
    }

    /// What a right file has for the `source`'s `setting`. `None` if the source does not say.
    fn expects(&self, source: &ModelConfig, setting: &Setting) -> Option<String> {
        let has = |wanted| self.architecture.has(wanted);
        let parameters = rope::parameters(source);
        let has_groups = || source.real(&EXPERT_GROUPS).is_some_and(|groups| groups > 1.0);
        let is_turned_off = source.main().values_of(setting).any(|(_, value)| value.is_null() || *value == 0);
        let number = match *setting {
            CONTEXT => source.real(setting)? - pairing::unused_positions(source).unwrap_or(0) as f64,
            // llama.cpp runs latent attention with one key-value head, whatever the config has.
            KEY_VALUE_HEADS if self.config.get(&LATENT_RANK).is_some() => return None,
            ROPE_BASE if has(Trait::RaisesRopeBase) && !parameters["alpha"].is_null() => {
                let head_size = rope::head_size(source)?;
                source.real(setting)? * parameters["alpha"].as_f64()?.powf(head_size / (head_size - 2.0))
            }
            ROPE_BASE => source.real(setting)?,
            ROPE_SCALING => {
                return source.get(&ROPE_BASE).or(source.get(&ROPE_FACTOR)).map(|_| scaling(source).to_owned());
            }
            YARN_ATTENTION if parameters["long_factor"].is_array() => rope::attention_factor(source)?,
            // llama.cpp applies this key with any scaling, or none.
            YARN_ATTENTION if self.config.value("rope.scaling.attn_factor").is_some() => {
                source.real(setting).unwrap_or(1.0)
            }
            ROPE_FACTOR | YARN_ATTENTION if scaling(source) == NONE => return None,
            ORIGINAL_CONTEXT if scaling(source) != "yarn" && parameters["long_factor"].is_null() => return None,
            // DeepSeek's converter folds in the tenth that YaRN's formula has.
            YARN_WHOLE_SCALE if self.config.get(&LATENT_RANK).is_some() => source.real(setting)? * 0.1,
            ROTATED_SIZE => self.rotated_size(source)?,
            ROPE_SECTIONS => return sections(source),
            SLIDING_WINDOW | LOCAL_ROPE_BASE if !has_window(source) => {
                let has_sliding_layer = self.sliding_layers().is_some_and(|layers| layers.contains(&true));
                return (*setting == SLIDING_WINDOW && has_sliding_layer).then(|| NONE.to_owned());
            }
            LAYER_KINDS if !has_window(source) => return None,
            LAYER_KINDS => return Some(layer_list(&self.sliding_layers_of(source)?)),
            ATTENTION_CAP | LOGIT_CAP | CLIPPING if is_turned_off => return Some(NONE.to_owned()),
            EXPERT_SCALE | EXPERT_NORMALISING | GATING | ACTIVE_EXPERTS | EXPERT_GROUPS
                if self.config.real(&EXPERTS)? == 0.0 =>
            {
                return None;
            }
            ACTIVE_GROUPS if !has_groups() => return None,
            ACTIVATION => return value_text(&usual_activation(source.get(setting)?.value.as_str()?).into()),
            CAUSAL if has(Trait::Bidirectional) || source.is_class(&["BidirectionalModel"]) => {
                return (has(Trait::Bidirectional) || self.config.get(setting).is_some()).then(|| "false".to_owned());
            }
            CAUSAL => return stated(source, setting).or(self.architecture.name.map(|_| "true".to_owned())),
            POOLING => return source.pooling.map(str::to_owned),
            HEADS => return stated(source, setting).or(stated(source, &OTHER_HEADS)),
            // MiniCPM states what these two scales are computed from.
            RESIDUAL_SCALE if source.value("scale_depth").is_some() => {
                source.value("scale_depth")?.as_f64()? / source.real(&LAYERS)?.sqrt()
            }
            LOGIT_SCALE if source.value("dim_model_base").is_some() => {
                source.real(&HIDDEN_SIZE)? / source.value("dim_model_base")?.as_f64()?
            }
            _ => return stated(source, setting),
        };
        Some(number_text(number))
    }

    fn rotated_size(&self, source: &ModelConfig) -> Option<f64> {
        // Gemma 4's RoPE factors say which pairs are rotated.
        if rope::parameters(source)["rope_type"] == "proportional" || source.get(&ROPE_BASE).is_none() {
            return None;
        }
        let whole = (!self.architecture.has(Trait::RotatesPart)).then_some(1.0);
        let of_share = || Some((rope::head_size(self.config)? * source.real(&ROTATED_SHARE).or(whole)?).floor());
        source
            .real(&ROTATED_SIZE)
            .filter(|&size| size > 0.0)
            .or_else(|| of_share().filter(|_| source.get(&ROTATED_SIZE).is_none()))
    }

    /// A hybrid lists a value for each layer, with zero for those without attention, and others for other kinds.
    fn has_by_layer(&self, setting: &Setting, expected: &str) -> bool {
        let Some(values) = self.config.get(setting).and_then(|it| it.value.as_array()) else { return false };
        let is_count = [HEADS, KEY_VALUE_HEADS, ACTIVE_EXPERTS].contains(setting);
        is_count && values.iter().filter_map(value_text).any(|value| value == expected)
    }

    fn is_converters_choice(&self, setting: &Setting) -> bool {
        // For some architectures, the converter leaves these to the runtime.
        [LAYER_KINDS, YARN_ATTENTION].contains(setting) && self.config.get(setting).is_none()
            || self.architecture.traits().any(|own| matches!(own, Trait::Fixes(fixed) if *fixed == setting))
    }

    /// GGUF counts the layers that predict further tokens among its blocks. A model that only drafts has no others.
    fn layers(&self) -> Option<f64> {
        let blocks = self.config.real(&LAYERS).filter(|&blocks| blocks < MOST_LAYERS)?;
        Some(blocks - self.config.real(&PREDICTION_LAYERS).filter(|&extra| extra < blocks).unwrap_or(0.0))
    }

    fn window(&self) -> Option<SlidingLayers> {
        self.architecture.traits().find_map(|own| if let Trait::Window(layers) = own { Some(*layers) } else { None })
    }

    /// For each layer, whether it has the sliding window.
    fn sliding_layers(&self) -> Option<Vec<bool>> {
        match self.config.get(&LAYER_KINDS).map(|stated| stated.value) {
            Some(Value::Array(listed)) => {
                Some(listed.iter().take(self.layers()? as usize).map(crate::model::config::is_in_use).collect())
            }
            period => self.periodic(period.and_then(Value::as_u64)),
        }
    }

    fn sliding_layers_of(&self, source: &ModelConfig) -> Option<Vec<bool>> {
        match source.get(&LAYER_KINDS).and_then(|stated| stated.value.as_array()) {
            Some(kinds) => {
                Some(kinds.iter().take(self.layers()? as usize).map(|kind| kind == "sliding_attention").collect())
            }
            None => self.periodic(Some(source.value("sliding_window_pattern")?.as_u64()?)),
        }
    }

    /// Without a `period`, it is that of the architecture.
    fn periodic(&self, period: Option<u64>) -> Option<Vec<bool>> {
        let (period, full) = match self.window()? {
            SlidingLayers::Listed => return Some(vec![false; self.layers()? as usize]).filter(|_| period.is_none()),
            SlidingLayers::AllButFirstOfEach(usual) => (period.unwrap_or(usual), 0),
            SlidingLayers::AllButLastOfEach(usual) => {
                (period.unwrap_or(usual), period.unwrap_or(usual).saturating_sub(1))
            }
        };
        Some((0..self.layers()? as u64).map(|layer| layer.checked_rem(period) != Some(full)).collect())
    }
}

fn has_window(source: &ModelConfig) -> bool {
    let is_off = source.value("use_sliding_window") == Some(&false.into())
        || source.value("sliding_window_pattern") == Some(&1.into());
    let kinds = source.get(&LAYER_KINDS).and_then(|stated| stated.value.as_array());
    let lists_none = kinds.is_some_and(|kinds| kinds.iter().all(|kind| kind == "full_attention"));
    let is_null = source.main().values_of(&SLIDING_WINDOW).next().is_some() && source.get(&SLIDING_WINDOW).is_none();
    !(is_off || lists_none || is_null)
}

fn layer_list(is_sliding: &[bool]) -> String {
    let full: Vec<String> =
        (0..is_sliding.len()).filter(|&layer| !is_sliding[layer]).map(|layer| layer.to_string()).collect();
    if full.is_empty() {
        "sliding in all layers".to_owned()
    } else {
        format!("sliding except in layers {}", full.join(", "))
    }
}

/// The kinds that GGUF keeps as tensors count as none here.
fn scaling(config: &ModelConfig) -> &'static str {
    let kind = config.get(&ROPE_SCALING).and_then(|stated| stated.value.as_str());
    match (kind, config.real(&ROPE_FACTOR)) {
        (_, Some(0.0 | 1.0)) => NONE,
        // Grok has its scaling at the top of its config.
        (None, None) if config.value("rope_type").is_some() && config.value("scaling_factor").is_some() => "yarn",
        _ if !rope::parameters(config)["long_factor"].is_null() => NONE,
        (Some("yarn"), _) => "yarn",
        (Some("linear"), Some(_)) => "linear",
        (None, Some(_)) if config.is_gguf => "linear",
        (None, Some(_)) => "yarn",
        _ => NONE,
    }
}

/// GGUF fills them up to four with zeros.
fn sections(config: &ModelConfig) -> Option<String> {
    let sizes = config.get(&ROPE_SECTIONS)?.value.as_array()?.iter().filter(|size| **size != 0);
    Some(format!("[{}]", sizes.filter_map(value_text).collect::<Vec<_>>().join(", ")))
}
