//! A report's tensors by layer and family.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;

use crate::name::family::{family, layer};
use crate::table::Tone;

/// One tensor on a [`Map`].
#[derive(Clone, Debug, PartialEq)]
pub struct Spot {
    /// Its row in the report.
    pub row: usize,
    pub tone: Tone,
    /// How much there is of what the map shows.
    pub amount: f64,
}

/// Layers across and families down, or for a run its steps across. A cell shows the worst of its tensors, such as its experts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Map {
    /// `None` is for tensors outside the layers.
    pub columns: BTreeSet<Option<u64>>,
    pub lines: IndexMap<String, BTreeMap<Option<u64>, Spot>>,
}

impl Map {
    pub fn new<'a>(tensors: impl IntoIterator<Item = (&'a str, Tone, f64)>) -> Self {
        let mut map = Self::default();
        for (row, (name, tone, amount)) in tensors.into_iter().enumerate() {
            map.add(family(name), layer(name), Spot { row, tone, amount });
        }
        map
    }

    pub fn add(&mut self, line: String, column: Option<u64>, spot: Spot) {
        self.columns.insert(column);
        let worst = self.lines.entry(line).or_default().entry(column).or_insert(spot.clone());
        if (spot.tone, spot.amount) > (worst.tone, worst.amount) {
            *worst = spot;
        }
    }
}
