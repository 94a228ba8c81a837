//! The predecessors of [`Checkpoint`], and of the checks that read no values.

use serde::{Serialize, Serializer};

use crate::catalog::Item;
use crate::check::{self, FileSummary, ModelSummary, PeekCheck, ShowCheck};
use crate::checkpoint::{Input, Placement, Sighted, Subject, Survey};
use crate::finding::{Finding, Status, convert};
use crate::manifest::Manifest;
use crate::model::Checkpoint;
use crate::quant::{Weight, Weights};
use crate::source::{Cost, Source, SourceError};
use crate::table::{Cell, Table};

/// A source read as far as its weights. Prefer [`Checkpoint`].
#[derive(Clone, Debug, PartialEq)]
pub struct Opened {
    pub subject: Subject,
    pub survey: Survey,
    pub weights: Weights,
}

impl From<Checkpoint> for Opened {
    fn from(Checkpoint { expected, survey, weights, .. }: Checkpoint) -> Self {
        Self { subject: expected, survey, weights: std::sync::Arc::unwrap_or_clone(weights) }
    }
}

impl Opened {
    /// `progress` is that of [`Survey::run`].
    pub async fn read(
        source: &dyn Source,
        input: &Input,
        placement: &Placement,
        progress: impl FnMut(&Sighted, usize, usize),
    ) -> Result<Self, SourceError> {
        Checkpoint::open(source, input, placement, progress).await.map(Self::from)
    }

    pub async fn of(source: &dyn Source, subject: Subject, progress: impl FnMut(&Sighted, usize, usize)) -> Self {
        Checkpoint::of(source, subject, progress).await.into()
    }

    /// The weight that `name` means. If it is absent, damage that may be why is told too.
    pub fn find(&self, name: &str) -> Result<&Weight, SourceError> {
        self.weights.find(name).map_err(|why| check::explain_absence(&self.successor(), why))
    }

    pub(super) fn successor(&self) -> Checkpoint {
        Checkpoint::of_parts(self.subject.clone(), self.survey.clone(), self.weights.clone())
    }
}

/// A manifest as it was understood. Without its text, unused claims are not looked for; prefer [`ShowCheck`].
#[derive(Serialize)]
pub struct ShowReport<'a>(ShowCheck<'a>);

impl<'a> ShowReport<'a> {
    pub fn new(source: &'a str, manifest: &'a Manifest) -> Self {
        Self(ShowCheck::of_manifest(source, manifest, &[]))
    }
}

/// The tensors that headers list, with the checks that headers allow. Prefer [`PeekCheck`].
pub struct PeekReport<'a> {
    pub status: Status,
    pub findings: Vec<Finding>,
    pub source: &'a str,
    pub tensor_count: usize,
    /// `None` if a header is unread, or weights are packed in an unknown way.
    pub parameters: Option<u64>,
    pub payload_bytes: u64,
    /// What reading the headers took.
    pub cost: Cost,
    pub models: Vec<ModelSummary<'a>>,
    pub files: Vec<FileSummary<'a>>,
    successor: PeekCheck<'a>,
}

impl Serialize for PeekReport<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.successor.serialize(serializer)
    }
}

impl<'a> PeekReport<'a> {
    pub fn new(opened: &'a Opened) -> Self {
        let checked = check::check_headers(&opened.successor());
        let successor = PeekCheck::of_parts(&opened.subject, &opened.survey, &opened.weights, checked);
        Self {
            status: successor.verdict.status(),
            findings: convert(successor.verdict.findings()),
            source: successor.source,
            tensor_count: successor.tensor_count,
            parameters: successor.parameters,
            payload_bytes: successor.payload_bytes,
            cost: successor.cost,
            models: successor.models.clone(),
            files: successor.files.clone(),
            successor,
        }
    }

    pub fn is_quantized(&self) -> bool {
        self.successor.is_quantized()
    }

    /// The verdict, and what it cost.
    pub fn summary(&self) -> String {
        self.successor.summary()
    }

    /// Its logical weights, or its tensors as they are stored.
    pub fn items(&self, are_logical: bool) -> impl Iterator<Item = Item<'a>> + use<'a> {
        let (weights, files) =
            if are_logical { (self.successor.weights, &[][..]) } else { (&[][..], self.successor.found) };
        weights
            .iter()
            .map(Item::logical)
            .chain(check::stored_tensors(files).map(|(file, header, tensor)| Item::stored(file, header, tensor)))
    }

    pub fn format_table(&self) -> Table {
        let mut formats: indexmap::IndexMap<&str, (u64, Option<u64>, u64)> = indexmap::IndexMap::new();
        for weight in self.successor.weights {
            let (count, parameters, bytes) = formats.entry(&weight.format).or_insert((0, Some(0), 0));
            *count += 1;
            *parameters = parameters.zip(weight.parameters).and_then(|(sum, more)| sum.checked_add(more));
            *bytes = bytes.saturating_add(weight.bytes);
        }
        formats.sort_by(|_, a, _, b| b.2.cmp(&a.2));
        let rows = formats.into_iter().map(|(format, (count, parameters, bytes))| {
            let bits =
                parameters.filter(|&count| count > 0).map(|count| Cell::Real(bytes as f64 * 8.0 / count as f64)).into();
            [Cell::of_text(format), Cell::Number(count), parameters.map(Cell::Number).into(), bits, Cell::Bytes(bytes)]
        });
        Table::new(["format", "weights", "parameters", "bits per weight", "size"], rows)
    }

    pub fn file_table(&self) -> Table {
        let row = |file: &FileSummary| {
            let (format, size) = (file.format.map(Cell::of_text).into(), file.size.map(Cell::Bytes).into());
            let tensors = file.tensor_count.map(|count| Cell::Number(count as u64)).into();
            [Cell::of_name(&file.result.name), format, tensors, size, file.result.verdict()]
        };
        Table::new(["file", "format", "tensors", "size", "status"], self.files.iter().map(row))
    }

    /// Empty for a single model.
    pub fn model_table(&self) -> Table {
        let row = |model: &ModelSummary| {
            let [files, tensors] = [model.file_count, model.tensor_count].map(|count| Cell::Number(count as u64));
            [Cell::of_name(model.name), files, tensors, model.parameters.map(Cell::Number).into()]
        };
        Table::new(
            ["model", "files", "tensors", "parameters"],
            self.models.iter().filter(|_| self.models.len() > 1).map(row),
        )
    }

    /// The metadata of all files, each pair once.
    pub fn metadata_table(&self) -> Table {
        let pairs: indexmap::IndexSet<_> = self.files.iter().flat_map(|file| file.metadata).collect();
        Table::new(
            ["metadata", "value"],
            pairs.into_iter().map(|(key, value)| [Cell::of_name(key), Cell::of_text(value)]),
        )
    }
}
