//! Makes weights of the tensors that no recipe describes: strided, deflated or saved in chunks.

use std::sync::Arc;

use indexmap::IndexMap;

use super::Archives;
use crate::archive::Placement;
use crate::checkpoint::{FileLookup, Found};
use crate::dtype::DType;
use crate::header::{Header, Tensor};
use crate::name::Role;
use crate::quant::{ByteRange, Codebook, Layout, Recipe, Values, Weight, matrix};
use crate::source::Location;
use crate::tensor::TensorView;
use crate::verdict::{Code, Finding};

const CHUNKS_UNREAD: &str = "some of its chunks may be in a file that was not read";

/// A tensor, or a chunk of one, in its file.
struct Piece<'a> {
    file: &'a str,
    found: &'a Found,
    at: Arc<Location>,
    header: &'a Header,
    tensor: &'a Tensor,
    placement: &'a Placement,
    codes: Codes,
}

/// What the elements of a dtype mean, and their bits.
type Codes = fn(&str) -> Option<(Codebook, u8)>;

#[derive(Default)]
pub struct Placed {
    pub weights: Vec<Weight>,
    /// The name and the values of each that can be read.
    pub views: Vec<(String, TensorView)>,
}

/// Those of the model in `files`. `is_whole` says that none of its files is absent or unread.
pub fn weights(files: &[&FileLookup], archives: &Archives, is_whole: bool) -> Placed {
    place(files, archives, is_whole, |dtype| Codebook::of(&DType::named(dtype)))
}

/// The same, with views whose elements are only copied, and so may be of any dtype.
pub fn undecoded(files: &[&FileLookup], archives: &Archives, is_whole: bool) -> Placed {
    place(files, archives, is_whole, |dtype| Some((Codebook::Unsigned(0), crate::header::dtype_bits(dtype)? as u8)))
}

fn place(files: &[&FileLookup], archives: &Archives, is_whole: bool, codes: Codes) -> Placed {
    let mut by_name: IndexMap<&str, Vec<Piece>> = IndexMap::new();
    for file in files {
        let name = &file.entry.name;
        let (Ok(found), Some(header), Some(placements)) =
            (&file.sighting, file.header(), archives.placements.get(name))
        else {
            continue;
        };
        let at = Arc::new(found.at.clone());
        for (tensor, placement) in header.tensors.iter().zip(placements) {
            let piece = Piece { file: name, found, at: at.clone(), header, tensor, placement, codes };
            by_name.entry(&tensor.name).or_default().push(piece);
        }
    }
    let mut placed = Placed::default();
    for pieces in by_name.values().filter(|pieces| !is_plain(pieces, is_whole)) {
        let (weight, view) = weight(pieces, is_whole);
        placed.views.extend(view.map(|view| (weight.name.clone(), view)));
        placed.weights.push(weight);
    }
    placed
}

/// A tensor that was saved as one whole chunk is as plain as any other.
fn is_plain(pieces: &[Piece], is_whole: bool) -> bool {
    let is_whole_tensor = |piece: &Piece| {
        let is_only_a_chunk = Placement { chunk: None, ..piece.placement.clone() }.is_plain();
        is_only_a_chunk && (is_whole || !piece.lacks_whole_shape()) && whole_shape(pieces) == piece.tensor.shape
    };
    matches!(pieces, [only] if is_whole_tensor(only)) || pieces.iter().all(|piece| piece.placement.is_plain())
}

/// The shape that the format records, or else the least that holds all chunks.
fn whole_shape(pieces: &[Piece]) -> Vec<u64> {
    let mut shape = pieces[0].tensor.shape.clone();
    for piece in pieces {
        let Some(chunk) = &piece.placement.chunk else { continue };
        if let Some(whole) = &chunk.whole {
            return whole.clone();
        }
        for ((whole, offset), size) in shape.iter_mut().zip(&chunk.offsets).zip(&piece.tensor.shape) {
            *whole = offset.saturating_add(*size).max(*whole);
        }
    }
    shape
}

fn weight(pieces: &[Piece], is_whole: bool) -> (Weight, Option<TensorView>) {
    let (first, shape) = (&pieces[0], whole_shape(pieces));
    let view = view(pieces, &shape, is_whole);
    let values = match &view {
        Ok(_) => without_recipe(first.bytes(0, 0)),
        Err(fault) => Values::Broken(fault.clone()),
    };
    let elements = shape.iter().try_fold(1u64, |product, &size| product.checked_mul(size));
    let parameters = elements.filter(|_| first.tensor.dtype != "unknown");
    let width = crate::header::dtype_bits(&first.tensor.dtype).map(|bits| bits / 8);
    let stored_bytes = || pieces.iter().map(|piece| piece.tensor.bytes()).fold(0, u64::saturating_add);
    let weight = Weight {
        name: first.tensor.name.clone(),
        role: Role::from_name(&first.tensor.name),
        format: first.tensor.dtype.clone(),
        bytes: parameters.zip(width).map_or_else(stored_bytes, |(count, width)| count.saturating_mul(width)),
        shape,
        parameters,
        file: first.file.into(),
        stored: Vec::new(),
        activation_scales: Vec::new(),
        values,
    };
    (weight, view.ok())
}

/// The values of a weight that has a view instead. It gives `no_bytes`, since equal ones would not mean equal values.
pub fn without_recipe(no_bytes: ByteRange) -> Values {
    Values::Opaque(no_bytes, "it is strided, deflated or in chunks, so it has no recipe".to_owned())
}

/// A reason that leaves a weight not checked, and is no fault of its own.
pub fn not_read(why: impl Into<String>) -> Box<Finding> {
    Finding::note(Code::UnusableInput, why).into()
}

fn view(pieces: &[Piece], shape: &[u64], is_whole: bool) -> Result<TensorView, Box<Finding>> {
    let mut parts = Vec::new();
    for piece in pieces {
        let offsets =
            piece.placement.chunk.as_ref().map_or_else(|| vec![0; shape.len()], |chunk| chunk.offsets.clone());
        parts.push((offsets, piece.view().map_err(not_read)?));
    }
    if !is_whole && pieces[0].lacks_whole_shape() {
        return Err(not_read(CHUNKS_UNREAD));
    }
    if let [(_, only)] = &parts[..]
        && only.shape() == shape
    {
        return Ok(only.clone());
    }
    // A rank that has no rows of a small tensor still saves an empty chunk.
    parts.retain(|(_, part)| !part.shape().contains(&0));
    TensorView::assemble(shape, &parts).map_err(|error| match is_whole {
        true => {
            Finding::error(Code::MissingFile, format!("{error}; a rank's file is lost or is from another save")).into()
        }
        false => not_read(CHUNKS_UNREAD),
    })
}

impl Piece<'_> {
    fn lacks_whole_shape(&self) -> bool {
        self.placement.chunk.as_ref().is_some_and(|chunk| chunk.whole.is_none())
    }

    fn bytes(&self, offset: u64, bytes: u64) -> ByteRange {
        ByteRange { at: self.at.clone(), offset, bytes }
    }

    fn view(&self) -> Result<TensorView, String> {
        let (tensor, placement) = (self.tensor, self.placement);
        if let Some(why) = &placement.refusal {
            return Err(why.clone());
        }
        let (codebook, bits) =
            (self.codes)(&tensor.dtype).ok_or_else(|| format!("the dtype {} is not decoded", tensor.dtype))?;
        let in_file = self.bytes(self.header.data_start.saturating_add(tensor.start), tensor.bytes());
        if self.found.inspection.size.is_some_and(|size| size < in_file.offset.saturating_add(in_file.bytes)) {
            return Err("its file is cut short".to_owned());
        }
        let bytes = match &placement.inflated {
            Some(range) => self.bytes(range.start, range.end - range.start),
            None => in_file.clone(),
        };
        let stored_elements = bytes.bytes.saturating_mul(8) / u64::from(bits);
        let view = match &placement.strides {
            Some(strides) => {
                let storage = Recipe::new([1, stored_elements], bytes, Layout::in_rows(bits, 0), codebook);
                TensorView::strided(storage, 0, &tensor.shape, strides)
            }
            None if tensor.elements() != Some(stored_elements) => {
                return Err("its shape disagrees with its bytes".to_owned());
            }
            None => {
                let size = matrix(&tensor.shape);
                let layout = Layout::in_rows(bits, size[1] * u64::from(bits));
                TensorView::stored(&tensor.shape, Recipe::new(size, bytes, layout, codebook))
            }
        };
        let view = if placement.inflated.is_some() { view.and_then(|view| view.inflated_from(in_file)) } else { view };
        view.map_err(|error| error.to_string())
    }
}
