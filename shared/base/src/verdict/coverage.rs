//! What a check covered, and to what depth.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Status;
use crate::human;

/// How far a check looked into what it covered, shallowest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum CheckDepth {
    Nothing,
    Manifest,
    Headers,
    SampledValues,
    Bytes,
    Digests,
    Values,
}

impl fmt::Display for CheckDepth {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Nothing => "nothing was read",
            Self::Manifest => "the manifest alone",
            Self::Headers => "headers only",
            Self::SampledValues => "values sampled",
            Self::Bytes => "bytes compared",
            Self::Digests => "content hashed",
            Self::Values => "values in full",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ItemKind {
    Tensor,
    File,
    Claim,
}

impl ItemKind {
    pub(super) fn noun(self) -> &'static str {
        match self {
            Self::Tensor => "weight",
            Self::File => "file",
            Self::Claim => "claim",
        }
    }
}

/// How the items of one kind ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Tally {
    pub passed: u64,
    pub failed: u64,
    pub not_checked: u64,
    /// Out of scope for a stated reason, which does not stand in the way of a pass.
    pub excluded: u64,
}

impl Tally {
    pub fn checked(&self) -> u64 {
        self.passed.saturating_add(self.failed)
    }

    pub fn in_scope(&self) -> u64 {
        self.checked().saturating_add(self.not_checked)
    }

    /// `1 of 3 files, 2 not checked`; `None` if there are no such items.
    fn describe(&self, kind: ItemKind) -> Option<String> {
        if self.in_scope() == 0 {
            return (self.excluded > 0).then(|| format!("{} excluded", human::count(self.excluded, kind.noun())));
        }
        let mut words = format!("{} of {}", human::number(self.checked()), human::count(self.in_scope(), kind.noun()));
        if self.not_checked > 0 {
            words += &format!(", {} not checked", human::number(self.not_checked));
        }
        if self.excluded > 0 {
            words += &format!(", {} more excluded", human::number(self.excluded));
        }
        Some(words)
    }
}

/// Items of one kind that were skipped for one reason.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Skipped {
    pub kind: ItemKind,
    pub reason: String,
    pub count: u64,
    /// The first few files or weights.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Coverage {
    pub depth: CheckDepth,
    /// Logical weights. Those that a comparison pairs count once.
    pub tensors: Tally,
    pub files: Tally,
    pub claims: Tally,
    /// The first reasons for which items were not checked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_checked: Vec<Skipped>,
    /// The first reasons for which items were excluded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub excluded: Vec<Skipped>,
}

impl Coverage {
    pub(super) fn nothing() -> Self {
        Self {
            depth: CheckDepth::Nothing,
            tensors: Tally::default(),
            files: Tally::default(),
            claims: Tally::default(),
            not_checked: Vec::new(),
            excluded: Vec::new(),
        }
    }

    /// Takes over what another check covered of the weights in the same files.
    pub(super) fn add_weights(&mut self, other: Self) {
        self.depth = self.depth.max(other.depth);
        self.tensors = other.tensors;
        let is_of_weights = |skipped: &Skipped| skipped.kind == ItemKind::Tensor;
        self.not_checked.extend(other.not_checked.into_iter().filter(is_of_weights));
        self.excluded.extend(other.excluded.into_iter().filter(is_of_weights));
    }

    pub(super) fn tally_mut(&mut self, kind: ItemKind) -> &mut Tally {
        match kind {
            ItemKind::Tensor => &mut self.tensors,
            ItemKind::File => &mut self.files,
            ItemKind::Claim => &mut self.claims,
        }
    }

    fn tallies(&self) -> [(ItemKind, Tally); 3] {
        [(ItemKind::Tensor, self.tensors), (ItemKind::File, self.files), (ItemKind::Claim, self.claims)]
    }

    /// Passed only if something passed, and nothing failed or was left unchecked.
    pub(super) fn status(&self) -> Status {
        let any = |count: fn(&Tally) -> u64| self.tallies().iter().any(|(_, tally)| count(tally) > 0);
        if any(|tally| tally.failed) {
            Status::Failed
        } else if any(|tally| tally.not_checked) || !any(|tally| tally.passed) {
            Status::Incomplete
        } else {
            Status::Passed
        }
    }
}

/// `291 of 291 weights; 1 of 3 files, 2 not checked; values in full`.
impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for words in self.tallies().iter().filter_map(|(kind, tally)| tally.describe(*kind)) {
            write!(f, "{words}; ")?;
        }
        self.depth.fmt(f)
    }
}
