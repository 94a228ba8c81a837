//! Why a tensor's values cannot be had.

use arcstr::ArcStr;

use super::ViewError;
use crate::verdict::Finding;

/// Each reads as a clause about the tensor, which it does not name.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unread {
    #[error("its file is cut short")]
    CutShort,
    #[error("its shape disagrees with its bytes")]
    ShapeMisfit,
    /// Its container does not give its elements, for this reason.
    #[error("{0}")]
    Refused(ArcStr),
    #[error("the dtype {0} is not decoded")]
    UnknownDtype(ArcStr),
    #[error("big-endian data is not decoded")]
    BigEndian,
    #[error("its packing is unknown: {0}")]
    UnknownPacking(ArcStr),
    #[error("its scales are not here, and may be in a shard that was not read")]
    ScalesElsewhere,
    #[error("some of its chunks may be in a file that was not read")]
    ChunksElsewhere,
    #[error("a receipt holds only its digest")]
    OnlyDigest,
    /// Its stored tensors contradict one another or the config. That is an error of the weight's own.
    #[error("{}", .0.message)]
    Broken(Box<Finding>),
}

impl Unread {
    /// Whether its bytes are there and fit its shape, so that only their meaning is unknown.
    pub fn is_only_undecoded(&self) -> bool {
        matches!(self, Self::UnknownDtype(_) | Self::BigEndian | Self::UnknownPacking(_))
    }
}

impl From<ViewError> for Unread {
    fn from(error: ViewError) -> Self {
        Self::Refused(error.0.into())
    }
}
