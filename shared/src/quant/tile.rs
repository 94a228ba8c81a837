//! A window of packed codes with its scales, and its decoder.
//!
//! [`Tile::cell`] is the plain statement of the decoding. [`Tile::decode`] is its fast form, and
//! the GPU's shader reads the same tables.

use std::cell::OnceCell;
use std::ops::Range;

use bytes::Bytes;
use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};
use multiversion::multiversion;

use super::strips::Strips;
use super::{Field, Groups, Levels, Recipe, Window};

/// One value for each group that a tile touches. Those that a format lacks are empty.
#[derive(Default)]
pub struct Operands {
    pub(super) window: Window,
    pub scales: Vec<f32>,
    pub zeros: Vec<f32>,
    pub biases: Vec<f32>,
    /// Each column's group, if the groups are indexed.
    pub(super) index: Vec<u32>,
}

/// A value, and what it is made of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Decoded {
    pub code: u64,
    pub scale: Option<f32>,
    pub value: f32,
}

pub struct Tile<'a> {
    pub recipe: &'a Recipe,
    pub window: Window,
    pub bytes: Bytes,
    /// The level of each code of up to eight bits.
    pub table: [f32; 256],
    pub operands: Operands,
    /// Added to a row's address in the stored tensor, this gives its address in `bytes`.
    shift: u64,
    fields: OnceCell<Vec<Field>>,
    /// The two levels in each byte of four-bit codes.
    pairs: OnceCell<Box<[[f32; 2]; 256]>>,
    strips: Option<Strips>,
}

pub(super) fn tile_row(row: u64, height: u64, slice: u64) -> u64 {
    row / slice * slice.div_ceil(height) + row % slice / height
}

impl<'a> Tile<'a> {
    pub(super) fn new(
        recipe: &'a Recipe,
        window: Window,
        bytes: Bytes,
        first_byte: u64,
        levels: &[f32],
        operands: Operands,
    ) -> Self {
        let table = std::array::from_fn(|code| levels.get(code).copied().unwrap_or(f32::NAN));
        let shift = recipe.layout.columns.start(window.columns.start).wrapping_sub(first_byte * 8);
        let strips = Strips::of(&recipe.layout, &recipe.levels, &window.columns);
        Self { recipe, window, bytes, table, operands, shift, fields: OnceCell::new(), pairs: OnceCell::new(), strips }
    }

    /// Values that were gathered into `bytes`, row by row. The recipe's rows are as long as the window's.
    pub(crate) fn of_gathered(recipe: &'a Recipe, window: Window, bytes: Bytes) -> Self {
        let first_byte = recipe.layout.cover(&window).start;
        Self::new(recipe, window, bytes, first_byte, &[], Operands::default())
    }

    /// The bit in `bytes` from which the [`Tile::fields`] of `row` count.
    pub fn row_address(&self, row: u64) -> u32 {
        self.recipe.layout.row_address(row).wrapping_add(self.shift) as u32
    }

    /// Where each column's code lies in a row.
    pub fn fields(&self) -> &[Field] {
        let layout = &self.recipe.layout;
        let first = layout.columns.start(self.window.columns.start);
        let field = |column| {
            let (field, start) =
                (layout.columns.field(column, layout.bits), (layout.columns.start(column) - first) as u32);
            Field { at: start + field.at, high_at: start + field.high_at, ..field }
        };
        self.fields.get_or_init(|| self.window.columns.clone().map(field).collect())
    }

    /// A value's operands are at `(row_group + column_group) / group_divisor`.
    pub fn row_group(&self, row: u64) -> u32 {
        let groups = &self.operands.window;
        let group = match self.groups() {
            Some(&Groups::Tiles { height, slice, .. }) => {
                (tile_row(row, height, slice) - groups.rows.start) * groups.width()
            }
            Some(Groups::Flat(length)) => {
                row * self.recipe.size[1] + self.window.columns.start - groups.columns.start * length
            }
            Some(Groups::Indexed(_)) => (row - groups.rows.start) * groups.width(),
            None => 0,
        };
        group as u32
    }

    /// For the `n`th column of the window.
    pub fn column_group(&self, n: usize) -> u32 {
        match self.groups() {
            Some(Groups::Tiles { width, .. }) => {
                ((self.window.columns.start + n as u64) / width - self.operands.window.columns.start) as u32
            }
            Some(Groups::Flat(_)) => n as u32,
            Some(Groups::Indexed(_)) => self.operands.index[n],
            None => 0,
        }
    }

    pub fn group_divisor(&self) -> u32 {
        if let Some(&Groups::Flat(length)) = self.groups() { length as u32 } else { 1 }
    }

    fn groups(&self) -> Option<&Groups> {
        self.recipe.scaling.as_ref().map(|scaling| &scaling.groups)
    }

    #[inline]
    fn bits(&self, at: u32, count: u8) -> u64 {
        let at = if self.recipe.layout.high_nibble_first { at ^ 4 } else { at } as usize;
        let rest = &self.bytes[at / 8..];
        let word = match rest.first_chunk() {
            Some(word) => u64::from_le_bytes(*word),
            None => rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        word >> (at % 8) & u64::MAX >> (64 - count)
    }

    #[inline]
    fn code(&self, row_address: u32, field: Field) -> u64 {
        let low = self.bits(row_address + field.at, field.bits);
        if field.high_bits == 0 {
            low
        } else {
            low | self.bits(row_address + field.high_at, field.high_bits) << field.bits
        }
    }

    pub fn codes(&self, row: u64) -> impl Iterator<Item = u64> {
        let address = self.row_address(row);
        self.fields().iter().map(move |&field| self.code(address, field))
    }

    /// For codes of up to eight bits.
    pub fn count_codes(&self, row: u64, counts: &mut [u64]) {
        let (layout, address, width) =
            (&self.recipe.layout, self.row_address(row) as usize, self.window.width() as usize);
        let bits = usize::from(layout.bits);
        if !(layout.is_linear() && matches!(bits, 4 | 8) && address % 8 == 0 && width * bits % 8 == 0) {
            return self.codes(row).for_each(|code| counts[code as usize] += 1);
        }
        let mut bytes = [0u32; 256];
        self.bytes[address / 8..][..width * bits / 8].iter().for_each(|&byte| bytes[usize::from(byte)] += 1);
        for (byte, &count) in bytes.iter().enumerate() {
            (0..8).step_by(bits).for_each(|shift| counts[byte >> shift & ((1 << bits) - 1)] += u64::from(count));
        }
    }

    #[inline]
    fn level(&self, code: u64) -> f32 {
        match self.recipe.layout.bits {
            ..=8 => self.table[usize::from(code as u8)],
            bits => self.recipe.levels.value(code, bits) as f32,
        }
    }

    #[inline]
    fn apply(&self, level: f32, group: usize) -> f32 {
        let Operands { scales, zeros, biases, .. } = &self.operands;
        let Some(scaling) = &self.recipe.scaling else { return level };
        let centred = zeros.get(group).map_or(level, |zero| level - zero);
        let scaled = if scaling.is_inverse { centred / scales[group] } else { centred * scales[group] };
        biases.get(group).map_or(scaled, |bias| scaled + bias)
    }

    /// The `n`th column of the window, in `row`.
    pub fn cell(&self, row: u64, n: usize) -> Decoded {
        let code = self.code(self.row_address(row), self.fields()[n]);
        let group = ((self.row_group(row) + self.column_group(n)) / self.group_divisor()) as usize;
        Decoded { code, scale: self.operands.scales.get(group).copied(), value: self.apply(self.level(code), group) }
    }

    /// Puts the values of `rows` in `values`.
    pub fn decode(&self, rows: Range<u64>, values: &mut Vec<f32>) {
        let width = self.window.width() as usize;
        values.resize((rows.end - rows.start) as usize * width, 0.0);
        for (row, values) in rows.zip(values.chunks_exact_mut(width)) {
            self.unpack(row, values);
            self.scale(row, values);
        }
    }

    /// The same without rounding, for types that `f32` cannot hold.
    pub fn decode_exactly(&self, rows: Range<u64>) -> Vec<f64> {
        let Recipe { levels, layout, .. } = self.recipe;
        if self.recipe.exceeds_f32() {
            return rows.flat_map(|row| self.codes(row)).map(|code| levels.value(code, layout.bits)).collect();
        }
        let mut values = Vec::new();
        self.decode(rows, &mut values);
        values.into_iter().map(f64::from).collect()
    }

    fn unpack(&self, row: u64, levels: &mut [f32]) {
        let (layout, address) = (&self.recipe.layout, self.row_address(row));
        let bytes = &self.bytes[address as usize / 8..];
        if let Some(strips) = self.strips.as_ref().filter(|_| address.is_multiple_of(8)) {
            return strips.unpack(bytes, &self.table, levels);
        }
        match (layout.bits, &self.recipe.levels) {
            _ if !layout.is_linear() || !address.is_multiple_of(8) => {}
            (4, _) if levels.len().is_multiple_of(2) => {
                let pairs = self.pairs.get_or_init(|| {
                    let order = if layout.high_nibble_first { [4, 0] } else { [0, 4] };
                    Box::new(std::array::from_fn(|byte| order.map(|shift| self.table[byte >> shift & 15])))
                });
                return look_up(bytes, pairs, levels.as_chunks_mut().0);
            }
            (8, _) => return look_up(bytes, &self.table, levels),
            (16, Levels::BF16) => return widen_bf16(bytes.as_chunks().0, levels),
            (16, Levels::F16) => return widen_f16(bytes.as_chunks().0, levels),
            (32, Levels::F32) => {
                return levels
                    .iter_mut()
                    .zip(bytes.as_chunks().0)
                    .for_each(|(level, bytes)| *level = f32::from_le_bytes(*bytes));
            }
            _ => {}
        }
        levels.iter_mut().zip(self.codes(row)).for_each(|(level, code)| *level = self.level(code));
    }

    fn scale(&self, row: u64, values: &mut [f32]) {
        let Some(scaling) = &self.recipe.scaling else { return };
        let base = u64::from(self.row_group(row));
        let (first, phase, length) = match scaling.groups {
            Groups::Tiles { width, .. } => (base, self.window.columns.start % width, width),
            Groups::Flat(length) => (base / length, base % length, length),
            Groups::Indexed(_) => {
                let groups = self.operands.index.iter().map(|&group| base as usize + group as usize);
                return values.iter_mut().zip(groups).for_each(|(value, group)| *value = self.apply(*value, group));
            }
        };
        // The window may begin inside a group.
        let (head, rest) = values.split_at_mut(((length - phase) % length).min(values.len() as u64) as usize);
        let length = length.min(u32::MAX.into()) as usize;
        scale_runs(head, length, &self.operands, first as usize, scaling.is_inverse);
        scale_runs(rest, length, &self.operands, first as usize + usize::from(phase > 0), scaling.is_inverse);
    }
}

fn look_up<T: Copy>(bytes: &[u8], table: &[T; 256], levels: &mut [T]) {
    levels.iter_mut().zip(bytes).for_each(|(level, &byte)| *level = table[usize::from(byte)]);
}

#[multiversion(targets("x86_64+avx2"))]
fn widen_bf16(codes: &[[u8; 2]], levels: &mut [f32]) {
    for (level, &code) in levels.iter_mut().zip(codes) {
        *level = f32::from_bits(u32::from(u16::from_le_bytes(code)) << 16);
    }
}

fn widen_f16(codes: &[[u8; 2]], levels: &mut [f32]) {
    // The conversion wants aligned codes, and a file's need not be.
    let mut aligned = [0; 512];
    for (levels, codes) in levels.chunks_mut(aligned.len()).zip(codes.chunks(aligned.len())) {
        aligned.iter_mut().zip(codes).for_each(|(aligned, &code)| *aligned = u16::from_le_bytes(code));
        aligned[..levels.len()].reinterpret_cast::<half::f16>().convert_to_f32_slice(levels);
    }
}

/// Applies the operands from `first` on to runs of `length` values.
#[multiversion(targets("x86_64+avx2"))]
fn scale_runs(values: &mut [f32], length: usize, operands: &Operands, first: usize, is_inverse: bool) {
    #[inline(always)]
    fn each_run(values: &mut [f32], length: usize, operands: &[f32], apply: impl Fn(f32, f32) -> f32) {
        // With the length known, a short run is a few vector instructions and no loop.
        if length == 16 && values.len().is_multiple_of(16) {
            for (run, &operand) in values.as_chunks_mut::<16>().0.iter_mut().zip(operands) {
                *run = run.map(|value| apply(value, operand));
            }
        } else {
            for (run, &operand) in values.chunks_mut(length).zip(operands) {
                run.iter_mut().for_each(|value| *value = apply(*value, operand));
            }
        }
    }
    let [zeros, scales, biases] =
        [&operands.zeros, &operands.scales, &operands.biases].map(|all| all.get(first..).unwrap_or_default());
    each_run(values, length, zeros, |level, zero| level - zero);
    if is_inverse {
        each_run(values, length, scales, |value, scale| value / scale);
    } else {
        each_run(values, length, scales, |value, scale| value * scale);
    }
    each_run(values, length, biases, |value, bias| value + bias);
}
