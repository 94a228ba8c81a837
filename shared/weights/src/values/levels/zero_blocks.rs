//! In GGUF's lattice types one code gives several values, so no value has a level of its own. But no code gives a
//! whole block of zeros, so such a block has lost its scale.

use super::LevelFindings;
use super::stored::Batch;
use crate::values::{Precision, bounded};

const BLOCK: usize = 256;

/// A block's values are less than this many times its F16 scale, which may therefore underflow.
const LARGEST_MULTIPLE: f32 = 8192.0;

/// Takes in a `stored` batch, and the values that were `wanted` there.
pub fn find(stored: &Batch, wanted: &[f32], found: &mut LevelFindings) {
    let Batch { window: batch, values: stored, .. } = stored;
    let width = batch.width() as usize;
    for (row, (wanted, stored)) in batch.rows.clone().zip(wanted.chunks(width).zip(stored.chunks(width))) {
        let blocks = wanted.chunks_exact(BLOCK).zip(stored.chunks_exact(BLOCK));
        for (first, (wanted, stored)) in (batch.columns.start..).step_by(BLOCK).zip(blocks) {
            if stored.iter().any(|&value| value != 0.0) {
                continue;
            }
            let loss = wanted.iter().fold(0.0, |largest, value| value.abs().max(largest));
            if loss > LARGEST_MULTIPLE * Precision::F16.least_half_step() {
                found.lost.add_line(row, first..first + BLOCK as u64, BLOCK as u64);
                found.largest_loss = bounded(found.largest_loss.max(loss.into()));
            }
        }
    }
}
