//! A SentencePiece model, which is a protobuf message.

use prost::Message;

use super::{Algorithm, Origin, Token, TokenKind, Vocabulary};

/// The trainer's number for BPE. Its default is Unigram.
const BPE: i32 = 2;

#[derive(Message)]
struct Model {
    #[prost(message, repeated, tag = "1")]
    pieces: Vec<Piece>,
    #[prost(message, optional, tag = "2")]
    trainer: Option<Trainer>,
    #[prost(message, optional, tag = "3")]
    normalizer: Option<Normalizer>,
}

#[derive(Message)]
struct Piece {
    #[prost(string, tag = "1")]
    text: String,
    #[prost(float, tag = "2")]
    score: f32,
    #[prost(int32, optional, tag = "3")]
    kind: Option<i32>,
}

#[derive(Message)]
struct Trainer {
    #[prost(int32, optional, tag = "3")]
    algorithm: Option<i32>,
}

#[derive(Message)]
struct Normalizer {
    #[prost(bool, optional, tag = "3")]
    adds_space: Option<bool>,
}

/// Its pieces, and whether it puts a space before each text.
pub fn parse(file: &str, bytes: &[u8]) -> Result<(Vocabulary, bool), String> {
    let model =
        Model::decode(bytes).map_err(|error| format!("it is no SentencePiece model, or is cut off: {error}"))?;
    // The pieces come first, so a file that is cut off between two of them is still a valid message.
    let Some(trainer) = model.trainer.filter(|_| !model.pieces.is_empty()) else {
        return Err("it is cut off: it ends before the settings that follow its pieces".to_owned());
    };
    let token = |piece: Piece| {
        let kind = TokenKind::from_number(piece.kind.unwrap_or(1).into()).ok_or("a piece has an unknown type")?;
        Ok(Token::new(piece.text, kind, Some(piece.score)))
    };
    let vocabulary = Vocabulary {
        file: file.to_owned(),
        origin: Origin::SentencePiece,
        algorithm: if trainer.algorithm == Some(BPE) { Algorithm::ScoredBpe } else { Algorithm::Unigram },
        tokens: model.pieces.into_iter().map(token).collect::<Result<_, String>>()?,
        merges: Vec::new(),
    };
    Ok((vocabulary, model.normalizer.and_then(|it| it.adds_space).unwrap_or(true)))
}

/// XLM-RoBERTa keeps fairseq's four first ids, where the model file has three others.
pub fn shift_as_fairseq(vocabulary: &mut Vocabulary) {
    use TokenKind::{Control, Unknown};
    let first = [("<s>", Control), ("<pad>", Control), ("</s>", Control), ("<unk>", Unknown)];
    let replaced = ..vocabulary.tokens.len().min(3);
    vocabulary.tokens.splice(replaced, first.map(|(text, kind)| Token::new(text, kind, Some(0.0))));
}
