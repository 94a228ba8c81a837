//! A model's whole tokenizer, from the files in its folder or from GGUF metadata.
//!
//! These take tens of megabytes, so only comparisons read them. Other checks make do with the
//! [`TokenizerSummary`](super::config::TokenizerSummary) in a config.

mod folder;
mod gguf;
mod json;
mod sentencepiece;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::{Checkpoint, ModelPart};
use crate::format::Format;
use crate::source::{Location, Source};

/// What was found where a model's tokenizer would be.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum TokenizerReading {
    #[default]
    NotSought,
    Absent,
    /// It is in a format that is not read, such as tiktoken's.
    Foreign {
        file: String,
        sha256: [u8; 32],
    },
    Damaged {
        file: String,
        why: String,
    },
    Read(Arc<Tokenizer>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tokenizer {
    /// Never empty. A folder may have two, and then the one that Transformers prefers is first.
    pub vocabularies: Vec<Vocabulary>,
    /// The ids of the special tokens.
    pub ids: HashMap<Special, Choice<u64>>,
    /// The texts of all tokens that its config names for some purpose.
    pub named: HashSet<String>,
    /// Whether it puts the start token before each text, and the end token after it.
    pub adds_start: Option<Choice<bool>>,
    pub adds_end: Option<Choice<bool>>,
    /// Whether it puts a space before each text.
    pub adds_space: Option<Choice<bool>>,
    /// For WordPiece, whether it puts each text in lower case.
    pub lowercases: Option<Choice<bool>>,
    /// The keys of GGUF that no other field stands for, with their values in words.
    pub other_keys: BTreeMap<String, String>,
    /// GGUF's name for the way in which text is split into words.
    pub pre_tokenizer: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Choice<T> {
    pub value: T,
    /// If not, it is a default.
    pub is_stated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Special {
    Start,
    End,
    Unknown,
    Separator,
    Mask,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Vocabulary {
    pub file: String,
    pub origin: Origin,
    pub algorithm: Algorithm,
    /// By id. An id that no token has is [`TokenKind::Unused`].
    pub tokens: Vec<Token>,
    /// In order of rank, each as its two parts with a space between them.
    pub merges: Vec<Box<str>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    /// `tokenizer.json`, or the plain lists that came before it.
    Tokenizers,
    SentencePiece,
    Gguf,
}

/// How text is cut into tokens.
#[derive(Clone, Debug, PartialEq)]
pub enum Algorithm {
    /// By a list of merges, starting from bytes.
    ByteLevelBpe,
    /// By a list of merges, starting from characters, with tokens such as `<0x0A>` for those that it lacks.
    FallbackBpe,
    /// SentencePiece's own BPE, in which scores take the place of that list.
    ScoredBpe,
    Unigram,
    WordPiece,
    Other(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Token {
    pub text: Box<str>,
    pub kind: TokenKind,
    pub score: Option<f32>,
    /// It was put beside the trained vocabulary, or over one of its entries.
    pub is_added: bool,
}

/// The types that SentencePiece and GGUF give to tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum TokenKind {
    Normal,
    Unknown,
    Control,
    UserDefined,
    #[default]
    Unused,
    Byte,
}

impl Checkpoint {
    /// Reads the tokenizer of each model, for [`Checkpoint::tokenizer`].
    pub(crate) async fn read_tokenizers(&mut self, source: &dyn Source) {
        let mut by_folder: HashMap<Location, TokenizerReading> = HashMap::default();
        let mut readings = Vec::new();
        for model in self.models() {
            readings.push(match (model.format(), first_file(&model)) {
                (Some(Format::Gguf), _) => gguf::read(source, model.files[0]).await,
                (Some(Format::Npy) | None, _) | (_, None) => TokenizerReading::NotSought,
                (_, Some(at)) => match by_folder.get(&at.parent()) {
                    Some(reading) => reading.clone(),
                    None => {
                        let reading = folder::read(source, &self.expected, &model.files[0].entry.name, at).await;
                        by_folder.entry(at.parent()).or_insert(reading).clone()
                    }
                },
            });
        }
        self.tokenizers = readings;
    }

    /// That of the model at this position.
    pub(crate) fn tokenizer(&self, model: usize) -> &TokenizerReading {
        self.tokenizers.get(model).unwrap_or(&TokenizerReading::NotSought)
    }
}

fn first_file<'a>(model: &ModelPart<'a>) -> Option<&'a Location> {
    model.files.iter().find_map(|file| file.sighting.as_ref().ok()).map(|found| &found.at)
}

impl TokenizerReading {
    pub fn get(&self) -> Option<&Tokenizer> {
        if let Self::Read(tokenizer) = self { Some(tokenizer) } else { None }
    }
}

impl Tokenizer {
    /// The one with which the model is run.
    pub fn vocabulary(&self) -> &Vocabulary {
        &self.vocabularies[0]
    }

    pub fn is_gguf(&self) -> bool {
        self.vocabulary().origin == Origin::Gguf
    }

    pub fn is_special_id(&self, id: u64) -> bool {
        self.ids.values().any(|own| own.is_stated && own.value == id)
    }
}

impl Vocabulary {
    pub fn id_of(&self, text: &str) -> Option<u64> {
        // Special tokens are mostly at the end.
        let is_it = |token: &Token| *token.text == *text && token.kind != TokenKind::Unused;
        self.tokens.iter().rposition(is_it).map(|id| id as u64)
    }
}

impl<T> Choice<T> {
    fn stated(value: T) -> Self {
        Self { value, is_stated: true }
    }

    fn by_default(value: T) -> Self {
        Self { value, is_stated: false }
    }
}

impl Special {
    pub const ALL: [Self; 5] = [Self::Start, Self::End, Self::Unknown, Self::Separator, Self::Mask];

    /// What configs call it, as in `bos_token`.
    pub fn short_name(self) -> &'static str {
        match self {
            Self::Start => "bos",
            Self::End => "eos",
            Self::Unknown => "unk",
            Self::Separator => "sep",
            Self::Mask => "mask",
        }
    }
}

impl fmt::Display for Special {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Start => "the start token",
            Self::End => "the end token",
            Self::Unknown => "the token for unknown text",
            Self::Separator => "the separator",
            Self::Mask => "the mask token",
        })
    }
}

impl fmt::Display for Algorithm {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::ByteLevelBpe => f.write_str("BPE"),
            Self::FallbackBpe => f.write_str("BPE with byte fallback"),
            Self::ScoredBpe => f.write_str("SentencePiece's BPE"),
            Self::Unigram => f.write_str("Unigram"),
            Self::WordPiece => f.write_str("WordPiece"),
            Self::Other(name) => write!(f, "{:?}", crate::human::clip(name, 40)),
        }
    }
}

impl Token {
    fn new(text: impl Into<Box<str>>, kind: TokenKind, score: Option<f32>) -> Self {
        Self { text: text.into(), kind, score, is_added: false }
    }
}

impl TokenKind {
    fn from_number(number: i64) -> Option<Self> {
        let in_order = [Self::Normal, Self::Unknown, Self::Control, Self::UserDefined, Self::Unused, Self::Byte];
        in_order.get(usize::try_from(number).ok()?.checked_sub(1)?).copied()
    }
}

impl fmt::Display for TokenKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Normal => "a normal token",
            Self::Unknown => "the token for unknown text",
            Self::Control => "a control token",
            Self::UserDefined => "a user-defined token",
            Self::Unused => "unused",
            Self::Byte => "a byte",
        })
    }
}
