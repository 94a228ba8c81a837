//! Takes the name of a source's weight apart, and finds the places that it may have in a GGUF file.

use crate::llama_cpp::names;
use crate::name::path;
use crate::source::split_name;

/// Segments at the start of a name that only wrap the model.
#[rustfmt::skip]
const WRAPPERS: [&str; 14] = [
    "model", "language_model", "text_model", "transformer", "backbone", "thinker", "llm", "gpt_neox", "bert",
    "distilbert", "roberta", "ernie", "lfm", "rwkv",
];

/// What the names of the parts that llama.cpp keeps in a file of their own start with, and what they contain.
#[rustfmt::skip]
const TOWER_STARTS: [&str; 15] = [
    "mlp", "vit.", "vpm.", "siglip2.", "conformer.", "merger.", "resampler.", "sound_", "speech_embeddings.", "connector.",
    "aligner.", "vqmodel.", "generation_", "sam_model.", "qwen2_model.",
];
#[rustfmt::skip]
const TOWER_WORDS: [&str; 14] = [
    "visual.", "vision.", "vision_", "audio.", "audio_", "talker.", "token2wav.", "code2wav.", "projector.",
    "pre_mm_projector_norm", "image_newline", "view_seperator", "patch_embed", "patch_merge",
];

/// Where a tensor is in a GGUF file.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Place {
    pub block: Option<Block>,
    pub module: &'static str,
    /// `weight`, `bias` or `scale`.
    pub suffix: &'static str,
    /// Its position in a stack, as an expert has one.
    pub slot: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Block {
    /// `blk`, or for T5 `enc.blk` or `dec.blk`.
    pub stack: &'static str,
    pub number: u64,
}

/// How a source's lists of layers follow one another in the file.
#[derive(Clone, Copy)]
pub struct Numbering {
    /// The layers of the model itself. Those that predict further tokens come after them.
    pub layers: u64,
    /// Nemotron's one such block is two layers in the source.
    pub joins_prediction_layers: bool,
}

pub struct Name<'a> {
    /// Without its wrappers.
    pub path: &'a str,
    /// The likeliest first. Empty if the name is not known.
    pub places: Vec<Place>,
    pub block: Option<Block>,
}

impl<'a> Name<'a> {
    pub fn parse(name: &'a str, numbering: Numbering) -> Self {
        let path = without_wrappers(name);
        let outer = places(path, None, names::outer);
        match split_at_block(path, numbering).filter(|_| outer.is_empty()) {
            Some((block, rest)) => {
                Self { path, places: places(rest, Some(block), names::in_layer), block: Some(block) }
            }
            None => Self { path, places: outer, block: None },
        }
    }

    pub fn is_in_tower(&self) -> bool {
        let owner = self.path.find(".layers.").map_or(self.path, |end| &self.path[..=end]);
        let has_word = TOWER_WORDS.iter().any(|word| owner.contains(word));
        self.block.is_none() && (has_word || TOWER_STARTS.iter().any(|start| owner.starts_with(start)))
    }

    pub fn is_in_prediction_list(&self) -> bool {
        self.path.starts_with("mtp")
    }
}

impl Place {
    /// The same place in another module.
    pub fn of(self, module: &'static str) -> Self {
        Self { module, ..self }
    }

    /// The names that the file may give it. What `is_bare` in the source may stay so.
    pub fn names(self, is_bare: bool) -> impl Iterator<Item = String> {
        let stem = match self.block {
            Some(Block { stack, number }) => format!("{stack}.{number}.{}", self.module),
            None => self.module.to_owned(),
        };
        [format!("{stem}.{}", self.suffix)].into_iter().chain(is_bare.then_some(stem))
    }
}

/// Whether `name` is of a parameter that has no module of its own.
pub fn is_bare(name: &str) -> bool {
    split_suffix(name).is_none()
}

fn without_wrappers(name: &str) -> &str {
    // A model beside another one has its file's name first. The small layers of sentence embeddings go by their folders.
    let name = name.rsplit(':').next().unwrap_or(name);
    let mut path = if name.contains("_Dense/") { name } else { split_name(name).1 };
    while let Some((_, rest)) = path.split_once('.').filter(|(first, _)| WRAPPERS.contains(first)) {
        path = rest;
    }
    path
}

fn split_suffix(name: &str) -> Option<(&str, &'static str)> {
    let (module, last) = name.rsplit_once('.')?;
    match last {
        "weight" | "gamma" => Some((module, "weight")),
        "bias" | "beta" => Some((module, "bias")),
        _ => None,
    }
}

/// The block that `path` is in, and its name within that.
fn split_at_block(path: &str, numbering: Numbering) -> Option<(Block, &str)> {
    let block = |stack, number| Block { stack, number };
    let Some((list, number, rest)) = split_at_number(path) else {
        return path.starts_with("mtp.").then_some((block("blk", numbering.layers), path));
    };
    let block = match list {
        "encoder.block" => block("enc.blk", number),
        "decoder.block" => block("dec.blk", number),
        "mtp.layers" if numbering.joins_prediction_layers => block("blk", numbering.layers),
        // HRM has a list for its slow part, after that for its fast one.
        "mtp.layers" | "mtp" | "H_module.layers" => block("blk", numbering.layers.checked_add(number)?),
        "layers"
        | "h"
        | "blocks"
        | "layer"
        | "encoder.layer"
        | "encoder.layers"
        | "layers.layers"
        | "decoder_layer"
        | "transformer_encoder"
        | "L_module.layers" => block("blk", number),
        _ => return None,
    };
    Some((block, rest))
}

/// What is before the first segment that is a number, that number, and what follows it.
fn split_at_number(path: &str) -> Option<(&str, u64, &str)> {
    let (dot, _) =
        path.match_indices('.').find(|(dot, _)| path[dot + 1..].split('.').next().is_some_and(path::is_number))?;
    let (number, rest) = path[dot + 1..].split_once('.').unwrap_or((&path[dot + 1..], ""));
    Some((&path[..dot], number.parse().ok()?, rest))
}

fn places(name: &str, block: Option<Block>, look_up: fn(&str) -> &'static [&'static str]) -> Vec<Place> {
    let (module, suffix) = split_suffix(name).unwrap_or((name, "weight"));
    let in_stack = || {
        let (list, slot, rest) = split_at_number(module)?;
        Some((look_up(format!("{list}.{rest}").trim_end_matches('.')), Some(slot)))
    };
    let (modules, slot) = match [look_up(name), look_up(module)] {
        [[], []] => in_stack().unwrap_or_default(),
        [[], modules] | [modules, _] => (modules, None),
    };
    let place = |&module: &&'static str| match module.rsplit_once('.') {
        Some((module, suffix @ ("weight" | "bias" | "scale"))) => Place { block, module, suffix, slot },
        _ => Place { block, module, suffix, slot },
    };
    modules.iter().map(place).collect()
}
