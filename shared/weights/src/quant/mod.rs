//! From stored tensors to the weights that they stand for, and from those to values.
//!
//! Each format's file only recognises its tensors and describes them as a [`Recipe`]. One decoder,
//! [`Tile`], follows any recipe.

mod builder;
mod codebook;
mod config;
mod fetch;
mod formats;
mod gaps;
mod graph;
mod group;
mod inflate;
mod lines;
mod module;
mod packed;
mod part;
mod patterns;
mod recipe;
mod rules;
mod stored;
mod stored_matrix;
mod tile;
mod tiling;
mod weight;
mod window;
mod words;
mod zero_points;

pub use builder::Builder;
pub use codebook::Codebook;
pub use codebook::power_of_two;
pub use config::{Config, GPTQ_CONFIG, MODELOPT_CONFIG};
pub(crate) use fetch::plan_reads;
pub use fetch::{Fetcher, group_window};
pub use formats::has_merged_global_scale;
pub use formats::is_activation_scale;
pub use graph::group_by_graph;
pub use group::{group, is_described, may_hold_codes};
pub use packed::{Operand, PackedTile};
pub use part::{ByteRange, Inflated, Part};
pub use patterns::{ModuleList, Syntax, entries};
pub(crate) use recipe::LONGEST_READ;
pub use recipe::{Axis, Bias, Field, Groups, Layout, Recipe, Scaling};
pub use rules::Rules;
pub use stored_matrix::StoredMatrix;
pub use tile::{Decoded, Operands, Tile};
pub(crate) use tiling::{tile_elements, tiles};
pub use weight::Weight;
pub(crate) use window::Order;
pub use window::{Window, index_of, matrix};
pub(crate) use words::WordSink;

/// The format of tensors that are packed in a way that is not known.
const UNKNOWN: &str = "unknown packing";
