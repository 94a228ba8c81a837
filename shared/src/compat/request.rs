//! The predecessors of [`JobKind`], [`JobTask`] and [`crate::api::JobOrder`].

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::request::{DiffRequest, JobKind, JobTask, MergeRequest, ScanRequest, SlurmChoice, VerifyRequest};
use crate::source::Location;

/// A kind of job, named as the command that does it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Verify,
    Scan,
    Diff,
    CheckMerge,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// What a job is to find out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Task {
    Verify(VerifyRequest),
    Scan(ScanRequest),
    Diff(DiffRequest),
    CheckMerge(MergeRequest),
}

/// A task, and how to go about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Request {
    #[serde(flatten)]
    pub task: Task,
    /// Take results from earlier jobs for files that have not changed.
    #[serde(default)]
    pub reuse: bool,
    #[serde(default)]
    pub slurm: Option<SlurmChoice>,
}

impl From<Kind> for JobKind {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Verify => Self::Verify,
            Kind::Scan => Self::Scan,
            Kind::Diff => Self::Diff,
            Kind::CheckMerge => Self::CheckMerge,
        }
    }
}

impl From<Task> for JobTask {
    fn from(task: Task) -> Self {
        match task {
            Task::Verify(request) => Self::Verify(request),
            Task::Scan(request) => Self::Scan(request),
            Task::Diff(request) => Self::Diff(request.into()),
            Task::CheckMerge(request) => Self::CheckMerge(request.into()),
        }
    }
}

impl Task {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Verify(_) => Kind::Verify,
            Self::Scan(_) => Kind::Scan,
            Self::Diff(_) => Kind::Diff,
            Self::CheckMerge(_) => Kind::CheckMerge,
        }
    }

    /// What it is about.
    pub fn name(&self) -> String {
        JobTask::from(self.clone()).name()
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
