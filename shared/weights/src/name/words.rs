//! The words of a name, and the questions that are loose on purpose.
//!
//! A rule that would call a tensor lost first asks whether anything else may be it. Such a question must err
//! towards yes, so it goes by single words and not by the table of roles.

use super::path::{is_number, segments};

/// `LayerNorm_1` has the words `Layer` and `Norm`. Digits end a word, and are dropped.
pub fn words(name: &str) -> impl DoubleEndedIterator<Item = &str> {
    let runs = name.as_bytes().chunk_by(|a, b| {
        a.is_ascii_alphabetic() == b.is_ascii_alphabetic() && !(a.is_ascii_lowercase() && b.is_ascii_uppercase())
    });
    runs.filter(|run| run[0].is_ascii_alphabetic()).filter_map(|run| str::from_utf8(run).ok())
}

/// Whether `word` is among the `known` ones, in any letter case.
pub(super) fn is_among(word: &str, known: &[&str]) -> bool {
    known.iter().any(|known| known.eq_ignore_ascii_case(word))
}

pub(super) fn has_word(name: &str, known: &[&str]) -> bool {
    words(name).any(|word| is_among(word, known))
}

pub(super) const NORM: [&str; 9] =
    ["norm", "norms", "layernorm", "rmsnorm", "groupnorm", "batchnorm", "ln", "enorm", "hnorm"];
pub(super) const EMBEDDING: [&str; 9] =
    ["emb", "embd", "embed", "embeds", "embedding", "embeddings", "embedder", "unembed", "wte"];

/// The last two segments that are no numbers. What a model is called around them says nothing of one weight.
fn has_word_near_end(name: &str, known: &[&str]) -> bool {
    segments(name).rev().filter(|segment| !is_number(segment)).take(2).any(|segment| has_word(segment, known))
}

pub fn may_be_head(name: &str) -> bool {
    has_word_near_end(name, &["head", "heads", "unembed", "logits"])
}

pub fn may_be_embedding(name: &str) -> bool {
    has_word_near_end(name, &EMBEDDING) || has_word_near_end(name, &["token", "tokens"])
}

pub fn may_be_norm(name: &str) -> bool {
    has_word_near_end(name, &NORM)
}

pub fn may_be_attention(name: &str) -> bool {
    has_word(name, &["attn", "attention", "attentions"])
}

/// The projections of keys and values, and their norms.
pub fn may_be_of_keys(name: &str) -> bool {
    has_word(name, &["k", "v", "key", "value"])
}

/// The norm of queries or keys, which works within each head of attention.
pub fn may_be_of_one_head(norm: &str) -> bool {
    has_word(norm, &["q", "k", "query", "key"])
}

/// Vision and audio towers start by cutting their input into patches.
pub fn may_be_of_tower(name: &str) -> bool {
    has_word(name, &["patch"])
}

pub fn may_be_convolution(name: &str) -> bool {
    has_word(name, &["conv", "convs", "convolution", "dwconv", "patch"])
}

pub fn may_be_transposed_convolution(name: &str) -> bool {
    has_word(name, &["transpose", "convtr", "deconv", "ups"])
}

pub fn may_be_router(module: &str) -> bool {
    words(module).next_back() == Some("gate") || has_word(module, &["router"])
}

pub fn may_be_of_experts(name: &str) -> bool {
    has_word(name, &["expert", "experts", "exps", "moe"])
}

/// Whether the numbered list called `list` is one of layers.
pub fn holds_layers(list: &str) -> bool {
    let last = list.rsplit(['.', '_', '/', ':']).next().unwrap_or_default();
    matches!(last, "layers" | "layer" | "blocks" | "block" | "blk" | "resblocks" | "h")
}

/// One of the two stacks of a model that translates.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Half {
    Encoder,
    Decoder,
}

/// The outermost half counts: `decoder.bert.encoder` is a decoder. A whole segment goes before a word of one.
pub fn half_of(path: &str) -> Option<Half> {
    let half = |text: &str| match text {
        "encoder" => Some(Half::Encoder),
        "decoder" => Some(Half::Decoder),
        _ => None,
    };
    path.split('.').find_map(half).or_else(|| words(path).find_map(half))
}
