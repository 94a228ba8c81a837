//! The report of `peek`: the tensors that headers list, with the checks that headers allow.

use serde::{Serialize, Serializer};

use super::{FileResult, Opened};
use crate::catalog::Item;
use crate::checkpoint::Sighted;
use crate::finding::{Finding, Status};
use crate::header::{Format, Header, Tensor};
use crate::human;
use crate::quant::Weight;
use crate::source::Cost;
use crate::table::{Cell, Table};

#[derive(Serialize)]
pub struct ModelSummary<'a> {
    pub name: &'a str,
    pub file_count: usize,
    pub tensor_count: usize,
    pub parameters: Option<u64>,
}

#[derive(Serialize)]
pub struct FileSummary<'a> {
    #[serde(flatten)]
    pub result: FileResult,
    pub format: Option<Format>,
    pub size: Option<u64>,
    pub tensor_count: Option<usize>,
    #[serde(serialize_with = "as_map")]
    pub metadata: &'a [(String, String)],
}

/// A tensor with its place. Offsets count from the start of the file.
#[derive(Serialize)]
struct TensorRow<'a> {
    name: &'a str,
    dtype: &'a str,
    shape: &'a [u64],
    file: &'a str,
    offset: u64,
    bytes: u64,
}

fn stored(files: &[Sighted]) -> impl Iterator<Item = (&str, &Header, &Tensor)> {
    let headers = files.iter().filter_map(|file| Some((file.entry.name.as_str(), file.header()?)));
    headers.flat_map(|(file, header)| header.tensors.iter().map(move |tensor| (file, header, tensor)))
}

#[derive(Serialize)]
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
    #[serde(rename = "tensors", serialize_with = "as_tensors")]
    sighted: &'a [Sighted],
    /// The logical tensors that are not stored as just themselves.
    #[serde(rename = "quantized", serialize_with = "as_quantized")]
    weights: &'a [Weight],
}

#[derive(Serialize)]
struct Quantized<'a> {
    name: &'a str,
    format: &'a str,
    shape: &'a [u64],
    parameters: Option<u64>,
    bits_per_weight: Option<f64>,
    stored: &'a [String],
}

fn as_quantized<S: Serializer>(weights: &[Weight], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(weights.iter().filter(|weight| weight.is_quantized()).map(|weight| {
        let Weight { name, format, shape, parameters, stored, .. } = weight;
        Quantized { name, format, shape, parameters: *parameters, bits_per_weight: weight.bits_per_weight(), stored }
    }))
}

fn as_map<S: Serializer>(pairs: &[(String, String)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|(key, value)| (key, value)))
}

fn as_tensors<S: Serializer>(files: &[Sighted], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(stored(files).map(|(file, header, tensor)| {
        let (Tensor { name, dtype, shape, start, .. }, bytes) = (tensor, tensor.bytes());
        TensorRow { name, dtype, shape, file, offset: header.data_start.saturating_add(*start), bytes }
    }))
}

impl<'a> PeekReport<'a> {
    pub fn new(opened: &'a Opened) -> Self {
        let (Opened { subject, survey, weights }, (results, findings)) = (opened, opened.judge());
        let models: Vec<ModelSummary> = (survey.by_model(subject).into_iter().zip(&weights.models))
            .filter(|((_, files), _)| files.iter().any(|file| file.header().is_some()))
            .map(|((model, files), (_, share))| {
                let headers: Vec<&Header> = files.iter().filter_map(|file| file.header()).collect();
                let parameters = parameters(&weights.all[share.clone()]).filter(|_| headers.len() == files.len());
                let tensor_count = headers.iter().map(|header| header.tensors.len()).sum();
                ModelSummary { name: &model.name, file_count: files.len(), tensor_count, parameters }
            })
            .collect();
        let summary = |(file, result): (&'a Sighted, FileResult)| FileSummary {
            result,
            format: file.inspection().map(|inspection| inspection.format),
            size: file.inspection().and_then(|inspection| inspection.size),
            tensor_count: file.header().map(|header| header.tensors.len()),
            metadata: file.header().map_or(&[], |header| &header.metadata),
        };
        Self {
            status: Status::of(&findings),
            findings,
            source: &subject.name,
            tensor_count: models.iter().map(|model| model.tensor_count).sum(),
            parameters: models.iter().map(|model| model.parameters).reduce(|a, b| a?.checked_add(b?)).flatten(),
            payload_bytes: survey
                .files
                .iter()
                .filter_map(Sighted::header)
                .map(Header::payload)
                .fold(0, u64::saturating_add),
            cost: survey.cost(),
            models,
            files: survey.files.iter().zip(results).map(summary).collect(),
            sighted: &survey.files,
            weights: &weights.all,
        }
    }

    pub fn is_quantized(&self) -> bool {
        self.weights.iter().any(|weight| !weight.stored.is_empty())
    }

    /// Its logical weights, or its tensors as they are stored.
    pub fn items(&self, are_logical: bool) -> impl Iterator<Item = Item<'a>> + use<'a> {
        let (weights, files) = if are_logical { (self.weights, &[][..]) } else { (&[][..], self.sighted) };
        weights
            .iter()
            .map(Item::logical)
            .chain(stored(files).map(|(file, header, tensor)| Item::stored(file, header, tensor)))
    }

    pub fn format_table(&self) -> Table {
        let mut formats: indexmap::IndexMap<&str, (u64, Option<u64>, u64)> = indexmap::IndexMap::new();
        for weight in self.weights {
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

    /// The verdict, and what it cost.
    pub fn summary(&self) -> String {
        let read = self.files.iter().filter(|file| file.tensor_count.is_some()).count();
        if read == 0 {
            return "No header could be read.".to_owned();
        }
        let files = match self.files.len() {
            all if all == read => human::count(all, "file"),
            all => format!("{} of {}", human::number(read as u64), human::count(all, "file")),
        };
        let parameters =
            self.parameters.map(|count| format!(", {}", human::count(count, "parameter"))).unwrap_or_default();
        format!(
            "{} in {files}: {}{parameters}. Headers took {}.",
            human::count(self.tensor_count, "tensor"),
            human::bytes(self.payload_bytes),
            self.cost
        )
    }
}

fn parameters(weights: &[Weight]) -> Option<u64> {
    weights.iter().try_fold(0u64, |sum, weight| sum.checked_add(weight.parameters?))
}
