//! The tensors of a model as they are stored, before any are grouped into weights or decoded.

use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{Checkpoint, ModelPart, placed};
use crate::checkpoint::{Content, FileLookup, Found};
use crate::header::{self, Header, Tensor};
use crate::quant::{ByteRange, Codebook, Layout, Recipe, Values, Weight};
use crate::source::Location;
use crate::tensor::TensorView;

/// Where the elements of a tensor are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Elements {
    /// These bytes are the elements in C order, little-endian.
    InPlace(ByteRange),
    /// They have to be put in that order first. Each is `width` bytes long.
    Gathered { view: TensorView, width: u64, is_big_endian: bool },
}

pub struct StoredTensor<'a> {
    pub name: &'a str,
    pub dtype: &'a str,
    pub shape: Vec<u64>,
    pub files: Vec<&'a str>,
    /// Or why they cannot be had.
    pub elements: Result<Elements, String>,
}

impl Checkpoint {
    /// In the order of their files.
    pub(crate) fn stored_tensors<'a>(&self, model: &ModelPart<'a>) -> Vec<StoredTensor<'a>> {
        let has_all_files = model.files.iter().all(|file| file.header().is_some());
        let is_whole = self.expected.content != Content::Weights && has_all_files;
        let placed = placed::undecoded(&model.files, &self.archives, is_whole);
        let views: HashMap<String, TensorView> = placed.views.into_iter().collect();
        let placed: HashMap<&str, &Weight> = placed.weights.iter().map(|weight| (&*weight.name, weight)).collect();

        let mut tensors: Vec<StoredTensor> = Vec::new();
        let mut positions_of_placed: HashMap<&str, usize> = HashMap::default();
        for &file in &model.files {
            let (FileLookup { entry, sighting: Ok(found) }, Some(header)) = (file, file.header()) else { continue };
            let at = Arc::new(found.at.clone());
            for tensor in &header.tensors {
                let (name, dtype, files) = (&*tensor.name, &*tensor.dtype, vec![&*entry.name]);
                if let Some(&position) = positions_of_placed.get(name) {
                    tensors[position].add_chunk(&entry.name, dtype);
                } else if let Some(weight) = placed.get(name) {
                    positions_of_placed.insert(name, tensors.len());
                    let elements = placed_elements(weight, views.get(name));
                    tensors.push(StoredTensor { name, dtype, shape: weight.shape.clone(), files, elements });
                } else {
                    let elements = plain_elements(tensor, header, found, &at);
                    tensors.push(StoredTensor { name, dtype, shape: tensor.shape.clone(), files, elements });
                }
            }
        }
        tensors
    }
}

impl<'a> StoredTensor<'a> {
    fn add_chunk(&mut self, file: &'a str, dtype: &str) {
        if self.files.last() != Some(&file) {
            self.files.push(file);
        }
        if dtype != self.dtype {
            self.elements = Err("its chunks differ in dtype".to_owned());
        }
    }
}

/// The bytes in an element, if that is a number that can be gathered.
fn width(dtype: &str) -> Result<u64, String> {
    let bits = header::dtype_bits(dtype).filter(|bits| matches!(bits, 8 | 16 | 32 | 64));
    bits.map(|bits| bits / 8).ok_or_else(|| format!("elements of the dtype {dtype} are not put in order"))
}

fn placed_elements(weight: &Weight, view: Option<&TensorView>) -> Result<Elements, String> {
    match (view, &weight.values) {
        (Some(view), _) => {
            Ok(Elements::Gathered { view: view.clone(), width: width(&weight.format)?, is_big_endian: false })
        }
        (None, Values::Broken(fault)) => Err(fault.message.clone()),
        (None, _) => Err("its elements are not read".to_owned()),
    }
}

fn plain_elements(tensor: &Tensor, header: &Header, found: &Found, at: &Arc<Location>) -> Result<Elements, String> {
    let offset = header.data_start.saturating_add(tensor.start);
    let bytes = ByteRange { at: at.clone(), offset, bytes: tensor.bytes() };
    if found.inspection.size.is_some_and(|size| size < offset.saturating_add(bytes.bytes)) {
        return Err("its file is cut short".to_owned());
    }
    let count = tensor.elements().ok_or("its shape is too large")?;
    if bytes.bytes == 0 && count > 0 {
        return Err(format!("the length of its {} data is unknown", tensor.dtype));
    }
    let is_transposed = header.is_column_major && tensor.shape.len() > 1;
    if count == 0 || !is_transposed && !header.is_big_endian {
        return Ok(Elements::InPlace(bytes));
    }

    let width = width(&tensor.dtype)?;
    if count.checked_mul(width) != Some(bytes.bytes) || header.is_big_endian && tensor.dtype == "C64" {
        return Err(format!("its bytes are not those of {count} numbers"));
    }
    let storage = Recipe::new([1, count], bytes, Layout::in_rows(8 * width as u8, 0), Codebook::Unsigned(0));
    let stride =
        |axis: usize| if is_transposed { &tensor.shape[..axis] } else { &tensor.shape[axis + 1..] }.iter().product();
    let strides: Vec<u64> = (0..tensor.shape.len()).map(stride).collect();
    let view = TensorView::strided(storage, 0, &tensor.shape, &strides).map_err(|error| error.to_string())?;
    Ok(Elements::Gathered { view, width, is_big_endian: header.is_big_endian })
}
