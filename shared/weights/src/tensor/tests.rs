//! Views against the plainest statement of what they mean: a list of values and index arithmetic.

use futures::executor::block_on;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::quant::{Groups, Inflated, Scaling};
use crate::source::memory::Memory;
use crate::source::{Located, Reading, Source, Span};

#[derive(Clone, Debug)]
struct Dense {
    shape: Vec<u64>,
    values: Vec<f32>,
}

fn indices(shape: &[u64]) -> Vec<Vec<u64>> {
    let extend = |all: Vec<Vec<u64>>, &size: &u64| {
        all.iter().flat_map(|index| (0..size).map(move |n| [&index[..], &[n]].concat())).collect()
    };
    shape.iter().fold(vec![Vec::new()], extend)
}

impl Dense {
    fn counting(shape: &[u64]) -> Self {
        Self { shape: shape.to_vec(), values: (0..shape.iter().product::<u64>()).map(|n| n as f32).collect() }
    }

    fn at(&self, index: &[u64]) -> f32 {
        self.values[index.iter().zip(&self.shape).fold(0, |flat, (n, size)| flat * size + n) as usize]
    }

    fn after(&self, step: &Step) -> Self {
        let shape = step.reshape(&self.shape).unwrap();
        let value = |mut index: Vec<u64>| {
            match step {
                Step::Slice { axis, range, step } => index[*axis] = range.start + index[*axis] * step,
                Step::Select { axis, index: chosen } => index.insert(*axis, *chosen),
                Step::Transpose(a, b) => index.swap(*a, *b),
                Step::Take { axis, indices } => index[*axis] = indices[index[*axis] as usize],
                Step::Split(_) => {
                    let outer = index.remove(0);
                    index[0] += outer * shape[1];
                }
                Step::Pad(_) if index[0] >= self.shape[0] => return 0.0,
                Step::Pad(_) => {}
                Step::Compute(Arithmetic::Add(constant)) => return self.at(&index) + constant,
                Step::Compute(Arithmetic::Multiply(factor)) => return self.at(&index) * factor,
                Step::Compute(Arithmetic::Exponentiate) => return self.at(&index).exp(),
                Step::AppendAxis => _ = index.pop(),
            }
            self.at(&index)
        };
        Self { values: indices(&shape).into_iter().map(value).collect(), shape }
    }
}

/// Puts `bytes` in a new file of `files`, as a matrix of `size`.
fn store(files: &mut Memory, bytes: Vec<u8>, size: [u64; 2], levels: Codebook, bits: u8) -> StoredMatrix {
    StoredMatrix::plain(size, add_file(files, bytes).into(), levels, bits)
}

fn add_file(files: &mut Memory, bytes: Vec<u8>) -> ByteRange {
    let name = format!("file-{}", files.0.len());
    let range = ByteRange { at: Arc::new(Location::Dropped(name.clone())), offset: 0, bytes: bytes.len() as u64 };
    files.0.insert(name, bytes.into());
    range
}

fn store_floats(files: &mut Memory, values: &[f32], size: [u64; 2]) -> StoredMatrix {
    store(files, values.iter().flat_map(|value| value.to_le_bytes()).collect(), size, Codebook::F32, 32)
}

fn in_c_order(files: &mut Memory, dense: &Dense) -> TensorView {
    TensorView::stored(dense.shape[..].into(), store_floats(files, &dense.values, matrix(&dense.shape))).unwrap()
}

/// Stored with its first axis fastest, and for some shapes after three other values.
fn in_fortran_order(files: &mut Memory, dense: &Dense) -> TensorView {
    let reversed: Vec<u64> = dense.shape.iter().rev().copied().collect();
    let value = |index: Vec<u64>| dense.at(&index.into_iter().rev().collect::<Vec<_>>());
    let skipped = dense.shape[0] % 2 * 3;
    let values: Vec<f32> =
        vec![-1.0; skipped as usize].into_iter().chain(indices(&reversed).into_iter().map(value)).collect();
    let strides: Vec<u64> = (0..dense.shape.len()).map(|axis| dense.shape[..axis].iter().product()).collect();
    TensorView::strided(store_floats(files, &values, [1, values.len() as u64]), skipped, &dense.shape, &strides)
        .unwrap()
}

/// Cut in two along `axis`, with each half in a file and an order of its own.
fn in_chunks(files: &mut Memory, dense: &Dense, axis: usize) -> TensorView {
    let (middle, mut offsets) = (dense.shape[axis] / 2, vec![0; dense.shape.len()]);
    let first = (offsets.clone(), in_c_order(files, &dense.after(&Step::slice(axis, 0..middle))));
    offsets[axis] = middle;
    let second = in_fortran_order(files, &dense.after(&Step::slice(axis, middle..dense.shape[axis])));
    TensorView::assemble(&dense.shape, &[(offsets, second), first]).unwrap()
}

fn step_for(shape: &[u64], [kind, a, b]: [u64; 3]) -> Step {
    let Some(axis) = (a as usize).checked_rem(shape.len()) else { return Step::Compute(Arithmetic::Add(0.5)) };
    let size = shape[axis];
    match kind % 7 {
        0 => Step::Slice { axis, range: b % size..size - a % (size - b % size), step: 1 + b % 3 },
        1 => Step::Select { axis, index: b % size },
        2 => Step::Transpose(axis, b as usize % shape.len()),
        3 => Step::Take { axis, indices: (0..size).rev().map(|n| (n + b) % size).collect() },
        4 => Step::Take { axis, indices: (0..1 + a % (2 * size)).map(|n| (n + b) % size).collect() },
        5 => Step::Compute(Arithmetic::Multiply(-0.5)),
        _ => Step::Compute(Arithmetic::Add(0.25)),
    }
}

fn read(files: &Memory, view: &TensorView, window: &Window) -> Vec<f32> {
    block_on(view.read(&mut Fetcher::new(files), window)).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_steps_on_any_storage_give_the_values_that_indexing_gives(
        shape in prop::collection::vec(2..5u64, 1..5),
        storage in 0..6usize,
        choices in prop::collection::vec(prop::array::uniform3(0..60u64), 0..5),
        tile_elements in 1..40u64,
    ) {
        let (mut files, mut dense) = (Memory::default(), Dense::counting(&shape));
        let mut view = match storage {
            0 => in_c_order(&mut files, &dense),
            1 => in_fortran_order(&mut files, &dense),
            axis => in_chunks(&mut files, &dense, axis % shape.len()),
        };
        for choice in choices {
            let step = step_for(&dense.shape, choice);
            (view, dense) = (view.apply(&step).unwrap(), dense.after(&step));
        }
        // A Slurm task gets its views as JSON.
        let view: TensorView = serde_json::from_str(&serde_json::to_string(&view).unwrap()).unwrap();
        prop_assert_eq!(view.shape(), &dense.shape[..]);
        prop_assert_eq!(&read(&files, &view, &view.whole()), &dense.values);
        for tile in view.tiles_of(&view.whole(), tile_elements) {
            let row = |row| tile.columns.clone().map(move |column| (row, column));
            let value = |(row, column)| dense.values[(row * view.whole().width() + column) as usize];
            prop_assert!(tile.elements() <= tile_elements);
            prop_assert_eq!(read(&files, &view, &tile), tile.rows.clone().flat_map(row).map(value).collect::<Vec<_>>());
        }
    }
}

#[test]
fn a_transposed_quantized_matrix_keeps_each_value_with_its_scale() {
    let mut files = Memory::default();
    let scales = store_floats(&mut files, &[1.0, 10.0], [2, 1]);
    let codes = store(&mut files, vec![1, 2, 3, 4, 5, 6], [2, 3], Codebook::Signed, 8);
    let scale_for_each_row = Scaling::new(Groups::in_rows(3), Recipe { part: 1, ..Recipe::clone(&scales.recipe) });
    let recipe = Recipe::clone(&codes.recipe).scaled(scale_for_each_row).into();
    let codes = StoredMatrix { recipe, parts: [&codes.parts[..], &scales.parts[..]].concat().into() };
    let view = TensorView::from_matrix(codes).apply(&Step::Transpose(0, 1)).unwrap();
    assert_eq!(read(&files, &view, &view.whole()), [1.0, 40.0, 2.0, 50.0, 3.0, 60.0]);
    assert_eq!(view.files().len(), 2);
}

#[test]
fn wide_integers_are_gathered_without_rounding() {
    let (mut files, codes) = (Memory::default(), [1, 2, 3, 4].map(|n| (1u64 << 60) + n));
    let recipe =
        store(&mut files, codes.iter().flat_map(|code| code.to_le_bytes()).collect(), [2, 2], Codebook::Signed, 64);
    let view = TensorView::from_matrix(recipe).apply(&Step::Transpose(0, 1)).unwrap();
    let mut reader = view.reader();
    let tile = block_on(reader.tile(&mut Fetcher::new(&files), view.whole())).unwrap();
    assert_eq!(tile.codes(1).collect::<Vec<_>>(), [codes[1], codes[3]]);
    assert!(view.apply(&Step::Compute(Arithmetic::Add(1.0))).is_err());
}

#[test]
fn a_transposed_tensor_is_put_in_order_in_few_passes() {
    let stored = store(&mut Memory::default(), Vec::new(), [8192, 8192], Codebook::F32, 32);
    let view = TensorView::from_matrix(stored);
    let transposed = view.apply(&Step::Transpose(0, 1)).unwrap();
    assert_eq!([view, transposed].map(|view| view.in_reading_order(8 << 20, 4).count()), [32, 4]);
}

#[test]
fn a_window_of_a_huge_transposed_tensor_is_read_in_bounded_pieces() {
    let size = [100_000, 50_000];
    let recipe = store(&mut Memory::default(), Vec::new(), size, Codebook::BF16, 16);
    let view = TensorView::from_matrix(recipe).apply(&Step::Transpose(0, 1)).unwrap();
    let tile = view.tiles(&view.whole()).nth(3).unwrap();
    let chunks = view.chunks();
    let pieces = pieces::pieces(&chunks[0], view.shape(), &tile);
    assert_eq!(pieces.iter().map(|piece| piece.stored.elements()).sum::<u64>(), tile.elements());
    assert!(pieces.iter().all(|piece| piece.stored.height() * size[1] * 2 <= 32 << 20));
}

/// A file on this machine, in which each pair of bytes holds its own position, modulo a prime.
struct Counting;

const PRIME: u64 = 65_521;

#[async_trait::async_trait(?Send)]
impl Source for Counting {
    async fn locate(&self, at: &Location) -> Result<Located, SourceError> {
        Ok(Located::file(at))
    }

    async fn open(&self, _: &Location, _: Span) -> Result<Reading, SourceError> {
        Err(SourceError::other("it is only read in ranges"))
    }

    async fn pause(&self, _: std::time::Duration) {}

    async fn read(&self, _: &Location, range: Range<u64>) -> Result<Bytes, SourceError> {
        Ok(Vec::from_iter((range.start / 2..range.end / 2).map(|n| ((n % PRIME) as u16).to_le_bytes())).concat().into())
    }
}

#[test]
fn a_local_transposed_tensor_is_read_once_in_bands_of_rows_and_in_tiles() {
    for (shape, strides) in [(&[1500, 600][..], &[1, 1500][..]), (&[2, 1500, 600], &[900_000, 1, 1500])] {
        let length = shape.iter().product::<u64>();
        let range = ByteRange { at: Arc::new(Location::Path("file".to_owned())), offset: 0, bytes: 2 * length };
        let storage = StoredMatrix::plain([1, length], range.into(), Codebook::Unsigned(0), 16);
        let view = TensorView::strided(storage, 0, shape, strides).unwrap();
        let value = |[row, column]: [u64; 2]| ((row / 1500 * 900_000 + row % 1500 + column * 1500) % PRIME) as f32;
        for windows in [Vec::from_iter(view.whole().cut(500, 600)), view.tiles(&view.whole()).collect()] {
            let mut fetcher = Fetcher::new(&Counting);
            for window in windows {
                let expected = (0..window.elements() as usize).map(|n| value(window.position(window.rows.start, n)));
                assert!(expected.eq(block_on(view.read(&mut fetcher, &window)).unwrap()), "{shape:?} in {window}");
            }
            assert!(fetcher.cost.bytes <= 2 * length + 4096, "{shape:?} took {} bytes", fetcher.cost.bytes);
        }
    }
}

#[test]
fn what_is_no_tensor_is_refused_with_its_cause() {
    let mut files = Memory::default();
    let half = in_c_order(&mut files, &Dense::counting(&[2, 2]));
    let assemble = |offsets: &[[u64; 2]]| {
        let parts: Vec<_> = offsets.iter().map(|offsets| (offsets.to_vec(), half.clone())).collect();
        TensorView::assemble(&[4, 2], &parts).unwrap_err().to_string()
    };
    assert_eq!(assemble(&[[0, 0]]), "its chunks hold 4 elements, too few for the shape [4, 2]");
    assert_eq!(assemble(&[[0, 0], [1, 0]]), "its chunk at [1, 0] overlaps another");
    assert_eq!(assemble(&[[0, 0], [3, 0]]), "its chunk at [3, 0] lies outside it");

    let storage = store_floats(&mut files, &[0.0; 6], [1, 6]);
    assert!(TensorView::strided(storage.clone(), 0, &[2, 3], &[3, 1]).is_ok());
    assert!(TensorView::strided(storage.clone(), 1, &[2, 3], &[3, 1]).is_err());
    assert!(TensorView::strided(storage, 0, &[3, 3], &[u64::MAX, 1]).is_err());
    for step in [
        Step::slice(0, 1..3),
        Step::Transpose(0, 2),
        Step::Take { axis: 0, indices: vec![1, 9] },
        Step::Split(0),
        Step::Pad(1),
    ] {
        assert!(half.apply(&step).is_err(), "{step:?}");
    }
}

/// `dense` in a deflate stream, which is then spoiled by `spoil`.
fn deflated(files: &mut Memory, dense: &Dense, spoil: impl Fn(&mut Vec<u8>)) -> TensorView {
    let content: Vec<u8> = dense.values.iter().flat_map(|value| value.to_le_bytes()).collect();
    let mut stream = miniz_oxide::deflate::compress_to_vec(&content, 1);
    spoil(&mut stream);
    let part = Part::Inflated(Inflated { stream: add_file(files, stream), content: 0..content.len() as u64 }.into());
    TensorView::from_matrix(StoredMatrix::plain(matrix(&dense.shape), part, Codebook::F32, 32))
}

#[test]
fn a_deflated_matrix_is_read_in_any_order_and_is_one_unit() {
    let (mut files, dense) = (Memory::default(), Dense::counting(&[600, 1000]));
    let plain = in_c_order(&mut files, &dense);
    let view = deflated(&mut files, &dense, |_| ());
    assert_eq!(view.files(), [&Location::Dropped("file-1".to_owned())]);

    // The first read leaves bookmarks, from which those that go back start.
    let mut fetcher = Fetcher::new(&files);
    for row in [599, 300, 301, 0, 550] {
        let values = block_on(view.read(&mut fetcher, &Window { rows: row..row + 1, columns: 0..1000 })).unwrap();
        assert_eq!(values, dense.values[row as usize * 1000..][..1000]);
    }
    let column = view.apply(&Step::Select { axis: 1, index: 7 }).unwrap();
    assert_eq!(read(&files, &column, &column.whole()), dense.after(&Step::Select { axis: 1, index: 7 }).values);

    let huge = Window::whole([1 << 20, 1 << 10]);
    assert_eq!([&plain, &view].map(|view| crate::values::unit_windows(&[view], &huge).len()), [16, 1]);
}

#[test]
fn a_spoiled_deflate_stream_is_refused_with_its_cause() {
    let error = |spoil: fn(&mut Vec<u8>)| {
        let mut files = Memory::default();
        let view = deflated(&mut files, &Dense::counting(&[20, 30]), spoil);
        block_on(view.read(&mut Fetcher::new(&files), &view.whole())).unwrap_err().message
    };
    assert!(error(|stream| stream.truncate(100)).ends_with("its deflated data ends before its values do"));
    // No block has the type 3.
    assert!(error(|stream| stream[0] |= 0b110).ends_with("its deflated data is damaged"));
}

#[test]
fn an_axis_is_split_and_padded_with_zeros() {
    let (mut files, dense) = (Memory::default(), Dense::counting(&[7, 3]));
    let view = in_fortran_order(&mut files, &dense);
    let steps = [Step::slice(0, 1..7), Step::Split(2), Step::Compute(Arithmetic::Exponentiate), Step::Pad(4)];
    let (view, dense) = (view.apply_all(&steps).unwrap(), steps.iter().fold(dense, |dense, step| dense.after(step)));
    assert_eq!(view.shape(), [4, 3, 3]);
    assert_eq!(read(&files, &view, &view.whole()), dense.values);
    assert_eq!(read(&files, &view, &Window { rows: 9..11, columns: 0..3 }), [0.0; 6]);
}
