//! The digests and sizes that a manifest's claims and totals hold.

use foldhash::HashSet;

use crate::manifest::generic::names::base_name;
use crate::manifest::{Claim, Detail, Manifest};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fact<'a> {
    /// In lower-case hex.
    Digest(&'a str),
    Size(u64),
}

#[derive(Default)]
pub(super) struct Used<'a> {
    /// Each fact with the base name of a file that it is claimed of. A sorted list takes a fraction of a map's memory.
    facts: Vec<(Fact<'a>, &'a str)>,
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
        used.facts.sort();
        used
    }

    fn add_claim(&mut self, claim: &'a Claim) {
        let digests = claim.digests.iter().map(|digest| Fact::Digest(&digest.value));
        digests.chain(claim.size.map(Fact::Size)).for_each(|fact| self.add(fact, claim.label()));
        self.listed.insert(base_name(claim.label()));
    }

    fn add(&mut self, fact: Fact<'a>, name: &'a str) {
        self.facts.push((fact, base_name(name)));
    }

    pub fn is_claimed(&self, fact: Fact) -> bool {
        self.facts.binary_search_by(|(own, _)| own.cmp(&fact)).is_ok()
    }

    pub fn is_claimed_of(&self, fact: Fact, name: &str) -> bool {
        self.facts.binary_search(&(fact, base_name(name))).is_ok()
    }

    pub fn is_total(&self, size: u64) -> bool {
        self.totals.contains(&size)
    }

    pub fn is_listed(&self, name: &str) -> bool {
        self.listed.contains(base_name(name))
    }
}
