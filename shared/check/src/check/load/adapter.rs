//! The factors of a LoRA adapter against each other, and against its `adapter_config.json`.

use foldhash::HashSet;
use serde_json::Value;

use super::mismatch::pointing_at;
use crate::human;
use crate::model::ModelConfig;
use crate::model::config::is_in_use;
use crate::quant::Weight;
use crate::verdict::{Code, Finding};

/// How PEFT ends the names of the factors A and B of one module.
const FACTORS: [[&str; 2]; 2] = [[".lora_A.weight", ".lora_B.weight"], [".lora_embedding_A", ".lora_embedding_B"]];

pub fn check(weights: &[Weight], config: &ModelConfig) -> Vec<Finding> {
    let settings = &config.whole().settings;
    // PEFT's other methods reuse these names for factors of other shapes.
    if !settings["peft_type"].as_str().is_some_and(|kind| kind.eq_ignore_ascii_case("lora")) {
        return Vec::new();
    }
    let lone = lone_factors(weights);
    lone.into_iter().chain(wrong_ranks(weights, &config.file, settings)).collect()
}

/// The name of the factor that `name` is multiplied with, if it is a factor.
fn partner(name: &str) -> Option<String> {
    let mut both_ways = FACTORS.iter().flat_map(|[a, b]| [(a, b), (b, a)]);
    both_ways.find_map(|(own, other)| Some(format!("{}{other}", name.strip_suffix(own)?)))
}

/// The rank of a module, if `weight` is its factor A, which has a row for each rank. B says less: it has fewer columns
/// than that where it is block-diagonal, or a grouped convolution.
fn rank(weight: &Weight) -> Option<u64> {
    let is_factor_a = FACTORS.iter().any(|[a, _]| weight.name.ends_with(a));
    weight.shape.first().copied().filter(|_| is_factor_a)
}

fn lone_factors(weights: &[Weight]) -> Option<Finding> {
    let names: HashSet<&str> = weights.iter().map(|weight| weight.name.as_str()).collect();
    let factors = weights.iter().filter_map(|weight| Some((weight, partner(&weight.name)?)));
    let mut lone = factors.filter(|(_, partner)| !names.contains(partner.as_str()));
    let (first, absent) = lone.next()?;
    let message = format!(
        "one of the two factors is absent for {}, such as {absent}; PEFT would leave it untrained, so save the whole \
         adapter again",
        human::count(lone.count() + 1, "module"),
    );
    Some(pointing_at(first, Finding::error(Code::ConfigMismatch, message)))
}

fn wrong_ranks(weights: &[Weight], config: &str, settings: &Value) -> Option<Finding> {
    // The factors of a stack of experts have a rank for each expert, side by side.
    if is_in_use(&settings["target_parameters"]) {
        return None;
    }
    let usual = settings["r"].as_u64()?;
    let pattern = settings["rank_pattern"].as_object().into_iter().flat_map(|pattern| pattern.values());
    let of_pattern: HashSet<u64> = pattern.filter_map(Value::as_u64).collect();

    let modules = weights.iter().filter_map(|weight| Some((weight, rank(weight)?)));
    let mut wrong = modules.clone().filter(|(_, rank)| *rank != usual && !of_pattern.contains(rank));
    let (first, rank) = wrong.next()?;
    let message = format!(
        "{config} has r = {usual}, but the rank of {} is {rank}, which no rank_pattern gives; {} of {} cannot be \
         loaded, so use the config that was saved with them",
        first.name,
        human::number(wrong.count() as u64 + 1),
        human::count(modules.count(), "module"),
    );
    Some(pointing_at(first, Finding::error(Code::ConfigMismatch, message)))
}
