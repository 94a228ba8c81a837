//! Brings the four-bit codes of a tile into words whose eight codes share their operands, which the kernels can
//! sum without decoding them. The order of the codes does not matter to a sum, so any such word will do.

mod columns;
mod rows;

use shardlens_kernels::{Runs, WholeLevels, WordSums};

use super::{Order, Tile, Window};

/// The codes in a batch. With more, the rounding of the sums would show.
const BATCH: u64 = 1 << 16;

/// Takes in the batches of a tile, each of which is summed as words or else decoded.
pub(crate) trait WordSink {
    /// Whether values within these bounds can change neither the least nor the greatest so far.
    fn covers(&self, bounds: [f32; 2]) -> bool;

    /// Tells whether the sums of `count` values could be trusted, and so were taken.
    fn add_sums(&mut self, sums: WordSums, count: u64) -> bool;

    fn add_decoded(&mut self, tile: &Tile, part: &Window);
}

impl Tile<'_> {
    /// Hands every value to `sink` once. `None`, with none handed over, if its codes cannot be made into words.
    pub(crate) fn sum_words(&self, sink: &mut impl WordSink) -> Option<()> {
        let levels = self.table.first_chunk().filter(|_| self.recipe.layout.bits == 4 && self.groups().is_some())?;
        let runs = Runs::new(WholeLevels::new(levels)?);
        match self.order() {
            Order::ByRows => rows::sum(self, runs, sink),
            Order::ByColumns => columns::sum(self, runs, sink),
        }
    }
}
