//! Which part of which tensor a preview is asked for, and reading it.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Cells, Histogram, Picture, Preview, code_use, saturated};
use crate::check::Opened;
use crate::checkpoint::{Input, Placement};
use crate::human;
use crate::quant::{self, Fetcher, Recipe, Weight, Window};
use crate::source::{Cost, Location, SourceError};
use crate::values::Reduction;

const USUAL_PIXELS: [u64; 2] = [512, 1024];
const MOST_PIXELS: u64 = 2048;

/// Up to this many values come with their codes and scales.
const MOST_CELLS: u64 = 1 << 16;

/// A tensor, and where it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Address {
    pub source: Input,
    #[serde(flatten)]
    pub placement: Placement,
    pub tensor: String,
}

/// Which part of a tensor to show. Rows count from the top of the slice, if one is chosen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PreviewRequest {
    #[serde(flatten)]
    pub of: Address,
    /// A tensor whose values are subtracted.
    pub minus: Option<Address>,
    /// One matrix of a stack.
    pub slice: Option<u64>,
    pub rows: Option<Range<u64>>,
    pub columns: Option<Range<u64>>,
    /// The most pixels, down and across.
    pub pixels: Option<[u64; 2]>,
}

impl PreviewRequest {
    /// Every place that it names.
    pub fn places(&mut self) -> impl Iterator<Item = &mut Location> {
        let addresses = [&mut self.of].into_iter().chain(&mut self.minus);
        addresses.flat_map(|Address { source, placement, .. }| source.at_mut().into_iter().chain(placement.places()))
    }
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
    /// `base` is the source of the request's `minus`.
    pub fn new(request: &PreviewRequest, opened: &'a Opened, base: Option<&'a Opened>) -> Result<Self, SourceError> {
        let weight = opened.find(&request.of.tensor)?;
        let minus = base.zip(request.minus.as_ref()).map(|(base, minus)| base.find(&minus.tensor)).transpose()?;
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
                let shape = human::shape(shape);
                return Err(refuse(&format!(
                    "its shape {shape} has no slice {slice}; a slice is one matrix of a stack"
                )));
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

    /// The window, in the pieces that suit the CPU.
    pub fn tiles(&self) -> impl Iterator<Item = Window> + use<> {
        let recipes = self.recipes();
        quant::tiles(&recipes, &self.window, quant::tile_elements(&recipes))
    }

    /// Reduces the whole window on one thread.
    pub async fn reduce(&self, fetcher: &mut Fetcher<'_>) -> Result<Reduction, SourceError> {
        self.reduce_tiles(fetcher, self.tiles()).await
    }

    /// Reduces some of its [`Subjects::tiles`].
    pub async fn reduce_tiles(
        &self,
        fetcher: &mut Fetcher<'_>,
        tiles: impl Iterator<Item = Window>,
    ) -> Result<Reduction, SourceError> {
        let mut reduction = self.reduction();
        for tile in tiles {
            self.add(fetcher, tile, &mut reduction).await?;
        }
        Ok(reduction)
    }

    /// The scales under the window, if it has a scale map.
    pub fn scales(&self) -> Option<Self> {
        let scaling = self.recipe.scaling.as_ref().filter(|_| self.minus.is_none())?;
        let (window, pixels) = (quant::group_window(self.recipe, &self.window), self.pixels.map(|n| n.div_ceil(2)));
        Some(Self { recipe: &scaling.scale, window, pixels, ..*self })
    }

    /// Adds the scale map and single values to the `reduction` of the whole window.
    pub async fn finish(
        &self,
        fetcher: &mut Fetcher<'_>,
        reduction: Reduction,
        device: &str,
    ) -> Result<Preview, SourceError> {
        let scales = match self.scales() {
            Some(scales) => Some(scales.reduce(fetcher).await?),
            None => None,
        };
        self.finish_with(fetcher, reduction, scales, device).await
    }

    /// The same, for a caller that has reduced the [`Subjects::scales`] too.
    pub async fn finish_with(
        &self,
        fetcher: &mut Fetcher<'_>,
        reduction: Reduction,
        scales: Option<Reduction>,
        device: &str,
    ) -> Result<Preview, SourceError> {
        let Reduction { stats, plot } = reduction;
        let plot = plot.ok_or_else(|| SourceError::other("no picture was drawn"))?;
        let mut cells = None;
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
            scale_map: scales.and_then(|scales| scales.plot).as_ref().map(Picture::of),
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
