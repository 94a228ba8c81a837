//! What llama.cpp's converter may make of a token.

use super::Read;
use super::tokens::Difference;
use crate::model::config::is_placeholder;
use crate::model::config::setting::VOCABULARY;
use crate::model::tokenizer::TokenKind::{Byte, Control, Normal, Unknown, Unused, UserDefined};
use crate::model::tokenizer::{Algorithm, Origin, Token, Vocabulary};

/// The converter gives this score to each token that has none of its own.
const NO_SCORE: f32 = -1000.0;

pub(super) struct Converted<'a> {
    source: Read<'a>,
    file: Read<'a>,
    origin: Origin,
    /// By the source's config. Tokens past these have no row in the embedding, and are left out.
    rows: u64,
    /// The source has no scores, and the file was made from it and not from a SentencePiece model.
    expects_no_scores: bool,
}

impl<'a> Converted<'a> {
    /// `vocabulary` is the one of `source` that is compared.
    pub fn new(source: Read<'a>, vocabulary: &Vocabulary, file: Read<'a>) -> Self {
        let rows = source.config.and_then(|config| config.main().number(&VOCABULARY));
        let lacks_score = |token: &Token| token.kind == Normal && token.score == Some(NO_SCORE);
        let written = file.tokenizer.vocabulary();
        let uses_scores =
            (&vocabulary.algorithm, &written.algorithm) == (&Algorithm::FallbackBpe, &Algorithm::ScoredBpe);
        Self {
            source,
            file,
            origin: vocabulary.origin,
            rows: rows.map_or(u64::MAX, |rows| rows.value),
            expects_no_scores: uses_scores && written.tokens.iter().any(lacks_score),
        }
    }

    pub fn difference(&self, id: u64, source: &Token, written: &Token) -> Option<Difference> {
        let has_same_text = is_same_text(source, written);
        if written.kind == Unused && !has_same_text {
            return self.loss(id, source);
        }
        if source.kind == Unused && is_mask(&written.text) {
            return None;
        }
        let expected_score = source.score.or(self.expects_no_scores.then_some(NO_SCORE));
        if !has_same_text {
            Some(Difference::Text)
        } else if !self.is_right_kind(id, source, written) {
            Some(Difference::Kind)
        } else if source.kind == Normal && expected_score.is_some_and(|score| score != written.score.unwrap_or(0.0)) {
            Some(Difference::Score)
        } else {
            None
        }
    }

    /// What it means that the file has no token for `id`.
    fn loss(&self, id: u64, token: &Token) -> Option<Difference> {
        let is_never_read = is_placeholder(&token.text) || is_mask(&token.text);
        let template = self.source.config.and_then(|config| config.tokenizer.default_template());
        let is_needed = template.is_some_and(|it| it.contains(&*token.text)) || self.source.tokenizer.is_special_id(id);
        match token.kind {
            Unused => None,
            _ if token.is_added && (id >= self.rows || is_never_read) => None,
            // With a SentencePiece model at hand, the converter does not look into tokenizer.json.
            _ if token.is_added && self.origin == Origin::SentencePiece && !is_needed => Some(Difference::Spare),
            _ => Some(Difference::Text),
        }
    }

    fn is_right_kind(&self, id: u64, source: &Token, written: &Token) -> bool {
        let is_named = || self.source.tokenizer.named.contains(&*source.text);
        let has_pieces =
            !matches!(self.file.tokenizer.vocabulary().algorithm, Algorithm::ByteLevelBpe | Algorithm::WordPiece);
        // To write pieces from tokenizer.json, the converter asks only whether the config names a token.
        let ignores_marks = has_pieces && self.origin == Origin::Tokenizers;
        match (source.kind, written.kind) {
            (Normal, Normal) => !(ignores_marks && is_byte(&source.text)),
            (before, after) if before == after => true,
            (Control | Unknown, Control | Unknown) => true,
            (Normal | UserDefined, Control | Unknown) => {
                let may_look_special = source.kind == UserDefined && looks_special(&source.text);
                may_look_special || is_named() || self.file.tokenizer.is_special_id(id) || self.is_stop(id)
            }
            (Control, UserDefined) => ignores_marks,
            (Control, Normal) => ignores_marks && !is_named(),
            (UserDefined, Normal) => ignores_marks || !source.is_added,
            (Normal, Byte) => is_byte(&source.text),
            // InternLM keeps its spare pieces under such names.
            (_, Unused) => source.text.starts_with("[UNUSED"),
            _ => false,
        }
    }

    fn is_stop(&self, id: u64) -> bool {
        self.source.config.is_some_and(|config| config.tokenizer.special_ids[1].contains(&id))
    }
}

/// An added token is written as it is typed, with real spaces for their marks.
fn is_same_text(source: &Token, written: &Token) -> bool {
    let typed = |text: &str| text.replace(['▁', 'Ġ'], " ").replace('Ċ', "\n");
    source.text == written.text
        || source.is_added && typed(&source.text) == typed(&written.text)
        // llama.cpp cannot hold a null character, which InternLM has as a piece.
        || (&*source.text, &*written.text) == ("\0", "🐉")
}

/// The converter takes these for control tokens, whatever the source says.
fn looks_special(text: &str) -> bool {
    let brackets = [("<|", "|>"), ("<｜", "｜>"), ("<unused", ">")];
    ["<pad>", "<mask>", "<2mass>", "[@BOS@]", "</assistant>"].contains(&text)
        || brackets.iter().any(|(start, end)| text.starts_with(start) && text.ends_with(end))
}

/// These serve only in training. A SentencePiece model lacks them, and its class adds them.
fn is_mask(text: &str) -> bool {
    text == "<mask>" || text.starts_with("<extra_id_")
}

fn is_byte(text: &str) -> bool {
    let digits = text.strip_prefix("<0x").and_then(|rest| rest.strip_suffix('>'));
    digits.is_some_and(|digits| digits.len() == 2 && u8::from_str_radix(digits, 16).is_ok())
}
