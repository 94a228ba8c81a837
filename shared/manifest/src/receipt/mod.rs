//! What is left of a model once its files are gone: a digest of each tensor, and one fingerprint of them all.
//!
//! A receipt is a manifest that has these beside the digests of its files. `docs/fingerprints.md` has the definitions.

mod canonical;
mod tables;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A tensor as it is stored. The chunks of a distributed checkpoint count as the tensor that they make up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TensorDigest {
    pub name: String,
    /// As safetensors spells it, or else as its own format does.
    pub dtype: String,
    pub shape: Vec<u64>,
    /// The SHA-256 of its elements in C order, little-endian. `None` if they could not be read.
    pub digest: Option<String>,
    /// Those that hold it.
    pub files: Vec<String>,
}

/// A weight that is stored as several tensors, such as codes and their scales.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ComposedWeight {
    pub name: String,
    pub format: String,
    pub shape: Vec<u64>,
    pub stored: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ModelDigests {
    /// That of its index, or of its only file.
    pub name: String,
    /// What reports put before its tensors' names, to tell them from those of other models. No digest covers it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub prefix: String,
    /// `None` unless all of the model was read.
    pub fingerprint: Option<String>,
    /// Its files are GGUF, whatever they are called. Receipts of the first release do not say.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub gguf: bool,
    /// By name.
    pub tensors: Vec<TensorDigest>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub weights: Vec<ComposedWeight>,
}

impl ModelDigests {
    /// The fingerprint that follows from its tensors. `None` if one has no digest, or two have one name.
    pub fn compute_fingerprint(&self) -> Option<String> {
        canonical::fingerprint(&self.tensors)
    }

    /// What reports call one of its tensors.
    pub fn full_name(&self, tensor: &TensorDigest) -> String {
        format!("{}{}", self.prefix, tensor.name)
    }

    pub fn is_gguf(&self) -> bool {
        self.gguf || self.tensors.iter().flat_map(|tensor| &tensor.files).any(|file| file.ends_with(".gguf"))
    }

    /// Those that hold its tensors, each once.
    pub fn files(&self) -> Vec<&str> {
        let mut files: Vec<&str> = self.tensors.iter().flat_map(|tensor| &tensor.files).map(String::as_str).collect();
        files.sort();
        files.dedup();
        files
    }
}

/// The digests of all tensors in a source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Receipt {
    /// That of its model. `None` if it has several models that differ, or one that was not read whole.
    #[serde(default)]
    pub fingerprint: Option<String>,
    pub models: Vec<ModelDigests>,
    /// The files that may hold further weights, in a format whose tensors are not read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unread: Vec<String>,
}

impl Receipt {
    /// The same, but the models that are `unwanted` count only by the digests of their whole files.
    pub fn leaving_unread(self, unwanted: impl Fn(&ModelDigests) -> bool) -> Self {
        if !self.models.iter().any(&unwanted) {
            return self;
        }
        let (dropped, kept): (Vec<_>, Vec<_>) = self.models.into_iter().partition(unwanted);
        let files = dropped.iter().flat_map(ModelDigests::files).map(str::to_owned);
        Self::new(kept, self.unread.into_iter().chain(files).collect())
    }
    /// Its fields in a manifest.
    pub(crate) const FIELDS: [&str; 3] = ["fingerprint", "models", "unread"];

    pub fn new(models: Vec<ModelDigests>, unread: Vec<String>) -> Self {
        let first = models.first().and_then(|model| model.fingerprint.clone());
        let is_common = |_: &String| models.iter().all(|model| model.fingerprint == models[0].fingerprint);
        Self { fingerprint: first.filter(is_common), models, unread }
    }

    /// Model by model.
    pub fn tensors(&self) -> impl Iterator<Item = (&ModelDigests, &TensorDigest)> {
        self.models.iter().flat_map(|model| model.tensors.iter().map(move |tensor| (model, tensor)))
    }

    /// Why it cannot be trusted, if its fingerprints do not follow from its tensors.
    pub(crate) fn contradiction(&self) -> Option<String> {
        let is_wrong =
            |model: &&ModelDigests| model.fingerprint.is_none() || model.fingerprint != model.compute_fingerprint();
        if let Some(model) = self.models.iter().find(is_wrong) {
            return Some(format!("the fingerprint of {} does not follow from the tensors that it lists", model.name));
        }
        let is_of_all =
            |fingerprint: &String| self.models.iter().all(|it| it.fingerprint.as_ref() == Some(fingerprint));
        let is_right = !self.models.is_empty() && self.fingerprint.as_ref().is_none_or(is_of_all);
        (!is_right).then(|| "its fingerprint is not that of the models that it lists".to_owned())
    }
}
