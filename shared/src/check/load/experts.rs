//! The experts of each layer against the number that the config states.

use super::config::{Config, Stated, pointing_at};
use super::layers::Described;
use super::siblings;
use super::stacks::{Member, Tensors};
use crate::human;
use crate::model::spelling::EXPERTS;
use crate::name::family;
use crate::verdict::Finding;

const ROUTERS: [&str; 3] = ["gate", "router", "ffn_gate_inp"];

const ONE_RANK: &str = "the save may hold only one rank's experts, so gather them from all ranks and save again";
const OTHER_CONFIG: &str = "the config is another model's, or was not updated, so correct it";

/// One finding for the first layer with each kind of fault, as a bad save has it in every layer.
pub fn check(config: &Config, described: &Described) -> Vec<Finding> {
    let stack = human::clip(described.stack.name, 200);
    let stated = described.part.stated(EXPERTS).filter(|_| !described.part.overrides_layers());
    let mut miscounts = described.layers().filter_map(|(number, layer)| {
        let stated = stated.as_ref().filter(|stated| stated.value > 1)?;
        miscount(config, stated, &format!("{stack}.{number}"), layer)
    });
    let mut uneven =
        described.layers().filter_map(|(number, layer)| uneven(config, &format!("{stack}.{number}"), layer));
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
fn miscount(config: &Config, stated: &Stated, place: &str, layer: &Tensors) -> Option<Finding> {
    let router_of = |count: u64| {
        let is_router = |member: &&Member| ROUTERS.contains(&member.module());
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
        return Some(config.mismatch(stated, &found, advice(experts.len())));
    }
    let stacked = layer.own.iter().filter(|member| family::names_experts(member.name));
    let counts = stacked.clone().filter_map(|member| match member.shape()? {
        &[count, _, _] => Some((member.weight, count)),
        _ => None,
    });
    if let Some((weight, count)) = counts.into_iter().find(|(_, count)| is_wrong(*count)) {
        let found = format!("{} is {}, a stack of {count}", weight.name, human::shape(&weight.shape));
        return Some(pointing_at(weight, config.mismatch(stated, &found, advice(count))));
    }
    // A router with nothing to route to is sure only in the layout that most models share.
    let router = router_of(stated.value).filter(|router| router.name == "mlp.gate.weight")?;
    let is_of_mlp = |member: &&Member| member.name.starts_with("mlp.") && member.weight.shape.len() > 1;
    let has_experts =
        layer.own.iter().filter(is_of_mlp).any(|member| member.name != router.name && !member.name.contains("shared"));
    let finding = config.mismatch(stated, &format!("{place} has a router and no expert"), ONE_RANK);
    (!has_experts).then(|| pointing_at(router.weight, finding))
}

/// An expert that lacks a tensor which the others of its layer have.
fn uneven(config: &Config, place: &str, layer: &Tensors) -> Option<Finding> {
    layer.stacks.iter().find_map(|experts| {
        let kinds = siblings::kinds(experts.items.iter().map(|(number, expert)| (*number, expert)));
        let lacks = siblings::lacks(&kinds);
        let lack = lacks.iter().find(|lack| lack.names.iter().any(|name| name.ends_with("weight")))?;
        Some(lack.finding(config, &format!("{place}.{}", experts.name), "expert"))
    })
}
