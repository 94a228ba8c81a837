//! Two vocabularies, id by id, and their merges.

use super::converted::Converted;
use super::{Read, mismatch};
use crate::human;
use crate::model::tokenizer::{Algorithm, Origin, Token, TokenKind, Vocabulary};
use crate::verdict::{Finding, Severity};

const SHOWN: usize = 3;

/// How the two tokens of one id differ.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Difference {
    Text,
    Kind,
    Score,
    /// Only one side has a token, and the model may well do without it.
    Spare,
}

pub(super) fn compare(sides: [Read; 2], may_have_grown: bool) -> Vec<Finding> {
    let first = comparable(sides);
    let mut findings = compare_pair(sides, first, may_have_grown);
    // Transformers takes one of a folder's two vocabularies, and llama.cpp's converter the other.
    if let [[_, base], [_, other]] = sides.map(|side| &side.tokenizer.vocabularies[..])
        && findings.is_empty()
    {
        findings = compare_pair(sides, [base, other], may_have_grown);
        findings.iter_mut().for_each(|finding| finding.message = format!("{}: {}", other.file, finding.message));
    }
    findings
}

fn compare_pair(sides: [Read; 2], vocabularies: [&Vocabulary; 2], may_have_grown: bool) -> Vec<Finding> {
    let [base, other] = vocabularies;
    // The side that a GGUF file was made from is first here, whichever was given first.
    let is_reversed = base.origin == Origin::Gguf;
    let converted = match vocabularies.map(|it| it.origin == Origin::Gguf) {
        [false, true] => Some(Converted::new(sides[0], base, sides[1])),
        [true, false] => Some(Converted::new(sides[1], other, sides[0])),
        _ => None,
    };
    let unused = Token::default();
    let pair = |id: usize| vocabularies.map(|it| it.tokens.get(id).unwrap_or(&unused));
    let judge = |id: usize| match (pair(id), &converted) {
        ([old, new], _) if may_have_grown && old.kind == TokenKind::Unused && new.kind != TokenKind::Unused => {
            Some(Difference::Spare)
        }
        ([file, source], Some(converted)) if is_reversed => converted.difference(id as u64, source, file),
        ([source, file], Some(converted)) => converted.difference(id as u64, source, file),
        ([old, new], None) => difference(old, new, base.origin == other.origin),
    };
    let ids = 0..base.tokens.len().max(other.tokens.len());
    let differences: Vec<(usize, Difference)> = ids.filter_map(|id| Some((id, judge(id)?))).collect();

    let mut findings = Vec::new();
    for kind in [Difference::Text, Difference::Kind, Difference::Score, Difference::Spare] {
        let ids: Vec<usize> = differences.iter().filter(|(_, own)| *own == kind).map(|(id, _)| *id).collect();
        findings.extend(explain(kind, &ids, pair));
    }
    findings.extend(compare_algorithms(vocabularies).or_else(|| compare_merges(vocabularies)));
    findings
}

/// Two of one origin, or else the one from which llama.cpp's converter would have made the other.
fn comparable(sides: [Read<'_>; 2]) -> [&Vocabulary; 2] {
    let [ours, theirs] = sides.map(|side| &side.tokenizer.vocabularies);
    let has_scores = |it: &Vocabulary| matches!(it.algorithm, Algorithm::ScoredBpe | Algorithm::Unigram);
    let are_alike = |pair: &[&Vocabulary; 2]| match pair.map(|it| it.origin) {
        [Origin::SentencePiece, Origin::Gguf] | [Origin::Gguf, Origin::SentencePiece] => {
            pair.iter().all(|it| has_scores(it))
        }
        [base, other] => base == other,
    };
    let mut pairs = ours.iter().flat_map(|base| theirs.iter().map(move |other| [base, other]));
    pairs.find(are_alike).unwrap_or([&ours[0], &theirs[0]])
}

/// Types and scores mean the same only to files of one origin.
fn difference(old: &Token, new: &Token, are_of_one_origin: bool) -> Option<Difference> {
    match [old.kind, new.kind] {
        [TokenKind::Unused, TokenKind::Unused] => None,
        _ if old.text != new.text => Some(Difference::Text),
        _ if !are_of_one_origin => None,
        _ if old.kind != new.kind => Some(Difference::Kind),
        // A file may have the same token as a piece, with a score, and as an addition, without one.
        _ if old.is_added != new.is_added => None,
        _ => (old.score.unwrap_or(0.0).total_cmp(&new.score.unwrap_or(0.0)).is_ne()).then_some(Difference::Score),
    }
}

fn explain<'a>(kind: Difference, ids: &[usize], pair: impl Fn(usize) -> [&'a Token; 2]) -> Option<Finding> {
    let text = |token: &Token| match token.kind {
        TokenKind::Unused if token.text.is_empty() => "unused".to_owned(),
        _ => format!("{:?}", human::clip(&token.text, 40)),
    };
    let example = |&id: &usize| {
        let [old, new] = pair(id);
        let (subject, [before, after]) = match kind {
            Difference::Text | Difference::Spare => (format!("id {id} is"), [old, new].map(text)),
            Difference::Kind => (format!("{} is", text(old)), [old, new].map(|token| token.kind.to_string())),
            Difference::Score => {
                (format!("{} has", text(old)), [old, new].map(|token| token.score.unwrap_or_default().to_string()))
            }
        };
        format!("{subject} {before} in the base and {after} on the other side")
    };
    let (what, severity) = match kind {
        Difference::Text => ("the tokens differ", Severity::Error),
        Difference::Kind => ("the types of the tokens differ", Severity::Error),
        Difference::Score => ("the scores of the tokens differ", Severity::Error),
        Difference::Spare => ("only one side has a token", Severity::Warning),
    };
    let examples = ids.iter().take(SHOWN).map(example).collect::<Vec<_>>().join("; ");
    (!ids.is_empty()).then(|| mismatch(severity, format!("{what} at {}: {examples}", human::count(ids.len(), "id"))))
}

/// `None` if the two cut text up in one way, with all that is needed to compare them at hand.
fn compare_algorithms([base, other]: [&Vocabulary; 2]) -> Option<Finding> {
    use Algorithm::{ByteLevelBpe, FallbackBpe, Other, ScoredBpe, Unigram};
    let (old, new) = (&base.algorithm, &other.algorithm);
    let difference = format!("{} has {old}, and {} on the other side has {new}", base.file, other.file);
    let has_gguf = [base, other].iter().any(|it| it.origin == Origin::Gguf);
    match (old, new) {
        _ if old == new => None,
        (Other(_), _) | (_, Other(_)) => {
            Some(Finding::not_checked(format!("{difference}; only their tokens are compared")))
        }
        _ if base.origin == other.origin => Some(mismatch(Severity::Error, difference)),
        // The converter writes each of these as the other, if that is the one that it has for an architecture.
        (FallbackBpe, ByteLevelBpe) | (ByteLevelBpe, FallbackBpe) | (Unigram, ScoredBpe) | (ScoredBpe, Unigram)
            if has_gguf =>
        {
            None
        }
        (FallbackBpe, ScoredBpe) | (ScoredBpe, FallbackBpe) => {
            Some(mismatch(Severity::Note, format!("{difference}, so merges are not compared with scores")))
        }
        _ => Some(mismatch(Severity::Error, difference)),
    }
}

fn compare_merges([base, other]: [&Vocabulary; 2]) -> Option<Finding> {
    let (old, new) = (&base.merges, &other.merges);
    let has_merges = |it: &Vocabulary| matches!(it.algorithm, Algorithm::ByteLevelBpe | Algorithm::FallbackBpe);
    if old == new || !has_merges(base) || !has_merges(other) {
        return None;
    }
    let first = old.iter().zip(new).take_while(|(old, new)| old == new).count();
    let [before, after] = [old, new]
        .map(|all| all.get(first).map_or("absent".to_owned(), |merge| format!("{:?}", human::clip(merge, 60))));
    let (old_count, new_count) = (human::count(old.len(), "merge"), human::number(new.len() as u64));
    let difference = format!(
        "the base has {old_count} and the other side {new_count}, and they differ from number {} on, which is {before} in \
         the base and {after} on the other side",
        human::number(first as u64 + 1)
    );
    Some(mismatch(Severity::Error, difference))
}
