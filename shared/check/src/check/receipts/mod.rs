//! `diff` with a receipt on either side: weights are paired as ever, and then judged by their digests alone.

mod allowed;
mod files;
mod rows;
mod side;

use indexmap::IndexMap;

use self::rows::Judge;
use self::side::Recorded;
use super::compare::{self, Row, Standing};
use super::diff::allowance::Allowance;
use super::diff::required;
use super::fingerprint::{self, FingerprintCheck};
use crate::checkpoint::{Content, Input, PathMapping};
use crate::format::Format;
use crate::human;
use crate::ids::Side;
use crate::model::Checkpoint;
use crate::pairing::{self, Pairing};
use crate::receipt::{ModelDigests, Receipt};
use crate::report::{Counts, Details, DiffDetails, Report};
use crate::request::{DiffDepth, DiffRequest};
use crate::source::{Source, SourceError};
use crate::verdict::{CheckDepth, Code, Finding, Inventory, Severity, Status};
use crate::work::Runner;

/// `None` unless a side of `request` is a receipt.
pub async fn run(request: &DiffRequest, runner: &impl Runner) -> Result<Option<Report>, SourceError> {
    let DiffRequest { base, placement, depth, .. } = request;
    let other = &Input::At(request.other.clone());
    let source = runner.source();
    let receipts = futures::try_join!(DigestSide::from_receipt(source, base), DigestSide::from_receipt(source, other))?;
    let (base, other) = match receipts {
        (None, None) => return Ok(None),
        (Some(base), Some(other)) => (base, other),
        (Some(receipt), None) => {
            let opposite = receipt.hash_opposite(runner, other, &placement.without_root(), *depth).await?;
            (receipt, opposite)
        }
        (None, Some(receipt)) => (receipt.hash_opposite(runner, base, placement, *depth).await?, receipt),
    };
    base.compare(&other, request, runner).await.map(Some)
}

/// One side of such a comparison: a receipt, or a checkpoint whose tensors were hashed for it.
struct DigestSide {
    name: String,
    receipt: Receipt,
    /// `None` for a receipt.
    checkpoint: Option<Checkpoint>,
    /// The SHA-256 of each file of a receipt, and of those that were hashed for one. `None` if nothing was hashed.
    file_digests: Option<IndexMap<String, String>>,
    /// Whether a file that it has no digest of is not there.
    is_whole_folder: bool,
    /// What is wrong with its files, if it is a checkpoint.
    findings: Vec<Finding>,
}

impl DigestSide {
    /// `None` unless `input` is a receipt.
    async fn from_receipt(source: &dyn Source, input: &Input) -> Result<Option<Self>, SourceError> {
        if matches!(input, Input::At(at) if Format::of_name(&at.file_name()).is_some()) {
            return Ok(None);
        }
        let Some(document) = input.document(source).await else { return Ok(None) };
        let Some(receipt) = document.receipt() else { return Ok(None) };
        let receipt = receipt.map_err(|why| SourceError::other(why).about(input.name()))?;
        let claims = document.manifest.files.iter();
        let file_digests = claims.filter_map(|it| Some((it.label().to_owned(), it.sha256()?.to_owned()))).collect();
        Ok(Some(Self {
            name: input.name(),
            receipt,
            checkpoint: None,
            file_digests: Some(file_digests),
            is_whole_folder: true,
            findings: Vec::new(),
        }))
    }

    /// Hashes the checkpoint opposite this receipt: its tensors, and whichever of the receipt's files are more than
    /// their tensors. Digests cannot be sampled, so at less than the full `depth` nothing is hashed.
    async fn hash_opposite(
        &self,
        runner: &impl Runner,
        input: &Input,
        placement: &PathMapping,
        depth: DiffDepth,
    ) -> Result<Self, SourceError> {
        let checkpoint = fingerprint::open(runner, input, placement).await?;
        let (verdict, details) = if depth == DiffDepth::Full {
            let files = files::to_hash(runner.source(), self, &checkpoint).await;
            FingerprintCheck::new(&checkpoint, &files, &|_| None)?.hash(runner).await?
        } else {
            FingerprintCheck::new(&checkpoint, &[], &|_| None)?.list()
        };
        // The comparison has a row for each tensor without a digest, and a finding for each unread file.
        let is_told_again = |finding: &Finding| {
            finding.tensor.is_some() || finding.file.as_ref().is_some_and(|it| details.receipt.unread.contains(it))
        };
        let faults = verdict.findings().iter().filter(|it| it.severity != Severity::Note && !is_told_again(it));
        let mut findings: Vec<Finding> = faults.cloned().collect();
        // A fingerprint does not decode weights, but a comparison of files fails one that lacks its scales.
        findings.extend(checkpoint.weights.findings.iter().filter(|it| it.severity == Severity::Error).cloned());
        findings.extend(checkpoint.config_files.findings());
        let file_digests = details.files.into_iter().map(|file| (file.path, file.sha256)).collect();
        // A release that did not read some format kept only the digests of such files.
        let has_no_digests =
            |model: &ModelDigests| self.receipt.unread.iter().any(|it| model.files().contains(&it.as_str()));
        Ok(Self {
            name: details.source,
            receipt: details.receipt.leaving_unread(has_no_digests),
            file_digests: (depth == DiffDepth::Full).then_some(file_digests),
            is_whole_folder: checkpoint.expected.content == Content::Folder,
            checkpoint: Some(checkpoint),
            findings,
        })
    }

    fn may_hide_weights_from(&self, opposite: &Self) -> bool {
        let has_own_unread = self.receipt.unread.iter().any(|file| !opposite.receipt.unread.contains(file));
        has_own_unread || Status::allowed_by(&self.findings) != Status::Passed
    }

    async fn compare(&self, other: &Self, request: &DiffRequest, runner: &impl Runner) -> Result<Report, SourceError> {
        let sides = [self, other];
        let allowance = Allowance::new(request);
        let recorded = sides.map(|side| Recorded::new(&side.name, &side.receipt));
        let checkpoints = recorded.each_ref().map(|side| &side.checkpoint);
        let pairing = Pairing::new(checkpoints, &request.pairing, &pairing::rules_of_diff());

        let may_hide = [self.may_hide_weights_from(other), other.may_hide_weights_from(self)];
        let judge = Judge { sides: recorded.each_ref(), may_hide };
        let mut rows: Vec<Row> = pairing.pairs.iter().flat_map(|pair| judge.rows(pair)).collect();
        let of_allowance = allowed::judge(runner, &allowance, &mut rows, other.checkpoint.as_ref()).await?;
        let has_non_finite = of_allowance.iter().any(|finding| finding.code == Code::NonFinite);
        let of_required = required::judge(&request.must_change, &mut rows);
        let lacks_change = of_required.iter().any(|finding| finding.code == Code::TensorUnchanged);

        let mut inventory = Inventory::default();
        for (side, checkpoint) in Side::BOTH.into_iter().zip(checkpoints) {
            inventory.list_tensors(side, checkpoint.weights.all.iter().map(|weight| weight.name.as_str()));
        }
        compare::record_weights(&mut inventory, &pairing, &rows);
        let findings = [
            compare::by_family(&rows, |_| true),
            compare::explain_doubts(&rows),
            compare::explain_pairing(&pairing, &rows),
            of_allowance,
            of_required,
            files::compare_unread(sides, &mut inventory, !allowance.is_empty()),
            Vec::from_iter(files::compare_others(sides)),
            sides.iter().flat_map(|side| side.findings.clone()).collect(),
        ];
        let is_hashed = sides.iter().all(|side| side.receipt.tensors().any(|(_, tensor)| tensor.digest.is_some()));
        let verdict =
            inventory.finish(if is_hashed { CheckDepth::Digests } else { CheckDepth::Headers }, findings.concat());

        let conclusion = match verdict.status() {
            // A config can give the same stored tensors other values.
            Status::Passed if allowance.is_empty() => "The stored tensors are identical".to_owned(),
            Status::Failed if rows.iter().all(|row| row.standing != Standing::Fault) => {
                "No tensor is known to differ, but a file is damaged or differs".to_owned()
            }
            Status::Failed if has_non_finite => "The change brought in NaN or infinities".to_owned(),
            status => allowance.conclusion(status, lacks_change),
        };
        let is_plain_diff = allowance.is_empty() && rows.iter().any(|row| row.standing == Standing::Fault);
        let has_failed = verdict.status() == Status::Failed;
        let tensors: Vec<_> = rows.into_iter().map(Row::into_compared).collect();
        let (counts, total) = (Counts::of(&tensors), human::count(tensors.len(), "tensor"));
        let how = if is_hashed { "by their digests" } else { "headers only" };
        let details = DiffDetails {
            summary: format!("{conclusion}. Of {total}: {counts} ({how})."),
            base: self.name.clone(),
            other: other.name.clone(),
            adapter: None,
            depth: if is_hashed { DiffDepth::Full } else { DiffDepth::Headers },
            counts,
            sizes: None,
            tensors,
            is_plain_diff: Some(false),
            proof: None,
            delta: None,
            distance: None,
            conversion: None,
        };
        let details = if allowance.is_empty() { details.into_plain() } else { details };
        // Where only a file is damaged or differs, that is more than a difference of two models.
        let details =
            DiffDetails { is_plain_diff: Some(is_plain_diff || allowance.is_empty() && !has_failed), ..details };
        Ok(Report::new(verdict, Details::Comparison(details), runner.now()))
    }
}
