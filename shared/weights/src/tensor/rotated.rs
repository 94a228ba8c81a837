//! A weight that was stored with its inputs rotated, to spread their outliers before quantizing.
//!
//! Each run of inputs was multiplied by a Kronecker power of the 4 x 4 matrix that has -1/2 on its
//! antidiagonal and 1/2 elsewhere. That is its own inverse, so doing it again gives the weight.

use serde::{Deserialize, Serialize};

use super::chunk::Chunk;
use super::encoding::Encoding;
use super::{Content, TensorView};
use crate::quant::{Fetcher, StoredMatrix, Window};
use crate::source::SourceError;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RotatedMatrix {
    pub matrix: StoredMatrix,
    /// A power of four that divides the length of the rows.
    length: u64,
}

impl TensorView {
    /// The matrix that was rotated, in runs of `length`, into the stored one.
    pub(crate) fn from_rotated(matrix: StoredMatrix, length: u64) -> Self {
        let shape = matrix.recipe.size;
        let chunk = Chunk::of_whole(Encoding::Rotated(RotatedMatrix { matrix, length }), &shape);
        Self::new(shape, Content::Gathered(vec![chunk]))
    }
}

impl RotatedMatrix {
    /// `window`, widened to whole runs.
    pub fn cover(&self, window: &Window) -> Window {
        let columns =
            window.columns.start / self.length * self.length..window.columns.end.next_multiple_of(self.length);
        Window { rows: window.rows.clone(), columns }
    }

    /// The values of a `window` that is not empty, row by row.
    pub async fn values(&self, fetcher: &mut Fetcher<'_>, window: &Window) -> Result<Vec<f32>, SourceError> {
        let cover = self.cover(window);
        let skipped = (window.columns.start - cover.columns.start) as usize;
        let (mut values, mut row) = (Vec::with_capacity(window.elements() as usize), Vec::new());
        // A narrow window of many rows is far smaller than its cover, so that is read in pieces.
        for piece in cover.cut(window.elements() / cover.width(), cover.width()) {
            for stored in self.matrix.values(fetcher, piece).await?.chunks(cover.width() as usize) {
                row.clear();
                row.extend(stored.iter().copied().map(f64::from));
                rotate(&mut row, self.length as usize);
                values.extend(row[skipped..][..window.width() as usize].iter().map(|&value| value as f32));
            }
        }
        Ok(values)
    }
}

/// Applies the small matrix once for each base-4 digit of the index within a run.
fn rotate(values: &mut [f64], length: usize) {
    let mut stride = 1;
    while stride < length {
        for block in values.chunks_exact_mut(4 * stride) {
            for n in 0..stride {
                let four = [0, 1, 2, 3].map(|k| block[n + k * stride]);
                let half_sum = four.iter().sum::<f64>() / 2.0;
                (0..4).for_each(|k| block[n + k * stride] = half_sum - four[3 - k]);
            }
        }
        stride *= 4;
    }
}
