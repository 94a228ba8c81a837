//! Where zooming and panning lead.

use std::ops::Range;

use shardlens_shared::quant::matrix;
use shardlens_shared::values::Preview;

/// Zooming stops at this many rows or columns.
const CLOSEST: u64 = 8;

/// Positions and distances are shares of the window, down and across.
#[derive(Clone, Copy, PartialEq)]
pub enum Move {
    /// By this factor, around this point.
    Zoom(f64, [f64; 2]),
    Pan([f64; 2]),
    All,
}

/// A window, within its slice.
#[derive(Clone)]
pub struct Frame {
    shown: [Range<u64>; 2],
    size: [u64; 2],
}

impl Frame {
    pub fn new(preview: &Preview, slice: Option<u64>) -> Self {
        let ([rows, columns], window) = (matrix(&preview.shape), &preview.picture.window);
        let height = if let (Some(_), &[_, height, _]) = (slice, &preview.shape[..]) { height } else { rows };
        let top = window.rows.start % height.max(1);
        Self { shown: [top..top + window.height(), window.columns.clone()], size: [height, columns] }
    }

    /// The view's `rows` and `columns` after `step`.
    pub fn after(&self, step: Move) -> [String; 2] {
        [0, 1].map(|axis| {
            let (size, start) = (self.size[axis], self.shown[axis].start as f64);
            let length = (self.shown[axis].end - self.shown[axis].start) as f64;
            let (start, length) = match step {
                Move::All => return String::new(),
                Move::Pan(by) => (start + by[axis] * length, length as u64),
                Move::Zoom(factor, around) => {
                    let next = ((length * factor) as u64).max(CLOSEST).min(size);
                    (start + around[axis] * (length - next as f64), next)
                }
            };
            let start = (start.round() as u64).min(size.saturating_sub(length));
            if length >= size { String::new() } else { format!("{start}:{}", start + length) }
        })
    }
}
