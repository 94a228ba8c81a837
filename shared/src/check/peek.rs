//! The report of `peek`: the tensors that headers list, with the checks that headers allow.

use serde::{Serialize, Serializer};

use super::file::{FileResult, SizeMeaning};
use super::{model, verify};
use crate::checkpoint::{Sighted, Subject, Survey};
use crate::finding::{Code, Finding, Status};
use crate::header::{Format, Header, Tensor};
use crate::human;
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
pub struct TensorRow<'a> {
    pub name: &'a str,
    pub dtype: &'a str,
    pub shape: &'a [u64],
    pub file: &'a str,
    pub offset: u64,
    pub bytes: u64,
}

impl<'a> TensorRow<'a> {
    /// The tensors of `files`, in order.
    pub fn all(files: &'a [Sighted]) -> impl Iterator<Item = Self> {
        files.iter().filter_map(|file| Some((&file.entry.name, file.header()?))).flat_map(|(file, header)| {
            header.tensors.iter().map(move |tensor| Self {
                name: &tensor.name,
                dtype: &tensor.dtype,
                shape: &tensor.shape,
                file,
                offset: header.data_start.saturating_add(tensor.start),
                bytes: tensor.bytes(),
            })
        })
    }

    /// Whether each word of `filter` is in the name, or is the dtype.
    pub fn matches(&self, filter: &str) -> bool {
        filter.split_whitespace().all(|word| self.name.contains(word) || self.dtype.eq_ignore_ascii_case(word))
    }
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
}

fn as_map<S: Serializer>(pairs: &[(String, String)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|(key, value)| (key, value)))
}

fn as_tensors<S: Serializer>(files: &[Sighted], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(TensorRow::all(files))
}

impl<'a> PeekReport<'a> {
    pub fn new(subject: &'a Subject, survey: &'a Survey) -> Self {
        let (results, mut findings) = verify::judge(subject, survey, SizeMeaning::of(subject, survey), None);
        findings.extend(unread(subject, survey, Status::of(&findings)));
        findings.sort_by_key(|finding| finding.severity);
        let models: Vec<ModelSummary> = (model::members(subject, survey).into_iter())
            .filter(|(_, files)| files.iter().any(|file| file.header().is_some()))
            .map(|(model, files)| {
                let headers: Vec<&Header> = files.iter().filter_map(|file| file.header()).collect();
                let tensors = || headers.iter().flat_map(|header| &header.tensors);
                let parameters = parameters(tensors).filter(|_| headers.len() == files.len());
                ModelSummary { name: &model.name, file_count: files.len(), tensor_count: tensors().count(), parameters }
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
        }
    }

    pub fn tensors(&self) -> impl Iterator<Item = TensorRow<'a>> {
        TensorRow::all(self.sighted)
    }

    pub fn tensor_table(&self, tensors: impl Iterator<Item = TensorRow<'a>>) -> Table {
        let row = |tensor: TensorRow| {
            let file = (self.files.len() > 1).then(|| Cell::of_name(tensor.file)).into();
            let (dtype, shape) = (Cell::of_text(tensor.dtype), Cell::Text(human::shape(tensor.shape)));
            [Cell::of_name(tensor.name), dtype, shape, Cell::Bytes(tensor.bytes), Cell::Number(tensor.offset), file]
        };
        Table::new(["tensor", "dtype", "shape", "size", "offset", "file"], tensors.map(row))
    }

    pub fn file_table(&self) -> Table {
        let row = |file: &FileSummary| {
            let (format, size) = (file.format.map(Cell::of_text).into(), file.size.map(Cell::Bytes).into());
            let tensors = file.tensor_count.map(|count| Cell::Number(count as u64)).into();
            [Cell::of_name(&file.result.name), format, tensors, size, file.result.verdict()]
        };
        Table::new(["file", "format", "tensors", "size", "status"], self.files.iter().map(row))
    }

    pub fn model_table(&self) -> Table {
        let row = |model: &ModelSummary| {
            let [files, tensors] = [model.file_count, model.tensor_count].map(|count| Cell::Number(count as u64));
            [Cell::of_name(model.name), files, tensors, model.parameters.map(Cell::Number).into()]
        };
        Table::new(["model", "files", "tensors", "parameters"], self.models.iter().map(row))
    }

    /// The metadata of all files, each pair once.
    pub fn metadata_table(&self) -> Table {
        let pairs: indexmap::IndexSet<_> = self.files.iter().flat_map(|file| file.metadata).collect();
        Table::new(
            ["metadata", "value"],
            pairs.into_iter().map(|(key, value)| [Cell::of_name(key), Cell::of_text(value)]),
        )
    }

    /// The verdict in a sentence.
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
            "{} in {files}: {}{parameters}.",
            human::count(self.tensor_count, "tensor"),
            human::bytes(self.payload_bytes)
        )
    }
}

/// Says which files have no header that we read. That is only a note if others have one.
fn unread(subject: &Subject, survey: &Survey, status: Status) -> Option<Finding> {
    let any_read = survey.files.iter().any(|file| file.header().is_some());
    let opaque = |file: &Sighted| {
        let inspection = file.inspection().filter(|found| found.header.is_none() && found.findings.is_empty())?;
        Some(format!("{} ({})", file.entry.name, inspection.format))
    };
    let opaque: Vec<String> = survey.files.iter().filter_map(opaque).collect();
    if opaque.is_empty() {
        let nothing = format!("{} has no safetensors, npy or GGUF file to read", subject.name);
        return (!any_read && status == Status::Passed).then(|| Finding::not_checked(nothing));
    }
    let message = format!(
        "tensors are not listed for {}: such files are recognised and hashed, never loaded",
        human::some(&opaque)
    );
    Some(if any_read { Finding::note(Code::NotChecked, message) } else { Finding::not_checked(message) })
}

/// The elements of all tensors, unless narrow ones come with scales: those may pack several
/// weights to an element, and the scales are no parameters.
fn parameters<'a, I: Iterator<Item = &'a Tensor>>(tensors: impl Fn() -> I) -> Option<u64> {
    let may_be_packed = |tensor: &Tensor| {
        let dtype = &*tensor.dtype;
        matches!(dtype, "U8" | "I8" | "U16" | "I16" | "U32" | "I32" | "F4")
            || dtype.starts_with("F8")
            || dtype.starts_with("F6")
    };
    let is_scale = |tensor: &Tensor| {
        let last = tensor.name.rsplit('.').next().unwrap_or_default();
        ["scale", "absmax", "qzeros", "SCB"].iter().any(|word| last.contains(word))
    };
    if tensors().any(may_be_packed) && tensors().any(is_scale) {
        return None;
    }
    tensors().try_fold(0u64, |sum, tensor| sum.checked_add(tensor.elements()?))
}
