//! Finds the bytes of a tensor that an archive describes by an offset and strides.

use std::borrow::Cow;
use std::ops::Range;

use super::Stop;
use super::zip::{Archive, Member, Method};
use crate::container::{Placement, StoredTensor};
use crate::dtype::element_count;
use crate::{human, limits};

/// A tensor as its file describes it, before its storage is found.
pub struct Described {
    pub name: String,
    pub dtype: Cow<'static, str>,
    /// Bytes in an element.
    pub width: u64,
    pub shape: Vec<u64>,
    /// `None` for row-major order.
    pub strides: Option<Vec<u64>>,
    /// Bytes from the start of its storage.
    pub offset: u64,
}

/// A run of bytes that tensors draw on.
#[derive(Clone)]
pub struct Buffer {
    /// Where it is in the file.
    pub data: Range<u64>,
    /// Its size once inflated, if it is deflated.
    pub inflated_size: Option<u64>,
}

impl Buffer {
    /// `data` is where `member` is in `archive`.
    pub fn of_member(archive: &Archive, member: &Member, data: &Range<u64>) -> Result<Self, Stop> {
        if member.method == Method::Other {
            return Err(member.not_read());
        }
        let base = archive.file.part.start;
        let inflated_size = (member.method == Method::Deflated).then_some(member.size);
        Ok(Self { data: base + data.start..base + data.end, inflated_size })
    }
}

impl Described {
    /// One of which only the name and perhaps the shape are known.
    pub fn unknown(name: String, shape: Vec<u64>) -> Self {
        Self { name, dtype: "unknown".into(), width: 0, shape, strides: None, offset: 0 }
    }

    pub fn refused(self, why: &str) -> StoredTensor {
        self.into_tensor(0..0, Placement { refusal: Some(why.into()), ..Placement::default() })
    }

    fn into_tensor(self, bytes: Range<u64>, placement: Placement) -> StoredTensor {
        let mut tensor = StoredTensor::new(&self.name, &self.dtype, self.shape.into(), bytes);
        tensor.set_placement(placement);
        tensor
    }

    /// Finds its bytes in `storage`. If they are not there, it is refused and `faults` is told why.
    pub fn placed_in(self, storage: &Buffer, faults: &mut Vec<Stop>) -> StoredTensor {
        let size = storage.inflated_size.unwrap_or(storage.data.end - storage.data.start);
        let Some((elements, bytes)) = self.extent().filter(|(_, bytes)| bytes.end <= size) else {
            let (name, size) = (human::clip(&self.name, 200), human::count(size, "byte"));
            faults.push(Stop::damaged(format!("{name} reaches past the {size} that are stored for it")));
            return self.refused("it reaches past the data that is stored for it");
        };
        if elements > limits::EXPANDED_ELEMENTS.max(bytes.end - bytes.start) {
            return self.refused("it repeats its stored values more often than the limit allows");
        }
        let mut placement = Placement::default();
        if elements > 0 && !self.is_row_major() {
            placement.strides = self.strides.clone();
        }
        let mut range = storage.data.start + bytes.start..storage.data.start + bytes.end;
        if storage.inflated_size.is_some() {
            range = storage.data.start..if elements > 0 { storage.data.end } else { storage.data.start };
            placement.inflated = (elements > 0).then_some(bytes);
        }
        self.into_tensor(range, placement)
    }

    /// How many elements it has, and its bytes from the first to the last. `None` on overflow.
    fn extent(&self) -> Option<(u64, Range<u64>)> {
        let elements = element_count(&self.shape)?;
        let spanned = match &self.strides {
            _ if elements == 0 => return Some((0, 0..0)),
            None => elements,
            Some(strides) => {
                let reach = |sum: u64, (size, stride): (&u64, &u64)| sum.checked_add((size - 1).checked_mul(*stride)?);
                self.shape.iter().zip(strides).try_fold(1, reach)?
            }
        };
        Some((elements, self.offset..self.offset.checked_add(spanned.checked_mul(self.width)?)?))
    }

    /// The stride of an axis of one element means nothing, and PyTorch leaves any value there.
    fn is_row_major(&self) -> bool {
        let Some(strides) = &self.strides else { return true };
        let mut expected = 1;
        self.shape.iter().zip(strides).rev().all(|(&size, &stride)| {
            let fits = size == 1 || stride == expected;
            expected *= size;
            fits
        })
    }
}
