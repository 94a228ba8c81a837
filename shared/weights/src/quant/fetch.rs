//! Reads the bytes that a window of a matrix needs.

use std::ops::Range;

use bytes::Bytes;

use super::inflate::Inflater;
use super::part::pieces_of;
use super::tile::{Operands, Tile};
use super::{Bias, ByteRange, Codebook, Groups, Inflated, LONGEST_READ, Order, Part, Recipe, Window};
use crate::source::{Cost, Location, Source, SourceError};

/// A GGUF block ends in its scales, so a read runs on by this much to bring them along.
const OVERRUN: u64 = 256;

/// Reads that are remembered, each of a different stored tensor.
const KEPT: usize = 12;

/// Deflate streams that are kept open. A comparison reads the codes and scales of two weights in turn.
const KEPT_INFLATERS: usize = 8;

/// Keeps its last read of each stored tensor, as neighbouring tiles often need the same bytes.
pub struct Fetcher<'a> {
    source: &'a dyn Source,
    kept: Vec<Kept>,
    inflaters: Vec<Inflater>,
    pub cost: Cost,
}

/// Some `bytes` of a `part`, from `start` on.
struct Kept {
    part: Part,
    start: u64,
    bytes: Bytes,
}

impl<'a> Fetcher<'a> {
    pub fn new(source: &'a dyn Source) -> Self {
        Self { source, kept: Vec::new(), inflaters: Vec::new(), cost: Cost::default() }
    }

    /// The bytes of `part` in `range`.
    pub(crate) async fn read(&mut self, part: &Part, range: Range<u64>) -> Result<Bytes, SourceError> {
        if range.end > part.bytes() {
            return Err(SourceError::other("a stored tensor is smaller than its format needs"));
        }
        let covers = |kept: &Kept| kept.start <= range.start && range.end <= kept.start + kept.bytes.len() as u64;
        let earlier = self.kept.iter().position(|kept| kept.part == *part).map(|n| self.kept.remove(n));
        let kept = match earlier.filter(covers) {
            Some(kept) => kept,
            None => Kept { part: part.clone(), start: range.start, bytes: self.fetch(part, range.clone()).await? },
        };
        let wanted = kept.bytes.slice((range.start - kept.start) as usize..(range.end - kept.start) as usize);
        self.kept.insert(0, kept);
        self.kept.truncate(KEPT);
        Ok(wanted)
    }

    /// The bytes of `part` in `range`, and perhaps a few more.
    async fn fetch(&mut self, part: &Part, range: Range<u64>) -> Result<Bytes, SourceError> {
        match part {
            Part::Range(in_file) => self.read_file(&in_file.at, with_overrun(in_file, range)).await,
            Part::Joined(ranges) => Box::pin(self.join(ranges, range)).await,
            Part::Decoded(bytes) => Ok(Bytes::copy_from_slice(&bytes[range.start as usize..range.end as usize])),
            Part::Inflated(inflated) => Box::pin(self.inflate(inflated, range)).await,
            Part::Gathered { view, width } => Box::pin(view.stored_range(self, range, *width)).await,
        }
    }

    pub(super) async fn read_file(&mut self, at: &Location, range: Range<u64>) -> Result<Bytes, SourceError> {
        let bytes = self.source.read(at, range).await.map_err(|error| error.about(at.file_name()))?;
        self.cost += Cost { requests: 1, bytes: bytes.len() as u64, of_bytes: 0 };
        Ok(bytes)
    }

    async fn join(&mut self, ranges: &[ByteRange], wanted: Range<u64>) -> Result<Bytes, SourceError> {
        let mut pieces = Vec::new();
        for (at, range) in pieces_of(ranges, wanted) {
            pieces.push(self.read_file(at, range).await?);
        }
        // Most tiles lie within one piece, and need no copy.
        Ok(if let [only] = &pieces[..] { only.clone() } else { pieces.concat().into() })
    }

    async fn inflate(&mut self, inflated: &Inflated, range: Range<u64>) -> Result<Bytes, SourceError> {
        let Inflated { stream, content } = inflated;
        let open = self.inflaters.iter().position(|inflater| inflater.stream == *stream);
        let mut inflater = open.map_or_else(|| Inflater::new(stream.clone()), |n| self.inflaters.remove(n));
        let bytes = inflater.read(self, content.start + range.start..content.start + range.end).await?;
        self.inflaters.insert(0, inflater);
        self.inflaters.truncate(KEPT_INFLATERS);
        Ok(bytes)
    }

    /// The codes of `window`, which is not empty, with their scales decoded.
    pub(super) async fn tile<'r>(
        &mut self,
        parts: &[Part],
        recipe: &'r Recipe,
        window: Window,
    ) -> Result<Tile<'r>, SourceError> {
        let mut tile = self.codes(parts, recipe, window).await?;
        let (Some(scaling), order, operands) = (&recipe.scaling, tile.order(), &mut tile.operands) else {
            return Ok(tile);
        };
        operands.scales = self.values_in(order, parts, &scaling.scale, operands.window.clone()).await?;
        if let Some(zero) = &scaling.zero {
            operands.zeros = self.zero_points(order, parts, zero, operands.window.clone()).await?;
        }
        operands.biases = match &scaling.bias {
            Some(Bias::Matrix(bias)) => self.values_in(order, parts, bias, operands.window.clone()).await?,
            Some(Bias::Constant(bias)) => vec![*bias; operands.scales.len()],
            None => Vec::new(),
        };
        Ok(tile)
    }

    /// The same, but its operands have no values yet.
    pub(super) async fn codes<'r>(
        &mut self,
        parts: &[Part],
        recipe: &'r Recipe,
        window: Window,
    ) -> Result<Tile<'r>, SourceError> {
        if window.elements() == 0 || window.rows.end > recipe.size[0] || window.columns.end > recipe.size[1] {
            return Err(SourceError::other("the scales or tables do not cover the weight"));
        }
        let cover = cover(recipe, &window);
        let bytes = self.read(&parts[recipe.part], cover.clone()).await?;
        let table = self.level_table(parts, recipe).await?;
        let mut operands = Operands { window: group_window(recipe, &window), ..Operands::default() };
        if let Some(Groups::Indexed(index)) = recipe.scaling.as_ref().map(|scaling| &scaling.groups) {
            operands.index = self.groups(parts, index, window.columns.clone(), operands.window.width()).await?;
        }
        Ok(Tile::new(recipe, window, bytes, cover.start, &table, operands))
    }

    /// The level of each code, if codes have at most eight bits.
    pub(crate) async fn level_table(&mut self, parts: &[Part], recipe: &Recipe) -> Result<Vec<f32>, SourceError> {
        match &recipe.levels {
            Codebook::Stored(table) => self.values(parts, table, table.whole()).await,
            levels => Ok(levels.table(recipe.layout.bits)),
        }
    }

    /// The group of each of `columns`, of which there are `count`.
    async fn groups(
        &mut self,
        parts: &[Part],
        index: &Recipe,
        columns: Range<u64>,
        count: u64,
    ) -> Result<Vec<u32>, SourceError> {
        // compressed-tensors marks an index that was never set with -1, and then groups the columns in order.
        let may_be_unset = index.levels == Codebook::Signed && index.size[1].is_multiple_of(count);
        if may_be_unset && self.values(parts, index, index.whole()).await?.contains(&-1.0) {
            return Ok(columns.map(|column| (column / (index.size[1] / count)) as u32).collect());
        }
        let groups = self.values(parts, index, Window { rows: 0..1, columns }).await?;
        match groups.iter().find(|&&group| !(0.0..count as f32).contains(&group)) {
            Some(stray) => Err(SourceError::other(format!("its g_idx names group {stray}, but it has {count} groups"))),
            None => Ok(groups.iter().map(|&group| group as u32).collect()),
        }
    }

    /// The values of a `window` that fits in memory, row by row.
    pub(super) async fn values(
        &mut self,
        parts: &[Part],
        recipe: &Recipe,
        window: Window,
    ) -> Result<Vec<f32>, SourceError> {
        self.values_in(Order::ByRows, parts, recipe, window).await
    }

    pub(super) async fn values_in(
        &mut self,
        order: Order,
        parts: &[Part],
        recipe: &Recipe,
        window: Window,
    ) -> Result<Vec<f32>, SourceError> {
        let (tile, mut values) = (Box::pin(self.tile(parts, recipe, window)).await?, Vec::new());
        tile.decode_in(order, &tile.window, &mut values);
        Ok(values)
    }
}

/// The bytes that are read for the codes of a `window` that is not empty. Some rows of stored columns
/// span nearly all of those columns, so the rest is read too, and serves the tiles below.
fn cover(recipe: &Recipe, window: &Window) -> Range<u64> {
    let of_whole_columns = recipe.layout.cover(&Window { rows: 0..recipe.size[0], columns: window.columns.clone() });
    let is_bounded = of_whole_columns.end - of_whole_columns.start <= 2 * LONGEST_READ;
    if recipe.layout.order() == Order::ByColumns && is_bounded { of_whole_columns } else { recipe.layout.cover(window) }
}

/// Where in its file a read of `range` within `part` lies.
fn with_overrun(part: &ByteRange, range: Range<u64>) -> Range<u64> {
    part.offset + range.start.min(part.bytes)..part.offset + (range.end + OVERRUN).min(part.bytes)
}

/// Adds to `reads` all that a [`Fetcher`] will read for the tiles of `window`, as far as that is known beforehand.
pub(crate) fn plan_reads<'p>(
    parts: &'p [Part],
    recipe: &Recipe,
    window: &Window,
    reads: &mut Vec<(&'p Location, Range<u64>)>,
) {
    if window.elements() == 0 {
        return;
    }
    match &parts[recipe.part] {
        Part::Range(part) => reads.push((&part.at, with_overrun(part, cover(recipe, window)))),
        Part::Inflated(inflated) if *window == recipe.whole() => {
            reads.push((&inflated.stream.at, inflated.stream.range()))
        }
        Part::Joined(ranges) => reads.extend(pieces_of(ranges, cover(recipe, window))),
        Part::Inflated(_) | Part::Decoded(_) | Part::Gathered { .. } => {}
    }
    if let Codebook::Stored(table) = &recipe.levels {
        plan_reads(parts, table, &table.whole(), reads);
    }
    let Some(scaling) = &recipe.scaling else { return };
    let bias = if let Some(Bias::Matrix(bias)) = &scaling.bias { Some(bias) } else { None };
    for operand in [&scaling.scale].into_iter().chain(&scaling.zero).chain(bias) {
        plan_reads(parts, operand, &group_window(recipe, window), reads);
    }
    if let Groups::Indexed(index) = &scaling.groups {
        plan_reads(parts, index, &index.whole(), reads);
    }
}

/// The window of the scales that a `window` of the values draws on.
pub fn group_window(recipe: &Recipe, window: &Window) -> Window {
    let Some(scaling) = recipe.scaling.as_ref().filter(|_| window.elements() > 0) else { return Window::default() };
    let (first, last) = ([window.rows.start, window.columns.start], [window.rows.end - 1, window.columns.end - 1]);
    let [first, last] = match scaling.groups {
        Groups::Tiles { height, width, slice } => {
            [first, last].map(|[row, column]| [super::tile::tile_row(row, height, slice), column / width])
        }
        Groups::Flat(length) => [first, last].map(|[row, column]| [0, (row * recipe.size[1] + column) / length]),
        Groups::Indexed(_) => [[first[0], 0], [last[0], scaling.scale.size[1] - 1]],
    };
    Window { rows: first[0]..last[0] + 1, columns: first[1]..last[1] + 1 }
}
