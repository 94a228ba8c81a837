//! The kinds of file that hold tensors. Each lists its tensors in the same way, as a [`Listing`].
//!
//! To add one, write its [`Container`] in a file of its own, and name that in [`ALL`].

mod archive;
mod diagnosis;
pub mod distributed;
mod gguf;
mod header;
mod inspection;
mod listing;
mod metadata;
mod npy;
mod npz;
pub mod onnx;
mod pickle;
pub mod ranks;
mod safetensors;
mod torch;

use futures::future::LocalBoxFuture;

pub use self::archive::{Draft, Ranges, Stop, crc};
pub use self::gguf::arrays::read_arrays;
use self::header::HeaderParser;
pub use self::header::little_endian;
pub use self::inspection::{Inspection, SNIFF_BYTES, inspect};
pub use self::listing::{ChunkPosition, Listing, Placement, Storage, StoredTensor, column_major_strides};
pub use self::metadata::{MetaValue, Metadata};
pub use self::npy::write as npy_header;
use crate::format::Format;

/// The first that takes a file lists it.
const ALL: &[&Container] = &[
    &safetensors::CONTAINER,
    &gguf::CONTAINER,
    &npy::CONTAINER,
    &distributed::CONTAINER,
    &npz::CONTAINER,
    &onnx::CONTAINER,
    &torch::CONTAINER,
];

/// A kind of file that holds tensors.
pub struct Container {
    /// Whether a file of this name and format is one.
    takes: fn(&str, Format) -> bool,
    pub holds: Holds,
    pub lister: Lister,
}

/// What the tensors of a container are.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Holds {
    /// A model, which the config beside it describes.
    #[default]
    Model,
    /// A model whose settings are in its own metadata.
    SelfDescribedModel,
    /// Named arrays, which may be a model's or just data.
    ModelOrData,
    /// One array of data, such as a shard of a cache. It is named after its file.
    Data,
    /// The constants of a graph, among which are a model's weights.
    Graph,
    /// The state of an optimizer, whatever its tensors are called.
    OptimizerState,
}

/// How a container's tensors are found.
#[derive(Clone, Copy)]
pub enum Lister {
    /// A header at the start of the file lists them. [`inspect`] reads it.
    Header(HeaderParser),
    /// It takes reads all over the file, so a survey spares those for files that it can leave out.
    Archive(ListArchive),
    /// Another file of the same save says where they are: see [`distributed::Plan`].
    Plan,
}

/// Adds a file's tensors to a draft. After an error, the draft has those that were found.
pub type ListArchive = for<'a> fn(&'a Ranges<'a>, &'a mut Draft) -> LocalBoxFuture<'a, Result<(), Stop>>;

impl Container {
    /// That of the file called `name`, whose content has this `format`.
    pub fn find(name: &str, format: Format) -> Option<&'static Self> {
        ALL.iter().copied().find(|container| (container.takes)(name, format))
    }

    /// The one that a file's name promises.
    pub fn from_name(name: &str) -> Option<&'static Self> {
        Self::find(name, Format::of_name(name)?)
    }
}

impl Holds {
    /// What a file's name promises.
    pub fn from_name(name: &str) -> Self {
        Container::from_name(name).map_or(Self::Model, |container| container.holds)
    }

    pub fn may_be_data(self) -> bool {
        matches!(self, Self::ModelOrData | Self::Data)
    }
}
