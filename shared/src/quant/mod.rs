//! From stored tensors to the weights that they stand for, and from those to values.
//!
//! Each format's file only recognises its tensors and describes them as a [`Recipe`]. One decoder,
//! [`Tile`], follows any recipe.

mod checkpoint;
mod codebook;
mod config;
mod fetch;
mod formats;
mod group;
mod inflate;
mod lines;
mod module;
mod names;
mod packed;
mod patterns;
mod recipe;
mod rules;
mod smoothing;
mod stored;
mod tile;
mod tiling;
mod window;
mod words;
mod zero_points;

use std::borrow::Cow;
use std::sync::Arc;

pub(crate) use checkpoint::DeclaredQuantization;
pub use checkpoint::{UnreadTensors, Weights};
pub use codebook::Codebook;
pub(crate) use codebook::power_of_two;
pub(crate) use config::{Config, GPTQ_CONFIG, MODELOPT_CONFIG};
pub(crate) use fetch::plan_reads;
pub use fetch::{Fetcher, group_window};
pub(crate) use formats::has_merged_global_scale;
pub use formats::is_activation_scale;
pub use packed::{Operand, PackedTile};
pub(crate) use patterns::{ModuleList, Syntax};
pub(crate) use recipe::LONGEST_READ;
pub use recipe::{Axis, Bias, ByteRange, Field, Groups, Layout, Recipe, Scaling};
pub(crate) use rules::Rules;
pub use tile::{Decoded, Operands, Tile};
pub(crate) use tiling::tile_elements_in;
pub use tiling::{tile_elements, tiles};
pub(crate) use window::Order;
pub use window::{Window, index_of, matrix};
pub(crate) use words::WordSink;

use crate::name::Role;
use crate::verdict::Finding;

/// The format of tensors that are packed in a way that is not known.
pub const UNKNOWN: &str = "unknown packing";

/// What can be had of a weight's values.
#[derive(Clone, Debug, PartialEq)]
pub enum Values {
    Decodable(Recipe),
    /// Only its bytes, for this reason.
    Opaque(ByteRange, String),
    /// Nothing. The finding does not name the weight.
    Broken(Box<Finding>),
}

/// A logical tensor.
#[derive(Clone, Debug, PartialEq)]
pub struct Weight {
    /// In a source with several models, all but the main one put their own name before this.
    pub name: String,
    pub role: Role,
    /// A quantization format, or a plain dtype.
    pub format: Cow<'static, str>,
    pub shape: Vec<u64>,
    /// `None` if the packing is unknown or broken.
    pub parameters: Option<u64>,
    /// Of all its stored tensors.
    pub bytes: u64,
    /// The file that holds its codes.
    pub file: Arc<str>,
    /// The names of its stored tensors, unless it is stored as just itself.
    pub stored: Vec<String>,
    /// The scales for activations that are stored with it, by role.
    pub activation_scales: Vec<(String, Recipe)>,
    pub values: Values,
}

impl Weight {
    pub fn is_quantized(&self) -> bool {
        !self.stored.is_empty() || crate::header::dtype_bits(&self.format).is_none()
    }

    pub fn bits_per_weight(&self) -> Option<f64> {
        self.parameters.filter(|&count| count > 0).map(|count| self.bytes as f64 * 8.0 / count as f64)
    }

    /// Whether calibration left it a scale with which to quantize its inputs.
    pub(crate) fn has_input_scale(&self) -> bool {
        self.activation_scales.iter().any(|(role, _)| role != formats::SMOOTHING && role != "output_scale")
    }

    /// The recipe, or why there is none.
    pub fn recipe(&self) -> Result<&Recipe, &str> {
        match &self.values {
            Values::Decodable(recipe) => Ok(recipe),
            Values::Opaque(_, why) => Err(why),
            Values::Broken(finding) => Err(&finding.message),
        }
    }

    /// A finding about this weight, which names it.
    pub fn blame(&self, finding: Finding) -> Finding {
        Finding { file: Some(self.file.to_string()), ..finding.about_tensor(&self.name) }
    }
}
