//! The fast way to unpack GGUF's blocks, in which neighbouring codes lie alike in neighbouring bytes.

use multiversion::multiversion;

use super::{Field, Layout, Levels};

/// Columns that are unpacked at once.
const WIDTH: usize = 16;

/// The same bits of `WIDTH` bytes in a row.
#[derive(Clone, Copy)]
struct Plane {
    byte: usize,
    shift: u32,
    mask: u32,
}

/// `WIDTH` columns: their low bits, their high bits, and how far up those go.
struct Strip {
    low: Plane,
    high: Plane,
    low_bits: u32,
}

/// A layout's pattern of columns, in strips.
pub struct Strips {
    strips: Vec<Strip>,
    block_bytes: usize,
    /// For integer levels, which need no table: a level is `(code ^ flipped) + offset`.
    integers: Option<(u32, i32)>,
}

impl Plane {
    /// `None` unless `places`, each a bit address and a number of bits, are one plane.
    fn of(places: [(u32, u8); WIDTH]) -> Option<Self> {
        let (first, bits) = places[0];
        let follows = |(n, &(at, own_bits)): (u32, &(u32, u8))| own_bits == bits && (bits == 0 || at == first + 8 * n);
        let is_plane = first % 8 + u32::from(bits) <= 8 && (0..).zip(&places).all(follows);
        is_plane.then(|| Self { byte: first as usize / 8, shift: first % 8, mask: (1 << bits) - 1 })
    }

    #[inline(always)]
    fn read(self, block: &[u8]) -> [u32; WIDTH] {
        let bytes = &block[self.byte..][..WIDTH];
        std::array::from_fn(|n| u32::from(bytes[n]) >> self.shift & self.mask)
    }
}

impl Strips {
    /// `None` unless all of the pattern is strips, and `columns` are whole repeats of it.
    pub fn of(layout: &Layout, levels: &Levels, columns: &std::ops::Range<u64>) -> Option<Self> {
        let (pattern, period) = (&layout.columns.pattern, layout.columns.pattern.len() as u64);
        let (whole @ [_, ..], []) = pattern.as_chunks::<WIDTH>() else { return None };
        let is_aligned = columns.start.is_multiple_of(period) && columns.end.is_multiple_of(period);
        if !is_aligned || layout.bits > 8 || layout.high_nibble_first || !layout.columns.stride.is_multiple_of(8) {
            return None;
        }
        let strip = |fields: &[Field; WIDTH]| {
            let low = Plane::of(fields.map(|field| (field.at, field.bits)))?;
            let high = Plane::of(fields.map(|field| (field.high_at, field.high_bits)))?;
            Some(Strip { low, high, low_bits: fields[0].bits.into() })
        };
        let integers = match *levels {
            Levels::Unsigned(offset) => Some((0, offset.into())),
            Levels::Signed => Some((1 << (layout.bits - 1), -(1 << (layout.bits - 1)))),
            _ => None,
        };
        let block_bytes = (layout.columns.stride / 8) as usize;
        Some(Self { strips: whole.iter().map(strip).collect::<Option<_>>()?, block_bytes, integers })
    }

    /// Fills `levels` from the row that starts `bytes`. `table` has the level of each code.
    pub fn unpack(&self, bytes: &[u8], table: &[f32; 256], levels: &mut [f32]) {
        unpack(self, bytes, table, levels);
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn unpack(pattern: &Strips, bytes: &[u8], table: &[f32; 256], levels: &mut [f32]) {
    for (n, levels) in levels.as_chunks_mut::<WIDTH>().0.chunks_exact_mut(pattern.strips.len()).enumerate() {
        let block = &bytes[n * pattern.block_bytes..];
        for (strip, levels) in pattern.strips.iter().zip(levels) {
            let mut codes = strip.low.read(block);
            if strip.high.mask != 0 {
                let high = strip.high.read(block);
                (0..WIDTH).for_each(|n| codes[n] |= high[n] << strip.low_bits);
            }
            match pattern.integers {
                Some((flipped, offset)) => {
                    (0..WIDTH).for_each(|n| levels[n] = ((codes[n] ^ flipped) as i32 + offset) as f32)
                }
                None => (0..WIDTH).for_each(|n| levels[n] = table[usize::from(codes[n] as u8)]),
            }
        }
    }
}
