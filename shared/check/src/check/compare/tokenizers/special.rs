//! The special tokens, and what a tokenizer does to a text besides cutting it up.

use std::collections::BTreeSet;

use super::{Read, mismatch};
use crate::human;
use crate::llama_cpp::{Architecture, Trait};
use crate::model::config::{ModelConfig, TokenizerSummary, shown_key, token_ids};
use crate::model::tokenizer::{Algorithm, Choice, Special, Tokenizer};
use crate::verdict::{Code, Finding, Severity};

pub(super) fn compare(sides: [Read; 2]) -> Vec<Finding> {
    let tokenizers = sides.map(|side| side.tokenizer);
    let is_conversion = tokenizers[0].is_gguf() != tokenizers[1].is_gguf();
    let chooses = |config: &ModelConfig| config.is_gguf && Architecture::of(config).has(Trait::ChoosesSpecialTokens);
    let is_converters_choice = is_conversion && sides.iter().filter_map(|side| side.config).any(chooses);
    let severity = if is_converters_choice { Severity::Warning } else { Severity::Error };
    let mut findings: Vec<Finding> =
        Special::ALL.into_iter().filter_map(|it| compare_id(it, sides, severity)).collect();
    findings.extend(compare_adding("the start token before", tokenizers.map(|it| it.adds_start), severity));
    findings.extend(compare_adding("the end token after", tokenizers.map(|it| it.adds_end), severity));
    if tokenizers.iter().any(|it| it.is_gguf()) {
        // The classes of Transformers each have their own way with this setting.
        let severity = if is_conversion { Severity::Warning } else { Severity::Error };
        findings.extend(compare_adding("a space before", tokenizers.map(|it| it.adds_space), severity));
    }
    findings.extend(compare_adding("into lower case", tokenizers.map(|it| it.lowercases), Severity::Error));
    findings.extend(compare_pre_tokenizers(tokenizers));
    match tokenizers.map(Tokenizer::is_gguf) {
        [true, true] => findings.extend(compare_other_keys(tokenizers)),
        [false, false] => findings.extend(lost_end_token(tokenizers)),
        _ => {}
    }
    findings
}

/// Releases of the converter write different keys, so only two values that differ are sure to be a fault.
fn compare_other_keys([base, other]: [&Tokenizer; 2]) -> Vec<Finding> {
    let compare_one = |key: &String| {
        let values = [base, other].map(|it| it.other_keys.get(key));
        let severity = if values.contains(&None) { Severity::Warning } else { Severity::Error };
        let [before, after] = values.map(|value| value.map_or("not stated", String::as_str));
        let difference = format!("{} is {before} in the base and {after} on the other side", shown_key(key));
        (before != after).then(|| mismatch(severity, difference))
    };
    let keys: BTreeSet<&String> = base.other_keys.keys().chain(other.other_keys.keys()).collect();
    keys.into_iter().filter_map(compare_one).collect()
}

/// The model's config may still have the id, but scripts ask the tokenizer for it.
fn lost_end_token([base, other]: [&Tokenizer; 2]) -> Option<Finding> {
    let is_lost = base.ids.contains_key(&Special::End) && !other.ids.contains_key(&Special::End);
    is_lost.then(|| mismatch(Severity::Error, "the other side's tokenizer names no end token that it has"))
}

fn compare_id(special: Special, sides: [Read; 2], severity: Severity) -> Option<Finding> {
    let chosen = sides.map(|side| side.tokenizer.ids.get(&special).copied().or_else(|| first_in_config(special, side)));
    let [before, after] = [chosen[0]?, chosen[1]?];
    let is_added = |side: &Read| side.tokenizer.adds_start.is_some_and(|adds| adds.value);
    let is_idle = special == Special::Start && !sides.iter().any(is_added);
    if before.value == after.value || is_idle && !(before.is_stated && after.is_stated) {
        return None;
    }
    let describe = |side: Read, id: Choice<u64>| {
        let token = side.tokenizer.vocabulary().tokens.get(id.value as usize);
        let text = token.map(|token| format!(" ({:?})", human::clip(&token.text, 40))).unwrap_or_default();
        format!("{}{text}{}", id.value, if id.is_stated { "" } else { " by default" })
    };
    let (old, new) = (describe(sides[0], before), describe(sides[1], after));
    // A GGUF file has room for one id, and a converter may take it from the model's config.
    let is_from_config = |source: Read, file: Read, id: Choice<u64>| {
        file.tokenizer.is_gguf() && !source.tokenizer.is_gguf() && ids_in_configs(special, source).contains(&id.value)
    };
    let is_other_choice = is_from_config(sides[0], sides[1], after) || is_from_config(sides[1], sides[0], before);
    let severity = if is_other_choice { Severity::Warning } else { severity };
    Some(mismatch(severity, format!("{special} has the id {old} in the base and {new} on the other side")))
}

fn first_in_config(special: Special, side: Read) -> Option<Choice<u64>> {
    let is_token = |id: &u64| *id < side.tokenizer.vocabulary().tokens.len() as u64;
    Some(Choice { value: ids_in_configs(special, side).into_iter().find(is_token)?, is_stated: true })
}

/// Those that the model's config and its generation config give to `special`.
fn ids_in_configs(special: Special, side: Read) -> Vec<u64> {
    let Some(config) = side.config else { return Vec::new() };
    let key = format!("{}_token_id", special.short_name());
    let configs = [&config.whole().settings, &config.main().settings].into_iter().chain(&config.generation);
    configs.flat_map(|settings| token_ids(&settings[&key])).collect()
}

fn compare_adding(what: &str, choices: [Option<Choice<bool>>; 2], severity: Severity) -> Option<Finding> {
    let [before, after] = [choices[0]?, choices[1]?];
    let (only, adding) = if before.value { ("the base", before) } else { ("the other side", after) };
    let why = if adding.is_stated { "" } else { ", as is the default where a file does not say" };
    // If neither side says, no converter had anything to carry over.
    let severity = if before.is_stated || after.is_stated { severity } else { Severity::Warning };
    (before.value != after.value).then(|| mismatch(severity, format!("only {only} puts {what} each text{why}")))
}

fn compare_pre_tokenizers([base, other]: [&Tokenizer; 2]) -> Option<Finding> {
    if !other.is_gguf() || other.vocabulary().algorithm != Algorithm::ByteLevelBpe {
        return None;
    }
    let difference = match (&base.pre_tokenizer, &other.pre_tokenizer) {
        (before, None) if before.is_some() || !base.is_gguf() => {
            "the other side names no pre-tokenizer, so llama.cpp splits text into words by a default rule".to_owned()
        }
        (before, after) if before != after && base.is_gguf() => {
            let [before, after] = [before, after].map(|name| human::clip(name.as_deref().unwrap_or("default"), 40));
            format!("the pre-tokenizer is {before:?} in the base and {after:?} on the other side")
        }
        _ => return None,
    };
    Some(mismatch(Severity::Error, difference))
}

/// Where the tokenizers themselves are not at hand.
pub fn compare_ids_of_configs(summaries: [&TokenizerSummary; 2]) -> Vec<Finding> {
    let compare_one = |(position, special): (usize, Special)| {
        let difference = differing_ids(summaries, position, &special.to_string())?;
        Some(match summaries.iter().all(|summary| summary.are_ids_certain[position]) {
            true => Finding::warning(Code::SettingChanged, format!("{difference}, which changes the model's output")),
            false => Finding::note(Code::SettingChanged, difference),
        })
    };
    [Special::Start, Special::End].into_iter().enumerate().filter_map(compare_one).collect()
}

/// Padding is never predicted or read.
pub fn compare_padding(summaries: [&TokenizerSummary; 2]) -> Option<Finding> {
    Some(Finding::note(Code::SettingChanged, differing_ids(summaries, 2, "the padding token")?))
}

fn differing_ids(summaries: [&TokenizerSummary; 2], position: usize, token: &str) -> Option<String> {
    let [before, after] = summaries.map(|summary| &summary.special_ids[position]);
    if before.is_empty() || after.is_empty() || before.iter().any(|id| after.contains(id)) {
        return None;
    }
    let [before, after] = [before, after].map(|ids| ids.iter().map(u64::to_string).collect::<Vec<_>>().join(" or "));
    Some(format!("the id of {token} is {before} in the base and {after} on the other side"))
}
