//! Finds the weights of the base that a module of an adapter stands for.

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexMap;

use super::adapter::{Adapter, Lora};
use crate::check::diff::pairing::{cuts, is_embedding, is_head};
use crate::family;
use crate::quant::{Weight, Weights, matrix};

/// Libraries fuse experts in memory, and may save them one by one. For each fused parameter,
/// these are the sets of weights whose rows, one below the other, make up an expert.
const FUSED: [(&str, &[&str]); 4] = [
    ("gate_up_proj", &["gate_proj", "up_proj"]),
    ("gate_up_proj", &["w1", "w3"]),
    ("down_proj", &["down_proj"]),
    ("down_proj", &["w2"]),
];

/// Part of what a module adapts, as the base stores it.
pub struct Piece {
    pub name: String,
    /// The expert and the rows of it, unless the piece is the whole.
    pub share: Option<(u64, std::ops::Range<u64>)>,
}

/// A pair of factors, and what they adapt.
pub struct Match<'a> {
    /// The name that `alpha_pattern` is matched against.
    pub key: String,
    pub lora: &'a Lora<'a>,
    pub shape: Vec<u64>,
    pub pieces: Vec<Piece>,
}

impl<'a> Match<'a> {
    fn whole(key: &str, lora: &'a Lora<'a>, name: &str, shape: &[u64]) -> Self {
        Self {
            key: key.to_owned(),
            lora,
            shape: shape.to_vec(),
            pieces: vec![Piece { name: name.to_owned(), share: None }],
        }
    }

    pub fn slices(&self) -> u64 {
        if let [slices, _, _] = self.shape[..] { slices.max(1) } else { 1 }
    }

    /// Whether the factors fit the shape as they are, and whether they fit its transpose.
    pub fn fits(&self) -> [bool; 2] {
        let size = |weight: &Weight| matrix(&weight.shape);
        let (Some([ranks, inputs]), Some([outputs, b_ranks])) = (self.lora.a.map(size), self.lora.b.map(size)) else {
            return [false; 2];
        };
        let [rows, columns] = matrix(&self.shape);
        let is_sound = ranks == b_ranks && ranks > 0 && ranks.is_multiple_of(self.slices());
        [[outputs, inputs], [inputs, outputs]].map(|fitting| is_sound && fitting == [rows / self.slices(), columns])
    }
}

/// The base's weights by name.
pub struct Base<'a> {
    pub by_name: BTreeMap<&'a str, &'a Weight>,
    /// The embedding, if it may serve as a head that is not saved.
    pub shared_embedding: Option<&'a Weight>,
}

impl<'a> Base<'a> {
    pub fn new(weights: &'a Weights, tied: Option<bool>) -> Self {
        let has_no_head = tied != Some(false) && !weights.all.iter().any(|weight| is_head(&weight.name));
        Self {
            by_name: weights.all.iter().map(|weight| (weight.name.as_str(), weight)).collect(),
            shared_embedding: weights.all.iter().find(|weight| has_no_head && is_embedding(&weight.name)),
        }
    }

    /// `saved` has the adapter's own copies, which may have grown.
    pub fn find(
        &self,
        adapter: &Adapter,
        module: &str,
        lora: &'a Lora<'a>,
        saved: &IndexMap<String, &'a Weight>,
    ) -> Option<Match<'a>> {
        let module = module.trim_end_matches(".base_layer");
        let below = format!("{module}.");
        let stacks = self.by_name.range(below.as_str()..).take_while(|(name, _)| name.starts_with(&below));
        let stacks = stacks.map(|(name, weight)| Match::whole(name, lora, name, &weight.shape));
        let candidates =
            stacks.chain(FUSED.iter().filter_map(|(fused, parts)| self.unfused(module, fused, parts, lora)));
        let mut parameters =
            candidates.filter(|candidate| adapter.targets_parameter(&candidate.key) && candidate.fits() != [false; 2]);
        if let Some(parameter) = parameters.next() {
            return parameters.next().is_none().then_some(parameter);
        }
        let name = format!("{module}.weight");
        let weight = self.by_name.get(name.as_str()).copied().or(self.shared_embedding.filter(|_| is_head(&name)))?;
        Some(Match::whole(module, lora, &weight.name, &saved.get(&name).map_or(weight, |saved| saved).shape))
    }

    fn unfused(&self, module: &str, fused: &str, parts: &[&str], lora: &'a Lora<'a>) -> Option<Match<'a>> {
        let modules = [module.to_owned(), module.replace(".mlp.", ".block_sparse_moe.")];
        let part = |expert: u64, part: &str| {
            modules.iter().find_map(|module| self.by_name.get(format!("{module}.{expert}.{part}.weight").as_str()))
        };
        let [rows, columns] = part(0, parts[0])?.shape[..] else { return None };
        let experts = (0..).take_while(|&expert| part(expert, parts[0]).is_some()).count() as u64;
        let piece = |(expert, n): (u64, usize)| {
            let weight = part(expert, parts[n]).filter(|weight| weight.shape == [rows, columns])?;
            Some(Piece { name: weight.name.clone(), share: Some((expert, n as u64 * rows..(n as u64 + 1) * rows)) })
        };
        let pieces = (0..experts)
            .flat_map(|expert| (0..parts.len()).map(move |n| (expert, n)))
            .map(piece)
            .collect::<Option<_>>()?;
        Some(Match {
            key: format!("{module}.{fused}"),
            lora,
            shape: vec![experts, rows * parts.len() as u64, columns],
            pieces,
        })
    }

    /// The old and new prefix that would make most of `modules` names of the base.
    pub fn better_prefix(&self, modules: &[&str]) -> Option<(String, String)> {
        let mut by_ending: HashMap<&str, &str> = HashMap::new();
        let own = self.by_name.keys().map(|name| family::module(name));
        own.flat_map(cuts).for_each(|(prefix, ending)| _ = by_ending.entry(ending).or_insert(prefix));
        let mut votes: IndexMap<(&str, &str), usize> = IndexMap::new();
        for module in modules {
            let rule = cuts(module.trim_end_matches(".base_layer"))
                .find_map(|(old, ending)| Some((old, *by_ending.get(ending)?)));
            rule.filter(|(old, new)| old != new).into_iter().for_each(|rule| *votes.entry(rule).or_default() += 1);
        }
        votes.into_iter().max_by_key(|(_, count)| *count).map(|((old, new), _)| (old.to_owned(), new.to_owned()))
    }
}
