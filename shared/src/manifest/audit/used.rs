//! The digests and sizes that a manifest's claims and totals hold.

use foldhash::{HashMap, HashSet};

use crate::manifest::generic::names::base_name;
use crate::manifest::{Claim, Detail, Manifest};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Fact {
    /// In lower-case hex.
    Digest(String),
    Size(u64),
}

#[derive(Default)]
pub(super) struct Used<'a> {
    /// The base names of the files that each fact is claimed of.
    files: HashMap<Fact, HashSet<&'a str>>,
    /// The base names of all files.
    listed: HashSet<&'a str>,
    totals: HashSet<u64>,
}

impl<'a> Used<'a> {
    pub fn of(manifest: &'a Manifest) -> Self {
        let mut used = Self { totals: manifest.totals.iter().map(|total| total.declared).collect(), ..Self::default() };
        for claim in &manifest.files {
            used.add_claim(claim);
            claim.instead.iter().for_each(|other_form| used.add_claim(other_form));
        }
        match &manifest.detail {
            Detail::Index(index) => used.totals.extend(index.total_size),
            Detail::Merge(merge) => {
                for shard in &merge.shards {
                    let sizes = shard.size_base.into_iter().chain(shard.size_out);
                    sizes.for_each(|size| used.add(Fact::Size(size), &shard.name));
                }
            }
            Detail::None | Detail::Conversion(_) | Detail::Cache(_) => {}
        }
        used
    }

    fn add_claim(&mut self, claim: &'a Claim) {
        let digests = claim.digests.iter().map(|digest| Fact::Digest(digest.value.clone()));
        digests.chain(claim.size.map(Fact::Size)).for_each(|fact| self.add(fact, claim.label()));
        self.listed.insert(base_name(claim.label()));
    }

    fn add(&mut self, fact: Fact, name: &'a str) {
        self.files.entry(fact).or_default().insert(base_name(name));
    }

    pub fn is_claimed(&self, fact: &Fact) -> bool {
        self.files.contains_key(fact)
    }

    pub fn is_claimed_of(&self, fact: &Fact, name: &str) -> bool {
        self.files.get(fact).is_some_and(|files| files.contains(base_name(name)))
    }

    pub fn is_total(&self, size: u64) -> bool {
        self.totals.contains(&size)
    }

    pub fn is_listed(&self, name: &str) -> bool {
        self.listed.contains(base_name(name))
    }
}
