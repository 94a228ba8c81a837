//! What a module's name tells: whether it is a linear layer, and what a config may call it.

use foldhash::HashSet;

use crate::name::{family, path};
use crate::quant::{ModuleList, Weight};

/// Linear layers that every quantizer takes, in whatever architecture has them.
const PROJECTIONS: [&str; 17] = [
    "q_proj",
    "k_proj",
    "v_proj",
    "o_proj",
    "qkv_proj",
    "query_key_value",
    "gate_proj",
    "up_proj",
    "down_proj",
    "gate_up_proj",
    "dense_h_to_4h",
    "dense_4h_to_h",
    "fc1",
    "fc2",
    "w1",
    "w2",
    "w3",
];

/// What such a layer is directly part of. The same names elsewhere may be anything.
const BLOCKS: [&str; 9] =
    ["self_attn", "self_attention", "attention", "attn", "mlp", "feed_forward", "ffn", "experts", "shared_experts"];

/// Words in the names of what loaders leave plain without being told: routers, and towers for other media.
const LEFT_PLAIN: [&str; 7] = ["router", "vision", "visual", "audio", "speech", "image", "lora_"];

/// What may stand before `layers` in the name of a language model's module, on disk or in memory.
const ROOTS: [&str; 5] = ["", "model.", "language_model.", "model.language_model.", "language_model.model."];

/// Parts of a name on disk, and what loaders call them once they have fused or renamed them.
const IN_MEMORY: [(&str, &str); 9] = [
    (".block_sparse_moe.", ".mlp."),
    (".q_proj", ".qkv_proj"),
    (".k_proj", ".qkv_proj"),
    (".v_proj", ".qkv_proj"),
    (".gate_proj", ".gate_up_proj"),
    (".up_proj", ".gate_up_proj"),
    (".w1", ".gate_proj"),
    (".w2", ".down_proj"),
    (".w3", ".up_proj"),
];

/// The numbered layer that a module is in.
#[derive(Clone, Copy)]
pub struct Layer<'a> {
    /// The name before the number, such as `model.layers`.
    stack: &'a str,
    pub number: u64,
    /// The name from the last segment of the stack on, such as `layers.3.mlp.up_proj`.
    tail: &'a str,
}

impl<'a> Layer<'a> {
    pub fn of(module: &'a str) -> Option<Self> {
        module.match_indices('.').find_map(|(dot, _)| {
            let segment = module[dot + 1..].split('.').next().filter(|segment| path::is_number(segment))?;
            let stack = &module[..dot];
            let tail = &module[stack.rfind('.').map_or(0, |dot| dot + 1)..];
            Some(Self { stack, number: segment.parse().ok()?, tail })
        })
    }
}

pub fn is_plain_matrix(weight: &Weight) -> bool {
    let is_wide_float = matches!(&*weight.format, "BF16" | "F16" | "F32");
    is_wide_float && matches!(weight.shape[..], [(2..), (2..)]) && weight.name.ends_with(".weight")
}

pub fn predicts_tokens(module: &str) -> bool {
    module.split('.').any(|segment| segment.starts_with("mtp") || segment == "nextn")
}

pub fn is_left_plain(module: &str) -> bool {
    module.ends_with("gate") || LEFT_PLAIN.iter().any(|word| module.contains(word))
}

/// Whether transformers puts `model.` before this name when it loads, so that a list misses it.
pub fn is_moved_on_loading(module: &str) -> bool {
    ["language_model.", "vision_tower.", "visual.", "multi_modal_projector."]
        .iter()
        .any(|root| module.starts_with(root))
}

/// Those of the `plain` weights that must be linear layers of the quantized part of the model. A
/// matrix may also be an embedding or a table, so it needs a usual name, or siblings that are `packed`.
/// For routed experts the name is not enough if loaders `may_skip_experts`.
pub fn surely_linear<'a>(
    plain: Vec<(&'a Weight, &str)>,
    packed: impl Iterator<Item = &'a str>,
    may_skip_experts: bool,
) -> Vec<&'a Weight> {
    let in_layers: Vec<_> =
        plain.into_iter().filter_map(|(weight, module)| Some((weight, module, Layer::of(module)?))).collect();
    if in_layers.is_empty() {
        return Vec::new();
    }
    let families: HashSet<String> = packed.filter(|module| !is_later_expert(module)).map(family::family).collect();
    let stacks: HashSet<&str> = families.iter().filter_map(|family| Some(family.split_once(".*")?.0)).collect();
    let is_linear = |(_, module, layer): &(&Weight, &str, Layer)| {
        let has_usual_name = is_projection(module) && !(may_skip_experts && module.contains(".experts."));
        families.contains(&family::family(module)) || has_usual_name && stacks.contains(layer.stack)
    };
    in_layers.into_iter().filter(is_linear).map(|(weight, ..)| weight).collect()
}

/// The first two experts of a layer show its families, and there may be hundreds more.
fn is_later_expert(module: &str) -> bool {
    let parent = path::parent(module);
    parent.ends_with(|c: char| c.is_ascii_digit())
        && parent.rsplit_once("experts.").is_some_and(|(_, number)| number.parse().is_ok_and(|number: u64| number > 1))
}

fn is_projection(module: &str) -> bool {
    let mut segments = module.rsplit('.').filter(|segment| !path::is_number(segment));
    let is_usual = segments.next().is_some_and(|own| PROJECTIONS.contains(&own));
    is_usual && segments.next().is_some_and(|block| BLOCKS.contains(&block))
}

/// A list of excluded modules, read as generously as any loader reads it.
pub struct Exclusions<'a> {
    list: &'a ModuleList<'a>,
    /// Its names of language layers without their roots, which differ between memory and disk.
    tails: HashSet<&'a str>,
    /// Its names that are in no one layer, which vLLM looks for anywhere in a module's name.
    fragments: Vec<&'a str>,
}

impl<'a> Exclusions<'a> {
    pub fn new(list: &'a ModuleList<'a>) -> Self {
        let names = || list.names().map(|name| name.trim_end_matches(".weight").trim_end_matches('.'));
        let of_language = names().filter(|name| !is_left_plain(name));
        Self {
            list,
            tails: of_language.filter_map(|name| Some(Layer::of(name)?.tail)).collect(),
            fragments: names().filter(|name| !name.is_empty() && Layer::of(name).is_none()).collect(),
        }
    }

    pub fn may_take_in(&self, module: &str) -> bool {
        let mut renamed = IN_MEMORY.iter().filter(|(on_disk, _)| module.contains(on_disk));
        self.takes_in(module) || renamed.any(|(on_disk, in_memory)| self.takes_in(&module.replace(on_disk, in_memory)))
    }

    fn takes_in(&self, module: &str) -> bool {
        if self.list.find(module).is_some() || self.fragments.iter().any(|fragment| module.contains(fragment)) {
            return true;
        }
        let Some(Layer { tail, .. }) = Layer::of(module) else { return false };
        let parents = tail.rmatch_indices('.').map(|(dot, _)| &tail[..dot]);
        [tail].into_iter().chain(parents).any(|name| {
            self.tails.contains(name) || ROOTS.iter().any(|root| self.list.find(&[root, name].concat()).is_some())
        })
    }
}
