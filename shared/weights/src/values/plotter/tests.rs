//! Every way of plotting, against the plain decoder and one step for each value.

use std::sync::Arc;

use futures::executor::block_on;

use super::*;
use crate::quant::{ByteRange, Fetcher, Groups, Layout, Part, Recipe, Scaling, StoredMatrix};
use crate::source::Location;
use crate::source::memory::Memory;
use crate::tensor::TensorView;
use crate::values::Reduction;

const SIZE: [u64; 2] = [300, 352];
const COUNT: usize = (SIZE[0] * SIZE[1]) as usize;

fn noise(count: usize) -> impl Iterator<Item = u8> {
    let next = |state: &u32| Some(state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223));
    std::iter::successors(Some(7), next).map(|state| (state >> 24) as u8).take(count)
}

/// Plots all of the matrix and a part of it, in tiles on both sides of the size from which values are counted.
fn check(recipe: Recipe, parts: &[Vec<u8>]) {
    let mut files = Memory::default();
    files.0.extend(parts.iter().enumerate().map(|(n, bytes)| (n.to_string(), bytes.clone().into())));
    let part = |n: usize| {
        let at = Arc::new(Location::Dropped(n.to_string()));
        Ok::<Part, ()>(ByteRange { at, offset: 0, bytes: parts[n].len() as u64 }.into())
    };
    let stored = StoredMatrix::new(recipe, part).unwrap();
    let (view, fetcher) = (TensorView::from_matrix(stored.clone()), &mut Fetcher::new(&files));
    let whole = block_on(stored.tile(fetcher, view.whole())).unwrap();
    for (window, pixels) in [(view.whole(), [7, 50]), (Window { rows: 3..290, columns: 5..299 }, [400, 9])] {
        let mut expected = Reduction::with_plot(&window, pixels);
        let plot = expected.plot.as_mut().unwrap();
        let has_codes = plot.counts_codes_of(&whole);
        for [row, column] in (0..window.elements() as usize).map(|n| window.position(window.rows.start, n)) {
            let (cell, pixel) = (whole.cell(row, column as usize), plot.row_pixel(row) + plot.column_pixel(column));
            expected.stats.add_one(cell.value.into(), || [row, column]);
            plot.peaks[pixel] = key_of(cell.value).max(plot.peaks[pixel]);
            plot.fine[fine_bin(cell.value)] += 1;
            if has_codes {
                plot.codes[cell.code as usize] += 1;
            }
        }
        let mut found = Reduction::with_plot(&window, pixels);
        block_on(found.add_tiles(fetcher, &view, None, view.tiles_of(&window, 40_000))).unwrap();
        assert!(found.plot == expected.plot, "{:?} in {window}", stored.recipe.levels);
        let (Stats { mean, squares, .. }, spread) = (expected.stats, expected.stats.summary().unwrap()[3]);
        assert!((found.stats.mean - mean).abs() < 1e-5 * spread && (found.stats.squares / squares - 1.0).abs() < 1e-5);
        assert_eq!(Stats { mean, squares, ..found.stats }, expected.stats);
    }
}

#[test]
fn floats_of_16_bits_by_rows_and_by_columns() {
    for (levels, infinity) in [(Codebook::BF16, 0x7f80u16), (Codebook::F16, 0x7c00)] {
        let mut bytes: Vec<u8> = noise(2 * COUNT).map(|byte| byte & 0xbf).collect();
        let recipe = Recipe::new(SIZE, 0, Layout::in_rows(16, 16 * SIZE[1]), levels);
        for code in [0x8000, infinity - 1, infinity] {
            bytes[COUNT..][..2].copy_from_slice(&code.to_le_bytes());
            check(recipe.clone(), &[bytes.clone()]);
            check(recipe.clone().transposed(), &[bytes.clone()]);
        }
    }
}

#[test]
fn four_bit_codes_under_few_scales_and_under_many() {
    let scales = |count: u64, first: u8, kinds: u8| Vec::from_iter(noise(count as usize).map(|n| first + n % kinds));
    // Powers of two that are 32 apart share a slot, and the highest overflow.
    let cases = [
        (Codebook::E4M3, 16, 0, 127),
        (Codebook::E8M0, 32, 90, 70),
        (Codebook::E8M0, 176, 200, 55),
        (Codebook::Signed, 8, 0, 9),
    ];
    for (high_nibble_first, (levels, run, first, kinds)) in [false, true].into_iter().cycle().zip(cases) {
        let scale = Recipe::new([SIZE[0], SIZE[1] / run], 1, Layout::in_rows(8, 8 * SIZE[1] / run), levels);
        let layout = Layout { high_nibble_first, ..Layout::in_rows(4, 4 * SIZE[1]) };
        let recipe = Recipe::new(SIZE, 0, layout, Codebook::E2M1).scaled(Scaling::new(Groups::in_rows(run), scale));
        check(recipe, &[noise(COUNT / 2).collect(), scales(COUNT as u64 / run, first, kinds)]);
    }
}
