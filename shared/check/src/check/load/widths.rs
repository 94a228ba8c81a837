//! The shapes of a stack's matrices against the hidden size, heads and feed-forward size in the config.

use std::fmt::Display;

use super::layers::Described;
use super::mismatch::{mismatch, pointing_at};
use super::stacks::{Member, Tensors};
use crate::human;
use crate::model::ModelConfig;
use crate::model::config::setting::{
    EXPERT_SIZE, FEED_FORWARD_SIZE, HEAD_SIZE, HEADS, HIDDEN_SIZE, KEY_VALUE_HEADS, VOCABULARY,
};
use crate::model::config::{Part, Stated, is_in_use};
use crate::name::layouts::{DOWN_PROJECTIONS, EXPERT_DOWN_PROJECTIONS, KEY_PROJECTIONS, OUTPUT_PROJECTIONS};
use crate::name::{Kind, Module, Role, path};
use crate::quant::Weight;
use crate::verdict::{Code, Finding};

/// Words in the keys of further feed-forward sizes, such as that of a mixture's dense layers.
const OTHER_SIZES: [&str; 5] = ["intermediate", "ffn", "feed_forward", "mlp", "expert_"];

const ADVICE: &str = "the config is another model's, or the save holds one rank's slices, so correct the config or \
                      gather the model and save it again";

/// What one layer shows of a rule. `None` if the layer has no tensor that the rule is about.
type Outcome = Option<Result<(), Finding>>;

/// FSDP keeps each rank's share of a matrix as a vector, and a save without gathering writes that.
pub fn flat_matrices(config: &ModelConfig, model: &Tensors) -> Option<Finding> {
    let is_matrix = |role: Role| {
        role.kind == Kind::Weight
            && matches!(role.module, Module::Embedding | Module::Head | Module::Query | Module::Up | Module::GateUp)
    };
    let in_layers = model.stacks.iter().flat_map(|stack| stack.items.values()).flat_map(|layer| &layer.own);
    let is_vector = |member: &&Member| matches!(member.shape(), Some(&[length]) if length > 0);
    let vectors = model.own.iter().chain(in_layers).filter(is_vector).map(|member| member.weight);
    let mut flat = vectors.filter(|weight| is_matrix(weight.role));
    let first = flat.next()?;
    let more = match flat.count() {
        0 => String::new(),
        more => format!(", and so for {}", human::count(more, "more weight")),
    };
    let message = format!(
        "{} is {}, but the model in {} needs a matrix there{more}; this is one rank's flat slice, as FSDP keeps it, \
         so save the full state dict",
        first.name,
        human::shape(&first.shape),
        config.name(),
    );
    Some(pointing_at(first, Finding::error(Code::ConfigMismatch, message)))
}

/// Only for a language model. The configs of other models and parts often keep sizes that they do not use.
pub fn check(config: &ModelConfig, model: &Tensors, described: &Described) -> Vec<Finding> {
    let is_language_model =
        config.is_main(described.part) && (config.is_gguf || described.part.number(&VOCABULARY).is_some());
    if !is_language_model || described.part.overrides_layers() {
        return Vec::new();
    }
    // With a wrong hidden size all else is wrong too.
    if let Some(finding) = hidden_size(config, model, described) {
        return vec![finding];
    }
    let rules: [fn(&ModelConfig, &Part, &Tensors) -> Outcome; 3] = [attention, feed_forward_size, expert_size];
    let verdict = |rule: fn(&ModelConfig, &Part, &Tensors) -> Outcome| {
        let outcomes: Vec<_> =
            described.layers().filter_map(|(_, layer)| rule(config, described.part, layer)).collect();
        let fitting = outcomes.iter().filter(|outcome| outcome.is_ok()).count();
        let misfits = outcomes.len() - fitting;
        let none_fits = fitting == 0;
        // Where several layers fit and several do not, the model has two kinds of layer.
        let one_odd_layer = fitting > 1 && misfits == 1;
        let is_fault = none_fits || (one_odd_layer && !config.has_own_code());
        outcomes.into_iter().find_map(Result::err).filter(|_| is_fault)
    };
    rules.into_iter().filter_map(verdict).collect()
}

fn hidden_size(config: &ModelConfig, model: &Tensors, described: &Described) -> Option<Finding> {
    let stated = described.part.number(&HIDDEN_SIZE)?;
    let may_have_size = |member: &Member| member.shape().is_none_or(|shape| shape.contains(&stated.value));
    let mut embeddings = model.own.iter().filter(|member| member.weight.role.is_embedding());
    if described.stack.any(&may_have_size) || embeddings.any(may_have_size) {
        return None;
    }
    let (_, layer) = described.layers().next()?;
    Some(misfit(config, &stated, layer.own.first()?.weight, "and no tensor of its layers has that size"))
}

fn misfit(config: &ModelConfig, stated: impl Display, weight: &Weight, detail: &str) -> Finding {
    let found = format!("{} is {}, {detail}", weight.name, human::shape(&weight.shape));
    pointing_at(weight, mismatch(config, stated, &found, ADVICE))
}

/// The first matrix of `layer` that has one of these `names`, with its rows and columns.
fn matrix<'a>(layer: &'a Tensors, names: &[&str]) -> Option<(&'a Member<'a>, [u64; 2])> {
    let member = names.iter().find_map(|name| layer.get(name))?;
    Some((member, member.shape()?.try_into().ok()?))
}

/// The output projection has a column for each value of each head, and the keys have a row for each of theirs.
fn attention(config: &ModelConfig, part: &Part, layer: &Tensors) -> Outcome {
    let heads = part.number(&HEADS).filter(|_| !has_other_heads(part))?;
    let (output, [_, columns]) = matrix(layer, &OUTPUT_PROJECTIONS)?;
    let keys = matrix(layer, &KEY_PROJECTIONS);
    // The size of a head is often left to a default, which differs between architectures.
    let stated_size = part.number(&HEAD_SIZE);
    let size = stated_size.as_ref().map_or(columns / heads.value, |size| size.value);
    let of_size = stated_size.map(|size| format!(" and {size}")).unwrap_or_default();
    if heads.value.checked_mul(size) != Some(columns) {
        let detail = format!("whose {} do not make that many heads", human::count(columns, "column"));
        return Some(Err(misfit(config, format!("{heads}{of_size}"), output.weight, &detail)));
    }
    let (Some(key_heads), Some((keys, [rows, _]))) = (part.number(&KEY_VALUE_HEADS), keys) else { return Some(Ok(())) };
    let needed = key_heads.value.saturating_mul(size);
    let detail = format!("where heads of {size} values need {}", human::count(needed, "row"));
    let misfit = || misfit(config, format!("{heads} and {key_heads}"), keys.weight, &detail);
    Some(if rows == needed { Ok(()) } else { Err(misfit()) })
}

/// Whether it sizes some heads otherwise, as for latent attention, or for values unlike keys.
fn has_other_heads(part: &Part) -> bool {
    let usual_size = part.number(&HEAD_SIZE).map(|size| size.value);
    let is_other = |(key, value): (&str, &serde_json::Value)| match key {
        _ if [HEADS, KEY_VALUE_HEADS, HEAD_SIZE].iter().any(|known| known.keys.contains(&key)) => value.is_array(),
        "attention.value_length" => value.as_u64() != usual_size,
        // Linear attention, state spaces and indexers have tensors of other names.
        _ if ["linear_", "mamba_", "ssm.", "index"].iter().any(|start| key.starts_with(start)) => false,
        _ => value.is_u64() && ["head", "kv_lora_rank", "_length_"].iter().any(|word| key.contains(word)),
    };
    part.entries().filter(|(_, value)| is_in_use(value)).any(is_other)
}

fn feed_forward_size(config: &ModelConfig, part: &Part, layer: &Tensors) -> Outcome {
    // Arctic's size is that of its experts. The dense block beside them, with a norm of its own, is square.
    if layer.get("ffn_norm_exps.weight").is_some() {
        return None;
    }
    against_size(config, part, part.number(&FEED_FORWARD_SIZE)?, matrix(layer, &DOWN_PROJECTIONS)?)
}

fn expert_size(config: &ModelConfig, part: &Part, layer: &Tensors) -> Outcome {
    let routed = layer.stacks.iter().find(|stack| path::last_segment(stack.name) == "experts");
    let first_expert = routed.or(layer.stacks.first())?.items.values().next()?;
    let stated = part.number(&EXPERT_SIZE).or(part.number(&FEED_FORWARD_SIZE))?;
    against_size(config, part, stated, matrix(first_expert, &EXPERT_DOWN_PROJECTIONS)?)
}

fn against_size(
    config: &ModelConfig,
    part: &Part,
    stated: Stated,
    (down, [_, columns]): (&Member, [u64; 2]),
) -> Outcome {
    // GGUF keeps the setting of some models that count their gate and up projections as one.
    let is_half = config.is_gguf && stated.value == columns.saturating_mul(2);
    let is_other_size = part.has_number(&OTHER_SIZES, columns) && !is_usual_setting(part, &stated, columns);
    let fits = columns == stated.value || is_half || is_other_size;
    let detail = format!("with {}", human::count(columns, "column"));
    Some(if fits { Ok(()) } else { Err(misfit(config, stated, down.weight, &detail)) })
}

/// Whether `size` is only that of the dense layers, while `stated` is the experts' own.
fn is_usual_setting(part: &Part, stated: &Stated, size: u64) -> bool {
    let is_of_experts = part.number(&EXPERT_SIZE).is_some_and(|of_experts| of_experts.key == stated.key);
    is_of_experts && part.number(&FEED_FORWARD_SIZE).is_some_and(|dense| dense.value == size)
}
