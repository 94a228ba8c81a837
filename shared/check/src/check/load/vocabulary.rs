//! The two ends of a language model against its config and its tokenizer: the embedding, the last norm and the head.

use super::mismatch::{mismatch, pointing_at};
use super::stacks::{Member, Tensors};
use crate::human;
use crate::model::config::setting::VOCABULARY;
use crate::model::config::{Stated, Token, is_placeholder};
use crate::model::{ModelConfig, Tie};
use crate::name::{layouts, words};
use crate::quant::Weight;
use crate::verdict::{Code, Finding};

/// The endings of the classes that generate text.
const GENERATORS: [&str; 3] = ["ForCausalLM", "LMHeadModel", "ForConditionalGeneration"];

/// Words in the keys of settings that add rows to an embedding.
const PADDING: [&str; 5] = ["pad_vocab", "padded_vocab", "vocab_size_divisible", "additional_vocab", "prompt_"];

const LOST: &str = "the save lost it, and a loader would use random values, so save the model again";

pub fn check(config: &ModelConfig, model: &Tensors) -> Vec<Finding> {
    let tokens =
        config.tokenizer.size.map(|value| Stated { key: "the length of tokenizer.ggml.tokens".to_owned(), value });
    let Some(vocabulary) = tokens.or(config.main().number(&VOCABULARY)) else { return Vec::new() };
    let embedding = embedding(model, vocabulary.value);

    let mut findings = Vec::from_iter(embedding.and_then(|embedding| rows(config, model, &vocabulary, embedding)));
    if generates_text(config, model) {
        findings.extend(match embedding {
            Some(embedding) => head(config, model, embedding),
            None => lost_embedding(config, model, &vocabulary),
        });
        findings.extend(lost_norm(config, model));
    }
    findings
}

/// The token embedding. Of several, as a model with several parts has, the nearest in size.
fn embedding<'a>(model: &Tensors<'a>, vocabulary: u64) -> Option<&'a Weight> {
    let is_embedding = |member: &&Member| member.weight.role.is_embedding() && layouts::is_sure_embedding(member.name);
    let candidates = model.own.iter().filter(is_embedding).filter(|member| matches!(member.shape(), Some([_, _])));
    candidates.map(|member| member.weight).min_by_key(|weight| weight.shape[0].abs_diff(vocabulary))
}

fn output_head<'a>(model: &Tensors<'a>) -> Option<&'a Weight> {
    let is_it = |member: &&Member| layouts::is_sure_head(member.name);
    model.own.iter().filter(is_it).find(|member| matches!(member.shape(), Some([_, _]))).map(|member| member.weight)
}

/// Whether loaders need all of a language model. A draft for speculative decoding borrows its ends from another.
pub fn generates_text(config: &ModelConfig, model: &Tensors) -> bool {
    let is_draft = model.get(layouts::DRAFT_INPUT).is_some() || config.whole().uses(&["draft_vocab_size"]);
    let is_generator = config.is_class(&GENERATORS);
    let is_gguf_model = config.is_gguf && model.stacks.iter().any(|stack| stack.name == layouts::GGUF_LAYERS);
    (is_generator || is_gguf_model) && !is_draft
}

fn rows(config: &ModelConfig, model: &Tensors, vocabulary: &Stated, embedding: &Weight) -> Option<Finding> {
    let (part, rows) = (config.main(), embedding.shape[0]);
    let has_own_setting = config.parts.iter().any(|part| part.has_number(&["vocab", "embedding_size"], rows));
    // Models add rows for tokens that they never predict, and then their heads lack those.
    let head_agrees = output_head(model).is_some_and(|head| head.shape[0] == vocabulary.value);
    let may_be_padded = config.has_own_code() || part.uses(&PADDING) || head_agrees || !generates_text(config, model);
    let is_explained = has_own_setting && !config.is_gguf || rows > vocabulary.value && may_be_padded;
    let advice = "tokens were added on one side only, or the save holds one rank's slice, so resize the embedding or \
                  correct the number";
    let found = format!("{} has {}", embedding.name, human::count(rows, "row"));
    (rows != vocabulary.value && !is_explained)
        .then(|| pointing_at(embedding, mismatch(config, vocabulary, &found, advice)))
}

fn head(config: &ModelConfig, model: &Tensors, embedding: &Weight) -> Option<Finding> {
    let Some(head) = output_head(model) else { return lost_head(config, model, embedding) };
    let vocabulary = config.main().number(&VOCABULARY)?;
    let has_own_setting = config.parts.iter().any(|part| part.has_number(&["vocab", "size", "num_"], head.shape[0]));
    let is_short = head.shape[0] < vocabulary.value.min(embedding.shape[0]) && !has_own_setting && !config.is_gguf;
    let found = format!("{} has {}", head.name, human::count(head.shape[0], "row"));
    let advice = "it was not resized with the embedding, or is one rank's slice, so save the model again";
    is_short.then(|| pointing_at(head, mismatch(config, vocabulary, &found, advice)))
}

fn lost_head(config: &ModelConfig, model: &Tensors, embedding: &Weight) -> Option<Finding> {
    let may_be_head = |member: &Member| {
        let has_vocabulary = member.weight.shape.len() > 1 && member.weight.shape.contains(&embedding.shape[0]);
        let role = member.weight.role;
        words::may_be_head(member.name) || role.is_head() || has_vocabulary && !role.is_embedding()
    };
    let has_heads_in_a_list = model.stacks.iter().any(|stack| words::may_be_head(stack.name));
    if config.tie() != Tie::Untied || has_heads_in_a_list || model.own.iter().any(may_be_head) {
        return None;
    }
    let stated = "tie_word_embeddings = false";
    // Models for sentence embeddings are saved without the head and its prefix, under the class that had both.
    if model.get(layouts::BASE_MODEL_EMBEDDING).is_some() {
        let finding =
            mismatch(config, stated, "no head is stored", "this is the base model, which cannot generate text");
        return Some(Finding::note(finding.code, finding.message));
    }
    let advice = format!("{LOST}, or set it to true if the model was trained with a tied head");
    Some(mismatch(config, stated, "no head such as lm_head.weight is stored", &advice))
}

fn lost_embedding(config: &ModelConfig, model: &Tensors, vocabulary: &Stated) -> Option<Finding> {
    let may_embed = |member: &Member| match member.shape() {
        Some(shape) => shape.iter().any(|&length| length >= vocabulary.value) && !member.weight.role.is_head(),
        None => true,
    };
    let has_embedding = model.own.iter().any(|member| may_embed(member) || words::may_be_embedding(member.name))
        || model.stacks.iter().any(|stack| words::may_be_embedding(stack.name));
    // Of two tied weights, a writer may keep either.
    let is_kept_as_head = output_head(model).is_some() && config.tie() != Tie::Untied;
    let is_lost = !has_embedding && (config.is_gguf || !is_kept_as_head) && has_decoder_layers(model);
    is_lost.then(|| mismatch(config, vocabulary, "no token embedding is stored", LOST))
}

fn has_decoder_layers(model: &Tensors) -> bool {
    let is_normalised_first = |layer: &Tensors| layouts::INPUT_NORMS.iter().any(|name| layer.get(name).is_some());
    model.stacks.iter().any(|stack| stack.items.values().any(is_normalised_first))
}

/// A model whose layers normalise their inputs has one more norm after the last.
fn lost_norm(config: &ModelConfig, model: &Tensors) -> Option<Finding> {
    let has_vector = model.own.iter().any(|member| member.weight.shape.len() == 1 || words::may_be_norm(member.name));
    let message =
        format!("the model in {} ends in a norm such as model.norm.weight, but none is stored; {LOST}", config.name());
    (has_decoder_layers(model) && !has_vector).then(|| Finding::error(Code::ConfigMismatch, message))
}

/// Such a model loads, and fails only when the token is used.
pub fn tokens_past_embedding(config: &ModelConfig, model: &Tensors) -> Option<Finding> {
    let embedding = embedding(model, config.main().number(&VOCABULARY)?.value)?;
    // A second embedding may take the ids that follow.
    if config.parts.iter().any(|part| part.uses(&["additional_vocab"])) {
        return None;
    }
    let past =
        config.tokenizer.added.iter().filter(|token| token.id >= embedding.shape[0] && !is_placeholder(&token.text));
    let Token { id, text, file, .. } = past.max_by_key(|token| token.id)?;
    let message = format!(
        "{file} gives {:?} the id {}, but {} has only {}; text with that token would crash the model, so resize the \
         embedding, or use the tokenizer that the model was trained with",
        human::clip(text, 60),
        human::number(*id),
        embedding.name,
        human::count(embedding.shape[0], "row"),
    );
    Some(pointing_at(embedding, Finding::warning(Code::ConfigMismatch, message)))
}
