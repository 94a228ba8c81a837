//! What every layer of a language model lacks. No sibling shows that, but a transformer cannot do without it.

use foldhash::HashSet;

use super::layers::Described;
use super::mismatch::mismatch;
use super::stacks::{Member, Tensors};
use super::vocabulary::generates_text;
use crate::human;
use crate::model::ModelConfig;
use crate::model::config::setting::{FEED_FORWARD_SIZE, HEADS, LAYERS, Setting};
use crate::name::{Block, Kind, Module, Role};
use crate::verdict::Finding;

const ADVICE: &str = "the save lost it, and a loader would use random values, so save the whole model again";

/// A projection that a block needs, and the modules that can serve as it.
type Need = (&'static str, &'static [Module]);

const ATTENTION: [Need; 4] = [
    ("query projection", &[Module::Query, Module::QueryKeyValue]),
    ("key projection", &[Module::Key, Module::QueryKeyValue]),
    ("value projection", &[Module::Value, Module::QueryKeyValue]),
    ("output projection in its attention", &[Module::Output]),
];

const FEED_FORWARD: [Need; 2] =
    [("up projection", &[Module::Up, Module::GateUp]), ("down projection", &[Module::Down])];

/// Each block, the setting that shows that a model has it, its name, and what it needs.
const BLOCKS: [(Block, Setting, &str, &[Need]); 2] = [
    (Block::Attention, HEADS, "attention", &ATTENTION),
    (Block::FeedForward, FEED_FORWARD_SIZE, "feed-forward block", &FEED_FORWARD),
];

pub fn check(config: &ModelConfig, model: &Tensors, described: &Described) -> Vec<Finding> {
    let Described { part, stack, .. } = described;
    if !config.is_main(part) || !generates_text(config, model) || part.overrides_layers() {
        return Vec::new();
    }
    let mut matrices: HashSet<(Block, Module)> = HashSet::default();
    let mut has_vectors = false;
    stack.visit(&mut |member: &Member| {
        let Role { block, module, .. } = member.weight.role;
        // The stored shape of an unknown packing does not tell a matrix from a vector.
        if member.shape().is_none_or(|shape| shape.len() > 1) && !member.weight.role.may_be_zero() {
            matrices.insert((block, module));
        }
        has_vectors |= member.weight.shape.len() == 1 && member.weight.role.kind != Kind::Bias;
    });
    // A matrix whose name is not known may be the one that is sought.
    let has_unknown = |block: Block| matrices.iter().any(|&(own, module)| own == block && !module.is_known_part());
    if matrices.is_empty() || matrices.iter().any(|&(block, _)| block == Block::Unknown) {
        return Vec::new();
    }

    // Code of its own may use the usual names otherwise, and a draft may take all its keys from another model.
    let is_free = |block: Block| match block {
        Block::Attention => part.number(&LAYERS).is_some_and(|layers| part.has_number(&["shared"], layers.value)),
        _ => config.has_own_code(),
    };

    let mut findings = Vec::new();
    for (block, setting, block_name, needs) in &BLOCKS {
        let Some(stated) = part.number(setting).filter(|_| !has_unknown(*block) && !is_free(*block)) else { continue };
        let is_met = |(_, modules): &&Need| modules.iter().any(|&module| matrices.contains(&(*block, module)));
        let lacking: Vec<&str> = needs.iter().filter(|need| !is_met(need)).map(|(name, _)| *name).collect();
        let what = match lacking[..] {
            [] => continue,
            // The rule for experts tells of a router that has none.
            [_, _] if matrices.contains(&(*block, Module::Router)) => continue,
            _ if lacking.len() == needs.len() => block_name,
            [first, ..] => first,
        };
        let found = format!("no layer of {} has any {what}", human::clip(stack.name, 200));
        findings.push(mismatch(config, stated, &found, ADVICE));
    }
    // A model whose norms have no weights has none at its end either.
    let ends_in_norm = model.own.iter().any(|member| member.weight.role.is_weight_of(Module::Norm));
    if let Some(stated) = part.number(&LAYERS).filter(|_| ends_in_norm && !has_vectors && findings.is_empty()) {
        let found = format!("no layer of {} has any norm", human::clip(stack.name, 200));
        findings.push(mismatch(config, stated, &found, ADVICE));
    }
    findings
}
