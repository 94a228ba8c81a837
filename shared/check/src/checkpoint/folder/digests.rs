//! Lists of digests that lie in a folder, such as `SHA256SUMS` and `a.bin.sha256`.

use super::{Folder, beside};
use crate::checkpoint::place::is_absolute;
use crate::checkpoint::{Document, IfAbsent, from_parent};
use crate::manifest::{Claim, Role, UnusedClaim, looks_like_file, native, sigstore, sums};
use crate::source::{SourceError, split_name};
use crate::verdict::{Code, Finding};

/// Whether a file's name says that it holds the digests of its folder.
pub fn is_list(name: &str) -> bool {
    let base = split_name(name).1.to_ascii_lowercase();
    let lists = [native::FILE_NAME, "sha256sums", "sha512sums", "sha1sums", "md5sums", "b3sums", "checklist.chk"];
    lists.contains(&base.trim_end_matches(".txt")) || is_signature(name) || sums::summed_by(&base).is_some()
}

fn is_signature(name: &str) -> bool {
    split_name(name).1 == sigstore::FILE_NAME
}

pub fn is_own_manifest(name: &str) -> bool {
    split_name(name).1 == native::FILE_NAME
}

impl Folder {
    pub(super) fn add_digest_list(&mut self, name: &str, mut document: Document) {
        let own = self.claims.get(name);
        if own.is_some_and(|own| own.digests.is_empty()) {
            // A list cannot hold its own digest, and is not part of what it vouches for.
            self.claims.shift_remove(name);
        } else if own.is_some_and(|own| own.size.is_some()) && !is_signature(name) {
            let message = "the Hub's own digests are used in place of this list; to check it, verify the list itself";
            self.findings.push(Finding::note(Code::NextStep, message).about(name));
            return;
        }
        let unused = document.unused_claims();
        if !is_signature(name)
            && let Some(names) = self.without_own_folder(name, &document.manifest.files)
        {
            document.manifest.files.iter_mut().zip(names).for_each(|(claim, name)| claim.name = Some(name));
            self.findings.push(from_parent::note(name));
        }
        self.add_claims(name, document.manifest, unused);
    }

    /// The names of the `claims` of the list `by` without their first folder, if only that finds them, and finds all.
    fn without_own_folder(&self, by: &str, claims: &[Claim]) -> Option<Vec<String>> {
        let slashed: Vec<String> = claims.iter().map(|claim| claim.label().replace('\\', "/")).collect();
        let is_there = |name: &str| self.present.contains(&beside(by, name));
        let (folder, _) =
            slashed.first().filter(|name| !is_absolute(name))?.trim_start_matches("./").split_once('/')?;
        let shorten = |name: &String| {
            let rest = name.trim_start_matches("./").strip_prefix(folder)?.strip_prefix('/')?;
            (!is_there(name) && is_there(rest)).then(|| rest.to_owned())
        };
        slashed.iter().map(shorten).collect()
    }

    pub(super) fn add_unreadable_list(&mut self, name: &str, error: SourceError) {
        // A `.sha256` file that has no file of its name beside it may hold anything.
        let is_stray =
            sums::summed_by(name).is_some_and(|summed| looks_like_file(summed) && !self.present.contains(summed));
        let finding =
            if is_stray { Finding::note(Code::NotChecked, error.message) } else { Finding::unusable(error.message) };
        self.findings.push(finding.about(name));
    }

    /// Takes in what the document called `by` claims of one file.
    pub(super) fn add_claim(&mut self, by: &str, listed: Claim) {
        let path = match &listed.name {
            Some(name) => Some(self.listed_path(by, name)),
            None => self.file_summed_by(by),
        };
        let Some(path) = path else {
            return self.add_unused(by, UnusedClaim::nameless_digests("its only line", listed.digests.len()));
        };
        // A list that was written into the folder as it was hashed has its own digest, out of date.
        if path == by {
            return;
        }
        if listed.role == Role::Pinned && !self.present.contains(&path) {
            let why = || IfAbsent::NotChecked(format!("{by} pins this input, which is not in the folder"));
            self.needed.entry(path.clone()).or_insert_with(why);
            self.claims.entry(path.clone()).or_insert_with(|| Claim { role: Role::Pinned, ..Claim::named(&path) });
        }
        self.need(&path, by);
        let claim = &mut self.claims[&path];
        if claim.size.zip(listed.size).is_some_and(|(known, size)| known != size) {
            let message = format!("{by} gives it another size than is listed elsewhere; write the lists again");
            self.findings.push(Finding::error(Code::SizeMismatch, message).about(&path));
        }
        claim.size = claim.size.or(listed.size);
        claim.count = claim.count.or(listed.count);
        // Digests that disagree are all kept, so that the file fails against one of them.
        listed.digests.into_iter().for_each(|digest| claim.add(digest));
    }

    /// The name in this folder of what the list `by` calls `name`, which may be a path from elsewhere.
    fn listed_path(&self, by: &str, name: &str) -> String {
        let slashed = name.replace('\\', "/");
        let tails = slashed.match_indices('/').filter(|_| is_absolute(&slashed)).map(|(at, _)| &slashed[at + 1..]);
        let mut paths = [name, &slashed].into_iter().chain(tails).map(|name| beside(by, name));
        paths.find(|path| self.present.contains(path)).unwrap_or_else(|| beside(by, &slashed))
    }

    /// The file whose digest is alone in `list`: `a.bin` for `a.bin.sha256`, and for `a.sha256` if
    /// no other file is called `a`.
    fn file_summed_by(&self, list: &str) -> Option<String> {
        let summed = sums::summed_by(list)?;
        if self.present.contains(summed) {
            return Some(summed.to_owned());
        }
        let stem = format!("{summed}.");
        let with_stem = self.present.range(stem.clone()..).take_while(|name| name.starts_with(&stem));
        let mut namesakes = with_stem.filter(|name| !is_list(name) && !name[stem.len()..].contains('/'));
        match (namesakes.next(), namesakes.next()) {
            _ if looks_like_file(summed) => Some(summed.to_owned()),
            (Some(only), None) => Some(only.clone()),
            _ => None,
        }
    }
}
