//! Plans the reads that fill a window of a view: which stored windows, and where their values land.

use std::ops::Range;

use bytemuck::Pod;
use shardlens_kernels::{Lines, transpose};

use super::chunk::{AxisMap, Chunk, Offset, add, row_axes};
use crate::quant::Window;

/// The most stored values that one piece decodes.
const MOST_ELEMENTS: u64 = 1 << 22;

/// A piece may decode this many values for each one that it needs, since fewer and longer reads
/// are faster. Below `SMALL_ELEMENTS` the waste does not matter at all.
const MOST_WASTE: u64 = 16;
const SMALL_ELEMENTS: u64 = 1 << 16;

/// Scattered columns are copied this many at a time, so that what they draw on stays in the cache.
const COLUMNS_AT_ONCE: usize = 16;

/// A row or column of the window that is being filled, and its offset in the stored matrix.
#[derive(Clone, Copy)]
struct Line {
    position: usize,
    offset: Offset,
    /// Columns that are neighbours in storage too are one line, of this many.
    count: usize,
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
    let rows = lines(&chunk.axes[..split], &shape[..split], &window.rows, false);
    if rows.is_empty() {
        return Vec::new();
    }
    let columns = lines(&chunk.axes[split..], &shape[split..], &window.columns, true);
    let mut pieces = Vec::new();
    if !columns.is_empty() {
        divide(chunk, &rows, &columns, &mut pieces);
    }
    pieces
}

/// Those of the `wanted` rows or columns that the chunk holds, in the order of their storage.
/// Each is an index into several `axes` of these `sizes` together, the last of them the fastest.
fn lines(axes: &[AxisMap], sizes: &[u64], wanted: &Range<u64>, joins_neighbours: bool) -> Vec<Line> {
    let line = |index: u64, offset, count| Line { position: (index - wanted.start) as usize, offset, count };
    let mut lines = Vec::new();
    if let [axis] = axes {
        for (indices, first, step) in axis.runs_in(wanted) {
            if joins_neighbours && step == [0, 1] {
                lines.push(line(indices.start, first, (indices.end - indices.start) as usize));
            } else {
                let offsets = (0..).map(|n| add(first, step.map(|step| step * n)));
                lines.extend(indices.zip(offsets).map(|(index, offset)| line(index, offset, 1)));
            }
        }
    } else {
        lines.extend(wanted.clone().filter_map(|index| Some(line(index, offset_of(axes, sizes, index)?, 1))));
    }
    lines.sort_by_key(|line| line.offset);
    lines
}

/// `None` if the chunk does not hold `index`.
fn offset_of(axes: &[AxisMap], sizes: &[u64], mut index: u64) -> Option<Offset> {
    let mut offset = [0, 0];
    for (axis, size) in axes.iter().zip(sizes).rev() {
        offset = add(offset, axis.offset(index % size)?);
        index /= size;
    }
    Some(offset)
}

/// The least and the greatest offset of `lines`, in rows and in columns.
fn bounds(lines: &[Line]) -> [Offset; 2] {
    let last = |line: &Line| add(line.offset, [0, line.count as u64 - 1]);
    let least = [0, 1].map(|n| lines.iter().map(|line| line.offset[n]).min().unwrap_or(0));
    let greatest = [0, 1].map(|n| lines.iter().map(|line| last(line)[n]).max().unwrap_or(0));
    [least, greatest]
}

/// `lines` hold two rows or columns at least.
fn halves(lines: &[Line]) -> [Vec<Line>; 2] {
    let &[only] = lines else {
        let (first, second) = lines.split_at(lines.len() / 2);
        return [first.to_vec(), second.to_vec()];
    };
    let half = only.count / 2;
    let second =
        Line { position: only.position + half, offset: add(only.offset, [0, half as u64]), count: only.count - half };
    [vec![Line { count: half, ..only }], vec![second]]
}

/// Adds one piece for `rows` and `columns` if it is small and dense enough, and else halves them.
fn divide<'a>(chunk: &'a Chunk, rows: &[Line], columns: &[Line], pieces: &mut Vec<Piece<'a>>) {
    let (row_bounds, column_bounds) = (bounds(rows), bounds(columns));
    let [first, last] = [0, 1].map(|end| add(chunk.origin, add(row_bounds[end], column_bounds[end])));
    let stored = Window { rows: first[0]..last[0] + 1, columns: first[1]..last[1] + 1 };

    let width: usize = columns.iter().map(|line| line.count).sum();
    let needed = (rows.len() * width) as u64;
    let is_bounded = stored.elements() <= MOST_ELEMENTS && chunk.encoding.is_one_read(&stored);
    let is_dense = stored.elements() <= SMALL_ELEMENTS.max(MOST_WASTE * needed);
    if is_bounded && is_dense || needed == 1 {
        pieces.push(Piece { chunk, stored, rows: rows.to_vec(), columns: columns.to_vec() });
        return;
    }
    let spread = |[least, greatest]: [Offset; 2]| [greatest[0] - least[0], greatest[1] - least[1]];
    if width == 1 || rows.len() > 1 && spread(row_bounds) >= spread(column_bounds) {
        halves(rows).iter().for_each(|half| divide(chunk, half, columns, pieces));
    } else {
        halves(columns).iter().for_each(|half| divide(chunk, rows, half, pieces));
    }
}

impl Piece<'_> {
    /// Whether its stored window has the very rows and columns of `window`, in their order.
    pub fn is_all_of(&self, window: &Window) -> bool {
        let first = self.rows[0].offset;
        let is_in_place = |(n, row): (usize, &Line)| row.position == n && row.offset == add(first, [n as u64, 0]);
        matches!(self.columns[..], [only] if only.count as u64 == window.width())
            && self.rows.len() as u64 == window.height()
            && self.rows.iter().enumerate().all(is_in_place)
    }

    /// Copies the values of its stored window, whose rows start `pitch` apart in `stored`, into a
    /// `window` that is `width` wide.
    pub fn land<T: Pod>(&self, stored: &[T], pitch: u64, window: &mut [T], width: usize) {
        let with_distances = |lines: &[Line]| -> Vec<(Line, usize)> {
            let [least, _] = bounds(lines);
            let distance = |offset: Offset| (offset[0] - least[0]) * pitch + offset[1] - least[1];
            lines.iter().map(|&line| (line, distance(line.offset) as usize)).collect()
        };
        let (rows, columns) = (with_distances(&self.rows), with_distances(&self.columns));
        // Whether two neighbours in the window lie this far apart in storage.
        let follows = |by: usize| {
            move |(a, from): &(Line, usize), (b, to): &(Line, usize)| {
                (a.count, b.count) == (1, 1) && a.position + 1 == b.position && from + by == *to
            }
        };
        let is_transposed = columns.len() > 1 && columns.chunk_by(follows(pitch as usize)).count() == 1;
        if is_transposed {
            for run in rows.chunk_by(follows(1)) {
                let ((row, down), (column, across)) = (run[0], columns[0]);
                let lines = Lines {
                    values: &stored[down + across..],
                    count: columns.len(),
                    length: run.len(),
                    pitch: pitch as usize,
                };
                transpose(lines, &mut window[row.position * width + column.position..], width);
            }
            return;
        }
        for columns in columns.chunks(COLUMNS_AT_ONCE) {
            for &(row, row_distance) in &rows {
                let (source, target) = (&stored[row_distance..], &mut window[row.position * width..][..width]);
                for &(Line { position, count, .. }, distance) in columns {
                    match count {
                        1 => target[position] = source[distance],
                        _ => target[position..][..count].copy_from_slice(&source[distance..][..count]),
                    }
                }
            }
        }
    }
}
