//! The two checkpoints of a comparison, and what differs between them beside their weights.

use std::collections::BTreeSet;

use futures::StreamExt;
use serde_json::Value;

use super::pairing::{Pair, Side};
use crate::check::Opened;
use crate::checkpoint::{Content, Entry, Input, Placement, Sighted};
use crate::finding::{Code, Finding, Severity, Status};
use crate::quant::{Weight, read_json};
use crate::report::Sizes;
use crate::source::{Source, SourceError, read_all, split_name};
use crate::{human, limits};

pub struct Sides {
    pub base: Opened,
    pub other: Opened,
    /// What each side's config says of `tie_word_embeddings`.
    pub(crate) tied: [Option<bool>; 2],
    notes: Vec<Finding>,
}

fn is_setting(name: &str) -> bool {
    let (_, base) = split_name(name);
    let starts = ["tokenizer", "vocab.", "merges.", "special_tokens", "added_tokens", "chat_template", "spiece."];
    base.ends_with("config.json") || starts.iter().any(|start| base.starts_with(start))
}

impl Sides {
    /// The root of `placement` is the base's. `progress` is that of [`crate::checkpoint::Survey::run`].
    pub async fn open(
        source: &dyn Source,
        base: &Input,
        other: &Input,
        placement: &Placement,
        progress: impl Fn(&Sighted, usize, usize),
    ) -> Result<Self, SourceError> {
        let elsewhere = placement.without_root();
        let (base, other) = futures::try_join!(
            Opened::read(source, base, placement, &progress),
            Opened::read(source, other, &elsewhere, &progress)
        )?;
        Ok(Self::of(source, base, other).await)
    }

    /// Reads the configs and tokenizers of both sides.
    async fn of(source: &dyn Source, base: Opened, other: Opened) -> Self {
        let mut tied = [None; 2];
        for (tied, side) in tied.iter_mut().zip([&base, &other]) {
            let Some(file) = side.survey.files.iter().find_map(|file| file.sighting.as_ref().ok()) else { continue };
            let at = file.at.parent().join("config.json");
            let config =
                if side.subject.may_have(&at) { read_json(source, &at).await.unwrap_or_default() } else { Value::Null };
            *tied = config["tie_word_embeddings"].as_bool().or(config["text_config"]["tie_word_embeddings"].as_bool());
        }
        let are_folders = [&base, &other].iter().all(|side| side.subject.content == Content::Folder);
        let entries = [&base, &other].into_iter().flat_map(|side| &side.subject.entries);
        let names: BTreeSet<&str> =
            entries.map(|entry| entry.name.as_str()).filter(|name| are_folders && is_setting(name)).collect();
        let notes = futures::stream::iter(names).map(|name| compare_file(source, name, [&base, &other])).buffered(4);
        let notes = notes.collect::<Vec<_>>().await.into_iter().flatten().collect();
        Self { base, other, tied, notes }
    }

    /// Damage on either side, and notes on their other files. Damage proves no difference, so here
    /// it leaves the comparison incomplete.
    pub(crate) fn findings(&self) -> Vec<Finding> {
        let of_side = |(label, side): (&'static str, &Opened)| {
            let findings = side
                .judge()
                .1
                .into_iter()
                .filter(|finding| finding.severity != Severity::Note || finding.tensor.is_none());
            findings.flat_map(move |finding| {
                let message = format!("in the {label}, {}", finding.message);
                let is_damage = finding.severity == Severity::Error;
                let doubt = is_damage
                    .then(|| Finding::not_checked(format!("the {label} is damaged, so not all of it may be compared")));
                [Finding { message, severity: finding.severity.max(Severity::Warning), ..finding }]
                    .into_iter()
                    .chain(doubt)
            })
        };
        let mut findings: Vec<Finding> = Vec::new();
        for finding in [("base", &self.base), ("other side", &self.other)].into_iter().flat_map(of_side) {
            if !findings.contains(&finding) {
                findings.push(finding);
            }
        }
        if self.other.subject.document().is_some() && self.other.survey.files.iter().all(|file| file.header().is_none())
        {
            let advice = "--root is the base's alone; name the other side's folder instead of its manifest";
            findings.push(Finding::note(Code::NextStep, advice));
        }
        findings.extend(self.notes.iter().cloned());
        findings
    }

    /// The difference in size, explained to the byte. Absent or damaged shards leave it unknown.
    pub(super) fn sizes(&self, pairs: &[Pair]) -> Option<Sizes> {
        let size = |file: &Sighted| {
            let sound = file.inspection().filter(|found| Status::of(&found.findings) == Status::Passed)?;
            if sound.header.is_some() { sound.size } else { Some(0) }
        };
        let total =
            |side: &Opened| side.survey.files.iter().try_fold(0u64, |total, file| total.checked_add(size(file)?));
        let stored = |side: &Opened| side.weights.all.iter().map(|weight| i128::from(weight.bytes)).sum::<i128>();
        let (base, other) = (total(&self.base)?, total(&self.other)?);
        let signed = |side: &Side, weight: &Weight| i128::from(weight.bytes) * if *side == Side::Base { -1 } else { 1 };
        let mut causes = indexmap::IndexMap::<&str, i128>::new();
        for pair in pairs {
            let (cause, bytes) = match pair {
                Pair::Both(base, other) => {
                    let cause = if base.shape == other.shape { "changes of format" } else { "reshaped tensors" };
                    (cause, i128::from(other.bytes) - i128::from(base.bytes))
                }
                Pair::Only(side @ Side::Base, weight) => ("removed tensors", signed(side, weight)),
                Pair::Only(side, weight) => ("added tensors", signed(side, weight)),
                Pair::Unsure(side, weight, _) => ("tensors that could not be paired", signed(side, weight)),
                Pair::Tied { side, copy, .. } => ("a head or embedding saved on one side only", signed(side, copy)),
            };
            *causes.entry(cause).or_default() += bytes;
        }
        let in_tensors = stored(&self.other) - stored(&self.base);
        causes.insert("models that were left out", in_tensors - causes.values().sum::<i128>());
        causes.insert("headers and padding", i128::from(other) - i128::from(base) - in_tensors);
        let causes = causes
            .into_iter()
            .filter(|(_, bytes)| *bytes != 0)
            .map(|(cause, bytes)| Some((cause.to_owned(), bytes.try_into().ok()?)));
        Some(Sizes { base, other, causes: causes.collect::<Option<_>>()? })
    }
}

impl Sizes {
    pub(super) fn finding(&self) -> Option<Finding> {
        let signed =
            |bytes: i64| format!("{}{}", if bytes < 0 { "-" } else { "+" }, human::number(bytes.unsigned_abs()));
        let causes: Vec<String> =
            self.causes.iter().map(|(cause, bytes)| format!("{} from {cause}", signed(*bytes))).collect();
        let (gap, direction) = (
            human::count(self.base.abs_diff(self.other), "byte"),
            if self.other < self.base { "smaller" } else { "larger" },
        );
        let message = format!("the other side is {gap} {direction} than the base: {}", causes.join(", "));
        (!causes.is_empty()).then(|| Finding::note(Code::SizeExplained, message))
    }
}

async fn compare_file(source: &dyn Source, name: &str, sides: [&Opened; 2]) -> Option<Finding> {
    let [base, other] = sides.map(|side| side.subject.entries.iter().find(|entry| entry.name == name));
    let note = |message: String| Some(Finding::note(Code::FileChanged, message).about(name));
    let (Some(base), Some(other)) = (base, other) else {
        return note(format!("only the {} has this file", if base.is_some() { "base" } else { "other side" }));
    };
    let read = async |entry: &Entry| read_all(source, &entry.places[0], limits::MANIFEST_BYTES).await;
    let (base, other) = match (read(base).await, read(other).await) {
        (Ok(base), Ok(other)) if base == other => return None,
        (Ok(base), Ok(other)) => (base, other),
        (Err(error), _) | (_, Err(error)) => return note(format!("it cannot be compared: {error}")),
    };
    let settings = |bytes: &[u8]| {
        serde_json::from_slice::<serde_json::Map<String, Value>>(bytes).ok().filter(|_| name.ends_with("config.json"))
    };
    let Some((base, other)) = settings(&base).zip(settings(&other)) else {
        return note("its content differs".to_owned());
    };
    let keys: BTreeSet<&String> =
        base.keys().chain(other.keys()).filter(|key| base.get(*key) != other.get(*key)).collect();
    note(format!("it differs in {}", human::some(&Vec::from_iter(&keys)))).filter(|_| !keys.is_empty())
}
