//! The part of a view that one stored matrix holds, and where in that matrix each element is.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Arithmetic;
use super::encoding::Encoding;

/// A distance in a stored matrix: rows, then columns.
pub type Offset = [u64; 2];

pub fn add(a: Offset, b: Offset) -> Offset {
    [a[0] + b[0], a[1] + b[1]]
}

/// How many of a tensor's first axes make up the rows of its [`crate::quant::matrix`].
pub fn row_axes(rank: usize) -> usize {
    if rank > 3 { 1 } else { rank.saturating_sub(1) }
}

/// An element lies at `origin` plus, for each axis, the offset of its index along that axis.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Chunk {
    pub encoding: Arc<Encoding>,
    pub origin: Offset,
    pub axes: Vec<AxisMap>,
    /// Done to each value, in this order.
    pub arithmetic: Vec<Arithmetic>,
}

/// The indices along one axis that a chunk holds, in rising order, with their offsets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AxisMap(Vec<Run>);

/// Neighbouring indices whose offsets are evenly spaced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Run {
    indices: Range<u64>,
    first: Offset,
    step: Offset,
}

impl Run {
    /// Where `index` is, or would be if the run went on that far.
    fn offset(&self, index: u64) -> Offset {
        add(self.first, self.step.map(|step| step * (index - self.indices.start)))
    }
}

impl AxisMap {
    /// All `size` indices, each a `step` from the last.
    pub fn even(size: u64, step: Offset) -> Self {
        Self(vec![Run { indices: 0..size, first: [0, 0], step }])
    }

    /// `None` if the chunk does not hold `index`.
    pub fn offset(&self, index: u64) -> Option<Offset> {
        let run = self.0.get(self.0.partition_point(|run| run.indices.end <= index))?;
        run.indices.contains(&index).then(|| run.offset(index))
    }

    /// Each run that it holds of the `wanted` indices, with the offset of its first and the step to the next.
    pub fn runs_in(&self, wanted: &Range<u64>) -> impl Iterator<Item = (Range<u64>, Offset, Offset)> {
        let from_first = &self.0[self.0.partition_point(|run| run.indices.end <= wanted.start)..];
        from_first.iter().take_while(|run| run.indices.start < wanted.end).map(|run| {
            let indices = run.indices.start.max(wanted.start)..run.indices.end.min(wanted.end);
            (indices.clone(), run.offset(indices.start), run.step)
        })
    }

    /// Every `step`th index of `range`, numbered from zero.
    pub fn sliced(&self, range: &Range<u64>, step: u64) -> Self {
        // The new number of the first kept index that is at least `index`.
        let renumber = |index: u64| (index.clamp(range.start, range.end) - range.start).div_ceil(step);
        let slice = |run: &Run| {
            let indices = renumber(run.indices.start)..renumber(run.indices.end);
            (!indices.is_empty()).then(|| Run {
                first: run.offset(range.start + indices.start * step),
                step: run.step.map(|own| own.saturating_mul(step)),
                indices,
            })
        };
        Self(self.0.iter().filter_map(slice).collect())
    }

    /// The axis whose index `n` is this one's `indices[n]`. Neighbours that move together stay one run.
    pub fn taken(&self, indices: &[u64]) -> Self {
        let (mut runs, mut position) = (Vec::new(), 0);
        for neighbours in indices.chunk_by(|index, next| index + 1 == *next) {
            let old = neighbours[0]..neighbours[0] + neighbours.len() as u64;
            let renumber = |index: u64| position + index - old.start;
            for (held, first, step) in self.runs_in(&old) {
                runs.push(Run { indices: renumber(held.start)..renumber(held.end), first, step });
            }
            position += neighbours.len() as u64;
        }
        Self(runs)
    }

    /// Whether it holds all `size` indices, evenly spaced.
    pub fn is_even(&self, size: u64) -> bool {
        matches!(&self.0[..], [only] if only.indices == (0..size))
    }

    /// An even axis as two of these sizes, the outer first. Its own offset goes to `origin`.
    pub fn split(&self, [outer, inner]: [u64; 2], origin: &mut Offset) -> Option<[Self; 2]> {
        let Run { first, step, .. } = self.0.first()?;
        *origin = add(*origin, *first);
        Some([Self::even(outer, step.map(|own| own.saturating_mul(inner))), Self::even(inner, *step)])
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether neighbours along it are far apart in storage, as those of a transposed matrix are.
    pub fn is_scattered(&self) -> bool {
        self.0.iter().any(|run| run.indices.end - run.indices.start > 1 && run.step != [0, 1])
    }
}

impl Chunk {
    /// `axes` gives the size of each axis, and the step between its neighbours.
    pub fn new(encoding: Encoding, origin: Offset, axes: impl Iterator<Item = (u64, Offset)>) -> Self {
        let axes = axes.map(|(size, step)| AxisMap::even(size, step)).collect();
        Self { encoding: Arc::new(encoding), origin, axes, arithmetic: Vec::new() }
    }

    /// All of a tensor of this `shape`, whose matrix is stored in this `encoding`.
    pub fn of_whole(encoding: Encoding, shape: &[u64]) -> Self {
        let split = row_axes(shape.len());
        let product = |sizes: &[u64]| sizes.iter().fold(1u64, |product, &size| product.saturating_mul(size));
        let step = |axis: usize| match axis < split {
            true => [product(&shape[axis + 1..split]), 0],
            false => [0, product(&shape[axis + 1..])],
        };
        Self::new(encoding, [0, 0], (0..shape.len()).map(|axis| (shape[axis], step(axis))))
    }

    /// The same elements in the `encoding` of the transpose of its matrix.
    pub fn transposed(mut self, encoding: Encoding) -> Self {
        let runs = self.axes.iter_mut().flat_map(|axis| &mut axis.0);
        runs.flat_map(|run| [&mut run.first, &mut run.step])
            .chain([&mut self.origin])
            .for_each(|offset| offset.reverse());
        Self { encoding: encoding.into(), ..self }
    }

    /// The same chunk in a larger view, in which its first element has the index `offsets`.
    pub fn moved(mut self, offsets: &[u64]) -> Self {
        for (axis, offset) in self.axes.iter_mut().zip(offsets) {
            for run in &mut axis.0 {
                run.indices = run.indices.start + offset..run.indices.end + offset;
            }
        }
        self
    }
}
