//! The tables by which the shader finds the code and the operands of each value.

use bytes::Bytes;
use shardlens_shared::quant::{Codebook, Field, Recipe, Tile};

/// The place of an operand that a format lacks.
pub const NONE: u32 = u32::MAX;

/// The shader's `levels`.
#[derive(Clone, Copy, PartialEq)]
pub enum LevelKind {
    Table,
    BF16,
    F16,
    F32,
}

impl LevelKind {
    /// WGSL has no 64-bit types, and rounds long integers as it likes.
    fn of(recipe: &Recipe) -> Option<Self> {
        match recipe.levels {
            _ if recipe.layout.bits <= 8 => Some(Self::Table),
            Codebook::BF16 => Some(Self::BF16),
            Codebook::F16 => Some(Self::F16),
            Codebook::F32 => Some(Self::F32),
            _ => None,
        }
    }
}

/// Whether the shader gives the very values that the CPU does. Its division is not exact, and it scales
/// only levels that are known to be moderate or NaN.
pub fn can_unpack(recipe: &Recipe) -> bool {
    let has_moderate_levels = recipe.layout.bits <= 8 && !matches!(recipe.levels, Codebook::E5M2 | Codebook::E8M0);
    let can_scale = recipe.scaling.as_ref().is_none_or(|scaling| has_moderate_levels && !scaling.is_inverse);
    LevelKind::of(recipe).is_some() && can_scale
}

/// A matrix of codes, whatever it was made from.
pub struct Codes {
    pub bytes: Bytes,
    pub levels: LevelKind,
    pub table: Vec<u32>,
    pub flip: u32,
    pub row_addresses: Vec<u32>,
    pub fields: Vec<Field>,
    pub groups: GroupTables,
    /// Where its scales, zeros and biases are.
    pub operands: [u32; 3],
}

/// A value's operands are at `(rows[row] + columns[column]) / divisor`.
pub struct GroupTables {
    rows: Vec<u32>,
    columns: Vec<u32>,
    pub divisor: u32,
}

impl Codes {
    pub fn of(tile: &Tile, operands: [u32; 3]) -> Self {
        Self {
            bytes: tile.bytes.clone(),
            levels: LevelKind::of(tile.recipe).unwrap_or(LevelKind::F32),
            table: tile.table.map(f32::to_bits).to_vec(),
            flip: if tile.recipe.layout.high_nibble_first { 4 } else { 0 },
            row_addresses: tile.window.rows.clone().map(|row| tile.row_address(row)).collect(),
            fields: tile.fields().to_vec(),
            groups: GroupTables::of(tile),
            operands,
        }
    }

    pub fn of_values(tile: &Tile) -> Self {
        let (height, width, mut values) = (tile.window.height() as u32, tile.window.width() as u32, Vec::new());
        tile.decode(tile.window.rows.clone(), &mut values);
        Self {
            bytes: Bytes::copy_from_slice(bytemuck::cast_slice(&values)),
            levels: LevelKind::F32,
            table: Vec::new(),
            flip: 0,
            row_addresses: (0..height).map(|row| row * width * 32).collect(),
            fields: (0..width).map(|column| Field::new(column * 32, 32)).collect(),
            groups: GroupTables::of(tile),
            operands: [NONE; 3],
        }
    }

    /// As the shader's `IS_DENSE`.
    pub fn is_dense(&self) -> bool {
        let (eights, []) = self.fields.as_chunks::<8>() else { return false };
        let is_in_one_word = |eight: &[Field; 8]| {
            let word = eight[0].at / 32;
            let fits = |field: &Field| field.at / 32 == word && field.at % 32 + u32::from(field.bits) <= 32;
            eight.iter().all(|field| fits(field) && field.bits <= 4 && field.high_bits == 0)
        };
        let shares_groups =
            self.groups.divisor == 1 && self.groups.columns.chunks(8).all(|eight| eight == [eight[0]; 8]);
        shares_groups && eights.iter().all(is_in_one_word) && self.row_addresses.iter().all(|address| address % 32 == 0)
    }

    pub fn row_table(&self, places: &[u32]) -> Vec<u32> {
        let mut ends = Vec::with_capacity(places.len());
        for run in places.chunk_by(|a, b| a == b) {
            ends.extend(std::iter::repeat_n((ends.len() + run.len()) as u32, run.len()));
        }
        (0..places.len()).flat_map(|n| [self.row_addresses[n], self.groups.rows[n], places[n], ends[n]]).collect()
    }

    pub fn column_table(&self, places: &[u32]) -> Vec<u32> {
        let entry = |((field, &group), &place): ((&Field, &u32), &u32)| {
            [field.at, field.high_at, u32::from(field.bits) | u32::from(field.high_bits) << 8, group, place]
        };
        self.fields.iter().zip(&self.groups.columns).zip(places).flat_map(entry).collect()
    }
}

impl GroupTables {
    /// Where every row begins a group, the division is done here, once for each row and column.
    fn of(tile: &Tile) -> Self {
        let mut rows: Vec<u32> = tile.window.rows.clone().map(|row| tile.row_group(row)).collect();
        let mut columns: Vec<u32> = (0..tile.window.width() as usize).map(|n| tile.column_group(n)).collect();
        let mut divisor = tile.group_divisor();
        if divisor > 1 && rows.iter().all(|group| group % divisor == 0) {
            rows.iter_mut().chain(&mut columns).for_each(|group| *group /= divisor);
            divisor = 1;
        }
        Self { rows, columns, divisor }
    }
}
