//! Plans the reads that fill a window of a view: which stored windows, and where their values land.

use std::ops::Range;

use super::chunk::{AxisMap, Chunk, Offset, add, row_axes};
use crate::quant::Window;

/// The most stored values that one piece decodes.
const MOST_ELEMENTS: u64 = 1 << 22;

/// A piece may decode this many values for each one that it needs, since fewer and longer reads
/// are faster. Below `SMALL_ELEMENTS` the waste does not matter at all.
const MOST_WASTE: u64 = 16;
const SMALL_ELEMENTS: u64 = 1 << 16;

/// A row or column of the window that is being filled, and its offset in the stored matrix.
#[derive(Clone, Copy)]
struct Line {
    position: usize,
    offset: Offset,
}

/// One bounded read. It gives the values where its rows cross its columns.
pub struct Piece<'a> {
    pub chunk: &'a Chunk,
    /// What to read from the chunk's matrix.
    pub stored: Window,
    rows: Vec<Line>,
    columns: Vec<Line>,
}

/// The pieces that give all values that `chunk` holds in `window` of a view of this `shape`.
pub fn pieces<'a>(chunk: &'a Chunk, shape: &[u64], window: &Window) -> Vec<Piece<'a>> {
    let split = row_axes(shape.len());
    let rows = lines(&chunk.axes[..split], &shape[..split], &window.rows);
    if rows.is_empty() {
        return Vec::new();
    }
    let columns = lines(&chunk.axes[split..], &shape[split..], &window.columns);
    let mut pieces = Vec::new();
    if !columns.is_empty() {
        divide(chunk, &rows, &columns, &mut pieces);
    }
    pieces
}

/// Those of the `wanted` rows or columns that the chunk holds, in the order of their storage.
/// Each is an index into several `axes` of these `sizes` together, the last of them the fastest.
fn lines(axes: &[AxisMap], sizes: &[u64], wanted: &Range<u64>) -> Vec<Line> {
    let line = |(position, mut index): (usize, u64)| {
        let mut offset = [0, 0];
        for (axis, size) in axes.iter().zip(sizes).rev() {
            offset = add(offset, axis.offset(index % size)?);
            index /= size;
        }
        Some(Line { position, offset })
    };
    let mut lines: Vec<Line> = wanted.clone().enumerate().filter_map(line).collect();
    lines.sort_by_key(|line| line.offset);
    lines
}

/// The least and the greatest offset of `lines`, in rows and in columns.
fn bounds(lines: &[Line]) -> [Offset; 2] {
    let least = [0, 1].map(|n| lines.iter().map(|line| line.offset[n]).min().unwrap_or(0));
    let greatest = [0, 1].map(|n| lines.iter().map(|line| line.offset[n]).max().unwrap_or(0));
    [least, greatest]
}

/// Adds one piece for `rows` and `columns` if it is small and dense enough, and else halves them.
fn divide<'a>(chunk: &'a Chunk, rows: &[Line], columns: &[Line], pieces: &mut Vec<Piece<'a>>) {
    let (row_bounds, column_bounds) = (bounds(rows), bounds(columns));
    let [first, last] = [0, 1].map(|end| add(chunk.origin, add(row_bounds[end], column_bounds[end])));
    let stored = Window { rows: first[0]..last[0] + 1, columns: first[1]..last[1] + 1 };

    let needed = (rows.len() * columns.len()) as u64;
    let is_bounded = stored.elements() <= MOST_ELEMENTS && chunk.encoding.is_one_read(&stored);
    let is_dense = stored.elements() <= SMALL_ELEMENTS.max(MOST_WASTE * needed);
    if is_bounded && is_dense || needed == 1 {
        pieces.push(Piece { chunk, stored, rows: rows.to_vec(), columns: columns.to_vec() });
        return;
    }
    let spread = |[least, greatest]: [Offset; 2]| [greatest[0] - least[0], greatest[1] - least[1]];
    if columns.len() == 1 || rows.len() > 1 && spread(row_bounds) >= spread(column_bounds) {
        let (upper, lower) = rows.split_at(rows.len() / 2);
        divide(chunk, upper, columns, pieces);
        divide(chunk, lower, columns, pieces);
    } else {
        let (left, right) = columns.split_at(columns.len() / 2);
        divide(chunk, rows, left, pieces);
        divide(chunk, rows, right, pieces);
    }
}

impl Piece<'_> {
    /// Copies the `decoded` values of its stored window into a `window` that is `width` wide.
    pub fn land<T: Copy>(&self, decoded: &[T], window: &mut [T], width: usize) {
        let stored_width = self.stored.width();
        let distances = |lines: &[Line]| -> Vec<(usize, usize)> {
            let [least, _] = bounds(lines);
            let distance = |offset: Offset| (offset[0] - least[0]) * stored_width + offset[1] - least[1];
            lines.iter().map(|line| (line.position, distance(line.offset) as usize)).collect()
        };
        let columns = distances(&self.columns);
        for (row, row_distance) in distances(&self.rows) {
            let (source, target) = (&decoded[row_distance..], &mut window[row * width..][..width]);
            for &(column, column_distance) in &columns {
                target[column] = source[column_distance];
            }
        }
    }
}
