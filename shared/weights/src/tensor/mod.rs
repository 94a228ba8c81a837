//! A tensor as checks see it, however it is stored.
//!
//! A [`Recipe`] decodes one stored matrix. A [`TensorView`] stands above it: its values may lie at
//! any strides, in chunks in several files, or in blocks that no recipe describes.
//! A [`Step`] slices, transposes or permutes it without reading anything. Scan, diff,
//! merge and preview all read a view a window at a time, so memory never grows with the tensor.

mod blocks;
mod chunk;
mod encoding;
mod gather;
mod pieces;
mod reader;
mod rotated;
mod step;
mod stored;
#[cfg(test)]
mod tests;
mod unread;

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub use reader::{ViewReader, common_tiles};
pub use step::{Arithmetic, Step};
pub use stored::{ListedFile, Stored};
pub use unread::Unread;

use self::blocks::BlockMatrix;
use self::chunk::Chunk;
use self::encoding::Encoding;
use crate::dtype::{DType, element_count};
use crate::human;
use crate::quant::{self, ByteRange, Codebook, Fetcher, Layout, Part, Recipe, StoredMatrix, Window, matrix};
use crate::source::{Location, SourceError};

/// What is put in order at once of transposed codes or scales.
const READ_AHEAD_BYTES: u64 = 16 << 20;

/// Why some stored data is no tensor of the shape that was asked for.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct ViewError(String);

/// Cheap to clone, and plain data, so that a piece of work can carry it to another machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TensorView(Arc<Inner>);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Inner {
    shape: Arc<[u64]>,
    content: Content,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Content {
    /// The view's matrix is this very matrix, so tiles are decoded straight from their codes.
    Stored(StoredMatrix),
    /// Each value is in exactly one of these, and has to be gathered from there. Padding is in none, and is zero.
    Gathered(Vec<Chunk>),
}

impl TensorView {
    fn new(shape: impl Into<Arc<[u64]>>, content: Content) -> Self {
        Self(Arc::new(Inner { shape: shape.into(), content }))
    }

    /// The tensor of this `shape` whose [`matrix`] is `stored`.
    pub fn stored(shape: Arc<[u64]>, stored: StoredMatrix) -> Result<Self, ViewError> {
        if matrix(&shape) != stored.recipe.size {
            let (stored, shape) = (human::shape(&stored.recipe.size), human::shape(&shape));
            return Err(ViewError(format!("a stored matrix of {stored} is no tensor of {shape}")));
        }
        Ok(Self::new(shape, Content::Stored(stored)))
    }

    pub fn from_matrix(stored: StoredMatrix) -> Self {
        Self::new(stored.recipe.size, Content::Stored(stored))
    }

    /// The bytes of `part`, as one row of numbers.
    pub fn from_bytes(part: impl Into<Part>) -> Self {
        let part = part.into();
        Self::from_matrix(StoredMatrix::plain([1, part.bytes()], part, Codebook::Unsigned(0), 8))
    }

    /// A tensor of a GGUF type in which one code gives several values. `None` for any other `dtype`,
    /// and unless `part` holds rows of whole blocks.
    pub(crate) fn from_blocks(dtype: DType, shape: &[u64], part: Part) -> Option<Self> {
        let blocks = Encoding::Blocks(BlockMatrix::new(dtype, matrix(shape), part)?);
        Some(Self::new(shape, Content::Gathered(vec![Chunk::of_whole(blocks, shape)])))
    }

    /// A tensor within `storage`, which is one row of values. Its first element is at `offset`, and
    /// a step along each axis moves by that axis's stride. All are counted in elements.
    pub fn strided(storage: StoredMatrix, offset: u64, shape: &[u64], strides: &[u64]) -> Result<Self, ViewError> {
        let [rows, length] = storage.recipe.size;
        if rows != 1 || shape.len() != strides.len() || element_count(shape).is_none() {
            let (shape, strides) = (human::shape(shape), human::shape(strides));
            return Err(ViewError(format!("the shape {shape} and strides {strides} describe no tensor in one row")));
        }
        let reach =
            |last: u64, (size, stride): (&u64, &u64)| last.checked_add(size.saturating_sub(1).checked_mul(*stride)?);
        let last = shape.iter().zip(strides).try_fold(offset, reach);
        if !shape.contains(&0) && last.is_none_or(|last| last >= length) {
            return Err(ViewError(format!("it reaches past the {} of its storage", human::count(length, "element"))));
        }
        let Some(pitch) = pitch_of_transposed(offset, shape, strides) else {
            let axes = shape.iter().copied().zip(strides.iter().map(|&stride| [0, stride]));
            return Ok(Self::new(
                shape,
                Content::Gathered(vec![Chunk::new(Encoding::Recipe(storage), [0, offset], axes)]),
            ));
        };
        // Seen as a matrix, the storage can be read line by line.
        let (levels, bits) = (storage.recipe.levels.clone(), storage.recipe.layout.bits);
        let in_rows = |size| Recipe::new(size, 0, Layout::in_rows(bits, pitch * u64::from(bits)), levels.clone());
        if let (&[height, width], [1, _], 0) = (shape, strides, offset) {
            let recipe = in_rows([width, height]).transposed().into();
            return Self::stored(shape.into(), StoredMatrix { recipe, ..storage });
        }
        let matrix = StoredMatrix { recipe: in_rows([length.div_ceil(pitch), pitch]).into(), ..storage };
        let place = |elements: u64| [elements / pitch, elements % pitch];
        let axes = shape.iter().copied().zip(strides.iter().copied().map(place));
        Ok(Self::new(shape, Content::Gathered(vec![Chunk::new(Encoding::Recipe(matrix), place(offset), axes)])))
    }

    /// The tensor that is made of `parts`, each with the index of its first element. They must
    /// have one dtype, and fill `shape` with no gap and no overlap.
    pub fn assemble(shape: &[u64], parts: &[(Vec<u64>, Self)]) -> Result<Self, ViewError> {
        check_tiling(shape, parts)?;
        let placed =
            parts.iter().flat_map(|(offsets, part)| part.chunks().into_iter().map(|chunk| chunk.moved(offsets)));
        Ok(Self::new(shape, Content::Gathered(placed.collect())))
    }

    pub fn shape(&self) -> &[u64] {
        &self.0.shape
    }

    /// All of its [`matrix`], in which windows are counted.
    pub fn whole(&self) -> Window {
        match &self.0.content {
            Content::Stored(stored) => stored.recipe.whole(),
            Content::Gathered(_) => Window::whole(matrix(self.shape())),
        }
    }

    /// The one stored matrix that holds it, if it is stored just as it is seen.
    pub fn stored_matrix(&self) -> Option<&StoredMatrix> {
        match &self.0.content {
            Content::Stored(stored) => Some(stored),
            Content::Gathered(_) => None,
        }
    }

    /// The recipe of that matrix.
    pub fn recipe(&self) -> Option<&Recipe> {
        self.stored_matrix().map(|stored| &*stored.recipe)
    }

    /// The scales of that matrix.
    pub fn scales(&self) -> Option<Self> {
        self.stored_matrix()?.scales().map(Self::from_matrix)
    }

    /// Whether equal bytes in it and in `other` would give equal values.
    pub fn decodes_like(&self, other: &Self) -> bool {
        self.stored_matrix().zip(other.stored_matrix()).is_some_and(|(own, other)| own.decodes_like(other))
    }

    /// Those of the stored matrices that hold its values. Matrices of blocks have none.
    pub(crate) fn recipes(&self) -> Vec<&Recipe> {
        match &self.0.content {
            Content::Stored(stored) => vec![&stored.recipe],
            Content::Gathered(chunks) => chunks.iter().filter_map(|chunk| chunk.encoding.recipe()).collect(),
        }
    }

    /// The recipe of its first stored matrix, if all have recipes with the same levels and no arithmetic is done on them.
    pub(crate) fn common_recipe(&self) -> Option<&Recipe> {
        let Content::Gathered(chunks) = &self.0.content else { return self.recipe() };
        let first = chunks.first()?.encoding.recipe()?;
        let is_alike = |own: &Recipe| own.levels == first.levels && own.layout.bits == first.layout.bits;
        chunks
            .iter()
            .all(|chunk| chunk.arithmetic.is_empty() && chunk.encoding.recipe().is_some_and(is_alike))
            .then_some(first)
    }

    /// The level of each code of its [`TensorView::common_recipe`].
    pub(crate) async fn level_table(&self, fetcher: &mut Fetcher<'_>) -> Result<Vec<f32>, SourceError> {
        match self.chunks().first().map(|chunk| &*chunk.encoding) {
            Some(Encoding::Recipe(matrix)) => fetcher.level_table(&matrix.parts, &matrix.recipe).await,
            _ => Ok(Vec::new()),
        }
    }

    /// The view of the same stored bytes, after a `change` to each of its recipes.
    pub(crate) fn with_recipes(&self, change: fn(&Recipe) -> Recipe) -> Self {
        let changed = |matrix: &StoredMatrix| StoredMatrix { recipe: change(&matrix.recipe).into(), ..matrix.clone() };
        let changed_chunk = |chunk: &Chunk| match &*chunk.encoding {
            Encoding::Recipe(matrix) => Chunk { encoding: Encoding::Recipe(changed(matrix)).into(), ..chunk.clone() },
            Encoding::Blocks(_) | Encoding::Rotated(_) => chunk.clone(),
        };
        let content = match &self.0.content {
            Content::Stored(matrix) => Content::Stored(changed(matrix)),
            Content::Gathered(chunks) => Content::Gathered(chunks.iter().map(changed_chunk).collect()),
        };
        Self::new(self.0.shape.clone(), content)
    }

    /// The stored tensors that hold its values and their scales.
    fn parts(&self) -> impl Iterator<Item = &Part> {
        let (own, chunks): (&[Part], &[Chunk]) = match &self.0.content {
            Content::Stored(stored) => (&stored.parts, &[]),
            Content::Gathered(chunks) => (&[], chunks),
        };
        own.iter().chain(chunks.iter().flat_map(|chunk| chunk.encoding.parts()))
    }

    pub(crate) fn byte_ranges(&self) -> Vec<&ByteRange> {
        self.parts().flat_map(Part::byte_ranges).collect()
    }

    /// The ranges of files that reading `window` will ask for, as far as that is known beforehand.
    pub fn reads(&self, window: &Window) -> Vec<(&Location, Range<u64>)> {
        let mut reads = Vec::new();
        if let Some(stored) = self.stored_matrix() {
            quant::plan_reads(&stored.parts, &stored.recipe, window, &mut reads);
            return reads;
        }
        let ranges = self.byte_ranges();
        // A view may be a small part of a large storage.
        if ranges.iter().map(|range| range.bytes).fold(0, u64::saturating_add) / 2 <= self.bytes_in(window) {
            reads.extend(ranges.into_iter().map(|range| (&*range.at, range.range())));
        }
        reads
    }

    /// Whether it can only be read front to back, so that sharing it out would repeat work.
    pub fn is_sequential(&self) -> bool {
        self.parts().any(Part::is_sequential)
    }

    /// The files that its values and their scales are in, each once.
    pub fn files(&self) -> Vec<&Location> {
        files_of([self])
    }

    /// Whether `f32` would round some of its values.
    pub fn exceeds_f32(&self) -> bool {
        self.recipes().iter().any(|recipe| recipe.exceeds_f32())
    }

    /// The bits that each value takes in one of its tiles.
    pub fn bits_per_value(&self) -> u8 {
        match self.recipe() {
            Some(recipe) => recipe.layout.bits,
            None => self.recipes().iter().map(|recipe| recipe.layout.bits).fold(32, u8::max),
        }
    }

    /// About how many stored bytes `window` takes to read.
    pub fn bytes_in(&self, window: &Window) -> u64 {
        match &self.0.content {
            Content::Stored(stored) => stored.recipe.bytes_in(window),
            Content::Gathered(chunks) => chunks.first().map_or(0, |chunk| chunk.encoding.bytes_in(window)),
        }
    }

    /// The elements of `window`, row by row, as they are stored. They are plain, and `width` bytes long.
    pub async fn stored_bytes(
        &self,
        fetcher: &mut Fetcher<'_>,
        window: &Window,
        width: u64,
    ) -> Result<Vec<u8>, SourceError> {
        let chunks = self.chunks();
        gather::stored_bytes(fetcher, &gather::pieces_of(&chunks, self.shape(), window), window, width).await
    }

    /// The same for a `range`, which is not empty, of the bytes of all its elements. More may follow them.
    pub(crate) async fn stored_range(
        &self,
        fetcher: &mut Fetcher<'_>,
        range: Range<u64>,
        width: u64,
    ) -> Result<Bytes, SourceError> {
        let row_length = self.whole().width();
        let [first, last] = [range.start / width, (range.end - 1) / width];
        let mut rows = first / row_length..last / row_length + 1;
        // Any rows of a transposed tensor cross all of its storage, so those that come next are brought along.
        let ahead = if self.is_transposed() { READ_AHEAD_BYTES / (row_length * width) } else { 0 };
        rows.end = rows.end.max(self.whole().height().min(rows.start + ahead));
        let columns =
            if rows.end - rows.start == 1 { first % row_length..last % row_length + 1 } else { 0..row_length };
        let start = (rows.start * row_length + columns.start) * width;
        let bytes = self.stored_bytes(fetcher, &Window { rows, columns }, width).await?;
        Ok(Bytes::from(bytes).slice((range.start - start) as usize..))
    }

    /// The same values in tiles that go row by row, if it is a plain matrix that is stored by columns.
    pub fn in_rows(&self) -> Self {
        match self.recipe().is_some_and(Recipe::is_plainly_transposed) {
            true => Self::new(self.0.shape.clone(), Content::Gathered(self.chunks())),
            false => self.clone(),
        }
    }

    fn chunks(&self) -> Vec<Chunk> {
        match &self.0.content {
            Content::Stored(stored) => {
                let chunk = Chunk::of_whole(Encoding::Recipe(stored.clone()), self.shape());
                if !stored.recipe.is_plainly_transposed() {
                    return vec![chunk];
                }
                // Elements are copied from rows, so those are what its stored columns become.
                let recipe = Recipe::clone(&stored.recipe).transposed().into();
                vec![chunk.transposed(Encoding::Recipe(StoredMatrix { recipe, ..stored.clone() }))]
            }
            Content::Gathered(chunks) => chunks.clone(),
        }
    }
}

/// The files that `views` draw on, each once.
pub fn files_of<'a>(views: impl IntoIterator<Item = &'a TensorView>) -> Vec<&'a Location> {
    let ranges = views.into_iter().flat_map(TensorView::byte_ranges);
    let files: indexmap::IndexSet<&Location> = ranges.map(|range| &*range.at).collect();
    files.into_iter().collect()
}

/// If a tensor's neighbours in storage are along another axis than its last: the stride of its last, provided that
/// all other axes step by whole multiples of that, or together stay within one.
fn pitch_of_transposed(offset: u64, shape: &[u64], strides: &[u64]) -> Option<u64> {
    let axes = || shape.iter().copied().zip(strides.iter().copied()).filter(|&(size, _)| size > 1);
    let pitch = *strides.last().filter(|&&pitch| pitch > 1 && shape.last() > Some(&1) && !shape.contains(&0))?;
    let reach = axes().map(|(size, stride)| (size - 1) * (stride % pitch)).sum::<u64>() + offset % pitch;
    (reach < pitch && axes().any(|(_, stride)| stride == 1)).then_some(pitch)
}

/// Parts that lie inside the shape, do not overlap and have as many elements as it, fill it.
fn check_tiling(shape: &[u64], parts: &[(Vec<u64>, TensorView)]) -> Result<(), ViewError> {
    let mut boxes: Vec<Vec<Range<u64>>> = Vec::new();
    let mut filled = 0u64;
    for (offsets, part) in parts {
        let ranges = offsets.iter().zip(part.shape()).map(|(&start, &size)| start..start.saturating_add(size));
        let ranges: Vec<_> = ranges.collect();
        let has_rank = offsets.len() == shape.len() && part.shape().len() == shape.len();
        if !has_rank || ranges.iter().zip(shape).any(|(range, &size)| range.end > size) {
            return Err(ViewError(format!("its chunk at {} lies outside it", human::shape(offsets))));
        }
        let overlaps = |earlier: &Vec<Range<u64>>| {
            earlier.iter().zip(&ranges).all(|(a, b)| a.start.max(b.start) < a.end.min(b.end))
        };
        if boxes.iter().any(overlaps) {
            return Err(ViewError(format!("its chunk at {} overlaps another", human::shape(offsets))));
        }
        filled = filled.saturating_add(element_count(part.shape()).unwrap_or(u64::MAX));
        boxes.push(ranges);
    }
    match element_count(shape) {
        Some(needed) if needed == filled => Ok(()),
        _ => Err(ViewError(format!(
            "its chunks hold {}, too few for the shape {}",
            human::count(filled, "element"),
            human::shape(shape)
        ))),
    }
}
