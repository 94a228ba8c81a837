//! Zero points that were stored less an offset, as version 1 of GPTQ stores them.
//!
//! The offset was taken from a whole 32-bit word at once, so a zero point below it borrowed from
//! the next one in its word. Adding the offset back has to carry in the same way.

use super::{Fetcher, Levels, Recipe, Window};
use crate::source::SourceError;

impl Fetcher<'_> {
    /// The values in `window` of a recipe of zero points, in which a word holds neighbouring rows.
    pub(super) async fn zero_points(&mut self, recipe: &Recipe, window: Window) -> Result<Vec<f32>, SourceError> {
        let bits = recipe.layout.bits;
        if !matches!((&recipe.levels, bits), (Levels::Unsigned(1..), 2 | 4 | 8)) {
            return self.values(recipe, window).await;
        }
        let per_word = 32 / u64::from(bits);
        let skipped = window.rows.start % per_word;
        let width = window.width() as usize;
        let mut zeros =
            self.values(recipe, Window { rows: window.rows.start - skipped..window.rows.end, ..window }).await?;
        for words in zeros.chunks_mut(per_word as usize * width) {
            carry(words, width, f32::from(1u16 << bits));
        }
        zeros.drain(..skipped as usize * width);
        Ok(zeros)
    }
}

/// Each column of `words` is one word, with its lowest field in the first row.
fn carry(words: &mut [f32], width: usize, limit: f32) {
    for n in 0..words.len() {
        if words[n] >= limit {
            words[n] -= limit;
            if let Some(next) = words.get_mut(n + width) {
                *next += 1.0;
            }
        }
    }
}
