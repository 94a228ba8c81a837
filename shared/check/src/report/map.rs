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

/// Layers across and families down. A cell shows the worst of its tensors, such as its experts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Map {
    /// `None` is for tensors outside the layers.
    pub layers: BTreeSet<Option<u64>>,
    pub families: IndexMap<String, BTreeMap<Option<u64>, Spot>>,
}

impl Map {
    pub fn new<'a>(tensors: impl IntoIterator<Item = (&'a str, Tone, f64)>) -> Self {
        let mut map = Self::default();
        for (row, (name, tone, amount)) in tensors.into_iter().enumerate() {
            let (layer, spot) = (layer(name), Spot { row, tone, amount });
            map.layers.insert(layer);
            let worst = map.families.entry(family(name)).or_default().entry(layer).or_insert(spot.clone());
            if (tone, amount) > (worst.tone, worst.amount) {
                *worst = spot;
            }
        }
        map
    }
}
