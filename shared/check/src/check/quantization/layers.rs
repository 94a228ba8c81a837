//! What a module's name tells: whether it is a linear layer, and what a config may call it.

use foldhash::HashSet;

use crate::name::layouts::{IN_MEMORY, LANGUAGE_ROOTS};
use crate::name::{Block, Expert, Kind, Module, Role, Tower, family, path, words};
use crate::quant::{ModuleList, Weight};

/// The name of a module from the last segment of its list of layers on, such as `layers.3.mlp.up_proj`.
fn from_layers_on(module: &str) -> Option<&str> {
    let list = path::split_at_layer(module)?.list;
    Some(&module[list.len() - path::last_segment(list).len()..])
}

pub fn is_plain_matrix(weight: &Weight) -> bool {
    let is_wide_float = matches!(&*weight.format, "BF16" | "F16" | "F32");
    is_wide_float && matches!(weight.shape[..], [(2..), (2..)]) && weight.role.kind == Kind::Weight
}

/// Loaders leave routers, and towers for other media, plain without being told.
pub fn is_left_plain(role: Role) -> bool {
    role.module == Module::Router || matches!(role.tower, Tower::Vision | Tower::Audio)
}

/// Those of the `plain` weights that must be linear layers of the quantized part of the model. A
/// matrix may also be an embedding or a table, so it needs a usual name, or siblings that are `packed`.
/// For routed experts the name is not enough if loaders `may_skip_experts`. Each weight comes with its module.
pub fn surely_linear<'a>(
    plain: Vec<(&'a Weight, &str)>,
    packed: impl Iterator<Item = (&'a Weight, &'a str)>,
    may_skip_experts: bool,
) -> Vec<&'a Weight> {
    if plain.iter().all(|(weight, _)| weight.role.layer.is_none()) {
        return Vec::new();
    }
    // The first two experts of a layer show its families, and there may be hundreds more.
    let telling = packed.filter(|(weight, _)| !matches!(weight.role.expert, Expert::One(2..)));
    let families: HashSet<String> = telling.map(|(_, module)| family::family(module)).collect();
    let lists: HashSet<&str> = families.iter().filter_map(|family| Some(family.split_once(".*")?.0)).collect();
    let is_linear = |(weight, module): &(&Weight, &str)| {
        let Some(layer) = path::split_at_layer(module).filter(|_| !words::may_be_router(module)) else { return false };
        let role = weight.role;
        let is_in_block = matches!(role.block, Block::Attention | Block::FeedForward) && role.module.is_known_part();
        let has_usual_name = is_in_block && !(may_skip_experts && role.is_routed_expert());
        families.contains(&family::family(module)) || has_usual_name && lists.contains(layer.list)
    };
    plain.into_iter().filter(is_linear).map(|(weight, _)| weight).collect()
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
        let of_language = names().filter(|name| !is_left_plain(Role::from_name(name)));
        Self {
            list,
            tails: of_language.filter_map(from_layers_on).collect(),
            fragments: names().filter(|name| !name.is_empty() && path::split_at_layer(name).is_none()).collect(),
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
        let Some(tail) = from_layers_on(module) else { return false };
        let parents = tail.rmatch_indices('.').map(|(dot, _)| &tail[..dot]);
        [tail].into_iter().chain(parents).any(|name| {
            self.tails.contains(name)
                || LANGUAGE_ROOTS.iter().any(|root| self.list.find(&[root, name].concat()).is_some())
        })
    }
}
