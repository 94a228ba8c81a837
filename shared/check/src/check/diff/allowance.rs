//! `--only-changed`: the weights that may differ, and the changes that are suspect even in those.

use crate::check::compare::{Row, Standing};
use crate::human;
use crate::name::family;
use crate::report::Change;
use crate::request::DiffRequest;
use crate::verdict::{Code, Finding, Status};

/// A relative L2 error from here up is no rounding: two-bit formats stay near 0.3, a weight that
/// was zeroed has 1, and an unrelated one about 1.4.
const HUGE_ERROR: f64 = 0.7;

pub struct Allowance {
    only_changed: Vec<String>,
    /// What must change may do so. Without `only_changed`, so may all else.
    must_change: Vec<String>,
}

impl Allowance {
    pub fn new(request: &DiffRequest) -> Self {
        Self { only_changed: request.only_changed.clone(), must_change: request.must_change.clone() }
    }

    fn patterns(&self) -> impl Iterator<Item = &String> {
        self.only_changed.iter().chain(&self.must_change)
    }

    pub fn is_empty(&self) -> bool {
        self.patterns().next().is_none()
    }

    pub fn covers(&self, name: &str) -> bool {
        let allows_all = self.only_changed.is_empty() && !self.must_change.is_empty();
        allows_all || self.patterns().any(|pattern| family::matches_start(pattern, name))
    }

    /// Either side's name for the weight may match.
    pub fn covers_row(&self, row: &Row) -> bool {
        names(row).any(|name| self.covers(name))
    }

    /// What a `diff` with this allowance has shown, if it ends with `status`. It `lacks_change` if a weight that must
    /// have changed did not.
    pub fn conclusion(&self, status: Status, lacks_change: bool) -> String {
        let [only, must] = [&self.only_changed, &self.must_change].map(|patterns| patterns.join(", "));
        match (status, only.is_empty(), must.is_empty()) {
            (Status::Incomplete, _, true) => {
                "No difference that matters was found, but not all was compared".to_owned()
            }
            (Status::Incomplete, _, false) => "No fault was found, but not all could be checked".to_owned(),
            (Status::Passed, true, true) => "The checkpoints are identical in value".to_owned(),
            (Status::Passed, false, true) => format!("Nothing outside {only} changed"),
            (Status::Passed, true, false) => format!("All of {must} changed"),
            (Status::Passed, false, false) => format!("All of {must} changed, and nothing else outside {only}"),
            (Status::Failed, ..) if lacks_change => format!("Not all of {must} changed"),
            (Status::Failed, true, true) => "The checkpoints differ".to_owned(),
            (Status::Failed, true, false) => "The checkpoints differ in more than their weights' values".to_owned(),
            (Status::Failed, false, _) => format!("More than {only} changed"),
        }
    }

    /// A pattern that matches nothing is probably mistyped.
    pub fn unused_patterns(&self, rows: &[Row]) -> Vec<Finding> {
        let matches_any = |pattern: &str| rows.iter().flat_map(names).any(|name| family::matches_start(pattern, name));
        let warn = |pattern: &String| {
            let anywhere = format!("**.{pattern}");
            let hint =
                matches_any(&anywhere).then(|| format!("; it matches from the start of a name, so try {anywhere:?}"));
            Finding::warning(Code::UnusedPattern, format!("{pattern:?} matches no tensor{}", hint.unwrap_or_default()))
        };
        self.patterns().filter(|pattern| !matches_any(pattern)).map(warn).collect()
    }
}

pub(super) fn names<'a>(row: &Row<'a>) -> impl Iterator<Item = &'a str> + use<'a> {
    [row.tensor].into_iter().chain(row.partner).map(|tensor| tensor.name())
}

/// Gives its standing to a weight that may differ, and that has gained no NaN.
pub fn judge(row: &mut Row) {
    let error = row.compared.metrics.and_then(|metrics| metrics.relative_l2).unwrap_or(0.0);
    row.standing = match row.compared.change {
        Change::NotChecked => return,
        Change::Identical if row.compared.format_change().is_none() => Standing::Same,
        Change::Removed => Standing::Suspect,
        Change::Changed if error >= HUGE_ERROR => {
            let remark = format!("a relative error of {} leaves little of the base's values", human::real(error));
            row.compared.remark = Some(remark);
            Standing::Suspect
        }
        Change::Identical | Change::Changed | Change::Added => Standing::Allowed,
    };
}
