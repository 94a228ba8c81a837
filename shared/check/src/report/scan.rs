//! What `scan` found, weight by weight.

use std::sync::Arc;

use arcstr::ArcStr;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Outcome, Run};
use crate::human;

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct ScanDetails {
    pub source: String,
    #[serde(flatten)]
    pub weights: ScannedWeights,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ScannedWeights {
    pub device: String,
    /// Values that were read.
    pub values: u64,
    pub tensors: Vec<Scanned>,
    /// If the source is a folder of checkpoints.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<Run>,
}

impl ScannedWeights {
    pub(super) fn summary(&self) -> String {
        if self.tensors.is_empty() {
            return "No tensor was scanned.".to_owned();
        }
        let tensors = human::count(self.tensors.len(), "tensor");
        let outcomes = Outcome::tally(self.tensors.iter().map(|tensor| tensor.status));
        format!("Of {tensors}: {outcomes} ({} read on {}).", human::count(self.values, "value"), self.device)
    }
}

/// The extremes and moments are those of the finite values, and null if there are none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Scanned {
    #[schemars(with = "String")]
    pub name: ArcStr,
    #[schemars(with = "String")]
    pub format: ArcStr,
    pub shape: Arc<[u64]>,
    pub status: Outcome,
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub mean: Option<f64>,
    pub std: Option<f64>,
    pub zeros: Option<u64>,
    pub nan: Option<u64>,
    pub inf: Option<u64>,
    /// In a run: the relative change of a sample of its values since the checkpoint before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moved: Option<f64>,
    /// The gravest thing found.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remark: Option<String>,
}
