//! One weight of a checkpoint, and the way to its values.

use std::ops::Deref;

use super::{Checkpoint, Tie};
use crate::dtype::DType;
use crate::header::Header;
use crate::ids::TensorId;
use crate::quant::{ByteRange, Codebook, Layout, Recipe, Values, Weight};
use crate::tensor::TensorView;

/// A weight together with its identity in a check.
#[derive(Clone, Copy)]
pub struct TensorRef<'a> {
    pub id: TensorId,
    pub checkpoint: &'a Checkpoint,
}

impl Deref for TensorRef<'_> {
    type Target = Weight;

    fn deref(&self) -> &Weight {
        self.weight()
    }
}

impl<'a> TensorRef<'a> {
    pub fn weight(&self) -> &'a Weight {
        &self.checkpoint.weights.all[self.id.index]
    }

    pub fn name(&self) -> &'a str {
        &self.weight().name
    }

    /// The position of its model among those of the checkpoint.
    pub fn model(&self) -> usize {
        self.checkpoint.weights.models.partition_point(|(_, weights)| weights.end <= self.id.index)
    }

    /// What the config of its model says of tying the head.
    pub fn tie(&self) -> Tie {
        self.checkpoint.tie(self.model())
    }

    /// Its values, or why they cannot be had.
    pub fn view(&self) -> Result<TensorView, String> {
        view(self.checkpoint, self.weight())
    }

    /// The bytes of two weights that cannot be decoded, if equal bytes would mean equal values.
    pub fn comparable_bytes(&self, other: &Self) -> Option<[TensorView; 2]> {
        let (Values::Opaque(own_bytes, _), Values::Opaque(other_bytes, _)) = (&self.values, &other.values) else {
            return None;
        };
        let is_alike = self.format == other.format
            && self.shape == other.shape
            && own_bytes.bytes == other_bytes.bytes
            && self.byte_layout()? == other.byte_layout()?;
        // An array of pickled objects has elements, but no known length in bytes.
        let has_known_length = own_bytes.bytes > 0 || self.shape.contains(&0);
        (is_alike && has_known_length)
            .then(|| [own_bytes, other_bytes].map(|bytes| TensorView::of_bytes(bytes.clone())))
    }

    /// What else decides the meaning of its bytes: their order, and NumPy's full name of the type.
    fn byte_layout(&self) -> Option<(bool, bool, Option<&str>)> {
        let header = header_of(self.checkpoint, self)?;
        let is_column_major = header.is_column_major && self.shape.len() > 1;
        let numpy_type = header.metadata.iter().find(|(key, _)| key == "descr" && self.format == "structured");
        Some((header.is_big_endian, is_column_major, numpy_type.map(|(_, name)| name.as_str())))
    }
}

fn header_of<'a>(checkpoint: &'a Checkpoint, weight: &Weight) -> Option<&'a Header> {
    checkpoint.survey.files.iter().find(|file| file.entry.name == *weight.file)?.header()
}

pub(super) fn view(checkpoint: &Checkpoint, weight: &Weight) -> Result<TensorView, String> {
    if let Some(view) = checkpoint.views.get(&weight.name) {
        return Ok(view.clone());
    }
    if let Values::Opaque(bytes, _) = &weight.values
        && let Some(view) = in_fortran_order(checkpoint, weight, bytes)
    {
        return Ok(view);
    }
    if let Values::Opaque(bytes, _) = &weight.values
        && let Some(view) = TensorView::of_blocks(&weight.format, &weight.shape, bytes)
        && header_of(checkpoint, weight).is_some_and(|header| !header.is_big_endian)
    {
        return Ok(view);
    }
    let recipe = weight.recipe()?;
    match checkpoint.weights.all.element_offset(weight) {
        Some(position) => TensorView::of_weight(&checkpoint.weights, position),
        None => TensorView::stored(&weight.shape, recipe.clone()),
    }
    .map_err(|error| error.to_string())
}

/// No one recipe describes an array of more than two axes whose first axis is the fastest.
fn in_fortran_order(checkpoint: &Checkpoint, weight: &Weight, bytes: &ByteRange) -> Option<TensorView> {
    let (codebook, bits) = Codebook::of(&DType::named(&weight.format))?;
    header_of(checkpoint, weight).filter(|header| header.is_column_major && !header.is_big_endian)?;
    let storage = Recipe::new([1, weight.parameters?], bytes.clone(), Layout::in_rows(bits, 0), codebook);
    let stride = |axis: usize| weight.shape[..axis].iter().fold(1u64, |product, &size| product.saturating_mul(size));
    let strides: Vec<u64> = (0..weight.shape.len()).map(stride).collect();
    TensorView::strided(storage, 0, &weight.shape, &strides).ok()
}
