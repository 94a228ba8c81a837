//! A window of packed codes with its scales, and the plain statement of how it is decoded.
//!
//! [`Tile::cell`] is the oracle. `lines` has the fast form of it, and the GPU's shader reads the same tables.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::ops::Range;

use bytes::Bytes;

use super::lines::Decoder;
use super::{Codebook, Field, Groups, Order, Recipe, Window};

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
    /// The address in the stored tensor at which `bytes` start.
    pub(super) first_bit: u64,
    fields: OnceCell<Vec<Field>>,
    pub(super) decoder: Decoder,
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
        let (fields, decoder) = Default::default();
        Self { recipe, window, bytes, table, operands, first_bit: first_byte * 8, fields, decoder }
    }

    /// Values that were gathered into `bytes`, row by row. The recipe's rows are as long as the window's.
    pub(crate) fn of_gathered(recipe: &'a Recipe, window: Window, bytes: Bytes) -> Self {
        let first_byte = recipe.layout.cover(&window).start;
        Self::new(recipe, window, bytes, first_byte, &recipe.levels.table(recipe.layout.bits), Operands::default())
    }

    /// The bit in `bytes` from which the [`Tile::fields`] of `row` count.
    pub fn row_address(&self, row: u64) -> u32 {
        let layout = &self.recipe.layout;
        (layout.row_address(row) + layout.columns.start(self.window.columns.start) - self.first_bit) as u32
    }

    /// Where each column's code lies in a row.
    pub fn fields(&self) -> &[Field] {
        self.fields.get_or_init(|| self.window.columns.clone().map(|column| self.field(column)).collect())
    }

    fn field(&self, column: u64) -> Field {
        let columns = &self.recipe.layout.columns;
        let field = columns.field(column, self.recipe.layout.bits);
        let start = (columns.start(column) - columns.start(self.window.columns.start)) as u32;
        Field { at: start + field.at, high_at: start + field.high_at, ..field }
    }

    /// The order in which its codes are stored, and in which its operands are kept.
    pub(crate) fn order(&self) -> Order {
        self.recipe.layout.order()
    }

    pub(crate) fn is_in_rows(&self) -> bool {
        self.order() == Order::ByRows
    }

    /// How far apart the operands of neighbouring rows of groups are, and those of neighbouring columns.
    pub(super) fn operand_steps(&self) -> [u64; 2] {
        let groups = &self.operands.window;
        if self.order() == Order::ByRows { [groups.width(), 1] } else { [1, groups.height()] }
    }

    /// A value's operands are at `(row_group + column_group) / group_divisor`.
    pub fn row_group(&self, row: u64) -> u32 {
        let (groups, [step, _]) = (&self.operands.window, self.operand_steps());
        let group = match self.groups() {
            Some(&Groups::Tiles { height, slice, .. }) => (tile_row(row, height, slice) - groups.rows.start) * step,
            Some(Groups::Flat(length)) => {
                row * self.recipe.size[1] + self.window.columns.start - groups.columns.start * length
            }
            Some(Groups::Indexed(_)) => (row - groups.rows.start) * step,
            None => 0,
        };
        group as u32
    }

    /// For the `n`th column of the window.
    pub fn column_group(&self, n: usize) -> u32 {
        let (groups, [_, step]) = (&self.operands.window, self.operand_steps());
        let group = match self.groups() {
            Some(Groups::Tiles { width, .. }) => {
                ((self.window.columns.start + n as u64) / width - groups.columns.start) * step
            }
            Some(Groups::Flat(_)) => n as u64,
            Some(Groups::Indexed(_)) => u64::from(self.operands.index[n]) * step,
            None => 0,
        };
        group as u32
    }

    /// Among all of the weight's scales, the first row and column whose groups begin in this tile and
    /// not in one before it. So each scale belongs to just one tile.
    pub(super) fn first_own_group(&self) -> [u64; 2] {
        let (row, column) = (self.window.rows.start, self.window.columns.start);
        let Window { rows, columns } = &self.operands.window;
        let after_if = |first: u64, has_begun: bool| first + u64::from(has_begun);
        match self.groups() {
            Some(&Groups::Tiles { height, width, slice }) => {
                [after_if(rows.start, row % slice % height > 0), after_if(columns.start, column % width > 0)]
            }
            Some(Groups::Flat(length)) => {
                [0, after_if(columns.start, !(row * self.recipe.size[1] + column).is_multiple_of(*length))]
            }
            Some(Groups::Indexed(_)) if column == 0 => [rows.start, 0],
            _ => [rows.end, columns.end],
        }
    }

    /// The row and column of its `n`th scale among all of the weight's, if that scale belongs to it.
    pub(crate) fn own_scale(&self, n: usize) -> Option<[u64; 2]> {
        let (position, first) = (self.operands.window.position_in(self.order(), n), self.first_own_group());
        (position[0] >= first[0] && position[1] >= first[1]).then_some(position)
    }

    pub fn group_divisor(&self) -> u32 {
        if let Some(&Groups::Flat(length)) = self.groups() { length as u32 } else { 1 }
    }

    pub(super) fn groups(&self) -> Option<&Groups> {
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
    pub(super) fn code(&self, row_address: u32, field: Field) -> u64 {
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

    /// The codes of `row` as they are stored. They are each a whole number of bytes.
    pub(crate) fn row_bytes(&self, row: u64) -> Cow<'_, [u8]> {
        let width = usize::from(self.recipe.layout.bits / 8);
        if self.recipe.layout.is_linear() {
            return self.bytes[self.row_address(row) as usize / 8..][..self.window.width() as usize * width].into();
        }
        self.codes(row).flat_map(|code| code.to_le_bytes().into_iter().take(width)).collect()
    }

    /// Adds how often each code occurs to `counts`. For codes of up to eight bits.
    pub fn count_codes(&self, counts: &mut [u64]) {
        /// Neighbours are counted apart, or equal codes would wait for one another.
        const WAYS: usize = 4;
        let recipe = Recipe::new(self.recipe.size, 0, self.recipe.layout.clone(), Codebook::Unsigned(0));
        let (window, table) = (self.window.clone(), recipe.levels.table(recipe.layout.bits));
        let bare = Tile::new(&recipe, window, self.bytes.clone(), self.first_bit / 8, &table, Operands::default());
        let (mut codes, mut apart) = (Vec::new(), [[0u32; 256]; WAYS]);
        // In a sum with 2^23, a small whole number is the last bits.
        let index = |code: f32| usize::from((code + 8_388_608.0).to_bits() as u8);
        for batch in self.window.short_batches(self.order()) {
            bare.decode_in(self.order(), &batch, &mut codes);
            let (groups, rest) = codes.as_chunks::<WAYS>();
            for group in groups {
                apart.iter_mut().zip(group).for_each(|(own, &code)| own[index(code)] += 1);
            }
            rest.iter().for_each(|&code| apart[0][index(code)] += 1);
        }
        for own in apart {
            counts.iter_mut().zip(own).for_each(|(count, more)| *count += u64::from(more));
        }
    }

    #[inline]
    pub(super) fn level(&self, code: u64) -> f32 {
        match self.recipe.layout.bits {
            ..=8 => self.table[usize::from(code as u8)],
            bits => self.recipe.levels.value(code, bits) as f32,
        }
    }

    #[inline]
    pub(super) fn apply(&self, level: f32, group: usize) -> f32 {
        if self.recipe.scaling.is_some() { self.operands_from(0).apply(level, group) } else { level }
    }

    /// The position among the operands for the `n`th column of the window, in `row`.
    pub(super) fn group(&self, row: u64, n: usize) -> usize {
        ((self.row_group(row) + self.column_group(n)) / self.group_divisor()) as usize
    }

    /// The `n`th column of the window, in `row`.
    pub fn cell(&self, row: u64, n: usize) -> Decoded {
        let code = self.code(self.row_address(row), self.field(self.window.columns.start + n as u64));
        let group = self.group(row, n);
        Decoded { code, scale: self.operands.scales.get(group).copied(), value: self.apply(self.level(code), group) }
    }

    /// Puts the values of `rows` in `values`.
    pub fn decode(&self, rows: Range<u64>, values: &mut Vec<f32>) {
        self.decode_in(Order::ByRows, &Window { rows, columns: self.window.columns.clone() }, values);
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
}
