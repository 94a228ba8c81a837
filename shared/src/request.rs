//! What a job is asked to do.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::checkpoint::{Input, Placement};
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
pub enum Extent {
    Headers,
    /// Can prove a difference, but never identity.
    Sample,
    #[default]
    Full,
}

/// How much of the values a comparison reads.
pub type DiffDepth = Extent;

impl fmt::Display for Extent {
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
    pub placement: Placement,
    #[serde(default)]
    pub depth: Depth,
}

/// What to scan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ScanRequest {
    pub source: Input,
    #[serde(flatten)]
    pub placement: Placement,
}

/// What to compare.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DiffRequest {
    pub base: Location,
    pub other: Location,
    /// Its root is the base's; its maps hold for both sides.
    #[serde(flatten)]
    pub placement: Placement,
    #[serde(default)]
    pub depth: Extent,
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
    pub placement: Placement,
}

/// A kind of job, named as the command that does it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum JobKind {
    Verify,
    Scan,
    Diff,
    CheckMerge,
}

impl fmt::Display for JobKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// What a job is to find out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum JobTask {
    Verify(VerifyRequest),
    Scan(ScanRequest),
    Diff(DiffRequest),
    CheckMerge(MergeRequest),
}

/// A task, and how to go about it. Job state holds this, so fields may be added but not changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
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
        }
    }

    /// What it is about.
    pub fn name(&self) -> String {
        match self {
            Self::Verify(VerifyRequest { source, .. }) | Self::Scan(ScanRequest { source, .. }) => source.name(),
            Self::Diff(DiffRequest { base, other, .. })
            | Self::CheckMerge(MergeRequest { base, merged: other, .. }) => format!("{base} → {other}"),
        }
    }

    /// Every place that it names.
    pub fn places(&mut self) -> Vec<&mut Location> {
        match self {
            Self::Verify(VerifyRequest { source, placement, .. }) | Self::Scan(ScanRequest { source, placement }) => {
                source.at_mut().into_iter().chain(placement.places()).collect()
            }
            Self::Diff(DiffRequest { base, other, placement, .. }) => {
                [base, other].into_iter().chain(placement.places()).collect()
            }
            Self::CheckMerge(MergeRequest { base, merged, adapter, placement }) => {
                [base, merged, adapter].into_iter().chain(placement.places()).collect()
            }
        }
    }
}
