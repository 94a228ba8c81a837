//! FP8 and INT8: a byte to a weight, with a scale for the tensor, each channel, each run or each tile.

use serde_json::Value;

use super::Format;
use crate::dtype::DType;
use crate::human;
use crate::quant::module::{Module, Recognised};
use crate::quant::stored::{Decodable, Reading, Stored, missing, slices, unknown};
use crate::quant::{Codebook, Groups, Scaling, matrix};

pub const FORMAT: Format = Format {
    scales: &SCALES,
    activation_scales: &["input_scale", "output_scale", "activation_scale"],
    by_tensors,
    ..Format::NONE
};

/// Despite its name, the first multiplies too.
const SCALES: [&str; 3] = ["weight_scale_inv", "weight_scale", "scale"];

/// The tile of every published checkpoint whose config is silent.
const USUAL_TILE: [u64; 2] = [128, 128];

fn by_tensors(module: &Module) -> Option<Recognised> {
    let roles = if module.codes.is(DType::I8) { &SCALES[1..2] } else { &SCALES[..] };
    roles.iter().find_map(|role| scaled_by(module, role)).or_else(|| without_scale(module))
}

/// What else compressed-tensors stores shows the format, even where the scale is lost.
fn without_scale(module: &Module) -> Option<Recognised> {
    if !module.codes.is(DType::I8) || module.role != "weight" {
        return None;
    }
    let [zero, index] = ["weight_zero_point", "weight_g_idx"].map(|role| module.take(role));
    zero.or(index).and_then(|_| module.is("INT8", Err(missing("weight_scale"))))
}

/// `None` unless it has a byte to a weight, and a neighbour called `role`.
pub fn scaled_by(module: &Module, role: &str) -> Option<Recognised> {
    if !module.codes.dtype.is_fp8() && !module.codes.is(DType::I8) {
        return None;
    }
    let scale = module.take(role)?;
    let reading = decode(module, scale);
    module.is(format_name(module.codes, scale, &reading), reading)
}

fn format_name(codes: &Stored, scale: &Stored, reading: &Reading<Decodable>) -> &'static str {
    let size = matrix(&codes.shape);
    let stacked = slices(&codes.shape);
    match reading.as_ref().ok().and_then(|weight| Some(weight.recipe.scaling.as_ref()?.scale.size)) {
        _ if codes.is(DType::I8) => "INT8",
        Some([rows, 1]) if rows <= stacked && scale.shape.len() != 2 => "FP8 (tensor)",
        Some(grid) if grid == [size[0], 1] || codes.shape.len() == 3 && grid == [stacked, size[1]] => "FP8 (channel)",
        Some(_) => "FP8 (tile)",
        None => "FP8",
    }
}

/// A stack whose outputs run along its last axis, with one scale for each expert and output.
pub fn by_last_axis(module: &Module, scale: &Stored) -> Reading<Decodable> {
    let [experts, inputs, outputs] = module.codes.shape[..] else { return Err(unknown("it is no stack of experts")) };
    if scale.shape.first() != Some(&experts) || scale.count() != experts * outputs {
        return Err(scale.wrong_shape(&format!("one scale for each of {outputs} outputs of {experts} experts")));
    }
    let groups = Groups::Tiles { height: inputs, width: 1, slice: inputs };
    Ok(bytes(module.codes)?.scaled(Scaling::new(groups, scale.values([experts, outputs])?)))
}

/// The codes without their scales.
pub fn bytes(codes: &Stored) -> Reading<Decodable> {
    Ok(Decodable { recipe: codes.values(matrix(&codes.shape))?, shape: codes.shape.to_vec() })
}

fn decode(module: &Module, scale: &Stored) -> Reading<Decodable> {
    let (zero, index) = (module.take("weight_zero_point"), module.take("weight_g_idx"));
    if zero.is_none() && module.schemes().have_zero_points() {
        return Err(missing("weight_zero_point"));
    }
    if runs_along_last_axis(&module.codes.shape, &scale.shape) && zero.or(index).is_none() {
        return by_last_axis(module, scale);
    }
    let weight = bytes(module.codes)?;
    let (stacked, [rows, columns]) = (slices(&weight.shape), weight.recipe.size);
    let (groups, size) = match index {
        Some(index) => {
            let count = scale.shape.last().copied().unwrap_or(1);
            scale.expect_shape(&[&weight.shape[..weight.shape.len() - 1], &[count]].concat())?;
            (Groups::Indexed(index.group_index(columns)?.into()), matrix(&scale.shape))
        }
        None => {
            let (slice, [height, width]) = match tile(module, scale, stacked, [rows / stacked, columns])? {
                Some(tile) => (rows / stacked, tile),
                None => (rows, [rows, columns]),
            };
            (Groups::Tiles { height, width, slice }, [rows / slice * slice.div_ceil(height), columns.div_ceil(width)])
        }
    };
    let zero = zero.map(|zero| zero.expect_shape(&scale.shape).and_then(|()| zero.values(size))).transpose()?;
    Ok(weight.scaled(Scaling { zero, ..Scaling::new(groups, scale.values_or_bytes(size, Codebook::E8M0)?) }))
}

/// Whether the shapes alone show that a stack has one scale for each index of its last axis.
fn runs_along_last_axis(codes: &[u64], scale: &[u64]) -> bool {
    match (codes, scale) {
        ([_, middle, last], [_, count] | [_, count, 1]) => count == last && count != middle && *count > 1,
        ([_, middle, last], [_, 1, count]) => count == last && *middle > 1 && *count > 1,
        _ => false,
    }
}

/// What one scale covers in each of the `stacked` matrices of this `size`; `None` if it covers them all.
fn tile(module: &Module, scale: &Stored, stacked: u64, size: [u64; 2]) -> Reading<Option<[u64; 2]>> {
    let is_stack = module.codes.shape.len() == 3;
    let grid = match &scale.shape[..] {
        [first, rest @ ..] if is_stack && *first == stacked => rest,
        _ if scale.count() == 1 && (is_stack || scale.shape.len() < 2) => return Ok(None),
        _ if is_stack => return Err(scale.wrong_shape(&format!("scales for {stacked} experts"))),
        all => all,
    };
    let grid = match *grid {
        [] | [1] => return Ok(Some(size)),
        [rows] => [rows, 1],
        [rows, columns] | [rows, 1, columns, 1] | [rows, columns, 1, 1] => [rows, columns],
        _ => return Err(scale.wrong_shape("a grid of scales")),
    };
    // Edge tiles are partial, so a tile's size never follows from dividing the two shapes.
    let grid_of = |tile: [u64; 2]| [size[0].div_ceil(tile[0]), size[1].div_ceil(tile[1])];
    let (config, schemes) = (module.config(), module.schemes());
    let of_groups = schemes.0.iter().map(|group| &group["weights"]["block_structure"]);
    let named: Vec<[u64; 2]> =
        [&config["weight_block_size"]].into_iter().chain(of_groups).filter_map(as_tile).collect();
    let mut candidates = named.clone();
    if named.is_empty() || scale.role() == "weight_scale" {
        candidates.extend([size, [1, size[1]]]);
        candidates.extend(schemes.choices("group_size").into_iter().map(|length| [1, length]));
    }
    // Only ModelOpt's tiles have a scale of four axes, and its config need not name their size.
    if named.is_empty() && schemes.choices("num_bits").is_empty() || matches!(scale.shape[..], [.., _, 1, _, 1]) {
        candidates.extend([USUAL_TILE, [1, 32]]);
    }
    match (candidates.iter().find(|&&tile| grid_of(tile) == grid), named.first()) {
        (Some(&tile), _) => Ok(Some(tile)),
        (None, Some(&tile)) => {
            Err(scale.wrong_shape(&format!("{} for tiles of {} x {}", human::shape(&grid_of(tile)), tile[0], tile[1])))
        }
        (None, None) if config.is_quantized() || grid[1] == 1 => {
            Err(scale.wrong_shape(&format!("one scale, or one for each of {} rows", size[0])))
        }
        (None, None) => Err(unknown("no config.json gives the size of its scale tiles")),
    }
}

/// A config's setting as the height and width of a tile.
pub fn as_tile(size: &Value) -> Option<[u64; 2]> {
    let [height, width] = &size.as_array()?[..] else { return None };
    Some([height.as_u64()?, width.as_u64()?]).filter(|size| !size.contains(&0))
}

/// With one scale for each `tile` of every matrix, in whatever axes the scales are stored.
pub fn in_tiles(module: &Module, [height, width]: [u64; 2]) -> Reading<Decodable> {
    let ([scale], weight) = (module.need(["weight_scale"])?, bytes(module.codes)?);
    let (stacked, [rows, columns]) = (slices(&weight.shape), weight.recipe.size);
    let size = [stacked * (rows / stacked).div_ceil(height), columns.div_ceil(width)];
    if scale.count() != size[0] * size[1] {
        return Err(scale.wrong_shape(&format!("{} for tiles of {height} x {width}", human::shape(&size))));
    }
    let groups = Groups::Tiles { height, width, slice: rows / stacked };
    Ok(weight.scaled(Scaling::new(groups, scale.values_or_bytes(size, Codebook::E8M0)?)))
}
