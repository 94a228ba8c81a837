//! A Diffusers pipeline against its `model_index.json`, and its UNet, VAE or transformer against their configs.

use std::collections::BTreeSet;

use foldhash::HashMap;
use serde_json::Value;

use super::mismatch::{mismatch, pointing_at};
use crate::checkpoint::{Content, holds_model};
use crate::human;
use crate::model::{Checkpoint, ModelConfig};
use crate::name::path;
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
            let (Some(library), Some(class)) = (entry[0].as_str(), entry[1].as_str()) else { continue };
            let folder = format!("{}{component}/", split_name(&index.name).0);
            let Some(lack) = lack(checkpoint, &folder, library, class).filter(|_| !component.starts_with('_')) else {
                continue;
            };
            let severity = if OPTIONAL.contains(&component.as_str()) { Severity::Warning } else { Severity::Error };
            let message = format!("it names the component {component:?}, but {lack}; download or copy that too");
            findings.push(Finding::new(Code::MissingFile, severity, message).about(&index.name));
        }
    }
    findings
}

/// What keeps a `class` of this `library` from being loaded from `folder`.
fn lack(checkpoint: &Checkpoint, folder: &str, library: &str, class: &str) -> Option<&'static str> {
    let files: Vec<&str> = checkpoint.expected.entries.iter().filter_map(|it| it.name.strip_prefix(folder)).collect();
    let is_model = class.contains("Model") || class.contains("Autoencoder");
    let config = checkpoint.config_files.all().find(|file| file.name.strip_prefix(folder) == Some("config.json"));
    // Only Diffusers names the class so, and its models for Flax have that word first.
    let saved_class = config.and_then(|config| config.json.as_ref().ok()?["_class_name"].as_str());
    let is_other =
        |saved: &str| library == "transformers" || saved.trim_start_matches("Flax") != class.trim_start_matches("Flax");
    if files.is_empty() {
        Some("its folder is absent")
    } else if is_model && !files.iter().any(|name| holds_model(name)) && files.contains(&"config.json") {
        Some("its folder has no weights")
    } else if (is_model || class.ends_with("Scheduler")) && !files.iter().any(|name| name.ends_with("config.json")) {
        Some("its folder has no config")
    } else {
        (is_model && saved_class.is_some_and(is_other)).then_some("its folder holds a model of another class")
    }
}

/// For the classes whose blocks the config lists. The `weights` have this `prefix`.
pub fn blocks(config: &ModelConfig, weights: &[Weight], prefix: &str) -> Vec<Finding> {
    let by_name = weights.iter().map(|weight| (&weight.name[prefix.len()..], weight)).collect();
    let modules = weights.iter().map(|weight| path::parent(&weight.name[prefix.len()..])).collect();
    let model = Model { config, settings: &config.whole().settings, by_name, modules };
    let count = |key: &str| Some(model.settings[key].as_array()?.len() as u64);
    let findings = match model.settings["_class_name"].as_str() {
        Some("UNet2DConditionModel" | "UNet2DModel") => vec![
            model.needs("", &["conv_in", "conv_out"]),
            model.middle("mid_block").filter(|_| model.settings.get("mid_block_type") != Some(&Value::Null)),
            model.members(),
            model.levels("down_blocks", "down_block_types", 0),
            model.levels("up_blocks", "up_block_types", 1),
            model.size("in_channels", |name| name == "conv_in.weight", 1),
            model.size("out_channels", |name| name == "conv_out.weight", 0),
            model.size("cross_attention_dim", |name| name.ends_with(".attn2.to_k.weight"), 1),
        ],
        Some("AutoencoderKL") if count("down_block_types") == count("block_out_channels") => vec![
            model.needs("", &["encoder.conv_in", "encoder.conv_out", "decoder.conv_in", "decoder.conv_out"]),
            model.middle("encoder.mid_block"),
            model.middle("decoder.mid_block"),
            model.members(),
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
    // One cause should not give many findings.
    findings.into_iter().flatten().take(1).collect()
}

struct Model<'a> {
    config: &'a ModelConfig,
    settings: &'a Value,
    by_name: HashMap<&'a str, &'a Weight>,
    modules: BTreeSet<&'a str>,
}

impl Model<'_> {
    /// Whether it has each of these modules, after this `start`.
    fn needs(&self, start: &str, modules: &[&str]) -> Option<Finding> {
        let lost = modules.iter().map(|module| format!("{start}{module}")).find(|it| !self.modules.contains(&**it))?;
        let class = self.settings["_class_name"].as_str()?;
        Some(mismatch(self.config, format!("the class {class}"), &format!("{lost} is absent"), ADVICE))
    }

    fn middle(&self, block: &str) -> Option<Finding> {
        self.needs(block, &[".resnets.0.conv1"])
    }

    /// Whether each resnet and each transformer block that is there at all is whole.
    fn members(&self) -> Option<Finding> {
        const MEMBERS: [(&str, &[&str]); 2] = [
            (".resnets.", &[".conv1", ".conv2"]),
            (".transformer_blocks.", &[".attn1.to_q", ".attn1.to_k", ".attn1.to_v", ".attn1.to_out.0", ".ff.net.2"]),
        ];
        let of_list = |(list, members): (&str, &[&str])| {
            let item = |module: &&str| {
                let (before, after) = module.split_once(list)?;
                Some(format!("{before}{list}{}", after.split('.').next()?))
            };
            let items: BTreeSet<String> = self.modules.iter().filter_map(item).collect();
            items.iter().find_map(|item| self.needs(item, members))
        };
        MEMBERS.into_iter().find_map(of_list)
    }

    /// The numbers of the items in the `list` of modules.
    fn items(&self, list: &str) -> BTreeSet<u64> {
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
            let kind = types[level]
                .as_str()
                .filter(|kind| kind.ends_with("Block2D") && !kind.starts_with('K') && !kind.contains("Skip"))?;
            let position = if more_resnets > 0 { types.len() - 1 - level } else { level };
            let own = |key: &str| self.settings[key].as_u64().or(self.settings[key][position].as_u64());
            let resnets = own("layers_per_block").map(|count| count.saturating_add(more_resnets));
            let weight = self.by_name.get(&*format!("{list}.{level}.resnets.0.conv1.weight"));
            let width = || self.misfit("block_out_channels", own("block_out_channels")?, weight?, 0);
            let attentions = || {
                let list = format!("{list}.{level}.attentions");
                let depth = own("transformer_layers_per_block").filter(|_| kind.starts_with("CrossAttn"));
                let depth = depth.filter(|_| self.settings["reverse_transformer_layers_per_block"].is_null());
                let of_one =
                    |n| self.length(&format!("{list}.{n}.transformer_blocks"), "transformer_layers_per_block", depth);
                let is_dual = self.settings["dual_cross_attention"] == true;
                let count = self.length(&list, key, resnets.filter(|_| kind.contains("Attn")));
                count.or_else(|| self.items(&list).into_iter().filter(|_| !is_dual).find_map(of_one))
            };
            self.length(&format!("{list}.{level}.resnets"), "layers_per_block", resnets)
                .or_else(width)
                .or_else(attentions)
        };
        self.length(list, key, Some(types.len() as u64)).or_else(|| (0..types.len()).find_map(of_level))
    }

    /// A finding if the setting `key` is the size of this `axis` in none of the weights that are `is_sized` by it.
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
