//! `tokenizer.json`, and the plain lists that came before it.
//!
//! Its vocabulary and merges have a million texts, so they are read straight into their places.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::{Algorithm, Origin, Token, TokenKind, Vocabulary};

/// An id takes room whether or not those below it are used. No real vocabulary is near this size.
const MOST_IDS: u64 = 1 << 22;

#[derive(Deserialize)]
pub struct TokenizerJson {
    #[serde(default)]
    pub added_tokens: Vec<AddedToken>,
    #[serde(default)]
    post_processor: Value,
    #[serde(default)]
    normalizer: Value,
    model: Model,
}

#[derive(Clone, Deserialize)]
pub struct AddedToken {
    pub id: u64,
    pub content: String,
    #[serde(default)]
    pub special: bool,
}

#[derive(Deserialize)]
struct Model {
    /// Old files leave it out.
    #[serde(rename = "type")]
    kind: Option<String>,
    vocab: Tokens,
    merges: Option<Vec<Merge>>,
    #[serde(default)]
    byte_fallback: bool,
}

/// What a post-processor puts at one end of each text.
#[derive(Clone, Default, PartialEq)]
pub enum Affix {
    #[default]
    Unstated,
    Nothing,
    Token(String),
}

impl TokenizerJson {
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Err("it is empty".to_owned());
        }
        serde_json::from_str(text).map_err(|error| error.to_string())
    }

    /// Only BERT's normalizer says.
    pub fn lowercases(&self) -> Option<bool> {
        self.normalizer["lowercase"].as_bool()
    }

    /// What goes before each text, and what after it.
    pub fn affixes(&self) -> [Affix; 2] {
        let alone = std::slice::from_ref(&self.post_processor);
        let processors = self.post_processor["processors"].as_array().map_or(alone, Vec::as_slice);
        let mut affixes = [Affix::Unstated, Affix::Unstated];
        for processor in processors {
            let single = processor["single"].as_array().map_or(&[][..], Vec::as_slice);
            let of_template = [single.first(), single.last()].map(|item| item?["SpecialToken"]["id"].as_str());
            let of_bert = ["cls", "sep"].map(|token| processor[token][0].as_str());
            for (end, affix) in affixes.iter_mut().enumerate() {
                if let Some(text) = of_template[end].or(of_bert[end]) {
                    *affix = Affix::Token(text.to_owned());
                } else if processor["type"] == "ByteLevel" && *affix == Affix::Unstated {
                    *affix = Affix::Nothing;
                }
            }
        }
        affixes
    }

    /// Without its added tokens.
    pub fn into_vocabulary(self, file: &str) -> Vocabulary {
        let Model { kind, vocab: Tokens(tokens), merges, byte_fallback } = self.model;
        let has_scores = tokens.first().is_some_and(|token| token.score.is_some());
        let algorithm = match kind.as_deref() {
            Some("BPE") | None if merges.is_some() && byte_fallback => Algorithm::FallbackBpe,
            Some("BPE") | None if merges.is_some() => Algorithm::ByteLevelBpe,
            Some("Unigram") | None if has_scores => Algorithm::Unigram,
            Some("WordPiece") | None => Algorithm::WordPiece,
            Some(other) => Algorithm::Other(other.to_owned()),
        };
        let merges = merges.into_iter().flatten().map(|Merge(merge)| merge).collect();
        Vocabulary { file: file.to_owned(), origin: Origin::Tokenizers, algorithm, tokens, merges }
    }
}

/// `vocab.json` and `merges.txt`, as GPT-2 has them.
pub fn parse_bpe_lists(file: &str, vocabulary: &str, merges: &str) -> Result<Vocabulary, String> {
    let Tokens(tokens) = serde_json::from_str(vocabulary).map_err(|error| error.to_string())?;
    let merges =
        merges.lines().filter(|line| !line.is_empty() && !line.starts_with("#version")).map(Box::from).collect();
    Ok(Vocabulary {
        file: file.to_owned(),
        origin: Origin::Tokenizers,
        algorithm: Algorithm::ByteLevelBpe,
        tokens,
        merges,
    })
}

/// `vocab.txt`, as BERT has it.
pub fn parse_word_list(file: &str, words: &str) -> Vocabulary {
    Vocabulary {
        file: file.to_owned(),
        origin: Origin::Tokenizers,
        algorithm: Algorithm::WordPiece,
        tokens: words.lines().map(|word| Token::new(word, TokenKind::Normal, None)).collect(),
        merges: Vec::new(),
    }
}

/// The place for the token with this `id`.
pub fn place_for(tokens: &mut Vec<Token>, id: u64) -> Result<&mut Token, String> {
    if id >= MOST_IDS {
        return Err(format!("it has the id {}, which is past any vocabulary", crate::human::number(id)));
    }
    if tokens.len() <= id as usize {
        tokens.resize_with(id as usize + 1, Token::default);
    }
    Ok(&mut tokens[id as usize])
}

/// An object of ids by text, or for Unigram a list of texts with their scores.
struct Tokens(Vec<Token>);

impl<'de> Deserialize<'de> for Tokens {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Tokens(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Tokens {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a vocabulary")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((text, id)) = entries.next_entry::<Box<str>, u64>()? {
            *place_for(&mut self.0, id).map_err(A::Error::custom)? = Token::new(text, TokenKind::Normal, None);
        }
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((text, score)) = entries.next_element::<(Box<str>, f64)>()? {
            self.0.push(Token::new(text, TokenKind::Normal, Some(score as f32)));
        }
        Ok(self)
    }
}

/// One text with a space in it, or since Transformers 4.45 a pair of texts.
#[derive(Default)]
struct Merge(Box<str>);

impl<'de> Deserialize<'de> for Merge {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Merge::default())
    }
}

impl<'de> Visitor<'de> for Merge {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a merge of two tokens")
    }

    fn visit_str<E: Error>(self, merge: &str) -> Result<Self, E> {
        Ok(Self(merge.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut parts: A) -> Result<Self, A::Error> {
        let mut next =
            |position| parts.next_element::<Part>()?.ok_or_else(|| A::Error::invalid_length(position, &self));
        let (left, right) = (next(0)?, next(1)?);
        Ok(Self([&left.without_spaces(), " ", &right.without_spaces()].concat().into()))
    }
}

#[derive(Deserialize)]
struct Part<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Part<'a> {
    /// A space within a part is written as GGUF writes it, so that it is not taken for the one between them.
    fn without_spaces(self) -> Cow<'a, str> {
        if self.0.contains(' ') { self.0.replace(' ', "Ġ").into() } else { self.0 }
    }
}
