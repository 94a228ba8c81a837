//! A Diffusers pipeline against its `model_index.json`, and its UNet, VAE or transformer against their configs.

use foldhash::HashMap;
use serde_json::Value;

use super::mismatch::{mismatch, pointing_at};
use crate::checkpoint::{Content, holds_model};
use crate::human;
use crate::model::{Checkpoint, ModelConfig};
use crate::quant::Weight;
use crate::source::split_name;
use crate::verdict::{Code, Finding, Severity};

const INDEX: &str = "model_index.json";
const ADVICE: &str = "the save lost them, or the config is another model's, so save the model again";

/// A pipeline runs without these, if its user asks it to.
const OPTIONAL: [&str; 3] = ["safety_checker", "feature_extractor", "watermarker"];

/// Each component that a pipeline's index names needs its folder, and a model needs weights there.
pub fn components(checkpoint: &Checkpoint) -> Vec<Finding> {
    let mut findings = Vec::new();
    let indexes = checkpoint.config_files.all().filter(|file| split_name(&file.name).1 == INDEX);
    for index in indexes.filter(|_| checkpoint.expected.content == Content::Folder) {
        for (component, entry) in index.json.iter().flat_map(Value::as_object).flatten() {
            // Settings have other values than a library and a class.
            let (Some(_), Some(class)) = (entry[0].as_str(), entry[1].as_str()) else { continue };
            let folder = format!("{}{component}/", split_name(&index.name).0);
            let files = || checkpoint.expected.entries.iter().filter_map(|entry| entry.name.strip_prefix(&folder));
            let lack = match files().next() {
                _ if component.starts_with('_') => continue,
                None => "its folder is absent",
                Some(_)
                    if files().any(|name| name == "config.json") && !files().any(holds_model) && has_weights(class) =>
                {
                    "its folder has no weights"
                }
                Some(_) => continue,
            };
            let severity = if OPTIONAL.contains(&component.as_str()) { Severity::Warning } else { Severity::Error };
            let message = format!("it names the component {component:?}, but {lack}; download or copy that too");
            findings.push(Finding::new(Code::MissingFile, severity, message).about(&index.name));
        }
    }
    findings
}

fn has_weights(class: &str) -> bool {
    class.contains("Model") || class.contains("Autoencoder")
}

/// For the classes whose blocks the config lists. The `weights` have this `prefix`.
pub fn blocks(config: &ModelConfig, weights: &[Weight], prefix: &str) -> Vec<Finding> {
    let by_name = weights.iter().map(|weight| (&weight.name[prefix.len()..], weight)).collect();
    let model = Model { config, settings: &config.whole().settings, by_name };
    let count = |key: &str| Some(model.settings[key].as_array()?.len() as u64);
    let findings = match model.settings["_class_name"].as_str() {
        Some("UNet2DConditionModel" | "UNet2DModel") => vec![
            model.levels("down_blocks", "down_block_types", 0),
            model.levels("up_blocks", "up_block_types", 1),
            model.size("in_channels", |name| name == "conv_in.weight", 1),
            model.size("out_channels", |name| name == "conv_out.weight", 0),
            model.size("cross_attention_dim", |name| name.ends_with(".attn2.to_k.weight"), 1),
        ],
        Some("AutoencoderKL") if count("down_block_types") == count("block_out_channels") => vec![
            model.levels("encoder.down_blocks", "down_block_types", 0),
            model.levels("decoder.up_blocks", "up_block_types", 1),
            model.size("in_channels", |name| name == "encoder.conv_in.weight", 1),
            model.size("latent_channels", |name| name == "decoder.conv_in.weight", 1),
        ],
        Some("FluxTransformer2DModel") => vec![
            model.length("transformer_blocks", "num_layers", model.settings["num_layers"].as_u64()),
            model.length(
                "single_transformer_blocks",
                "num_single_layers",
                model.settings["num_single_layers"].as_u64(),
            ),
            model.size("in_channels", |name| name == "x_embedder.weight", 1),
            model.size("joint_attention_dim", |name| name == "context_embedder.weight", 1),
        ],
        _ => Vec::new(),
    };
    findings.into_iter().flatten().collect()
}

struct Model<'a> {
    config: &'a ModelConfig,
    settings: &'a Value,
    by_name: HashMap<&'a str, &'a Weight>,
}

impl Model<'_> {
    /// The numbers of the items in the `list` of modules.
    fn items(&self, list: &str) -> std::collections::BTreeSet<u64> {
        let number = |name: &&str| name.strip_prefix(list)?.strip_prefix('.')?.split('.').next()?.parse().ok();
        self.by_name.keys().filter_map(number).collect()
    }

    /// Whether `list` has the items that the setting `key` has `stated`.
    fn length(&self, list: &str, key: &str, stated: Option<u64>) -> Option<Finding> {
        let (items, stated) = (self.items(list), stated?);
        let is_whole = items.len() as u64 == stated && items.last().is_none_or(|last| last + 1 == stated);
        let found = format!("{list} has {}", human::count(items.len(), "block"));
        (!is_whole)
            .then(|| mismatch(self.config, format!("{key} for {}", human::count(stated, "block")), &found, ADVICE))
    }

    /// Each level of `list` has its resnets and its width. Those that go up have `more_resnets`, and the reverse order.
    fn levels(&self, list: &str, key: &str, more_resnets: u64) -> Option<Finding> {
        let types = self.settings[key].as_array()?;
        let of_level = |level: usize| {
            // Blocks of other types have other numbers of resnets.
            types[level]
                .as_str()
                .filter(|kind| kind.ends_with("Block2D") && !kind.starts_with('K') && !kind.contains("Skip"))?;
            let position = if more_resnets > 0 { types.len() - 1 - level } else { level };
            let own = |key: &str| self.settings[key].as_u64().or(self.settings[key][position].as_u64());
            let resnets = own("layers_per_block").map(|count| count.saturating_add(more_resnets));
            let weight = self.by_name.get(&*format!("{list}.{level}.resnets.0.conv1.weight"));
            let width = || self.misfit("block_out_channels", own("block_out_channels")?, weight?, 0);
            self.length(&format!("{list}.{level}.resnets"), "layers_per_block", resnets).or_else(width)
        };
        self.length(list, key, Some(types.len() as u64)).or_else(|| (0..types.len()).find_map(of_level))
    }

    /// Whether the setting `key` is the size of this `axis` in any weight that `is_sized` by it.
    fn size(&self, key: &str, is_sized: fn(&str) -> bool, axis: usize) -> Option<Finding> {
        let stated = self.settings[key].as_u64()?;
        let mut weights: Vec<(&&str, &&Weight)> = self.by_name.iter().filter(|(name, _)| is_sized(name)).collect();
        weights.sort_by_key(|(name, _)| **name);
        let misfits = weights.into_iter().map(|(_, weight)| self.misfit(key, stated, weight, axis));
        misfits.collect::<Option<Vec<Finding>>>()?.into_iter().next()
    }

    fn misfit(&self, key: &str, stated: u64, weight: &Weight, axis: usize) -> Option<Finding> {
        // The stored shape of a weight whose packing is unknown says nothing.
        weight.shape.get(axis).filter(|&&size| size != stated && weight.parameters.is_some())?;
        let found = format!("{} is {}", weight.name, human::shape(&weight.shape));
        let advice = "use the config that was saved with the weights";
        Some(pointing_at(weight, mismatch(self.config, format!("{key} = {stated}"), &found, advice)))
    }
}
