//! The report that a script left in a folder, among all the other small files there.

use foldhash::HashSet;
use futures::StreamExt;

use crate::checkpoint::{Content, Document, Entry, ExpectedFiles, is_config};
use crate::manifest::{Claim, Family, Role};
use crate::source::{Location, Source, read_all};
use crate::text;

const ENDINGS: [&str; 9] = [".json", ".jsonl", ".yaml", ".yml", ".csv", ".tsv", ".txt", ".md", ".log"];

/// Tokenizers and trainers write these, and some are large.
const NO_REPORTS: [&str; 5] = ["vocab.json", "vocab.txt", "merges.txt", "added_tokens.json", "trainer_state.json"];

const MOST_TRIED: usize = 256;
const LARGEST: u64 = 8_000_000;
const AT_ONCE: usize = 8;

impl ExpectedFiles {
    /// For a folder whose own lists have no digest of its weights: the document at its top that says most about them.
    pub async fn report_inside(&self, source: &dyn Source) -> Option<(Location, Document)> {
        let folder = self.at.as_ref().filter(|_| self.content == Content::Folder)?;
        // In a folder of other data, any file may be the subject of a report.
        let subjects: Vec<&Entry> =
            self.entries.iter().filter(|entry| entry.model.is_some() || self.models.is_empty()).collect();
        if subjects.iter().any(|entry| !entry.claim.digests.is_empty()) {
            return None;
        }
        let names: HashSet<&str> = subjects.iter().map(|entry| last_part(&entry.name)).collect();

        let mut candidates: Vec<&Entry> = self.entries.iter().filter(|entry| may_be_report(&entry.name)).collect();
        let likely: Vec<&Entry> = self.likely_manifests().collect();
        candidates.sort_by_key(|entry| !likely.contains(entry));
        let read = async |entry: &Entry| {
            let at = folder.join(&entry.name);
            let text = text::decode(&read_all(source, &at, LARGEST).await.ok()?).ok()?;
            Some((at, Document::parse(text).ok()?))
        };
        let mut documents = futures::stream::iter(candidates).take(MOST_TRIED).map(read).buffered(AT_ONCE);
        let (mut best, mut best_worth) = (None, (0, 0));
        while let Some(found) = documents.next().await {
            let own_worth = found.as_ref().map_or((0, 0), |(_, document)| worth(document, &names));
            if own_worth > best_worth {
                (best, best_worth) = (found, own_worth);
            }
        }
        best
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
