//! Ways to see a tensor differently without reading it.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::chunk::{AxisMap, Chunk, add};
use super::{Content, TensorView, ViewError};
use crate::human;

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Keeps every `step`th index of `range` along an axis.
    Slice {
        axis: usize,
        range: Range<u64>,
        step: u64,
    },
    /// Keeps one index of an axis and drops that axis, as when one expert is taken from a stack.
    Select {
        axis: usize,
        index: u64,
    },
    /// Swaps two axes.
    Transpose(usize, usize),
    /// Reorders or picks along an axis, so that its index `n` is the old `indices[n]`. Axis 0 holds a matrix's rows.
    Take {
        axis: usize,
        indices: Vec<u64>,
    },
    /// Cuts the first axis into this many equal runs, and makes those a new first axis.
    Split(u64),
    /// Lengthens the first axis to this size, with zeros.
    Pad(u64),
    /// Adds a last axis of size one.
    AppendAxis,
    Compute(Arithmetic),
}

/// What is done to every value, in `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Arithmetic {
    Add(f32),
    Multiply(f32),
    Exponentiate,
}

impl Arithmetic {
    pub(super) fn apply_to(self, values: &mut [f32]) {
        match self {
            Self::Add(constant) => values.iter_mut().for_each(|value| *value += constant),
            Self::Multiply(factor) => values.iter_mut().for_each(|value| *value *= factor),
            Self::Exponentiate => values.iter_mut().for_each(|value| *value = value.exp()),
        }
    }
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
            Self::Take { axis, indices } if indices.iter().max() < Some(shape.get(*axis)?) => {
                new[*axis] = indices.len() as u64;
            }
            Self::Split(runs) if shape.first()?.checked_rem(*runs)? == 0 => {
                new[0] /= runs;
                new.insert(0, *runs);
            }
            Self::Pad(size) if size >= shape.first()? => new[0] = *size,
            Self::Compute(_) => {}
            Self::AppendAxis => new.push(1),
            _ => return None,
        }
        Some(new)
    }

    /// What is left of `chunk`, if anything is. `shape` is that of its view after the step.
    fn apply_to(&self, mut chunk: Chunk, shape: &[u64]) -> Option<Chunk> {
        match self {
            Self::Slice { axis, range, step } => chunk.axes[*axis] = chunk.axes[*axis].sliced(range, *step),
            Self::Select { axis, index } => chunk.origin = add(chunk.origin, chunk.axes.remove(*axis).offset(*index)?),
            Self::Transpose(a, b) => chunk.axes.swap(*a, *b),
            Self::Take { axis, indices } => chunk.axes[*axis] = chunk.axes[*axis].taken(indices),
            Self::Split(_) => {
                let both = chunk.axes[0].split([shape[0], shape[1]], &mut chunk.origin)?;
                chunk.axes.splice(..1, both);
            }
            Self::Pad(_) => {}
            Self::Compute(arithmetic) => chunk.arithmetic.push(*arithmetic),
            Self::AppendAxis => chunk.axes.push(AxisMap::even(1, [0, 0])),
        }
        chunk.axes.iter().all(|axis| !axis.is_empty()).then_some(chunk)
    }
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
            Step::Compute(_) if self.exceeds_f32() => {
                return Err(ViewError("no arithmetic is done on values that float32 would round".to_owned()));
            }
            Step::Split(_) if !self.chunks().iter().all(|chunk| chunk.axes[0].is_even(self.shape()[0])) => {
                return Err(ViewError("an axis that is stored in pieces is not split".to_owned()));
            }
            _ => {}
        }
        let chunks = self.chunks().into_iter().filter_map(|chunk| step.apply_to(chunk, &shape)).collect();
        Ok(Self::new(shape, Content::Gathered(chunks)))
    }

    /// The view after each of `steps` in turn.
    pub fn apply_all(&self, steps: &[Step]) -> Result<Self, ViewError> {
        steps.iter().try_fold(self.clone(), |view, step| view.apply(step))
    }
}
