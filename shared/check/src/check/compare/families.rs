//! Tells how weights differ family by family, so that 32 layers take one line.

use super::{Row, Standing};
use crate::name::family;
use crate::report::Change;
use crate::verdict::{self, Code, Finding, Severity};

const CHANGES: [(Change, Code); 3] = [
    (Change::Removed, Code::TensorRemoved),
    (Change::Added, Code::TensorAdded),
    (Change::Changed, Code::TensorChanged),
];

/// A finding for each way in which the `included` members of a family differ.
pub fn by_family(rows: &[Row], included: impl Fn(&Row) -> bool) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (family, members) in family::by_family(rows, |row| &row.compared.name) {
        let tell = |code, severity, those: &[&Row], worst: &Row, what: String| {
            let message = format!("{family}: {} of {} {what}", those.len(), members.len());
            Finding::new(code, severity, message).on_tensor(&worst.compared.name)
        };
        let select = |is_so: &dyn Fn(&Row) -> bool| -> Vec<&Row> {
            members.iter().copied().filter(|row| included(row) && is_so(row)).collect()
        };
        for (change, code) in CHANGES {
            let those = select(&|row| row.compared.change == change);
            if let Some(worst) = worst_of(&those) {
                let remark = worst.compared.remark.as_ref().map(|remark| format!(" ({remark})")).unwrap_or_default();
                findings.push(tell(code, severity(&worst.standing), &those, worst, format!("{change}{remark}")));
            }
        }
        let converted = select(&|row| row.compared.format_change().is_some());
        if let Some(worst) = worst_of(&converted)
            && let Some((from, to)) = worst.compared.format_change()
        {
            // Where the values changed too, the finding above carries the fault.
            let is_fault = worst.standing == Standing::Fault && worst.compared.change != Change::Changed;
            let severity = if is_fault { Severity::Error } else { Severity::Note };
            findings.push(tell(
                Code::FormatChanged,
                severity,
                &converted,
                worst,
                format!("changed format, from {from} to {to}"),
            ));
        }
    }
    verdict::fold_tensors(findings)
}

/// The first of those with the worst standing.
fn worst_of<'r, 'a>(rows: &[&'r Row<'a>]) -> Option<&'r Row<'a>> {
    rows.iter().copied().rev().max_by_key(|row| (std::cmp::Reverse(severity(&row.standing)), &row.standing))
}

fn severity(standing: &Standing) -> Severity {
    match standing {
        Standing::Fault => Severity::Error,
        Standing::Suspect => Severity::Warning,
        Standing::Same
        | Standing::Allowed
        | Standing::Doubted(_)
        | Standing::BeyondDepth(_)
        | Standing::NotChecked(_) => Severity::Note,
    }
}
