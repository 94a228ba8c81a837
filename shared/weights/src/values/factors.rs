//! The two factors of an adapter's delta, and their product, which is computed for a band of rows at a time.

use std::cell::{OnceCell, Ref, RefCell};
use std::ops::Range;

use shardlens_kernels::{Matrix, multiply};

use super::Precision;
use crate::quant::Window;

/// With fewer rows in a band, bringing the right factor into order would take longer than multiplying by it.
const BAND_ROWS: u64 = 96;
const MOST_IN_BAND: u64 = 1 << 20;

/// The parts of `B` and `A` that one window needs.
#[derive(Default)]
pub(super) struct Factors {
    pub window: Window,
    pub rank: usize,
    left: Vec<f32>,
    right: Vec<f32>,
    /// The latest band, and its values.
    band: RefCell<(Window, Vec<f32>)>,
    sizes: OnceCell<Box<Self>>,
}

impl Factors {
    pub fn new(window: Window, rank: usize, left: Vec<f32>, right: Vec<f32>) -> Self {
        Self { window, rank, left, right, ..Self::default() }
    }

    fn map(&self, change: impl Fn(f32) -> f32) -> Self {
        let [left, right] = [&self.left, &self.right].map(|values| values.iter().map(|&value| change(value)).collect());
        Self::new(self.window.clone(), self.rank, left, right)
    }

    /// `None` if rounding leaves them as they are.
    pub fn rounded(&self, precision: Precision) -> Option<Self> {
        let rounded = self.map(|value| precision.round(value));
        (rounded.left != self.left || rounded.right != self.right).then_some(rounded)
    }

    /// `|B|` and `|A|`, whose product bounds the rounding of the sums in that of `B` and `A`.
    pub fn sizes(&self) -> &Self {
        self.sizes.get_or_init(|| self.map(f32::abs).into())
    }

    /// Some `columns` of one `row` of their product. The rows that follow it then come quickly.
    pub fn product(&self, row: u64, columns: &Range<u64>) -> Ref<'_, [f32]> {
        let holds = |band: &Window| band.rows.contains(&row) && band.columns == *columns;
        if !holds(&self.band.borrow().0) {
            self.multiply_from(row, columns.clone());
        }
        Ref::map(self.band.borrow(), |(band, values)| {
            &values[((row - band.rows.start) * band.width()) as usize..][..band.width() as usize]
        })
    }

    fn multiply_from(&self, row: u64, columns: Range<u64>) {
        let height = (MOST_IN_BAND / (columns.end - columns.start)).clamp(1, BAND_ROWS);
        let (band, values) = &mut *self.band.borrow_mut();
        *band = Window { rows: row..self.window.rows.end.min(row + height), columns };
        let left = Matrix {
            values: &self.left[(row - self.window.rows.start) as usize * self.rank..],
            height: band.height() as usize,
            width: self.rank,
            pitch: self.rank,
        };
        let right = Matrix {
            values: self.right.get((band.columns.start - self.window.columns.start) as usize..).unwrap_or_default(),
            height: self.rank,
            width: band.width() as usize,
            pitch: self.window.width() as usize,
        };
        multiply(left, right, values);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Small whole numbers are summed exactly in any order.
    #[test]
    fn every_row_of_a_product_is_the_plain_sum() {
        let window = Window { rows: 5..230, columns: 3..70 };
        for rank in [0, 1, 19] {
            let numbers = |count: u64| Vec::from_iter((0..count * rank).map(|n| (n * n % 13) as f32 - 6.0));
            let (left, right) = (numbers(window.height()), numbers(window.width()));
            let factors = Factors::new(window.clone(), rank as usize, left.clone(), right.clone());
            for (tile, row) in window.cut(50, 40).flat_map(|tile| tile.rows.clone().map(move |row| (tile.clone(), row)))
            {
                let term = |k, column| left[((row - 5) * rank + k) as usize] * right[(k * 67 + column - 3) as usize];
                let sums = |change: fn(f32) -> f32| {
                    Vec::from_iter(tile.columns.clone().map(|at| (0..rank).map(|k| change(term(k, at))).sum::<f32>()))
                };
                assert_eq!(*factors.product(row, &tile.columns), sums(|term| term));
                assert_eq!(*factors.sizes().product(row, &tile.columns), sums(f32::abs));
            }
        }
    }
}
