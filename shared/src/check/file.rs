//! One file against what is claimed about it.

use crate::checkpoint::{Sighted, Subject, Survey};
use crate::digest::Hashed;
use crate::finding::{Code, Finding, Severity, Status};
use crate::header::{Format, Header, Inspection};
use crate::human;
use crate::manifest::{Claim, Count, CountKind, Family, Layout};
use crate::report::{Aspect, FileResult, Outcome, SizeMeaning};

impl SizeMeaning {
    /// The meaning that fits most files, if any size fits at all. One meaning holds for a whole
    /// report, so that a wrong size cannot pass under the other.
    pub(super) fn of(subject: &Subject, survey: &Survey) -> Option<Self> {
        let fitting = |measure: fn(&Sighted) -> Option<u64>| {
            survey
                .files
                .iter()
                .filter(|file| file.entry.claim.size.is_some() && file.entry.claim.size == measure(file))
                .count()
        };
        let family = subject.document().map(|document| document.manifest.family);
        let is_ad_hoc = matches!(family, Some(Family::Conversion | Family::Cache | Family::FileList));
        let as_payload = fitting(|file| file.header().map(Header::payload));
        let as_weights_file = fitting(|file| file.header().and(file.inspection()?.size));
        if is_ad_hoc && as_payload > as_weights_file {
            return Some(Self::Payload);
        }
        (fitting(|file| file.inspection()?.size) > 0).then_some(Self::File)
    }
}

/// Whether a file's digests were asked for, and what came of it.
pub(super) enum Hashing<'a> {
    NotAsked,
    Asked(Option<&'a Result<Hashed, String>>),
}

#[derive(Default)]
struct Checks {
    passed: Vec<Aspect>,
    findings: Vec<Finding>,
}

impl Checks {
    fn record(&mut self, aspect: Aspect, faults: impl IntoIterator<Item = Finding>) {
        let before = self.findings.len();
        self.findings.extend(faults);
        if Status::of(&self.findings[before..]) == Status::Passed {
            self.passed.push(aspect);
        }
    }
}

/// Checks one file. `others` are findings about it from beyond it, and already name it.
pub(super) fn check(
    file: &Sighted,
    sizes: Option<SizeMeaning>,
    hashing: Hashing,
    others: Vec<Finding>,
) -> (FileResult, Vec<Finding>) {
    let Sighted { entry, sighting } = file;
    let mut checks = Checks::default();
    let mut found_at = None;
    match sighting {
        Err(finding) => checks.findings.push(finding.clone()),
        Ok(found) => {
            checks.passed.push(Aspect::Presence);
            against_header(&entry.claim, &found.inspection, sizes, &mut checks);
            if let Hashing::Asked(hashed) = hashing {
                checks.record(Aspect::Digest, against_digests(&entry.claim, found.inspection.size, hashed));
            }
            let place = found.at.to_string();
            let is_other_form = entry.claim.name.as_ref().is_some_and(|name| !entry.name.ends_with(name));
            found_at = (is_other_form || entry.name.starts_with('/') && place != entry.name).then_some(place);
        }
    }
    let findings: Vec<Finding> =
        checks.findings.into_iter().map(|finding| finding.about(&entry.name)).chain(others).collect();
    // The manifest's own findings already tell of claims that are unusable.
    let unusable = entry.claim.unusable.first().filter(|_| Status::of(&findings) == Status::Passed);
    let worst = Status::of(&findings);
    let reason =
        findings.iter().find(|finding| worst != Status::Passed && finding.status() == worst).map(Finding::cause);
    let status = match worst {
        Status::Failed => Outcome::Failed,
        Status::Passed if unusable.is_none() => Outcome::Passed,
        _ => Outcome::NotChecked,
    };
    let result = FileResult {
        name: entry.name.clone(),
        status,
        passed: checks.passed,
        reason: reason.map(str::to_owned).or(unusable.cloned()),
        found_at,
        reused: matches!(hashing, Hashing::Asked(Some(Ok(Hashed { reused: true, .. })))),
    };
    (result, findings)
}

fn against_header(claim: &Claim, inspection: &Inspection, sizes: Option<SizeMeaning>, checks: &mut Checks) {
    let header = inspection.header.as_deref();
    if header.is_some() {
        checks.record(Aspect::Header, inspection.findings.iter().cloned());
    } else {
        checks.findings.extend(inspection.findings.iter().cloned());
    }
    let is_broken = header.is_none() && inspection.findings.iter().any(|finding| finding.severity == Severity::Error);
    if inspection.format == Format::LfsPointer && !is_broken && claim.size.is_some() && claim.size != inspection.size {
        checks
            .findings
            .push(Finding::error(Code::LfsPointer, "this is a Git LFS pointer, not the content; run `git lfs pull`"));
    }
    match (claim.size, header.filter(|_| sizes == Some(SizeMeaning::Payload)), inspection.size) {
        (Some(claimed), Some(header), _) => {
            checks.record(Aspect::Size, size_fault("its tensor data", header.payload(), claimed))
        }
        // Without a header there is no payload to measure.
        (Some(_), None, _) if is_broken && sizes == Some(SizeMeaning::Payload) => {}
        (Some(claimed), None, Some(size)) => checks.record(Aspect::Size, size_fault("the file", size, claimed)),
        (Some(_), None, None) if header.is_none() => {
            checks.findings.push(Finding::not_checked("the server gives no file size"))
        }
        _ => {}
    }
    match claim.count.map(|count| (count, header.and_then(|header| counted(count, header, inspection.format)))) {
        Some((count, Some(actual))) => checks.record(Aspect::Count, count_fault(count, actual)),
        Some((count, None)) if !is_broken => {
            let message =
                format!("its number of {}s cannot be told from a header, and is not checked", count.kind.noun());
            checks.findings.push(Finding::note(Code::NotChecked, message));
        }
        _ => {}
    }
    checks.findings.extend(claim.layout.as_ref().zip(header).and_then(|(layout, header)| layout_fault(layout, header)));
}

fn size_fault(what: &str, actual: u64, claimed: u64) -> Option<Finding> {
    (actual != claimed).then(|| {
        let direction = if actual < claimed { "fewer" } else { "more" };
        let (difference, claimed) = (human::number(actual.abs_diff(claimed)), human::number(claimed));
        let message =
            format!("{what} has {}, {difference} {direction} than the {claimed} listed", human::count(actual, "byte"));
        Finding::error(Code::SizeMismatch, message)
    })
}

/// How many of the things in `count` the header shows, if it shows them.
fn counted(count: Count, header: &Header, format: Format) -> Option<u64> {
    let rows = |tensor: &crate::header::Tensor| tensor.shape.first().copied().unwrap_or(1);
    let first = header.tensors.first();
    match count.kind {
        CountKind::Keys => Some(header.tensors.len() as u64),
        // With several tensors, rows are those that they all have, or that one has as claimed.
        CountKind::Rows if header.tensors.iter().any(|tensor| rows(tensor) == count.value) => Some(count.value),
        CountKind::Rows => first.map(rows).filter(|&common| header.tensors.iter().all(|tensor| rows(tensor) == common)),
        CountKind::Tokens if format == Format::Npy && first.map(rows) == Some(count.value) => Some(count.value),
        CountKind::Tokens => first.filter(|_| format == Format::Npy)?.elements(),
    }
}

fn count_fault(claimed: Count, actual: u64) -> Option<Finding> {
    (actual != claimed.value).then(|| {
        let message = format!(
            "it has {}, not the {} listed",
            human::count(actual, claimed.kind.noun()),
            human::number(claimed.value)
        );
        Finding::error(Code::CountMismatch, message)
    })
}

/// Only a warning, since the layout is inferred.
fn layout_fault(layout: &Layout, header: &Header) -> Option<Finding> {
    let [tensor] = &header.tensors[..] else { return None };
    let (dtype, row_shape) = (&*tensor.dtype, tensor.shape.get(1..).unwrap_or_default());
    let expected = (layout.dtype.as_deref().unwrap_or(dtype), layout.row_shape.as_deref().unwrap_or(row_shape));
    (expected != (dtype, row_shape)).then(|| {
        let message = format!(
            "each row is {dtype} {}, where the manifest suggests {} {}",
            human::shape(row_shape),
            expected.0,
            human::shape(expected.1)
        );
        Finding::warning(Code::LayoutMismatch, message)
    })
}

fn against_digests(claim: &Claim, size: Option<u64>, hashed: Option<&Result<Hashed, String>>) -> Option<Finding> {
    let hashed = match hashed {
        _ if claim.digests.is_empty() => {
            let message = "no digest is listed, so its content is not checked; --depth headers asks only for the rest";
            return Some(Finding::not_checked(message));
        }
        None => return Some(Finding::not_checked("it was not hashed")),
        Some(Err(cause)) => return Some(Finding::not_checked(cause)),
        Some(Ok(hashed)) if size.is_some_and(|size| size != hashed.size) => {
            return Some(Finding::not_checked(
                "its size changed while it was being checked; verify again once it is at rest",
            ));
        }
        Some(Ok(hashed)) => hashed,
    };
    let wrong = claim.digests.iter().find(|digest| !digest.matches(&hashed.digests, hashed.size))?;
    let actual = hashed.digests.get(&wrong.algorithm).map_or("", String::as_str);
    // Eight digits tell two digests apart, and keep a report of many mismatches fit for a link.
    let message =
        format!("its {} is {actual:.8}…, not the {:.8}… listed; the content differs", wrong.label(), wrong.value);
    Some(Finding::error(Code::DigestMismatch, message))
}
