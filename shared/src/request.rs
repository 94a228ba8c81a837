//! What a job is asked to do.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::checkpoint::{Input, PathMapping};
use crate::source::Location;

/// How far files are checked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Depth {
    /// Presence, size, header and counts.
    Headers,
    /// Those, and the digest of every byte.
    #[default]
    Hash,
}

impl FromStr for Depth {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "headers" => Ok(Self::Headers),
            "hash" => Ok(Self::Hash),
            _ => Err("the depth is `headers` or `hash`".to_owned()),
        }
    }
}

impl fmt::Display for Depth {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// How much of the values is compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum DiffDepth {
    Headers,
    /// Can prove a difference, but never identity.
    Sample,
    #[default]
    Full,
}

impl fmt::Display for DiffDepth {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Headers => "headers only",
            Self::Sample => "values sampled",
            Self::Full => "values in full",
        })
    }
}

/// How to spread a job over a cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SlurmChoice {
    pub partition: Option<String>,
    pub account: Option<String>,
    pub time: Option<String>,
    /// Tasks in the job array; by default, one for every few gigabytes.
    pub tasks: Option<usize>,
}

/// What to verify.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct VerifyRequest {
    pub source: Input,
    #[serde(flatten)]
    pub placement: PathMapping,
    #[serde(default)]
    pub depth: Depth,
}

/// What to scan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ScanRequest {
    pub source: Input,
    #[serde(flatten)]
    pub placement: PathMapping,
}

/// What to take the fingerprint of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FingerprintRequest {
    pub source: Input,
    #[serde(flatten)]
    pub placement: PathMapping,
    /// For a receipt: the files of the folder to hash whole in the same pass, each with its rough size.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<(String, u64)>,
}

impl FingerprintRequest {
    pub fn new(source: Input, placement: PathMapping) -> Self {
        Self { source, placement, files: Vec::new() }
    }
}

/// What the user asks of the pairing of two checkpoints' weights.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PairingOptions {
    /// Patterns for weights that are left out, on either side.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignore: Vec<String>,
    /// Text in the base's names, and what the other side has in its place.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rename: Vec<(String, String)>,
    /// The part of a training checkpoint to compare, such as `ema`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub part: Option<String>,
}

impl PairingOptions {
    /// Reads `OLD=NEW`.
    pub fn parse_rename(text: &str) -> Result<(String, String), String> {
        match text.split_once('=') {
            Some((old, new)) => Ok((old.trim().to_owned(), new.trim().to_owned())),
            None => Err(format!("{text:?} is not of the form OLD=NEW")),
        }
    }
}

/// What to compare.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DiffRequest {
    pub base: Location,
    pub other: Location,
    /// Its root is the base's; its maps hold for both sides.
    #[serde(flatten)]
    pub placement: PathMapping,
    #[serde(default)]
    pub depth: DiffDepth,
    /// Patterns for the only weights that may differ.
    #[serde(default)]
    pub only_changed: Vec<String>,
}

/// Which merge to check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MergeRequest {
    pub base: Location,
    pub merged: Location,
    pub adapter: Location,
    /// Its root is the base's; its maps hold for both sides.
    #[serde(flatten)]
    pub placement: PathMapping,
}

/// Which conversion to check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ConversionRequest {
    pub source: Location,
    pub converted: Location,
    /// Its root is the source's; its maps hold for both sides.
    #[serde(flatten)]
    pub placement: PathMapping,
}

impl ConversionRequest {
    pub fn new(source: Location, converted: Location, placement: PathMapping) -> Self {
        Self { source, converted, placement }
    }
}

/// A request about two checkpoints, with how to pair their weights.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Paired<R> {
    #[serde(flatten)]
    pub request: R,
    #[serde(flatten)]
    pub pairing: PairingOptions,
}

impl<R> From<R> for Paired<R> {
    fn from(request: R) -> Self {
        Self { request, pairing: PairingOptions::default() }
    }
}

/// A kind of job, named as the command that does it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum JobKind {
    Verify,
    Scan,
    Diff,
    CheckMerge,
    CheckConversion,
    Fingerprint,
}

impl fmt::Display for JobKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// What a job is to find out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum JobTask {
    Verify(VerifyRequest),
    Scan(ScanRequest),
    Diff(Paired<DiffRequest>),
    CheckMerge(Paired<MergeRequest>),
    CheckConversion(Paired<ConversionRequest>),
    Fingerprint(FingerprintRequest),
}

/// A task, and how to go about it. Job state holds this, so fields may be added but not changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct JobOrder {
    #[serde(flatten)]
    pub task: JobTask,
    /// Take results from earlier jobs for files that have not changed.
    #[serde(default)]
    pub reuse: bool,
    #[serde(default)]
    pub slurm: Option<SlurmChoice>,
}

impl JobOrder {
    pub fn new(task: JobTask, reuse: bool, slurm: Option<SlurmChoice>) -> Self {
        Self { task, reuse, slurm }
    }
}

impl JobTask {
    pub fn kind(&self) -> JobKind {
        match self {
            Self::Verify(_) => JobKind::Verify,
            Self::Scan(_) => JobKind::Scan,
            Self::Diff(_) => JobKind::Diff,
            Self::CheckMerge(_) => JobKind::CheckMerge,
            Self::CheckConversion(_) => JobKind::CheckConversion,
            Self::Fingerprint(_) => JobKind::Fingerprint,
        }
    }

    /// What it is about.
    pub fn name(&self) -> String {
        match self {
            Self::Verify(VerifyRequest { source, .. })
            | Self::Scan(ScanRequest { source, .. })
            | Self::Fingerprint(FingerprintRequest { source, .. }) => source.name(),
            Self::Diff(Paired { request, .. }) => format!("{} → {}", request.base, request.other),
            Self::CheckMerge(Paired { request, .. }) => format!("{} → {}", request.base, request.merged),
            Self::CheckConversion(Paired { request, .. }) => format!("{} → {}", request.source, request.converted),
        }
    }

    /// Every place that it names.
    pub fn places(&mut self) -> Vec<&mut Location> {
        match self {
            Self::Verify(VerifyRequest { source, placement, .. })
            | Self::Scan(ScanRequest { source, placement })
            | Self::Fingerprint(FingerprintRequest { source, placement, .. }) => {
                source.at_mut().into_iter().chain(placement.places()).collect()
            }
            Self::Diff(Paired { request, .. }) => {
                [&mut request.base, &mut request.other].into_iter().chain(request.placement.places()).collect()
            }
            Self::CheckMerge(Paired { request, .. }) => {
                let named = [&mut request.base, &mut request.merged, &mut request.adapter];
                named.into_iter().chain(request.placement.places()).collect()
            }
            Self::CheckConversion(Paired { request, .. }) => {
                [&mut request.source, &mut request.converted].into_iter().chain(request.placement.places()).collect()
            }
        }
    }
}
