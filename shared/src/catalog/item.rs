//! One row of the list of tensors.

use crate::container::{Listing, StoredTensor};
use crate::human;
use crate::profile::bits_per_weight;
use crate::quant::Weight;
use crate::table::Cell;

/// A stored tensor, or a logical weight.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    pub name: &'a str,
    pub format: &'a str,
    pub shape: &'a [u64],
    pub bytes: u64,
    /// A weight's parameters, unless its packing is unknown, or a stored tensor's elements.
    pub count: Option<u64>,
    /// Where in its file a stored tensor starts. A weight has none.
    pub(super) offset: Option<u64>,
    pub file: &'a str,
}

impl<'a> Item<'a> {
    /// The positions of the columns that hold numbers.
    pub const NUMERIC: [usize; 3] = [3, 4, 5];

    pub fn stored(file: &'a str, listing: &Listing, tensor: &'a StoredTensor) -> Self {
        Self {
            name: &tensor.name,
            format: &tensor.dtype_name,
            shape: &tensor.shape,
            bytes: tensor.bytes(),
            count: tensor.elements(),
            offset: Some(listing.offset_of(tensor)),
            file,
        }
    }

    pub fn logical(weight: &'a Weight) -> Self {
        let Weight { name, format, shape, bytes, parameters, file, .. } = weight;
        Self { name, format, shape, bytes: *bytes, count: *parameters, offset: None, file }
    }

    pub fn titles(are_logical: bool) -> [&'static str; 7] {
        match are_logical {
            true => ["weight", "format", "shape", "size", "parameters", "bits per weight", "file"],
            false => ["tensor", "dtype", "shape", "size", "elements", "offset", "file"],
        }
    }

    /// Each of its cells after its name, with that cell's title.
    pub fn facts(&self, is_logical: bool) -> Vec<(String, String)> {
        let titled = Self::titles(is_logical).into_iter().zip(self.cells()).skip(1);
        titled
            .filter(|(_, cell)| *cell != Cell::Empty)
            .map(|(title, cell)| (title.into(), cell.text().into()))
            .collect()
    }

    pub fn cells(&self) -> [Cell; 7] {
        let bits = bits_per_weight(self.bytes, self.count);
        [
            Cell::of_name(self.name),
            Cell::of_text(self.format),
            Cell::Text(human::shape(self.shape)),
            Cell::Bytes(self.bytes),
            self.count.map(Cell::Number).into(),
            self.offset.map(Cell::Number).or(bits.map(Cell::Real)).into(),
            Cell::of_text(self.file),
        ]
    }
}
