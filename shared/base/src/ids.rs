//! Typed positions of the things that a check looks at. Unlike names, two of them never clash.

/// Which of a check's checkpoints something is in. A check of one checkpoint has only a base.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Side {
    Base,
    Other,
    Adapter,
}

impl Side {
    /// The two sides of a comparison.
    pub const BOTH: [Self; 2] = [Self::Base, Self::Other];

    /// The side that this one is compared with.
    pub fn opposite(self) -> Self {
        match self {
            Self::Base | Self::Adapter => Self::Other,
            Self::Other => Self::Base,
        }
    }

    /// What messages call it.
    pub fn label(self) -> &'static str {
        match self {
            Self::Base => "base",
            Self::Other => "other side",
            Self::Adapter => "adapter",
        }
    }
}

/// A file, by its position among those that were looked for on its side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FileId {
    pub side: Side,
    pub index: usize,
}

/// A weight, by its position among those of all models on its side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TensorId {
    pub side: Side,
    pub index: usize,
}

/// A digest, size, count or total that a manifest or listing states.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ClaimId(pub usize);
