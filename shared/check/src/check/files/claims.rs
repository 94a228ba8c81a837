//! One file against what is claimed about it.

use super::Hashes;
use super::crcs::Crcs;
use crate::checkpoint::{Entry, FileLookup, Found};
use crate::container::{Inspection, Listing, StoredTensor};
use crate::format::Format;
use crate::human;
use crate::manifest::{Claim, Count, CountKind, Layout};
use crate::report::{Aspect, FileResult, Outcome, SizeMeaning};
use crate::source::Hashed;
use crate::verdict::{Code, Finding, Severity, State, Status};

/// Whether digests were asked for, and what came of them.
#[derive(Clone, Copy)]
pub enum Hashing<'a> {
    NotAsked,
    Asked {
        hashes: &'a Hashes,
        crcs: &'a Crcs,
        /// Whether it is a shortfall that no digest is listed for a file.
        needs_digest: &'a dyn Fn(&Entry) -> bool,
    },
}

pub struct CheckedFile {
    pub result: FileResult,
    /// They name the file.
    pub findings: Vec<Finding>,
    /// How each aspect that could be looked at ended.
    aspects: Vec<(Aspect, State)>,
}

impl CheckedFile {
    pub fn state(&self) -> State {
        let reason = || self.result.reason.clone().unwrap_or_default();
        match self.result.status {
            Outcome::Passed => State::Passed,
            Outcome::Failed => State::Failed,
            Outcome::NotChecked => State::NotChecked(reason()),
            Outcome::Excluded => State::Excluded(reason()),
        }
    }

    /// How the check of one `aspect` ended; `None` if it did not get that far.
    pub fn state_of(&self, aspect: Aspect) -> Option<State> {
        self.aspects.iter().find(|(own, _)| *own == aspect).map(|(_, state)| state.clone())
    }

    /// For a file whose faults are made up for, for this `reason`. One that is not there cannot pass.
    pub fn excuse(&mut self, reason: &str) {
        let is_there = self.result.passed.contains(&Aspect::Presence);
        self.result.status = if is_there { Outcome::Passed } else { Outcome::Excluded };
        self.result.reason = Some(reason.to_owned());
        self.findings.clear();
        let excluded = |aspect| (aspect, State::Excluded(reason.to_owned()));
        self.aspects = [Aspect::Size, Aspect::Count, Aspect::Digest].map(excluded).into();
    }

    /// For a file that is sound as far as it was looked at, but whose content is not read.
    pub fn leave_unread(&mut self, reason: &str) {
        if self.result.status == Outcome::Passed {
            (self.result.status, self.result.reason) = (Outcome::NotChecked, Some(reason.to_owned()));
        }
    }
}

/// What has been found of one file so far. The findings do not name it yet.
#[derive(Default)]
struct Checks {
    aspects: Vec<(Aspect, State)>,
    findings: Vec<Finding>,
}

impl Checks {
    fn record(&mut self, aspect: Aspect, faults: impl IntoIterator<Item = Finding>) {
        let faults = Vec::from_iter(faults);
        self.aspects.push((aspect, State::after(&faults)));
        self.findings.extend(faults);
    }
}

/// Checks one file. The findings `from_beyond` it already name it.
pub fn check(
    file: &FileLookup,
    sizes: Option<SizeMeaning>,
    hashing: Hashing,
    from_beyond: Vec<Finding>,
) -> CheckedFile {
    let (name, claim) = (&file.entry.name, &file.entry.claim);
    let (mut checks, mut reused) = (Checks::default(), false);
    match &file.sighting {
        Err(absence) => checks.findings.push(absence.clone()),
        Ok(found) => {
            checks.record(Aspect::Presence, None);
            check_start(claim, &found.inspection, sizes, &mut checks);
            if let Hashing::Asked { hashes, crcs, needs_digest } = hashing
                && (!claim.digests.is_empty() || crcs.contains_key(name) || needs_digest(&file.entry))
            {
                let hashed = hashes.get(&found.at);
                let of_crcs = crcs.get(name).filter(|_| claim.digests.is_empty()).cloned();
                let fault = of_crcs.unwrap_or_else(|| digest_fault(claim, found.inspection.size, hashed));
                checks.record(Aspect::Digest, fault);
                reused = matches!(hashed, Some(Ok(Hashed { reused: true, .. })));
            }
        }
    }
    let findings: Vec<Finding> =
        checks.findings.into_iter().map(|finding| finding.about(name)).chain(from_beyond).collect();

    let worst = Status::allowed_by(&findings);
    let (status, reason) = match findings.iter().find(|finding| finding.status() == worst) {
        Some(finding) if worst != Status::Passed => (worst.into(), Some(finding.cause().to_owned())),
        // The manifest's own findings already tell of claims that cannot be used.
        _ if !claim.unusable.is_empty() => (Outcome::NotChecked, claim.unusable.first().cloned()),
        _ => (Outcome::Passed, None),
    };
    let passed =
        checks.aspects.iter().filter(|(_, state)| *state == State::Passed).map(|(aspect, _)| *aspect).collect();
    let found_at = file.sighting.as_ref().ok().and_then(|found| surprising_place(file, found));
    let result = FileResult { name: name.clone(), status, passed, reason, found_at, reused };
    CheckedFile { result, findings, aspects: checks.aspects }
}

/// Where the file was found, if that is not where its name says.
fn surprising_place(file: &FileLookup, found: &Found) -> Option<String> {
    let (name, place) = (&file.entry.name, found.at.to_string());
    let is_other_form = file.entry.claim.name.as_ref().is_some_and(|claimed| !name.ends_with(claimed));
    let has_moved = name.starts_with('/') && place != *name;
    (is_other_form || has_moved).then_some(place)
}

/// Checks all that the start of the file tells: its header, its size and its counts.
fn check_start(claim: &Claim, inspection: &Inspection, sizes: Option<SizeMeaning>, checks: &mut Checks) {
    let (header, own_findings) = (inspection.header.as_deref(), inspection.findings.clone());
    match header {
        Some(_) => checks.record(Aspect::Header, own_findings),
        None => checks.findings.extend(own_findings),
    }
    let is_broken = header.is_none() && inspection.findings.iter().any(|finding| finding.severity == Severity::Error);
    // Under a name that promises no weights, only a claimed size shows that more than a pointer is meant.
    let differs_in_size = claim.size.is_some() && claim.size != inspection.size;
    if inspection.format == Format::LfsPointer && !is_broken && differs_in_size {
        let message = "this is a Git LFS pointer, not the content; run `git lfs pull`";
        checks.findings.push(Finding::error(Code::LfsPointer, message));
    }

    if let Some(claimed) = claim.size {
        let is_payload = sizes == Some(SizeMeaning::Payload);
        match (header, inspection.size) {
            (Some(header), _) if is_payload => {
                checks.record(Aspect::Size, size_fault("its tensor data", header.payload(), claimed))
            }
            // Without a header there is no payload to measure.
            (None, _) if is_payload && is_broken => {}
            (_, Some(size)) => checks.record(Aspect::Size, size_fault("the file", size, claimed)),
            (_, None) => checks.record(Aspect::Size, Some(Finding::not_checked("the server gives no file size"))),
        }
    }
    if let Some(claimed) = claim.count {
        match header.and_then(|header| counted(claimed, header, inspection.format)) {
            Some(actual) => checks.record(Aspect::Count, count_fault(claimed, actual)),
            None if is_broken => {}
            None => {
                let reason = format!("its number of {}s cannot be told from a header", claimed.kind.noun());
                checks.findings.push(Finding::note(Code::NotChecked, format!("{reason}, and is not checked")));
                checks.aspects.push((Aspect::Count, State::Excluded(reason)));
            }
        }
    }
    if let (Some(layout), Some(header)) = (&claim.layout, header) {
        checks.findings.extend(layout_fault(layout, header));
    }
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

/// How many of the things that are `claimed` the header shows, if it shows them.
fn counted(claimed: Count, header: &Listing, format: Format) -> Option<u64> {
    let rows = |tensor: &StoredTensor| tensor.shape.first().copied().unwrap_or(1);
    let first = header.tensors.first();
    match claimed.kind {
        CountKind::Keys => Some(header.tensors.len() as u64),
        // Accept the claimed row count if any tensor has it; else use the count that all share.
        CountKind::Rows if header.tensors.iter().any(|tensor| rows(tensor) == claimed.value) => Some(claimed.value),
        CountKind::Rows => first.map(rows).filter(|&common| header.tensors.iter().all(|tensor| rows(tensor) == common)),
        // An array has a row for each token, or else holds the tokens themselves.
        CountKind::Tokens if format != Format::Npy => None,
        CountKind::Tokens if first.map(rows) == Some(claimed.value) => Some(claimed.value),
        CountKind::Tokens => first?.elements(),
    }
}

fn count_fault(claimed: Count, actual: u64) -> Option<Finding> {
    (actual != claimed.value).then(|| {
        let (actual, claimed) = (human::count(actual, claimed.kind.noun()), human::number(claimed.value));
        Finding::error(Code::CountMismatch, format!("it has {actual}, not the {claimed} listed"))
    })
}

/// Only a warning, since the layout is inferred.
fn layout_fault(layout: &Layout, header: &Listing) -> Option<Finding> {
    let [tensor] = &header.tensors[..] else { return None };
    let (dtype, row) = (&*tensor.dtype_name, tensor.shape.get(1..).unwrap_or_default());
    let expected_dtype = layout.dtype.as_deref().unwrap_or(dtype);
    let expected_row = layout.row_shape.as_deref().unwrap_or(row);
    ((dtype, row) != (expected_dtype, expected_row)).then(|| {
        let (row, expected_row) = (human::shape(row), human::shape(expected_row));
        let message = format!("each row is {dtype} {row}, where the manifest suggests {expected_dtype} {expected_row}");
        Finding::warning(Code::LayoutMismatch, message)
    })
}

/// `size` is what the file had when its header was read.
pub fn digest_fault(claim: &Claim, size: Option<u64>, hashed: Option<&Result<Hashed, String>>) -> Option<Finding> {
    if claim.digests.is_empty() {
        let message = "no digest is listed, so its content is not checked; --depth headers asks only for the rest";
        return Some(Finding::not_checked(message));
    }
    let hashed = match hashed {
        None => return Some(Finding::not_checked("it was not hashed")),
        Some(Err(cause)) => return Some(Finding::not_checked(cause)),
        Some(Ok(hashed)) => hashed,
    };
    if size.is_some_and(|size| size != hashed.size) {
        return Some(Finding::not_checked(
            "its size changed while it was being checked; verify again once it is at rest",
        ));
    }
    let wrong = claim.digests.iter().find(|digest| !digest.matches(&hashed.digests, hashed.size))?;
    let actual = hashed.digests.get(&wrong.algorithm).map_or("", String::as_str);
    // Eight digits tell two digests apart, and keep a report of many mismatches fit for a link.
    let message =
        format!("its {} is {actual:.8}…, not the {:.8}… listed; the content differs", wrong.label(), wrong.value);
    Some(Finding::error(Code::DigestMismatch, message))
}
