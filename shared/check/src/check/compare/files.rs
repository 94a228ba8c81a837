//! The files of a comparison. Those whose tensors are not read are compared as bytes.

use std::sync::Arc;

use super::planner::{Planner, Results, UnitRange};
use super::{CheckpointPair, Purpose};
use crate::check::headers::CheckedHeaders;
use crate::check::load;
use crate::checkpoint::Content;
use crate::human;
use crate::ids::{FileId, Side};
use crate::model::UnreadFile;
use crate::pairing::{Pair, Pairing};
use crate::quant::ByteRange;
use crate::tensor::TensorView;
use crate::verdict::{self, Code, Finding, Inventory, Severity, State};

/// What a check expects of unread files.
#[derive(Clone, Copy, PartialEq)]
pub enum FilePolicy {
    /// Nothing may differ, so a file that does is a fault.
    MustBeEqual,
    /// Some weights may differ. Whether only those do cannot be told from a file's bytes.
    MayDiffer,
}

/// What is done about one unread file, or two of the same name.
enum Plan {
    Compare {
        base: FileId,
        other: FileId,
        units: UnitRange,
    },
    Differ {
        base: FileId,
        other: FileId,
        sizes: [u64; 2],
    },
    /// The opposite side lacks it.
    Lone(FileId),
    Unsure(FileId, &'static str),
    Exclude(FileId, &'static str),
}

pub struct FileComparisons<'a> {
    checkpoints: &'a CheckpointPair,
    plans: Vec<Plan>,
    policy: FilePolicy,
    /// These two are found early, while no results and rows are in memory.
    headers: [CheckedHeaders<'a>; 2],
    of_loading: [Vec<Finding>; 2],
}

pub struct FileOutcomes {
    pub findings: Vec<Finding>,
    pub compared_bytes: bool,
}

/// What `peek` finds in one side.
struct Health {
    /// Its errors.
    faults: Vec<Finding>,
    /// All else that matters to the comparison, worded for that.
    remarks: Vec<Finding>,
}

fn in_side(side: Side, severity: Severity, finding: &Finding) -> Finding {
    Finding { message: format!("in the {}, {}", side.label(), finding.message), severity, ..finding.clone() }
}

impl<'a> FileComparisons<'a> {
    pub fn plan(checkpoints: &'a CheckpointPair, pairing: &Pairing, planner: &mut Planner, policy: FilePolicy) -> Self {
        let [bases, others] = checkpoints.sides().map(|checkpoint| checkpoint.unread_files());
        let are_single_files = checkpoints.sides().iter().all(|side| side.expected.content == Content::Weights);
        let key = |file: &UnreadFile<'a>| if are_single_files { "" } else { file.name() };
        let mut others: indexmap::IndexMap<&str, UnreadFile> =
            others.into_iter().map(|file| (key(&file), file)).collect();

        let (mut plans, mut lone) = (Vec::new(), Vec::new());
        for base in bases {
            match others.swap_remove(key(&base)) {
                Some(other) => plans.extend(plan_both(&base, &other, planner, policy)),
                None => lone.push((Side::Base, base)),
            }
        }
        lone.extend(others.into_values().map(|file| (Side::Other, file)));

        let unexplained = sides_with_unpaired_content(pairing, &lone);
        for (side, file) in &lone {
            let id = FileId { side: *side, index: file.index };
            plans.push(match file.exclusion {
                Some(exclusion) => Plan::Exclude(id, exclusion.reason()),
                None if unexplained.contains(&side.opposite()) => {
                    Plan::Unsure(id, "its tensors are not read, and the opposite side may hold them in other files")
                }
                None if file.file.sighting.is_err() => Plan::Unsure(id, "it could not be read"),
                None => Plan::Lone(id),
            });
        }
        let headers = checkpoints.sides().map(CheckedHeaders::new);
        Self { checkpoints, plans, policy, headers, of_loading: checkpoints.sides().map(load::findings) }
    }

    /// Records every file of both sides.
    pub fn record(&self, inventory: &mut Inventory, results: Results, purpose: Purpose) -> FileOutcomes {
        let mut outcomes = FileOutcomes { findings: Vec::new(), compared_bytes: false };
        for plan in &self.plans {
            let (ids, fault) = match plan {
                Plan::Exclude(id, reason) => {
                    inventory.record(*id, State::Excluded((*reason).to_owned()));
                    continue;
                }
                Plan::Unsure(id, why) => (vec![*id], Some(Finding::not_checked(*why))),
                Plan::Lone(id) => {
                    (vec![*id], Some(self.difference(format!("only the {} has this weights file", id.side.label()))))
                }
                Plan::Differ { base, other, sizes } => {
                    let [from, to] = sizes.map(human::number);
                    (vec![*base, *other], Some(self.difference(format!("its size changed from {from} to {to} bytes"))))
                }
                Plan::Compare { base, other, units } => {
                    let found = results.total(units).map(|found| found.difference);
                    outcomes.compared_bytes |= found.as_ref().is_ok_and(|found| found.elements > 0);
                    let fault = match found {
                        Err(why) => Some(Finding::not_checked(why)),
                        Ok(found) if found.changed > 0 => Some(self.difference("its bytes differ".to_owned())),
                        Ok(_) => results.shortfall.map(Finding::not_checked),
                    };
                    (vec![*base, *other], fault)
                }
            };
            for &id in &ids {
                inventory.record(id, State::after(fault.as_slice()));
            }
            let equal =
                || Finding::note(Code::NotChecked, "its tensors are not read, but its bytes are equal on both sides");
            outcomes.findings.push(fault.unwrap_or_else(equal).about(self.name(ids[0])));
        }
        outcomes.findings = verdict::fold_files(outcomes.findings, self.checkpoints.base.survey.files.len());
        let [of_base, of_other] = Side::BOTH.map(|side| self.record_damage(inventory, side));
        let mut inherited: Vec<&Finding> = of_base.faults.iter().collect();
        for fault in &of_base.faults {
            outcomes.findings.push(in_side(Side::Base, Severity::Warning, fault));
        }
        for fault in &of_other.faults {
            let twin = inherited.iter().position(|own| (own.code, &own.tensor) == (fault.code, &fault.tensor));
            let is_new = twin.map(|position| inherited.swap_remove(position)).is_none();
            let severity = if is_new && purpose == Purpose::Proof { Severity::Error } else { Severity::Warning };
            outcomes.findings.push(in_side(Side::Other, severity, fault));
        }
        outcomes.findings.extend(of_base.remarks.into_iter().chain(of_other.remarks));
        outcomes
    }

    fn name(&self, id: FileId) -> &'a str {
        &self.checkpoints.sides()[id.side as usize].survey.files[id.index].entry.name
    }

    fn difference(&self, how: String) -> Finding {
        let message = format!("{how}; its tensors are not read, so which values differ is unknown");
        match self.policy {
            FilePolicy::MustBeEqual => Finding::error(Code::FileChanged, message),
            FilePolicy::MayDiffer => Finding::not_checked(message),
        }
    }

    /// Records what the headers of one side show. Damage proves no difference, so it leaves the comparison incomplete.
    fn record_damage(&self, inventory: &mut Inventory, side: Side) -> Health {
        let checkpoint = self.checkpoints.sides()[side as usize];
        let checked = &self.headers[side as usize];
        let mut is_excluded = vec![false; checked.files.files.len()];
        for plan in &self.plans {
            if let Plan::Exclude(id, _) = plan
                && id.side == side
            {
                is_excluded[id.index] = true;
            }
        }
        for (index, file) in checked.files.files.iter().enumerate().filter(|(index, _)| !is_excluded[*index]) {
            let id = FileId { side, index };
            match &file.result.reason {
                Some(reason) => inventory.record(id, State::NotChecked(reason.clone())),
                // A sound file that is not read has earned nothing here; its plan decides.
                None if checkpoint.survey.files[index].header().is_some() => inventory.record(id, State::Passed),
                None => {}
            }
        }

        let is_of_excluded_file = |finding: &Finding| {
            let mut excluded =
                checkpoint.survey.files.iter().zip(&is_excluded).filter(|(_, is_excluded)| **is_excluded);
            excluded.any(|(file, _)| finding.file.as_ref() == Some(&file.entry.name))
        };
        // A base's values are all that is needed of it, whether or not its config would load them.
        let hides_nothing = |finding: &Finding| {
            side == Side::Base && finding.code == Code::QuantConfigMismatch || is_of_excluded_file(finding)
        };
        let mut all = checked.findings_beside_rows();
        let is_damaged = all.iter().any(|finding| finding.severity == Severity::Error && !hides_nothing(finding));
        // That a side would not load hides none of its tensors from the comparison.
        all.extend(self.of_loading[side as usize].iter().filter(|finding| finding.severity != Severity::Note).cloned());
        let (faults, others): (Vec<_>, Vec<_>) = all.into_iter().partition(|it| it.severity == Severity::Error);

        let mut findings = Vec::new();
        for finding in &others {
            // A lost rank would show in the comparison, as weights of another shape.
            let is_covered = checkpoint.survey.doubts_last_rank(finding) || is_of_excluded_file(finding);
            findings.push(in_side(side, if is_covered { Severity::Note } else { finding.severity }, finding));
        }
        if is_damaged {
            let message = format!("the {} is damaged, so not all of it may be compared", side.label());
            findings.push(Finding::not_checked(message));
        }
        let found_nothing = checkpoint.survey.files.iter().all(|file| file.sighting.is_err());
        if side == Side::Other && checkpoint.expected.document().is_some() && found_nothing {
            let advice = "--root is the base's alone; name the other side's folder instead of its manifest";
            findings.push(Finding::note(Code::NextStep, advice));
        }
        Health { faults, remarks: findings }
    }
}

/// Plans a file that both sides have.
fn plan_both(base: &UnreadFile, other: &UnreadFile, planner: &mut Planner, policy: FilePolicy) -> Vec<Plan> {
    let (base_id, other_id) =
        (FileId { side: Side::Base, index: base.index }, FileId { side: Side::Other, index: other.index });
    if let (Some(base_reason), Some(other_reason)) = (base.exclusion, other.exclusion) {
        // Where weights may change, their copies do too. Where nothing may, a copy that differs matters.
        let can_compare = base.is_whole() && other.is_whole();
        if policy == FilePolicy::MayDiffer || base.is_trainer_state() || !can_compare {
            return vec![Plan::Exclude(base_id, base_reason.reason()), Plan::Exclude(other_id, other_reason.reason())];
        }
    }
    vec![match (whole_file(base), whole_file(other)) {
        (Some(a), Some(b)) if a.bytes != b.bytes => {
            Plan::Differ { base: base_id, other: other_id, sizes: [a.bytes, b.bytes] }
        }
        (Some(a), Some(b)) => {
            let units = planner.compare_views(&TensorView::from_bytes(a), &TensorView::from_bytes(b));
            Plan::Compare { base: base_id, other: other_id, units }
        }
        _ => Plan::Compare {
            base: base_id,
            other: other_id,
            units: Err("it is absent or damaged, or its size is unknown".to_owned()),
        },
    }]
}

fn whole_file(file: &UnreadFile) -> Option<ByteRange> {
    let found = file.file.sighting.as_ref().ok().filter(|_| file.is_whole())?;
    Some(ByteRange { at: Arc::new(found.at.clone()), offset: 0, bytes: found.inspection.size? })
}

/// The sides that have weights or unread files for which no partner was found.
fn sides_with_unpaired_content(pairing: &Pairing, lone_files: &[(Side, UnreadFile)]) -> foldhash::HashSet<Side> {
    let of_files = lone_files.iter().filter(|(_, file)| file.exclusion.is_none()).map(|(side, _)| *side);
    let of_weights = pairing.pairs.iter().filter_map(|pair| match pair {
        Pair::Unsure(tensor, _) => Some(tensor.id.side),
        _ => None,
    });
    of_files.chain(of_weights).collect()
}
