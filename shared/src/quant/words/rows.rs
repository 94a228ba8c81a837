//! Words from codes that are stored along their rows, with a scale for each run of them.

use shardlens_kernels::{Runs, WordSums, Words};

use super::{BATCH, WordSink};
use crate::quant::{Axis, Groups, Tile};

/// Codes are moved this many at a time, which then take 16 bytes.
const PIECE: u64 = 32;

/// Where the codes of a piece are in a block, from this byte on.
#[derive(Clone, Copy)]
enum Piece {
    Bytes(usize),
    /// One nibble in each of 32 bytes, which starts at this bit.
    Nibbles(usize, u32),
}

/// The codes along a row, as blocks that repeat.
struct Blocks {
    codes: u64,
    bytes: usize,
    /// Empty if the codes of each run lie together, with nothing between the runs.
    pieces: Vec<Piece>,
}

impl Blocks {
    fn of(along: &Axis, run: u64) -> Option<Self> {
        let codes = along.period().max(PIECE);
        let is_whole_nibble = |n| matches!(along.field(n, 4), field if field.bits == 4 && field.at % 4 == 0);
        let fits =
            codes.is_multiple_of(along.period()) && codes.is_multiple_of(PIECE) && along.start(codes).is_multiple_of(8);
        if !fits || !(0..codes).all(is_whole_nibble) {
            return None;
        }
        // The first bit of the codes from `first` on, if they lie `step` bits apart in some order.
        let spaced = |first: u64, count: u64, step: u64| {
            let mut bits: Vec<u64> =
                (first..first + count).map(|n| along.start(n) + u64::from(along.field(n, 4).at)).collect();
            bits.sort_unstable();
            bits.windows(2).all(|pair| pair[1] - pair[0] == step).then_some(bits[0])
        };
        let (bytes, together) = ((along.start(codes) / 8) as usize, if run.is_multiple_of(PIECE) { PIECE } else { 8 });
        let is_in_place = |first: u64| spaced(first, together, 4) == Some(4 * first);
        if bytes as u64 == codes / 2 && (0..codes).step_by(together as usize).all(is_in_place) {
            return Some(Self { codes, bytes, pieces: Vec::new() });
        }
        let piece = |first: u64| match spaced(first, PIECE, 4).filter(|bit| bit % 8 == 0) {
            Some(bit) => Some(Piece::Bytes(bit as usize / 8)),
            None => spaced(first, PIECE, 8).map(|bit| Piece::Nibbles(bit as usize / 8, bit as u32 % 8)),
        };
        let pieces = (0..codes).step_by(PIECE as usize).map(piece).collect::<Option<_>>()?;
        run.is_multiple_of(PIECE).then_some(Self { codes, bytes, pieces })
    }

    /// The words of the `count` codes that `stored` starts with.
    fn words<'a>(&self, stored: &'a [u8], count: u64, gathered: &'a mut Vec<[u8; 16]>) -> &'a [u8] {
        if self.pieces.is_empty() {
            return &stored[..count as usize / 2];
        }
        gathered.resize((count / PIECE) as usize, [0; 16]);
        for (position, &piece) in self.pieces.iter().enumerate() {
            let places = stored.chunks(self.bytes).zip(gathered[position..].iter_mut().step_by(self.pieces.len()));
            match piece {
                Piece::Bytes(first) => places.for_each(|(block, words)| *words = sixteen(block, first)),
                Piece::Nibbles(first, 0) => places.for_each(|(block, words)| *words = nibbles::<0>(block, first)),
                Piece::Nibbles(first, _) => places.for_each(|(block, words)| *words = nibbles::<4>(block, first)),
            }
        }
        gathered.as_flattened()
    }
}

#[inline(always)]
fn sixteen(block: &[u8], first: usize) -> [u8; 16] {
    *block[first..].first_chunk().expect("the block holds its codes")
}

/// One nibble of each of 32 bytes, two to a byte.
#[inline(always)]
fn nibbles<const SHIFT: u8>(block: &[u8], first: usize) -> [u8; 16] {
    let (low, high) = (sixteen(block, first), sixteen(block, first + 16));
    std::array::from_fn(|n| low[n] >> SHIFT & 15 | high[n] >> SHIFT << 4)
}

pub fn sum(tile: &Tile, mut runs: Runs, sink: &mut impl WordSink) -> Option<()> {
    let (layout, window, width) = (&tile.recipe.layout, &tile.window, tile.window.width());
    let run = match *tile.groups()? {
        Groups::Tiles { height: 1, width: run, .. } | Groups::Flat(run) => run,
        _ => return None,
    };
    let blocks = Blocks::of(&layout.columns, run).filter(|_| run % 8 == 0 && Words::fit_runs_of(run as usize / 8))?;
    let has_whole_rows = width == tile.recipe.size[1] && width % run == 0 && width % blocks.codes == 0;
    let rows_follow_on = layout.rows.pattern.is_empty() && layout.rows.stride == layout.columns.start(width);
    if !has_whole_rows || !rows_follow_on || width % 64 != 0 || width > BATCH || layout.origin % 8 != 0 {
        return None;
    }

    let mut gathered = Vec::new();
    for batch in window.cut(BATCH / width, width) {
        let (first_row, count) = (batch.rows.start, batch.elements());
        let bounds = runs.prepare(tile.operands_from(tile.group(first_row, 0)), (count / run) as usize);
        let is_summed = bounds.is_some_and(|bounds| sink.covers(bounds)) && {
            let (stored, mut sums) = (&tile.bytes[tile.row_address(first_row) as usize / 8..], WordSums::default());
            runs.add(Words::in_runs(blocks.words(stored, count, &mut gathered), run as usize / 8), &mut sums);
            sink.add_sums(sums, count)
        };
        if !is_summed {
            sink.add_decoded(tile, &batch);
        }
    }
    Some(())
}
