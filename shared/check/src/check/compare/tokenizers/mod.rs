//! Whether the two sides turn text into the same ids, and end and format it alike.

mod converted;
mod special;
mod templates;
mod tokens;

use crate::checkpoint::Content;
use crate::ids::Side;
use crate::model::tokenizer::{Tokenizer, TokenizerReading};
use crate::model::{Checkpoint, ModelConfig};
use crate::verdict::{Code, Finding, Severity};

/// The pattern of `--ignore` that accepts any difference.
pub const PATTERN: &str = "tokenizer";

/// One side's model, as far as its tokenizer goes.
#[derive(Clone, Copy)]
pub struct Party<'a> {
    pub checkpoint: &'a Checkpoint,
    pub config: Option<&'a ModelConfig>,
    pub reading: &'a TokenizerReading,
}

/// A side whose tokenizer was read.
#[derive(Clone, Copy)]
struct Read<'a> {
    config: Option<&'a ModelConfig>,
    tokenizer: &'a Tokenizer,
}

/// If the other side `may_have_grown`, tokens that only it has are no fault.
pub fn compare(parties: [Party; 2], may_have_grown: bool) -> Vec<Finding> {
    let summaries = parties[0].config.zip(parties[1].config).map(|(base, other)| [&base.tokenizer, &other.tokenizer]);
    let mut findings = Vec::new();
    if let [Some(base), Some(other)] = parties.map(|it| Some(Read { config: it.config, tokenizer: it.reading.get()? }))
    {
        findings.extend(tokens::compare([base, other], may_have_grown));
        findings.extend(special::compare([base, other]));
    } else {
        findings.extend(explain_unread(parties));
        findings.extend(summaries.into_iter().flat_map(special::compare_ids_of_configs));
    }
    findings.extend(summaries.and_then(special::compare_padding));
    findings.extend(summaries.into_iter().flat_map(templates::compare));
    findings
}

/// What `finding` becomes under `--ignore tokenizer`.
pub fn ignored(finding: &Finding) -> Finding {
    let difference = finding.message.strip_suffix(ADVICE).unwrap_or(&finding.message);
    match finding.severity {
        Severity::Note => finding.clone(),
        _ => Finding::note(finding.code, format!("{difference}, which is ignored as asked")),
    }
}

const ADVICE: &str = "; export it again with the base's tokenizer, or pass --ignore tokenizer if that is meant";

fn mismatch(severity: Severity, difference: impl std::fmt::Display) -> Finding {
    let advice = if severity == Severity::Error { ADVICE } else { "" };
    Finding::new(Code::TokenizerMismatch, severity, format!("{difference}{advice}"))
}

/// Why the tokenizers are not compared, where one side or both have none that was read.
fn explain_unread([base, other]: [Party; 2]) -> Vec<Finding> {
    use TokenizerReading::{Absent, Damaged, Foreign, NotSought, Read};
    let is_gguf = |party: Party| party.config.is_some_and(|config| config.is_gguf);
    let not_compared = |side: Side, file: &str, why: &str| {
        Finding::not_checked(format!("in the {}, {file}: {why}, so the tokenizers are not compared", side.label()))
    };
    let finding = match (base.reading, other.reading) {
        (Absent | NotSought, Absent | NotSought) => return Vec::new(),
        (Foreign { sha256: before, .. }, Foreign { sha256: after, .. }) if before == after => return Vec::new(),
        (Read(_) | Foreign { .. }, Absent) if is_gguf(other) => {
            mismatch(Severity::Error, "the other side has no tokenizer, so llama.cpp cannot give it any text")
        }
        (Read(_) | Foreign { .. }, Absent) if other.checkpoint.expected.content == Content::Folder => {
            mismatch(Severity::Warning, "the other side has no tokenizer; copy that of the base there")
        }
        (_, Absent) if !matches!(base.reading, Damaged { .. }) => {
            mismatch(Severity::Note, "the other side has no tokenizer beside it, so none is compared")
        }
        (Absent, Read(_) | Foreign { .. }) => {
            mismatch(Severity::Note, "the base has no tokenizer, so none is compared")
        }
        (NotSought, Read(_)) | (Read(_), NotSought) => {
            mismatch(Severity::Note, "one side is not a whole model's folder or file, so no tokenizer is compared")
        }
        _ => {
            let why = |(side, party): (Side, Party)| match party.reading {
                Damaged { file, why } => Some(not_compared(side, file, why)),
                Foreign { file, .. } => Some(not_compared(side, file, "its format is not one that is read")),
                _ => None,
            };
            return Side::BOTH.into_iter().zip([base, other]).filter_map(why).collect();
        }
    };
    vec![finding]
}
