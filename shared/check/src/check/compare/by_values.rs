//! Finds the source of each weight of an ONNX graph that no name leads to, by its shape and a corner of its values.
//!
//! This only proposes a pair. The comparison of all values then proves it.

use crate::container::Holds;
use crate::human;
use crate::ids::Side;
use crate::model::{Checkpoint, TensorRef};
use crate::pairing::{self, Pair, Pairing};
use crate::quant::{Fetcher, Window};
use crate::request::PairingOptions;
use crate::source::Source;
use crate::verdict::{Code, Finding};

const CORNER: u64 = 16;

/// The relative distance up to which two corners may be of one weight. Four bits give 0.1, and unrelated values 1.4.
const FURTHEST: f32 = 0.4;

/// Each weight takes a read, and is held against all of the other side.
const MOST_WEIGHTS: usize = 2000;

struct Corner {
    index: usize,
    shape: Vec<u64>,
    values: Vec<f32>,
    /// The same with rows for columns.
    turned: Vec<f32>,
}

/// Gives such weights of `other` their names and their order in `base`.
pub async fn name_graph_weights(
    source: &dyn Source,
    base: &Checkpoint,
    other: &mut Checkpoint,
    options: &PairingOptions,
) -> Option<Finding> {
    other.weights.all.first().filter(|first| first.holds == Holds::Graph)?;
    let pairing = Pairing::new([base, other], options, pairing::RULES);
    let (sources, unnamed) =
        (corners(source, &pairing, Side::Base).await, corners(source, &pairing, Side::Other).await);

    let mut candidates = Vec::new();
    for (own, original) in unnamed.iter().flat_map(|own| sources.iter().map(move |original| (own, original))) {
        if own.shape == original.shape {
            candidates.push((distance(&original.values, &own.values), own.index, original.index, false));
        }
        if own.shape.len() == 2 && own.shape.iter().rev().eq(&original.shape) {
            candidates.push((distance(&original.values, &own.turned), own.index, original.index, true));
        }
    }
    candidates.retain(|(distance, ..)| *distance <= FURTHEST);
    candidates.sort_by(|a, b| a.0.total_cmp(&b.0));

    let (mut named, mut taken) = (foldhash::HashSet::default(), foldhash::HashSet::default());
    for (_, own, original, is_transposed) in candidates {
        if !named.contains(&own) && taken.insert(original) {
            named.insert(own);
            let model = other.tensor(Side::Other, own).model();
            let name = format!("{}{}", other.weights.models[model].0, base.weights.all[original].name);
            other.weights.all[own].adopt(&name, is_transposed);
        }
    }
    let message = format!(
        "{} of the graph had no name to go by, and were paired by their values; a swap among those would not show",
        human::count(named.len(), "weight")
    );
    (!named.is_empty()).then(|| Finding::note(Code::Renamed, message))
}

/// Of the weights of `side` that no rule pairs.
async fn corners(source: &dyn Source, pairing: &Pairing<'_>, side: Side) -> Vec<Corner> {
    let fetcher = &mut Fetcher::new(source);
    let mut corners = Vec::new();
    for pair in &pairing.pairs {
        if let Pair::Lone(tensor) = pair
            && tensor.id.side == side
            && corners.len() < MOST_WEIGHTS
        {
            corners.extend(corner(fetcher, *tensor).await);
        }
    }
    corners
}

async fn corner(fetcher: &mut Fetcher<'_>, tensor: TensorRef<'_>) -> Option<Corner> {
    let view = tensor.values().ok().filter(|view| view.whole().elements() > 1)?;
    let [rows, columns] = [view.whole().height(), view.whole().width()].map(|size| size.min(CORNER));
    let values = view.read(fetcher, &Window::whole([rows, columns])).await.ok()?;
    let turned = (0..rows * columns).map(|n| values[(n % rows * columns + n / rows) as usize]).collect();
    Some(Corner { index: tensor.id.index, shape: tensor.shape.to_vec(), values, turned })
}

fn distance(original: &[f32], own: &[f32]) -> f32 {
    let gaps: f32 = original.iter().zip(own).map(|(a, b)| (a - b) * (a - b)).sum();
    let squares: f32 = original.iter().map(|value| value * value).sum();
    (gaps / squares.max(f32::MIN_POSITIVE)).sqrt()
}
