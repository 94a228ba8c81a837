//! The number of layers that each part of a config states, against the stack of layers that it describes.
//!
//! A config does not name its tensors, so counts and stacks are paired by what their names share.
//! Those that agree are paired first. A count that is left over is then wrong only if a stack that
//! fits it in every other way is left over too.

use std::cmp::Reverse;

use super::mismatch::mismatch;
use super::stacks::{Member, Stack, Tensors};
use crate::human;
use crate::model::ModelConfig;
use crate::model::config::setting::{
    DECODER_LAYERS, ENCODER_LAYERS, HIDDEN_SIZE, LAYERS, PREDICTION_LAYERS, TOWER_WIDTH, VOCABULARY,
};
use crate::model::config::{Part, Stated};
use crate::name::layouts::DIFFUSERS_LAYERS;
use crate::name::words::{self, Half};
use crate::name::{self, Tower, path};
use crate::verdict::{Code, Finding};

/// Lists with an entry for each layer, which some configs have in place of a count.
const LAYER_LISTS: [&str; 2] = ["layers_block_type", "layer_types"];

/// A stack of layers, with the part of the config that describes it.
pub struct Described<'a> {
    pub part: &'a Part,
    pub stack: &'a Stack<'a>,
    /// Those from this number on are prediction layers.
    count: u64,
}

impl<'a> Described<'a> {
    pub fn layers(&self) -> impl Iterator<Item = (u64, &'a Tensors<'a>)> + Clone + use<'a> {
        self.stack.items.range(..self.count).map(|(number, layer)| (*number, layer))
    }
}

/// One part's number of layers.
struct Count<'a> {
    part: &'a Part,
    stated: Stated,
    is_main: bool,
    /// The layers that must be there, and the prediction layers that may follow them.
    required: u64,
    optional: u64,
    place: Place,
}

/// Where in a model a name says that something is.
struct Place {
    words: Vec<String>,
    tower: Tower,
    half: Option<Half>,
}

/// The stacks that `config` describes, and what is wrong with their lengths.
pub fn pair_with_config<'a>(config: &'a ModelConfig, tensors: &'a Tensors) -> (Vec<Described<'a>>, Vec<Finding>) {
    let mut counts = counts(config);
    if counts.is_empty() {
        return (Vec::new(), vec![not_understood(config, "it states no number of layers under a known name")]);
    }
    let mut stacks: Vec<&Stack> = tensors.stacks.iter().collect();
    let agreeing = take_pairs(&mut counts, &mut stacks, &|count, stack| count.agrees_with(stack));
    let differing = take_pairs(&mut counts, &mut stacks, &|count, stack| count.must_describe(config, tensors, stack));

    let mut findings: Vec<Finding> = differing.iter().map(|(count, stack)| count.mismatch(config, stack)).collect();
    findings.extend(agreeing.iter().filter_map(|(count, stack)| count.lost_prediction_layers(config, tensors, stack)));
    findings.extend(counts.iter().map(|count| count.unpaired(config, tensors, &stacks)));

    let pairs = agreeing.into_iter().chain(differing);
    (pairs.map(|(count, stack)| Described { part: count.part, stack, count: count.required }).collect(), findings)
}

fn not_understood(config: &ModelConfig, why: &str) -> Finding {
    Finding::note(Code::NotChecked, format!("the layers are not compared with {}: {why}", config.name()))
}

fn counts<'a>(config: &'a ModelConfig) -> Vec<Count<'a>> {
    let mut counts = Vec::new();
    for part in &config.parts {
        // Some configs repeat their language model's settings at the top.
        let is_copy = part.path.is_empty() && !config.is_main(part) && config.main().number(&LAYERS).is_some();
        if is_copy {
            continue;
        }
        let decoder = part.number(&DECODER_LAYERS);
        let whole =
            part.number(&LAYERS).filter(|whole| decoder.as_ref().is_none_or(|decoder| decoder.key != whole.key));
        let first = part.number(&ENCODER_LAYERS).or(whole).or_else(|| listed_layers(part));
        // T5 calls the layers of its encoder just `num_layers`.
        let first_half = decoder.as_ref().map(|_| Half::Encoder);
        counts.extend(first.map(|stated| Count::new(config, part, stated, first_half)));
        counts.extend(decoder.map(|stated| Count::new(config, part, stated, Some(Half::Decoder))));
    }
    // Beside a vision or audio tower, the main part is a language model even if no name says so.
    if counts.iter().any(|count| count.place.is_of_other_medium()) {
        for count in counts.iter_mut().filter(|count| count.is_main && count.place.tower == Tower::Unknown) {
            count.place.tower = Tower::Text;
        }
    }
    counts
}

fn listed_layers(part: &Part) -> Option<Stated> {
    let length = |key: &str| Some((part.settings[key].as_array()?.len() as u64, part.full_key(key)));
    let (value, key) = LAYER_LISTS.into_iter().find_map(length).filter(|(length, _)| *length > 1)?;
    Some(Stated { key: format!("the length of {key}"), value })
}

/// Takes out the counts and stacks that `fit`, pairing first those whose names have most in common.
fn take_pairs<'a>(
    counts: &mut Vec<Count<'a>>,
    stacks: &mut Vec<&'a Stack<'a>>,
    fit: &dyn Fn(&Count, &Stack) -> bool,
) -> Vec<(Count<'a>, &'a Stack<'a>)> {
    /// No model has more lists than this, and the search is cubic.
    const MOST: usize = 64;
    let mut pairs = Vec::new();
    loop {
        let mut candidates = Vec::new();
        for (s, stack) in stacks.iter().enumerate().take(MOST) {
            let place = Place::from_path(stack.name);
            for (c, count) in counts.iter().enumerate().take(MOST) {
                if let Some(likeness) = count.place.likeness(&place).filter(|_| fit(count, stack)) {
                    candidates.push((c, s, (likeness, count.is_main, stack.bytes())));
                }
            }
        }
        let Some((c, s, _)) = candidates.into_iter().min_by_key(|(.., rank)| Reverse(*rank)) else { return pairs };
        pairs.push((counts.remove(c), stacks.remove(s)));
    }
}

impl Place {
    fn from_path(path: &str) -> Self {
        let telling = words::words(path).filter(|word| !matches!(*word, "config" | "model"));
        let words = telling.map(str::to_ascii_lowercase).collect();
        Self { words, tower: name::tower_of(path), half: words::half_of(path) }
    }

    fn is_of_other_medium(&self) -> bool {
        matches!(self.tower, Tower::Vision | Tower::Audio)
    }

    /// How much two names have in common, or `None` if they are of different parts.
    fn likeness(&self, other: &Self) -> Option<usize> {
        let are_towers_known = self.tower != Tower::Unknown && other.tower != Tower::Unknown;
        let same_tower = are_towers_known.then_some(self.tower == other.tower);
        let same_half = self.half.zip(other.half).map(|(own, other)| own == other);
        if same_tower == Some(false) || same_half == Some(false) {
            return None;
        }
        let shared_words = self.words.iter().filter(|word| other.words.contains(word)).count();
        Some(shared_words + usize::from(same_tower.is_some()) + usize::from(same_half.is_some()))
    }
}

fn is_prediction_layer(layer: &Tensors) -> bool {
    layer.own.iter().any(predicts_tokens)
}

fn predicts_tokens(member: &Member) -> bool {
    member.weight.role.tower == Tower::Prediction
}

impl<'a> Count<'a> {
    fn new(config: &ModelConfig, part: &'a Part, stated: Stated, half: Option<Half>) -> Self {
        let optional = part.number(&PREDICTION_LAYERS).map_or(0, |stated| stated.value);
        // GGUF counts its prediction layers among its blocks.
        let required = if config.is_gguf { stated.value.saturating_sub(optional) } else { stated.value };
        let place = Place::from_path(if config.is_gguf { "" } else { &part.path });
        let place = Place { half: half.or(place.half), ..place };
        Self { part, stated, is_main: config.is_main(part), required, optional, place }
    }

    /// The layers of `stack` that no loader would use.
    fn surplus(&self, stack: &Stack) -> u64 {
        let beyond = stack.items.range(self.required.saturating_add(self.optional)..);
        beyond.filter(|(_, layer)| !is_prediction_layer(layer)).count() as u64
    }

    fn agrees_with(&self, stack: &Stack) -> bool {
        let last = stack.items.keys().next_back().copied();
        let is_whole = stack.missing_below(self.required).is_none() && self.surplus(stack) == 0;
        let counts_from_one =
            stack.len() == self.required && last == Some(self.required) && !stack.items.contains_key(&0);
        // Such a model's layer may be nothing but its residual connection.
        let may_have_gaps = self.part.overrides_layers() && last.is_some_and(|last| last + 1 == self.required);
        is_whole || counts_from_one || may_have_gaps && words::holds_layers(stack.name)
    }

    /// Whether `stack`, though its length differs, can only be the one that this count is of.
    fn must_describe(&self, config: &ModelConfig, model: &Tensors, stack: &Stack) -> bool {
        if !words::holds_layers(stack.name) || self.explains_length_of(stack) {
            return false;
        }
        if self.is_main && self.part.number(&VOCABULARY).is_some() {
            return true;
        }
        // Outside language models, a count is often of stages, or of the layers of a small head.
        let is_short = stack.len() < self.required;
        let widths = self.part.values_of(&HIDDEN_SIZE).chain(self.part.values_of(&TOWER_WIDTH));
        let mut widths = widths.filter_map(|(_, width)| width.as_u64());
        let has_width = widths.any(|width| stack.any(&|member| member.weight.shape.contains(&width)));
        let has_attention = stack.any(&|member| words::may_be_attention(member.name));
        if self.is_main {
            let is_largest = model.stacks.iter().all(|other| other.bytes() <= stack.bytes());
            let is_only_one = model.stacks.len() == 1 && has_width;
            return has_attention && (is_largest && is_short || is_only_one || self.is_named_after(stack));
        }
        let is_named_alike = self.place.likeness(&Place::from_path(stack.name)) > Some(0);
        // A model's own code often builds a tower only as far as the layer whose output it takes.
        is_short && is_named_alike && has_width && has_attention && !config.has_own_code()
    }

    /// Diffusers counts `transformer_blocks` in `num_layers`, whatever other stacks a model has.
    fn is_named_after(&self, stack: &Stack) -> bool {
        self.stated.key == "num_layers" && path::ends_with(stack.name, DIFFUSERS_LAYERS)
    }

    /// Whether the config has another reason for the length of `stack` than this count.
    fn explains_length_of(&self, stack: &Stack) -> bool {
        let has_own_count = self.part.entries().any(|(key, value)| is_other_count(key) && *value == stack.len());
        // A model that runs its layers several times may count each time.
        let is_looped = self.part.uses(&["loop", "recurrent", "cycles"]) && self.required.is_multiple_of(stack.len());
        // A draft model for speculative decoding may be saved alone, with the config of the whole.
        let is_draft = stack.items.values().all(is_prediction_layer);
        (has_own_count || is_looped) && self.has_no_gap(stack) || is_draft
    }

    fn has_no_gap(&self, stack: &Stack) -> bool {
        stack.missing_below(stack.len()).is_none()
    }

    fn mismatch(&self, config: &ModelConfig, stack: &Stack) -> Finding {
        let (name, layers) = (human::clip(stack.name, 200), human::count(stack.len(), "layer"));
        match stack.missing_below(self.required) {
            Some((_, missing)) => mismatch(
                config,
                &self.stated,
                &format!("{name} has {layers} and lacks {missing}"),
                "the save lost them, or the config is another model's, so save the whole model again",
            ),
            None => mismatch(
                config,
                &self.stated,
                &format!("{name} has {layers}"),
                "a loader would leave out the last ones, so correct the config",
            ),
        }
    }

    /// Transformers does not build prediction layers, so it drops them from every model that it saves.
    fn lost_prediction_layers(&self, config: &ModelConfig, model: &Tensors, stack: &Stack) -> Option<Finding> {
        let stated = self.part.number(&PREDICTION_LAYERS)?;
        let are_kept = stack.items.range(self.required..).next().is_some() || model.any(&predicts_tokens);
        let advice = "the model works without them, but speculative decoding does not";
        let finding = mismatch(config, stated, "no prediction layer is stored", advice);
        (!are_kept).then(|| Finding::note(finding.code, finding.message))
    }

    /// What it means that no stack is the one of this count. `spare` are those that no count describes.
    fn unpaired(&self, config: &ModelConfig, model: &Tensors, spare: &[&Stack]) -> Finding {
        let has_no_number = |name: &str| !name.contains(|letter: char| letter.is_ascii_digit());
        let has_only_ends = model.stacks.is_empty() && model.own.iter().all(|member| has_no_number(member.name));
        if self.is_main && self.required > 1 && has_only_ends && model.own.len() < 5 {
            return mismatch(config, &self.stated, "no layer is stored", "the save lost them, so save the model again");
        }
        let is_tower = !self.is_main && self.place.is_of_other_medium();
        let builds_towers = config.is_class(&["ForConditionalGeneration"]) && !config.has_own_code();
        let may_be_of_it =
            |member: &Member| member.weight.role.tower == self.place.tower || words::may_be_of_tower(member.name);
        if is_tower && builds_towers && spare.is_empty() && !model.any(&may_be_of_it) {
            let advice = "a loader would fill them with random values, so copy them from the base model, or use the \
                          config of the language model alone";
            let finding = mismatch(config, &self.stated, "none of those layers is stored", advice);
            return Finding::warning(finding.code, finding.message);
        }
        not_understood(config, &format!("no list of tensors is clearly the one of {}", self.stated))
    }
}

/// Whether `key` counts all layers of a further stack, and not those of one kind within the main one.
fn is_other_count(key: &str) -> bool {
    const KINDS: [&str; 8] = ["shared", "dense", "sparse", "nextn", "mtp", "window", "every", "_per_attn"];
    let is_count = key.ends_with("layers") || key.contains("layers_per_");
    let is_of_a_half = ENCODER_LAYERS.keys.contains(&key) || DECODER_LAYERS.keys.contains(&key);
    is_count && !is_of_a_half && !KINDS.iter().any(|kind| key.contains(kind))
}
