//! What several ranks each hold whole, such as a norm, must be the same on all.

use super::{Planner, Results, UnitRange};
use crate::model::{Checkpoint, RankCopy};
use crate::name::Kind;
use crate::verdict::{self, Code, Finding, Severity};

pub struct RankCopies<'a>(Vec<(&'a RankCopy, UnitRange)>);

impl<'a> RankCopies<'a> {
    pub fn plan(checkpoints: &[&'a Checkpoint], planner: &mut Planner) -> Self {
        // A copy that cannot be read is in a file that has its finding already.
        let plan = |pair: &'a RankCopy| {
            Some((pair, planner.compare_views(pair.first.values().ok()?, pair.copy.values().ok()?)))
        };
        Self(checkpoints.iter().flat_map(|checkpoint| &checkpoint.weights.copies).filter_map(plan).collect())
    }

    pub fn findings(&self, results: Results) -> Vec<Finding> {
        let judge = |(RankCopy { first, copy }, units): &(&RankCopy, UnitRange)| {
            let finding = match results.total(units) {
                Err(why) => Finding::not_checked(format!("its copy in {} was not compared: {why}", copy.file)),
                Ok(found) if found.difference.changed == 0 => return None,
                Ok(_) => {
                    // Each rank may keep its own statistics in a buffer.
                    let severity = if first.role.kind == Kind::Unknown { Severity::Warning } else { Severity::Error };
                    let message = format!(
                        "its copies in {} and {} differ; the ranks drifted apart, or their files are of different saves",
                        first.file, copy.file
                    );
                    Finding::new(Code::RanksDiffer, severity, message)
                }
            };
            Some(copy.blame(finding))
        };
        verdict::fold_tensors(self.0.iter().filter_map(judge).collect())
    }
}
