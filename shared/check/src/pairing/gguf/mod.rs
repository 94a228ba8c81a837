//! One side is a GGUF file, and the other has the names and layout of Transformers.

mod architectures;
mod converter;
mod names;

use foldhash::HashMap;

use self::converter::Converter;
use self::names::Name;
use super::{Doubt, Match, Pair, Pairing};
use crate::format::Format;
use crate::ids::{Side, TensorId};
use crate::model::config::setting::{HEADS, KEY_VALUE_HEADS, LAYERS, Setting};
use crate::model::{Checkpoint, ModelConfig, TensorRef};
use crate::name::Tower;
use crate::verdict::{Code, Finding};

/// Whether the converter computes the tensor of this name from the config.
pub fn is_computed_by_converter(name: &str) -> bool {
    matches!(name, "rope_freqs.weight" | "rope_factors_long.weight" | "rope_factors_short.weight")
}

/// Whether it is known what the converter does for the architecture of this GGUF file.
pub fn is_known_architecture(config: &ModelConfig) -> bool {
    known_architecture(config).is_some()
}

fn known_architecture(config: &ModelConfig) -> Option<&'static architectures::Architecture> {
    let name = config.architecture.as_deref()?;
    architectures::KNOWN.iter().find(|known| known.names.contains(&name))
}

pub fn apply(pairing: &mut Pairing) {
    let [base, other] = Side::BOTH.map(|side| gguf_config(pairing.checkpoint(side)));
    let (gguf_side, config) = match (base, other) {
        (Some(config), None) => (Side::Base, config),
        (None, Some(config)) => (Side::Other, config),
        _ => return,
    };
    let name = config.architecture.as_deref().unwrap_or_default();
    let number = |setting: &Setting| Some(config.main().number(setting)?.value);
    let known = known_architecture(config);

    let (mut sources, targets) = (pairing.unpaired(gguf_side.opposite()), pairing.unpaired(gguf_side));
    let converter = Converter {
        architecture: known.unwrap_or(&architectures::PLAIN),
        query_heads: number(&HEADS),
        key_heads: number(&KEY_VALUE_HEADS),
        sources: sources.iter().map(|&tensor| (tensor.name(), tensor)).collect(),
        targets: targets.iter().map(|&tensor| (tensor.name(), tensor)).collect(),
    };
    let is_in_tower = |source: &mut TensorRef| names::is_in_tower(source.name());
    let towers: Vec<TensorRef> = sources.extract_if(.., is_in_tower).collect();
    // A list of prediction layers counts from zero again, so its numbers are not those of the blocks.
    let of_main_model = sources.iter().filter(|source| source.role.tower != Tower::Prediction);
    let mut groups = group(of_main_model.filter_map(|&source| converter.convert(source)), gguf_side);
    if groups.is_empty() {
        return;
    }
    for both in groups.iter_mut().flatten() {
        both.doubt = known.is_none().then_some(Doubt::UnknownConverter);
    }
    groups.into_iter().for_each(|matches| add_group(pairing, matches, gguf_side));

    for tensor in towers {
        pairing.add(Pair::Excluded(tensor, "the converter leaves vision and audio to a file of their own".to_owned()));
    }
    for &target in targets.iter().filter(|target| is_computed_by_converter(target.name())) {
        pairing.add(Pair::Excluded(target, "the converter computes it from the config".to_owned()));
    }
    let first_dropped = number(&LAYERS).filter(|_| converter.architecture.drops_prediction_layers);
    let is_dropped = |source: &&TensorRef| {
        Name::parse(source.name()).layer.zip(first_dropped).is_some_and(|(layer, first)| layer >= first)
    };
    for &source in sources.iter().filter(is_dropped) {
        pairing.add(Pair::Excluded(source, "the converter drops the layers that predict further tokens".to_owned()));
    }
    super::unused_buffers::apply(pairing);
    if known.is_none() {
        return doubt_the_rest(pairing, name);
    }
    // Both layouts are understood here, so a weight of a layer that has a name in GGUF and no partner is lost.
    super::unreadable::apply(pairing);
    for &source in sources.iter().filter(|source| converter.has_place_in_layer(source.name())) {
        pairing.add(Pair::Lone(source));
    }
}

/// The metadata of `checkpoint`, if all that can be read of it is GGUF.
fn gguf_config(checkpoint: &Checkpoint) -> Option<&ModelConfig> {
    let models = checkpoint.models();
    let mut readable = models.iter().filter(|model| model.is_readable());
    let is_gguf = readable.clone().all(|model| model.format() == Some(Format::Gguf));
    readable.next().filter(|_| is_gguf)?.config
}

/// Gathers the matches of all source weights that share a GGUF tensor, as a layer's experts do.
fn group<'a>(by_source: impl Iterator<Item = Vec<Match<'a>>>, gguf_side: Side) -> Vec<Vec<Match<'a>>> {
    let mut groups: Vec<Vec<Match>> = Vec::new();
    let mut group_of_target: HashMap<TensorId, usize> = HashMap::default();
    for matches in by_source {
        // A part that its stack has no room for, such as an expert past the last, is missing.
        let is_part = |both: &Match| !both.operand(gguf_side).steps.is_empty();
        if matches.iter().any(|both| is_part(both) && both.base.shape() != both.other.shape()) {
            continue;
        }
        let Some(first) = matches.first() else { continue };
        let position = *group_of_target.entry(first.operand(gguf_side).tensor.id).or_insert(groups.len());
        if position == groups.len() {
            groups.push(Vec::new());
        }
        groups[position].extend(matches);
    }
    groups
}

fn add_group<'a>(pairing: &mut Pairing<'a>, mut matches: Vec<Match<'a>>, gguf_side: Side) {
    match &matches[..] {
        [only] if only.operand(gguf_side).steps.is_empty() => pairing.add(Pair::Matched(matches.remove(0))),
        _ => pairing.add(Pair::Group { matches, doubt: None }),
    };
}

/// With an unknown architecture, a weight that found no partner may only have a name that is not known.
fn doubt_the_rest(pairing: &mut Pairing, architecture: &str) {
    let message =
        format!("the converter for {architecture:?} is not known, so weights are paired by the usual names alone");
    pairing.findings.push(Finding::note(Code::Renamed, message));
    for tensor in Side::BOTH.map(|side| pairing.unpaired(side)).concat() {
        if !tensor.role.is_head() {
            pairing
                .add(Pair::Unsure(tensor, format!("what the converter for {architecture:?} makes of it is not known")));
        }
    }
}
