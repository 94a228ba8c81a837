//! A preview of a window of one weight, or of the difference between two.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{FINE_BITS, Plot, Reduction, Stats};
use crate::checkpoint::{Input, Placement};
use crate::finding::{Code, Finding};
use crate::human;
use crate::quant::{self, Fetcher, Levels, Recipe, Weight, Window};
use crate::source::{Cost, SourceError};
use crate::table::{Cell, Table};

const BINS: usize = 96;
const USUAL_PIXELS: [u64; 2] = [512, 1024];
const MOST_PIXELS: u64 = 2048;

/// Up to this many values come with their codes and scales.
const MOST_CELLS: u64 = 1 << 16;

/// Which part of a tensor to show. Rows count from the top of the slice, if one is chosen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PreviewRequest {
    pub source: Input,
    #[serde(flatten)]
    pub placement: Placement,
    pub tensor: String,
    /// A source and a tensor in it, whose values are subtracted.
    pub minus: Option<(Input, String)>,
    /// One matrix of a stack.
    pub slice: Option<u64>,
    pub rows: Option<Range<u64>>,
    pub columns: Option<Range<u64>>,
    /// The most pixels, down and across.
    pub pixels: Option<[u64; 2]>,
}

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

/// What a request turned out to ask for.
pub struct Subjects<'a> {
    pub weight: &'a Weight,
    pub recipe: &'a Recipe,
    pub minus: Option<&'a Recipe>,
    pub window: Window,
    pixels: [u64; 2],
}

impl<'a> Subjects<'a> {
    pub fn new(request: &PreviewRequest, weight: &'a Weight, minus: Option<&'a Weight>) -> Result<Self, SourceError> {
        let refuse = |why: &str| SourceError::other(why).about(&weight.name);
        let recipe = weight.recipe().map_err(refuse)?;
        let minus = minus.map(|minus| match minus.shape == weight.shape {
            true => minus.recipe().map_err(refuse),
            false => Err(refuse("the two tensors differ in shape, so they have no difference")),
        });
        let (top, height) = match (request.slice, &weight.shape[..]) {
            (None, _) => (0, recipe.size[0]),
            (Some(slice), &[slices, rows, _]) if slice < slices => (slice * rows, rows),
            (Some(slice), shape) => {
                return Err(refuse(&format!("its shape {} has no slice {slice}", human::shape(shape))));
            }
        };
        let within = |range: &Option<Range<u64>>, size: u64| {
            range.as_ref().map_or(0..size, |range| range.start.min(size)..range.end.min(size))
        };
        let rows = within(&request.rows, height);
        let window =
            Window { rows: top + rows.start..top + rows.end, columns: within(&request.columns, recipe.size[1]) };
        if window.elements() == 0 {
            return Err(refuse(&format!("that holds no values; its shape is {}", human::shape(&weight.shape))));
        }
        let pixels = request.pixels.unwrap_or(USUAL_PIXELS).map(|pixels| pixels.clamp(1, MOST_PIXELS));
        Ok(Self { weight, recipe, minus: minus.transpose()?, window, pixels })
    }

    pub fn recipes(&self) -> Vec<&'a Recipe> {
        [self.recipe].into_iter().chain(self.minus).collect()
    }

    /// An empty reduction, for any share of the window.
    pub fn reduction(&self) -> Reduction {
        Reduction::with_plot(&self.window, self.pixels)
    }

    /// Adds one `tile` of the window, on the CPU.
    pub async fn add(
        &self,
        fetcher: &mut Fetcher<'_>,
        tile: Window,
        reduction: &mut Reduction,
    ) -> Result<(), SourceError> {
        let own = fetcher.tile(self.recipe, tile.clone()).await?;
        match self.minus {
            Some(base) => reduction.add_difference(&fetcher.tile(base, tile).await?, &own),
            None => reduction.add_tile(&own),
        }
        Ok(())
    }

    /// Reduces the whole window on one thread.
    pub async fn reduce(&self, fetcher: &mut Fetcher<'_>) -> Result<Reduction, SourceError> {
        let mut reduction = self.reduction();
        for tile in quant::tiles(&self.recipes(), &self.window, quant::tile_elements(&self.recipes())) {
            self.add(fetcher, tile, &mut reduction).await?;
        }
        Ok(reduction)
    }

    /// Adds the scale map and single values to the `reduction` of the whole window.
    pub async fn finish(
        &self,
        fetcher: &mut Fetcher<'_>,
        reduction: Reduction,
        device: &str,
    ) -> Result<Preview, SourceError> {
        let Reduction { stats, plot } = reduction;
        let plot = plot.ok_or_else(|| SourceError::other("no picture was drawn"))?;
        let (mut scale_map, mut cells) = (None, None);
        if let (Some(scaling), None) = (&self.recipe.scaling, self.minus) {
            let window = quant::group_window(self.recipe, &self.window);
            let mut scales = Reduction::with_plot(&window, self.pixels.map(|pixels| pixels.div_ceil(2)));
            for tile in quant::tiles(&[&scaling.scale], &window, quant::tile_elements(&[&scaling.scale])) {
                scales.add_tile(&fetcher.tile(&scaling.scale, tile).await?);
            }
            scale_map = scales.plot.as_ref().map(Picture::of);
        }
        if plot.step == [1, 1] && self.window.elements() <= MOST_CELLS && self.minus.is_none() {
            cells = Some(self.cells(fetcher).await?);
        }
        let codes = code_use(&plot);
        Ok(Preview {
            tensor: self.weight.name.clone(),
            format: self.weight.format.to_string(),
            shape: self.weight.shape.clone(),
            bits_per_weight: self.weight.bits_per_weight(),
            device: device.to_owned(),
            cost: Cost { of_bytes: self.weight.bytes, ..fetcher.cost },
            picture: Picture::of(&plot),
            histogram: Histogram::of(&plot, &stats),
            saturated: self.recipe.scaling.as_ref().and_then(|_| saturated(&codes, &self.recipe.levels)),
            stats,
            scale_map,
            codes,
            cells,
        })
    }

    async fn cells(&self, fetcher: &mut Fetcher<'_>) -> Result<Cells, SourceError> {
        let mut all = Vec::new();
        for window in quant::tiles(&[self.recipe], &self.window, MOST_CELLS) {
            let tile = fetcher.tile(self.recipe, window.clone()).await?;
            for row in window.rows {
                all.extend(window.columns.clone().enumerate().map(|(n, column)| ([row, column], tile.cell(row, n))));
            }
        }
        all.sort_by_key(|(position, _)| *position);
        Ok(Cells {
            codes: all.iter().map(|(_, cell)| cell.code).collect(),
            scales: all.iter().filter_map(|(_, cell)| cell.scale).collect(),
        })
    }
}

impl Picture {
    fn of(plot: &Plot) -> Self {
        let values = plot.peaks.iter().map(|peak| f32::from_bits(peak.rotate_right(1))).collect();
        Self { window: plot.window.clone(), step: plot.step, width: plot.width, values }
    }

    pub fn height(&self) -> usize {
        self.values.len() / self.width.max(1)
    }
}

impl Histogram {
    fn of(plot: &Plot, &Stats { min, max, .. }: &Stats) -> Self {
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

fn code_use(plot: &Plot) -> Vec<CodeUse> {
    let uses = (0..=u8::MAX).zip(&plot.levels).zip(&plot.codes);
    let mut uses: Vec<CodeUse> = uses
        .map(|((code, &level), &count)| CodeUse { code, level: level.is_finite().then_some(level), count })
        .collect();
    uses.sort_by(|a, b| a.level.unwrap_or(f32::INFINITY).total_cmp(&b.level.unwrap_or(f32::INFINITY)));
    uses
}

fn saturated(codes: &[CodeUse], levels: &Levels) -> Option<f64> {
    let mut finite = codes.iter().filter_map(|code| code.level);
    let (lowest, highest) = (finite.next()?, finite.next_back()?);
    // Most quantizers leave -128 unused.
    let lowest = if *levels == Levels::Signed { -highest } else { lowest };
    let at_ends = codes.iter().filter(|code| code.level.is_some_and(|level| level <= lowest || level >= highest));
    Some(at_ends.map(|code| code.count).sum::<u64>() as f64 / codes.iter().map(|code| code.count).sum::<u64>() as f64)
}

impl Preview {
    /// What is shown, in a line.
    pub fn caption(&self) -> String {
        let Picture { window: Window { rows, columns }, step, .. } = &self.picture;
        let blocks = if *step == [1, 1] {
            String::new()
        } else {
            format!(", each pixel the largest of {} × {}", step[0], step[1])
        };
        let (format, shape, device) = (&self.format, human::shape(&self.shape), &self.device);
        format!(
            "{format} {shape}; rows {}:{}, columns {}:{}{blocks}; decoded on {device}",
            rows.start, rows.end, columns.start, columns.end
        )
    }

    /// Only `scan` knows where such values belong, so here they are a warning.
    pub fn findings(&self) -> Vec<Finding> {
        let message = |position| {
            let (count, first) = (
                human::count(self.stats.nan + self.stats.inf, "value"),
                human::shape(&quant::index_of(&self.shape, position)),
            );
            Finding::warning(Code::NonFinite, format!("NaN or infinite in {count}, the first at {first}"))
                .about_tensor(&self.tensor)
        };
        self.stats.first_bad.map(message).into_iter().collect()
    }

    /// All but its pictures, for a program.
    pub fn summary(&self) -> serde_json::Value {
        let Self {
            tensor,
            format,
            shape,
            device,
            cost,
            stats,
            picture,
            histogram,
            codes,
            saturated,
            bits_per_weight,
            ..
        } = self;
        let [min, max, mean, std] = stats.summary().map_or([None; 4], |summary| summary.map(Some));
        serde_json::json!({
            "tensor": tensor, "format": format, "shape": shape, "bits_per_weight": bits_per_weight,
            "device": device, "window": picture.window, "cost": cost,
            "min": min, "max": max, "mean": mean, "std": std, "zeros": stats.zeros, "nan": stats.nan, "inf": stats.inf,
            "histogram": histogram, "codes": codes, "saturated": saturated,
        })
    }

    /// The count of each code that means a number, and the lowest and highest of those.
    pub fn code_chart(&self) -> (Vec<u64>, [f64; 2]) {
        let (levels, counts): (Vec<f32>, Vec<u64>) =
            self.codes.iter().filter_map(|code| Some((code.level?, code.count))).unzip();
        (counts, [levels.first(), levels.last()].map(|level| level.map_or(0.0, |&level| level.into())))
    }

    pub fn table(&self) -> Table {
        let Stats { zeros, nan, inf, first_bad, .. } = self.stats;
        let moments = ["min", "max", "mean", "deviation"].into_iter().zip(self.stats.summary().into_iter().flatten());
        let counts = [("values", self.stats.count()), ("zeros", zeros), ("NaN", nan), ("infinite", inf)];
        let rows = moments
            .map(|(name, value)| (name, Cell::Real(value)))
            .chain(counts.map(|(name, count)| (name, Cell::Number(count))));
        let others = [
            first_bad.map(|position| {
                ("first not finite", Cell::Text(human::shape(&quant::index_of(&self.shape, position))))
            }),
            self.saturated.map(|share| ("saturated codes", Cell::Text(human::percent(share)))),
            self.bits_per_weight.map(|bits| ("bits per weight", Cell::Real(bits))),
        ];
        Table::new(
            ["statistic", "value"],
            rows.chain(others.into_iter().flatten()).map(|(name, value)| [Cell::of_text(name), value]),
        )
    }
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
