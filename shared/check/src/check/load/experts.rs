//! The experts of each layer against the number that the config states.

use super::layers::Described;
use super::mismatch::{mismatch, pointing_at};
use super::siblings;
use super::stacks::{Member, Tensors};
use crate::human;
use crate::model::ModelConfig;
use crate::model::config::Stated;
use crate::model::config::setting::EXPERTS;
use crate::name::layouts::USUAL_ROUTER;
use crate::name::{Block, Expert, Kind, Module};
use crate::verdict::Finding;

const ONE_RANK: &str = "the save may hold only one rank's experts, so gather them from all ranks and save again";
const OTHER_CONFIG: &str = "the config is another model's, or was not updated, so correct it";

/// One finding for the first layer with each kind of fault, as a bad save has it in every layer.
pub fn check(config: &ModelConfig, described: &Described) -> Vec<Finding> {
    let stack = human::clip(described.stack.name, 200);
    let stated = described.part.number(&EXPERTS).filter(|_| !described.part.overrides_layers());
    let mut miscounts = described.layers().filter_map(|(number, layer)| {
        let stated = stated.as_ref().filter(|stated| stated.value > 1)?;
        miscount(config, stated, &format!("{stack}.{number}"), layer)
    });
    let mut uneven = described.layers().filter_map(|(number, layer)| uneven(&format!("{stack}.{number}"), layer));
    [first_of(&mut miscounts), first_of(&mut uneven)].into_iter().flatten().collect()
}

fn first_of(findings: &mut dyn Iterator<Item = Finding>) -> Option<Finding> {
    let mut first = findings.next()?;
    match findings.count() {
        0 => {}
        more => first.message += &format!(" (likewise in {})", human::count(more, "more layer")),
    }
    Some(first)
}

/// `place` is the name of the `layer`.
fn miscount(config: &ModelConfig, stated: &Stated, place: &str, layer: &Tensors) -> Option<Finding> {
    let router_of = |count: u64| {
        let is_router = |member: &&Member| member.weight.role.is_weight_of(Module::Router);
        layer.own.iter().filter(is_router).find(|member| matches!(member.shape(), Some(&[rows, _]) if rows == count))
    };
    // A model may have a set of experts for each modality, so more are wrong only if its router knows them all.
    let is_wrong = |count: u64| count < stated.value || count > stated.value && router_of(count).is_some();
    let advice = |count: u64| if router_of(count).is_some() { OTHER_CONFIG } else { ONE_RANK };

    if let Some(experts) = layer.stacks.iter().max_by_key(|experts| experts.len()) {
        let has = format!("{place}.{} has {}", experts.name, human::count(experts.len(), "expert"));
        let found = match experts.missing_below(stated.value) {
            Some((_, missing)) => format!("{has} and lacks {missing}"),
            None => is_wrong(experts.len()).then_some(has)?,
        };
        return Some(mismatch(config, stated, &found, advice(experts.len())));
    }
    let stacked = layer.own.iter().filter(|member| member.weight.role.expert == Expert::Stacked);
    let counts = stacked.filter_map(|member| match member.shape()? {
        &[count, _, _] => Some((member.weight, count)),
        _ => None,
    });
    if let Some((weight, count)) = counts.into_iter().find(|(_, count)| is_wrong(*count)) {
        let found = format!("{} is {}, a stack of {count}", weight.name, human::shape(&weight.shape));
        return Some(pointing_at(weight, mismatch(config, stated, &found, advice(count))));
    }
    // A router with nothing to route to is sure only in the layout that most models share.
    let router = router_of(stated.value).filter(|router| router.name == USUAL_ROUTER)?;
    let may_be_expert = |member: &Member| {
        let role = member.weight.role;
        let is_other_matrix = member.weight.shape.len() > 1 && member.name != router.name;
        is_other_matrix && role.block == Block::FeedForward && role.expert != Expert::Shared
    };
    let has_experts = layer.own.iter().any(may_be_expert);
    let finding = mismatch(config, stated, &format!("{place} has a router and no expert"), ONE_RANK);
    (!has_experts).then(|| pointing_at(router.weight, finding))
}

/// An expert that lacks a tensor which the others of its layer have.
fn uneven(place: &str, layer: &Tensors) -> Option<Finding> {
    layer.stacks.iter().find_map(|experts| {
        let groups = siblings::groups(experts.items.iter().map(|(number, expert)| (*number, expert)));
        let lacks = siblings::lacks(&groups);
        let lack =
            lacks.iter().find(|lack| lack.members.iter().any(|member| member.weight.role.kind == Kind::Weight))?;
        Some(lack.finding(&format!("{place}.{}", experts.name), "expert"))
    })
}
