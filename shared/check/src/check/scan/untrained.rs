//! Tokens that a chat template uses, and whose rows of the embedding were never trained.
//!
//! Base models keep such rows for their reserved tokens: nearly zero, or all at one mean. A fine-tune that puts them
//! in its template and leaves the embedding frozen cannot tell them apart.

use indexmap::IndexMap;

use crate::human;
use crate::ids::Side;
use crate::model::config::is_placeholder;
use crate::model::tokenizer::TokenKind;
use crate::model::{Checkpoint, ModelConfig, ModelPart, TensorRef};
use crate::quant::{Fetcher, Window};
use crate::source::Source;
use crate::values::Stats;
use crate::verdict::{Code, Finding};

/// A trained row is never this small beside the usual value of its embedding.
const NEGLIGIBLE: f64 = 1e-3;

/// Each row is a read of its own. Those that the template uses come first.
const MOST_ROWS: usize = 64;

/// Whether any model has a template, and no list of its added tokens short of its whole tokenizer.
pub fn needs_tokenizers(checkpoint: &Checkpoint) -> bool {
    let mut configs = checkpoint.models().into_iter().filter_map(|model| model.config);
    configs.any(|config| config.is_gguf && config.tokenizer.default_template().is_some())
}

/// Each with the position of its embedding. `stats` gives those of the weight at a position.
pub async fn faults(
    source: &dyn Source,
    checkpoint: &Checkpoint,
    stats: impl Fn(usize) -> Option<Stats>,
) -> Vec<(usize, Finding)> {
    let mut faults = Vec::new();
    for model in checkpoint.models() {
        let Some((config, embedding)) = model.own_config().zip(embedding(checkpoint, &model)) else { continue };
        let Some([.., deviation]) = stats(embedding.id.index).and_then(|stats| stats.summary()) else { continue };
        let untrained = untrained_tokens(source, config, embedding, deviation).await.unwrap_or_default();
        if !untrained.is_empty() {
            let message = format!(
                "the chat template uses {}, whose rows were never trained: {}; train the embedding too, or use other tokens",
                human::count(untrained.len(), "token"),
                human::short_list(&untrained)
            );
            faults.push((embedding.id.index, Finding::warning(Code::UntrainedToken, message)));
        }
    }
    faults
}

fn embedding<'a>(checkpoint: &'a Checkpoint, model: &ModelPart) -> Option<TensorRef<'a>> {
    let tensors = model.weights.clone().map(|index| checkpoint.tensor(Side::Base, index));
    let is_it = |it: &TensorRef| {
        it.role.is_embedding() && it.shape.len() == 2 && crate::name::layouts::is_sure_embedding(it.name())
    };
    tensors.filter(is_it).max_by_key(|tensor| tensor.shape[0])
}

/// Their texts, quoted. A read that fails here has failed for the whole embedding too.
async fn untrained_tokens(
    source: &dyn Source,
    config: &ModelConfig,
    embedding: TensorRef<'_>,
    deviation: f64,
) -> Option<Vec<String>> {
    let (template, view) = (config.tokenizer.default_template()?, embedding.view().ok()?);
    let [starts, ends, padding] = &config.tokenizer.special_ids;
    let is_used = |id: u64, text: &str| {
        let is_named = |ids: &[u64], variable| ids.first() == Some(&id) && template.contains(variable);
        // The row of the padding token is zero on purpose, and that of a placeholder is replaced before it is used.
        let is_read = !padding.contains(&id) && !is_placeholder(text) && !text.trim().is_empty();
        is_read && (template.contains(text) || is_named(starts, "bos_token") || is_named(ends, "eos_token"))
    };
    let mut tokens = added_tokens(config, embedding);
    tokens.retain(|&id, _| id < embedding.shape[0]);
    let (used, others): (Vec<_>, Vec<_>) = tokens.into_iter().partition(|&(id, text)| is_used(id, text));
    if used.is_empty() {
        return None;
    }

    let mut fetcher = Fetcher::new(source);
    let mut rows = Vec::new();
    for &(id, _) in used.iter().chain(others.iter().rev()).take(MOST_ROWS) {
        rows.push(view.read(&mut fetcher, &Window { rows: id..id + 1, ..view.whole() }).await.ok()?);
    }
    let is_untrained = |row: &&Vec<f32>| {
        let is_negligible = row.iter().all(|value| f64::from(value.abs()) <= NEGLIGIBLE * deviation);
        is_negligible || rows.iter().filter(|other| other == row).count() > 1
    };
    let untrained = used.iter().zip(&rows).filter(|(_, row)| is_untrained(row));
    Some(untrained.map(|((_, text), _)| format!("{:?}", human::clip(text, 40))).collect())
}

fn added_tokens<'a>(config: &'a ModelConfig, embedding: TensorRef<'a>) -> IndexMap<u64, &'a str> {
    let Some(tokenizer) = embedding.checkpoint.tokenizer(embedding.model()).get() else {
        let added = config.tokenizer.added.iter().filter(|token| token.is_added);
        return added.map(|token| (token.id, token.text.as_str())).collect();
    };
    let all = (0..).zip(&tokenizer.vocabulary().tokens);
    let added =
        all.filter(|(_, token)| token.is_added || matches!(token.kind, TokenKind::Control | TokenKind::UserDefined));
    added.map(|(id, token)| (id, &*token.text)).collect()
}
