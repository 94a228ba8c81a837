//! Whether a model will generate text and stop: its generation config, against itself and against the chat template.

use serde_json::Value;

use crate::human;
use crate::model::ModelConfig;
use crate::model::config::{GENERATION_CONFIG, Token, token_ids};
use crate::source::split_name;
use crate::verdict::{Code, Finding, Severity};

/// Settings that count only for sampling, with the value at which each does nothing.
#[rustfmt::skip]
const OF_SAMPLING: [(&str, Option<f64>); 7] = [
    ("temperature", Some(1.0)), ("top_p", Some(1.0)), ("top_k", Some(50.0)), ("min_p", None), ("typical_p", Some(1.0)),
    ("epsilon_cutoff", Some(0.0)), ("eta_cutoff", Some(0.0)),
];

/// The tokens with which the usual templates end a turn.
const ENDS_OF_TURN: [&str; 6] =
    ["<|im_end|>", "<|eot_id|>", "<end_of_turn>", "<turn|>", "<|end|>", "<|END_OF_TURN_TOKEN|>"];

pub fn check(config: &ModelConfig) -> Vec<Finding> {
    let file = format!("{}{GENERATION_CONFIG}", split_name(&config.file).0);
    let mut findings = Vec::from_iter(never_stops(config, &file));
    let Some(generation) = &config.generation else { return findings };
    let refused = |severity, action: &'static str| {
        let file = &file;
        move |what: String| {
            let message = format!("{file} has {what}, so Transformers refuses to {action}; correct or remove that");
            Finding::new(Code::ConfigMismatch, severity, message)
        }
    };
    findings.extend(stops_loading(generation).map(refused(Severity::Error, "load it")));
    findings.extend(stops_generating(generation).map(refused(Severity::Error, "generate text")));
    findings.extend(stops_saving(generation).map(refused(Severity::Warning, "save the model")));
    findings
}

/// `key` with its value, if that is a number that `is_wrong`.
fn wrong(generation: &Value, key: &str, is_wrong: impl Fn(f64) -> bool) -> Option<String> {
    generation[key].as_f64().filter(|&value| is_wrong(value)).map(|value| format!("{key} = {value}"))
}

fn samples(generation: &Value) -> bool {
    generation["do_sample"] == true
}

fn beams(generation: &Value) -> f64 {
    generation["num_beams"].as_f64().unwrap_or(1.0)
}

fn stops_loading(generation: &Value) -> Option<String> {
    let has_limit = beams(generation) > 1.0 || !samples(generation);
    let too_many = wrong(generation, "num_return_sequences", |count| has_limit && count > beams(generation));
    let early_stopping = &generation["early_stopping"];
    let is_valid = early_stopping.is_null() || early_stopping.is_boolean() || early_stopping == "never";
    wrong(generation, "max_new_tokens", |tokens| tokens <= 0.0)
        .or(too_many.map(|stated| format!("{stated} with num_beams = {}", beams(generation))))
        .or((!is_valid).then(|| "a value of early_stopping that is neither true, false nor never".to_owned()))
}

fn stops_generating(generation: &Value) -> Option<String> {
    let of_sampling = wrong(generation, "temperature", |temperature| temperature <= 0.0)
        .or(wrong(generation, "top_p", |share| share < 0.0))
        .or(wrong(generation, "top_k", |count| count < 0.0))
        .or(wrong(generation, "min_p", |share| !(0.0..=1.0).contains(&share)));
    let of_sampling =
        of_sampling.filter(|_| samples(generation)).map(|stated| format!("{stated} with do_sample = true"));
    of_sampling.or(wrong(generation, "repetition_penalty", |penalty| penalty <= 0.0))
}

fn stops_saving(generation: &Value) -> Option<String> {
    let is_set = |(key, idle): &(&str, Option<f64>)| wrong(generation, key, |value| Some(value) != *idle);
    let of_sampling = OF_SAMPLING.iter().find_map(is_set).filter(|_| !samples(generation));
    let stops_early = (generation["early_stopping"] == true).then(|| "early_stopping = true".to_owned());
    let of_beams = is_set(&("length_penalty", Some(1.0))).or(stops_early).filter(|_| beams(generation) == 1.0);
    of_sampling
        .map(|stated| format!("{stated} without do_sample"))
        .or(of_beams.map(|stated| format!("{stated} with one beam")))
        .or(wrong(generation, "pad_token_id", |id| id < 0.0))
}

fn never_stops(config: &ModelConfig, generation_file: &str) -> Option<Finding> {
    let tokenizer = &config.tokenizer;
    let template = tokenizer.default_template()?;
    // The model's config counts only where there is no generation config.
    let (file, stops) = match &config.generation {
        Some(generation) => (generation_file, token_ids(&generation["eos_token_id"])),
        None => (config.file.as_str(), token_ids(config.value("eos_token_id")?)),
    };
    let is_end = |token: &Token| tokenizer.end_token.as_ref().is_some_and(|end| end.id == token.id);
    let is_in_template =
        |token: &&Token| template.contains(&token.text) || is_end(token) && template.contains("eos_token");
    let used: Vec<&Token> = tokenizer.added.iter().filter(|token| token.is_added).filter(is_in_template).collect();
    if used.iter().any(|token| stops.contains(&token.id)) {
        return None;
    }
    let end =
        used.iter().find(|token| is_end(token)).or(used.iter().find(|token| ENDS_OF_TURN.contains(&&*token.text)))?;
    // Base models are published with the template of their chat model, and keep their own end token.
    let (severity, unless) =
        if is_end(end) { (Severity::Warning, "") } else { (Severity::Note, " if this is a chat model") };
    let message = format!(
        "the chat template ends a turn with {:?}, but {file} does not stop at its id, {}, so answers run on; add that to \
         eos_token_id{unless}",
        human::clip(&end.text, 60),
        end.id
    );
    Some(Finding::new(Code::ConfigMismatch, severity, message))
}
