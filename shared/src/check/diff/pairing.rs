//! Which weight of the base is which of the other, from names and shapes alone.

use foldhash::{HashMap, HashMapExt, HashSet};
use indexmap::IndexMap;

use crate::family::{self, is_number};
use crate::quant::{UNKNOWN, Weight, Weights};

/// The names of output heads and of the embeddings that they may be tied to.
const HEADS: [&str; 4] = ["lm_head.weight", "output.weight", "head.weight", "embed_out.weight"];
const EMBEDDINGS: [&str; 8] = [
    "embed_tokens.weight",
    "wte.weight",
    "token_embd.weight",
    "tok_embeddings.weight",
    "word_embeddings.weight",
    "embed_in.weight",
    "embed.weight",
    "shared.weight",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Base,
    Other,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Pair<'a> {
    Both(&'a Weight, &'a Weight),
    Only(Side, &'a Weight),
    /// On one side only, but the other may hold it in a form that is not compared, for this reason.
    Unsure(Side, &'a Weight, &'static str),
    /// On one side only, and perhaps just a second copy of `twin`, which both sides have.
    Tied {
        side: Side,
        copy: &'a Weight,
        twin: &'a Weight,
    },
}

pub struct Pairing<'a> {
    pub pairs: Vec<Pair<'a>>,
    /// Old and new prefixes, and how many weights each moved.
    pub renames: Vec<(&'a str, &'a str, usize)>,
    /// Further copies of the main model, such as an fp16 variant, that only one side has.
    pub left_out: Vec<&'a str>,
}

fn is_any(name: &str, endings: &[&str]) -> bool {
    endings.iter().any(|ending| {
        name.strip_suffix(ending).is_some_and(|before| before.is_empty() || before.ends_with(['.', '/', ':']))
    })
}

pub fn is_head(name: &str) -> bool {
    is_any(name, &HEADS) && family::layer(name).is_none()
}

pub fn is_embedding(name: &str) -> bool {
    is_any(name, &EMBEDDINGS) && family::layer(name).is_none()
}

impl<'a> Pairing<'a> {
    /// `may_tie` says for each side whether its config allows a head to be left out as tied.
    pub fn new(base: &'a Weights, other: &'a Weights, may_tie: [bool; 2]) -> Self {
        let mut left_out = Vec::new();
        let (bases, others) = (in_common(base, other, &mut left_out), in_common(other, base, &mut left_out));
        let mut unmatched: IndexMap<&str, &Weight> =
            others.iter().map(|weight| (weight.name.as_str(), *weight)).collect();
        let mut partners: Vec<Option<&Weight>> =
            bases.iter().map(|weight| unmatched.swap_remove(weight.name.as_str())).collect();
        let renames = rename(&bases, &mut partners, &mut unmatched);
        unmatched.sort_by(|a, _, b, _| crate::human::natural_order(a, b));

        let paired: Vec<(&Weight, &Weight)> =
            bases.iter().zip(&partners).filter_map(|(base, other)| Some((*base, (*other)?))).collect();
        let removed: Vec<&Weight> =
            bases.iter().zip(&partners).filter(|(_, other)| other.is_none()).map(|(base, _)| *base).collect();
        let added: Vec<&Weight> = unmatched.into_values().collect();
        let lone = [
            Lone::new(Side::Base, &removed, &added, other, paired.iter().map(|pair| pair.0), may_tie[1]),
            Lone::new(Side::Other, &added, &removed, base, paired.iter().map(|pair| pair.1), may_tie[0]),
        ];
        let pairs = bases
            .iter()
            .zip(partners)
            .map(|(base, other)| other.map_or_else(|| lone[0].explain(base), |other| Pair::Both(base, other)));
        Self { pairs: pairs.chain(added.iter().map(|weight| lone[1].explain(weight))).collect(), renames, left_out }
    }
}

/// The weights of `own`, less the further copies of its main model that `opposite` lacks.
fn in_common<'a>(own: &'a Weights, opposite: &Weights, left_out: &mut Vec<&'a str>) -> Vec<&'a Weight> {
    let main = own
        .models
        .iter()
        .filter(|(prefix, _)| prefix.is_empty())
        .flat_map(|(_, range)| &own.all[range.clone()])
        .collect::<Vec<_>>();
    let mut weights = Vec::with_capacity(own.all.len());
    for (prefix, range) in own.models.iter().filter(|(_, range)| !range.is_empty()) {
        match prefix.strip_suffix(':') {
            Some(spare)
                if is_copy(&own.all[range.clone()], prefix, &main)
                    && !opposite.models.iter().any(|(other, _)| other == prefix) =>
            {
                left_out.push(spare)
            }
            _ => weights.extend(&own.all[range.clone()]),
        }
    }
    weights
}

/// Whether `spare` is the `main` model again: under its names, or of about its size under others.
fn is_copy(spare: &[Weight], prefix: &str, main: &[&Weight]) -> bool {
    let names: HashSet<&str> = main.iter().map(|weight| weight.name.as_str()).collect();
    let shared = spare.iter().filter(|weight| names.contains(&weight.name[prefix.len()..])).count();
    let size = |weight: &Weight| weight.parameters.unwrap_or(weight.bytes) as f64;
    let ratio = spare.iter().map(size).sum::<f64>() / main.iter().copied().map(size).sum::<f64>();
    shared * 2 > spare.len() || spare.len() > 8 && (0.9..1.1).contains(&ratio)
}

/// Every way to cut `name` between segments, up to its first number.
pub fn cuts(name: &str) -> impl Iterator<Item = (&str, &str)> {
    let places = [0].into_iter().chain(name.match_indices(['.', '/', ':']).map(|(at, _)| at + 1));
    places.map(|at| name.split_at(at)).take_while(|(before, _)| !before.split('.').any(is_number))
}

/// Pairs what is left by the changes of prefix that most names agree on.
fn rename<'a>(
    bases: &[&'a Weight],
    partners: &mut [Option<&'a Weight>],
    unmatched: &mut IndexMap<&'a str, &'a Weight>,
) -> Vec<(&'a str, &'a str, usize)> {
    let mut by_ending: HashMap<&str, Vec<&str>> = HashMap::new();
    unmatched
        .keys()
        .flat_map(|name| cuts(name))
        .for_each(|(prefix, ending)| by_ending.entry(ending).or_default().push(prefix));
    let (mut lone, paired): (Vec<usize>, Vec<usize>) = (0..bases.len()).partition(|&n| partners[n].is_none());
    // A rename moves whole families. One member under another name is just lost.
    let staying: HashSet<String> =
        paired.iter().filter(|_| !lone.is_empty()).map(|&n| family::family(&bases[n].name)).collect();
    lone.retain(|&n| !staying.contains(&family::family(&bases[n].name)));
    let mut votes: IndexMap<(&str, &str), usize> = IndexMap::new();
    for &n in &lone {
        // The longest ending in common gives the shortest prefixes. A bare `weight` is no evidence.
        let shared = cuts(&bases[n].name)
            .filter(|(prefix, ending)| prefix.is_empty() || ending.contains('.'))
            .find_map(|(old, ending)| Some((old, by_ending.get(ending)?)));
        if let Some((old, news)) = shared {
            news.iter().take(8).for_each(|new| *votes.entry((old, new)).or_default() += 1);
        }
    }
    votes.sort_by(|_, a, _, b| b.cmp(a));
    let mut renames = Vec::new();
    for ((old, new), count) in votes.into_iter().take(64) {
        if count < 2 && bases.len() > 1 && (renames.is_empty() || !old.contains(new) && !new.contains(old)) {
            continue;
        }
        let mut moved = 0;
        for &n in &lone {
            if let (None, Some(ending)) = (partners[n], bases[n].name.strip_prefix(old)) {
                partners[n] = unmatched.swap_remove(format!("{new}{ending}").as_str());
                moved += usize::from(partners[n].is_some());
            }
        }
        renames.extend((moved > 0).then_some((old, new, moved)));
    }
    renames
}

/// Explains the weights that only one side has.
struct Lone<'a> {
    side: Side,
    opposite: &'a Weights,
    /// The layers in which the opposite side has unpaired experts, and whether those are fused.
    experts: HashSet<(Option<u64>, bool)>,
    /// The modules that either side packs in an unknown way.
    unknown: HashSet<&'a str>,
    /// The paired embeddings and heads of this side, if the opposite may have tied them.
    twins: Vec<&'a Weight>,
}

fn expert_form(weight: &Weight) -> Option<(Option<u64>, bool)> {
    let (before, after) = weight
        .name
        .rsplit_once("experts.")
        .filter(|(before, _)| !before.ends_with("shared_"))
        .or(weight.name.split_once("_exps."))?;
    Some((family::layer(before), !after.split('.').any(is_number)))
}

fn module(weight: &Weight) -> &str {
    family::module(&weight.name)
}

impl<'a> Lone<'a> {
    fn new(
        side: Side,
        own: &[&'a Weight],
        opposites: &[&'a Weight],
        opposite: &'a Weights,
        paired: impl Iterator<Item = &'a Weight>,
        may_tie: bool,
    ) -> Self {
        let is_unknown = |weight: &&&Weight| weight.format == UNKNOWN;
        let opposite_modules: HashSet<&str> = opposites.iter().map(|weight| module(weight)).collect();
        let own_unknown = own
            .iter()
            .filter(is_unknown)
            .map(|weight| module(weight))
            .filter(|module| opposite_modules.contains(module));
        Self {
            side,
            opposite,
            experts: opposites.iter().filter_map(|weight| expert_form(weight)).collect(),
            unknown: opposites.iter().filter(is_unknown).map(|weight| module(weight)).chain(own_unknown).collect(),
            twins: paired.filter(|weight| may_tie && (is_head(&weight.name) || is_embedding(&weight.name))).collect(),
        }
    }

    fn explain(&self, weight: &'a Weight) -> Pair<'a> {
        let twin = self
            .twins
            .iter()
            .find(|twin| twin.shape == weight.shape && (is_head(&weight.name) || is_embedding(&weight.name)));
        let doubt = if self.opposite.hidden.may_hold(&weight.name) {
            "it may be in a shard that could not be read"
        } else if expert_form(weight).is_some_and(|(layer, is_fused)| self.experts.contains(&(layer, !is_fused))) {
            "one side fuses this layer's experts and the other stores them one by one"
        } else if self.unknown.contains(module(weight)) {
            "one side packs this module in an unknown way"
        } else {
            return twin.map_or(Pair::Only(self.side, weight), |twin| Pair::Tied {
                side: self.side,
                copy: weight,
                twin,
            });
        };
        Pair::Unsure(self.side, weight, doubt)
    }
}
