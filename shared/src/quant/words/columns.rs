//! Words from codes that are stored along their columns. Eight columns of one group give a word for each row.

use shardlens_kernels::{Operands, Runs, WordSums, with_vectors};

use super::{BATCH, WordSink};
use crate::quant::{Axis, Groups, Tile, Window};

/// What a stored word holds.
enum Stored {
    /// Eight columns of one row, as in GPTQ.
    Columns,
    /// Eight rows of one column, as in AWQ. This has the row of each nibble.
    Rows([usize; 8]),
}

impl Stored {
    fn of(tile: &Tile) -> Option<Self> {
        let (layout, window) = (&tile.recipe.layout, &tile.window);
        let is_whole_nibble = |n| matches!(layout.columns.field(n, 4), field if field.bits == 4 && field.at % 4 == 0);
        let is_aligned = layout.origin % 32 == 0
            && tile.first_bit.is_multiple_of(32)
            && layout.columns.stride % 32 == 0
            && !layout.high_nibble_first;
        let fills_vectors = window.rows.start % 8 == 0 && window.height() % 64 == 0;
        if !is_aligned || !fills_vectors || !(0..layout.columns.period()).all(is_whole_nibble) {
            return None;
        }
        if layout.rows == Axis::every(32) {
            return Some(Self::Columns);
        }
        let row_of = |nibble: usize| layout.rows.pattern.iter().position(|field| field.at as usize == 4 * nibble);
        let rows: Vec<usize> = (0..8).map(row_of).collect::<Option<_>>()?;
        let is_plain = layout.rows.stride == 32 && layout.rows.period() == 8 && layout.columns.pattern.is_empty();
        is_plain.then_some(Self::Rows(rows.try_into().ok()?))
    }

    /// Puts the operands of a group's `count` rows in the order of the words that [`Stored::words`] gives.
    fn reorder<'a>(&self, operands: Operands<'a>, count: usize, copies: &'a mut [Vec<f32>; 3]) -> Operands<'a> {
        let Self::Rows(rows) = self else { return operands };
        for (copy, all) in copies.iter_mut().zip([operands.scales, operands.zeros, operands.biases]) {
            let by_word = all.get(..count).unwrap_or_default().as_chunks::<8>().0;
            copy.clear();
            rows.iter().for_each(|&row| copy.extend(by_word.iter().map(|word| word[row % 8])));
        }
        let [scales, zeros, biases] = &*copies;
        Operands { scales, zeros, biases, ..operands }
    }

    /// A word for each row, of the eight `columns` of the tile's window.
    fn words<'a>(&self, tile: &'a Tile, columns: &[usize; 8], gathered: &'a mut Vec<[u8; 4]>) -> &'a [u8] {
        let (layout, height) = (&tile.recipe.layout, tile.window.height() as usize);
        let stored_words = if matches!(self, Self::Columns) { height } else { height / 8 };
        let first_row = layout.origin + layout.rows.start(tile.window.rows.start);
        let lines = columns.map(|n| {
            let column = tile.window.columns.start + n as u64;
            let bit = first_row + layout.columns.start(column) + u64::from(layout.columns.field(column, 4).at);
            let bit = bit - tile.first_bit;
            (&tile.bytes[bit as usize / 32 * 4..].as_chunks().0[..stored_words], bit as u32 % 32)
        });
        if matches!(self, Self::Columns) && lines.iter().all(|(words, _)| std::ptr::eq(*words, lines[0].0)) {
            return lines[0].0.as_flattened();
        }
        gathered.resize(height, [0; 4]);
        with_vectors(
            #[inline(always)]
            || match self {
                Self::Columns => pick_nibbles(lines, gathered),
                Self::Rows(_) => {
                    for (nibble, words) in (0..).zip(gathered.chunks_exact_mut(stored_words)) {
                        pick_nibbles(lines.map(|(words, _)| (words, 4 * nibble)), words);
                    }
                }
            },
        );
        gathered.as_flattened()
    }
}

/// Each word gets one nibble from the word in its place in each of `lines`, which starts at the given bit.
#[inline(always)]
fn pick_nibbles(lines: [(&[[u8; 4]], u32); 8], words: &mut [[u8; 4]]) {
    let lines = lines.map(|(line, shift)| (&line[..words.len()], shift));
    for (position, word) in words.iter_mut().enumerate() {
        let mut picked = 0;
        for (place, (line, shift)) in lines.iter().enumerate() {
            picked |= (u32::from_le_bytes(line[position]) >> shift & 15) << (4 * place);
        }
        *word = picked.to_le_bytes();
    }
}

pub fn sum(tile: &Tile, mut runs: Runs, sink: &mut impl WordSink) -> Option<()> {
    let has_scale_per_row = matches!(tile.groups()?, Groups::Tiles { height: 1, .. } | Groups::Indexed(_));
    let (stored, window) = (Stored::of(tile).filter(|_| has_scale_per_row)?, &tile.window);
    let height = window.height() as usize;
    let groups: Vec<usize> = (0..window.width() as usize).map(|n| tile.group(window.rows.start, n)).collect();
    let mut by_group: Vec<usize> = (0..groups.len()).collect();
    by_group.sort_by_key(|&n| groups[n]);

    let (mut gathered, mut copies) = Default::default();
    for columns in by_group.chunk_by(|&a, &b| groups[a] == groups[b]) {
        let operands = stored.reorder(tile.operands_from(groups[columns[0]]), height, &mut copies);
        let (bounds, (eights, rest)) = (runs.prepare(operands, height), columns.as_chunks());
        for batch in eights.chunks((BATCH as usize / 8 / height).max(1)) {
            let is_summed = bounds.is_some_and(|bounds| sink.covers(bounds)) && {
                let mut sums = WordSums::default();
                batch.iter().for_each(|eight| runs.add(stored.words(tile, eight, &mut gathered), 1, &mut sums));
                sink.add_sums(sums, (8 * batch.len() * height) as u64)
            };
            if !is_summed {
                decode(tile, batch.as_flattened(), sink);
            }
        }
        decode(tile, rest, sink);
    }
    Some(())
}

fn decode(tile: &Tile, columns: &[usize], sink: &mut impl WordSink) {
    for neighbours in columns.chunk_by(|a, b| a + 1 == *b) {
        let first = tile.window.columns.start + neighbours[0] as u64;
        sink.add_decoded(
            tile,
            &Window { rows: tile.window.rows.clone(), columns: first..first + neighbours.len() as u64 },
        );
    }
}
