//! A preview of a window of one weight, or of the difference between two.

mod layout;
mod tables;
mod wide;
mod words;
mod zoom;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use layout::Tick;
pub use wide::WideType;
pub use zoom::{Frame, Move, Point};

use super::{FINE_BITS, Plot, Stats};
use crate::quant::{Codebook, Window};
use crate::source::Cost;

const BINS: usize = 96;

/// The value furthest from zero in each block of a window.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Picture {
    pub window: Window,
    /// Rows and columns to a pixel.
    pub step: [u64; 2],
    pub width: usize,
    /// Little-endian `f32`, in base64, since JSON has no NaN.
    #[serde(with = "floats")]
    #[schemars(with = "String")]
    pub values: Vec<f32>,
}

/// Equal bins from `min` to `max`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Histogram {
    pub min: f64,
    pub max: f64,
    pub counts: Vec<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CodeUse {
    pub code: u8,
    /// `None` for a code that means no number.
    pub level: Option<f32>,
    pub count: u64,
}

/// What each value of a picture is made of, when it shows single values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cells {
    pub codes: Vec<u64>,
    #[serde(with = "floats")]
    #[schemars(with = "String")]
    pub scales: Vec<f32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Preview {
    pub tensor: String,
    pub format: String,
    pub shape: Vec<u64>,
    pub bits_per_weight: Option<f64>,
    /// `cpu`, or the name of a graphics adapter.
    pub device: String,
    pub cost: Cost,
    pub stats: Stats,
    pub picture: Picture,
    pub histogram: Histogram,
    pub scale_map: Option<Picture>,
    /// In the order of their levels.
    pub codes: Vec<CodeUse>,
    /// The share of codes at either end of their range.
    pub saturated: Option<f64>,
    pub cells: Option<Cells>,
}

impl Picture {
    pub fn of(plot: &Plot) -> Self {
        // Devices give a NaN different bits, and a picture must not depend on the device.
        let peaks = plot.peaks.iter().map(|peak| f32::from_bits(peak.rotate_right(1)));
        let values = peaks.map(|peak| if peak.is_nan() { f32::NAN } else { peak }).collect();
        Self { window: plot.window.clone(), step: plot.step, width: plot.width, values }
    }

    pub fn height(&self) -> usize {
        self.values.len() / self.width.max(1)
    }
}

impl Histogram {
    pub fn of(plot: &Plot, &Stats { min, max, .. }: &Stats) -> Self {
        let mut counts = vec![0; if max > min { BINS } else { 1 }];
        for (leading, &count) in plot.fine.iter().enumerate().filter(|(_, count)| **count > 0) {
            let value = f64::from(f32::from_bits((leading as u32) << (32 - FINE_BITS)));
            if value.is_finite() {
                let bin = ((value - min) / (max - min) * BINS as f64) as usize;
                let last = counts.len() - 1;
                counts[bin.min(last)] += count;
            }
        }
        Self { min, max, counts }
    }
}

pub fn code_use(plot: &Plot) -> Vec<CodeUse> {
    let uses = (0..=u8::MAX).zip(&plot.levels).zip(&plot.codes);
    let mut uses: Vec<CodeUse> = uses
        .map(|((code, &level), &count)| CodeUse { code, level: level.is_finite().then_some(level), count })
        .collect();
    uses.sort_by(|a, b| a.level.unwrap_or(f32::INFINITY).total_cmp(&b.level.unwrap_or(f32::INFINITY)));
    uses
}

pub fn saturated(codes: &[CodeUse], levels: &Codebook) -> Option<f64> {
    let mut finite = codes.iter().filter_map(|code| code.level);
    let (lowest, highest) = (finite.next()?, finite.next_back()?);
    // Most quantizers leave -128 unused.
    let lowest = if *levels == Codebook::Signed { -highest } else { lowest };
    let at_ends = codes.iter().filter(|code| code.level.is_some_and(|level| level <= lowest || level >= highest));
    Some(at_ends.map(|code| code.count).sum::<u64>() as f64 / codes.iter().map(|code| code.count).sum::<u64>() as f64)
}

mod floats {
    use base64::Engine;
    use base64::engine::general_purpose::STANDARD;
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(values: &[f32], serializer: S) -> Result<S::Ok, S::Error> {
        serializer
            .serialize_str(&STANDARD.encode(values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<u8>>()))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<f32>, D::Error> {
        let bytes = STANDARD.decode(String::deserialize(deserializer)?).map_err(de::Error::custom)?;
        Ok(bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect())
    }
}
