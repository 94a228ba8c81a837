//! Words from codes that are stored along their rows, with a scale for each run of them.

use shardlens_kernels::{Runs, WordSums, Words, aligned, with_vectors};

use super::{BATCH, WordSink};
use crate::quant::{Axis, Tile};

/// Codes are moved this many at a time, which then take 16 bytes.
const PIECE: u64 = 32;

/// Where the pieces of a block are.
enum Pieces {
    /// The codes of each run lie together, with nothing between the runs.
    InPlace,
    /// Each fills the 16 bytes from one of these on.
    Apart(Vec<usize>),
    /// Four in a row fill the 64 bytes from one of these on.
    InFours(Vec<usize>),
    /// Two fill the 32 bytes from one of these on: the first their low nibbles, and the second their high ones.
    Interleaved(Vec<usize>),
}

/// The codes along a row, as blocks that repeat.
struct Blocks {
    codes: u64,
    bytes: usize,
    pieces: Pieces,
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
            return Some(Self { codes, bytes, pieces: Pieces::InPlace });
        }
        let byte_of = |bit: u64| bit.is_multiple_of(8).then_some(bit as usize / 8);
        let apart = |first: u64| byte_of(spaced(first, PIECE, 4)?);
        let interleaved = |first: u64| {
            let low = spaced(first, PIECE, 8)?;
            byte_of(low).filter(|_| first + PIECE < codes && spaced(first + PIECE, PIECE, 8) == Some(low + 4))
        };
        let pieces = match (0..codes).step_by(PIECE as usize).map(apart).collect::<Option<Vec<usize>>>() {
            Some(starts) if starts.len() % 4 == 0 && starts.is_sorted_by(|start, next| start + 16 == *next) => {
                Pieces::InFours(starts.into_iter().step_by(4).collect())
            }
            Some(starts) => Pieces::Apart(starts),
            None => {
                Pieces::Interleaved((0..codes).step_by(2 * PIECE as usize).map(interleaved).collect::<Option<_>>()?)
            }
        };
        run.is_multiple_of(PIECE).then_some(Self { codes, bytes, pieces })
    }

    /// The words of the `count` codes that `stored` starts with.
    fn words<'a>(&self, stored: &'a [u8], count: u64, gathered: &'a mut Vec<u8>) -> &'a [u8] {
        match &self.pieces {
            Pieces::InPlace => &stored[..count as usize / 2],
            Pieces::Apart(starts) => self.gather::<16>(stored, count, starts, gathered, |piece| piece),
            Pieces::InFours(starts) => self.gather::<64>(stored, count, starts, gathered, |piece| piece),
            Pieces::Interleaved(starts) => self.gather(stored, count, starts, gathered, part_nibbles),
        }
    }

    /// What `arrange` makes of the `N` bytes at each of `starts`, in every block. It is put in `gathered`.
    fn gather<'a, const N: usize>(
        &self,
        stored: &[u8],
        count: u64,
        starts: &[usize],
        gathered: &'a mut Vec<u8>,
        arrange: impl Fn([u8; N]) -> [u8; N],
    ) -> &'a [u8] {
        let words = aligned(gathered, count as usize / 2);
        with_vectors(
            #[inline(always)]
            || {
                for (position, &start) in starts.iter().enumerate() {
                    let targets = words.as_chunks_mut().0[position..].iter_mut().step_by(starts.len());
                    for (target, bytes) in targets.zip(stored[start..].chunks(self.bytes)) {
                        *target = arrange(*bytes.first_chunk().expect("the block holds its codes"));
                    }
                }
            },
        );
        words
    }
}

/// The low nibbles of all `bytes`, two to a byte, and then their high ones.
#[inline(always)]
fn part_nibbles(bytes: [u8; 32]) -> [u8; 32] {
    let mut parted = [0; 32];
    for n in 0..16 {
        let (first, second) = (bytes[n], bytes[n + 16]);
        (parted[n], parted[n + 16]) = (first & 0x0f | second << 4, first >> 4 | second & 0xf0);
    }
    parted
}

pub fn sum(tile: &Tile, mut runs: Runs, sink: &mut impl WordSink) -> Option<()> {
    let (layout, window, width) = (&tile.recipe.layout, &tile.window, tile.window.width());
    let run = tile.run_through_rows()?;
    let blocks = Blocks::of(&layout.columns, run).filter(|_| run % 8 == 0 && runs.may_have(run as usize / 8))?;

    let rows_follow_on = layout.rows.pattern.is_empty() && layout.rows.stride == layout.columns.start(width);
    if width % blocks.codes != 0 || !rows_follow_on || width % 64 != 0 || width > BATCH {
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
