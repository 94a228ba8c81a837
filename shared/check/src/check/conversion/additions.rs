//! Tensors that only the conversion has. They have no source to follow, but must not hold NaN.

use crate::check::compare::{self, Planner, Results, Row, Standing, UnitRange};
use crate::ids::Side;
use crate::model::TensorRef;
use crate::pairing::{self, Pair};
use crate::verdict::{self, Finding, Inventory, State};

pub struct Additions<'a>(Vec<(TensorRef<'a>, UnitRange)>);

impl<'a> Additions<'a> {
    pub fn plan(pairs: &[Pair<'a>], planner: &mut Planner) -> Self {
        let added = pairs.iter().filter_map(|pair| match pair {
            Pair::Lone(tensor) | Pair::Tied { copy: tensor, .. } => Some(*tensor),
            Pair::Excluded(tensor, why) if why == pairing::COMPUTED => Some(*tensor),
            _ => None,
        });
        let inspect = |tensor: TensorRef<'a>| (tensor, tensor.view().map(|view| planner.inspect(&view)));
        Self(added.filter(|tensor| tensor.id.side == Side::Other).map(inspect).collect())
    }

    /// Fails those that hold NaN. Those that the converter computes have no row, so `inventory` is told too.
    pub fn judge(&self, rows: &mut [Row], inventory: &mut Inventory, results: Results) -> Vec<Finding> {
        let (mut findings, mut standings) = (Vec::new(), foldhash::HashMap::default());
        for (tensor, units) in &self.0 {
            match results.total(units).map(|found| compare::new_non_finite(tensor.name(), tensor.role.kind, &found)) {
                Ok(None) => {}
                Ok(Some(fault)) => {
                    findings.push(fault);
                    inventory.record(tensor.id, State::Failed);
                    standings.insert(tensor.id, Standing::Fault);
                }
                Err(why) => {
                    let why = format!("only the conversion has it, and it was not searched for NaN: {why}");
                    inventory.record(tensor.id, State::NotChecked(why.clone()));
                    standings.insert(tensor.id, Standing::NotChecked(why));
                }
            }
        }
        for row in rows {
            if let Some(standing) = standings.remove(&row.tensor.id) {
                row.standing = standing;
            }
        }
        verdict::fold_tensors(findings)
    }
}
