//! The files that a folder or repository should have, and all that they claim about one another.

use std::collections::HashSet;

use futures::StreamExt;
use indexmap::IndexMap;

use super::place::is_absolute;
use super::sets::{self, Numbered, has_weights_name};
use super::{Content, Document, Entry, ExpectedFiles, IfAbsent, PathMapping, hub_cache};
use crate::finding::{Code, Finding};
use crate::manifest::{Claim, Detail, Index, Manifest, native, sums};
use crate::source::{Listed, Located, Location, Source, SourceError, split_name};
use crate::{human, limits};

const PARTIAL_ENDINGS: [&str; 7] =
    [".incomplete", ".part", ".partial", ".crdownload", ".aria2", ".download", ".filepart"];

fn is_partial(name: &str) -> bool {
    PARTIAL_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// Diffusers puts a variant before the extension: `….safetensors.index.fp16.json`.
fn is_index(name: &str) -> bool {
    name.ends_with(".json") && split_name(name).1.contains(".index.")
}

/// Whether a file's name says that it holds the digests of its folder.
fn is_digest_list(name: &str) -> bool {
    let base = split_name(name).1.to_ascii_lowercase();
    let lists = [native::FILE_NAME, "sha256sums", "sha512sums", "sha1sums", "md5sums", "b3sums", "checklist.chk"];
    lists.contains(&base.trim_end_matches(".txt")) || sums::summed_by(&base).is_some()
}

/// The name, in the whole folder, of what the document `by` calls `name`.
fn beside(by: &str, name: &str) -> String {
    format!("{}{}", split_name(by).0, name.trim_start_matches("./"))
}

struct Folder {
    claims: IndexMap<String, Claim>,
    /// The files that are there: those of the copy, when `--root` names one.
    present: HashSet<String>,
    /// Absent files that something needs, with the reason.
    needed: IndexMap<String, String>,
    findings: Vec<Finding>,
}

pub(super) async fn open(
    source: &dyn Source,
    at: Location,
    files: Vec<Listed>,
    mapping: &PathMapping,
) -> Result<ExpectedFiles, SourceError> {
    let (root, copy) = match &mapping.root {
        None => (at.clone(), None),
        Some(root) => match source.locate(root).await.map_err(|error| error.about(root))? {
            Located::Folder { at, files } => (at, Some(files)),
            Located::File { .. } => return Err(SourceError::other(format!("the root {root} is not a folder"))),
        },
    };
    let there = copy.as_ref().unwrap_or(&files);
    let content = files.iter().filter(|file| file.unreadable.is_none() && !hub_cache::is_bookkeeping(&file.name));
    let mut folder = Folder {
        claims: content
            .filter(|file| !is_partial(&file.name))
            .map(|file| (file.name.clone(), hub_cache::claim_of(file)))
            .collect(),
        present: there.iter().map(|file| file.name.clone()).collect(),
        needed: IndexMap::new(),
        findings: leftovers(there, &hub_cache::blobs(source, &root).await),
    };
    hub_cache::add_digests(source, &at, &files, &mut folder.claims).await;

    let mut indexes = Vec::new();
    for (name, manifest) in folder.read_documents(source, &at).await {
        match manifest.detail {
            Detail::Index(index) => indexes.extend(folder.add_index(&name, index).map(|index| (name, index))),
            _ if is_digest_list(&name) => folder.add_digest_list(&name, manifest),
            _ => {}
        }
    }
    folder.complete_sets(&indexes)?;
    folder.drop_unneeded();

    let mut expected = ExpectedFiles::new(at.to_string(), Some(at), Content::Folder);
    for (name, claim) in folder.claims {
        let why = folder.needed.get(&name).map_or("not found; download or copy it again".to_owned(), Clone::clone);
        expected.entries.push(Entry::new(&name, claim, vec![root.join(&name)], IfAbsent::Fail(why)));
    }
    expected.entries.sort_by(|a, b| a.name.cmp(&b.name));
    expected.findings = folder.findings;
    sets::group(&mut expected, indexes, has_weights_name);
    Ok(expected)
}

/// Unfinished downloads, and folders that could not be looked into.
fn leftovers(files: &[Listed], blobs: &[String]) -> Vec<Finding> {
    let message = "left by a download that has not finished; finish the download, or delete this file";
    let partial = files.iter().map(|file| &file.name).chain(blobs).filter(|name| is_partial(name));
    let unreadable =
        files.iter().filter_map(|file| Some(Finding::not_checked(file.unreadable.as_ref()?).about(&file.name)));
    partial.map(|name| Finding::warning(Code::PartialDownload, message).about(name)).chain(unreadable).collect()
}

impl Folder {
    async fn read_documents(&mut self, source: &dyn Source, at: &Location) -> Vec<(String, Manifest)> {
        let names = self.claims.keys().filter(|name| is_index(name) || is_digest_list(name)).cloned();
        let read = async |name: String| (Document::read(source, &at.join(&name)).await.map(|read| read.manifest), name);
        let mut manifests = Vec::new();
        for (result, name) in futures::stream::iter(names).map(read).buffered(8).collect::<Vec<_>>().await {
            match result {
                Ok(manifest) => manifests.push((name, manifest)),
                // A `.sha256` file may hold anything.
                Err(_) if sums::summed_by(&name).is_some() => {}
                Err(error) => self.findings.push(Finding::unusable(error.message).about(&name)),
            }
        }
        manifests
    }

    fn need(&mut self, name: &str, by: &str) {
        self.claims.entry(name.to_owned()).or_insert_with(|| Claim::named(name));
        if !self.present.contains(name) {
            self.needed
                .entry(name.to_owned())
                .or_insert_with(|| format!("not found, but {by} needs it; download or copy it again"));
        }
    }

    /// Returns the index with its shards under their names in the folder, unless it is unused.
    fn add_index(&mut self, name: &str, mut index: Index) -> Option<Index> {
        index.shards = index.shards.into_iter().map(|(shard, tensors)| (beside(name, &shard), tensors)).collect();
        if !index.shards.keys().any(|shard| self.present.contains(shard)) {
            let first = index.shards.keys().next().filter(|_| self.present.contains(name))?;
            let mut others: Vec<&String> = self
                .present
                .iter()
                .filter(|other| split_name(other).0 == split_name(name).0 && has_weights_name(other))
                .collect();
            others.sort();
            if let Some(successor) = others.iter().find(|other| sets::unsharded(other) == sets::unsharded(first)) {
                let message = format!(
                    "this index is stale: it lists {}, none of which is here, while the weights are in {successor}; \
                     delete it or write it again",
                    human::count(index.shards.len(), "shard"),
                );
                self.findings.push(Finding::error(Code::StaleIndex, message).about(name));
            } else if others.iter().any(|other| other.ends_with(".safetensors") || other.contains("model")) {
                let message = "none of its shards is here, but the model is in another format, so it is ignored";
                self.findings.push(Finding::warning(Code::StaleIndex, message).about(name));
                return None;
            }
        }
        index.shards.keys().for_each(|shard| self.need(shard, name));
        Some(index)
    }

    /// The name in this folder of what the list `by` calls `name`, which may be a path from elsewhere.
    fn listed_path(&self, by: &str, name: &str) -> String {
        let slashed = name.replace('\\', "/");
        let tails = slashed.match_indices('/').filter(|_| is_absolute(&slashed)).map(|(at, _)| &slashed[at + 1..]);
        let mut paths = [name, &slashed].into_iter().chain(tails).map(|name| beside(by, name));
        paths.find(|path| self.present.contains(path)).unwrap_or_else(|| beside(by, &slashed))
    }

    fn add_digest_list(&mut self, name: &str, manifest: Manifest) {
        // A list cannot hold its own digest, and is not part of what it vouches for.
        if self.claims.get(name).is_some_and(|own| own.digests.is_empty()) {
            self.claims.shift_remove(name);
        } else if matches!(self.claims.get(name), Some(own) if own.size.is_some()) {
            // On the Hub, every file has a digest already.
            return;
        }
        let faults = manifest.findings.into_iter().filter(|finding| finding.code != Code::GuessedDigest);
        self.findings.extend(faults.map(|finding| if finding.file.is_some() { finding } else { finding.about(name) }));
        for listed in manifest.files {
            let path = match &listed.name {
                Some(listed) => Some(self.listed_path(name, listed)),
                None => sums::summed_by(name).filter(|summed| self.present.contains(*summed)).map(str::to_owned),
            };
            let Some(path) = path.filter(|path| path != name) else { continue };
            self.need(&path, name);
            let claim = &mut self.claims[&path];
            claim.size = claim.size.or(listed.size);
            // Digests that disagree are all kept, so that the file fails against one of them.
            listed.digests.into_iter().for_each(|digest| claim.add(digest));
        }
    }

    /// Needs every member of each N-of-M set that has one here and no index to speak for it.
    fn complete_sets(&mut self, indexes: &[(String, Index)]) -> Result<(), SourceError> {
        let indexed = indexes.iter().flat_map(|(_, index)| index.shards.keys());
        let mut done: HashSet<String> = indexed.filter_map(|name| Some(Numbered::parse(name)?.set())).collect();
        let here: Vec<String> = self.claims.keys().filter(|name| self.present.contains(*name)).cloned().collect();
        for set in here.iter().filter_map(|name| Numbered::parse(name)).filter(|set| done.insert(set.set())) {
            let members: Vec<String> = set.members(|name| self.present.contains(name)).collect();
            members.iter().for_each(|member| self.need(member, &format!("its set of {}", set.of)));
            if self.claims.len() > limits::FILES {
                return Err(SourceError::too_many_files());
            }
        }
        Ok(())
    }

    /// A copy may leave out files that nothing in it needs, as long as it has weights.
    fn drop_unneeded(&mut self) {
        let has_weights = self.claims.keys().any(|name| has_weights_name(name));
        let is_of_use = |name: &String| self.present.contains(name) && (has_weights_name(name) || !has_weights);
        if !self.claims.keys().any(is_of_use) {
            return;
        }
        let is_left_out = |name: &String| !self.present.contains(name) && !self.needed.contains_key(name);
        let left_out: Vec<String> = self.claims.keys().filter(|name| is_left_out(name)).cloned().collect();
        if !left_out.is_empty() {
            self.claims.retain(|name, _| !is_left_out(name));
            let message = format!(
                "the copy is partial: it lacks {}: {}",
                human::count(left_out.len(), "file"),
                human::short_list(&left_out)
            );
            self.findings.push(Finding { files: left_out, ..Finding::warning(Code::PartialCopy, message) });
        }
    }
}
