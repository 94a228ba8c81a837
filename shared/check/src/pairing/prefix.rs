//! A change of prefix, such as `model.` to `model.language_model.`, renames many weights at once.

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;

use super::{Match, Pair, Pairing};
use crate::ids::Side;
use crate::model::TensorRef;
use crate::name::family;
use crate::name::path::prefix_splits;

/// A name votes for at most this many renames, and at most this many are tried, so that the search
/// stays linear in the number of weights.
const VOTES_PER_NAME: usize = 8;
const RENAMES_TRIED: usize = 64;

pub struct Rename<'a> {
    pub old: &'a str,
    pub new: &'a str,
    /// The weights that it paired.
    pub count: usize,
}

impl Pairing<'_> {
    /// What the opposite side would call `tensor`: its own name, or that under any rename.
    pub(super) fn names_opposite(&self, tensor: TensorRef) -> Vec<String> {
        let mut names = vec![tensor.name().to_owned()];
        for &Rename { old, new, .. } in &self.renames {
            let (from, to) = if tensor.id.side == Side::Base { (old, new) } else { (new, old) };
            names.extend(tensor.name().strip_prefix(from).map(|rest| format!("{to}{rest}")));
        }
        names
    }
}

pub fn apply(pairing: &mut Pairing) {
    let (mut bases, others) = (pairing.unpaired(Side::Base), pairing.unpaired(Side::Other));
    if bases.is_empty() || others.is_empty() {
        return;
    }
    // A rename moves whole families. One member under another name is just lost.
    let staying: HashSet<String> = pairing.matches().map(|both| family::family(both.base.tensor.name())).collect();
    bases.retain(|base| !staying.contains(&family::family(base.name())));

    let by_name: HashMap<&str, TensorRef> = others.iter().map(|&other| (other.name(), other)).collect();
    let is_only_weight = pairing.checkpoint(Side::Base).weights.all.len() == 1;
    for ((old, new), votes) in count_votes(&bases, &others).into_iter().take(RENAMES_TRIED) {
        // One name alone may agree by chance. It counts where a rename was accepted already and
        // one prefix only wraps the other, as when a head moves along with its model.
        let may_follow_rename = !pairing.renames.is_empty() && (old.contains(new) || new.contains(old));
        if votes < 2 && !is_only_weight && !may_follow_rename {
            continue;
        }
        let mut count = 0;
        for &base in &bases {
            let partner = base.name().strip_prefix(old).and_then(|rest| by_name.get(format!("{new}{rest}").as_str()));
            if partner.is_some_and(|&other| pairing.add(Pair::Matched(guessed(base, other)))) {
                count += 1;
            }
        }
        if count > 0 {
            pairing.renames.push(Rename { old, new, count });
        }
    }
}

fn guessed<'a>(base: TensorRef<'a>, other: TensorRef<'a>) -> Match<'a> {
    Match { is_renamed_by_guess: true, ..Match::new(base, other) }
}

/// The old and new prefixes that would pair some of `bases` with `others`, the most popular first.
fn count_votes<'a>(bases: &[TensorRef<'a>], others: &[TensorRef<'a>]) -> IndexMap<(&'a str, &'a str), usize> {
    let mut prefixes_by_ending: HashMap<&str, Vec<&str>> = HashMap::default();
    for (prefix, ending) in others.iter().flat_map(|other| prefix_splits(other.name())) {
        prefixes_by_ending.entry(ending).or_default().push(prefix);
    }
    let mut votes = IndexMap::new();
    for base in bases {
        // The longest ending in common gives the shortest prefixes. A bare `weight` is no evidence.
        let is_telling = |(prefix, ending): &(&str, &str)| prefix.is_empty() || ending.contains('.');
        let mut splits = prefix_splits(base.name()).filter(is_telling);
        if let Some((old, candidates)) = splits.find_map(|(old, ending)| Some((old, prefixes_by_ending.get(ending)?))) {
            for &new in candidates.iter().take(VOTES_PER_NAME) {
                *votes.entry((old, new)).or_default() += 1;
            }
        }
    }
    let mut ranked = Vec::from_iter(votes);
    ranked.sort_by(|(_, a), (_, b)| usize::cmp(b, a));
    ranked.into_iter().collect()
}
