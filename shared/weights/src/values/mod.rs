//! What is computed from decoded values: statistics, pictures and differences. Each is gathered
//! tile by tile, and partial results merge, so memory does not grow with a tensor.

mod bands;
mod bytes;
mod delta;
mod difference;
mod factors;
mod fit;
mod levels;
pub mod paint;
mod plotter;
mod preview;
mod reduction;
mod rounding;
mod samples;
mod stats;
mod trace;
mod units;

pub use bands::RowBands;
pub use delta::ExpectedDelta;
pub use difference::{Comparison, Difference};
pub use fit::{Fit, Precision, Rounding};
pub use levels::{Calibration, Channels, FactorRanges, LevelFindings, LevelRule, Spots};
pub use preview::{Cells, CodeUse, Frame, Histogram, Move, Picture, Point, Preview, Tick, WideType};
pub use preview::{code_use, saturated};
pub use reduction::subtract;
pub use reduction::{FINE_BITS, Plot, Reduction};
pub use rounding::ErrorBound;
pub use samples::{SampleRun, SampleSearch, rows_of_sample};
pub use stats::Stats;
pub use trace::DeltaTrace;
pub use units::{CompareUnit, Measured, Measurement, ScanUnit};

use crate::quant::{Order, Tile, Window};
use crate::tensor::TensorView;

/// What results name as their device when no graphics adapter did the work.
pub const CPU: &str = "cpu";

/// Elements in a piece of work: enough to dwarf its bookkeeping, and few enough to share out.
pub const UNIT_ELEMENTS: u64 = 1 << 26;

/// Cuts `window` of `views` into units of work, along their stored lines. What can only be read front
/// to back is one unit.
pub fn unit_windows(views: &[&TensorView], window: &Window) -> Vec<Window> {
    if views.iter().any(|view| view.is_sequential()) {
        return window.split(window.elements()).collect();
    }
    let is_by_columns = |view: &&TensorView| view.recipe().is_some_and(|it| it.layout.order() == Order::ByColumns);
    if views.iter().all(is_by_columns) && window.height() <= UNIT_ELEMENTS {
        let width = UNIT_ELEMENTS / window.height().max(1);
        return window.cut(window.height(), 1 << width.ilog2()).collect();
    }
    window.split(UNIT_ELEMENTS).collect()
}

/// A tile with fewer values than this is summed in `f64`, since its time does not matter.
const FEWEST_FOR_KERNELS: u64 = 1 << 15;

/// Decodes two tiles of one window a little at a time, and hands over each batch with its values in both.
fn each_batch(base: &Tile, other: &Tile, take: impl FnMut(&Window, &[f32], &mut [f32])) {
    each_batch_in(Order::ByRows, base, other, take);
}

/// The same where only the pairs matter, and not their places. Two transposed matrices are then taken as they are stored.
fn each_batch_of_pairs(base: &Tile, other: &Tile, mut take: impl FnMut(&[f32], &[f32])) {
    let are_transposed = base.recipe.is_plainly_transposed() && other.recipe.is_plainly_transposed();
    let order = if are_transposed { Order::ByColumns } else { Order::ByRows };
    each_batch_in(order, base, other, |_, before, after| take(before, after));
}

fn each_batch_in(order: Order, base: &Tile, other: &Tile, mut take: impl FnMut(&Window, &[f32], &mut [f32])) {
    let (mut before, mut after) = (Vec::new(), Vec::new());
    for batch in base.window.short_batches(order) {
        base.decode_in(order, &batch, &mut before);
        other.decode_in(order, &batch, &mut after);
        take(&batch, &before, &mut after);
    }
}

/// Values that are summed side by side, which lets the compiler use vector instructions.
const LANES: usize = 8;

/// Whether the `squares` of `count` values, summed in `f32`, have neither overflowed nor vanished.
fn are_trusted(squares: f64, count: u64) -> bool {
    squares.is_finite() && squares >= 1e-30 * count as f64
}

/// JSON has no infinity, and only sums of absurd `F64` values reach it.
fn bounded(sum: f64) -> f64 {
    if sum.is_nan() { f64::MAX } else { sum.clamp(f64::MIN, f64::MAX) }
}
