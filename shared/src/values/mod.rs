//! What is computed from decoded values: statistics, pictures and differences. Each is gathered
//! tile by tile, and partial results merge, so memory does not grow with a tensor.

mod bands;
mod delta;
mod difference;
mod fit;
pub mod paint;
mod preview;
mod reduction;
mod rounding;
mod stats;
mod trace;
mod units;

pub use bands::RowBands;
pub(crate) use delta::ExpectedDelta;
pub use difference::{Comparison, Difference};
pub(crate) use fit::Rounding;
pub use fit::{Fit, Precision};
pub use preview::{Address, Cells, CodeUse, Frame, Histogram, Move, Picture, Point, Preview, PreviewRequest, Tick};
pub(crate) use preview::{code_use, saturated};
pub(crate) use reduction::subtract;
pub use reduction::{FINE_BITS, Plot, Reduction};
pub(crate) use rounding::ErrorBound;
pub use stats::Stats;
pub use units::{CompareUnit, Measurement, ScanUnit};

pub use crate::compat::preview::Subjects;
pub use crate::compat::units::{Compare, Delta, Measure};
use crate::quant::Window;
use crate::tensor::TensorView;

/// What results name as their device when no graphics adapter did the work.
pub const CPU: &str = "cpu";

/// Elements in a piece of work: enough to dwarf its bookkeeping, and few enough to share out.
pub const UNIT_ELEMENTS: u64 = 1 << 26;

/// Cuts `window` of `views` into units of work. What can only be read front to back is one unit.
pub(crate) fn unit_windows<'a>(views: impl IntoIterator<Item = &'a TensorView>, window: &Window) -> Vec<Window> {
    let is_sequential = views.into_iter().any(TensorView::is_sequential);
    window.split(if is_sequential { window.elements() } else { UNIT_ELEMENTS }).collect()
}

/// Values that are summed side by side, which lets the compiler use vector instructions.
const LANES: usize = 8;

/// JSON has no infinity, and only sums of absurd `F64` values reach it.
fn bounded(sum: f64) -> f64 {
    if sum.is_nan() { f64::MAX } else { sum.clamp(f64::MIN, f64::MAX) }
}
