//! The files that a manifest lists, or that one weights file stands for.

use std::collections::HashSet;

use futures::{StreamExt, stream};

use super::sets::{self, Numbered};
use super::{Content, Document, Entry, ExpectedFiles, IfAbsent, PathMapping, hub_cache};
use crate::manifest::{Claim, Detail, Family, Index, Manifest, Merge, Role, sums};
use crate::source::{Listed, Location, Source, Span};
use crate::verdict::{Code, Finding};
use crate::{human, limits};

const AT_ONCE: usize = 32;

const ABSENT_PIN: &str = "this pinned input is not at its path here";

pub(super) fn of_document(
    name: &str,
    at: Option<Location>,
    document: Document,
    mapping: &PathMapping,
) -> ExpectedFiles {
    let folder = at.as_ref().map(Location::parent);
    let own_name = at.as_ref().map_or_else(|| name.to_owned(), Location::file_name);
    let manifest = &document.manifest;
    let mut expected = ExpectedFiles::new(name.to_owned(), at, Content::Weights);
    expected.findings = manifest.findings.clone();

    let home = folder.as_ref().map(|folder| folder.join("").to_string());
    let is_at_home = home.is_some_and(|home| manifest.files.iter().any(|claim| claim.label().starts_with(&home)));
    // An LFS pointer stands for the file of its own name, and `a.bin.sha256` for `a.bin`.
    let unnamed = sums::summed_by(&own_name).unwrap_or(&own_name);
    let entry_of =
        |claim: &Claim| entry(claim.name.as_deref().unwrap_or(unnamed), claim, folder.as_ref(), mapping, is_at_home);
    let mut indexes = Vec::new();
    match &manifest.detail {
        Detail::Merge(merge) => {
            expected.entries = merge_sides(merge, folder.as_ref(), mapping);
            expected.entries.extend(claims_beside_windows(manifest, merge).map(entry_of));
            expected.findings.extend(MergePlaces::new(merge, folder.as_ref(), mapping).advice());
        }
        Detail::Index(index) => {
            expected.entries = manifest.files.iter().chain(&shards_left_out(index)).map(entry_of).collect();
            indexes.push((own_name.clone(), index.clone()));
        }
        _ => expected.entries = manifest.files.iter().map(entry_of).collect(),
    }
    // OCI blobs have no extensions, and any of them may be the model.
    sets::group(&mut expected, indexes, |name| manifest.family == Family::Oci || sets::has_weights_name(name));
    ExpectedFiles { content: Content::Document(document.into()), ..expected }
}

/// Also expects the shards that a cache's manifest only implies, for each field of which any shard is there.
pub(super) async fn add_implied_shards(source: &dyn Source, expected: &mut ExpectedFiles, mapping: &PathMapping) {
    let Content::Document(document) = expected.content.clone() else { return };
    let Detail::Cache(cache) = &document.manifest.detail else { return };
    let folder = expected.folder();
    let is_there = async |at: &Location| source.open(at, Span { start: 0, end: Some(1) }).await.is_ok();
    for claims in cache.implied_files(&document.manifest.files) {
        let entries = Vec::from_iter(claims.iter().map(|it| entry(it.label(), it, folder.as_ref(), mapping, false)));
        let looks = stream::iter(entries.iter().flat_map(|entry| &entry.places)).map(is_there).buffered(AT_ONCE);
        if looks.any(std::future::ready).await {
            let positions = (expected.entries.len()..expected.entries.len() + entries.len()).collect();
            expected.entries.extend(entries);
            sets::add_models(expected, positions);
        }
    }
}

/// What a merge report claims in lists other than that of its windows.
fn claims_beside_windows<'a>(manifest: &'a Manifest, merge: &'a Merge) -> impl Iterator<Item = &'a Claim> {
    let with_windows: HashSet<&str> = merge.shards.iter().map(|shard| shard.name.as_str()).collect();
    let has_facts = |claim: &Claim| claim.size.is_some() || !claim.digests.is_empty();
    manifest.files.iter().filter(move |claim| has_facts(claim) || !with_windows.contains(claim.label()))
}

/// The members of the index's N-of-M sets that it does not list. It may have been rebuilt from
/// the shards that were left.
fn shards_left_out(index: &Index) -> Vec<Claim> {
    let is_listed = |name: &str| index.shards.contains_key(name);
    let mut done = HashSet::new();
    let sets = index.shards.keys().filter_map(|shard| Numbered::parse(shard)).filter(|set| done.insert(set.set()));
    let members = sets.flat_map(|set| set.members(is_listed).collect::<Vec<_>>());
    members.filter(|member| !is_listed(member)).take(limits::FILES).map(Claim::named).collect()
}

fn entry(name: &str, claim: &Claim, folder: Option<&Location>, mapping: &PathMapping, is_at_home: bool) -> Entry {
    let places: Vec<Location> = if claim.role == Role::Pinned {
        mapping.of_reference(name, folder).into_iter().collect()
    } else {
        let names = std::iter::once(name).chain(claim.aliases.iter().map(String::as_str));
        names.flat_map(|name| mapping.of_shard(name, folder, is_at_home)).collect()
    };
    let not_checked = |why: &str| IfAbsent::NotChecked(why.to_owned());
    let if_absent = if claim.role == Role::Pinned {
        not_checked(&match mapping.mapped(name) {
            Some(place) => format!("this pinned input is not at {place}, where --map puts it"),
            None if mapping.maps.is_empty() => format!("{ABSENT_PIN}; point to it with --map OLD=NEW"),
            None => format!("{ABSENT_PIN}, and no --map matches whole folders at the start of that path"),
        })
    } else if name.contains("://") && mapping.mapped(name).is_none() {
        not_checked("it is named by a URL and has no local copy; --map URL=PLACE says where to read it")
    } else if folder.is_none() && mapping.root.is_none() && mapping.mapped(name).is_none() {
        not_checked("the manifest has no folder; give the files' place with --root")
    } else {
        IfAbsent::Fail("not found; restore it, or give the files' place with --root or --map".to_owned())
    };
    let other_form =
        |other: &Claim| Entry { name: name.to_owned(), ..entry(other.label(), other, folder, mapping, is_at_home) };
    Entry {
        instead: claim.instead.as_deref().map(other_form).map(Box::new),
        ..Entry::new(name, claim.clone(), places, if_absent)
    }
}

/// Where the checkpoints that a merge report speaks of are.
pub struct MergePlaces {
    pub base: Option<Location>,
    pub out: Option<Location>,
    pub adapter: Option<Location>,
}

impl MergePlaces {
    /// The report lies in `folder`. `--root` is the output's.
    pub fn new(merge: &Merge, folder: Option<&Location>, mapping: &PathMapping) -> Self {
        let place = |path: &Option<String>| mapping.of_reference(path.as_deref()?, folder);
        let mapped_out = merge.out.as_deref().and_then(|out| mapping.mapped(out));
        Self {
            base: place(&merge.base),
            out: mapped_out.or(mapping.root.clone()).or_else(|| place(&merge.out)),
            adapter: place(&merge.adapter),
        }
    }

    /// The commands that prove what windows cannot.
    pub fn commands(&self) -> Vec<String> {
        let word = |at: &Option<Location>| at.as_ref().map(|at| human::quoted(&at.to_string()).into_owned());
        let (Some(base), Some(out)) = (word(&self.base), word(&self.out)) else { return Vec::new() };
        let merge =
            word(&self.adapter).map(|adapter| format!("shardlens check-merge {base} {out} --adapter {adapter}"));
        [format!("shardlens diff {base} {out}")].into_iter().chain(merge).collect()
    }

    fn advice(&self) -> Vec<Finding> {
        self.commands()
            .iter()
            .map(|command| {
                Finding::note(Code::NextStep, format!("to compare tensors instead of windows, run: {command}"))
            })
            .collect()
    }
}

fn merge_sides(merge: &Merge, folder: Option<&Location>, mapping: &PathMapping) -> Vec<Entry> {
    let MergePlaces { base, out, .. } = MergePlaces::new(merge, folder, mapping);
    let entry = |side: &str, folder: &Option<Location>, name: &str, size| {
        let nowhere =
            || IfAbsent::NotChecked(format!("the report gives no usable folder for {side}; use --map OLD=NEW"));
        let places = folder.iter().map(|folder| folder.join(name)).collect();
        let claim = Claim { size, ..Claim::named(name) };
        Entry::new(&format!("{side}/{name}"), claim, places, folder.clone().map_or_else(nowhere, IfAbsent::DependsOn))
    };
    let bases = merge.shards.iter().map(|shard| entry("base", &base, &shard.name, shard.size_base));
    let written = merge.shards.iter().filter(|shard| !shard.out_missing);
    bases.chain(written.map(|shard| entry("out", &out, &shard.name, shard.size_out))).collect()
}

pub(super) fn of_weights(at: Location, listed: Listed, mapping: &PathMapping) -> ExpectedFiles {
    let mut expected = ExpectedFiles::new(at.to_string(), Some(at.clone()), Content::Weights);
    let place = mapping.root.as_ref().map_or_else(|| at.clone(), |root| root.join(&listed.name));
    let absent = IfAbsent::Fail("not found".to_owned());
    expected.entries.push(Entry::new(&listed.name, hub_cache::claim_of(&listed), vec![place.clone()], absent));

    // The first part of a split GGUF file stands for all of them, as it does for llama.cpp.
    let split = Numbered::parse(&listed.name).filter(|part| part.number == 1 && listed.name.ends_with(".gguf"));
    for name in split.iter().flat_map(|first| (2..=first.of).map(|number| first.sibling(number))) {
        let absent = IfAbsent::Fail("not found, but the split file needs this part; download it".to_owned());
        expected.entries.push(Entry::new(&name, Claim::named(&name), vec![place.parent().join(&name)], absent));
    }
    sets::group(&mut expected, Vec::new(), |_| true);
    expected
}
