//! What each tensor of an adapter is for, by PEFT's names.

use indexmap::IndexMap;

use crate::ids::TensorId;
use crate::model::TensorRef;

/// What PEFT puts before the model's own names.
const PREFIX: &str = "base_model.model.";

/// What PEFT puts in the name of a whole tensor that it saves, and which the base's name lacks.
const WRAPPERS: [&str; 4] = [".token_adapter", ".base_layer", ".modules_to_save.default", ".modules_to_save"];

/// What follows a module's name in those of the tensors that adapt it.
const MARKERS: [&str; 2] = [".lora_", ".trainable_tokens_"];

/// The trained rows of a module. Despite the name they replace the base's, and are not added to them.
const TOKEN_ROWS: &str = ".trainable_tokens_delta";

/// The tensors that an adapter has for one module.
#[derive(Default)]
pub struct Lora<'a> {
    pub a: Option<TensorRef<'a>>,
    pub b: Option<TensorRef<'a>>,
    /// For DoRA: the norm of each output.
    pub magnitudes: Option<TensorRef<'a>>,
    pub is_embedding: bool,
    /// Its bias is adapted too.
    pub has_bias: bool,
    /// The role of a tensor that neither LoRA nor DoRA has.
    pub foreign: Option<&'a str>,
    /// What its product is multiplied by, or why that is unknown, if no `adapter_config.json` tells.
    pub scale: Option<Result<f32, String>>,
    /// Where the base fuses the rows of several modules in one weight: their tensors, in that order, and none of its own.
    pub fused: Vec<Self>,
    /// All of them, whatever their role.
    pub tensors: Vec<TensorId>,
}

/// Every tensor of an adapter, under the names that the model had in memory.
#[derive(Default)]
pub struct Contents<'a> {
    /// By module. One with several adapted parameters has `.base_layer` after its name for each inner one.
    pub loras: IndexMap<&'a str, Lora<'a>>,
    /// Whole tensors that replace the base's.
    pub saved: IndexMap<String, TensorRef<'a>>,
    /// The trained rows of embeddings and heads, by the name of that weight.
    pub tokens: IndexMap<String, TensorRef<'a>>,
    /// The untrained originals of what is saved, which no merge uses.
    pub originals: Vec<TensorId>,
    /// Another library saved it, and may have put a prefix of its own before the names that the config matches.
    pub has_foreign_names: bool,
}

impl<'a> Contents<'a> {
    /// `model_prefix` is what tells the adapter from other models of its checkpoint.
    pub fn from_tensors(tensors: impl Iterator<Item = TensorRef<'a>>, model_prefix: &str) -> Self {
        let mut contents = Self::default();
        for tensor in tensors {
            let stored = &tensor.name()[model_prefix.len()..];
            contents.has_foreign_names |= !stored.starts_with(PREFIX);
            let name = stored.strip_prefix(PREFIX).unwrap_or(stored);
            if let Some(module) = name.strip_suffix(TOKEN_ROWS) {
                contents.tokens.insert(format!("{}.weight", unwrapped(module)), tensor);
            } else if let Some(at) = MARKERS.iter().find_map(|marker| name.find(marker)) {
                contents.loras.entry(&name[..at]).or_default().add(&name[at + 1..], tensor);
            } else if name.contains(".original_module") {
                contents.originals.push(tensor.id);
            } else {
                contents.saved.insert(unwrapped(name), tensor);
            }
        }
        contents
    }
}

fn unwrapped(name: &str) -> String {
    WRAPPERS.iter().fold(name.to_owned(), |name, wrapper| name.replace(wrapper, ""))
}

impl<'a> Lora<'a> {
    /// The model's own name for the module that is under `key` in [`Contents::loras`].
    pub fn module(key: &str) -> &str {
        key.trim_end_matches(".base_layer")
    }

    /// The module whose settings apply to `module`. PyTorch's attention gives its own to the projection within it.
    pub fn configured_as(module: &str) -> &str {
        module.split_once(".base_layer.").map_or(module, |(outer, _)| outer)
    }

    /// `role` is what follows the module's name, such as `lora_A.weight`.
    pub fn add(&mut self, role: &'a str, tensor: TensorRef<'a>) {
        self.tensors.push(tensor.id);
        self.is_embedding |= role.starts_with("lora_embedding_");
        match role.split('.').next() {
            Some("lora_B") if role.ends_with(".bias") => self.has_bias = true,
            Some("lora_A" | "lora_embedding_A") if self.a.is_none() => self.a = Some(tensor),
            Some("lora_B" | "lora_embedding_B") if self.b.is_none() => self.b = Some(tensor),
            Some("lora_magnitude_vector") if self.magnitudes.is_none() => self.magnitudes = Some(tensor),
            _ => self.foreign = Some(role),
        }
    }

    /// If it has just one of its factors: that one, and the name that the other would have.
    pub fn lone_factor(&self) -> Option<(TensorRef<'a>, String)> {
        let (present, own, other) = match (self.a, self.b) {
            (Some(a), None) => (a, "_A", "_B"),
            (None, Some(b)) => (b, "_B", "_A"),
            _ => return None,
        };
        let (before, after) = present.name().rsplit_once(own)?;
        Some((present, [before, other, after].concat()))
    }
}
