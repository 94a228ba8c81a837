//! Where zooming and panning lead.

use std::ops::Range;

use super::Preview;
use crate::quant::{Window, matrix};

/// Zooming stops at this many rows or columns.
const CLOSEST: u64 = 8;

/// A place in a picture, or a distance, in shares of its height and width.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub down: f64,
    pub across: f64,
}

impl Point {
    pub const MIDDLE: Self = Self { down: 0.5, across: 0.5 };
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Move {
    /// The window grows by this factor, around this point.
    Zoom(f64, Point),
    Pan(Point),
    All,
}

impl Move {
    pub const IN: Self = Self::Zoom(0.5, Point::MIDDLE);
    pub const OUT: Self = Self::Zoom(2.0, Point::MIDDLE);
}

/// A window, within its slice.
#[derive(Clone)]
pub struct Frame {
    shown: Window,
    size: [u64; 2],
}

impl Frame {
    pub fn new(preview: &Preview, slice: Option<u64>) -> Self {
        let ([rows, columns], window) = (matrix(&preview.shape), &preview.picture.window);
        let height = if let (Some(_), &[_, height, _]) = (slice, &preview.shape[..]) { height } else { rows };
        let top = window.rows.start % height.max(1);
        Self { shown: Window { rows: top..top + window.height(), ..window.clone() }, size: [height, columns] }
    }

    /// The rows and the columns after `step`, each `None` if they are all.
    pub fn after(&self, step: Move) -> [Option<Range<u64>>; 2] {
        [
            along(&self.shown.rows, self.size[0], step, |point| point.down),
            along(&self.shown.columns, self.size[1], step, |point| point.across),
        ]
    }
}

fn along(shown: &Range<u64>, size: u64, step: Move, share: fn(Point) -> f64) -> Option<Range<u64>> {
    let before = (shown.end - shown.start) as f64;
    let (shift, length) = match step {
        Move::All => return None,
        Move::Pan(by) => (share(by) * before, before as u64),
        Move::Zoom(factor, around) => {
            let length = ((before * factor) as u64).max(CLOSEST).min(size);
            (share(around) * (before - length as f64), length)
        }
    };
    let start = ((shown.start as f64 + shift).round() as u64).min(size.saturating_sub(length));
    (length < size).then_some(start..start + length)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_keeps_its_anchor_and_stays_inside() {
        let frame = Frame { shown: Window { rows: 40..80, columns: 0..10 }, size: [100, 10] };
        let corner = Point { down: 1.0, across: 0.0 };
        assert_eq!(frame.after(Move::Zoom(0.25, corner)), [Some(70..80), Some(0..8)]);
        assert_eq!(frame.after(Move::Pan(corner)), [Some(60..100), None]);
        assert_eq!(frame.after(Move::Pan(Point { down: -9.0, across: 0.0 })), [Some(0..40), None]);
        assert_eq!(frame.after(Move::Zoom(4.0, Point::MIDDLE)), [None, None]);
    }
}
