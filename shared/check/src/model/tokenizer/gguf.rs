//! The tokenizer in a GGUF file's metadata, with llama.cpp's defaults for what that leaves out.

use super::{Algorithm, Choice, Origin, Special, Token, TokenKind, Tokenizer, TokenizerReading, Vocabulary};
use crate::checkpoint::FileLookup;
use crate::container::{MetaValue, Metadata, read_arrays};
use crate::human;
use crate::source::Source;

const ARRAYS: [&str; 4] =
    ["tokenizer.ggml.tokens", "tokenizer.ggml.token_type", "tokenizer.ggml.scores", "tokenizer.ggml.merges"];

/// The pre-tokenizers with which llama.cpp adds the start token unless it is told not to.
#[rustfmt::skip]
const ADDING_START: [&str; 11] = [
    "llama3", "llama-v3", "llama-bpe", "falcon3", "falcon-h1", "pixtral", "midm-2.0", "lfm2", "jina-v5-nano", "tekken",
    "chameleon",
];

/// `file` is the first of its model.
pub async fn read(source: &dyn Source, file: &FileLookup) -> TokenizerReading {
    let (Ok(found), Some(header)) = (&file.sighting, file.header()) else { return TokenizerReading::NotSought };
    let (metadata, name) = (&header.metadata, &file.entry.name);
    // Later parts of a split file, the files of towers, and adapters have no need of one.
    let is_of_model = metadata.text("general.architecture").is_some_and(|architecture| architecture != "clip");
    if !is_of_model || metadata.text("general.type") == Some("adapter") {
        return TokenizerReading::NotSought;
    }
    if metadata.get(ARRAYS[0]).is_none() || metadata.text("tokenizer.ggml.model") == Some("none") {
        return TokenizerReading::Absent;
    }
    let arrays =
        read_arrays(source, &found.at, header, |key| ARRAYS.contains(&key)).await.map_err(|error| error.message);
    match arrays.and_then(|arrays| vocabulary(name, metadata, arrays)) {
        Ok(vocabulary) => TokenizerReading::Read(with_settings(vocabulary, metadata).into()),
        Err(why) => TokenizerReading::Damaged { file: name.clone(), why },
    }
}

fn vocabulary(file: &str, metadata: &Metadata, arrays: Vec<(String, Vec<MetaValue>)>) -> Result<Vocabulary, String> {
    let mut by_key: foldhash::HashMap<_, _> = arrays.into_iter().collect();
    let [texts, kinds, scores, merges] = ARRAYS.map(|key| by_key.remove(key).unwrap_or_default());
    for (key, values) in [(ARRAYS[1], &kinds), (ARRAYS[2], &scores)] {
        if !values.is_empty() && values.len() < texts.len() {
            let (has, needs) = (human::count(values.len(), "value"), human::count(texts.len(), "token"));
            return Err(format!("{key} has {has} for {needs}"));
        }
    }
    let algorithm = match metadata.text("tokenizer.ggml.model").unwrap_or_default() {
        "gpt2" | "whitespace" | "hybriddna" => Algorithm::ByteLevelBpe,
        "gemma4" => Algorithm::FallbackBpe,
        "llama" => Algorithm::ScoredBpe,
        "t5" => Algorithm::Unigram,
        "bert" => Algorithm::WordPiece,
        other => Algorithm::Other(other.to_owned()),
    };
    let token = |(id, text): (usize, MetaValue)| {
        let kind = match kinds.get(id) {
            None => TokenKind::Normal,
            // llama.cpp takes a number that it does not know for a token that is never produced.
            Some(kind) => kind.to_json().as_i64().and_then(TokenKind::from_number).unwrap_or(TokenKind::Unused),
        };
        let score = if let Some(MetaValue::Single(score)) = scores.get(id) { Some(*score) } else { None };
        let text = into_text(text, ARRAYS[0])?;
        let text = if algorithm == Algorithm::WordPiece { as_word_piece(text, kind) } else { text };
        Ok(Token::new(text, kind, score))
    };
    let tokens = texts.into_iter().enumerate().map(token).collect::<Result<_, String>>()?;
    let merges =
        merges.into_iter().map(|merge| into_text(merge, ARRAYS[3]).map(Box::from)).collect::<Result<_, _>>()?;
    Ok(Vocabulary { file: file.to_owned(), origin: Origin::Gguf, algorithm, tokens, merges })
}

fn into_text(value: MetaValue, key: &str) -> Result<String, String> {
    if let MetaValue::Text(text) = value { Ok(text) } else { Err(format!("{key} is not a list of texts")) }
}

/// BERT marks the tokens that continue a word, and GGUF those that start one.
fn as_word_piece(text: String, kind: TokenKind) -> String {
    let is_bracketed = text.len() > 2 && text.starts_with('[') && text.ends_with(']');
    match text.strip_prefix('▁') {
        _ if kind == TokenKind::Control || is_bracketed => text,
        Some(start_of_word) => start_of_word.to_owned(),
        None => format!("##{text}"),
    }
}

fn with_settings(vocabulary: Vocabulary, metadata: &Metadata) -> Tokenizer {
    let pre_tokenizer = metadata.text("tokenizer.ggml.pre");
    let algorithm = vocabulary.algorithm.clone();
    let flag = |name: &str, default: bool| match metadata.get(&format!("tokenizer.ggml.{name}")) {
        Some(MetaValue::Bool(is_set)) => Choice::stated(*is_set),
        _ => Choice::by_default(default),
    };
    let adds_start = algorithm == Algorithm::ScoredBpe || pre_tokenizer.is_some_and(|it| ADDING_START.contains(&it));
    let (adds_start, adds_end) = match algorithm {
        // For these, the runtime does not ask the file.
        Algorithm::WordPiece => (Choice::by_default(true), Choice::by_default(true)),
        Algorithm::FallbackBpe => (Choice::by_default(true), flag("add_eos_token", false)),
        _ => (flag("add_bos_token", adds_start), flag("add_eos_token", algorithm == Algorithm::Unigram)),
    };
    let has_pieces = matches!(algorithm, Algorithm::ScoredBpe | Algorithm::Unigram);
    Tokenizer {
        ids: Special::ALL.into_iter().filter_map(|it| Some((it, special_id(it, &algorithm, metadata)?))).collect(),
        adds_start: Some(adds_start),
        adds_end: Some(adds_end),
        adds_space: has_pieces.then(|| flag("add_space_prefix", algorithm == Algorithm::ScoredBpe)),
        lowercases: (algorithm == Algorithm::WordPiece).then(|| flag("normalizer.lowercase", true)),
        other_keys: metadata.0.iter().filter_map(|(key, value)| other_key(key, value)).collect(),
        pre_tokenizer: pre_tokenizer.map(str::to_owned),
        named: Default::default(),
        vocabularies: vec![vocabulary],
    }
}

fn other_key(key: &str, value: &MetaValue) -> Option<(String, String)> {
    #[rustfmt::skip]
    const WITH_FIELDS: [&str; 11] = [
        "pre", "add_bos_token", "add_eos_token", "add_space_prefix", "normalizer.lowercase", "bos_token_id",
        "eos_token_id", "unknown_token_id", "seperator_token_id", "mask_token_id", "padding_token_id",
    ];
    key.strip_prefix("tokenizer.ggml.").filter(|name| !WITH_FIELDS.contains(name) && !ARRAYS.contains(&key))?;
    let words = value.length().map_or_else(|| value.to_json().to_string(), |length| human::count(length, "value"));
    Some((key.to_owned(), human::clip(&words, 60).into_owned()))
}

fn special_id(special: Special, algorithm: &Algorithm, metadata: &Metadata) -> Option<Choice<u64>> {
    let name = match (special, algorithm) {
        // The key is spelled so.
        (Special::Separator, _) | (Special::End, Algorithm::WordPiece) => "seperator",
        (Special::Unknown, _) => "unknown",
        _ => special.short_name(),
    };
    let default = match (special, algorithm) {
        (Special::Start | Special::End, Algorithm::ByteLevelBpe) => Some(11),
        (Special::Start, Algorithm::ScoredBpe) | (Special::End, Algorithm::Unigram) => Some(1),
        (Special::End, Algorithm::ScoredBpe) => Some(2),
        (Special::Start, Algorithm::WordPiece) => Some(101),
        (Special::End, Algorithm::WordPiece) => Some(102),
        _ => None,
    };
    let stated = metadata.number(&format!("tokenizer.ggml.{name}_token_id"));
    stated.map(Choice::stated).or(default.map(Choice::by_default))
}
