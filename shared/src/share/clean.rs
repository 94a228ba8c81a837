//! Gives each piece of text in a bundle to the rule for its kind, which [`crate::redact`] describes.

use std::collections::HashSet;
use std::sync::Arc;

use super::Bundle;
use crate::catalog::Contents;
use crate::checkpoint::Document;
use crate::manifest::{Claim, Detail, Manifest, Understood};
use crate::receipt::Receipt;
use crate::redact::{Redactor, is_plain_name, is_understood, is_word};
use crate::report::{
    CheckDetails, Details, DiffDetails, FileResult, FingerprintDetails, Report, Rows, ScannedWeights, VerifyDetails,
};
use crate::verdict::{Finding, Verdict};
use crate::view::{Comparing, ViewState, short_name};

pub(super) fn bundle(bundle: &mut Bundle, redactor: &mut Redactor) {
    spare_tensors(bundle, redactor);
    let mut view = bundle.view();
    let written = bundle.document().map(str::to_owned);
    // Every field is named here, so that a new one cannot be added without a rule.
    let Bundle {
        name,
        manifest,
        document,
        report,
        more_reports,
        checks,
        contents,
        read: _,
        previews: _,
        view: _,
        included: _,
    } = bundle;
    redactor.place(name);
    *manifest = manifest.take().and_then(|text| understood_manifest(&text, redactor)).map(Arc::from);
    *document = written.and_then(|text| redactor.document(&text)).map(Arc::from);
    if let Some(contents) = contents {
        clean_contents(Arc::make_mut(contents), name, redactor);
    }
    for report in report.iter_mut().chain(more_reports) {
        clean_report(Arc::make_mut(report), redactor);
    }
    for check in checks {
        clean_verdict(&mut check.verdict, redactor);
        redactor.message(&mut check.summary);
    }
    let ViewState { shard, other, adapter, .. } = &mut view;
    [shard, other, adapter].into_iter().for_each(|place| redactor.place(place));
    // The patterns that the sender typed are free text, and the findings say what they did.
    view.comparing = Comparing { is_conversion: view.comparing.is_conversion, ..Comparing::default() };
    bundle.set_view(&view);
}

fn spare_tensors(bundle: &Bundle, redactor: &mut Redactor) {
    let mut spare = |name: &str| redactor.spare_tensor(name);
    for report in bundle.reports() {
        report.findings().iter().filter_map(|finding| finding.tensor.as_deref()).for_each(&mut spare);
        let details = &report.details;
        details.verification().iter().flat_map(|it| &it.damaged_tensors).for_each(|name| spare(name));
        details.digests().iter().flat_map(|it| it.receipt.tensors()).for_each(|(_, tensor)| spare(&tensor.name));
        match details.rows() {
            Rows::Scanned(weights) => weights.tensors.iter().for_each(|row| spare(&row.name)),
            Rows::Compared(details) => {
                let forms = details.tensors.iter().flat_map(|row| [&row.base, &row.other]).flatten();
                forms.for_each(|form| spare(&form.name));
            }
            Rows::Files(_) | Rows::Digests(_) => {}
        }
    }
    for contents in bundle.contents.iter() {
        contents.stored.items().for_each(|item| spare(item.name));
    }
    let findings = bundle.checks.iter().flat_map(|check| check.verdict.findings());
    findings.filter_map(|finding| finding.tensor.as_deref()).for_each(&mut spare);
    bundle.previews.iter().for_each(|preview| spare(&preview.tensor));
}

/// The text that stands in for the manifest `text`. `None` if that is no manifest.
fn understood_manifest(text: &str, redactor: &mut Redactor) -> Option<String> {
    let mut understood: Understood = Document::parse(text.to_owned()).ok()?.into_understood();
    let Manifest { files, facts, detail, findings, family: _, columns: _, totals: _ } = &mut understood.manifest;
    // A field that names one of the manifest's files or folders is no free text.
    let mut places: HashSet<String> = files.iter().filter_map(|claim| claim.name.clone()).collect();
    let mut clean_place = |place: &mut String| {
        places.insert(place.clone());
        redactor.place(place);
    };
    match detail {
        Detail::None => {}
        Detail::Conversion(conversion) => {
            conversion.revisions.retain(|(name, value)| is_understood(name, value));
            conversion.note = None;
        }
        Detail::Cache(cache) => {
            cache.patterns.iter_mut().for_each(|(_, pattern)| clean_place(pattern));
            cache.dtype.take_if(|dtype| !is_word(dtype));
        }
        Detail::Merge(merge) => {
            [&mut merge.base, &mut merge.adapter, &mut merge.out].into_iter().flatten().for_each(&mut clean_place);
            merge.shards.iter_mut().for_each(|shard| clean_place(&mut shard.name));
        }
        Detail::Index(index) => {
            for (mut file, tensors) in std::mem::take(&mut index.shards) {
                clean_place(&mut file);
                index.shards.insert(file, tensors);
            }
        }
    }
    facts.retain_mut(|(name, value)| {
        if !places.contains(value) || !is_plain_name(name) {
            return redactor.field(name, value);
        }
        redactor.place(value);
        true
    });
    files.iter_mut().for_each(|claim| clean_claim(claim, redactor));
    findings.iter_mut().for_each(|finding| clean_finding(finding, redactor));
    understood.receipt.iter_mut().for_each(|receipt| clean_receipt(receipt, redactor));
    Some(understood.text())
}

fn clean_claim(claim: &mut Claim, redactor: &mut Redactor) {
    claim.name.iter_mut().chain(&mut claim.aliases).for_each(|place| redactor.place(place));
    claim.unusable.iter_mut().for_each(|cause| redactor.message(cause));
    claim.instead.iter_mut().for_each(|other_form| clean_claim(other_form, redactor));
}

fn clean_receipt(receipt: &mut Receipt, redactor: &mut Redactor) {
    receipt.unread.iter_mut().for_each(|file| redactor.place(file));
    for model in &mut receipt.models {
        redactor.place(&mut model.name);
        redactor.place(&mut model.prefix);
        model.tensors.iter_mut().flat_map(|tensor| &mut tensor.files).for_each(|file| redactor.place(file));
    }
}

/// `source` is the bundle's name, as that leaves.
fn clean_contents(contents: &mut Contents, source: &str, redactor: &mut Redactor) {
    let Contents { models, files, metadata, stored, logical, totals: _ } = contents;
    let mut left_out = Vec::new();
    metadata.retain_mut(|entry| {
        redactor.place(&mut entry.origin);
        let may_leave = redactor.field(&entry.name, &mut entry.value);
        if !may_leave {
            left_out.push(std::mem::take(&mut entry.value));
        }
        may_leave
    });
    // A profile may have its name and its architecture from such an entry.
    for model in models {
        if left_out.iter().any(|value| value.trim() == model.name) {
            model.name = short_name(source);
        }
        let is_quoted = |text: &str| left_out.iter().any(|value| value.contains(text) || text.ends_with(value.trim()));
        model.architecture.take_if(|architecture| !is_word(architecture) && is_quoted(architecture));
        redactor.place(&mut model.name);
        redactor.message(&mut model.basis);
    }
    files.iter_mut().for_each(|file| clean_file(&mut file.result, redactor));
    for listing in logical.iter_mut().chain([stored]) {
        listing.files_mut().iter_mut().for_each(|file| redactor.place(file));
    }
}

fn clean_report(report: &mut Report, redactor: &mut Redactor) {
    clean_verdict(&mut report.verdict, redactor);
    match &mut report.details {
        Details::Check(CheckDetails { verification, weights, receipt }) => {
            clean_verification(verification, redactor);
            weights.iter_mut().for_each(|weights| clean_weights(weights, redactor));
            receipt.iter_mut().for_each(|digests| clean_digests(digests, redactor));
        }
        Details::Verify(details) => clean_verification(details, redactor),
        Details::Scan(details) => {
            redactor.place(&mut details.source);
            clean_weights(&mut details.weights, redactor);
        }
        Details::Comparison(details) => clean_comparison(details, redactor),
        Details::Fingerprint(details) => clean_digests(details, redactor),
    }
}

fn clean_verification(details: &mut VerifyDetails, redactor: &mut Redactor) {
    details.signer.iter_mut().for_each(|signer| redactor.message(signer));
    redactor.place(&mut details.source);
    details.files.iter_mut().for_each(|file| clean_file(file, redactor));
}

fn clean_weights(weights: &mut ScannedWeights, redactor: &mut Redactor) {
    weights.tensors.iter_mut().flat_map(|row| &mut row.remark).for_each(|remark| redactor.message(remark));
    // A run has only codes, and names that its rows have too. Those are within the source, and never absolute.
}

fn clean_digests(details: &mut FingerprintDetails, redactor: &mut Redactor) {
    redactor.place(&mut details.source);
    clean_receipt(&mut details.receipt, redactor);
    details.files.iter_mut().for_each(|file| redactor.place(&mut file.path));
}

fn clean_comparison(details: &mut DiffDetails, redactor: &mut Redactor) {
    let sides = [&mut details.base, &mut details.other];
    sides.into_iter().chain(&mut details.adapter).for_each(|place| redactor.place(place));
    redactor.message(&mut details.summary);
    details.tensors.iter_mut().flat_map(|row| &mut row.remark).for_each(|remark| redactor.message(remark));
    details.sizes.iter_mut().flat_map(|sizes| &mut sizes.causes).for_each(|(cause, _)| redactor.message(cause));
}

fn clean_file(file: &mut FileResult, redactor: &mut Redactor) {
    file.found_at.iter_mut().chain([&mut file.name]).for_each(|place| redactor.place(place));
    file.reason.iter_mut().for_each(|reason| redactor.message(reason));
}

fn clean_verdict(verdict: &mut Verdict, redactor: &mut Redactor) {
    verdict.findings_mut().iter_mut().for_each(|finding| clean_finding(finding, redactor));
    for skipped in verdict.skipped_mut() {
        // These are the names of files or of tensors, and a message may have either.
        skipped.names.iter_mut().chain([&mut skipped.reason]).for_each(|text| redactor.message(text));
    }
}

fn clean_finding(finding: &mut Finding, redactor: &mut Redactor) {
    finding.file.iter_mut().chain(&mut finding.files).for_each(|file| redactor.place(file));
    redactor.message(&mut finding.message);
}
