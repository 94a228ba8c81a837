//! Reads the stored values of a weight together with the level and the scale of each.

use shardlens_kernels::Coded;

use super::rule::nested_block;
use crate::quant::{Fetcher, Order, Recipe, Tile, Window};
use crate::source::SourceError;
use crate::tensor::{TensorView, ViewReader};

/// A few thousand values, row by row.
#[derive(Clone, Default)]
pub struct Batch {
    pub window: Window,
    pub values: Vec<f32>,
    pub levels: Vec<f32>,
    pub scales: Vec<f32>,
    /// The scale of each scale. Empty unless bitsandbytes has nested them.
    pub outer_scales: Vec<f32>,
}

impl Batch {
    pub fn coded(&self) -> Coded<'_> {
        Coded { values: &self.values, levels: &self.levels, scales: &self.scales }
    }

    /// The number of each row, and where its values are.
    pub fn rows(&self) -> impl Iterator<Item = (u64, std::ops::Range<usize>)> + use<> {
        let width = self.window.width() as usize;
        self.window.rows.clone().enumerate().map(move |(n, row)| (row, n * width..(n + 1) * width))
    }
}

/// A weight, and views of what its values are made of.
pub struct StoredViews<'a> {
    values: &'a TensorView,
    /// `None` where one tile gives all three, or the values are plain floats.
    levels_and_scales: Option<[TensorView; 2]>,
    outer_scales: Option<TensorView>,
}

pub struct StoredReader<'a> {
    values: ViewReader<'a>,
    levels_and_scales: Option<[ViewReader<'a>; 2]>,
    outer_scales: Option<ViewReader<'a>>,
}

pub struct StoredTiles<'a> {
    pub values: Tile<'a>,
    levels_and_scales: Option<[Tile<'a>; 2]>,
    outer_scales: Option<Tile<'a>>,
}

impl<'a> StoredViews<'a> {
    pub fn new(values: &'a TensorView) -> Self {
        let is_in_rows = values.recipe().is_some_and(|recipe| recipe.layout.order() == Order::ByRows);
        let has_scales = values.common_recipe().is_some_and(|recipe| recipe.scaling.is_some());
        let apart = || [values.with_recipes(Recipe::only_levels), values.with_recipes(Recipe::only_scales)];
        let is_nested = values.recipe().and_then(nested_block).is_some();
        Self {
            values,
            levels_and_scales: (has_scales && !is_in_rows).then(apart),
            outer_scales: is_nested.then(|| values.with_recipes(Recipe::only_outer_scales)),
        }
    }

    pub fn reader(&self) -> StoredReader<'_> {
        StoredReader {
            values: self.values.reader(),
            levels_and_scales: self.levels_and_scales.as_ref().map(|views| views.each_ref().map(TensorView::reader)),
            outer_scales: self.outer_scales.as_ref().map(TensorView::reader),
        }
    }
}

impl StoredReader<'_> {
    /// `fetcher` keeps the bytes of the first tile, so the others read nothing.
    pub async fn tiles(&mut self, fetcher: &mut Fetcher<'_>, window: &Window) -> Result<StoredTiles<'_>, SourceError> {
        let values = self.values.tile(fetcher, window.clone()).await?;
        let mut tiles = StoredTiles { values, levels_and_scales: None, outer_scales: None };
        if let Some([levels, scales]) = &mut self.levels_and_scales {
            let levels = levels.tile(fetcher, window.clone()).await?;
            tiles.levels_and_scales = Some([levels, scales.tile(fetcher, window.clone()).await?]);
        }
        if let Some(outer_scales) = &mut self.outer_scales {
            tiles.outer_scales = Some(outer_scales.tile(fetcher, window.clone()).await?);
        }
        Ok(tiles)
    }
}

impl StoredTiles<'_> {
    pub fn decode(&self, window: &Window, batch: &mut Batch) {
        batch.window = window.clone();
        match &self.levels_and_scales {
            Some([levels, scales]) => {
                self.values.decode_in(Order::ByRows, window, &mut batch.values);
                levels.decode_in(Order::ByRows, window, &mut batch.levels);
                scales.decode_in(Order::ByRows, window, &mut batch.scales);
            }
            None => self.values.decode_apart(window, &mut batch.values, &mut batch.levels, &mut batch.scales),
        }
        if let Some(outer_scales) = &self.outer_scales {
            outer_scales.decode_in(Order::ByRows, window, &mut batch.outer_scales);
        }
    }
}
