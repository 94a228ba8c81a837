//! A LoRA for a diffusion model, which is one file with no `adapter_config.json`: kohya's, or that of Diffusers.

use std::collections::BTreeMap;

use foldhash::HashMap;
use indexmap::IndexMap;
use serde_json::{Map, Value};

use crate::ids::Side;
use crate::model::adapter::{AdapterConfig, Contents, Lora};
use crate::model::{Checkpoint, TensorRef};
use crate::name::diffusion::{Depths, Form, Key};
use crate::name::path;
use crate::quant::{Fetcher, Weight};
use crate::source::{Source, SourceError};

/// What Diffusers calls such a file.
pub const DIFFUSERS_FILE: &str = "pytorch_lora_weights.safetensors";

/// In the header, as JSON: PEFT's settings, each after the name of its component.
const METADATA: &str = "lora_adapter_metadata";

const DIFFUSERS_COMPONENTS: [&str; 5] = ["unet", "transformer", "text_encoder", "text_encoder_2", "diffusion_model"];

/// What follows a module's name, and what PEFT has in its place.
const ROLES: [(&str, &str); 7] = [
    (".lora_A.weight", "lora_A.weight"),
    (".lora_B.weight", "lora_B.weight"),
    (".lora_down.weight", "lora_A.weight"),
    (".lora_up.weight", "lora_B.weight"),
    (".lora.down.weight", "lora_A.weight"),
    (".lora.up.weight", "lora_B.weight"),
    (".alpha", ALPHA),
];
const ALPHA: &str = "alpha";

pub struct LoraFile {
    /// Each module's alpha, where a tensor gives it.
    alphas: HashMap<String, f32>,
    /// By component, where the header gives them.
    configs: HashMap<String, AdapterConfig>,
}

impl LoraFile {
    pub fn is_of_kohya(checkpoint: &Checkpoint) -> bool {
        checkpoint.weights.all.iter().all(|weight| weight.name.starts_with("lora_"))
    }

    pub fn is_of_diffusers(checkpoint: &Checkpoint) -> bool {
        let has_component = |weight: &Weight| DIFFUSERS_COMPONENTS.contains(&component(&weight.name).0);
        metadata(checkpoint).is_some() || checkpoint.weights.all.iter().all(has_component)
    }

    pub async fn read(source: &dyn Source, checkpoint: &Checkpoint) -> Result<Self, SourceError> {
        let mut alphas = HashMap::default();
        let fetcher = &mut Fetcher::new(source);
        for tensor in checkpoint.tensors(Side::Adapter).filter(|tensor| tensor.parameters == Some(1)) {
            if let (module, ALPHA) = split_role(tensor.name()) {
                let view = tensor.view().map_err(|why| SourceError::other(why).about(tensor.name()))?;
                alphas.insert(module.to_owned(), view.read(fetcher, &view.whole()).await?[0]);
            }
        }

        let unreadable = |error| SourceError::other(format!("its {METADATA} cannot be read: {error}"));
        let stated = metadata(checkpoint).map(crate::text::parse_json).transpose().map_err(unreadable)?;
        let mut settings: HashMap<&str, Map<String, Value>> = HashMap::default();
        for (key, value) in stated.iter().flat_map(Value::as_object).flatten() {
            // One model that saves its own adapter names no component.
            let (component, key) = key.split_once('.').unwrap_or(("", key));
            settings.entry(component).or_default().insert(key.to_owned(), value.clone());
        }
        let config =
            |(component, own): (&str, Map<_, _>)| (component.to_owned(), AdapterConfig::from_settings(&own.into()));
        Ok(Self { alphas, configs: settings.into_iter().map(config).collect() })
    }

    /// Its tensors, by the names that their modules have in `base`. A module that is not found there keeps its own.
    pub fn contents<'a>(&self, checkpoint: &'a Checkpoint, base: &'a Checkpoint) -> Contents<'a> {
        let mut loras: IndexMap<&str, Lora> = IndexMap::new();
        for tensor in checkpoint.tensors(Side::Adapter) {
            let (module, role) = split_role(tensor.name());
            let lora = loras.entry(module).or_default();
            if role == ALPHA { lora.tensors.push(tensor.id) } else { lora.add(role, tensor) }
        }
        let modules = BaseModules::new(base);
        let mut contents = Contents::default();
        let mut parts_by_weight: IndexMap<&str, BTreeMap<Form, Lora>> = IndexMap::new();
        for (module, mut lora) in loras {
            lora.scale = lora.a.and_then(|a| a.shape.first().copied()).map(|rank| self.scale(module, rank));
            match modules.find(module).filter(|(weight, _)| !contents.loras.contains_key(path::module(weight))) {
                Some((weight, Form::Whole)) => _ = contents.loras.insert(path::module(weight), lora),
                Some((weight, form @ Form::Rows(_)))
                    if !parts_by_weight.get(weight).is_some_and(|it| it.contains_key(&form)) =>
                {
                    parts_by_weight.entry(weight).or_default().insert(form, lora);
                }
                _ => _ = contents.loras.insert(module, lora),
            }
        }
        for (weight, parts) in parts_by_weight {
            let tensors = parts.values().flat_map(|part| part.tensors.clone()).collect();
            contents.loras.insert(weight, Lora { tensors, fused: parts.into_values().collect(), ..Lora::default() });
        }
        contents
    }

    /// Without an alpha, the scale is one.
    fn scale(&self, module: &str, rank: u64) -> Result<f32, String> {
        let (component, own_name) = if self.configs.contains_key("") { ("", module) } else { component(module) };
        match (self.alphas.get(module), self.configs.get(component)) {
            (Some(alpha), _) => Ok(alpha / rank as f32),
            (None, Some(config)) => match config.variant() {
                Some(variant) => Err(format!("the adapter uses {variant}, which is not computed")),
                None => config.scale(own_name, rank),
            },
            (None, None) => Ok(1.0),
        }
    }
}

fn metadata(checkpoint: &Checkpoint) -> Option<&str> {
    checkpoint.survey.files.iter().find_map(|file| file.header()?.metadata.text(METADATA))
}

/// The first segment of `name`, and the rest.
fn component(name: &str) -> (&str, &str) {
    name.split_once('.').unwrap_or((name, ""))
}

/// A tensor's module, and its role there. Other methods, such as LoHa and DoRA, have roles that are not listed.
fn split_role(name: &str) -> (&str, &str) {
    let known = ROLES.iter().find_map(|(ending, role)| Some((name.strip_suffix(ending)?, *role)));
    let own = path::module(name);
    known.unwrap_or((path::parent(own), path::last_segment(own)))
}

/// The weights of a base, by their modules' names in both layouts. A LoRA may have been trained on either.
struct BaseModules<'a> {
    by_key: HashMap<Key, &'a str>,
    depths: Depths,
}

impl<'a> BaseModules<'a> {
    fn new(base: &'a Checkpoint) -> Self {
        // OpenCLIP's attention has its fused weight as `in_proj_weight`.
        let with_key = |tensor: TensorRef<'a>| {
            let module = tensor.name().strip_suffix("weight")?.strip_suffix(['.', '_'])?;
            Some((Key::new(module), tensor.name()))
        };
        let own: Vec<(Key, &str)> = base.tensors(Side::Base).filter_map(with_key).collect();
        let depths = Depths::of(own.iter().map(|(key, _)| key));
        let moved = |(key, weight): &(Key, &'a str)| {
            Some((key.in_single_file(depths).filter(|place| place.form == Form::Whole)?.key, *weight))
        };
        let in_single_file: Vec<(Key, &str)> = own.iter().filter_map(moved).collect();
        Self { by_key: in_single_file.into_iter().chain(own).collect(), depths }
    }

    /// The weight that holds `module`, and how.
    fn find(&self, module: &str) -> Option<(&'a str, Form)> {
        let key = Key::new(module);
        let moved = || key.in_single_file(self.depths).and_then(|it| Some((*self.by_key.get(&it.key)?, it.form)));
        self.by_key.get(&key).map(|weight| (*weight, Form::Whole)).or_else(moved)
    }
}
