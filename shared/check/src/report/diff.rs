//! What a comparison found, weight by weight.

use std::fmt;
use std::sync::Arc;

use arcstr::ArcStr;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ConversionDetails, DeltaSurvival, Proof, ProofCounts};
use crate::human;
use crate::quant::Window;
use crate::request::DiffDepth;
use crate::table::Tone;
use crate::values::Difference;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DiffDetails {
    /// The verdict in a sentence.
    pub summary: String,
    pub base: String,
    pub other: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub adapter: Option<String>,
    /// The depth that was asked for. The verdict's coverage has the one that was reached.
    pub depth: DiffDepth,
    pub counts: Counts,
    /// `None` if a file's size is unknown, or a shard is absent or damaged.
    pub sizes: Option<Sizes>,
    pub tensors: Vec<Compared>,
    /// Whether it only lists how two checkpoints differ, with no rule for what may. Versions 1 and 2 do not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub is_plain_diff: Option<bool>,
    /// For a conversion or a merge: what was proved of the weights that are right.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proof: Option<ProofCounts>,
    /// For a quantized merge.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delta: Option<DeltaSurvival>,
    /// For a plain diff: the relative L2 distance of all changed weights together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub distance: Option<f64>,
    #[serde(flatten)]
    pub conversion: Option<ConversionDetails>,
}

impl DiffDetails {
    /// Whether a rule says what each weight should be, so that a row is right or wrong.
    pub fn is_judged(&self) -> bool {
        self.is_plain_diff == Some(false) || self.conversion.is_some() || self.adapter.is_some()
    }

    /// Makes it a list of what changed. A weight that is lost, reshaped or no longer finite still stands out.
    pub(crate) fn into_plain(mut self) -> Self {
        for tensor in self.tensors.iter_mut().filter(|tensor| tensor.tone == Tone::Bad) {
            let is_reshaped = tensor.base.as_ref().zip(tensor.other.as_ref()).is_some_and(|(a, b)| a.shape != b.shape);
            let is_finite = tensor.metrics.is_none_or(|metrics| metrics.max_abs.is_some());
            if tensor.change != Change::Removed && is_finite && !is_reshaped {
                tensor.tone = Tone::Neutral;
            }
        }
        Self { is_plain_diff: Some(true), ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Change {
    Identical,
    Changed,
    Added,
    Removed,
    NotChecked,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if *self == Self::NotChecked { f.write_str("not checked") } else { self.serialize(f) }
    }
}

/// A weight as one side has it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Form {
    #[schemars(with = "String")]
    pub name: ArcStr,
    #[schemars(with = "String")]
    pub format: ArcStr,
    pub shape: Arc<[u64]>,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Metrics {
    pub compared: u64,
    pub changed_share: f64,
    /// These three are `None` if a value changed to or from NaN or an infinity.
    pub max_abs: Option<f64>,
    pub relative_l2: Option<f64>,
    pub cosine: Option<f64>,
}

impl From<&Difference> for Metrics {
    fn from(difference: &Difference) -> Self {
        let if_finite = |measure: Option<f64>| measure.filter(|_| difference.non_finite == 0);
        Self {
            compared: difference.elements,
            changed_share: difference.changed as f64 / difference.elements.max(1) as f64,
            max_abs: if_finite(Some(difference.largest)),
            relative_l2: if_finite(difference.relative_error()),
            cosine: if_finite(difference.cosine()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Compared {
    #[schemars(with = "String")]
    pub name: ArcStr,
    pub change: Change,
    /// Whether that is as it should be.
    pub tone: Tone,
    pub base: Option<Form>,
    pub other: Option<Form>,
    #[serde(flatten)]
    pub metrics: Option<Metrics>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remark: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proof: Option<Proof>,
    /// Where it is wrong, if the rest of it is right. Rows and columns count as in the picture of its difference.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub damage: Option<Box<Window>>,
}

impl Compared {
    /// Whether it is as a rule says that it should be.
    pub fn judgement(&self) -> (Tone, &'static str) {
        match (self.tone, self.change) {
            (Tone::Bad, _) => (Tone::Bad, "wrong"),
            (_, Change::NotChecked) => (Tone::Doubtful, "not checked"),
            (Tone::Doubtful, _) => (Tone::Doubtful, "doubtful"),
            (Tone::Good | Tone::Neutral, _) => (Tone::Good, "right"),
        }
    }

    /// What was proved of it, or else how it changed.
    pub fn how(&self) -> String {
        self.proof.map_or_else(|| self.change.to_string(), |proof| proof.to_string())
    }

    /// The two formats, if they differ.
    pub fn format_change(&self) -> Option<(&str, &str)> {
        Some((self.base.as_ref()?.format.as_str(), self.other.as_ref()?.format.as_str()))
            .filter(|(base, other)| base != other)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Counts {
    pub identical: usize,
    pub changed: usize,
    pub added: usize,
    pub removed: usize,
    pub not_checked: usize,
}

impl Counts {
    pub(crate) fn of<'a>(tensors: impl IntoIterator<Item = &'a Compared>) -> Self {
        let mut counts = Self::default();
        for tensor in tensors {
            *match tensor.change {
                Change::Identical => &mut counts.identical,
                Change::Changed => &mut counts.changed,
                Change::Added => &mut counts.added,
                Change::Removed => &mut counts.removed,
                Change::NotChecked => &mut counts.not_checked,
            } += 1;
        }
        counts
    }

    /// Those that are not zero, the most telling first.
    pub(crate) fn listed(self) -> impl Iterator<Item = (usize, Change)> {
        let all = [
            (self.changed, Change::Changed),
            (self.removed, Change::Removed),
            (self.added, Change::Added),
            (self.not_checked, Change::NotChecked),
            (self.identical, Change::Identical),
        ];
        all.into_iter().filter(|(count, _)| *count > 0)
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let words = |(count, change)| format!("{} {change}", human::number(count as u64));
        let parts: Vec<String> = self.listed().map(words).collect();
        f.write_str(&parts.join(", "))
    }
}

/// The sizes of the two sides' files, and the causes of their difference, which add up to it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sizes {
    pub base: u64,
    pub other: u64,
    pub causes: Vec<(String, i64)>,
}
