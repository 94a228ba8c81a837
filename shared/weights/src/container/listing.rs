//! What a weights file holds, in the same terms for every container.

use std::ops::Range;
use std::sync::Arc;

use arcstr::ArcStr;

use super::{Holds, Metadata};
use crate::dtype::{DType, element_count};

/// The table of contents of a weights file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Listing {
    /// In the order of their data.
    pub tensors: Vec<StoredTensor>,
    pub metadata: Metadata,
    pub holds: Holds,
    /// The file offset at which the header ends and tensor data begins. Zero in an archive.
    pub data_start: u64,
    /// Where its zip archives are, if it has one for each tensor.
    pub archives: Option<Vec<Range<u64>>>,
    /// The values of its pickle that say how the files of ranks fit together, by their dotted paths.
    pub rank_record: serde_json::Map<String, serde_json::Value>,
    /// In ONNX.
    pub graph: Option<Arc<super::onnx::Graph>>,
}

/// A tensor, or one chunk of it, in its file. Offsets are `u64` because `usize` stops at 4 GiB in the browser.
#[derive(Clone, Debug, PartialEq)]
pub struct StoredTensor {
    pub name: ArcStr,
    pub dtype: DType,
    /// The name of `dtype`, or what the file calls a type that is not known.
    pub dtype_name: ArcStr,
    /// Slowest dimension first.
    pub shape: Arc<[u64]>,
    /// Where its bytes begin and end, counted from [`Listing::data_start`].
    pub start: u64,
    pub end: u64,
    pub storage: Storage,
}

/// Where a tensor's elements are among its bytes.
#[derive(Clone, Debug, PartialEq)]
pub enum Storage {
    /// Its bytes are all of its elements, row by row and little-endian.
    Plain,
    Placed(Box<Placement>),
}

/// The default is that of a plain tensor.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Placement {
    /// In elements. The tensor's bytes then run from its first element to its last.
    pub strides: Option<Vec<u64>>,
    /// Where its elements are in what its bytes, a deflate stream, inflate to.
    pub inflated: Option<Range<u64>>,
    /// Its elements, if its file has them in another form. It then has no bytes of its own.
    pub decoded: Option<Arc<[u8]>>,
    pub chunk: Option<ChunkPosition>,
    pub is_big_endian: bool,
    /// Why its elements are not read.
    pub refusal: Option<ArcStr>,
}

/// The place of a chunk in the tensor that it is part of.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ChunkPosition {
    pub offsets: Vec<u64>,
    /// The shape of that tensor, if the container records it.
    pub whole: Option<Vec<u64>>,
    /// The chunk is a run of that tensor's elements, whatever its shape, and has just one offset.
    pub is_flat: bool,
    /// Ranks that each hold the same chunk number their copies from zero.
    pub copy: u32,
}

static PLAIN: Placement =
    Placement { strides: None, inflated: None, decoded: None, chunk: None, is_big_endian: false, refusal: None };

impl Listing {
    /// Bytes of tensor data.
    pub fn payload(&self) -> u64 {
        if self.data_start > 0 {
            return self.tensors.iter().map(|tensor| tensor.end).max().unwrap_or(0);
        }
        // In an archive, other records lie between the tensors, and tensors may share their bytes.
        let mut total = 0;
        let mut reached = 0;
        for tensor in &self.tensors {
            total += tensor.end.saturating_sub(tensor.start.max(reached));
            reached = tensor.end.max(reached);
        }
        total
    }

    /// Where one of its tensors starts in the file.
    pub fn offset_of(&self, tensor: &StoredTensor) -> u64 {
        self.data_start.saturating_add(tensor.start)
    }
}

impl StoredTensor {
    /// A plain one.
    pub fn new(name: &str, dtype_name: &str, shape: Arc<[u64]>, Range { start, end }: Range<u64>) -> Self {
        let dtype = DType::from_name(dtype_name);
        let dtype_name = dtype.name().unwrap_or_else(|| dtype_name.into());
        Self { name: name.into(), dtype, dtype_name, shape, start, end, storage: Storage::Plain }
    }

    /// `None` if the product overflows.
    pub fn elements(&self) -> Option<u64> {
        element_count(&self.shape)
    }

    pub fn bytes(&self) -> u64 {
        self.end.saturating_sub(self.start)
    }

    pub fn placement(&self) -> &Placement {
        match &self.storage {
            Storage::Plain => &PLAIN,
            Storage::Placed(placement) => placement,
        }
    }

    pub fn set_placement(&mut self, placement: Placement) {
        self.storage = if placement == PLAIN { Storage::Plain } else { Storage::Placed(placement.into()) };
    }

    pub fn set_chunk(&mut self, position: ChunkPosition) {
        self.set_placement(Placement { chunk: Some(position), ..self.placement().clone() });
    }
}

/// The strides of Fortran order, in which the first dimension is the fastest.
pub fn column_major_strides(shape: &[u64]) -> Vec<u64> {
    (0..shape.len()).map(|axis| element_count(&shape[..axis]).unwrap_or(u64::MAX)).collect()
}
