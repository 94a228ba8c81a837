//! Words from codes that are stored along their columns. Eight columns of one group give a word for each row.

use shardlens_kernels::{Operands, Runs, WordSums, Words, aligned, transpose_nibbles};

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
        let is_aligned =
            tile.first_bit.is_multiple_of(32) && layout.columns.stride % 32 == 0 && !layout.high_nibble_first;
        let fills_vectors = window.rows.start % 8 == 0 && window.height() % 64 == 0;
        if !is_aligned || !fills_vectors || !(0..layout.columns.period()).all(is_whole_nibble) {
            return None;
        }
        if layout.rows == Axis::every(32) {
            let is_one_word = layout.columns.period() == 8 && layout.columns.pattern.iter().all(|field| field.at < 32);
            return is_one_word.then_some(Self::Columns);
        }
        let row_of = |nibble: usize| layout.rows.pattern.iter().position(|field| field.at as usize == 4 * nibble);
        let rows: Vec<usize> = (0..8).map(row_of).collect::<Option<_>>()?;
        let is_plain = layout.rows.stride == 32 && layout.rows.period() == 8 && layout.columns.pattern.is_empty();
        is_plain.then_some(Self::Rows(rows.try_into().ok()?))
    }

    /// Puts the operands of a group's `count` rows in the order of the words that [`Stored::gather`] gives.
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

    /// Fills `words` with one for each row, of the eight `columns` of the tile's window. `parted` is kept for the tile.
    fn gather(&self, tile: &Tile, columns: &[usize; 8], parted: &mut Vec<Word>, words: &mut [Word]) {
        let (height, first) = (tile.window.height() as usize, tile.window.columns.start);
        let columns = columns.map(|n| first + n as u64);
        match self {
            Self::Rows(_) => transpose_nibbles(columns.map(|column| stored_line(tile, column, height / 8)), words),
            Self::Columns if columns.iter().all(|column| column / 8 == columns[0] / 8) => {
                words.copy_from_slice(stored_line(tile, columns[0], height));
            }
            Self::Columns => {
                let parted = part_columns(tile, parted);
                let line_of = |column: u64| {
                    let nibble = tile.recipe.layout.columns.field(column, 4).at as usize / 4;
                    &parted[((column / 8 - first / 8) as usize * 8 + nibble) * (height / 8)..][..height / 8]
                };
                transpose_nibbles(columns.map(line_of), words);
            }
        }
    }
}

type Word = [u8; 4];

/// The `count` stored words that hold the rows of `tile` in one `column`.
fn stored_line<'a>(tile: &'a Tile, column: u64, count: usize) -> &'a [Word] {
    let layout = &tile.recipe.layout;
    let start = layout.rows.start(tile.window.rows.start) + layout.columns.start(column);
    let bit = start + u64::from(layout.columns.field(column, 4).at) - tile.first_bit;
    &tile.bytes[bit as usize / 32 * 4..].as_chunks().0[..count]
}

/// Gives each column words of its own, so that columns from anywhere can be joined without reading their neighbours.
/// Nibble `n` of such a word is from the `n`th eighth of the rows. It fills `buffer` only if that is empty.
fn part_columns<'a>(tile: &Tile, buffer: &'a mut Vec<Word>) -> &'a [Word] {
    let (Window { columns, .. }, height) = (&tile.window, tile.window.height() as usize);
    let (lines, is_new) = (columns.start / 8..columns.end.div_ceil(8), buffer.is_empty());
    let parted = aligned(buffer, (lines.end - lines.start) as usize * height);
    if is_new {
        for (line, words) in lines.zip(parted.chunks_mut(height)) {
            let stored = stored_line(tile, 8 * line, height);
            transpose_nibbles(std::array::from_fn(|eighth| &stored[eighth * height / 8..][..height / 8]), words);
        }
    }
    parted
}

pub fn sum(tile: &Tile, mut runs: Runs, sink: &mut impl WordSink) -> Option<()> {
    let has_scale_per_row = matches!(tile.groups()?, Groups::Tiles { height: 1, .. } | Groups::Indexed(_));
    let (stored, window) = (Stored::of(tile).filter(|_| has_scale_per_row)?, &tile.window);
    let (height, first_group) = (window.height() as usize, tile.row_group(window.rows.start));
    let groups: Vec<usize> =
        (0..window.width() as usize).map(|n| (first_group + tile.column_group(n)) as usize).collect();
    let mut by_group: Vec<usize> = (0..groups.len()).collect();
    by_group.sort_by_key(|&n| groups[n]);

    let (mut gathered, mut parted, mut copies) = (Vec::new(), Vec::new(), Default::default());
    for columns in by_group.chunk_by(|&a, &b| groups[a] == groups[b]) {
        let operands = stored.reorder(tile.operands_from(groups[columns[0]]), height, &mut copies);
        let (bounds, (eights, rest)) = (runs.prepare(operands, height), columns.as_chunks());
        for batch in eights.chunks((BATCH as usize / 8 / height).clamp(1, runs.most_vectors_in_step())) {
            let is_summed = bounds.is_some_and(|bounds| sink.covers(bounds)) && {
                let mut sums = WordSums::default();
                let gathered = aligned(&mut gathered, batch.len() * height);
                batch
                    .iter()
                    .zip(gathered.chunks_mut(height))
                    .for_each(|(eight, line)| stored.gather(tile, eight, &mut parted, line));
                runs.add(Words::in_lines(gathered.as_flattened(), batch.len()), &mut sums);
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
