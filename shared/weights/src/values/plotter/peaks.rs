//! Finds the value furthest from zero for each pixel.
//!
//! The lines under one line of pixels are first reduced place by place, which suits vectors whatever a pixel's width.

use std::ops::Range;

use shardlens_kernels::aligned;

use crate::quant::{Order, Window};
use crate::values::Plot;

/// The greatest keys of those lines, so far, that lie under one line of pixels.
pub struct Peaks<K> {
    /// Gives the key of the `f32` that a key stands for.
    widen: fn(K) -> u32,
    order: Order,
    /// The rows, or the columns if that is the order.
    lines: Range<u64>,
    /// The places along those lines, each of which has a key.
    span: Range<u64>,
    keys: Vec<K>,
}

impl<K: Copy + Default + Ord> Peaks<K> {
    pub fn new(widen: fn(K) -> u32) -> Self {
        Self { widen, order: Order::ByRows, lines: 0..0, span: 0..0, keys: Vec::new() }
    }

    /// The keys that the `span` of a `line` is to raise.
    pub fn keys_for(&mut self, plot: &mut Plot, order: Order, line: u64, span: &Range<u64>) -> &mut [K] {
        if !self.lines.contains(&line) || self.span != *span || self.order != order {
            self.hand_in(plot);
            let (shown, [height, _], _) = oriented(plot, order);
            let first = line - (line - shown.rows.start) % height;
            (self.order, self.lines, self.span) = (order, first..first + height, span.clone());
        }
        aligned(&mut self.keys, (span.end - span.start) as usize)
    }

    /// Raises the pixels of `plot` by all that it holds, and forgets that.
    pub fn hand_in(&mut self, plot: &mut Plot) {
        if self.keys.is_empty() {
            return;
        }
        let (shown, [height, width], [down, along]) = oriented(plot, self.order);
        let (line, place) = (self.lines.start - shown.rows.start, self.span.start - shown.columns.start);
        let first = (line / height) as usize * down + (place / width) as usize * along;
        // The span may begin inside a pixel.
        let keys = aligned(&mut self.keys, (self.span.end - self.span.start) as usize);
        let (head, rest) = keys.split_at((width - place % width).min(keys.len() as u64) as usize);
        let runs = [head].into_iter().chain(rest.chunks(width.min(u32::MAX.into()) as usize));
        for (n, run) in runs.enumerate() {
            let peak = &mut plot.peaks[first + n * along];
            *peak = (self.widen)(run.iter().copied().fold(K::default(), K::max)).max(*peak);
        }
        self.keys.clear();
        self.lines = 0..0;
    }
}

/// With the lines of `order` as rows: the window, the size of a pixel, and how far apart neighbouring pixels are kept.
fn oriented(plot: &Plot, order: Order) -> (Window, [u64; 2], [usize; 2]) {
    let (window, [height, width]) = (plot.window.oriented(order), plot.step);
    match order {
        Order::ByRows => (window, [height, width], [plot.width, 1]),
        Order::ByColumns => (window, [width, height], [1, plot.width]),
    }
}
