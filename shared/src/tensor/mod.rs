//! A tensor as checks see it, however it is stored.
//!
//! A [`Recipe`] decodes one stored matrix. A [`TensorView`] stands above it: its values may lie at
//! any strides, in chunks in several files, in a deflate stream or in blocks that no recipe
//! describes. A [`Step`] slices, transposes or permutes it without reading anything. Scan, diff,
//! merge and preview all read a view a window at a time, so memory never grows with the tensor.

mod assembled;
mod blocks;
mod chunk;
mod encoding;
mod gather;
mod pieces;
mod reader;
mod recipe_ref;
mod rotated;
mod step;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(crate) use assembled::StandIn;
pub use reader::{ViewReader, common_tiles};
pub use step::Step;

use self::assembled::AssembledMatrix;
use self::blocks::BlockMatrix;
use self::chunk::Chunk;
use self::encoding::Encoding;
use self::recipe_ref::RecipeRef;
use crate::human;
use crate::quant::{self, ByteRange, Fetcher, Recipe, Weights, Window, matrix};
use crate::source::{Location, SourceError};

/// Why some stored data is no tensor of the shape that was asked for.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct ViewError(String);

/// Cheap to clone, and plain data, so that a piece of work can carry it to another machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TensorView(Arc<Inner>);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Inner {
    shape: Vec<u64>,
    content: Content,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Content {
    /// The view's matrix is this very matrix, so tiles are decoded straight from their codes.
    Stored(RecipeRef),
    /// Each value is in exactly one of these, and has to be gathered from there.
    Gathered(Vec<Chunk>),
}

impl TensorView {
    fn new(shape: Vec<u64>, content: Content) -> Self {
        Self(Arc::new(Inner { shape, content }))
    }

    /// The tensor of this `shape` whose [`matrix`] is decoded by `recipe`.
    pub fn stored(shape: &[u64], recipe: Recipe) -> Result<Self, ViewError> {
        Self::of_recipe(shape, recipe.into())
    }

    /// The same for the weight at `position`, which has a recipe. That is not copied.
    pub(crate) fn of_weight(weights: &Arc<Weights>, position: usize) -> Result<Self, ViewError> {
        Self::of_recipe(&weights.all[position].shape, RecipeRef::OfWeight(weights.clone(), position))
    }

    fn of_recipe(shape: &[u64], recipe: RecipeRef) -> Result<Self, ViewError> {
        if matrix(shape) != recipe.size {
            let (stored, shape) = (human::shape(&recipe.size), human::shape(shape));
            return Err(ViewError(format!("a stored matrix of {stored} is no tensor of {shape}")));
        }
        Ok(Self::new(shape.to_vec(), Content::Stored(recipe)))
    }

    /// The matrix that `recipe` decodes.
    pub(crate) fn of_matrix(recipe: Recipe) -> Self {
        Self::new(recipe.size.to_vec(), Content::Stored(recipe.into()))
    }

    /// The bytes of `part`, as numbers.
    pub(crate) fn of_bytes(part: ByteRange) -> Self {
        Self::of_matrix(Recipe::of_bytes(part))
    }

    /// A tensor of a GGUF type in which one code gives several values. `None` for any other `dtype`,
    /// and unless `bytes` hold rows of whole blocks.
    pub(crate) fn of_blocks(dtype: &str, shape: &[u64], bytes: &ByteRange) -> Option<Self> {
        let blocks = Encoding::Blocks(BlockMatrix::new(dtype, matrix(shape), bytes)?);
        Some(Self::new(shape.to_vec(), Content::Gathered(vec![Chunk::of_whole(blocks, shape)])))
    }

    /// The same tensor within a deflated zip member. The view's byte ranges are taken to count in
    /// what the raw deflate stream in `member` inflates to. Its values must be plain.
    pub fn inflated_from(&self, member: ByteRange) -> Result<Self, ViewError> {
        let inflated = |chunk: Chunk| match &*chunk.encoding {
            Encoding::Recipe(recipe) if recipe.with_dependencies().len() == 1 => {
                let encoding = Encoding::Deflated { member: member.clone(), recipe: recipe.clone() };
                Ok(Chunk { encoding: Arc::new(encoding), ..chunk })
            }
            _ => Err(ViewError("only plain values are read from a deflated member".to_owned())),
        };
        let chunks = self.chunks().into_iter().map(inflated).collect::<Result<_, _>>()?;
        Ok(Self::new(self.shape().to_vec(), Content::Gathered(chunks)))
    }

    /// The same tensor, where some of the byte ranges that it draws on are the places of `stand_ins`.
    pub(crate) fn drawing_on(&self, stand_ins: &[StandIn]) -> Self {
        let assembled = |chunk: Chunk| {
            let matrix =
                AssembledMatrix { encoding: Box::new((*chunk.encoding).clone()), stand_ins: stand_ins.to_vec() };
            Chunk { encoding: Arc::new(Encoding::Assembled(matrix)), ..chunk }
        };
        Self::new(self.shape().to_vec(), Content::Gathered(self.chunks().into_iter().map(assembled).collect()))
    }

    /// A tensor within `storage`, which is one row of values. Its first element is at `offset`, and
    /// a step along each axis moves by that axis's stride. All are counted in elements.
    pub fn strided(storage: Recipe, offset: u64, shape: &[u64], strides: &[u64]) -> Result<Self, ViewError> {
        let [rows, length] = storage.size;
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
        let steps = strides.iter().map(|&stride| [0, stride]);
        let chunk = Chunk::new(Encoding::Recipe(storage), [0, offset], shape.iter().copied().zip(steps));
        Ok(Self::new(shape.to_vec(), Content::Gathered(vec![chunk])))
    }

    /// The tensor that is made of `parts`, each with the index of its first element. They must
    /// fill `shape` with no gap and no overlap.
    pub fn assemble(shape: &[u64], parts: &[(Vec<u64>, Self)]) -> Result<Self, ViewError> {
        check_tiling(shape, parts)?;
        let placed =
            parts.iter().flat_map(|(offsets, part)| part.chunks().into_iter().map(|chunk| chunk.moved(offsets)));
        let view = Self::new(shape.to_vec(), Content::Gathered(placed.collect()));
        // Values that `f32` would round are gathered as their codes, which must then mean the same.
        let recipes = view.recipes();
        let is_like_first =
            |recipe: &&Recipe| (&recipe.levels, recipe.layout.bits) == (&recipes[0].levels, recipes[0].layout.bits);
        if view.exceeds_f32() && !recipes.iter().all(is_like_first) {
            return Err(ViewError("its chunks differ in dtype".to_owned()));
        }
        Ok(view)
    }

    pub fn shape(&self) -> &[u64] {
        &self.0.shape
    }

    /// All of its [`matrix`], in which windows are counted.
    pub fn whole(&self) -> Window {
        match &self.0.content {
            Content::Stored(recipe) => recipe.whole(),
            Content::Gathered(_) => Window::whole(matrix(self.shape())),
        }
    }

    /// The one recipe that decodes it, if it is stored just as it is seen.
    pub fn recipe(&self) -> Option<&Recipe> {
        match &self.0.content {
            Content::Stored(recipe) => Some(recipe),
            Content::Gathered(_) => None,
        }
    }

    /// Those of the stored matrices that hold its values. Matrices of blocks have none.
    pub(crate) fn recipes(&self) -> Vec<&Recipe> {
        match &self.0.content {
            Content::Stored(recipe) => vec![recipe],
            Content::Gathered(chunks) => chunks.iter().filter_map(|chunk| chunk.encoding.recipe()).collect(),
        }
    }

    fn byte_ranges(&self) -> Vec<&ByteRange> {
        match &self.0.content {
            Content::Stored(recipe) => recipe.byte_ranges(),
            Content::Gathered(chunks) => chunks.iter().flat_map(|chunk| chunk.encoding.byte_ranges()).collect(),
        }
    }

    /// The ranges of files that reading `window` will ask for, as far as that is known beforehand.
    pub(crate) fn reads(&self, window: &Window) -> Vec<(&Location, Range<u64>)> {
        let mut reads = Vec::new();
        match &self.0.content {
            Content::Stored(recipe) => quant::plan_reads(recipe, window, &mut reads),
            Content::Gathered(chunks) => {
                let (parts, needed) = (self.byte_ranges(), self.bytes_in(window));
                // A view may be a small part of a large storage, and an assembled one has places that are not real.
                let is_most = parts.iter().map(|part| part.bytes).fold(0, u64::saturating_add) / 2 <= needed;
                if is_most && !chunks.iter().any(|chunk| matches!(*chunk.encoding, Encoding::Assembled(_))) {
                    reads.extend(parts.into_iter().map(|part| (&*part.at, part.range())));
                }
            }
        }
        reads
    }

    /// Whether it can only be read front to back, so that sharing it out would repeat work.
    pub fn is_sequential(&self) -> bool {
        matches!(&self.0.content, Content::Gathered(chunks) if chunks.iter().any(|chunk| chunk.encoding.is_sequential()))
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
            Content::Stored(recipe) => recipe.bytes_in(window),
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

    fn chunks(&self) -> Vec<Chunk> {
        match &self.0.content {
            Content::Stored(recipe) => vec![Chunk::of_whole(Encoding::Recipe(Recipe::clone(recipe)), self.shape())],
            Content::Gathered(chunks) => chunks.clone(),
        }
    }
}

/// The files that `views` draw on, each once.
pub(crate) fn files_of<'a>(views: impl IntoIterator<Item = &'a TensorView>) -> Vec<&'a Location> {
    let ranges = views.into_iter().flat_map(TensorView::byte_ranges);
    let files: indexmap::IndexSet<&Location> = ranges.map(|range| &*range.at).collect();
    files.into_iter().collect()
}

/// `None` if the product overflows.
fn element_count(shape: &[u64]) -> Option<u64> {
    shape.iter().try_fold(1u64, |product, &size| product.checked_mul(size))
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
