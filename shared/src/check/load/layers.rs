//! The number of layers that each part of a config states, against the stack of layers that it describes.
//!
//! A config does not name its tensors, so counts and stacks are paired by what their names share.
//! Those that agree are paired first. A count that is left over is then wrong only if a stack that
//! fits it in every other way is left over too.

use std::cmp::Reverse;

use super::config::{Config, Part, Stated};
use super::stacks::{Stack, Tensors};
use crate::human;
use crate::model::spelling::{DECODER_LAYERS, ENCODER_LAYERS, LAYERS, PREDICTION_LAYERS, VOCABULARY};
use crate::name::family;
use crate::verdict::{Code, Finding};

/// Lists with an entry for each layer, which some configs have in place of a count.
const LAYER_LISTS: [&str; 2] = ["layers_block_type", "layer_types"];

const TOWER_WIDTHS: [&str; 5] = ["hidden_size", "embed_dim", "hidden_dim", "d_model", "width"];

/// Modules that only a prediction layer has.
const PREDICTION_MODULES: [&str; 3] = ["eh_proj", "enorm", "nextn"];

/// The words in names that tell the parts of a model apart, by modality and by half.
const MODALITIES: [&[&str]; 3] = [TEXT, &["vision", "visual", "vit", "image"], &["audio", "speech", "asr", "acoustic"]];
const TEXT: &[&str] = &["text", "language", "llm"];
const HALVES: [&str; 2] = ["encoder", "decoder"];

/// A stack of layers, with the part of the config that describes it.
pub struct Described<'a> {
    pub part: &'a Part<'a>,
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
    part: &'a Part<'a>,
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
    modality: Option<&'static [&'static str]>,
    half: Option<&'static str>,
}

/// The stacks that `config` describes, and what is wrong with their lengths.
pub fn pair_with_config<'a>(config: &'a Config, tensors: &'a Tensors) -> (Vec<Described<'a>>, Vec<Finding>) {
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

fn not_understood(config: &Config, why: &str) -> Finding {
    Finding::note(Code::NotChecked, format!("the layers are not compared with {}: {why}", config.name()))
}

fn counts<'a>(config: &'a Config) -> Vec<Count<'a>> {
    let mut counts = Vec::new();
    for part in &config.parts {
        // Some configs repeat their language model's settings at the top.
        let is_copy = part.path.is_empty() && !config.is_main(part) && config.main().stated(LAYERS).is_some();
        if is_copy {
            continue;
        }
        let decoder = part.stated(DECODER_LAYERS);
        let whole = part.stated(LAYERS).filter(|whole| decoder.as_ref().is_none_or(|decoder| decoder.key != whole.key));
        let first = part.stated(ENCODER_LAYERS).or(whole).or_else(|| listed_layers(part));
        // T5 calls the layers of its encoder just `num_layers`.
        let first_half = decoder.as_ref().map(|_| "encoder");
        counts.extend(first.map(|stated| Count::new(config, part, stated, first_half)));
        counts.extend(decoder.map(|stated| Count::new(config, part, stated, Some("decoder"))));
    }
    // Beside a vision or audio tower, the main part is a language model even if no name says so.
    if counts.iter().any(|count| count.place.modality.is_some_and(|modality| modality != TEXT)) {
        for count in counts.iter_mut().filter(|count| count.is_main) {
            count.place.modality.get_or_insert(TEXT);
        }
    }
    counts
}

fn listed_layers(part: &Part) -> Option<Stated> {
    let length = |key: &str| Some((part.settings[key].as_array()?.len() as u64, part.key(key)));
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
            let place = Place::of(stack.name);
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
    fn of(name: &str) -> Self {
        let words = name.split(['.', '_']).filter(|word| !matches!(*word, "" | "config" | "model"));
        let words: Vec<String> = words.map(str::to_ascii_lowercase).collect();
        let modality_of = |word: &String| MODALITIES.into_iter().find(|modality| modality.contains(&word.as_str()));
        let half_of = |word: &String| HALVES.into_iter().find(|half| half == word);
        // The innermost modality counts, but the outermost half: `decoder.bert.encoder` is a decoder.
        Self { modality: words.iter().rev().find_map(modality_of), half: words.iter().find_map(half_of), words }
    }

    /// How much two names have in common, or `None` if they are of different parts.
    fn likeness(&self, other: &Self) -> Option<usize> {
        let same_modality = self.modality.zip(other.modality).map(|(own, other)| own == other);
        let same_half = self.half.zip(other.half).map(|(own, other)| own == other);
        if same_modality == Some(false) || same_half == Some(false) {
            return None;
        }
        let shared_words = self.words.iter().filter(|word| other.words.contains(word)).count();
        Some(shared_words + usize::from(same_modality.is_some()) + usize::from(same_half.is_some()))
    }
}

fn is_prediction_layer(layer: &Tensors) -> bool {
    layer.own.iter().any(|member| PREDICTION_MODULES.iter().any(|module| member.name.contains(module)))
}

impl<'a> Count<'a> {
    fn new(config: &Config, part: &'a Part, stated: Stated, half: Option<&'static str>) -> Self {
        let optional = part.stated(PREDICTION_LAYERS).map_or(0, |stated| stated.value);
        // GGUF counts its prediction layers among its blocks.
        let required = if config.is_gguf { stated.value.saturating_sub(optional) } else { stated.value };
        let place = Place::of(if config.is_gguf { "" } else { &part.path });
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
        is_whole || counts_from_one || may_have_gaps && family::holds_layers(stack.name)
    }

    /// Whether `stack`, though its length differs, can only be the one that this count is of.
    fn must_describe(&self, config: &Config, model: &Tensors, stack: &Stack) -> bool {
        if !family::holds_layers(stack.name) || self.explains_length_of(stack) {
            return false;
        }
        if self.is_main && self.part.stated(VOCABULARY).is_some() {
            return true;
        }
        // Outside language models, a count is often of stages, or of the layers of a small head.
        let is_short = stack.len() < self.required;
        let mut widths = TOWER_WIDTHS.iter().filter_map(|key| self.part.stated(&[key]));
        let has_width = widths.any(|width| stack.any(&|member| member.weight.shape.contains(&width.value)));
        let has_attention = stack.any(&|member| member.name.contains("attn") || member.name.contains("attention"));
        if self.is_main {
            let is_largest = model.stacks.iter().all(|other| other.bytes() <= stack.bytes());
            let is_only_one = model.stacks.len() == 1 && has_width;
            return has_attention && (is_largest && is_short || is_only_one || self.is_named_after(stack));
        }
        let is_named_alike = self.place.likeness(&Place::of(stack.name)) > Some(0);
        // A model's own code often builds a tower only as far as the layer whose output it takes.
        is_short && is_named_alike && has_width && has_attention && !config.has_own_code()
    }

    /// Diffusers counts `transformer_blocks` in `num_layers`, whatever other stacks a model has.
    fn is_named_after(&self, stack: &Stack) -> bool {
        self.stated.key == "num_layers" && stack.name == "transformer_blocks"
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

    fn mismatch(&self, config: &Config, stack: &Stack) -> Finding {
        let (name, layers) = (human::clip(stack.name, 200), human::count(stack.len(), "layer"));
        match stack.missing_below(self.required) {
            Some((_, missing)) => config.mismatch(
                &self.stated,
                &format!("{name} has {layers} and lacks {missing}"),
                "the save lost them, or the config is another model's, so save the whole model again",
            ),
            None => config.mismatch(
                &self.stated,
                &format!("{name} has {layers}"),
                "a loader would leave out the last ones, so correct the config",
            ),
        }
    }

    /// Transformers does not build prediction layers, so it drops them from every model that it saves.
    fn lost_prediction_layers(&self, config: &Config, model: &Tensors, stack: &Stack) -> Option<Finding> {
        let stated = self.part.stated(PREDICTION_LAYERS)?;
        let is_apart = |name: &str| name.contains("mtp") || name.contains("nextn");
        let are_kept = stack.items.range(self.required..).next().is_some()
            || model.stacks.iter().any(|stack| is_apart(stack.name))
            || model.own.iter().any(|member| is_apart(member.name));
        let advice = "the model works without them, but speculative decoding does not";
        let finding = config.mismatch(stated, "no prediction layer is stored", advice);
        (!are_kept).then(|| Finding::note(finding.code, finding.message))
    }

    /// What it means that no stack is the one of this count. `spare` are those that no count describes.
    fn unpaired(&self, config: &Config, model: &Tensors, spare: &[&Stack]) -> Finding {
        let has_no_number = |name: &str| !name.contains(|letter: char| letter.is_ascii_digit());
        let has_only_ends = model.stacks.is_empty() && model.own.iter().all(|member| has_no_number(member.name));
        if self.is_main && self.required > 1 && has_only_ends && model.own.len() < 5 {
            return config.mismatch(&self.stated, "no layer is stored", "the save lost them, so save the model again");
        }
        let is_tower = !self.is_main && self.place.modality.is_some_and(|modality| modality != TEXT);
        let builds_towers = config.architecture().ends_with("ForConditionalGeneration") && !config.has_own_code();
        let names = model.stacks.iter().map(|stack| stack.name).chain(model.own.iter().map(|member| member.name));
        let has_modality = |name: &str| Place::of(name).modality == self.place.modality || name.contains("patch");
        if is_tower && builds_towers && spare.is_empty() && !names.into_iter().any(has_modality) {
            let advice = "a loader would fill them with random values, so copy them from the base model, or use the \
                          config of the language model alone";
            let finding = config.mismatch(&self.stated, "none of those layers is stored", advice);
            return Finding::warning(finding.code, finding.message);
        }
        not_understood(config, &format!("no list of tensors is clearly the one of {}", self.stated))
    }
}

/// Whether `key` counts all layers of a further stack, and not those of one kind within the main one.
fn is_other_count(key: &str) -> bool {
    const KINDS: [&str; 8] = ["shared", "dense", "sparse", "nextn", "mtp", "window", "every", "_per_attn"];
    let is_count = key.ends_with("layers") || key.contains("layers_per_");
    let is_of_a_half = ENCODER_LAYERS.contains(&key) || DECODER_LAYERS.contains(&key);
    is_count && !is_of_a_half && !KINDS.iter().any(|kind| key.contains(kind))
}
