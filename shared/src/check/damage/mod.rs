//! When files fail against a receipt: which of their tensors are damaged, or whether they were only re-sharded.

use foldhash::{HashMap, HashSet};

use super::files::CheckedFile;
use super::fingerprint::{DigestResults, FingerprintCheck};
use crate::checkpoint::{Content, Document, ExpectedFiles, Input, PathMapping};
use crate::human;
use crate::manifest::native;
use crate::receipt::{ModelDigests, Receipt, TensorDigest};
use crate::report::{Aspect, Outcome};
use crate::request::FingerprintRequest;
use crate::source::{Location, Source};
use crate::verdict::{self, Code, Finding};

const RESHARDED: &str = "it is not as the receipt lists it, but the model's tensors are";

/// The tensors that are in a folder now, to be hashed and held against its receipt.
pub struct DamageSearch {
    receipt: Receipt,
    fingerprint: FingerprintCheck,
    /// The files whose digests are right.
    intact: HashSet<String>,
}

/// What the tensors say of the files that failed.
#[derive(Default)]
pub(super) struct Damage {
    pub findings: Vec<Finding>,
    /// The full names of those that differ or are lost.
    pub tensors: Vec<String>,
    /// The old and new files of the models that were only re-sharded.
    resharded: HashSet<String>,
}

impl DamageSearch {
    /// `None` unless `expected` comes with a receipt, and some of the files with its tensors are not intact.
    pub(super) async fn plan(
        source: &dyn Source,
        expected: &ExpectedFiles,
        mapping: &PathMapping,
        files: &[CheckedFile],
    ) -> Option<Self> {
        let is_intact = |file: &&CheckedFile| file.result.passed.contains(&Aspect::Digest);
        let intact: HashSet<String> = files.iter().filter(is_intact).map(|file| file.result.name.clone()).collect();
        files.iter().find(|file| file.result.status == Outcome::Failed)?;
        let (receipt, home) = receipt_of(source, expected).await?;
        receipt.models.iter().flat_map(ModelDigests::files).find(|file| !intact.contains(*file))?;

        let listed: HashMap<String, &TensorDigest> =
            receipt.tensors().map(|(model, tensor)| (model.full_name(tensor), tensor)).collect();
        // The tensors of intact files need not be read again.
        let known = |name: &str, tensor: &TensorDigest| {
            let listed = listed.get(name).filter(|listed| listed.files == tensor.files)?;
            listed.digest.clone().filter(|_| tensor.files.iter().all(|file| intact.contains(file)))
        };
        let request = FingerprintRequest::new(Input::At(mapping.root.clone().or(home)?), PathMapping::default());
        let fingerprint = FingerprintCheck::plan_knowing(source, &request, |_, _, _| (), &known).await.ok()?;
        Some(Self { receipt, fingerprint, intact })
    }

    /// Its tasks are those of the search.
    pub fn fingerprint(&self) -> &FingerprintCheck {
        &self.fingerprint
    }

    pub(super) fn finish(&self, results: &DigestResults) -> Damage {
        let (_, details) = self.fingerprint.finish(results);
        let (found, mut damage) = (details.receipt, Damage::default());
        let is_affected = |model: &&ModelDigests| model.files().iter().any(|file| !self.intact.contains(*file));
        for listed in self.receipt.models.iter().filter(is_affected) {
            let in_its_place = found.models.iter().filter(|model| model.prefix == listed.prefix);
            match in_its_place.clone().find(|model| model.fingerprint == listed.fingerprint) {
                Some(same) => damage.add_same_model(listed, same),
                None => damage.add_tensors(listed, in_its_place.flat_map(|model| &model.tensors).collect()),
            }
        }
        damage.findings = verdict::fold_tensors(damage.findings);
        damage
    }
}

/// The receipt that was opened, or that lies in the opened folder, and the folder that it is in.
async fn receipt_of(source: &dyn Source, expected: &ExpectedFiles) -> Option<(Receipt, Option<Location>)> {
    match &expected.content {
        Content::Document(document) => Some((document.receipt()?.ok()?, expected.at.as_ref().map(Location::parent))),
        Content::Folder => {
            let document = Document::read(source, &expected.at.as_ref()?.join(native::FILE_NAME)).await.ok()?;
            Some((document.receipt()?.ok()?, expected.at.clone()))
        }
        Content::Weights => None,
    }
}

impl Damage {
    fn add_same_model(&mut self, listed: &ModelDigests, found: &ModelDigests) {
        let (tensors, fingerprint) = (human::count(listed.tensors.len(), "tensor"), found.fingerprint.as_deref());
        // In the same files, a changed byte outside the tensors may be a changed setting, such as a GGUF file's.
        if listed.tensors == found.tensors {
            let message = format!("all of its {tensors} are intact, so only a header, metadata or padding differs");
            return self.findings.push(Finding::note(Code::DigestMismatch, message).about(&listed.name));
        }
        let message = format!(
            "this is the same model, but its files differ: the {tensors} that the receipt lists in {} are now in {}, \
             and still have the fingerprint {}; `shardlens manifest --tensors` writes a receipt for these files",
            human::short_list(&listed.files()),
            human::short_list(&found.files()),
            fingerprint.unwrap_or_default(),
        );
        let is_gguf = |model: &ModelDigests| model.files().iter().any(|file| file.ends_with(".gguf"));
        if is_gguf(listed) || is_gguf(found) {
            let message = format!("{message}. No fingerprint covers the settings and tokenizer in a GGUF file");
            self.findings.push(Finding::not_checked(message));
        } else {
            self.findings.push(Finding::warning(Code::Resharded, message));
        }
        for model in [listed, found] {
            self.resharded.extend(model.files().into_iter().chain([&*model.name]).map(str::to_owned));
            self.resharded.extend(model.files().first().map(|file| index_beside(file)));
        }
    }

    fn add_tensors(&mut self, listed: &ModelDigests, found: Vec<&TensorDigest>) {
        let mut found: indexmap::IndexMap<&str, &TensorDigest> = found.into_iter().map(|it| (&*it.name, it)).collect();
        for tensor in &listed.tensors {
            let now = found.swap_remove(&*tensor.name);
            if let Some(fault) = fault(tensor, now) {
                let (name, file) = (listed.full_name(tensor), now.unwrap_or(tensor).files.first().cloned());
                self.findings.push(Finding { file, ..fault.about_tensor(&name) });
                self.tensors.push(name);
            }
        }
        for tensor in found.into_values() {
            let fault = Finding::error(Code::TensorAdded, "the receipt does not list this tensor");
            self.findings.push(fault.about_tensor(&listed.full_name(tensor)));
        }
    }

    /// Lets a file pass whose model was only re-sharded.
    pub fn excuse(&self, file: &mut CheckedFile) {
        if file.result.status != Outcome::Passed && self.resharded.contains(&file.result.name) {
            file.excuse(RESHARDED);
        }
    }
}

/// What the index of the set that `file` is part of would be called.
fn index_beside(file: &str) -> String {
    format!("{}.index.json", crate::checkpoint::unsharded(file))
}

/// What is wrong with a `listed` tensor, given what is there `now` under its name.
fn fault(listed: &TensorDigest, now: Option<&TensorDigest>) -> Option<Finding> {
    let form = |tensor: &TensorDigest| format!("{} {}", tensor.dtype, human::shape(&tensor.shape));
    let Some(now) = now else {
        let message = format!("this tensor is lost; it was in {}", human::short_list(&listed.files));
        return Some(Finding::error(Code::TensorRemoved, message));
    };
    let files = human::short_list(&now.files);
    let message = if form(now) != form(listed) {
        format!("it is {} in {files}, where the receipt has {}", form(now), form(listed))
    } else if now.digest.is_none() {
        format!("its elements cannot be read from {files}")
    } else if now.digest != listed.digest {
        format!("its values in {files} are not those that the receipt has the digest of")
    } else {
        return None;
    };
    Some(Finding::error(Code::TensorChanged, message))
}
