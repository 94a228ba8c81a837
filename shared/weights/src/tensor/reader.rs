//! Reads a view tile by tile.

use super::chunk::Chunk;
use super::gather::{Gathered, Gathering, is_copied_as_bytes};
use super::{Content, TensorView, files_of};
use crate::quant::{self, Fetcher, Order, PackedTile, Recipe, Tile, Window};
use crate::source::SourceError;

/// Gathering keeps a table entry for each row and column of a tile, so neither may be too many.
const LONGEST_SIDE: u64 = 1 << 16;

/// A transposed view is read in squares of this side. Its long rows would each cross the whole
/// stored matrix.
const SQUARE_SIDE: u64 = 2048;

/// Where a transposed view must be read row by row, each window crosses the whole stored matrix. So they are large.
const TRANSPOSED_BYTES: u64 = 64 << 20;

/// So many values stay in the processor's cache between being decoded and being used. A request, or a tile of stored
/// columns, needs more.
const CACHED_VALUES: u64 = 1 << 17;
const VALUES_AT_ONCE: u64 = 1 << 22;

/// Gives the tiles of one view.
pub struct ViewReader<'a> {
    view: &'a TensorView,
    /// Chosen for the first tile, as that looks at every chunk.
    gathering: Option<Gathering>,
    /// Describes the values that were gathered last, for the tile that holds them.
    gathered: Option<Recipe>,
}

impl TensorView {
    pub fn reader(&self) -> ViewReader<'_> {
        ViewReader { view: self, gathering: None, gathered: None }
    }

    /// Cuts `window` into tiles that suit the CPU.
    pub fn tiles(&self, window: &Window) -> impl Iterator<Item = Window> + Send + use<> {
        common_tiles(&[self], window)
    }

    /// Cuts `window` into tiles of at most `elements`.
    pub fn tiles_of(&self, window: &Window, elements: u64) -> impl Iterator<Item = Window> + Send + use<> {
        cut(&[self], window, elements)
    }

    /// Cuts all of it into windows whose elements, of `width` bytes each, follow one another as its own do.
    pub fn in_reading_order(&self, bytes: u64, width: u64) -> impl Iterator<Item = Window> + use<> {
        let bytes = if self.is_transposed() { bytes.max(TRANSPOSED_BYTES) } else { bytes };
        self.whole().in_reading_order(bytes / width)
    }

    /// Cuts `window` into pieces whose values follow one another as its own do. Each suits [`TensorView::read_into`].
    pub fn pieces_in_order(&self, window: &Window) -> impl Iterator<Item = Window> + use<> {
        let is_in_rows = self.recipe().is_some_and(|recipe| recipe.layout.order() == Order::ByRows);
        window.in_reading_order(match is_in_rows && self.files().iter().all(|at| at.is_local()) {
            true => CACHED_VALUES,
            false if self.is_transposed() => TRANSPOSED_BYTES / 4,
            false => VALUES_AT_ONCE,
        })
    }

    /// The values of a `window` that fits in memory, row by row.
    pub async fn read(&self, fetcher: &mut Fetcher<'_>, window: &Window) -> Result<Vec<f32>, SourceError> {
        let mut values = Vec::new();
        self.read_into(fetcher, window, &mut values).await?;
        Ok(values)
    }

    /// The same in place of `values`, whose memory it reuses.
    pub async fn read_into(
        &self,
        fetcher: &mut Fetcher<'_>,
        window: &Window,
        values: &mut Vec<f32>,
    ) -> Result<(), SourceError> {
        values.resize(window.elements() as usize, 0.0);
        let (mut reader, mut decoded) = (self.reader(), Vec::new());
        for part in self.tiles_of(window, window.elements()) {
            let tile = reader.tile(fetcher, part.clone()).await?;
            if part == *window {
                tile.decode(part.rows, values);
            } else {
                tile.decode(part.rows.clone(), &mut decoded);
                window.paste(values, &part, &decoded);
            }
        }
        Ok(())
    }

    pub(super) fn is_transposed(&self) -> bool {
        let is_scattered = |chunk: &Chunk| chunk.axes.last().is_some_and(|columns| columns.is_scattered());
        match &self.0.content {
            Content::Stored(stored) => stored.recipe.is_plainly_transposed(),
            Content::Gathered(chunks) => chunks.iter().any(is_scattered),
        }
    }
}

/// Cuts `window` into tiles that suit the CPU for all of `views`, which have one size.
pub fn common_tiles(views: &[&TensorView], window: &Window) -> impl Iterator<Item = Window> + Send + use<> {
    let stored: Vec<&Recipe> = views.iter().filter_map(|view| view.recipe()).collect();
    let usual = quant::tile_elements(files_of(views.iter().copied()), &stored);
    cut(views, window, if are_read_in_squares(views) { SQUARE_SIDE * SQUARE_SIDE } else { usual })
}

/// Whether one of `views` is transposed, and tiles cannot simply follow the stored columns of all.
fn are_read_in_squares(views: &[&TensorView]) -> bool {
    let is_by_columns = |view: &&TensorView| view.recipe().is_some_and(|it| it.layout.order() == Order::ByColumns);
    views.iter().any(|view| view.is_transposed()) && !views.iter().all(is_by_columns)
}

fn cut(views: &[&TensorView], window: &Window, elements: u64) -> impl Iterator<Item = Window> + Send + use<> {
    let stored: Vec<&Recipe> = views.iter().filter_map(|view| view.recipe()).collect();
    let [tallest, widest] = match are_read_in_squares(views) {
        // Quantized rows are read whole however few of their columns are wanted.
        true if stored.iter().any(|recipe| recipe.plain_width().is_none()) => [LONGEST_SIDE, 4 * SQUARE_SIDE],
        true => [LONGEST_SIDE, SQUARE_SIDE],
        false if stored.len() < views.len() => [LONGEST_SIDE; 2],
        false => [u64::MAX; 2],
    };
    let largest = Window::whole([window.height().min(tallest), window.width().min(widest)]);
    let tile = quant::tiles(&stored, &largest, elements).next().unwrap_or_default();
    window.cut(tile.height(), tile.width())
}

impl<'a> ViewReader<'a> {
    /// A tile for a device that decodes the scales too, where it `can_unpack` their recipe. `None` if the
    /// device cannot unpack the values themselves, or if those are gathered; [`ViewReader::tile`] has them then.
    pub async fn packed_tile(
        &self,
        fetcher: &mut Fetcher<'_>,
        window: Window,
        can_unpack: fn(&Recipe) -> bool,
    ) -> Result<Option<PackedTile<'a>>, SourceError> {
        match self.view.stored_matrix().filter(|stored| can_unpack(&stored.recipe)) {
            Some(stored) => fetcher.packed_tile(&stored.parts, &stored.recipe, window, can_unpack).await.map(Some),
            None => Ok(None),
        }
    }

    /// One of the view's tiles. It holds stored codes where the view is stored as it is seen and they lie close
    /// together, and gathered values otherwise.
    pub async fn tile(&mut self, fetcher: &mut Fetcher<'_>, window: Window) -> Result<Tile<'_>, SourceError> {
        let chunks = match &self.view.0.content {
            Content::Stored(stored) if stored.has_gaps(&window) && is_copied_as_bytes(&stored.recipe) => {
                &self.view.chunks()
            }
            Content::Stored(stored) => return stored.tile(fetcher, window).await,
            Content::Gathered(chunks) => chunks,
        };
        let whole = self.view.whole();
        let is_inside = window.rows.end <= whole.rows.end && window.columns.end <= whole.columns.end;
        if chunks.is_empty() || !is_inside || window.elements() == 0 {
            return Err(SourceError::other("the window lies outside the tensor"));
        }
        let gathering = self.gathering.get_or_insert_with(|| Gathering::of(self.view, chunks));
        let Gathered { bytes, layout, levels } = gathering.gather(fetcher, chunks, self.view.shape(), &window).await?;
        let recipe = Recipe::new([whole.height(), whole.width()], 0, layout, levels);
        Ok(Tile::of_gathered(self.gathered.insert(recipe), window, bytes))
    }
}
