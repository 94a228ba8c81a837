//! The stored tensors of one model, each with the way to its elements. Chunks are joined here.

use std::collections::BTreeMap;
use std::sync::Arc;

use arcstr::ArcStr;
use indexmap::IndexMap;
use thin_vec::ThinVec;

use super::{TensorView, Unread};
use crate::container::{Listing, StoredTensor};
use crate::dtype::{DType, element_count};
use crate::quant::{ByteRange, Codebook, Inflated, Part, StoredMatrix, matrix};
use crate::source::Location;
use crate::verdict::{Code, Finding};

/// No real offset is this large, and sizes below it can be computed with safely.
const ABSURD_OFFSET: u64 = 1 << 50;

/// A file whose tensors are listed.
pub struct ListedFile<'a> {
    pub name: ArcStr,
    pub at: Arc<Location>,
    /// `None` if the server does not tell.
    pub size: Option<u64>,
    pub listing: &'a Listing,
    /// A manifest says that its `U16` arrays hold bfloat16.
    pub u16_is_bf16: bool,
}

/// A whole stored tensor, in however many chunks it was saved.
pub struct Stored<'a> {
    pub name: &'a ArcStr,
    pub dtype: DType,
    pub shape: Arc<[u64]>,
    pub bytes: u64,
    /// Its entry in a listing, or that of its first chunk.
    pub tensor: &'a StoredTensor,
    pub file: &'a ListedFile<'a>,
    /// Row by row, in the byte order of its file.
    pub elements: Result<Part, Unread>,
    /// What a format's recipe calls it: its position among the tensors that formats are shown.
    pub part: usize,
    /// What other ranks hold of it, which should be the same.
    pub copies: ThinVec<Self>,
}

impl ListedFile<'_> {
    /// The bytes of one of its tensors.
    pub fn range_of(&self, tensor: &StoredTensor) -> ByteRange {
        ByteRange { at: self.at.clone(), offset: self.listing.offset_of(tensor), bytes: tensor.bytes() }
    }
}

impl<'a> Stored<'a> {
    /// Those in `files`, the ones in chunks last. `has_all_files` says that no file of the model is absent or unread.
    pub fn all(files: &'a [ListedFile<'a>], has_all_files: bool) -> Vec<Self> {
        let mut all = Vec::with_capacity(files.iter().map(|file| file.listing.tensors.len()).sum());
        let mut chunks_by_name: IndexMap<&str, BTreeMap<u32, Vec<Self>>> = IndexMap::new();
        for file in files {
            for tensor in &file.listing.tensors {
                let stored = Self::new(file, tensor);
                match &tensor.placement().chunk {
                    Some(at) => {
                        chunks_by_name.entry(&tensor.name).or_default().entry(at.copy).or_default().push(stored)
                    }
                    None => all.push(stored),
                }
            }
        }
        for chunks_by_copy in chunks_by_name.into_values() {
            let mut copies = chunks_by_copy.values().map(|chunks| Self::from_chunks(chunks, has_all_files));
            all.extend(copies.next().map(|first| Self { copies: copies.collect(), ..first }));
        }
        all
    }

    /// One `tensor` of `file` by itself, even if it is only a chunk.
    pub fn new(file: &'a ListedFile<'a>, tensor: &'a StoredTensor) -> Self {
        let dtype = if file.u16_is_bf16 && tensor.dtype == DType::U16 { DType::BF16 } else { tensor.dtype };
        let placement = tensor.placement();
        let spans_other_bytes =
            placement.strides.is_some() || placement.inflated.is_some() || placement.refusal.is_some();
        let own_bytes = placement.decoded.as_ref().map_or(tensor.bytes(), |decoded| decoded.len() as u64);
        let bytes = size_of_elements(dtype, &tensor.shape).filter(|_| spans_other_bytes).unwrap_or(own_bytes);
        let elements = find_elements(file, tensor, dtype);
        Self {
            name: &tensor.name,
            dtype,
            shape: tensor.shape.clone(),
            bytes,
            tensor,
            file,
            elements,
            part: 0,
            copies: ThinVec::new(),
        }
    }

    fn from_chunks(chunks: &[Self], has_all_files: bool) -> Self {
        let Self { name, dtype, tensor, file, .. } = chunks[0];
        let shape: Arc<[u64]> = whole_shape(chunks).into();
        let of_chunks = || chunks.iter().map(|chunk| chunk.bytes).fold(0, u64::saturating_add);
        let bytes = size_of_elements(dtype, &shape).unwrap_or_else(of_chunks);
        let elements = join_elements(chunks, &shape, has_all_files);
        Self { name, dtype, shape, bytes, tensor, file, elements, part: 0, copies: ThinVec::new() }
    }

    pub fn dtype_name(&self) -> ArcStr {
        self.dtype.name().unwrap_or_else(|| self.tensor.dtype_name.clone())
    }

    pub fn is_big_endian(&self) -> bool {
        self.tensor.placement().is_big_endian
    }

    /// Its elements as a view, from which they can be copied in any order, and the bytes in each.
    pub fn element_view(&self) -> Result<(TensorView, u64), Unread> {
        match self.elements.clone()? {
            Part::Gathered { view, width } => Ok((view, width)),
            part => {
                let (levels, width) = element_codes(self.tensor, self.dtype)?;
                let stored = StoredMatrix::plain(matrix(&self.shape), part, levels, 8 * width as u8);
                Ok((TensorView::stored(self.shape.clone(), stored)?, width))
            }
        }
    }
}

fn size_of_elements(dtype: DType, shape: &[u64]) -> Option<u64> {
    dtype.bytes_for(element_count(shape)?)
}

/// What the elements of `tensor` mean, and the bytes in each. Those that are not decoded can still be copied.
fn element_codes(tensor: &StoredTensor, dtype: DType) -> Result<(Codebook, u64), Unread> {
    let width = dtype.width().ok_or_else(|| Unread::UnknownDtype(tensor.dtype_name.clone()))?;
    Ok((Codebook::from_dtype(dtype).map_or(Codebook::Unsigned(0), |(levels, _)| levels), width))
}

fn find_elements(file: &ListedFile, tensor: &StoredTensor, dtype: DType) -> Result<Part, Unread> {
    let placement = tensor.placement();
    if let Some(why) = &placement.refusal {
        return Err(Unread::Refused(why.clone()));
    }
    let in_file = file.range_of(tensor);
    let end = in_file.range().end;
    let part = match (placement.inflated.clone(), &placement.decoded) {
        (Some(content), _) => Part::Inflated(Inflated { stream: in_file, content }.into()),
        (None, Some(elements)) => Part::Decoded(elements.clone()),
        (None, None) => Part::Range(in_file),
    };
    let must_fill_its_bytes = placement.strides.is_none() && dtype.has_known_size();
    if end >= ABSURD_OFFSET || must_fill_its_bytes && size_of_elements(dtype, &tensor.shape) != Some(part.bytes()) {
        return Err(Unread::ShapeMisfit);
    }
    if file.size.is_some_and(|size| size < end) {
        return Err(Unread::CutShort);
    }
    let Some(strides) = &placement.strides else { return Ok(part) };
    let (levels, width) = element_codes(tensor, dtype)?;
    let storage = StoredMatrix::plain([1, part.bytes() / width], part, levels, 8 * width as u8);
    Ok(Part::Gathered { view: TensorView::strided(storage, 0, &tensor.shape, strides)?, width })
}

/// The shape that the container records, or else the least that holds all chunks.
fn whole_shape(chunks: &[Stored]) -> Vec<u64> {
    let mut shape = chunks[0].shape.to_vec();
    for chunk in chunks {
        let Some(position) = &chunk.tensor.placement().chunk else { continue };
        if let Some(whole) = &position.whole {
            return whole.clone();
        }
        for ((whole, offset), size) in shape.iter_mut().zip(&position.offsets).zip(chunk.shape.iter()) {
            *whole = offset.saturating_add(*size).max(*whole);
        }
    }
    shape
}

fn join_elements(chunks: &[Stored], shape: &[u64], has_all_files: bool) -> Result<Part, Unread> {
    let first = &chunks[0];
    if let Some(why) = chunks.iter().find_map(|chunk| chunk.elements.as_ref().err()) {
        return Err(why.clone());
    }
    let is_shape_recorded = first.tensor.placement().chunk.as_ref().is_some_and(|position| position.whole.is_some());
    if !has_all_files && !is_shape_recorded {
        return Err(Unread::ChunksElsewhere);
    }
    if chunks.len() == 1 && *first.shape == *shape {
        return first.elements.clone();
    }
    if chunks.iter().any(|chunk| chunk.dtype != first.dtype) {
        return Err(Unread::Refused("its chunks differ in dtype".into()));
    }

    if first.tensor.placement().chunk.as_ref().is_some_and(|position| position.is_flat) {
        return join_runs(chunks, shape).ok_or(Unread::ChunksElsewhere);
    }
    let (_, width) = element_codes(first.tensor, first.dtype)?;
    let mut parts = Vec::new();
    // A rank that has no rows of a small tensor still saves an empty chunk.
    for chunk in chunks.iter().filter(|chunk| !chunk.shape.contains(&0)) {
        let offsets = chunk.tensor.placement().chunk.iter().flat_map(|position| position.offsets.clone());
        parts.push((offsets.collect(), chunk.element_view()?.0));
    }
    match TensorView::assemble(shape, &parts) {
        Ok(view) => Ok(Part::Gathered { view, width }),
        Err(_) if !has_all_files => Err(Unread::ChunksElsewhere),
        Err(error) => {
            let message = format!("{error}; a rank's file is lost or is from another save");
            Err(Unread::Broken(Finding::error(Code::MissingFile, message).into()))
        }
    }
}

/// `None` unless the flat `chunks` fill `shape`.
fn join_runs(chunks: &[Stored], shape: &[u64]) -> Option<Part> {
    let mut runs = Vec::new();
    for chunk in chunks.iter().filter(|chunk| chunk.bytes > 0) {
        let Ok(Part::Range(range)) = &chunk.elements else { return None };
        runs.push((*chunk.tensor.placement().chunk.as_ref()?.offsets.first()?, range.clone()));
    }
    runs.sort_by_key(|(offset, _)| *offset);
    let joined = Part::Joined(runs.into_iter().map(|(_, range)| range).collect());
    (size_of_elements(chunks[0].dtype, shape) == Some(joined.bytes())).then_some(joined)
}
