//! An adapter has the names that a model had in memory, and a checkpoint those on disk.
//!
//! The two differ by prefixes, and a model with several parts has a change of prefix for each: in
//! LLaVA, `model.language_model.` is saved as `language_model.model.`, and `model.vision_tower.`
//! as `vision_tower.`.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};

use crate::model::adapter::Lora;
use crate::name::path::prefix_splits;

/// An ending that more of the base's modules share, such as `q_proj`, does not tell which of them is meant.
const MOST_CANDIDATES: usize = 16;

type PrefixesByEnding<'a> = HashMap<&'a str, IndexSet<&'a str>>;

/// The adapter's `old` prefix is the base's `new` one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct PrefixChange<'a> {
    pub old: &'a str,
    pub new: &'a str,
}

impl<'a> PrefixChange<'a> {
    /// The base's name for the adapter's `name`, if that has the prefix.
    pub fn apply(self, name: &str) -> Option<String> {
        name.strip_prefix(self.old).map(|rest| format!("{}{rest}", self.new))
    }

    pub fn reversed(self) -> Self {
        Self { old: self.new, new: self.old }
    }

    fn segments(self) -> [HashSet<&'a str>; 2] {
        [self.old, self.new].map(|prefix| prefix.split_terminator('.').collect())
    }

    /// The segments that both prefixes have, less those that only one has.
    fn likeness(self) -> isize {
        let [old, new] = self.segments();
        old.intersection(&new).count() as isize - old.symmetric_difference(&new).count() as isize
    }

    /// Whether one prefix only wraps or reorders the other, or both name the same part of a model.
    fn is_related(self) -> bool {
        let [old, new] = self.segments();
        old.is_subset(&new) || new.is_subset(&old) || old.intersection(&new).any(|&segment| segment != "model")
    }
}

/// The changes that would make names of the base of the adapter's `adapted` and `saved` modules,
/// the likeliest first.
pub fn prefix_changes<'a>(
    base_modules: impl Iterator<Item = &'a str>,
    adapted: &[&'a str],
    saved: &[&'a str],
) -> Vec<PrefixChange<'a>> {
    if adapted.is_empty() && saved.is_empty() {
        return Vec::new();
    }
    let mut prefixes_by_ending: PrefixesByEnding = HashMap::new();
    for (prefix, ending) in base_modules.flat_map(prefix_splits) {
        prefixes_by_ending.entry(ending).or_default().insert(prefix);
    }
    // The adapted modules may follow one change between unrelated names, as from `transformer.` to
    // `model.`. A saved module may not: it may be a new head, which the base does not have at all.
    let of_adapted = count_votes(&prefixes_by_ending, adapted);
    let most_popular = of_adapted.iter().max_by_key(|(change, votes)| (**votes, change.likeness()));
    let is_plausible =
        |change: PrefixChange| change.is_related() || most_popular.is_some_and(|(top, _)| *top == change);

    let votes = count_votes(&prefixes_by_ending, &[adapted, saved].concat());
    let merit = |change: PrefixChange| (votes[&change], change.likeness());
    let mut rivals: HashMap<&str, Vec<PrefixChange>> = HashMap::new();
    votes.keys().for_each(|&change| rivals.entry(change.old).or_default().push(change));
    let beats_its_rivals =
        |change: PrefixChange| rivals[change.old].iter().all(|&rival| rival == change || merit(rival) < merit(change));
    let mut changes: Vec<_> = votes.keys().copied().filter(|&own| is_plausible(own) && beats_its_rivals(own)).collect();
    changes.sort_by_key(|&change| Reverse((change.likeness(), votes[&change])));
    changes
}

/// Each of `modules` votes for the changes that keep the longest ending of its name.
fn count_votes<'a>(
    prefixes_by_ending: &PrefixesByEnding<'a>,
    modules: &[&'a str],
) -> IndexMap<PrefixChange<'a>, usize> {
    let mut votes = IndexMap::new();
    for module in modules {
        let mut splits = prefix_splits(Lora::module(module));
        let Some((old, candidates)) = splits.find_map(|(old, ending)| Some((old, prefixes_by_ending.get(ending)?)))
        else {
            continue;
        };
        for &new in candidates.iter().filter(|&&new| new != old && candidates.len() <= MOST_CANDIDATES) {
            *votes.entry(PrefixChange { old, new }).or_default() += 1;
        }
    }
    votes
}
