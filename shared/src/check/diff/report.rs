//! The report of `diff` and of `check-merge`.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::family::{self, Map};
use crate::finding::{Finding, Status};
use crate::human;
use crate::table::{Cell, Table, Tone};
use crate::values::Difference;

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

impl fmt::Display for Extent {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Headers => "headers only",
            Self::Sample => "values sampled",
            Self::Full => "values in full",
        })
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
    pub name: String,
    pub format: String,
    pub shape: Vec<u64>,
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
    pub name: String,
    pub change: Change,
    /// Whether that is as it should be.
    pub tone: Tone,
    pub base: Option<Form>,
    pub other: Option<Form>,
    #[serde(flatten)]
    pub metrics: Option<Metrics>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remark: Option<String>,
}

impl Compared {
    /// The two formats, if they differ.
    pub fn format_change(&self) -> Option<(&str, &str)> {
        Some((self.base.as_ref()?.format.as_str(), self.other.as_ref()?.format.as_str()))
            .filter(|(base, other)| base != other)
    }

    fn formats(&self) -> Cell {
        match self.format_change() {
            Some((base, other)) => Cell::Text(format!("{base} → {other}")),
            None => self.base.as_ref().or(self.other.as_ref()).map(|form| Cell::of_text(&form.format)).into(),
        }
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
    pub(super) fn of<'a>(tensors: impl IntoIterator<Item = &'a Compared>) -> Self {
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
    fn listed(self) -> impl Iterator<Item = (usize, Change)> {
        let counts = [self.changed, self.removed, self.added, self.not_checked, self.identical];
        counts
            .into_iter()
            .zip([Change::Changed, Change::Removed, Change::Added, Change::NotChecked, Change::Identical])
            .filter(|(count, _)| *count > 0)
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(
            &self
                .listed()
                .map(|(count, change)| format!("{} {change}", human::number(count as u64)))
                .collect::<Vec<_>>()
                .join(", "),
        )
    }
}

/// The sizes of the two sides' files, and the causes of their difference, which add up to it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sizes {
    pub base: u64,
    pub other: u64,
    pub causes: Vec<(String, i64)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DiffReport {
    pub status: Status,
    /// The verdict in a sentence.
    pub summary: String,
    pub findings: Vec<Finding>,
    pub base: String,
    pub other: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub adapter: Option<String>,
    pub depth: Extent,
    pub checked_at: String,
    pub version: String,
    pub counts: Counts,
    /// `None` if a file's size is unknown, or a shard is absent or damaged.
    pub sizes: Option<Sizes>,
    pub tensors: Vec<Compared>,
}

impl DiffReport {
    pub fn table(&self) -> Table {
        let rows = self.tensors.iter().map(|tensor| {
            let of = |metric: fn(Metrics) -> Option<Cell>| tensor.metrics.and_then(metric).into();
            [
                Cell::of_name(&tensor.name),
                Cell::Verdict(tensor.tone, tensor.change.to_string()),
                tensor.formats(),
                of(|metrics| Some(Cell::Share(metrics.changed_share))),
                of(|metrics| metrics.max_abs.map(Cell::Real)),
                of(|metrics| metrics.relative_l2.map(Cell::Real)),
                of(|metrics| metrics.cosine.map(Cell::Cosine)),
                tensor.remark.as_ref().map(Cell::of_text).into(),
            ]
        });
        Table::new(["tensor", "result", "format", "changed", "largest", "relative L2", "cosine", "remark"], rows)
    }

    pub fn family_table(&self) -> Table {
        let rows = family::by_family(&self.tensors, |tensor| &tensor.name).into_iter().map(|(family, members)| {
            let counts = Counts::of(members.iter().copied());
            let shares =
                counts.listed().filter(|&(count, change)| change != Change::Identical || count == members.len());
            let result: Vec<String> =
                shares.map(|(count, change)| format!("{count} of {} {change}", members.len())).collect();
            let worst = members
                .iter()
                .max_by_key(|tensor| (tensor.tone, tensor.format_change().is_some()))
                .expect("a family has a member");
            let metrics =
                || members.iter().filter(|tensor| tensor.change == Change::Changed).filter_map(|tensor| tensor.metrics);
            [
                Cell::Name(family),
                Cell::Verdict(worst.tone, result.join(", ")),
                worst.formats(),
                metrics().filter_map(|metrics| metrics.max_abs).reduce(f64::max).map(Cell::Real).into(),
                metrics().filter_map(|metrics| metrics.relative_l2).reduce(f64::max).map(Cell::Real).into(),
                metrics().filter_map(|metrics| metrics.cosine).reduce(f64::min).map(Cell::Cosine).into(),
            ]
        });
        Table::new(["family", "result", "format", "largest", "worst relative L2", "worst cosine"], rows)
    }

    /// Of each tensor's relative error.
    pub fn map(&self) -> Map {
        let amount = |tensor: &Compared| tensor.metrics.and_then(|metrics| metrics.relative_l2).unwrap_or(0.0);
        Map::new(self.tensors.iter().map(|tensor| (tensor.name.as_str(), tensor.tone, amount(tensor))))
    }
}
