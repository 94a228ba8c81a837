//! The one verdict on a source, which every tab, link and export shows.

use std::collections::HashSet;

use super::Check;
use crate::request::Kind;
use crate::table::Tone;
use crate::verdict::{Finding, Status};

/// The verdict of all of a source's checks together.
#[derive(Clone, Debug, PartialEq)]
pub struct Overall {
    checks: Vec<Check>,
}

impl Overall {
    pub(super) fn of(mut checks: Vec<Check>) -> Self {
        if checks.iter().any(|check| check.kind == Kind::Check) {
            // It has judged the manifest and the headers itself.
            checks.retain(|check| !matches!(check.kind, Kind::Manifest | Kind::Headers));
        } else if checks.iter().any(|check| check.kind == Kind::Verify) {
            // A verification judges the manifest too, and also the files whose tensors could not be listed.
            // Whatever else the headers show or leave in doubt, such as a cut-off config, still counts.
            checks.retain(|check| match check.kind {
                Kind::Manifest => false,
                Kind::Headers => !check.doubts_only_weights_files(),
                _ => true,
            });
        }
        // A preview can only doubt values, and a scan has judged them.
        if checks.iter().any(|check| check.has_scanned() && check.status() != Status::Incomplete) {
            checks.retain(|check| check.kind != Kind::Preview || check.status() == Status::Failed);
        }
        checks.sort_by_key(|check| check.kind);
        Self { checks }
    }

    /// Those that it rests on, the most thorough kinds first.
    pub fn checks(&self) -> &[Check] {
        &self.checks
    }

    /// The worst of its checks. With none, nothing has earned a pass.
    pub fn status(&self) -> Status {
        self.checks.iter().map(Check::status).max().unwrap_or(Status::Incomplete)
    }

    /// The position of the first check that is as bad as any, whose summary therefore says most.
    pub fn deciding(&self) -> Option<usize> {
        let gravity = |check: &Check| (check.status(), check.badge().0 == Tone::Bad, check.badge().0 == Tone::Doubtful);
        let worst = self.checks.iter().map(gravity).max()?;
        self.checks.iter().position(|check| gravity(check) == worst)
    }

    /// Whether two checkpoints differ as a model and its fine-tune do, and nothing worse was found.
    pub fn merely_differs(&self) -> bool {
        self.deciding().is_some_and(|n| self.checks[n].merely_differs())
    }

    /// Whether some check has held all bytes against something. To compute a fingerprint proves nothing.
    fn is_proved(&self) -> bool {
        self.checks.iter().any(|check| check.kind != Kind::Fingerprint && check.is_thorough())
    }

    /// The verdict in a word or two. It is good only once the content was read and found right.
    pub fn badge(&self) -> (Tone, &'static str) {
        let has_warnings = self.checks.iter().any(Check::has_warnings);
        match self.status() {
            _ if self.checks.is_empty() => (Tone::Neutral, "not checked yet"),
            Status::Failed if self.merely_differs() => (Tone::Doubtful, "differs"),
            Status::Failed => (Tone::Bad, "failed"),
            Status::Incomplete => (Tone::Doubtful, "incomplete"),
            Status::Passed => match (self.is_proved(), has_warnings) {
                (true, false) => (Tone::Good, "passed"),
                (true, true) => (Tone::Doubtful, "passed with warnings"),
                (false, false) => (Tone::Neutral, "no faults so far"),
                (false, true) => (Tone::Doubtful, "warnings so far"),
            },
        }
    }

    /// What a reader might wrongly take for proven.
    pub fn caveat(&self) -> Option<&'static str> {
        if self.merely_differs() {
            return Some("A difference need not be a fault. No check has found anything worse.");
        }
        let is_held_against_something = self.checks.iter().any(Check::proves_identity);
        let may_mislead = self.status() == Status::Passed && !is_held_against_something;
        may_mislead.then_some("Not verified: no file has been checked against a digest.")
    }

    /// The gravest first, each with the check that raised it. What several checks found is listed once.
    pub fn findings(&self) -> Vec<(Kind, &Finding)> {
        let mut seen = HashSet::new();
        let mut findings = Vec::new();
        for check in &self.checks {
            let new = check.telling_findings().filter(|finding| seen.insert(&finding.message));
            findings.extend(new.map(|finding| (check.kind, finding)));
        }
        findings.sort_by_key(|(_, finding)| finding.severity);
        findings
    }
}

#[cfg(test)]
mod tests {
    use super::Kind::{Diff, Headers, Manifest, Scan, Verify};
    use super::*;
    use crate::verdict::{CheckDepth, Code, Verdict};

    fn check(kind: Kind, depth: CheckDepth, findings: &[Finding]) -> Check {
        let verdict = serde_json::json!({"status": Status::allowed_by(findings), "findings": findings});
        let verdict: Verdict = serde_json::from_value(verdict).unwrap();
        Check {
            kind,
            verdict,
            depth,
            summary: String::new(),
            checked_at: String::new(),
            version: String::new(),
            is_plain_diff: None,
        }
    }

    fn badge(checks: &[&Check]) -> (Tone, &'static str) {
        Overall::of(checks.iter().copied().cloned().collect()).badge()
    }

    #[test]
    fn only_a_check_of_content_is_green() {
        assert_eq!(badge(&[]), (Tone::Neutral, "not checked yet"));
        let shallow = [Manifest, Headers, Verify, Kind::Check].map(|kind| check(kind, CheckDepth::Headers, &[]));
        assert_eq!(badge(&shallow.each_ref()), (Tone::Neutral, "no faults so far"));
        for kind in [Kind::Check, Verify, Scan, Diff, Kind::CheckConversion] {
            assert_eq!(badge(&[&shallow[1], &check(kind, CheckDepth::Values, &[])]), (Tone::Good, "passed"));
        }
    }

    #[test]
    fn a_pass_without_digests_says_so_unless_it_is_a_proof() {
        let caveat = |kind, findings: &[Finding]| Overall::of(vec![check(kind, CheckDepth::Values, findings)]).caveat();
        assert!(caveat(Scan, &[]).is_some() && caveat(Kind::Check, &[Finding::note(Code::NoDigests, "")]).is_some());
        assert_eq!([Kind::Check, Kind::CheckConversion, Kind::CheckMerge].map(|kind| caveat(kind, &[])), [None; 3]);
    }

    #[test]
    fn no_pass_hides_a_failure_of_another_check() {
        let fault = [Finding::error(Code::ScaleMissing, "w has no scale")];
        let verified = check(Verify, CheckDepth::Digests, &[]);
        for kind in [Headers, Scan, Diff] {
            assert_eq!(badge(&[&verified, &check(kind, CheckDepth::Headers, &fault)]), (Tone::Bad, "failed"));
        }
        let both =
            Overall::of(vec![check(Headers, CheckDepth::Headers, &fault), check(Scan, CheckDepth::Values, &fault)]);
        assert_eq!(both.findings(), [(Scan, &fault[0])]);
    }

    #[test]
    fn a_verification_covers_files_that_have_no_header_to_list() {
        let headers = check(Headers, CheckDepth::Headers, &[Finding::not_checked("it is never loaded").about("a.bin")]);
        assert_eq!(badge(&[&headers]), (Tone::Doubtful, "incomplete"));
        assert_eq!(badge(&[&headers, &check(Verify, CheckDepth::Digests, &[])]), (Tone::Good, "passed"));
    }
}
