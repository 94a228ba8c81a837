//! The tables of fingerprints and tensor digests.

use super::{ModelDigests, Receipt, TensorDigest};
use crate::human;
use crate::table::{Cell, Table};

impl Receipt {
    /// A fingerprint is text and no [`Cell::Digest`], as it is there to be read whole.
    pub fn model_table(&self) -> Table {
        let row = |model: &ModelDigests| {
            let fingerprint = model.fingerprint.as_deref().unwrap_or("none");
            [Cell::of_name(&model.name), Cell::Number(model.tensors.len() as u64), Cell::of_name(fingerprint)]
        };
        Table::new(["model", "tensors", "fingerprint"], self.models.iter().map(row))
    }

    pub fn tensor_table(&self) -> Table {
        let row = |(model, tensor): (&ModelDigests, &TensorDigest)| {
            [
                Cell::Name(model.full_name(tensor)),
                Cell::of_text(&tensor.dtype),
                Cell::Text(human::shape(&tensor.shape)),
                tensor.digest.clone().map(Cell::Digest).into(),
                Cell::Name(human::short_list(&tensor.files)),
            ]
        };
        Table::new(["tensor", "dtype", "shape", "digest", "file"], self.tensors().map(row))
    }
}
