//! The fast decoder. It takes a tile line by line, in the order in which its codes are stored, through
//! the vector kernels. What those leave undone, it does as [`Tile::cell`] would.

use std::cell::{OnceCell, RefCell};
use std::ops::Range;

use shardlens_kernels::{self as kernels, Lines, Packing, ScaledNibbles, ScaledRow};

use super::{Axis, Field, Groups, Order, Tile, Window};

/// Columns that are decoded together and then turned into rows. They fill a cache line of each row.
const TURNED_AT_ONCE: u64 = 16;

/// What a tile works out once, when it is first decoded.
#[derive(Default)]
pub(super) struct Decoder {
    levels: OnceCell<Option<kernels::Levels>>,
    /// Lines differ only in where their first code lies, so there are few kinds of them.
    packings: RefCell<Vec<(LineKind, Option<Packing>)>>,
    /// All values of a tile that is stored by columns, row by row.
    turned: OnceCell<Vec<f32>>,
}

/// The bit of its byte at which a line starts, and the field of a column.
type LineKind = (u32, Option<Field>);

/// A row or a column, whichever the codes are stored along.
struct Line<'a> {
    along: &'a Axis,
    /// The address in the stored tensor from which `along` counts.
    address: u64,
    /// A column has the same field in every row.
    column_field: Option<Field>,
    bits: u8,
}

impl Line<'_> {
    /// Where the code of element `n` lies in its repeat.
    fn field(&self, n: u64) -> Field {
        let field = self.along.field(n, self.bits);
        match self.column_field {
            Some(own) => Field { at: own.at + field.at, high_at: own.high_at + field.at, ..own },
            None => field,
        }
    }
}

/// Lines that are each `length` long, turned the other way.
pub(super) fn transposed(lines: &[f32], length: usize) -> Vec<f32> {
    let mut turned = vec![0.0; lines.len()];
    kernels::transpose(Lines::dense(lines, length), &mut turned, lines.len() / length);
    turned
}

/// `values`, with room for those of `part`.
fn resized<'a>(values: &'a mut Vec<f32>, part: &Window) -> &'a mut [f32] {
    values.resize(part.elements() as usize, 0.0);
    values
}

impl Tile<'_> {
    /// Puts the values of a `part` of its window in `values`. Its own order is the faster one.
    pub(crate) fn decode_in(&self, order: Order, part: &Window, values: &mut Vec<f32>) {
        if part.elements() == 0 {
            return values.clear();
        }
        match (self.order(), order) {
            (Order::ByColumns, Order::ByRows) => self.copy_turned(part, values),
            (Order::ByRows, Order::ByColumns) => {
                self.decode_as_stored(part, resized(values, part));
                *values = transposed(values, part.width() as usize);
            }
            _ => self.decode_as_stored(part, resized(values, part)),
        }
    }

    fn copy_turned(&self, part: &Window, values: &mut Vec<f32>) {
        let (window, width) = (&self.window, self.window.width() as usize);
        let turned = self.decoder.turned.get_or_init(|| {
            let (mut turned, mut columns) = (vec![0.0; window.elements() as usize], Vec::new());
            for strip in window.cut(window.height(), TURNED_AT_ONCE) {
                self.decode_as_stored(&strip, resized(&mut columns, &strip));
                let first = (strip.columns.start - window.columns.start) as usize;
                kernels::transpose(Lines::dense(&columns, window.height() as usize), &mut turned[first..], width);
            }
            turned
        });
        values.clear();
        for row in part.rows.clone() {
            let first =
                (row - window.rows.start) as usize * width + (part.columns.start - window.columns.start) as usize;
            values.extend_from_slice(&turned[first..][..part.width() as usize]);
        }
    }

    /// Gives the level and the scale of each value too. A tile that has scales must be stored by rows.
    pub(crate) fn decode_apart(
        &self,
        part: &Window,
        values: &mut Vec<f32>,
        levels: &mut Vec<f32>,
        scales: &mut Vec<f32>,
    ) {
        scales.clear();
        scales.resize(part.elements() as usize, 1.0);
        if self.recipe.scaling.is_none() {
            self.decode_in(Order::ByRows, part, values);
            return levels.clone_from(values);
        }
        self.unpack_lines(part, resized(levels, part));
        values.clone_from(levels);
        let (all, width) = (self.operands_from(0), part.width() as usize);
        let only_scales = kernels::Operands { zeros: &[], biases: &[], ..all };
        for (row, (values, scales)) in part.rows.clone().zip(values.chunks_mut(width).zip(scales.chunks_mut(width))) {
            self.scale_row(row, part.columns.start, all, values);
            self.scale_row(row, part.columns.start, only_scales, scales);
        }
    }

    /// The levels of one `row` of a `part` of its window, with their operands. `None` unless it is stored by rows, and
    /// the part is whole runs of its groups or lies within one.
    pub(crate) fn scaled_row<'l>(&'l self, row: u64, part: &Window, levels: &'l mut Vec<f32>) -> Option<ScaledRow<'l>> {
        let (phase, length) = self.place_in_run(row, part.columns.start).filter(|_| self.is_in_rows())?;
        if phase > 0 && phase + part.width() > length {
            return None;
        }
        let of_row = Window { rows: row..row + 1, columns: part.columns.clone() };
        self.unpack_lines(&of_row, resized(levels, &of_row));
        let first_group = self.group(row, (part.columns.start - self.window.columns.start) as usize);
        Some(ScaledRow {
            levels,
            run_length: length.min(part.width()) as usize,
            operands: self.operands_from(first_group),
        })
    }

    /// The length of its runs of values with one scale, if it is whole rows of those, so that their operands follow on.
    pub(super) fn run_through_rows(&self) -> Option<u64> {
        let (&Groups::Tiles { height: 1, width: run, .. } | &Groups::Flat(run)) = self.groups()? else { return None };
        let width = self.window.width();
        (self.is_in_rows() && width == self.recipe.size[1] && width.is_multiple_of(run)).then_some(run)
    }

    /// The length of the runs that a `part` of its window is made of, row by row, and their scales. `None` unless
    /// those follow on, and are all its operands.
    pub(crate) fn scaled_runs(&self, part: &Window) -> Option<(usize, &[f32])> {
        let (row, column) = (part.rows.start, part.columns.start);
        let (0, length) = self.place_in_run(row, column).filter(|_| self.is_in_rows())? else { return None };
        let follow_on = part.height() == 1 || self.run_through_rows().is_some() && part.columns == self.window.columns;
        let operands = self.operands_from(self.group(row, (column - self.window.columns.start) as usize));
        let has_only_scales = operands.zeros.is_empty() && operands.biases.is_empty() && !operands.is_inverse;
        (follow_on && has_only_scales).then_some((length.min(part.elements()) as usize, operands.scales))
    }

    /// All its codes, if they are nibbles that lie end to end in whole rows, with only a scale for each run.
    pub(crate) fn scaled_nibbles(&self) -> Option<ScaledNibbles<'_>> {
        let (layout, window) = (&self.recipe.layout, &self.window);
        let is_dense = layout.bits == 4 && layout.is_linear() && layout.rows == Axis::every(4 * window.width());
        let (run, scales) = self.scaled_runs(window).filter(|_| is_dense && self.run_through_rows().is_some())?;
        let bytes = &self.bytes[self.row_address(window.rows.start) as usize / 8..];
        ScaledNibbles::new(self.table.first_chunk()?, layout.high_nibble_first, bytes, run, scales)
    }

    /// The bytes of each stored line, if it is plain.
    pub(crate) fn plain_lines(&self) -> Option<impl Iterator<Item = &[u8]> + Clone> {
        let (window, [_, across]) = (self.window.oriented(self.order()), self.axes());
        let length = (window.width() * self.recipe.plain_width()?) as usize;
        let first = self.repeat_address(&self.line(window.rows.start), window.columns.start) as usize / 8;
        let pitch = (across.stride / 8) as usize;
        Some((0..window.height() as usize).map(move |line| &self.bytes[first + line * pitch..][..length]))
    }

    /// How far into a run of neighbours with one scale a value lies, and that run's length. `None` if there are no runs.
    fn place_in_run(&self, row: u64, column: u64) -> Option<(u64, u64)> {
        match *self.groups()? {
            Groups::Tiles { width, .. } => Some((column % width, width)),
            Groups::Flat(length) => Some(((row * self.recipe.size[1] + column) % length, length)),
            Groups::Indexed(_) => None,
        }
    }

    /// Fills `values` with those of a `part` of its window that is not empty, in the order in which they are stored.
    pub(crate) fn decode_as_stored(&self, part: &Window, values: &mut [f32]) {
        self.unpack_lines(part, values);
        if self.recipe.scaling.is_none() {
            return;
        }
        if self.operands.scales.len() == 1 {
            return kernels::scale(values, values.len(), self.operands_from(0));
        }
        if let Some(run) = self.run_through_rows().filter(|_| part.columns == self.window.columns) {
            return kernels::scale(values, run as usize, self.operands_from(self.group(part.rows.start, 0)));
        }
        let Window { rows: lines, columns: span } = part.oriented(self.order());
        for (line, values) in lines.zip(values.chunks_exact_mut((span.end - span.start) as usize)) {
            match self.order() {
                Order::ByRows => self.scale_row(line, span.start, self.operands_from(0), values),
                Order::ByColumns => self.scale_column(line, span.clone(), values),
            }
        }
    }

    /// Puts the levels of a `part` of its window in `values`, in the order in which they are stored.
    pub(crate) fn unpack_lines(&self, part: &Window, values: &mut [f32]) {
        let Window { rows: lines, columns: span } = part.oriented(self.order());
        let length = (span.end - span.start) as usize;
        if self.lines_follow_on(length as u64) {
            self.unpack(&self.line(lines.start), span.start, values);
        } else {
            for (line, levels) in lines.zip(values.chunks_exact_mut(length)) {
                self.unpack(&self.line(line), span.start, levels);
            }
        }
    }

    /// The axis along its lines, and the one across them.
    fn axes(&self) -> [&Axis; 2] {
        let layout = &self.recipe.layout;
        if self.order() == Order::ByRows { [&layout.columns, &layout.rows] } else { [&layout.rows, &layout.columns] }
    }

    /// Whether lines of this `length` lie end to end, so that they can be unpacked as one.
    fn lines_follow_on(&self, length: u64) -> bool {
        let [along, across] = self.axes();
        across.pattern.is_empty() && length.is_multiple_of(along.period()) && across.stride == along.start(length)
    }

    fn line(&self, line: u64) -> Line<'_> {
        let (layout, [along, across]) = (&self.recipe.layout, self.axes());
        let (address, column_field) = match self.order() {
            Order::ByRows => (layout.row_address(line), None),
            Order::ByColumns => (across.start(line), Some(across.field(line, layout.bits))),
        };
        Line { along, address, column_field, bits: layout.bits }
    }

    /// The bit in `bytes` at which the repeat that holds element `n` of `line` starts.
    fn repeat_address(&self, line: &Line, n: u64) -> u32 {
        (line.address + line.along.start(n) - self.first_bit) as u32
    }

    /// Fills `levels` from `line`, beginning with element `first`.
    fn unpack(&self, line: &Line, first: u64, levels: &mut [f32]) {
        // The kernels begin with a repeat.
        let head = (first.next_multiple_of(line.along.period()) - first).min(levels.len() as u64);
        let (head_levels, rest) = levels.split_at_mut(head as usize);
        self.unpack_plainly(line, first, head_levels);
        let filled = if rest.is_empty() { 0 } else { self.unpack_vectors(line, first + head, rest) };
        self.unpack_plainly(line, first + head + filled as u64, &mut rest[filled..]);
    }

    fn unpack_plainly(&self, line: &Line, first: u64, levels: &mut [f32]) {
        for (n, level) in (first..).zip(levels) {
            *level = self.level(self.code(self.repeat_address(line, n), line.field(n)));
        }
    }

    /// Tells how many of `levels` it filled.
    fn unpack_vectors(&self, line: &Line, first: u64, levels: &mut [f32]) -> usize {
        /// For fewer, it does not pay to prepare a kernel.
        const FEWEST: usize = 16;
        if !kernels::has_vectors() || levels.len() < FEWEST {
            return 0;
        }
        let (recipe, address) = (self.recipe, self.repeat_address(line, first));
        let meaning = self.decoder.levels.get_or_init(|| recipe.levels.for_kernels(recipe.layout.bits, &self.table));
        let (kind, mut packings) = ((address % 8, line.column_field), self.decoder.packings.borrow_mut());
        let known = packings.iter().position(|(known, _)| *known == kind).unwrap_or_else(|| {
            packings.push((kind, self.packing(line, address % 8)));
            packings.len() - 1
        });
        let (Some(meaning), (_, Some(packing))) = (meaning, &packings[known]) else { return 0 };
        kernels::unpack(packing, meaning, &self.bytes[address as usize / 8..], levels)
    }

    /// For a `line` that starts at bit `shift` of a byte.
    fn packing(&self, line: &Line, shift: u32) -> Option<Packing> {
        let field = |n| {
            let Field { at, bits, high_at, high_bits } = line.field(n);
            kernels::Field { at: shift + at, bits, high_at: shift + high_at, high_bits }
        };
        let pattern: Vec<_> = (0..line.along.period()).map(field).collect();
        Packing::new(&pattern, line.along.stride, self.recipe.layout.high_nibble_first)
    }

    pub(super) fn operands_from(&self, group: usize) -> kernels::Operands<'_> {
        let is_inverse = self.recipe.scaling.as_ref().is_some_and(|scaling| scaling.is_inverse);
        let (scales, zeros, biases) = (&self.operands.scales, &self.operands.zeros, &self.operands.biases);
        kernels::Operands { scales, zeros, biases, is_inverse }.skip(group)
    }

    fn scale_row(&self, row: u64, first_column: u64, operands: kernels::Operands, values: &mut [f32]) {
        let n = (first_column - self.window.columns.start) as usize;
        let Some((phase, length)) = self.place_in_run(row, first_column) else {
            let base = self.row_group(row) as usize;
            for (value, &group) in values.iter_mut().zip(&self.operands.index[n..]) {
                *value = operands.apply(*value, base + group as usize);
            }
            return;
        };
        // The values may begin inside a group.
        let (head, rest) = values.split_at_mut(((length - phase) % length).min(values.len() as u64) as usize);
        let operands = operands.skip(self.group(row, n));
        if !head.is_empty() {
            kernels::scale(head, head.len(), operands);
        }
        if !rest.is_empty() {
            let length = length.min(rest.len() as u64) as usize;
            kernels::scale(rest, length, operands.skip(usize::from(phase > 0)));
        }
    }

    fn scale_column(&self, column: u64, rows: Range<u64>, values: &mut [f32]) {
        let n = (column - self.window.columns.start) as usize;
        if let Some(Groups::Tiles { height: 1, .. } | Groups::Indexed(_)) = self.groups() {
            return kernels::scale(values, 1, self.operands_from(self.group(rows.start, n)));
        }
        let first = self.group(rows.start, n);
        if self.group(rows.end - 1, n) == first {
            return kernels::scale(values, values.len(), self.operands_from(first));
        }
        for (value, row) in values.iter_mut().zip(rows) {
            *value = self.apply(*value, self.group(row, n));
        }
    }
}
