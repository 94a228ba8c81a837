//! The activation scales that are stored with quantized weights. None may become NaN.

use foldhash::HashMap;

use super::{Planner, Results, Row, Standing, UnitRange};
use crate::human;
use crate::ids::{Side, TensorId};
use crate::model::TensorRef;
use crate::name::Kind;
use crate::pairing::Pair;
use crate::report::Change;
use crate::verdict::{self, Code, Finding, Severity};

struct Scale {
    name: String,
    plan: Plan,
}

enum Plan {
    Compared(UnitRange),
    /// The base has none like it, so it is only searched for NaN.
    New(UnitRange),
    /// The other side lacks it, though it keeps the format.
    Lost,
}

/// A scale that differs between the sides, though its weight keeps its format.
pub struct ChangedScale<'a> {
    pub name: &'a str,
    pub is_lost: bool,
}

/// By the id of their weight on the other side.
pub struct ActivationScales(HashMap<TensorId, Vec<Scale>>);

impl ActivationScales {
    pub fn plan(pairs: &[Pair], planner: &mut Planner) -> Self {
        let mut by_weight = HashMap::default();
        for pair in pairs.iter().filter(|pair| !matches!(pair, Pair::Excluded(..))) {
            let base = if let Pair::Matched(both) = pair { Some(both.base.tensor) } else { None };
            for other in pair.tensors().into_iter().filter(|tensor| tensor.id.side == Side::Other) {
                let scales = plan_weight(base, other, planner);
                if !scales.is_empty() {
                    by_weight.insert(other.id, scales);
                }
            }
        }
        Self(by_weight)
    }

    /// Lowers the standing of each row whose scales are at fault, and gives the findings.
    pub fn judge(
        &self,
        rows: &mut [Row],
        results: Results,
        may_change: impl Fn(&Row, ChangedScale) -> bool,
    ) -> Vec<Finding> {
        let (mut findings, mut changed, mut forbidden) = (Vec::new(), Vec::new(), Vec::new());
        let mut judged = foldhash::HashSet::default();
        for row in rows {
            // The parts of a fused weight share its scales.
            let weight = row.tensor_of(Side::Other).filter(|weight| judged.insert(weight.id));
            for scale in weight.and_then(|weight| self.0.get(&weight.id)).into_iter().flatten() {
                let (found, is_on_both_sides) = match &scale.plan {
                    Plan::Compared(units) => (results.total(units), true),
                    Plan::New(units) => (results.total(units), false),
                    Plan::Lost => (Ok(Default::default()), false),
                };
                let found = match found {
                    Ok(found) => found,
                    Err(why) => {
                        row.standing = row.standing.clone().max(Standing::NotChecked(format!("{}: {why}", scale.name)));
                        continue;
                    }
                };
                // A new format or weight brings its own scales, which needs no further word.
                let is_explained = row.compared.format_change().is_some() || row.partner.is_none();
                let is_changed = found.difference.changed > 0 || !is_on_both_sides && !is_explained;
                let change = ChangedScale { name: &scale.name, is_lost: matches!(scale.plan, Plan::Lost) };
                if is_changed && row.compared.change == Change::Identical {
                    row.compared.change = Change::Changed;
                    row.compared.remark = Some("only its activation scales differ".to_owned());
                }
                if let Some(fault) = super::new_non_finite(&scale.name, Kind::Scale, &found) {
                    row.standing = Standing::Fault;
                    findings.push(fault);
                } else if is_changed && !may_change(row, change) {
                    row.standing = Standing::Fault;
                    forbidden.push(scale.name.as_str());
                } else if is_changed {
                    row.standing = row.standing.clone().max(Standing::Allowed);
                    changed.push(scale.name.as_str());
                }
            }
        }
        let mut findings = verdict::fold_tensors(findings);
        for (names, severity) in [(forbidden, Severity::Error), (changed, Severity::Note)] {
            if !names.is_empty() {
                let message = format!(
                    "{} changed, new or lost: {}",
                    human::count(names.len(), "activation scale"),
                    human::short_list(&names)
                );
                findings.push(Finding::new(Code::ActivationScale, severity, message));
            }
        }
        findings
    }
}

fn plan_weight(base: Option<TensorRef>, other: TensorRef, planner: &mut Planner) -> Vec<Scale> {
    let name = |role: &str| format!("{}.{role}", other.name.trim_end_matches(".weight"));
    let of_base = base.map_or(&[][..], |base| &base.weight().activation_scales);
    let mut scales = Vec::new();
    for (role, after) in &other.activation_scales {
        let before = of_base.iter().find(|(own, before)| own == role && before.shape() == after.shape());
        let plan = match before {
            Some((_, before)) => Plan::Compared(planner.compare_views(before, after)),
            None => Plan::New(Ok(planner.inspect(after))),
        };
        scales.push(Scale { name: name(role), plan });
    }
    let is_lost = |role: &&&str| other.activation_scales.iter().all(|(own, _)| own != *role);
    let lost = of_base.iter().map(|(role, _)| role).filter(is_lost);
    scales.extend(lost.map(|role| Scale { name: name(role), plan: Plan::Lost }));
    scales
}
