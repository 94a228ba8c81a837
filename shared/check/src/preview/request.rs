//! Which part of which tensor a preview is asked for.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::checkpoint::{Input, PathMapping};
use crate::human;
use crate::quant::{Window, matrix};
use crate::source::Location;
use crate::values::rows_of_sample;

const USUAL_PIXELS: [u64; 2] = [512, 1024];
const MOST_PIXELS: u64 = 2048;

/// A tensor, and where it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Address {
    pub source: Input,
    #[serde(flatten)]
    pub placement: PathMapping,
    pub tensor: String,
}

/// One of the two tensors of a difference.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum PairSide {
    /// The one that is subtracted.
    Base,
    Other,
}

/// Which part of a tensor to show. Rows count from the top of the slice, if one is chosen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PreviewRequest {
    #[serde(flatten)]
    pub of: Address,
    /// A tensor whose values are subtracted.
    pub minus: Option<Address>,
    /// With `minus`: one of the two tensors in place of their difference, laid out as it is there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub side: Option<PairSide>,
    /// One matrix of a stack.
    pub slice: Option<u64>,
    /// A range of the first axis, whatever the shape. It stands in place of `slice` and `rows`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub samples: Option<Range<u64>>,
    pub rows: Option<Range<u64>>,
    pub columns: Option<Range<u64>>,
    /// The most pixels, down and across.
    pub pixels: Option<[u64; 2]>,
}

impl PreviewRequest {
    /// For all of a tensor.
    pub fn new(of: Address) -> Self {
        Self { of, minus: None, side: None, slice: None, samples: None, rows: None, columns: None, pixels: None }
    }
    /// Every place that it names.
    pub fn places(&mut self) -> impl Iterator<Item = &mut Location> {
        let addresses = [&mut self.of].into_iter().chain(&mut self.minus);
        addresses.flat_map(|Address { source, placement, .. }| source.at_mut().into_iter().chain(placement.places()))
    }

    /// The part of the matrix of a tensor of this `shape` that it asks for, or why there is none.
    pub(crate) fn window(&self, shape: &[u64]) -> Result<Window, String> {
        let [all_rows, all_columns] = matrix(shape);
        let (top, height) = match (self.slice, shape) {
            (None, _) => (0, all_rows),
            (Some(slice), &[slices, rows, _]) if slice < slices => (slice * rows, rows),
            (Some(slice), _) => {
                let shape = human::shape(shape);
                return Err(format!("its shape {shape} has no slice {slice}; a slice is one matrix of a stack"));
            }
        };
        let rows = within(&self.rows, height);
        let mut window = Window { rows: top + rows.start..top + rows.end, columns: within(&self.columns, all_columns) };
        if self.samples.is_some() {
            if self.slice.is_some() || self.rows.is_some() || self.columns.is_some() {
                return Err("a range of samples does not go with a slice, rows or columns".to_owned());
            }
            let samples = within(&self.samples, shape.first().copied().unwrap_or(1));
            match rows_of_sample(shape) {
                Some(rows_each) => window.rows = samples.start * rows_each..samples.end * rows_each,
                None => window.columns = samples,
            }
        }
        if window.elements() == 0 {
            return Err(format!("that holds no values; its shape is {}", human::shape(shape)));
        }
        Ok(window)
    }

    /// The shape that an array of its values has, in a tensor of this `shape` whose `window` it asks for.
    pub fn array_shape(&self, shape: &[u64], window: &Window) -> Vec<u64> {
        match (&self.slice, &self.rows, &self.columns, shape) {
            (None, None, None, [length, rest @ ..]) => {
                let samples = within(&self.samples, *length);
                [&[samples.end - samples.start], rest].concat()
            }
            (None, None, None, []) => Vec::new(),
            _ => vec![window.height(), window.width()],
        }
    }

    /// The most pixels that its picture gets, down and across.
    pub(crate) fn most_pixels(&self) -> [u64; 2] {
        self.pixels.unwrap_or(USUAL_PIXELS).map(|pixels| pixels.clamp(1, MOST_PIXELS))
    }
}

/// As much of `range` as lies before `size`, or else all.
fn within(range: &Option<Range<u64>>, size: u64) -> Range<u64> {
    match range {
        Some(range) => range.start.min(size)..range.end.min(size).max(range.start.min(size)),
        None => 0..size,
    }
}
