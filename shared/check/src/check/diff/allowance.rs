//! `--only-changed`: the weights that may differ, and the changes that are suspect even in those.

use std::fmt;

use crate::check::compare::{Row, Standing};
use crate::human;
use crate::name::family;
use crate::report::Change;
use crate::verdict::{Code, Finding, Status};

/// A relative L2 error from here up is no rounding: two-bit formats stay near 0.3, a weight that
/// was zeroed has 1, and an unrelated one about 1.4.
const HUGE_ERROR: f64 = 0.7;

pub struct Allowance {
    patterns: Vec<String>,
}

impl Allowance {
    pub fn new(patterns: &[String]) -> Self {
        Self { patterns: patterns.to_vec() }
    }

    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    pub fn covers(&self, name: &str) -> bool {
        self.patterns.iter().any(|pattern| family::matches_start(pattern, name))
    }

    /// Either side's name for the weight may match.
    pub fn covers_row(&self, row: &Row) -> bool {
        names(row).any(|name| self.covers(name))
    }

    /// What a `diff` with this allowance has shown, if it ends with `status`.
    pub fn conclusion(&self, status: Status) -> String {
        match (status, self.is_empty()) {
            (Status::Incomplete, _) => "No difference that matters was found, but not all was compared".to_owned(),
            (Status::Passed, true) => "The checkpoints are identical in value".to_owned(),
            (Status::Failed, true) => "The checkpoints differ".to_owned(),
            (Status::Passed, false) => format!("Nothing outside {self} changed"),
            (Status::Failed, false) => format!("More than {self} changed"),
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
        self.patterns.iter().filter(|pattern| !matches_any(pattern)).map(warn).collect()
    }
}

impl fmt::Display for Allowance {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.patterns.join(", "))
    }
}

fn names<'a>(row: &Row<'a>) -> impl Iterator<Item = &'a str> + use<'a> {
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
