//! The outcome of one check, without its tables.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::check::ShowCheck;
use crate::checkpoint::Document;
use crate::format::Format;
use crate::human;
use crate::ids::{Side, TensorId};
use crate::preview;
use crate::report::Report;
use crate::request::Kind;
use crate::table::Tone;
use crate::values::Preview;
use crate::verdict::{CheckDepth, Code, Finding, Inventory, Severity, State, Status, Verdict};

/// Reports of versions 1 and 2 tell a diff without `--only-changed` only by this start of their summary.
const PLAIN_DIFF_IN_VERSION_2: &str = "The checkpoints differ";

/// The ways in which a fine-tune may differ from its base.
const DIFFERENCES: [Code; 7] = [
    Code::TensorChanged,
    Code::TensorAdded,
    Code::FormatChanged,
    Code::FileChanged,
    Code::SettingChanged,
    Code::TokenizerMismatch,
    Code::ActivationScale,
];

/// Links and saved reports hold this as JSON, so fields may be added but not changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    pub kind: Kind,
    pub verdict: Verdict,
    /// The verdict in a sentence.
    pub summary: String,
    pub depth: CheckDepth,
    /// RFC 3339, in UTC. Empty if a version 1 link did not say.
    pub checked_at: String,
    /// The release that made it.
    pub version: String,
    /// As [`crate::report::DiffDetails`] has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub is_plain_diff: Option<bool>,
}

impl Check {
    fn new(kind: Kind, depth: CheckDepth, verdict: Verdict, summary: String, checked_at: String) -> Self {
        Self { kind, verdict, summary, depth, checked_at, version: crate::VERSION.to_owned(), is_plain_diff: None }
    }

    /// A manifest against itself.
    pub(super) fn of_manifest(document: &Document, now: String) -> Self {
        let shown = ShowCheck::new("", document);
        let summary = shown.summary();
        Self::new(Kind::Manifest, CheckDepth::Manifest, shown.verdict, summary, now)
    }

    pub fn of_headers(peek: &crate::check::PeekCheck, now: String) -> Self {
        Self::new(Kind::Headers, CheckDepth::Headers, peek.verdict.clone(), peek.summary(), now)
    }

    pub(super) fn of_preview(preview: &Preview, now: String) -> Self {
        let verdict = preview::verdict(preview);
        let depth = verdict.coverage().map_or(CheckDepth::SampledValues, |coverage| coverage.depth);
        Self::new(Kind::Preview, depth, verdict, format!("{}: {}.", preview.tensor, preview.caption()), now)
    }

    /// The `doubts` that pictures have raised, each about another weight.
    pub fn of_pictures(doubts: &[Finding], now: String) -> Self {
        let mut inventory = Inventory::default();
        inventory.list_tensors(Side::Base, doubts.iter().map(|doubt| doubt.tensor.as_deref().unwrap_or_default()));
        (0..doubts.len()).for_each(|index| inventory.record(TensorId { side: Side::Base, index }, State::Passed));
        let verdict = inventory.finish(CheckDepth::SampledValues, doubts.to_vec());
        let weights = human::count(doubts.len(), "weight");
        let summary = format!("A preview showed NaN or infinities in {weights}; a scan tells whether they belong.");
        Self::new(Kind::Preview, CheckDepth::SampledValues, verdict, summary, now)
    }

    /// The preview of a weight that `fault` keeps from being decoded.
    pub fn of_undecodable(tensor: &str, fault: Finding, now: String) -> Self {
        let (mut inventory, findings) = (Inventory::default(), vec![fault]);
        inventory.list_tensors(Side::Base, [tensor].into_iter());
        inventory.record(TensorId { side: Side::Base, index: 0 }, State::after(&findings));
        let verdict = inventory.finish(CheckDepth::Headers, findings);
        Self::new(Kind::Preview, CheckDepth::Headers, verdict, format!("{tensor} cannot be decoded."), now)
    }

    pub(super) fn of_report(report: &Report) -> Self {
        Self {
            kind: report.kind,
            verdict: report.verdict.clone(),
            summary: report.verdict.headline(&report.summary()),
            depth: report.depth(),
            checked_at: report.checked_at.clone(),
            version: report.version.clone(),
            is_plain_diff: report.details.comparison().and_then(|details| details.is_plain_diff),
        }
    }

    pub fn status(&self) -> Status {
        self.verdict.status()
    }

    /// Whether it read all the bytes in its scope, as only a job does.
    pub(super) fn is_thorough(&self) -> bool {
        self.kind != Kind::Preview && self.depth >= CheckDepth::Bytes
    }

    /// Those of a plain diff that only say which families changed are left to its tables.
    pub(super) fn telling_findings(&self) -> impl Iterator<Item = &Finding> {
        let is_in_tables = |finding: &Finding| self.is_plain_diff == Some(true) && finding.code == Code::TensorChanged;
        self.verdict.findings().iter().filter(move |finding| !is_in_tables(finding))
    }

    pub(super) fn has_scanned(&self) -> bool {
        matches!(self.kind, Kind::Check | Kind::Scan) && self.depth == CheckDepth::Values
    }

    /// Whether it held the content against digests, or against another checkpoint.
    pub(super) fn proves_identity(&self) -> bool {
        let lacks_digests = self.verdict.findings().iter().any(|finding| finding.code == Code::NoDigests);
        let is_of_that_kind = matches!(self.kind, Kind::Check | Kind::Verify) || self.kind.is_comparison();
        is_of_that_kind && self.is_thorough() && !lacks_digests
    }

    pub(super) fn has_warnings(&self) -> bool {
        self.verdict.findings().iter().any(|finding| finding.severity == Severity::Warning)
    }

    /// Whether it is incomplete only because the tensors of some weights files, or of all, could not be listed.
    pub(super) fn doubts_only_weights_files(&self) -> bool {
        let coverage = self.verdict.coverage();
        let doubts_other_items = coverage.is_some_and(|own| own.tensors.not_checked > 0 || own.claims.not_checked > 0);
        let has_read_nothing = coverage.is_some_and(|own| own.depth == CheckDepth::Nothing);
        let is_about_weights_files = |doubt: &Finding| match &doubt.file {
            Some(first) => doubt.files.iter().chain([first]).all(|file| Format::of_name(file).is_some()),
            None => has_read_nothing,
        };
        let mut doubts = self.verdict.findings().iter().filter(|finding| finding.status() == Status::Incomplete);
        self.status() == Status::Incomplete && !doubts_other_items && doubts.all(is_about_weights_files)
    }

    /// Whether it fails for no more than that two checkpoints differ, as a model and its fine-tune do.
    /// To lose a tensor is more than that.
    pub(super) fn merely_differs(&self) -> bool {
        let mut errors = self.verdict.findings().iter().filter(|finding| finding.severity == Severity::Error);
        let was_plain_diff = || self.kind == Kind::Diff && self.summary.starts_with(PLAIN_DIFF_IN_VERSION_2);
        self.is_plain_diff.unwrap_or_else(was_plain_diff) && errors.all(|error| DIFFERENCES.contains(&error.code))
    }

    /// Its status in a word or two. A look at a manifest or at headers is too little for a pass.
    pub fn badge(&self) -> (Tone, &'static str) {
        match self.status() {
            Status::Failed if self.merely_differs() => (Tone::Doubtful, "differs"),
            Status::Failed => (Tone::Bad, "failed"),
            Status::Incomplete => (Tone::Doubtful, "incomplete"),
            Status::Passed if self.has_warnings() => (Tone::Doubtful, "warnings"),
            Status::Passed if self.is_thorough() => (Tone::Good, "passed"),
            Status::Passed => (Tone::Neutral, "no faults"),
        }
    }

    /// What it covered and to what depth, when, and by which release.
    pub fn provenance(&self) -> String {
        let covered = self.verdict.coverage().map_or_else(|| self.depth.to_string(), ToString::to_string);
        match self.checked_at.as_str() {
            "" => format!("Covered: {covered}."),
            at => format!("Covered: {covered}. Checked {} by Shardlens {}.", human::moment(at), self.version),
        }
    }
}
