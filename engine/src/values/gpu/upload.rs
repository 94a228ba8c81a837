//! A tile in the form that `reduce.wgsl` reads: a step for each of its packed operands, and one for itself.

use bytes::Bytes;
use shardlens_shared::quant::{Operand, PackedTile, Tile};
use shardlens_shared::values::{Plot, RowBands};

use super::codes::{Codes, NONE, can_unpack};
use super::shader::{Output, Variant};

/// Every device can bind a buffer at a multiple of this many bytes.
const ALIGNMENT: u64 = 256;

/// The shader's constant of the same name.
const WORKGROUP: u64 = 256;

/// The rows that one invocation takes. With fewer, a workgroup spends most of its time on its summary, and with more,
/// sums in `f32` grow too coarse.
const FEWEST_ROWS: u64 = 4;
const MOST_ROWS: u64 = 64;

/// The rows of each invocation, and the workgroups that a matrix then takes, which come as near to `wanted` as they can.
fn spread(height: u64, width: u64, wanted: u64) -> (u64, u64) {
    let across = width.div_ceil(8);
    let rows_each = (across * height).div_ceil(wanted * WORKGROUP).clamp(FEWEST_ROWS, MOST_ROWS);
    (rows_each, (across * height.div_ceil(rows_each)).div_ceil(WORKGROUP))
}

/// As the shader's `are_moderate`.
fn is_moderate(value: f32) -> bool {
    value == 0.0 || (2f32.powi(-36)..=2f32.powi(36)).contains(&value.abs())
}

/// What becomes of a matrix's values.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    Stats(&'a RowBands),
    Plot(&'a Plot),
    /// They are put at the start of the operands, row by row.
    Values,
}

/// One run of the shader.
pub struct Step {
    /// Where its `Job` is in the input, in bytes.
    pub job: u32,
    pub variant: Variant,
    pub workgroups: u32,
}

/// Where the values of an operand go, and which of them count if they are zero.
struct Destination {
    first: u32,
    steps: [u64; 2],
    first_counted: [u32; 2],
}

#[derive(Default)]
pub struct Upload {
    /// The pieces of the shader's `input`, each with its place in bytes.
    pub input: Vec<(u64, Bytes)>,
    pub input_bytes: u64,
    /// The operands that are decoded already, each with its place in words.
    pub decoded: Vec<(u32, Vec<f32>)>,
    pub operand_words: u32,
    pub steps: Vec<Step>,
    /// Where the tile's results start.
    results: u32,
    workgroups_wanted: u64,
}

impl Upload {
    /// Bytes that only go up, to time that.
    pub fn of_bytes(bytes: Bytes) -> Self {
        let mut upload = Self::default();
        upload.add_input(bytes);
        upload
    }

    /// `None` if the CPU can see already that the tile is irregular.
    pub fn of_packed(packed: PackedTile, purpose: Purpose, results: u32, workgroups_wanted: u64) -> Option<Self> {
        let mut upload = Self::new(&packed.tile, purpose, results, workgroups_wanted);
        let corner = [packed.tile.window.rows.start, packed.tile.window.columns.start];
        let codes = upload.add_operands(packed, true)?;
        upload.add_last_step(codes, corner, purpose);
        Some(upload)
    }

    /// For a tile that is gathered, or that the shader cannot unpack.
    pub fn of_decoded(tile: &Tile, purpose: Purpose, results: u32, workgroups_wanted: u64) -> Self {
        let mut upload = Self::new(tile, purpose, results, workgroups_wanted);
        let is_plain = tile.recipe.scaling.is_none() && can_unpack(tile.recipe);
        let codes = if is_plain { Codes::of(tile, [NONE; 3]) } else { Codes::of_values(tile) };
        upload.add_last_step(codes, [tile.window.rows.start, tile.window.columns.start], purpose);
        upload
    }

    fn new(tile: &Tile, purpose: Purpose, results: u32, workgroups_wanted: u64) -> Self {
        let operand_words = if matches!(purpose, Purpose::Values) { tile.window.elements() as u32 } else { 0 };
        Self { results, operand_words, workgroups_wanted, ..Self::default() }
    }

    /// Gives its place in words. A spare word follows it, since the shader reads words in pairs.
    fn add_input(&mut self, bytes: Bytes) -> u32 {
        let start = self.input_bytes;
        self.input_bytes = (start + bytes.len() as u64 + 8).next_multiple_of(ALIGNMENT);
        self.input.push((start, bytes));
        (start / 4) as u32
    }

    fn add_words(&mut self, words: &[u32]) -> u32 {
        self.add_input(Bytes::copy_from_slice(bytemuck::cast_slice(words)))
    }

    fn reserve_operands(&mut self, count: u64) -> u32 {
        self.operand_words += count as u32;
        self.operand_words - count as u32
    }

    /// Adds the steps that decode the operands of `packed`. Only the weight's own scales count their zeros.
    fn add_operands(&mut self, packed: PackedTile, is_weight: bool) -> Option<Codes> {
        let (steps, first_own) = (packed.operand_steps(), packed.first_own_group());
        let PackedTile { tile, scales, zeros, biases, .. } = packed;
        let levels = &tile.table[..1 << tile.recipe.layout.bits.min(8)];
        if scales.is_some() && !levels.iter().all(|&level| level.is_nan() || is_moderate(level)) {
            return None;
        }
        let mut places = [NONE; 3];
        for (n, operand) in [scales, zeros, biases].into_iter().enumerate() {
            let counts_zeros = is_weight && n == 0;
            places[n] = match operand {
                None => NONE,
                Some(Operand::Decoded(values)) => {
                    if !values.iter().all(|&value| is_moderate(value) && !(counts_zeros && value == 0.0)) {
                        return None;
                    }
                    let first = self.reserve_operands(values.len() as u64);
                    self.decoded.push((first, values));
                    first
                }
                Some(Operand::Packed(operand)) => {
                    let window = operand.tile.window.clone();
                    let own = [first_own[0] - window.rows.start, first_own[1] - window.columns.start];
                    let first_counted = if counts_zeros { own.map(|first| first as u32) } else { [NONE; 2] };
                    let (first, codes) =
                        (self.reserve_operands(window.elements()), self.add_operands(*operand, false)?);
                    self.add_values_step(codes, Some(Destination { first, steps, first_counted }));
                    first
                }
            };
        }
        Some(Codes::of(&tile, places))
    }

    /// Without a `destination`, the values are the weight's own.
    fn add_values_step(&mut self, codes: Codes, destination: Option<Destination>) {
        let steps = destination.as_ref().map_or([codes.fields.len() as u64, 1], |destination| destination.steps);
        let row_places = (0..codes.row_addresses.len() as u64).map(|row| (row * steps[0]) as u32).collect();
        let column_places = (0..codes.fields.len() as u64).map(|column| (column * steps[1]) as u32).collect();
        self.add_step(codes, Output::Values, [row_places, column_places], destination);
    }

    fn add_last_step(&mut self, codes: Codes, [row, column]: [u64; 2], purpose: Purpose) {
        let (rows, columns) = (row..row + codes.row_addresses.len() as u64, column..column + codes.fields.len() as u64);
        match purpose {
            Purpose::Values => self.add_values_step(codes, None),
            Purpose::Stats(bands) => {
                let places = [bands.bands_of(rows).collect(), columns.map(|_| 0).collect()];
                self.add_step(codes, Output::Stats, places, None);
            }
            Purpose::Plot(plot) => {
                let row_places = rows.map(|row| plot.row_pixel(row) as u32).collect();
                let column_places = columns.map(|column| plot.column_pixel(column) as u32).collect();
                self.add_step(codes, Output::Plot, [row_places, column_places], None);
            }
        }
    }

    fn add_step(&mut self, codes: Codes, output: Output, places: [Vec<u32>; 2], destination: Option<Destination>) {
        let (height, width) = (codes.row_addresses.len() as u64, codes.fields.len() as u64);
        let variant = Variant { output, is_dense: output != Output::Values && codes.is_dense() };
        let rows = self.add_words(&codes.row_table(&places[0]));
        let columns = self.add_words(&codes.column_table(&places[1]));
        let (table, first_code) = (self.add_words(&codes.table), self.add_input(codes.bytes));
        let (values, [counted_row, counted_column]) =
            destination.as_ref().map_or((0, [NONE; 2]), |destination| (destination.first, destination.first_counted));
        let (rows_each, workgroups) = spread(height, width, self.workgroups_wanted);
        // The fields of the shader's `Job`.
        let matrix =
            [height as u32, width as u32, rows_each as u32, codes.levels as u32, codes.flip, codes.groups.divisor];
        let of_output = [values, destination.is_some().into(), counted_row, counted_column, self.results, 0];
        let job =
            self.add_words(&[&matrix[..], &[first_code, table, rows, columns], &codes.operands, &of_output].concat());

        self.steps.push(Step { job: job * 4, variant, workgroups: workgroups as u32 });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_tile_is_spread_over_the_workgroups_that_are_wanted() {
        // 4 MiB of BF16, and of four-bit codes.
        assert_eq!([16, 256].map(|wanted| spread(512, 4096, wanted)), [(64, 16), (4, 256)]);
        assert_eq!(spread(2048, 4096, 256), (16, 256));
        assert_eq!(spread(3, 5, 256), (FEWEST_ROWS, 1));
    }
}
