//! The one description that every format is put into.
//!
//! A value is `(level(code) - zero) * scale + bias`. Its code lies at the sum of a bit address for
//! its row and one for its column. Zeros, scales and biases are smaller matrices with recipes of
//! their own, which is all that scales of scales take.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Codebook, Order, Window};

/// The most bytes that one read may cover.
pub(crate) const LONGEST_READ: u64 = 32 << 20;

/// Where a code's bits are: its low ones, and any high ones that are kept apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub at: u32,
    pub bits: u8,
    pub high_at: u32,
    pub high_bits: u8,
}

impl Field {
    pub fn new(at: u32, bits: u8) -> Self {
        Self { at, bits, ..Self::default() }
    }

    pub fn and(self, high_at: u32, high_bits: u8) -> Self {
        Self { high_at, high_bits, ..self }
    }
}

/// Bit addresses along rows or columns: a pattern, repeated every `stride` bits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Axis {
    pub stride: u64,
    /// Empty for one element to a stride. Along rows, only [`Field::at`] counts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pattern: Vec<Field>,
}

impl Axis {
    pub fn every(stride: u64) -> Self {
        Self { stride, pattern: Vec::new() }
    }

    pub fn repeating(stride: u64, period: u32, field: impl Fn(u32) -> Field) -> Self {
        Self { stride, pattern: (0..period).map(field).collect() }
    }

    /// Codes packed lowest bit first into 32-bit words that lie `word_stride` bits apart.
    pub fn in_words(bits: u8, word_stride: u64) -> Option<Self> {
        // Three-bit codes end on a word only after three of them.
        let words = u32::from(bits) >> bits.trailing_zeros().min(5);
        let step = u32::try_from(word_stride).ok().filter(|step| step.checked_mul(words + 1).is_some())?;
        Some(Self::repeating(u64::from(words) * word_stride, words * 32 / u32::from(bits), |n| {
            let (word, shift) = (n * u32::from(bits) / 32, n * u32::from(bits) % 32);
            let low = bits.min(32 - shift as u8);
            let field = Field::new(word * step + shift, low);
            if low < bits { field.and((word + 1) * step, bits - low) } else { field }
        }))
    }

    pub(super) fn period(&self) -> u64 {
        self.pattern.len().max(1) as u64
    }

    /// The address of the repeat that holds element `n`.
    pub(super) fn start(&self, n: u64) -> u64 {
        n / self.period() * self.stride
    }

    pub(super) fn field(&self, n: u64, bits: u8) -> Field {
        self.pattern.get((n % self.period()) as usize).copied().unwrap_or(Field::new(0, bits))
    }

    /// How many elements lie within one read.
    pub(super) fn within_cover(&self) -> u64 {
        (8 * LONGEST_READ / self.stride.max(1)).max(1) * self.period()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    /// In a code.
    pub bits: u8,
    pub rows: Axis,
    pub columns: Axis,
    pub high_nibble_first: bool,
}

impl Layout {
    pub fn new(bits: u8, rows: Axis, columns: Axis) -> Self {
        Self { bits, rows, columns, high_nibble_first: false }
    }

    /// One code after the other, lowest bit first, in rows of `row_bits`.
    pub fn in_rows(bits: u8, row_bits: u64) -> Self {
        Self::new(bits, Axis::every(row_bits), Axis::every(bits.into()))
    }

    pub(super) fn is_linear(&self) -> bool {
        self.columns == Axis::every(self.bits.into())
    }

    /// The order in which its codes follow one another in the file.
    pub(crate) fn order(&self) -> Order {
        if (1..self.columns.stride).contains(&self.rows.stride) { Order::ByColumns } else { Order::ByRows }
    }

    pub(super) fn row_address(&self, row: u64) -> u64 {
        self.rows.start(row) + u64::from(self.rows.field(row, 0).at)
    }

    /// The bytes that hold all codes of a `window` that is not empty.
    pub(super) fn cover(&self, window: &Window) -> Range<u64> {
        let end_of = |field: &Field| (field.at + u32::from(field.bits)).max(field.high_at + u32::from(field.high_bits));
        let row_reach = self.rows.pattern.iter().map(|field| field.at).max().unwrap_or(0);
        let column_reach = self.columns.pattern.iter().map(end_of).max().unwrap_or(self.bits.into());
        let corner = |row, column| self.rows.start(row) + self.columns.start(column);
        let end = corner(window.rows.end - 1, window.columns.end - 1) + u64::from(row_reach) + u64::from(column_reach);
        corner(window.rows.start, window.columns.start) / 8..end.div_ceil(8)
    }
}

/// Which element of the scales a value takes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Groups {
    /// Rectangles, which start anew with each stacked matrix of `slice` rows.
    Tiles { height: u64, width: u64, slice: u64 },
    /// Runs of this length through the flattened matrix. The scales are one row.
    Flat(u64),
    /// The same row, and the column that this one-row matrix gives. If that holds a -1, it is unset,
    /// and the groups are runs of equal length.
    Indexed(Box<Recipe>),
}

impl Groups {
    /// Runs of `width` within each row.
    pub fn in_rows(width: u64) -> Self {
        Self::Tiles { height: 1, width, slice: 1 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Bias {
    Constant(f32),
    Matrix(Recipe),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scaling {
    pub groups: Groups,
    pub scale: Recipe,
    /// The scale divides.
    pub is_inverse: bool,
    /// An offset in its levels is added to each 32-bit word as a whole, so it may carry into the next row.
    pub zero: Option<Recipe>,
    pub bias: Option<Bias>,
}

impl Scaling {
    pub fn new(groups: Groups, scale: Recipe) -> Self {
        Self { groups, scale, is_inverse: false, zero: None, bias: None }
    }
}

/// How to get the values of a matrix, wherever it is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    /// Rows and columns.
    pub size: [u64; 2],
    /// Which stored tensor holds its codes, as a position in [`super::StoredMatrix::parts`].
    pub part: usize,
    pub layout: Layout,
    pub levels: Codebook,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scaling: Option<Box<Scaling>>,
}

impl Recipe {
    pub fn new(size: [u64; 2], part: usize, layout: Layout, levels: Codebook) -> Self {
        Self { size, part, layout, levels, scaling: None }
    }

    pub fn scaled(self, scaling: Scaling) -> Self {
        Self { scaling: Some(scaling.into()), ..self }
    }

    /// For a recipe without patterns or scales.
    pub fn transposed(self) -> Self {
        let layout = Layout { rows: self.layout.columns, columns: self.layout.rows, ..self.layout };
        Self { size: [self.size[1], self.size[0]], layout, ..self }
    }

    /// The recipe that gives the level of each value.
    pub(crate) fn only_levels(&self) -> Self {
        Self { scaling: None, ..self.clone() }
    }

    /// The recipe that gives the scale of each value. Its codes have at most eight bits.
    pub(crate) fn only_scales(&self) -> Self {
        let only_scale = |scaling: &Scaling| Scaling { zero: None, bias: None, ..scaling.clone() }.into();
        let levels = Codebook::Listed(vec![1.0; 1 << self.layout.bits.min(8)]);
        Self { levels, scaling: self.scaling.as_deref().map(only_scale), ..self.clone() }
    }

    /// The recipe that gives the scale of each value's scale.
    pub(crate) fn only_outer_scales(&self) -> Self {
        let mut recipe = self.only_scales();
        if let Some(scaling) = &mut recipe.scaling {
            scaling.scale = scaling.scale.only_scales();
        }
        recipe
    }

    pub fn whole(&self) -> Window {
        Window::whole(self.size)
    }

    /// The bytes in a code, if it is plain: it has no scales, and whole bytes that follow one another along its lines.
    pub(crate) fn plain_width(&self) -> Option<u64> {
        let (Layout { rows, columns, .. }, bits) = (&self.layout, u64::from(self.layout.bits));
        let (along, across) = if self.layout.order() == Order::ByRows { (columns, rows) } else { (rows, columns) };
        let is_in_lines =
            *along == Axis::every(bits) && across.pattern.is_empty() && across.stride.is_multiple_of(bits);
        (self.scaling.is_none() && bits.is_multiple_of(8) && is_in_lines).then_some(bits / 8)
    }

    /// Whether it is a plain matrix that is stored column by column.
    pub(crate) fn is_plainly_transposed(&self) -> bool {
        self.layout.order() == Order::ByColumns && self.plain_width().is_some()
    }

    /// Whether some of its values would be rounded by `f32`.
    pub fn exceeds_f32(&self) -> bool {
        self.scaling.is_none() && self.layout.bits >= 32 && self.levels != Codebook::F32
    }

    /// Whether the codes of a `window` that is not empty lie close enough to be read at once.
    pub(crate) fn is_one_read(&self, window: &Window) -> bool {
        let cover = self.layout.cover(window);
        cover.end - cover.start <= LONGEST_READ
    }

    /// Makes its parts, and those of its scales and tables, count in `numbers`, which gains their old numbers.
    pub(super) fn renumber_parts(&mut self, numbers: &mut Vec<usize>) {
        self.part = numbers.iter().position(|&number| number == self.part).unwrap_or_else(|| {
            numbers.push(self.part);
            numbers.len() - 1
        });
        if let Codebook::Stored(table) = &mut self.levels {
            table.renumber_parts(numbers);
        }
        let Some(scaling) = &mut self.scaling else { return };
        scaling.scale.renumber_parts(numbers);
        if let Some(zero) = &mut scaling.zero {
            zero.renumber_parts(numbers);
        }
        if let Some(Bias::Matrix(bias)) = &mut scaling.bias {
            bias.renumber_parts(numbers);
        }
        if let Groups::Indexed(index) = &mut scaling.groups {
            index.renumber_parts(numbers);
        }
    }

    /// About how many bytes `window` takes to read.
    pub fn bytes_in(&self, window: &Window) -> u64 {
        window.elements().saturating_mul(self.layout.bits.into()) / 8
    }
}
