//! NVFP4: E2M1 codes, an E4M3 scale for every 16, and one global scale.

use super::Format;
use crate::dtype::DType;
use crate::quant::module::{Module, Recognised};
use crate::quant::stored::{Decodable, Reading, Stored, slices, unknown};
use crate::quant::{Axis, Codebook, Field, Groups, Layout, Recipe, Scaling, matrix};

pub const FORMAT: Format = Format { scales: &["weight_scale_2"], by_tensors, ..Format::NONE };

pub const BLOCK: u64 = 16;

pub const OF_MODELOPT: &str = "NVFP4 (ModelOpt)";
const OF_COMPRESSED_TENSORS: &str = "NVFP4 (compressed-tensors)";

/// Whether loaders keep only one global scale when they fuse layers of this `format`.
pub fn has_merged_global_scale(format: &str) -> bool {
    [OF_MODELOPT, OF_COMPRESSED_TENSORS].contains(&format)
}

fn by_tensors(module: &Module) -> Option<Recognised> {
    let is_packed = module.role == "weight_packed";
    let global = if is_packed { "weight_global_scale" } else { "weight_scale_2" };
    if !has_nibbles(module) {
        return None;
    }
    let is_nvfp4 = match module.has("weight_scale") {
        Some(blocks) if blocks.is(DType::F8E4M3) => true,
        // Some exporters label the block scales as plain bytes, or widen them.
        Some(blocks) => module.has(global).is_some() && blocks.shape.first() == module.codes.shape.first(),
        None => module.has(global).is_some(),
    };
    let format = if is_packed { OF_COMPRESSED_TENSORS } else { OF_MODELOPT };
    is_nvfp4.then(|| module.is(format, block_length(module).and_then(|length| decode(module, global, length))))?
}

pub fn has_nibbles(module: &Module) -> bool {
    module.codes.is(DType::U8) || module.codes.is(DType::F4)
}

/// The usual length, unless the scales fit another layout.
fn block_length(module: &Module) -> Reading<u64> {
    let (Some(blocks), Ok(shape)) = (module.has("weight_scale"), module.codes.unpacked(4)) else { return Ok(BLOCK) };
    let fits = |length: u64| blocks.per_run(&shape, length).is_ok();
    if fits(BLOCK) {
        Ok(BLOCK)
    } else if let Some(stated) = module.schemes().choices("group_size").into_iter().find(|&length| fits(length)) {
        Ok(stated)
    } else if !module.config().is_quantized() && (fits(2 * BLOCK) || *blocks.shape == tiled_size(&shape, BLOCK)) {
        Err(unknown("its scales are tiled or in longer blocks, and no config or marker says which"))
    } else {
        Ok(BLOCK)
    }
}

/// With a scale for each run of `length` inputs, and the global scale in the neighbour called `global`.
pub fn decode(module: &Module, global: &str, length: u64) -> Reading<Decodable> {
    let [blocks, global] = module.need(["weight_scale", global])?;
    let (weight, groups) = match (&module.codes.shape[..], &blocks.shape[..]) {
        // The stacks of Llama-4 and gpt-oss have their inputs down the middle axis.
        (&[experts, pairs, outputs], &[_, runs, own_outputs]) if own_outputs == outputs && runs != pairs => {
            blocks.expect_shape(&[experts, (pairs * 2).div_ceil(length), outputs])?;
            (module.codes.nibbles_down(Codebook::E2M1)?, Groups::Tiles { height: length, width: 1, slice: pairs * 2 })
        }
        _ => {
            let shape = module.codes.unpacked(4)?;
            let (groups, _) = blocks.per_run(&shape, length)?;
            (Decodable { recipe: module.codes.codes(&shape, 4, Codebook::E2M1), shape }, groups)
        }
    };
    let blocks = blocks.values_or_bytes(matrix(&blocks.shape), Codebook::E4M3)?;
    let scale = times_global(blocks, global, slices(&weight.shape))?;
    Ok(weight.scaled(Scaling::new(groups, scale)))
}

/// With block scales in the tiles that cuBLAS reads.
pub fn decode_tiled(module: &Module) -> Reading<Decodable> {
    let [blocks, global] = module.need(["weight_scale", "weight_scale_2"])?;
    let shape = module.codes.unpacked(4)?;
    let scale = times_global(tiled_scales(blocks, &shape, BLOCK, Codebook::E4M3)?, global, 1)?;
    let codes = module.codes.codes(&shape, 4, Codebook::E2M1);
    Ok(Decodable { recipe: codes.scaled(Scaling::new(Groups::in_rows(BLOCK), scale)), shape })
}

fn times_global(blocks: Recipe, global: &Stored, slices: u64) -> Reading<Recipe> {
    // compressed-tensors stores the reciprocal.
    let is_inverse = global.name.ends_with("global_scale");
    let (whole, global) = global.per_slice(blocks.size, slices)?;
    Ok(blocks.scaled(Scaling { is_inverse, ..Scaling::new(whole, global) }))
}

/// The size of a weight's tiled scales, which are padded to whole tiles of 128 by 4.
pub fn tiled_size(shape: &[u64], length: u64) -> [u64; 2] {
    let [rows, columns] = matrix(shape);
    [rows.next_multiple_of(128), columns.div_ceil(length).next_multiple_of(4)]
}

/// One byte for each run of `length` in a weight of this `shape`. A tile is 32 lines of 16 bytes,
/// and a line holds the four scales of four rows that lie 32 apart.
pub fn tiled_scales(scales: &Stored, shape: &[u64], length: u64, levels: Codebook) -> Reading<Recipe> {
    const TILE_BITS: u64 = 512 * 8;
    let (&[rows, columns], padded) = (shape, tiled_size(shape, length)) else {
        return Err(unknown("its scales are tiled, and it is no matrix"));
    };
    scales.expect_shape(&padded)?;
    if scales.bytes != scales.count() {
        return Err(unknown(format!("its tiled scales are {}, and not bytes", scales.dtype_name())));
    }
    let down = Axis::repeating(padded[1] / 4 * TILE_BITS, 128, |row| Field::new((row % 32 * 16 + row / 32 * 4) * 8, 8));
    let across = Axis::repeating(TILE_BITS, 4, |column| Field::new(column * 8, 8));
    Ok(Recipe::new([rows, columns.div_ceil(length)], scales.part, Layout::new(8, down, across), levels))
}
