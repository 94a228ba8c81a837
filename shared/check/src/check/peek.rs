//! `peek`: the tensors that headers list, with the checks that headers allow.

use arcstr::ArcStr;
use serde::{Serialize, Serializer};

use super::headers::{self, CheckedHeaders};
use super::load;
use crate::checkpoint::FileLookup;
use crate::container::{Listing, Metadata, StoredTensor};
use crate::format::Format;
use crate::human;
use crate::ids::Side;
use crate::model::Checkpoint;
use crate::name::Kind;
use crate::quant::Weight;
use crate::report::FileResult;
use crate::source::{Cost, Source};
use crate::tensor::Unread;
use crate::verdict::{CheckDepth, Code, Finding, Inventory, Severity, State, Verdict};

static NO_METADATA: Metadata = Metadata(Vec::new());

#[derive(Clone, Serialize)]
pub struct ModelSummary<'a> {
    pub name: &'a str,
    pub file_count: usize,
    pub tensor_count: usize,
    pub parameters: Option<u64>,
}

#[derive(Clone, Serialize)]
pub struct FileSummary<'a> {
    #[serde(flatten)]
    pub result: FileResult,
    pub format: Option<Format>,
    pub size: Option<u64>,
    pub tensor_count: Option<usize>,
    pub metadata: &'a Metadata,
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

fn stored(files: &[FileLookup]) -> impl Iterator<Item = (&str, &Listing, &StoredTensor)> {
    let headers = files.iter().filter_map(|file| Some((file.entry.name.as_str(), file.header()?)));
    headers.flat_map(|(file, header)| header.tensors.iter().map(move |tensor| (file, header, tensor)))
}

#[derive(Serialize)]
pub struct PeekCheck<'a> {
    #[serde(flatten)]
    pub verdict: Verdict,
    pub source: &'a str,
    pub tensor_count: usize,
    /// `None` if a header is unread, or weights are packed in an unknown way.
    pub parameters: Option<u64>,
    pub payload_bytes: u64,
    /// What reading the headers took, with the index, configs and markers.
    pub cost: Cost,
    pub models: Vec<ModelSummary<'a>>,
    pub files: Vec<FileSummary<'a>>,
    #[serde(rename = "tensors", serialize_with = "as_tensors")]
    pub(crate) found: &'a [FileLookup],
    /// The logical tensors that are not stored as just themselves.
    #[serde(rename = "quantized", serialize_with = "as_quantized")]
    pub(crate) weights: &'a [Weight],
}

#[derive(Serialize)]
struct Quantized<'a> {
    name: &'a str,
    format: &'a str,
    shape: &'a [u64],
    parameters: Option<u64>,
    bits_per_weight: Option<f64>,
    stored: &'a [ArcStr],
}

fn as_quantized<S: Serializer>(weights: &[Weight], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(weights.iter().filter(|weight| weight.is_quantized()).map(|weight| {
        let Weight { name, format, shape, parameters, stored, .. } = weight;
        Quantized { name, format, shape, parameters: *parameters, bits_per_weight: weight.bits_per_weight(), stored }
    }))
}

fn as_tensors<S: Serializer>(files: &[FileLookup], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(stored(files).map(|(file, header, tensor)| {
        let StoredTensor { name, dtype_name: dtype, shape, .. } = tensor;
        TensorRow { name, dtype, shape, file, offset: header.offset_of(tensor), bytes: tensor.bytes() }
    }))
}

/// The verdict on all that headers and configs show, and the result of each file.
pub fn check_headers(checkpoint: &Checkpoint) -> (Verdict, Vec<FileResult>) {
    judge(checkpoint, load::findings(checkpoint), CheckedHeaders::new(checkpoint))
}

fn judge(checkpoint: &Checkpoint, of_loading: Vec<Finding>, mut checked: CheckedHeaders) -> (Verdict, Vec<FileResult>) {
    let mut inventory = Inventory::default();
    headers::list(&mut inventory, Side::Base, checkpoint);
    checked.record_files(&mut inventory, Side::Base);
    for tensor in checkpoint.tensors(Side::Base) {
        inventory.record(tensor.id, state_of(&tensor));
    }
    let mut findings = checked.findings();
    // The inventory names the weights that are excluded.
    findings.retain(|finding| {
        (finding.code, finding.severity) != (Code::NotChecked, Severity::Note) || finding.tensor.is_none()
    });

    load::record(&mut inventory, checkpoint, &of_loading);
    findings.extend(of_loading);

    let has_headers = checkpoint.survey.files.iter().any(|file| file.header().is_some());
    let verdict = inventory.finish(if has_headers { CheckDepth::Headers } else { CheckDepth::Nothing }, findings);
    (verdict, checked.files.files.into_iter().map(|file| file.result).collect())
}

/// Headers can show that a weight's stored tensors fit one another. They need not say how it decodes.
fn state_of(weight: &Weight) -> State {
    match weight.values().err().filter(|why| !why.is_only_undecoded()) {
        None => State::Passed,
        Some(Unread::Broken(_)) => State::Failed,
        // If that shard was asked for, it has a fault of its own.
        Some(why @ Unread::ScalesElsewhere) => State::Excluded(why.to_string()),
        Some(why) => State::NotChecked(why.to_string()),
    }
}

impl<'a> PeekCheck<'a> {
    pub fn new(checkpoint: &'a Checkpoint) -> Self {
        Self::of(checkpoint, check_headers(checkpoint))
    }

    /// The same, in steps between which `source` lets a page draw.
    pub async fn in_steps(source: &dyn Source, checkpoint: &'a Checkpoint) -> Self {
        let of_loading = load::findings(checkpoint);
        source.yield_now().await;
        let checked = CheckedHeaders::new(checkpoint);
        source.yield_now().await;
        Self::of(checkpoint, judge(checkpoint, of_loading, checked))
    }

    fn of(checkpoint: &'a Checkpoint, (verdict, results): (Verdict, Vec<FileResult>)) -> Self {
        let Checkpoint { expected, survey, weights, .. } = checkpoint;
        let mut cost = survey.cost();
        cost += checkpoint.cost_beside_headers;
        let mut models = Vec::new();
        for ((model, files), (_, own)) in survey.by_model(expected).into_iter().zip(&weights.models) {
            let headers: Vec<&Listing> = files.iter().filter_map(|file| file.header()).collect();
            if !headers.is_empty() {
                models.push(ModelSummary {
                    name: &model.name,
                    file_count: files.len(),
                    tensor_count: headers.iter().map(|header| header.tensors.len()).sum(),
                    parameters: parameters(&weights.all[own.clone()]).filter(|_| headers.len() == files.len()),
                });
            }
        }
        let file_summary = |(file, result): (&'a FileLookup, FileResult)| FileSummary {
            result,
            format: file.inspection().map(|inspection| inspection.format),
            size: file.inspection().and_then(|inspection| inspection.size),
            tensor_count: file.header().map(|header| header.tensors.len()),
            metadata: file.header().map_or(&NO_METADATA, |header| &header.metadata),
        };
        let payloads = survey.files.iter().filter_map(FileLookup::header).map(Listing::payload);
        Self {
            verdict,
            source: &expected.name,
            tensor_count: models.iter().map(|model| model.tensor_count).sum(),
            parameters: models.iter().map(|model| model.parameters).reduce(|a, b| a?.checked_add(b?)).flatten(),
            payload_bytes: payloads.fold(0, u64::saturating_add),
            cost,
            models,
            files: survey.files.iter().zip(results).map(file_summary).collect(),
            found: &survey.files,
            weights: &weights.all,
        }
    }

    pub fn is_quantized(&self) -> bool {
        self.weights.iter().any(|weight| !weight.stored.is_empty())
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
    let mut of_model = weights.iter().filter(|weight| weight.role.kind != Kind::OptimizerState);
    of_model.try_fold(0u64, |sum, weight| sum.checked_add(weight.parameters?))
}
