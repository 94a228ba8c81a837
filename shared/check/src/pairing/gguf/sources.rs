//! What becomes of each weight of a source: a place in the file, or a reason why it has none.

use foldhash::{HashMap, HashSet};

use super::converter::Converter;
use super::name::{Name, Numbering, Place};
use super::rwkv;
use crate::llama_cpp::Trait;
use crate::model::config::is_in_use;
use crate::model::config::setting::LAYERS;
use crate::model::{ModelConfig, TensorRef};
use crate::pairing::{Doubt, Match};
use crate::verdict::{Code, Finding};

const PREDICTION: &str = "the file leaves out the layers that predict further tokens";
const ONLY_PREDICTION: &str = "the file holds only the layers that predict further tokens";
const UNUSED: &str = "llama.cpp has no use for it";
const UNPROVED: &str = "the converter changes it by a rule that is not followed here";

pub enum Fate<'a> {
    Converted(Vec<Match<'a>>),
    /// The file has one tensor for this weight and its twin.
    Repeats(TensorRef<'a>),
    InTower,
    /// The converter leaves it out, for this reason.
    Dropped(&'static str),
    Unsure(&'static str),
    /// Its name is not known.
    Unknown,
    /// It has a place in GGUF, where the file has nothing.
    Lost,
}

pub struct Sources<'a> {
    /// Those with fewer possible places come first, so that they take theirs before any other can.
    all: Vec<(TensorRef<'a>, Name<'a>)>,
    /// Where the blocks that predict further tokens begin.
    first_prediction: u64,
}

impl<'a> Sources<'a> {
    pub fn new(tensors: Vec<TensorRef<'a>>, file: &ModelConfig) -> Self {
        let joins_prediction_layers = file.architecture.as_deref() == Some("nemotron_h_moe");
        let parse = |layers: u64| -> Vec<_> {
            let numbering = Numbering { layers, joins_prediction_layers };
            tensors.iter().map(|&tensor| (tensor, Name::parse(tensor.name(), numbering))).collect()
        };
        // The count is needed only for the names of further lists, which are left out of it.
        let layers = Self { all: parse(u64::MAX / 2), first_prediction: u64::MAX / 2 }.count_layers();
        let mut all = parse(layers);
        all.sort_by_key(|(_, name)| name.places.len());
        let is_recurrent = all.iter().any(|(_, name)| name.path.starts_with("H_module."));
        Self { all, first_prediction: if is_recurrent { u64::MAX } else { layers } }
    }

    /// By the source alone: its config, or else its first layer that joins a token with a hidden state.
    fn count_layers(&self) -> u64 {
        let in_main_list = || {
            self.all
                .iter()
                .filter_map(|(_, name)| Some((name, name.block?.number)))
                .filter(|(_, it)| *it < self.first_prediction)
        };
        let stored = in_main_list().map(|(_, number)| number + 1).max().unwrap_or(0);
        let predicts =
            |(name, _): &(&Name, u64)| name.places.first().is_some_and(|place| place.module == "nextn.eh_proj");
        let Some(first_predicting) = in_main_list().filter(predicts).map(|(_, number)| number).min() else {
            return stored;
        };
        let stated = self.main_weight().and_then(|tensor| tensor.config()?.main().number(&LAYERS));
        stated.map_or(first_predicting, |layers| layers.value.max(first_predicting))
    }

    /// One of the language model, which a folder may have small models beside.
    pub fn main_weight(&self) -> Option<TensorRef<'a>> {
        let known = || self.all.iter().filter(|(_, name)| !name.places.is_empty());
        known().find(|(_, name)| name.block.is_some()).or(known().next()).map(|(tensor, _)| *tensor)
    }

    pub fn by_place(&self) -> HashMap<Place, TensorRef<'a>> {
        let first_places = self.all.iter().filter_map(|(tensor, name)| Some((*name.places.first()?, *tensor)));
        first_places.filter(|(place, _)| place.slot.is_none()).collect()
    }

    pub fn follow(&self, converter: &Converter<'a>) -> Vec<(TensorRef<'a>, Fate<'a>)> {
        let block_of = |name: &&str| name.strip_prefix("blk.")?.split('.').next()?.parse::<u64>().ok();
        let blocks: HashSet<u64> = converter.targets.keys().filter_map(block_of).collect();
        let has_prediction = blocks.iter().any(|&block| block >= self.first_prediction);
        let has_only_prediction = has_prediction && blocks.iter().all(|&block| block >= self.first_prediction);

        let mut taken: HashMap<Place, TensorRef> = HashMap::default();
        let mut fate_of = |source: TensorRef<'a>, name: &Name| {
            if name.places.iter().copied().any(rwkv::is_idle) {
                return Fate::Dropped(UNUSED);
            }
            for &place in &name.places {
                // RWKV's factors share a place, and get their slots later.
                let is_free = !taken.contains_key(&place) || place.module == "time_mix_lerp_fused";
                if let Some(matches) = is_free.then(|| converter.convert(source, place)).flatten() {
                    taken.insert(place, source);
                    return with_doubts(converter, source, place, matches);
                }
            }
            let is_prediction =
                name.is_in_prediction_list() || name.block.is_some_and(|it| it.number >= self.first_prediction);
            match name.places.first() {
                _ if is_prediction && !has_prediction => Fate::Dropped(PREDICTION),
                _ if !is_prediction && has_only_prediction => Fate::Unsure(ONLY_PREDICTION),
                _ if is_dropped(converter, name) => Fate::Dropped(UNUSED),
                _ if is_unproved(converter, source) => Fate::Unsure(UNPROVED),
                None if name.is_in_tower() => Fate::InTower,
                None => Fate::Unknown,
                Some(&place) => without_place(converter, source, place, &taken),
            }
        };
        self.all.iter().map(|(source, name)| (*source, fate_of(*source, name))).collect()
    }

    /// What the converter drops on purpose, though the model's output depends on it.
    pub fn losses(&self, converter: &Converter, fates: &[(TensorRef, Fate)]) -> Option<Finding> {
        let drops_pooler =
            fates.iter().any(|(it, fate)| it.name().contains("pooler.") && matches!(fate, Fate::Dropped(_)));
        let is_classifier = converter.source?.architecture.as_deref() == Some("BertForSequenceClassification");
        let message = "the converter drops the pooler, through which this classifier reads, so its scores change";
        (drops_pooler && is_classifier).then(|| Finding::warning(Code::ConversionMismatch, message))
    }
}

/// The fate of a weight whose `place` the file does not have, or has given to another.
fn without_place<'a>(
    converter: &Converter<'a>,
    source: TensorRef<'a>,
    place: Place,
    taken: &HashMap<Place, TensorRef<'a>>,
) -> Fate<'a> {
    let twin = match place.module {
        "token_embd" => taken.get(&place),
        "output" => converter.sources.get(&place.of("token_embd")),
        _ => None,
    };
    let is_tied = source.tie() == crate::model::Tie::Tied;
    match twin.filter(|twin| twin.shape == source.shape) {
        _ if place.block.is_none() && converter.is_reranker() && converter.tokenizer.is_none() && !is_tied => {
            Fate::Unsure("without the source's tokenizer, its rows for yes and no are not known")
        }
        Some(&twin) => Fate::Repeats(twin),
        // A layer that routes each token by its id alone has no use for a bias.
        None if place.suffix == "bias"
            && converter.target(Place { suffix: "weight", ..place.of("ffn_gate_tid2eid") }).is_some() =>
        {
            Fate::Dropped(UNUSED)
        }
        None => Fate::Lost,
    }
}

fn with_doubts<'a>(converter: &Converter, source: TensorRef, place: Place, mut matches: Vec<Match<'a>>) -> Fate<'a> {
    let is_cut = place.module == "token_embd" && matches[0].base.share() * matches[0].other.share() < 1.0;
    let needs_config = converter
        .architecture
        .traits()
        .any(|own| matches!(own, Trait::Multiplies(module, _) if *module == place.module));
    let is_often_changed = matches!(place.module, "attn_q" | "attn_k" | "attn_qkv") || place.module.contains("norm");
    let doubt = match converter.architecture.name {
        None if is_often_changed => Some(Doubt::UnknownTransform),
        None => Some(Doubt::UnknownConverter),
        Some(_) if is_unproved(converter, source) || needs_config && converter.source.is_none() => {
            Some(Doubt::UnknownTransform)
        }
        Some(_) if is_cut && converter.rows_in_use().is_none() => Some(Doubt::UnknownCut),
        Some(_) => None,
    };
    matches.iter_mut().for_each(|both| both.doubt = doubt);
    Fate::Converted(matches)
}

fn is_dropped(converter: &Converter, name: &Name) -> bool {
    let fits = |own: &Trait| matches!(own, Trait::Drops(parts) if parts.iter().any(|part| name.path.contains(part)));
    converter.architecture.traits().any(fits)
}

fn is_unproved(converter: &Converter, source: TensorRef) -> bool {
    let class = converter.source.and_then(|config| config.architecture.as_deref()).unwrap_or_default();
    let uses = |key: &str| converter.source.and_then(|config| config.value(key)).is_some_and(is_in_use);
    converter.architecture.traits().any(|own| match own {
        Trait::Unproved(part) => source.name().contains(part),
        Trait::UnprovedIf(key, part) => source.name().contains(part) && uses(key),
        Trait::UnprovedIn(family, part) => source.name().contains(part) && class.contains(family),
        _ => false,
    })
}
