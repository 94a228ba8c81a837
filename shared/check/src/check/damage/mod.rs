//! When files fail against a receipt: which of their tensors are damaged, or whether they were only re-sharded.

mod files;
mod receipts;

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;

use self::files::{Fate, Fates};
pub(super) use self::receipts::check_receipts;
use super::files::CheckedFile;
use super::fingerprint::{self, FingerprintCheck};
use crate::checkpoint::{Content, Document, ExpectedFiles, FileLookup, Input, PathMapping, is_part_of_set, unsharded};
use crate::human;
use crate::manifest::native;
use crate::model::Checkpoint;
use crate::receipt::{ModelDigests, Receipt, TensorDigest};
use crate::report::Outcome;
use crate::source::{Location, Source, SourceError};
use crate::verdict::{self, Code, Finding, Severity};
use crate::work::Runner;

const RESHARDED: &str = "it is not as the receipt lists it, but the model's tensors are";

/// What the tensors say of the files that failed.
#[derive(Default)]
pub(super) struct Damage {
    pub findings: Vec<Finding>,
    /// The full names of those that differ or are lost.
    pub tensors: Vec<String>,
    pub bytes_hashed: u64,
    /// How many models still have the fingerprint that the receipt claims, in other files.
    pub resharded_models: usize,
    /// The old and new files of the models that were only re-sharded.
    resharded: HashSet<String>,
}

/// Hashes the tensors that are there now, if `expected` comes with a receipt and some of the files with its
/// tensors are not intact.
pub(super) async fn search(
    runner: &impl Runner,
    expected: &ExpectedFiles,
    mapping: &PathMapping,
    files: &[CheckedFile],
) -> Result<Damage, SourceError> {
    let failed = || files.iter().filter(|file| file.result.status == Outcome::Failed);
    // A receipt that a signature contradicts says nothing of the tensors.
    let is_receipt_wrong = failed().any(|file| file.result.name == native::FILE_NAME);
    if failed().next().is_none() || is_receipt_wrong {
        return Ok(Damage::default());
    }
    let Some((receipt, home)) = receipt_of(runner.source(), expected).await else { return Ok(Damage::default()) };
    let fates = Fates::new(files);
    let affected: Vec<&ModelDigests> = receipt.models.iter().filter(|model| !fates.are_intact(model.files())).collect();
    if affected.is_empty() {
        return Ok(Damage::default());
    }
    let Some(checkpoint) = open_folder(runner, expected, mapping, home).await else { return Ok(Damage::default()) };

    // The tensors of intact files need not be read again.
    let intact = receipt.tensors().map(|(_, tensor)| tensor).filter(|tensor| fates.are_intact(&tensor.files));
    let digests: HashMap<_, _> = intact.map(|tensor| ((&tensor.files, &tensor.name), &tensor.digest)).collect();
    let known = |tensor: &TensorDigest| (*digests.get(&(&tensor.files, &tensor.name))?).clone();
    let check = FingerprintCheck::new(&checkpoint, &[], &known)?;
    let (verdict, details) = check.hash(runner).await?;

    let mut damage = Damage { bytes_hashed: check.tensor_bytes(), ..Damage::default() };
    for listed in affected {
        let successor = fates.successor(listed, &details.receipt.models);
        match successor {
            Some(same) if same.fingerprint == listed.fingerprint => damage.add_same_model(listed, same, &fates),
            _ => damage.add_tensors(listed, successor.map_or(&[], |model| &model.tensors), &fates),
        }
        if let Some(successor) = successor {
            damage.add_faults_of_new_files(listed, successor, verdict.findings());
        }
    }
    damage.findings = verdict::fold_tensors(damage.findings);
    Ok(damage)
}

/// The weights to judge. Where the files of a receipt are no longer as it lists them, the model may have been
/// re-sharded, and so its folder is taken as it is now.
pub(super) async fn as_it_is_now(runner: &impl Runner, listed: Checkpoint, mapping: &PathMapping) -> Checkpoint {
    let is_as_listed = |file: &FileLookup| {
        file.inspection().is_some_and(|found| file.entry.claim.size.is_none_or(|size| found.size == Some(size)))
    };
    if listed.survey.files.iter().all(is_as_listed) {
        return listed;
    }
    let Some((_, home)) = receipt_of(runner.source(), &listed.expected).await else { return listed };
    open_folder(runner, &listed.expected, mapping, home).await.unwrap_or(listed)
}

/// The folder of a receipt's files, as it is now.
async fn open_folder(
    runner: &impl Runner,
    expected: &ExpectedFiles,
    mapping: &PathMapping,
    home: Option<Location>,
) -> Option<Checkpoint> {
    let folder = Input::At(mapping.root.clone().or(home)?);
    match fingerprint::open(runner, &folder, &PathMapping::default()).await {
        Ok(checkpoint) => Some(checkpoint),
        // A web server lists no folder, so there only the receipt's own files can be searched.
        Err(_) => fingerprint::open(runner, &Input::At(expected.at.clone()?), mapping).await.ok(),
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
    fn add_same_model(&mut self, listed: &ModelDigests, found: &ModelDigests, fates: &Fates) {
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
        if listed.is_gguf() || found.is_gguf() {
            let message = format!("{message}. No fingerprint covers the settings and tokenizer in a GGUF file");
            self.findings.push(Finding::not_checked(message));
        } else {
            self.findings.push(Finding::warning(Code::Resharded, message));
        }

        self.resharded_models += 1;
        // An old file that is still there, and is no part of the new model, stays a fault.
        let has_lost_its_index = found.files().iter().any(|file| is_part_of_set(file)) && !has_index(found);
        let old_index = index_beside(listed).filter(|_| !has_lost_its_index || found.is_gguf());
        let old_files = listed.files().into_iter().map(str::to_owned).chain(old_index);
        self.resharded.extend(old_files.filter(|file| fates.of(file) == Fate::Absent));
        self.resharded.extend(found.files().into_iter().chain([&*found.name]).map(str::to_owned));
    }

    /// No receipt vouches for new files, so what their headers and their index show must count.
    fn add_faults_of_new_files(&mut self, listed: &ModelDigests, found: &ModelDigests, findings: &[Finding]) {
        let old_files: HashSet<&str> = listed.files().into_iter().collect();
        if found.files().iter().all(|file| old_files.contains(file) && !self.resharded.contains(*file)) {
            return;
        }
        let indexes = [listed, found].map(index_beside);
        let concerned: HashSet<&str> =
            found.files().into_iter().chain(indexes.iter().flatten().map(String::as_str)).collect();
        let is_concerned = |finding: &&Finding| finding.file.as_deref().is_some_and(|file| concerned.contains(file));
        self.findings.extend(findings.iter().filter(|it| it.severity != Severity::Note).filter(is_concerned).cloned());
    }

    fn add_tensors(&mut self, listed: &ModelDigests, found: &[TensorDigest], fates: &Fates) {
        let mut found: IndexMap<&str, &TensorDigest> = found.iter().map(|it| (&*it.name, it)).collect();
        for tensor in &listed.tensors {
            let now = found.swap_remove(&*tensor.name);
            // A file that could not be read is told of as that, and its tensors may well be sound.
            let is_unread = now.is_none_or(|now| now.digest.is_none());
            if is_unread && tensor.files.iter().any(|file| fates.of(file) == Fate::Unknown) {
                continue;
            }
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

    /// Whether `file` is an old or a new one of a model that was only re-sharded.
    pub fn explains(&self, file: &str) -> bool {
        self.resharded.contains(file)
    }

    /// Drops the faults of a file whose model was only re-sharded.
    pub fn excuse(&self, file: &mut CheckedFile) {
        if file.result.status != Outcome::Passed && self.explains(&file.result.name) {
            file.excuse(RESHARDED);
        }
    }
}

fn has_index(model: &ModelDigests) -> bool {
    model.name.ends_with(".json")
}

/// What the index of `model` is called, or would be.
fn index_beside(model: &ModelDigests) -> Option<String> {
    if has_index(model) {
        return Some(model.name.clone());
    }
    Some(format!("{}.index.json", unsharded(model.files().first()?)))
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
