//! The reports that scripts left in a folder, among all the other small files there.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use futures::StreamExt;

use crate::checkpoint::sets::{self, holds_model};
use crate::checkpoint::{Content, Document, Entry, ExpectedFiles, is_config};
use crate::manifest::{Claim, Family, Role};
use crate::source::{Location, Source, read_all};
use crate::verdict::{Code, Finding};
use crate::{human, text};

const ENDINGS: [&str; 9] = [".json", ".jsonl", ".yaml", ".yml", ".csv", ".tsv", ".txt", ".md", ".log"];

/// Tokenizers and trainers write these, and some are large.
const NO_REPORTS: [&str; 5] = ["vocab.json", "vocab.txt", "merges.txt", "added_tokens.json", "trainer_state.json"];

const MOST_TRIED: usize = 256;
const LARGEST: u64 = 8_000_000;
const AT_ONCE: usize = 8;

impl ExpectedFiles {
    /// The documents at the top of a folder that say something of its weights, those that say most first.
    pub async fn reports_inside(&self, source: &dyn Source) -> Vec<(Location, Document)> {
        // What the Hub itself says of a file outranks any text that was uploaded with it.
        let is_open_to_reports = self.content == Content::Folder && !self.has_hub_digests;
        let Some(folder) = self.at.as_ref().filter(|_| is_open_to_reports) else { return Vec::new() };
        let names: HashSet<&str> = self.subjects().map(|entry| last_part(&entry.name)).collect();

        let mut candidates: Vec<&Entry> = self.entries.iter().filter(|entry| may_be_report(&entry.name)).collect();
        let likely: Vec<&Entry> = self.likely_manifests().collect();
        candidates.sort_by_key(|entry| !likely.contains(entry));
        let read = async |entry: &Entry| {
            let at = folder.join(&entry.name);
            let text = text::decode(&read_all(source, &at, LARGEST).await.ok()?).ok()?;
            let document = Document::parse(text).ok()?;
            let worth = worth(&document, &names);
            (worth > (0, 0)).then_some((worth, at, document))
        };
        let documents = futures::stream::iter(candidates).take(MOST_TRIED).map(read).buffered(AT_ONCE);
        let mut reports: Vec<_> = documents.filter_map(std::future::ready).collect().await;
        reports.sort_by_key(|(worth, ..)| Reverse(*worth));
        reports.into_iter().map(|(_, at, document)| (at, document)).collect()
    }

    /// The files that a report would be about: the weights, or in a folder of other data any file.
    fn subjects(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.model.is_some() || self.models.is_empty())
    }

    pub fn has_digests(&self) -> bool {
        self.subjects().any(|entry| !entry.claim.digests.is_empty())
    }

    /// Also expects the weights files of `folder` that these leave out, of which nothing is then claimed.
    pub fn add_other_weights(&mut self, folder: &Self) {
        let listed: HashSet<&Location> = self.entries.iter().flat_map(|entry| &entry.places).collect();
        let is_left_out =
            |entry: &&Entry| holds_model(&entry.name) && !entry.places.iter().any(|at| listed.contains(at));
        let others: Vec<Entry> = folder.entries.iter().filter(is_left_out).cloned().collect();
        let positions = (self.entries.len()..self.entries.len() + others.len()).collect();
        self.entries.extend(others);
        sets::add_models(self, positions);
    }

    /// Files cannot be right by both these claims and those of the `rival` document called `name`, if they disagree.
    pub fn dispute(&self, rival: &Self, name: &str) -> Option<Finding> {
        let by_place = self.subjects().flat_map(|entry| entry.places.iter().map(move |at| (at, entry)));
        let by_place: HashMap<&Location, &Entry> = by_place.collect();
        let (mut disputed, mut has_agreed) = (Vec::new(), false);
        for other in rival.entries.iter().filter(|other| other.claim.role != Role::Pinned) {
            let Some(own) = other.places.iter().find_map(|at| by_place.get(at)) else { continue };
            let mut pairs = own.claim.digests.iter().flat_map(|a| other.claim.digests.iter().map(move |b| (a, b)));
            match pairs.find_map(|(a, b)| a.agrees_with(b)) {
                Some(true) => has_agreed = true,
                Some(false) => disputed.push(own.name.as_str()),
                None => {}
            }
        }
        let files = human::short_list(&disputed);
        let finding = if has_agreed {
            let cause = "they have changed since one of the two was written";
            Finding::error(
                Code::DigestMismatch,
                format!("it and another list differ in the digests of {files}; {cause}"),
            )
        } else {
            let cause = "either they have changed, or it is about another checkpoint and does not belong here";
            Finding::not_checked(format!("it and another list differ in the digests of {files}; {cause}"))
        };
        (!disputed.is_empty()).then(|| finding.about(name))
    }
}

fn may_be_report(name: &str) -> bool {
    let is_known = is_config(name) || name.ends_with(".index.json") || NO_REPORTS.contains(&name);
    !name.contains('/') && !is_known && ENDINGS.iter().any(|ending| name.to_ascii_lowercase().ends_with(ending))
}

fn last_part(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// How many of the files called `names` it has a digest of, and how many it says anything about.
fn worth(document: &Document, names: &HashSet<&str>) -> (usize, usize) {
    // A merge report is about two checkpoints, and `check-merge` is its proof.
    if matches!(document.manifest.family, Family::Merge | Family::WeightIndex | Family::LfsPointer) {
        return (0, 0);
    }
    let is_about_them = |claim: &&Claim| claim.role != Role::Pinned && names.contains(last_part(claim.label()));
    let claims = || document.manifest.files.iter().filter(is_about_them);
    let has_digest = |claim: &&Claim| !claim.digests.is_empty();
    let says_anything = |claim: &&Claim| has_digest(claim) || claim.size.is_some() || claim.count.is_some();
    (claims().filter(has_digest).count(), claims().filter(says_anything).count())
}
