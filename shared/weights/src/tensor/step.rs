//! Ways to see a tensor differently without reading it.

use std::ops::Range;

use super::chunk::{AxisMap, Chunk, add};
use super::{Content, TensorView, ViewError};
use crate::human;

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Keeps every `step`th index of `range` along an axis.
    Slice { axis: usize, range: Range<u64>, step: u64 },
    /// Keeps one index of an axis and drops that axis, as when one expert is taken from a stack.
    Select { axis: usize, index: u64 },
    /// Swaps two axes.
    Transpose(usize, usize),
    /// Reorders an axis, so that its index `n` is the old `order[n]`. Axis 0 holds a matrix's rows.
    Permute { axis: usize, order: Vec<u64> },
    /// Adds a constant to every value.
    Add(f32),
    /// Adds a last axis of size one.
    AppendAxis,
}

impl Step {
    /// Keeps all of `range` along an axis.
    pub fn slice(axis: usize, range: Range<u64>) -> Self {
        Self::Slice { axis, range, step: 1 }
    }

    /// What becomes of `shape`; `None` if the step does not fit it.
    pub fn reshape(&self, shape: &[u64]) -> Option<Vec<u64>> {
        let mut new = shape.to_vec();
        match self {
            Self::Slice { axis, range, step } => {
                if *step == 0 || range.start > range.end || range.end > *shape.get(*axis)? {
                    return None;
                }
                new[*axis] = (range.end - range.start).div_ceil(*step);
            }
            Self::Select { axis, index } if index < shape.get(*axis)? => _ = new.remove(*axis),
            Self::Transpose(a, b) if *a.max(b) < shape.len() => new.swap(*a, *b),
            Self::Permute { axis, order } if is_permutation(order, *shape.get(*axis)?) => {}
            Self::Add(_) => {}
            Self::AppendAxis => new.push(1),
            _ => return None,
        }
        Some(new)
    }

    /// What is left of `chunk`, if anything is.
    fn apply_to(&self, mut chunk: Chunk) -> Option<Chunk> {
        match self {
            Self::Slice { axis, range, step } => chunk.axes[*axis] = chunk.axes[*axis].sliced(range, *step),
            Self::Select { axis, index } => chunk.origin = add(chunk.origin, chunk.axes.remove(*axis).offset(*index)?),
            Self::Transpose(a, b) => chunk.axes.swap(*a, *b),
            Self::Permute { axis, order } => chunk.axes[*axis] = chunk.axes[*axis].permuted(order),
            Self::Add(constant) => chunk.added.push(*constant),
            Self::AppendAxis => chunk.axes.push(AxisMap::even(1, [0, 0])),
        }
        chunk.axes.iter().all(|axis| !axis.is_empty()).then_some(chunk)
    }
}

fn is_permutation(order: &[u64], size: u64) -> bool {
    let mut sorted = order.to_vec();
    sorted.sort_by(Ord::cmp);
    sorted.into_iter().eq(0..size)
}

impl TensorView {
    pub fn apply(&self, step: &Step) -> Result<Self, ViewError> {
        let misfit = || {
            let step = human::clip(&format!("{step:?}"), 80).into_owned();
            ViewError(format!("{step} does not fit the shape {}", human::shape(self.shape())))
        };
        let shape = step.reshape(self.shape()).ok_or_else(misfit)?;
        match step {
            Step::Slice { .. } if shape == self.shape() => return Ok(self.clone()),
            Step::Add(_) if self.exceeds_f32() => {
                return Err(ViewError("a constant is not added to values that float32 would round".to_owned()));
            }
            _ => {}
        }
        let chunks = self.chunks().into_iter().filter_map(|chunk| step.apply_to(chunk)).collect();
        Ok(Self::new(shape, Content::Gathered(chunks)))
    }

    /// The view after each of `steps` in turn.
    pub fn apply_all(&self, steps: &[Step]) -> Result<Self, ViewError> {
        steps.iter().try_fold(self.clone(), |view, step| view.apply(step))
    }
}
