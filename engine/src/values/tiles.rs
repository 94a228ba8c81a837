//! Cuts a window of a weight into tiles, and fetches them for a device.

use shardlens_shared::quant::{self, Fetcher, Recipe, Tile, Window};

use crate::error::{Error, Result};

/// Is told how many more bytes were read, and answers whether to go on.
pub type OnProgress<'a> = &'a dyn Fn(u64) -> bool;

/// The values that a device works on: those of one weight, or the difference of two.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    pub recipe: &'a Recipe,
    pub minus: Option<&'a Recipe>,
}

/// The largest tile that a device takes.
#[derive(Clone, Copy)]
pub struct TileSize {
    pub elements: u64,
    pub longest_side: u64,
}

impl<'a> Matrix<'a> {
    pub fn of(recipe: &'a Recipe) -> Self {
        Self { recipe, minus: None }
    }

    fn recipes(self) -> Vec<&'a Recipe> {
        [self.recipe].into_iter().chain(self.minus).collect()
    }

    /// The number of values in a tile that suits the place they are read from.
    pub fn usual_tile_elements(self) -> u64 {
        quant::tile_elements(&self.recipes())
    }

    pub fn bits_per_code(self) -> u8 {
        self.recipe.layout.bits
    }

    /// Whether `f32` cannot hold every value exactly.
    pub fn exceeds_f32(self) -> bool {
        self.recipe.exceeds_f32()
    }

    /// The windows of the tiles that make up `window`.
    pub fn cut(self, window: &Window, size: TileSize) -> impl Iterator<Item = Window> + Send + use<> {
        quant::tiles(&self.recipes(), window, size.elements)
            .flat_map(move |tile| tile.cut(size.longest_side, size.longest_side))
    }
}

/// One tile of a [`Matrix`].
pub struct FetchedTile<'a> {
    pub tile: Tile<'a>,
    /// The same window of the weight that is subtracted.
    pub minus: Option<Tile<'a>>,
}

/// Fetches tiles one at a time. It can start over, so that the CPU can redo what a lost GPU had done.
pub struct TileStream<'a, 'source> {
    matrix: Matrix<'a>,
    fetcher: &'a mut Fetcher<'source>,
    /// Other threads may take from the same supply.
    supply: &'a mut dyn Iterator<Item = Window>,
    /// The windows that this stream has taken from the supply.
    taken: Vec<Window>,
    /// The position in `taken` of the next tile.
    position: usize,
    on_progress: OnProgress<'a>,
}

impl<'a, 'source> TileStream<'a, 'source> {
    pub fn new(
        matrix: Matrix<'a>,
        fetcher: &'a mut Fetcher<'source>,
        supply: &'a mut dyn Iterator<Item = Window>,
    ) -> Self {
        Self { matrix, fetcher, supply, taken: Vec::new(), position: 0, on_progress: &|_| true }
    }

    pub fn with_progress(self, on_progress: OnProgress<'a>) -> Self {
        Self { on_progress, ..self }
    }

    pub async fn next(&mut self) -> Result<Option<FetchedTile<'_>>> {
        if self.position == self.taken.len() {
            let Some(window) = self.supply.next() else { return Ok(None) };
            if !(self.on_progress)(self.matrix.recipe.bytes_in(&window)) {
                return Err(Error::Cancelled);
            }
            self.taken.push(window);
        }
        let window = &self.taken[self.position];
        self.position += 1;

        let tile = self.fetcher.tile(self.matrix.recipe, window.clone()).await?;
        let minus = match self.matrix.minus {
            Some(recipe) => Some(self.fetcher.tile(recipe, window.clone()).await?),
            None => None,
        };
        Ok(Some(FetchedTile { tile, minus }))
    }

    /// Gives the same tiles again, and then goes on with new ones.
    pub fn rewind(&mut self) {
        self.position = 0;
    }
}
