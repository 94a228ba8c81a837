//! What `check-conversion` found.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a conversion check adds to a comparison, whose base is the source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ConversionDetails {
    pub wrong: Vec<WrongWeight>,
    /// Of the weights that were compared, in the source and then in the conversion.
    pub bits_per_weight: Option<[f64; 2]>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WrongWeight {
    /// As the source has it.
    pub name: String,
    pub cause: Cause,
}

/// Why a converted weight is wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    Missing,
    Reshaped,
    Zeroed,
    NonFinite,
    Transposed,
    RowsPermuted,
    /// A constant was added.
    Offset,
    Scaled,
    /// Its rows or columns each have a factor of their own.
    ChannelsScaled,
    /// Its columns are mixed, in a way that keeps the angles between its rows.
    Rotated,
    ColumnsPermuted,
    /// Its values are its source's, some places earlier or later.
    Shifted,
    /// It holds another weight's values.
    Swapped,
    /// Most of it is right, and some values or rows are not.
    Damaged,
    /// It was quantized from other values, which are near its source's.
    OtherSource,
    /// It follows its source, but less closely than its format should.
    Noisy,
    Unrelated,
    /// Too many weights are wrong for each to be looked into.
    Unexplained,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}
