//! How large tiles are, and how a window is cut into them so that each byte is read once.

use super::{Axis, Layout, Order, Recipe, Window};
use crate::source::Location;

/// The codes in a tile. A local read should stay in the processor's cache, and a remote one should be
/// worth its request.
const LOCAL_BYTES: u64 = 256 << 10;
const REMOTE_BYTES: u64 = 4 << 20;

/// Elements in a tile of values that are in `files`. Those that are stored as they are seen have `recipes`.
pub(crate) fn tile_elements<'a>(files: impl IntoIterator<Item = &'a Location>, recipes: &[&Recipe]) -> u64 {
    let is_local = files.into_iter().all(Location::is_local);
    let bits = recipes.iter().map(|recipe| recipe.layout.bits).min().unwrap_or(8).clamp(4, 16);
    // Columns are decoded one at a time, so a tile must be tall for that to pay.
    let has_columns =
        recipes.iter().any(|recipe| recipe.layout.order() == Order::ByColumns && recipe.scaling.is_some());
    let bytes = if is_local { LOCAL_BYTES << u8::from(has_columns) } else { REMOTE_BYTES };
    bytes * 8 / u64::from(bits.next_power_of_two())
}

/// Cuts `window` into tiles of about `elements`, none of which takes a long read in any of `recipes`.
pub fn tiles(recipes: &[&Recipe], window: &Window, elements: u64) -> impl Iterator<Item = Window> + use<> {
    let most = |axis: fn(&Layout) -> &Axis| {
        recipes.iter().map(|recipe| axis(&recipe.layout).within_cover()).min().unwrap_or(u64::MAX)
    };
    let is_by_columns = !recipes.is_empty() && recipes.iter().all(|recipe| recipe.layout.order() == Order::ByColumns);
    let is_plain = recipes.iter().all(|recipe| recipe.plain_width().is_some());
    let tallest = if is_plain { elements } else { tallest(elements) };
    let widest = if is_by_columns { elements / window.height().min(tallest).max(1) } else { elements };
    let width = window.width().min(widest).min(most(|layout| &layout.columns)).max(1);
    let width = if is_by_columns && width < window.width() { 1 << width.ilog2() } else { width };
    window.cut((elements / width).min(most(|layout| &layout.rows)), width)
}

/// The height of a tile of stored columns with scales, which are always read whole. A small tile is a square, whose
/// scales fit in the cache. A large one is sent somewhere, and so takes all of what is read for it.
fn tallest(elements: u64) -> u64 {
    if elements <= 1 << 20 { elements.isqrt() } else { elements / 256 }
}
