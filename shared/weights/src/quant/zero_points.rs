//! Zero points that were stored less an offset, as version 1 of GPTQ stores them.
//!
//! The offset was taken from a whole 32-bit word at once, so a zero point below it borrowed from
//! the next one in its word. Adding the offset back has to carry in the same way.

use shardlens_kernels::with_vectors;

use super::lines::transposed;
use super::{Codebook, Fetcher, Order, Part, Recipe, Window};
use crate::source::SourceError;

impl Fetcher<'_> {
    /// The values in `window` of a recipe of zero points, in which a word holds neighbouring rows.
    pub(super) async fn zero_points(
        &mut self,
        order: Order,
        parts: &[Part],
        recipe: &Recipe,
        window: Window,
    ) -> Result<Vec<f32>, SourceError> {
        let bits = recipe.layout.bits;
        if !matches!((&recipe.levels, bits), (Codebook::Unsigned(1..), 2 | 4 | 8)) {
            return self.values_in(order, parts, recipe, window).await;
        }
        let (per_word, limit) = (32 / usize::from(bits), f32::from(1u16 << bits));
        let (skipped, height) = (window.rows.start as usize % per_word, window.height() as usize);
        let of_whole_words = Window { rows: window.rows.start - skipped as u64..window.rows.end, ..window };
        let mut zeros = self.values_in(Order::ByColumns, parts, recipe, of_whole_words).await?;
        let has_carry = with_vectors(
            #[inline(always)]
            || zeros.iter().fold(0, |carries, &zero| carries | u32::from(zero >= limit)) > 0,
        );
        if has_carry {
            let words = zeros.chunks_mut(skipped + height).flat_map(|column| column.chunks_mut(per_word));
            words.for_each(|word| carry(word, limit));
        }
        if skipped > 0 {
            zeros = zeros.chunks(skipped + height).flat_map(|column| &column[skipped..]).copied().collect();
        }
        Ok(if order == Order::ByColumns { zeros } else { transposed(&zeros, height) })
    }
}

/// `word` has its lowest field first.
fn carry(word: &mut [f32], limit: f32) {
    let mut carried = 0.0;
    for zero in word {
        *zero += carried;
        carried = if *zero >= limit { 1.0 } else { 0.0 };
        *zero -= carried * limit;
    }
}
