//! A tile in the form that `reduce.wgsl` reads.

use std::borrow::Cow;

use shardlens_shared::quant::{Field, Levels, Operands, Tile};
use shardlens_shared::values::Plot;

/// The shader's `levels`.
#[derive(Clone, Copy)]
enum Kind {
    Table,
    BF16,
    F16,
    F32,
}

/// The shader's `output`.
#[derive(Clone, Copy)]
pub enum Output<'a> {
    Stats,
    Plot(&'a Plot),
    Values,
}

pub struct Upload<'a> {
    pub codes: Cow<'a, [u8]>,
    /// The shader's `Tables`.
    pub tables: Vec<u32>,
}

impl<'a> Upload<'a> {
    pub fn new(tile: &'a Tile, output: Output) -> Self {
        let (layout, window) = (&tile.recipe.layout, &tile.window);
        let (height, width) = (window.height() as u32, window.width() as u32);
        let kind = match tile.recipe.levels {
            // WGSL's division is not exact. Few formats divide more than their scales.
            _ if tile.recipe.scaling.as_ref().is_some_and(|scaling| scaling.is_inverse) => None,
            _ if layout.bits <= 8 => Some(Kind::Table),
            Levels::BF16 => Some(Kind::BF16),
            Levels::F16 => Some(Kind::F16),
            Levels::F32 => Some(Kind::F32),
            // WGSL has no 64-bit types, and rounds integers as it likes, so these go up as `f32`.
            _ => None,
        };
        let codes = if kind.is_some() {
            Cow::Borrowed(&tile.bytes[..])
        } else {
            let mut values = Vec::new();
            tile.decode(window.rows.clone(), &mut values);
            Cow::Owned(bytemuck::cast_slice(&values).to_vec())
        };
        let (output_number, plot) = match output {
            Output::Stats => (0, None),
            Output::Plot(plot) => (1, Some(plot)),
            Output::Values => (2, None),
        };
        let applied = Operands::default();
        let Operands { scales, zeros, biases, .. } = if kind.is_some() { &tile.operands } else { &applied };
        let mut tables = vec![
            height,
            width,
            kind.unwrap_or(Kind::F32) as u32,
            output_number,
            u32::from(layout.high_nibble_first) * 4,
            tile.group_divisor(),
        ];
        tables.extend([scales, zeros, biases].map(|operands| operands.len() as u32));
        tables.extend(tile.table.map(f32::to_bits));
        for (n, row) in (0..).zip(window.rows.clone()) {
            let address = if kind.is_some() { tile.row_address(row) } else { n * width * 32 };
            tables.extend([address, tile.row_group(row), plot.map_or(0, |plot| plot.row_pixel(row) as u32)]);
        }
        for (n, column) in window.columns.clone().enumerate() {
            let field = if kind.is_some() { tile.fields()[n] } else { Field::new(n as u32 * 32, 32) };
            let widths = u32::from(field.bits) | u32::from(field.high_bits) << 8;
            tables.extend([
                field.at,
                field.high_at,
                widths,
                tile.column_group(n),
                plot.map_or(0, |plot| plot.column_pixel(column) as u32),
            ]);
        }
        tables.extend(scales.iter().chain(zeros).chain(biases).map(|operand| operand.to_bits()));
        Self { codes, tables }
    }
}
