//! Where the codes of one stored line lie, in the form in which vectors load them.

#![cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]

use fearless_simd::prelude::*;
use fearless_simd::{u8x16, u8x32, u8x64, u16x16, u32x16};

use crate::LANES;

/// The bytes within which a shuffle can move data on every vector unit.
const WINDOW: usize = 16;

/// Where a code's bits are: its low ones, and any high ones that are kept apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Field {
    pub at: u32,
    pub bits: u8,
    pub high_at: u32,
    pub high_bits: u8,
}

/// A pattern of codes that repeats along a line.
pub struct Packing(pub(crate) Kind);

pub(crate) enum Kind {
    Cells(Cells),
    /// A pattern that repeats every `stride` bytes, and is all made of such runs.
    Planar {
        runs: Vec<Planar>,
        stride: usize,
    },
    /// Any other pattern.
    Strips {
        strips: Vec<Strip>,
        stride: usize,
        /// The same once more, if it is that simple.
        nibbles: Option<Nibbles>,
    },
}

/// One code every `stride` bytes, in the same bits of each.
#[derive(Clone, Copy)]
pub(crate) struct Cells {
    pub first: usize,
    pub stride: usize,
    shift: u32,
    mask: u32,
}

/// Codes in neighbouring bytes, in the same bits of each, as in most GGUF blocks. Any high bits lie likewise.
#[derive(Clone, Copy)]
pub(crate) struct Planar {
    /// That of the first code.
    field: Field,
}

/// Sixteen codes that fill eight bytes: the nibble that holds each.
pub(crate) struct Nibbles(pub [u8; LANES]);

/// Up to a vector of codes whose low bits lie in one window, and whose high bits lie in another.
#[derive(Clone, Copy)]
pub(crate) struct Strip {
    pub count: usize,
    low: Plane,
    /// With how far up each lane's high bits go.
    high: Option<(Plane, [u32; LANES])>,
}

/// Some bits for each lane, from one window.
#[derive(Clone, Copy)]
struct Plane {
    first: usize,
    /// The four bytes of the window that each lane takes.
    shuffle: [u8; 4 * LANES],
    shifts: [u32; LANES],
    masks: [u32; LANES],
}

impl Packing {
    /// For a `pattern` that repeats every `stride` bits. `None` if vectors cannot load it.
    #[inline]
    pub fn new(pattern: &[Field], stride: u64, high_nibble_first: bool) -> Option<Self> {
        let fits_lane = |field: &Field| field.at % 8 + u32::from(field.bits) <= 32;
        if !crate::has_vectors() || !pattern.iter().all(fits_lane) || stride == 0 {
            return None;
        }
        let (repeats, stride) = repeats(pattern.len(), u32::try_from(stride).ok()?);
        let flip = if high_nibble_first { 4 } else { 0 };
        let moved =
            |field: &Field, by: u32| Field { at: (field.at + by) ^ flip, high_at: field.high_at + by, ..*field };
        if let [only] = pattern
            && only.high_bits == 0
            && let Some(cells) = Cells::new(moved(only, 0), stride / repeats)
        {
            return Some(Self(Kind::Cells(cells)));
        }
        let starts = (0..repeats).map(|repeat| repeat * (stride / repeats));
        let fields: Vec<Field> = starts.flat_map(|by| pattern.iter().map(move |field| moved(field, by))).collect();
        let stride = stride as usize / 8;
        Some(Self(match fields.chunks(Planar::CODES).map(Planar::new).collect() {
            Some(runs) => Kind::Planar { runs, stride },
            None => Kind::Strips { strips: strips(&fields)?, stride, nibbles: Nibbles::new(&fields, stride) },
        }))
    }
}

/// How many repeats of a pattern are taken together, and their stride in bits. They end on a byte,
/// and fill a vector where they fit in a window.
fn repeats(period: usize, stride: u32) -> (u32, u32) {
    let mut count = 1;
    while !(count * stride).is_multiple_of(8) || count as usize * period < LANES && count * stride <= 4 * WINDOW as u32
    {
        count *= 2;
    }
    (count, count * stride)
}

fn mask(bits: u8) -> u32 {
    ((1u64 << bits) - 1) as u32
}

fn strips(mut fields: &[Field]) -> Option<Vec<Strip>> {
    let mut strips = Vec::new();
    while !fields.is_empty() {
        let strip = (1..=fields.len().min(LANES)).rev().find_map(|count| Strip::new(&fields[..count]))?;
        fields = &fields[strip.count..];
        strips.push(strip);
    }
    Some(strips)
}

impl Cells {
    fn new(field: Field, stride: u32) -> Option<Self> {
        let shift = field.at % 8;
        let fits = stride.is_multiple_of(8) && shift + u32::from(field.bits) <= stride;
        fits.then(|| Self { first: field.at as usize / 8, stride: stride as usize / 8, shift, mask: mask(field.bits) })
    }

    /// Whether codes of so many `bits` lie end to end.
    pub fn are_dense(self, bits: u32) -> bool {
        8 * self.stride as u32 == bits && self.mask.count_ones() == bits
    }

    #[inline(always)]
    pub fn of_bytes<S: Simd>(self, simd: S, cells: &[u8; LANES]) -> u32x16<S> {
        self.codes(widened(u8x16::load_array_ref(simd, cells)))
    }

    #[inline(always)]
    pub fn of_pairs<S: Simd>(self, simd: S, cells: &[u8; 2 * LANES]) -> u32x16<S> {
        let (low, high) = u16x16::from_bytes((*cells).simd_into(simd)).widen();
        self.codes(low.combine(high))
    }

    #[inline(always)]
    pub fn of_words<S: Simd>(self, simd: S, cells: &[u8; 4 * LANES]) -> u32x16<S> {
        self.codes(u8x64::load_array_ref(simd, cells).bitcast())
    }

    /// For any stride. `cells` runs on for four bytes from the start of its last cell.
    #[inline(always)]
    pub fn of_spaced<S: Simd>(self, simd: S, cells: &[u8]) -> u32x16<S> {
        let mut words = [0; LANES];
        for (lane, word) in words.iter_mut().enumerate() {
            *word = cells[lane * self.stride..].first_chunk().map_or(0, |bytes| u32::from_le_bytes(*bytes));
        }
        self.codes(words.simd_into(simd))
    }

    #[inline(always)]
    fn codes<S: Simd>(self, words: u32x16<S>) -> u32x16<S> {
        (words >> u32x16::splat(words.simd, self.shift)) & self.mask
    }
}

#[inline(always)]
fn widened<S: Simd>(bytes: u8x16<S>) -> u32x16<S> {
    let (low, high) = bytes.widen();
    let (low, high) = low.combine(high).widen();
    low.combine(high)
}

impl Planar {
    pub const CODES: usize = 2 * LANES;

    fn new(fields: &[Field]) -> Option<Self> {
        let field = fields[0];
        let fits_byte = |at: u32, bits: u8| at % 8 + u32::from(bits) <= 8;
        let fits = fits_byte(field.at, field.bits) && fits_byte(field.high_at, field.high_bits);
        let follows = |(by, other): (u32, &Field)| {
            let high_at = if field.high_bits == 0 { other.high_at } else { field.high_at + by };
            *other == Field { at: field.at + by, high_at, ..field }
        };
        let is_run = fields.len() == Self::CODES && (0..).step_by(8).zip(fields).all(follows);
        (is_run && fits && field.bits + field.high_bits <= 8).then_some(Self { field })
    }

    /// How far into a repeat it reads.
    pub fn reach(&self) -> usize {
        let Field { at, high_at, high_bits, .. } = self.field;
        at.max(if high_bits == 0 { 0 } else { high_at }) as usize / 8 + Self::CODES
    }

    #[inline(always)]
    pub fn codes<S: Simd>(self, simd: S, repeat: &[u8]) -> (u32x16<S>, u32x16<S>) {
        let Field { at, bits, high_at, high_bits } = self.field;
        let mut codes = bits_of_bytes(simd, repeat, at, bits);
        if high_bits > 0 {
            codes |= bits_of_bytes(simd, repeat, high_at, high_bits) << u32::from(bits);
        }
        let (first, second) = codes.to_bytes().split();
        (widened(first), widened(second))
    }
}

/// The same `bits` of each of the bytes from bit `at` on. They are shifted in pairs, which any vector unit can do.
#[inline(always)]
fn bits_of_bytes<S: Simd>(simd: S, repeat: &[u8], at: u32, bits: u8) -> u16x16<S> {
    let pairs = u16x16::from_bytes(u8x32::from_slice(simd, &repeat[at as usize / 8..][..Planar::CODES]));
    (pairs >> (at % 8)) & (mask(bits) as u16 * 0x0101)
}

impl Nibbles {
    fn new(fields: &[Field], stride: usize) -> Option<Self> {
        let fields: &[Field; LANES] = fields.try_into().ok()?;
        let is_nibble = |field: &Field| (field.bits, field.high_bits, field.at % 4) == (4, 0, 0) && field.at < 64;
        (stride == 8 && fields.iter().all(is_nibble)).then(|| Self(fields.map(|field| field.at as u8 / 4)))
    }
}

impl Strip {
    fn new(fields: &[Field]) -> Option<Self> {
        let low = Plane::new(fields.iter().map(|field| (field.at, field.bits)))?;
        let mut high = None;
        if fields.iter().any(|field| field.high_bits > 0) {
            let places = std::array::from_fn(|lane| fields.get(lane).map_or(0, |field| field.bits.into()));
            high = Some((Plane::new(fields.iter().map(|field| (field.high_at, field.high_bits)))?, places));
        }
        Some(Self { count: fields.len(), low, high })
    }

    /// How far into a repeat it reads.
    pub fn reach(&self) -> usize {
        self.low.first.max(self.high.as_ref().map_or(0, |(plane, _)| plane.first)) + WINDOW
    }

    pub fn has_high_bits(&self) -> bool {
        self.high.is_some()
    }

    #[inline(always)]
    pub fn low_bits<S: Simd>(&self, simd: S, repeat: &[u8]) -> u32x16<S> {
        self.low.read(simd, repeat)
    }

    #[inline(always)]
    pub fn codes<S: Simd>(&self, simd: S, repeat: &[u8]) -> u32x16<S> {
        let low = self.low_bits(simd, repeat);
        match &self.high {
            Some((plane, places)) => low | plane.read(simd, repeat) << u32x16::load_array_ref(simd, places),
            None => low,
        }
    }
}

impl Plane {
    /// Each of `places` is a bit address and a number of bits. `None` unless one window holds them all.
    fn new(places: impl Iterator<Item = (u32, u8)> + Clone) -> Option<Self> {
        let used = places.clone().filter(|&(_, bits)| bits > 0);
        let end = used.clone().map(|(at, bits)| (at + u32::from(bits)).div_ceil(8) as usize).max()?;
        // The window ends with the last byte that is needed, so that it does not reach past the data.
        let first = end.saturating_sub(WINDOW);
        if used.clone().any(|(at, _)| (at as usize / 8) < first) {
            return None;
        }
        let mut plane = Self { first, shuffle: [0; 4 * LANES], shifts: [0; LANES], masks: [0; LANES] };
        for (lane, (at, bits)) in places.enumerate().filter(|&(_, (_, bits))| bits > 0) {
            for byte in 0..4 {
                plane.shuffle[4 * lane + byte] = (at as usize / 8 - first + byte).min(WINDOW - 1) as u8;
            }
            (plane.shifts[lane], plane.masks[lane]) = (at % 8, mask(bits));
        }
        Some(plane)
    }

    #[inline(always)]
    fn read<S: Simd>(&self, simd: S, repeat: &[u8]) -> u32x16<S> {
        let window = u8x64::block_splat(u8x16::from_slice(simd, &repeat[self.first..self.first + WINDOW]));
        let words: u32x16<S> = window.swizzle_dyn_within_blocks(u8x64::load_array_ref(simd, &self.shuffle)).bitcast();
        (words >> u32x16::load_array_ref(simd, &self.shifts)) & u32x16::load_array_ref(simd, &self.masks)
    }
}
