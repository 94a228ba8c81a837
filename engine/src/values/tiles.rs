//! Cuts a window of a weight into tiles, and fetches them for a device.

use shardlens_shared::quant::{Fetcher, PackedTile, Recipe, Tile, Window};
use shardlens_shared::tensor::{TensorView, ViewReader, common_tiles};
use shardlens_shared::values::Measurement;

use crate::error::{Error, Result};

/// Is told how many more bytes were read, and answers whether to go on.
pub type OnProgress<'a> = &'a dyn Fn(u64) -> bool;

/// The values that a device works on: those of one weight, or the difference of two.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    pub view: &'a TensorView,
    pub minus: Option<&'a TensorView>,
}

/// The tiles that a device takes.
#[derive(Clone, Copy)]
pub enum TileSize {
    /// Small enough for the processor's cache if they are local, and worth a request if not.
    Usual,
    AtMost {
        elements: u64,
        longest_side: u64,
    },
}

impl<'a> Matrix<'a> {
    pub fn of(view: &'a TensorView) -> Self {
        Self { view, minus: None }
    }

    /// The windows of the tiles that make up `window`.
    pub fn cut(self, window: &Window, size: TileSize) -> Box<dyn Iterator<Item = Window> + Send> {
        match (size, self.minus) {
            // Both sides of a difference must be cut alike, and only the CPU computes one.
            (_, Some(minus)) => Box::new(common_tiles(&[self.view, minus], window)),
            (TileSize::Usual, None) => Box::new(self.view.tiles(window)),
            (TileSize::AtMost { elements, longest_side }, None) => {
                let tiles = self.view.tiles_of(window, elements);
                Box::new(tiles.flat_map(move |tile| tile.cut(longest_side, longest_side)))
            }
        }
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
    view: &'a TensorView,
    reader: ViewReader<'a>,
    minus_reader: Option<ViewReader<'a>>,
    fetcher: &'a mut Fetcher<'source>,
    /// Other threads may take from the same supply.
    supply: &'a mut dyn Iterator<Item = Window>,
    /// The windows that this stream has taken from the supply.
    taken: Vec<Window>,
    /// The position in `taken` of the next tile.
    position: usize,
    on_progress: OnProgress<'a>,
    /// For a scan: what the tiles so far have told besides their statistics.
    pub observer: Option<Measurement>,
    /// The same before the first tile.
    first_observer: Option<Measurement>,
}

impl<'a, 'source> TileStream<'a, 'source> {
    pub fn new(
        matrix: Matrix<'a>,
        fetcher: &'a mut Fetcher<'source>,
        supply: &'a mut dyn Iterator<Item = Window>,
    ) -> Self {
        Self {
            view: matrix.view,
            reader: matrix.view.reader(),
            minus_reader: matrix.minus.map(TensorView::reader),
            fetcher,
            supply,
            taken: Vec::new(),
            position: 0,
            on_progress: &|_| true,
            observer: None,
            first_observer: None,
        }
    }

    pub fn with_progress(self, on_progress: OnProgress<'a>) -> Self {
        Self { on_progress, ..self }
    }

    pub fn with_observer(self, observer: Measurement) -> Self {
        Self { observer: Some(observer.clone()), first_observer: Some(observer), ..self }
    }

    pub fn next_window(&mut self) -> Result<Option<Window>> {
        if self.position == self.taken.len() {
            let Some(window) = self.supply.next() else { return Ok(None) };
            if !(self.on_progress)(self.view.bytes_in(&window)) {
                return Err(Error::Cancelled);
            }
            self.taken.push(window);
        }
        self.position += 1;
        Ok(Some(self.taken[self.position - 1].clone()))
    }

    /// The next tile, which the observer sees.
    pub async fn next(&mut self) -> Result<Option<FetchedTile<'_>>> {
        let Some(window) = self.next_window()? else { return Ok(None) };
        let minus = match &mut self.minus_reader {
            Some(reader) => Some(reader.tile(self.fetcher, window.clone()).await?),
            None => None,
        };
        let tile = self.reader.tile(self.fetcher, window).await?;
        self.observer.iter_mut().for_each(|observer| observer.observe(&tile));
        Ok(Some(FetchedTile { tile, minus }))
    }

    /// Any tile, with the observer for its caller to show it to.
    pub async fn tile(&mut self, window: Window) -> Result<(Tile<'_>, Option<&mut Measurement>)> {
        Ok((self.reader.tile(self.fetcher, window).await?, self.observer.as_mut()))
    }

    /// As [`ViewReader::packed_tile`] gives it. The observer does not see it.
    pub async fn packed_tile(
        &mut self,
        window: Window,
        can_unpack: fn(&Recipe) -> bool,
    ) -> Result<Option<PackedTile<'a>>> {
        Ok(self.reader.packed_tile(self.fetcher, window, can_unpack).await?)
    }

    /// Gives the same tiles again, and then goes on with new ones.
    pub fn rewind(&mut self) {
        (self.position, self.observer) = (0, self.first_observer.clone());
    }
}
