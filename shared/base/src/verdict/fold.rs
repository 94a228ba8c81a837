//! Folds many like findings into one, so that 163 bad shards take one line.

use indexmap::IndexMap;

use super::{Finding, Severity};
use crate::human;

/// Up to this many like findings are easier to read one by one.
const KEPT_APART: usize = 3;

/// Warnings and errors about tensors are worth more room than that.
const TENSORS_KEPT_APART: usize = 10;

/// Folds like findings about `total` files into one each, and puts the gravest first.
pub fn fold_files(findings: Vec<Finding>, total: usize) -> Vec<Finding> {
    let share = |group: &[Finding]| {
        format!("{} of {}", human::number(group.len() as u64), human::count(total.max(group.len()), "file"))
    };
    let of_one_cause = |group: &[Finding]| {
        format!("{} ({}): {}", share(group), human::short_list(&file_names(group)), group[0].cause())
    };
    let of_one_code =
        |group: &[Finding]| format!("{} {}. The first is {}", share(group), group[0].code.of_many(), group[0].message);

    let findings = fold_by(findings, |finding| finding.cause().to_owned(), of_one_cause);
    let mut findings = fold_by(findings, |_| String::new(), of_one_code);
    findings.sort_by_key(|finding| finding.severity);
    findings
}

/// Folds like findings about tensors into one each, once there are too many to read.
pub fn fold_tensors(findings: Vec<Finding>) -> Vec<Finding> {
    let mut groups: IndexMap<_, Vec<Finding>> = IndexMap::new();
    for finding in findings {
        groups.entry((finding.code, finding.severity)).or_default().push(finding);
    }
    let mut folded = Vec::new();
    for ((_, severity), mut group) in groups {
        let kept = if severity == Severity::Note { KEPT_APART } else { TENSORS_KEPT_APART };
        if group.len() > kept + 1 {
            let rest: Vec<String> = group[kept..].iter().filter_map(|finding| finding.tensor.clone()).collect();
            let message =
                format!("likewise for {}: {}", human::count(rest.len(), "more tensor"), human::short_list(&rest));
            group.truncate(kept + 1);
            group[kept].message = message;
        }
        folded.extend(group);
    }
    folded
}

fn file_names(group: &[Finding]) -> Vec<String> {
    group.iter().filter_map(|finding| finding.file.clone()).collect()
}

/// Folds the findings about single files that agree in code, severity and `likeness`.
fn fold_by(
    findings: Vec<Finding>,
    likeness: impl Fn(&Finding) -> String,
    message: impl Fn(&[Finding]) -> String,
) -> Vec<Finding> {
    let mut groups: IndexMap<_, Vec<Finding>> = IndexMap::new();
    for finding in findings {
        let is_about_one_file = finding.file.is_some() && finding.files.is_empty();
        let key = is_about_one_file.then(|| (finding.code, finding.severity, likeness(&finding)));
        groups.entry(key).or_default().push(finding);
    }
    let mut folded = Vec::new();
    for (key, group) in groups {
        if key.is_none() || group.len() <= KEPT_APART {
            folded.extend(group);
        } else {
            folded.push(Finding { message: message(&group), files: file_names(&group), ..group[0].clone() });
        }
    }
    folded
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::verdict::Code;

    #[test]
    fn many_like_findings_fold_and_keep_their_files() {
        let pointer = |n| Finding::error(Code::LfsPointer, format!("points to {n} bytes")).about(&format!("s{n}"));
        let mut findings = vec![Finding::note(Code::Reused, "a note")];
        findings.extend((0..5).map(pointer));
        let folded = fold_files(findings, 6);
        assert_eq!(folded.len(), 2);
        assert!(folded[0].message.starts_with("5 of 6 files are Git LFS pointers; run `git lfs pull`"));
        assert_eq!(folded[0].files, ["s0", "s1", "s2", "s3", "s4"]);
    }
}
