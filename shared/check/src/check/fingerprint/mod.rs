//! `fingerprint`: a digest of each stored tensor, and one of each model, whatever its sharding and container.

mod plan;
mod units;
pub(super) mod vouch;

pub use self::units::{FileUnit, TensorUnit};

use self::plan::{DigestResults, Origin, Plan};
use super::headers::CheckedHeaders;
use super::{damage, header_progress};
use crate::checkpoint::{ExpectedFiles, Input, PathMapping, Scope};
use crate::format::Format;
use crate::human;
use crate::ids::{Side, TensorId};
use crate::manifest::native;
use crate::model::{Checkpoint, ModelPart};
use crate::receipt::{ComposedWeight, ModelDigests, Receipt, TensorDigest};
use crate::report::{Details, FingerprintDetails, Outcome, Report};
use crate::request::FingerprintRequest;
use crate::source::SourceError;
use crate::verdict::{self, CheckDepth, Finding, Inventory, State, Status, Verdict};
use crate::work::{Results, Runner, Unit};

pub async fn run(request: &FingerprintRequest, runner: &impl Runner) -> Result<Report, SourceError> {
    let checkpoint = open(runner, &request.source, &request.placement).await?;
    let (mut verdict, details) = FingerprintCheck::new(&checkpoint, &request.files, &|_| None)?.hash(runner).await?;
    if request.files.is_empty() {
        verdict.add(damage::check_receipts(runner.source(), &checkpoint, &details.receipt.models).await);
    } else {
        verdict.add(vouch::check_crcs(runner, &request.source).await?);
        let expected = ExpectedFiles::open_for_receipt(runner.source(), &request.source).await?;
        verdict.add(vouch::check_claims(runner, &expected, &details.files).await?);
    }
    Ok(Report::new(verdict, Details::Fingerprint(details), runner.now()))
}

/// Gives the digest of a tensor that need not be read.
type Known<'a> = &'a dyn Fn(&TensorDigest) -> Option<String>;

/// A model whose tensors lack only their digests.
struct PlannedModel {
    digests: ModelDigests,
    /// One for each of its tensors.
    origins: Vec<Origin>,
}

pub(super) struct FingerprintCheck<'a> {
    checkpoint: &'a Checkpoint,
    /// Those of the checkpoint's models that have tensors, each with its position there.
    models: Vec<(usize, PlannedModel)>,
    plan: Plan,
    /// What each file unit's file is called.
    file_names: Vec<String>,
}

impl<'a> FingerprintCheck<'a> {
    /// `files` are hashed whole too. Each has its name in the folder, and its size if that is known.
    pub fn new(checkpoint: &'a Checkpoint, files: &[(String, u64)], known: Known) -> Result<Self, SourceError> {
        let mut plan = Plan::default();
        for (name, size) in files {
            let folder = checkpoint.expected.folder().ok_or(SourceError::other("only a folder has files to list"))?;
            plan.add_file(folder.join(name), *size);
        }
        let planned = checkpoint.models().into_iter().map(|model| plan_model(checkpoint, &model, &mut plan, known));
        let models = planned.enumerate().filter(|(_, model)| !model.origins.is_empty()).collect();
        plan.finish();
        let file_names = files.iter().map(|(name, _)| name.clone()).collect();
        Ok(Self { checkpoint, models, plan, file_names })
    }

    /// The bytes of the tensors that lie in no file which is hashed whole.
    pub fn tensor_bytes(&self) -> u64 {
        self.plan.tensor_units.iter().map(Unit::bytes).sum()
    }

    pub async fn hash(&self, runner: &impl Runner) -> Result<(Verdict, FingerprintDetails), SourceError> {
        self.hash_after(runner.complete(self.file_units()).await?, runner).await
    }

    pub fn file_units(&self) -> &[FileUnit] {
        &self.plan.file_units
    }

    /// Does the rest, once its file units have given the results in `files`.
    pub async fn hash_after(
        &self,
        files: Results<FileUnit>,
        runner: &impl Runner,
    ) -> Result<(Verdict, FingerprintDetails), SourceError> {
        let tensors = runner.complete(&self.plan.tensor_units).await?;
        Ok(self.finish(&DigestResults { tensors, files }))
    }

    /// Gives the names, dtypes and shapes of the tensors, and no digests.
    pub fn list(&self) -> (Verdict, FingerprintDetails) {
        self.finish(&DigestResults::default())
    }

    fn finish(&self, results: &DigestResults) -> (Verdict, FingerprintDetails) {
        let checkpoint = self.checkpoint;
        let mut inventory = Inventory::default();
        inventory.list_files(Side::Base, checkpoint.survey.files.iter().map(|file| file.entry.name.as_str()));
        let tensors = self.models.iter().flat_map(|(_, model)| &model.digests.tensors);
        inventory.list_tensors(Side::Base, tensors.map(|tensor| tensor.name.as_str()));

        let mut headers = CheckedHeaders::new(checkpoint);
        headers.forgive_excluded();
        headers.record_files(&mut inventory, Side::Base);
        let mut findings = headers.findings_of_files();

        let (mut models, doubts) = self.digest_tensors(results, &mut inventory);
        findings.extend(verdict::fold_tensors(doubts));
        let parts = checkpoint.models();
        for (model, (position, _)) in models.iter_mut().zip(&self.models) {
            model.fingerprint = model.compute_fingerprint().filter(|_| is_sound(&parts[*position], &headers));
        }
        if Status::allowed_by(&findings) == Status::Passed {
            findings.extend(explain_absent_fingerprints(checkpoint.name(), &models));
        }
        let (files, unhashed) = self.whole_files(results);
        findings.extend(unhashed);

        let in_scope = headers.unread.iter().filter(|file| file.exclusion.is_none());
        let receipt = Receipt::new(models, in_scope.map(|file| file.name().to_owned()).collect());
        let has_digests = receipt.tensors().any(|(_, tensor)| tensor.digest.is_some());
        let depth = if has_digests { CheckDepth::Digests } else { CheckDepth::Headers };
        let details = FingerprintDetails { source: checkpoint.name().to_owned(), receipt, files };
        (inventory.finish(depth, findings), details)
    }

    /// The models with their tensors' digests, and why some have none.
    fn digest_tensors(&self, results: &DigestResults, inventory: &mut Inventory) -> (Vec<ModelDigests>, Vec<Finding>) {
        let (mut models, mut doubts, mut index) = (Vec::new(), Vec::new(), 0);
        for (_, PlannedModel { digests, origins }) in &self.models {
            let mut model = digests.clone();
            for (tensor, origin) in model.tensors.iter_mut().zip(origins) {
                let id = TensorId { side: Side::Base, index };
                index += 1;
                match self.plan.digest(origin, results) {
                    Ok(digest) => {
                        tensor.digest = Some(digest);
                        inventory.record(id, State::Passed);
                    }
                    Err(why) => {
                        doubts.push(Finding::not_checked(&why).about_tensor(&digests.full_name(tensor)));
                        inventory.record(id, State::NotChecked(why));
                    }
                }
            }
            models.push(model);
        }
        (models, doubts)
    }

    /// The files that were hashed whole, and why the others were not.
    fn whole_files(&self, results: &DigestResults) -> (Vec<native::File>, Vec<Finding>) {
        let (mut files, mut doubts) = (Vec::new(), Vec::new());
        for (position, name) in self.file_names.iter().enumerate() {
            match results.files.get(position).map(|result| result.as_ref()?.file_digest()) {
                Some(Ok((size, whole))) => {
                    files.push(native::File { path: name.clone(), size, sha256: whole.to_owned() });
                }
                Some(Err(why)) => doubts.push(Finding::not_checked(why).about(name)),
                None => doubts.push(Finding::not_checked("it was not hashed").about(name)),
            }
        }
        files.sort_by(|a, b| a.path.cmp(&b.path));
        (files, verdict::fold_files(doubts, self.file_names.len()))
    }
}

/// Opens a source as it is now, whatever the lists of digests in it remember.
pub(super) async fn open(
    runner: &impl Runner,
    input: &Input,
    placement: &PathMapping,
) -> Result<Checkpoint, SourceError> {
    let expected = ExpectedFiles::open_without_lists(runner.source(), input, placement).await?;
    Ok(Checkpoint::of(runner.source(), expected, Scope::Models, header_progress(runner)).await)
}

fn plan_model(checkpoint: &Checkpoint, model: &ModelPart, plan: &mut Plan, known: Known) -> PlannedModel {
    let mut planned = Vec::new();
    for (tensor, elements) in checkpoint.stored_tensors(model) {
        let digest = known(&tensor);
        planned.push((tensor, digest.map_or_else(|| plan.add_tensor(elements), Origin::Known)));
    }
    planned.sort_by(|(a, _), (b, _)| human::natural_order(&a.name, &b.name));
    let (tensors, origins) = planned.into_iter().unzip();

    let composed = checkpoint.weights.all[model.weights.clone()].iter().filter(|weight| !weight.stored.is_empty());
    let weights = composed.map(|weight| ComposedWeight {
        name: weight.name[model.prefix.len()..].to_owned(),
        format: weight.format.to_string(),
        shape: weight.shape.to_vec(),
        stored: weight.stored.iter().map(ToString::to_string).collect(),
    });
    let (name, prefix) = (model.model.name.clone(), model.prefix.to_owned());
    let gguf = model.files.iter().filter_map(|file| file.inspection()).any(|file| file.format == Format::Gguf);
    PlannedModel {
        digests: ModelDigests { name, prefix, fingerprint: None, gguf, tensors, weights: weights.collect() },
        origins,
    }
}

/// The fingerprint of what is left of a damaged model would be taken for that of a model.
fn is_sound(model: &ModelPart, headers: &CheckedHeaders) -> bool {
    model.files.iter().all(|file| file.header().is_some() && headers.outcome_of(file) != Outcome::Failed)
}

/// For a check that has found nothing else to be wrong.
fn explain_absent_fingerprints(source: &str, models: &[ModelDigests]) -> Vec<Finding> {
    if models.is_empty() {
        return vec![Finding::not_checked(format!("{source} has no tensors to hash"))];
    }
    let explain = |model: &ModelDigests| {
        Finding::not_checked("it has no fingerprint, as a file was not read or a name is repeated").about(&model.name)
    };
    models.iter().filter(|model| model.fingerprint.is_none()).map(explain).collect()
}
