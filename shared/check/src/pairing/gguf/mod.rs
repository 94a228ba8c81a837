//! One side is a GGUF file, and the other has the names and layout of Transformers.

mod converter;
mod name;
mod rwkv;
mod sources;
mod split;
mod transform;

use foldhash::HashMap;

use self::converter::Converter;
use self::name::Place;
use self::sources::{Fate, Sources};
pub use self::transform::unused_positions;
use super::{Match, Pair, Pairing};
use crate::format::Format;
use crate::ids::{Side, TensorId};
use crate::llama_cpp::{Architecture, Trait, rope};
use crate::model::{ModelConfig, ModelPart, TensorRef};
use crate::verdict::{Code, Finding};

/// Why a tensor of the file has no pair. It is held against the source's config instead.
pub const COMPUTED: &str = "the converter computes it from the config";

pub fn apply(pairing: &mut Pairing) {
    let [base, other] = Side::BOTH.map(|side| is_gguf(pairing, side));
    if base == other {
        return;
    }
    let gguf_side = if base { Side::Base } else { Side::Other };
    let models = pairing.checkpoint(gguf_side).models();
    let text_model = models.iter().find(|model| model.config.is_some_and(|config| not_followed(config).is_none()));
    let has_other_file = set_aside_other_files(pairing, gguf_side, &models, text_model);
    match text_model.and_then(|model| Some((model, model.config?))) {
        Some((model, file)) => pair_model(pairing, gguf_side, model, file, has_other_file),
        None if has_other_file => {
            doubt_all(pairing, gguf_side.opposite(), "what the GGUF file holds of it is not compared")
        }
        None => {}
    }
}

/// Whether all that can be read of `side` is GGUF.
fn is_gguf(pairing: &Pairing, side: Side) -> bool {
    let formats: Vec<Format> = pairing.checkpoint(side).models().iter().filter_map(ModelPart::format).collect();
    !formats.is_empty() && formats.iter().all(|format| *format == Format::Gguf)
}

/// Why the weights of this GGUF file are not held against a source, if they are not.
pub fn not_followed(file: &ModelConfig) -> Option<&'static str> {
    if file.is_adapter {
        Some("a LoRA in GGUF is not compared with its source")
    } else if file.architecture.as_deref() == Some("clip") {
        Some("the file of a vision or audio tower (mmproj) is not compared with its source")
    } else {
        None
    }
}

/// Returns whether there was any.
fn set_aside_other_files(
    pairing: &mut Pairing,
    side: Side,
    models: &[ModelPart],
    text_model: Option<&ModelPart>,
) -> bool {
    let mut has_any = false;
    for model in models.iter().filter(|model| text_model.is_none_or(|text| text.weights != model.weights)) {
        let Some(config) = model.config else { continue };
        let why = not_followed(config).unwrap_or("it is in a further GGUF file, which has to be given by itself");
        pairing.findings.push(Finding::not_checked(why).about(&config.file));
        for index in model.weights.clone() {
            has_any |= pairing.add(Pair::Unsure(pairing.checkpoint(side).tensor(side, index), why.to_owned()));
        }
    }
    has_any
}

fn pair_model<'a>(
    pairing: &mut Pairing<'a>,
    side: Side,
    model: &ModelPart,
    file: &'a ModelConfig,
    has_other_file: bool,
) {
    let mut targets = pairing.unpaired(side);
    targets.retain(|target| model.weights.contains(&target.id.index));
    let by_name = targets.iter().map(|&target| (&target.name()[model.prefix.len()..], target)).collect();
    let sources = Sources::new(pairing.unpaired(side.opposite()), file);
    let main = sources.main_weight();
    let converter = Converter {
        architecture: Architecture::of(file),
        file,
        source: main.and_then(|tensor| tensor.config()),
        tokenizer: main.and_then(|tensor| tensor.checkpoint.tokenizer(tensor.model()).get()),
        sources: sources.by_place(),
        targets: by_name,
    };
    let fates = sources.follow(&converter);
    // Under names that are not GGUF's own, the two sides are for other rules.
    if !fates.iter().any(|(_, fate)| matches!(fate, Fate::Converted(_))) {
        return;
    }
    pairing.findings.extend(doubt_about_architecture(&converter));
    pairing.findings.extend(sources.losses(&converter, &fates));

    let mut converted = Vec::new();
    let mut rest = Vec::new();
    for (source, fate) in fates {
        if let Fate::Converted(matches) = fate { converted.push(matches) } else { rest.push((source, fate)) }
    }
    let placed: Vec<TensorRef> = converted.iter().map(|matches| matches[0].operand(side.opposite()).tensor).collect();
    for matches in group(converted, side) {
        add_group(pairing, matches, side);
    }
    for (name, &target) in &converter.targets {
        let is_head_norm = name.ends_with("attn_q_norm.weight") || name.ends_with("attn_k_norm.weight");
        if rope::TENSORS.contains(name) || is_head_norm && converter.architecture.has(Trait::WritesHeadNorms) {
            pairing.add(Pair::Excluded(target, COMPUTED.to_owned()));
        }
    }
    super::unused_buffers::apply(pairing);
    super::unreadable::apply(pairing);
    // A stack that has no room for some of its parts, or that they do not fill, is not a conversion of them.
    rest.extend(placed.into_iter().map(|source| (source, Fate::Lost)));
    settle_the_rest(pairing, rest, &converter, has_other_file);
}

fn doubt_about_architecture(converter: &Converter) -> Option<Finding> {
    let name = crate::human::clip(converter.file.architecture.as_deref().unwrap_or_default(), 60);
    if converter.architecture.name.is_none() {
        return Some(Finding::not_checked(format!(
            "what the converter does for the architecture {name:?} is not known, so weights are paired by their usual \
             names, and q, k and the norms are not proved"
        )));
    }
    let rival = converter.architecture.rival_for(converter.source?)?;
    let message = format!("the file has the architecture {name:?}, where the source's model type is {rival}");
    Some(Finding::warning(Code::NotChecked, format!("{message}, so other code runs the weights")))
}

/// Gathers the matches of all source weights that share a GGUF tensor, as a layer's experts do.
fn group<'a>(by_source: Vec<Vec<Match<'a>>>, gguf_side: Side) -> Vec<Vec<Match<'a>>> {
    let mut groups: Vec<Vec<Match>> = Vec::new();
    let mut group_of_target: HashMap<TensorId, usize> = HashMap::default();
    for matches in by_source {
        let position = *group_of_target.entry(matches[0].operand(gguf_side).tensor.id).or_insert(groups.len());
        if position == groups.len() {
            groups.push(Vec::new());
        }
        groups[position].extend(matches);
    }
    groups
}

fn add_group<'a>(pairing: &mut Pairing<'a>, mut matches: Vec<Match<'a>>, gguf_side: Side) {
    let first = matches[0].clone();
    let is_of_one_source = matches
        .iter()
        .all(|both| both.operand(gguf_side.opposite()).tensor.id == first.operand(gguf_side.opposite()).tensor.id);
    let fits = |both: &Match| both.base.shape() == both.other.shape() && both.operand(gguf_side).share() > 0.0;
    if matches.len() == 1 && first.operand(gguf_side).share() == 1.0 {
        pairing.add(Pair::Matched(first));
    } else if is_of_one_source && !matches.iter().all(fits) && first.base.tensor.shape != first.other.tensor.shape {
        pairing.add(Pair::Matched(Match { doubt: first.doubt, ..Match::new(first.base.tensor, first.other.tensor) }));
    } else {
        // An expert past the last is missing, and the others may still fill their stack.
        matches.retain(|both| fits(both) || both.base.tensor.parameters.is_none());
        if !matches.is_empty() {
            pairing.add(Pair::Group { matches, doubt: None });
        }
    }
}

fn settle_the_rest<'a>(
    pairing: &mut Pairing<'a>,
    rest: Vec<(TensorRef<'a>, Fate<'a>)>,
    converter: &Converter<'a>,
    has_other_file: bool,
) {
    let is_listed = converter.architecture.name.is_some();
    let mut has_unknown = !is_listed;
    let unknown = || "what the converter makes of it is not known".to_owned();
    for (source, fate) in rest {
        let pair = match fate {
            Fate::Repeats(twin) => Pair::Tied { copy: source, twin, doubt: None },
            Fate::InTower if has_other_file => {
                Pair::Unsure(source, "the file of its tower is not compared with it".to_owned())
            }
            Fate::InTower => {
                Pair::Excluded(source, "the converter leaves vision and audio to a file of their own".to_owned())
            }
            Fate::Dropped(why) => Pair::Excluded(source, why.to_owned()),
            Fate::Unsure(why) => Pair::Unsure(source, why.to_owned()),
            Fate::Lost if is_listed => Pair::Lone(source),
            Fate::Lost | Fate::Unknown | Fate::Converted(_) => Pair::Unsure(source, unknown()),
        };
        let is_unsure = matches!(pair, Pair::Unsure(..));
        has_unknown |= pairing.add(pair) && is_unsure;
    }
    // A head that the source ties is for a later rule.
    let head = converter.target(Place { block: None, module: "output", suffix: "weight", slot: None });
    for &target in converter.targets.values().filter(|target| head.is_none_or(|head| head.id != target.id)) {
        let why = "what the converter made it from is not known";
        pairing.add(if has_unknown { Pair::Unsure(target, why.to_owned()) } else { Pair::Lone(target) });
    }
}

fn doubt_all(pairing: &mut Pairing, side: Side, why: &str) {
    for tensor in pairing.unpaired(side) {
        pairing.add(Pair::Unsure(tensor, why.to_owned()));
    }
}
