//! A weight, or a part of it, as someone who reads arrays sees it. Each target comes with the shape of its array.

use std::ops::Range;

use super::{PreviewRequest, PreviewTarget, find, values_of};
use crate::model::Checkpoint;
use crate::quant::{Weight, Window, matrix};
use crate::source::SourceError;
use crate::tensor::{Step, TensorView};

/// Every `step`th index of a `range` along one axis.
#[derive(Clone, Debug)]
pub struct AxisSlice {
    pub range: Range<u64>,
    pub step: u64,
}

impl PreviewTarget {
    /// What `request` asks for. A vector is a matrix of one row, but its rows are then its elements, as in NumPy.
    pub fn for_array(request: PreviewRequest, checkpoint: &Checkpoint) -> Result<(Self, Vec<u64>), SourceError> {
        Self::for_array_of(find(checkpoint, &request.of.tensor)?, request)
    }

    /// The same for a `weight` that has been found already.
    pub fn for_array_of(weight: Weight, mut request: PreviewRequest) -> Result<(Self, Vec<u64>), SourceError> {
        let refuse = |why: String| SourceError::other(why).about(&weight.name);
        let is_vector = weight.shape.len() == 1;
        if is_vector && request.columns.is_none() {
            request.columns = request.rows.take();
        }
        let view = values_of(&weight).map_err(refuse)?;
        let window = request.window(view.shape()).map_err(refuse)?;
        let shape = if is_vector { vec![window.width()] } else { request.array_shape(view.shape(), &window) };
        Ok((Self { weight, view, minus: None, window, pixels: request.most_pixels() }, shape))
    }

    /// What is left of `weight` after one slice along each of its axes, which may be nothing.
    pub fn for_slices(weight: Weight, slices: &[AxisSlice]) -> Result<(Self, Vec<u64>), SourceError> {
        let refuse = |why: String| SourceError::other(why).about(&weight.name);
        let whole = values_of(&weight).map_err(refuse)?;
        let to_step =
            |(axis, slice): (usize, &AxisSlice)| Step::Slice { axis, range: slice.range.clone(), step: slice.step };
        let steps: Vec<Step> = slices.iter().enumerate().map(to_step).collect();
        let part = whole.apply_all(&steps).map_err(|error| refuse(error.to_string()))?;
        let shape = part.shape().to_vec();
        // A window is decoded straight from its codes, which is faster than gathering.
        let (window, view) = match as_window(&whole, slices, &part) {
            Some(window) => (window, whole),
            None => (part.whole(), part),
        };
        Ok((Self { weight, view, minus: None, window, pixels: [1, 1] }, shape))
    }
}

/// The window of `whole` that holds just the `part` which `slices` leave of it, if one does.
fn as_window(whole: &TensorView, slices: &[AxisSlice], part: &TensorView) -> Option<Window> {
    let elements = part.whole().elements();
    if elements == 0 || slices.len() != whole.shape().len() {
        return None;
    }
    let (mut first, mut last) = (0, 0);
    for ((slice, size), kept) in slices.iter().zip(whole.shape()).zip(part.shape()) {
        first = first * size + slice.range.start;
        last = last * size + slice.range.start + (kept - 1) * slice.step;
    }
    let [_, width] = matrix(whole.shape());
    let around = Window { rows: first / width..last / width + 1, columns: first % width..last % width + 1 };
    (around.elements() == elements).then_some(around)
}
