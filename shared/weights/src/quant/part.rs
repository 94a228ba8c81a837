//! The bytes of one stored tensor, which a recipe draws on.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::source::Location;
use crate::tensor::TensorView;

/// Some bytes of a file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ByteRange {
    pub at: Arc<Location>,
    pub offset: u64,
    pub bytes: u64,
}

impl ByteRange {
    /// In its file.
    pub fn range(&self) -> Range<u64> {
        self.offset..self.offset.saturating_add(self.bytes)
    }
}

/// Where in their files the `wanted` bytes of the `joined` ranges are.
pub(super) fn pieces_of(joined: &[ByteRange], wanted: Range<u64>) -> Vec<(&Location, Range<u64>)> {
    let mut pieces = Vec::new();
    let mut start = 0;
    for range in joined {
        let (from, to) = (wanted.start.max(start), wanted.end.min(start + range.bytes));
        if from < to {
            pieces.push((&*range.at, range.offset + from - start..range.offset + to - start));
        }
        start += range.bytes;
    }
    pieces
}

/// A tensor's elements, one after the other. A [`super::Fetcher`] reads any range of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Part {
    /// They lie just so in a file.
    Range(ByteRange),
    Inflated(Arc<Inflated>),
    /// They are these ranges, one after the other.
    Joined(Arc<[ByteRange]>),
    /// Their file has them in a form that had to be decoded to list it.
    Decoded(Arc<[u8]>),
    /// They are strided or in chunks, and have to be put in order. Each is `width` bytes long.
    Gathered {
        view: TensorView,
        width: u64,
    },
}

/// Some of what a raw deflate stream inflates to.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Inflated {
    pub stream: ByteRange,
    pub content: Range<u64>,
}

impl From<ByteRange> for Part {
    fn from(range: ByteRange) -> Self {
        Self::Range(range)
    }
}

impl Part {
    /// How long it is.
    pub fn bytes(&self) -> u64 {
        match self {
            Self::Range(range) => range.bytes,
            Self::Joined(ranges) => ranges.iter().map(|range| range.bytes).sum(),
            Self::Decoded(bytes) => bytes.len() as u64,
            Self::Inflated(inflated) => inflated.content.end - inflated.content.start,
            Self::Gathered { view, width } => view.whole().elements().saturating_mul(*width),
        }
    }

    /// Where it is in files.
    pub fn byte_ranges(&self) -> Vec<&ByteRange> {
        match self {
            Self::Range(range) => vec![range],
            Self::Joined(ranges) => ranges.iter().collect(),
            Self::Decoded(_) => Vec::new(),
            Self::Inflated(inflated) => vec![&inflated.stream],
            Self::Gathered { view, .. } => view.byte_ranges(),
        }
    }

    /// Whether it can only be read front to back.
    pub fn is_sequential(&self) -> bool {
        match self {
            Self::Range(_) | Self::Joined(_) | Self::Decoded(_) => false,
            Self::Inflated(_) => true,
            Self::Gathered { view, .. } => view.is_sequential(),
        }
    }
}
