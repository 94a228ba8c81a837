//! Checkpoints in memory, and the checks run on them from start to end.

use std::collections::BTreeMap;

use futures::executor::block_on;
use safetensors::Dtype;
use serde_json::{Value, json};
use sha2::Digest as _;

use crate::check::{self, PeekCheck};
use crate::checkpoint::{Input, PathMapping, Scope};
use crate::model::Checkpoint;
use crate::report::{Cause, Compared, Report};
use crate::request::{
    ConversionRequest, Depth, DiffDepth, DiffRequest, MergeRequest, PairingOptions, ScanRequest, Task, VerifyRequest,
};
use crate::source::Location;
use crate::source::memory::Memory;
use crate::verdict::{Code, Severity, Status, Verdict};
use crate::work::InTurn;

#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    pub name: String,
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    pub data: Vec<u8>,
}

pub fn floats(name: &str, shape: &[usize], values: &[f32]) -> Tensor {
    let data = values.iter().flat_map(|value| value.to_le_bytes()).collect();
    Tensor { name: name.to_owned(), dtype: Dtype::F32, shape: shape.to_vec(), data }
}

/// Small exact values, none of them zero, that differ from seed to seed.
pub fn values(count: usize, seed: usize) -> Vec<f32> {
    (0..count).map(|n| ((n * 7 + seed * 13 + n * seed) % 31) as f32 / 8.0 - 1.9375).collect()
}

/// Roughly normal values with a deviation of one.
pub fn noise(count: usize, seed: u64) -> Vec<f32> {
    let mut state = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mut uniform = move || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 40) as f32 / (1 << 24) as f32 - 0.5
    };
    (0..count).map(|_| (uniform() + uniform() + uniform()) * 2.0).collect()
}

/// The names and causes of the wrong weights in the report of a conversion.
pub fn wrong(report: &Report) -> Vec<(&str, Cause)> {
    let details = report.details.comparison().unwrap().conversion.as_ref().unwrap();
    details.wrong.iter().map(|weight| (weight.name.as_str(), weight.cause)).collect()
}

pub fn weight(name: &str, shape: &[usize], seed: usize) -> Tensor {
    floats(name, shape, &values(shape.iter().product(), seed))
}

pub fn bytes(name: &str, dtype: Dtype, shape: &[usize], data: &[u8]) -> Tensor {
    Tensor { name: name.to_owned(), dtype, shape: shape.to_vec(), data: data.to_vec() }
}

/// An FP8 weight with its own scale, and one for its inputs.
pub fn fp8_module(module: &str, input_scale: f32) -> Vec<Tensor> {
    vec![
        bytes(&format!("{module}.weight"), Dtype::F8_E4M3, &[2, 2], &[0x38, 0x40, 0xb8, 0x44]),
        floats(&format!("{module}.weight_scale"), &[], &[0.5]),
        floats(&format!("{module}.input_scale"), &[], &[input_scale]),
    ]
}

/// A tensor all of whose bytes are `byte`.
pub fn filled(name: &str, dtype: Dtype, shape: &[usize], byte: u8) -> Tensor {
    bytes(name, dtype, shape, &vec![byte; shape.iter().product::<usize>() * dtype.bitsize() / 8])
}

/// A weight of 2 x 16, as ModelOpt stores it.
pub fn nvfp4_module(module: &str, global_scale: f32) -> Vec<Tensor> {
    vec![
        filled(&format!("{module}.weight"), Dtype::U8, &[2, 8], 0xc2),
        filled(&format!("{module}.weight_scale"), Dtype::F8_E4M3, &[2, 1], 0x38),
        floats(&format!("{module}.weight_scale_2"), &[], &[global_scale]),
    ]
}

pub fn safetensors_file(tensors: &[Tensor]) -> Vec<u8> {
    with_metadata(tensors, &[])
}

pub fn with_metadata(tensors: &[Tensor], metadata: &[(&str, &str)]) -> Vec<u8> {
    let view = |tensor: &'_ Tensor| (tensor.name.clone(), tensor.dtype, tensor.shape.clone());
    let views = tensors.iter().map(|tensor| {
        let (name, dtype, shape) = view(tensor);
        (name, safetensors::tensor::TensorView::new(dtype, shape, &tensor.data).unwrap())
    });
    let entries = metadata.iter().map(|&(key, text)| (key.to_owned(), text.to_owned()));
    safetensors::serialize(views, (!metadata.is_empty()).then(|| entries.collect())).unwrap()
}

pub fn npy_file(descr: &str, is_fortran: bool, shape: &[u64], data: &[u8]) -> Vec<u8> {
    let mut file = crate::container::npy_header(descr, shape);
    if is_fortran {
        let at = file.windows(5).position(|window| window == b"False").unwrap();
        file[at..at + 5].copy_from_slice(b"True ");
    }
    [&file[..], data].concat()
}

/// The start of a pickle in which no tensors can be listed, and then `content`.
pub fn pytorch_file(content: &str) -> Vec<u8> {
    [&[0x80, 2, 0x8a, 0x0a][..], content.as_bytes()].concat()
}

#[derive(Clone, Debug, Default)]
pub struct Files(pub BTreeMap<String, Vec<u8>>);

fn at(path: &str) -> Location {
    Location::Dropped(path.to_owned())
}

impl Files {
    pub fn with(mut self, path: &str, content: impl Into<Vec<u8>>) -> Self {
        self.0.insert(path.to_owned(), content.into());
        self
    }

    pub fn with_tensors(self, path: &str, tensors: &[Tensor]) -> Self {
        self.with(path, safetensors_file(tensors))
    }

    pub fn with_model(self, folder: &str, tensors: &[Tensor]) -> Self {
        self.with_tensors(&format!("{folder}/model.safetensors"), tensors)
    }

    /// A set of shards with its index.
    pub fn with_shards(mut self, folder: &str, shards: &[Vec<Tensor>]) -> Self {
        let mut weight_map = serde_json::Map::new();
        for (n, shard) in shards.iter().enumerate() {
            let name = format!("model-{:05}-of-{:05}.safetensors", n + 1, shards.len());
            weight_map.extend(shard.iter().map(|tensor| (tensor.name.clone(), json!(name))));
            self = self.with_tensors(&format!("{folder}/{name}"), shard);
        }
        self.with(&format!("{folder}/model.safetensors.index.json"), json!({ "weight_map": weight_map }).to_string())
    }

    pub fn names_in(&self, folder: &str) -> Vec<String> {
        self.0.keys().filter(|path| path.starts_with(&format!("{folder}/"))).cloned().collect()
    }

    /// A list of the files in `folder`, as a script would write it.
    pub fn manifest_of(&self, folder: &str) -> Value {
        let record = |path: &String| {
            let (name, content) = (&path[folder.len() + 1..], &self.0[path]);
            json!({ "path": name, "size": content.len(), "sha256": hex::encode(sha2::Sha256::digest(content)) })
        };
        json!({ "files": self.names_in(folder).iter().map(record).collect::<Vec<_>>() })
    }

    pub fn source(&self) -> Memory {
        self.0.clone().into_iter().collect()
    }

    pub fn open(&self, path: &str) -> Checkpoint {
        block_on(Checkpoint::open(
            &self.source(),
            &Input::At(at(path)),
            &PathMapping::default(),
            Scope::Training,
            |_, _, _| (),
        ))
        .unwrap()
    }

    pub fn peek(&self, path: &str) -> Verdict {
        PeekCheck::new(&self.open(path)).verdict
    }

    pub fn run(&self, task: Task) -> Report {
        block_on(check::run(&task, &InTurn(&self.source()))).unwrap()
    }

    pub fn scan(&self, path: &str) -> Report {
        self.run(Task::Scan(ScanRequest { source: Input::At(at(path)), placement: PathMapping::default() }))
    }

    pub fn verify(&self, path: &str, depth: Depth) -> Report {
        self.run(Task::Verify(VerifyRequest::new(Input::At(at(path)), PathMapping::default(), depth)))
    }

    /// Of the folders `a` and `b`.
    pub fn diff(&self, only_changed: &[&str]) -> Report {
        self.diff_requiring(only_changed, &[])
    }

    pub fn diff_requiring(&self, only_changed: &[&str], must_change: &[&str]) -> Report {
        self.run(Task::Diff(DiffRequest {
            base: Input::At(at("a")),
            other: at("b"),
            placement: PathMapping::default(),
            depth: DiffDepth::Full,
            only_changed: only_changed.iter().map(|&pattern| pattern.to_owned()).collect(),
            must_change: must_change.iter().map(|&pattern| pattern.to_owned()).collect(),
            pairing: PairingOptions::default(),
        }))
    }

    /// Of the source in `a` and the conversion in `b`.
    pub fn check_conversion(&self) -> Report {
        self.check_conversion_with(PairingOptions::default())
    }

    pub fn check_conversion_with(&self, pairing: PairingOptions) -> Report {
        let placement = PathMapping::default();
        self.run(Task::CheckConversion(ConversionRequest {
            source: at("a"),
            converted: at("b"),
            placement,
            pairing,
            calibrated: false,
        }))
    }

    /// Of the base in `a`, the merge in `b` and the adapter in `lora`.
    pub fn check_merge(&self) -> Report {
        let (placement, pairing) = Default::default();
        self.run(Task::CheckMerge(MergeRequest {
            strength: None,
            calibrated: false,
            base: at("a"),
            merged: at("b"),
            adapter: at("lora"),
            placement,
            pairing,
        }))
    }

    /// An adapter of rank one that adds one to every value of each of `modules`, whose weights are of `size`.
    pub fn with_adapter(self, modules: &[&str], [rows, columns]: [usize; 2]) -> Self {
        let factors = |module: &&str| {
            let name = |factor| format!("base_model.model.{module}.lora_{factor}.weight");
            [floats(&name("A"), &[1, columns], &vec![1.0; columns]), floats(&name("B"), &[rows, 1], &vec![1.0; rows])]
        };
        self.with_tensors("lora/adapter_model.safetensors", &modules.iter().flat_map(factors).collect::<Vec<_>>())
            .with("lora/adapter_config.json", r#"{"peft_type": "LORA", "r": 1, "lora_alpha": 1}"#)
    }
}

/// `tensor` as the adapter of [`Files::with_adapter`] should leave it.
pub fn plus_one(tensor: &Tensor) -> Tensor {
    let values: Vec<f32> = tensor.data.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes) + 1.0).collect();
    floats(&tensor.name, &tensor.shape, &values)
}

pub fn rows(report: &Report) -> &[Compared] {
    &report.details.comparison().unwrap().tensors
}

/// Assertions on a verdict, which can be chained.
pub trait Expect {
    fn is(&self, status: Status) -> &Self;
    fn finds(&self, severity: Severity, code: Code, words: &str) -> &Self;
    fn is_quiet(&self) -> &Self;
    fn covers(&self, words: &str) -> &Self;
}

impl Expect for Verdict {
    #[track_caller]
    fn is(&self, status: Status) -> &Self {
        assert_eq!(self.status(), status, "{self:#?}");
        // Both would mean that a check lost track of an item.
        let is_fallback = |finding: &crate::verdict::Finding| {
            finding.code == Code::Failed || finding.message.contains("no check reached")
        };
        assert!(!self.findings().iter().any(is_fallback), "{self:#?}");
        self
    }

    #[track_caller]
    fn finds(&self, severity: Severity, code: Code, words: &str) -> &Self {
        let mut findings = self.findings().iter();
        let is_found = findings.any(|own| (own.severity, own.code) == (severity, code) && own.message.contains(words));
        assert!(is_found, "no {severity} {code} with {words:?} in {:#?}", self.findings());
        self
    }

    /// It has no warning and no error.
    #[track_caller]
    fn is_quiet(&self) -> &Self {
        assert!(self.findings().iter().all(|finding| finding.severity == Severity::Note), "{:#?}", self.findings());
        self
    }

    #[track_caller]
    fn covers(&self, words: &str) -> &Self {
        assert_eq!(self.coverage().unwrap().to_string(), words);
        self
    }
}
