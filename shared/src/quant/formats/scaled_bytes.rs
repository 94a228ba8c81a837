//! FP8 and INT8: a byte to a weight, with a scale for the tensor, each channel, each run or each tile.

use crate::dtype::DType;
use crate::human;
use crate::quant::module::{Decodable, Module, Reading, Recognised, Refusal, Stored, missing, slices};
use crate::quant::{Groups, Levels, Scaling, matrix};

/// Despite its name, the first multiplies too.
const SCALES: [&str; 4] = ["weight_scale_inv", "weight_scale", "scale", "scale_weight"];

/// The tile of every published checkpoint whose config is silent.
const USUAL_TILE: [u64; 2] = [128, 128];

pub fn recognise(module: &Module) -> Option<Recognised> {
    let is_float = module.codes.dtype.is_fp8();
    let roles = if is_float {
        &SCALES[..]
    } else if module.codes.is(DType::I8) {
        &SCALES[1..2]
    } else {
        return None;
    };
    let scale = roles.iter().find_map(|role| module.take(role))?;
    let reading = decode(module, scale);
    let grid = reading
        .as_ref()
        .ok()
        .and_then(|weight| Some((weight.recipe.size[0], weight.recipe.scaling.as_ref()?.scale.size)));
    let format = match grid {
        _ if !is_float => "INT8",
        Some((_, [rows, 1])) if rows <= slices(&module.codes.shape) && scale.shape.len() != 2 => "FP8 (tensor)",
        Some((channels, [rows, 1])) if rows == channels => "FP8 (channel)",
        Some(_) => "FP8 (tile)",
        None => "FP8",
    };
    module.is(format, || reading)
}

fn decode(module: &Module, scale: &Stored) -> Reading<Decodable> {
    let zero = module.take("weight_zero_point");
    if zero.is_none() && module.config().is_asymmetric() {
        return Err(missing("weight_zero_point"));
    }
    let shape = module.codes.shape.clone();
    let codes = module.codes.values(matrix(&shape))?;
    let (stacked, [rows, columns]) = (slices(&shape), codes.size);
    let (slice, [height, width]) = match tile(module, scale, stacked, [rows / stacked, columns])? {
        Some(tile) => (rows / stacked, tile),
        None => (rows, [rows, columns]),
    };
    let size = [rows / slice * slice.div_ceil(height), columns.div_ceil(width)];
    let zero = zero.map(|zero| zero.expect_shape(&scale.shape).and_then(|()| zero.values(size))).transpose()?;
    let mut values = scale.values(size)?;
    if scale.is(DType::U8) {
        values.levels = Levels::E8M0;
    }
    Ok(Decodable {
        recipe: codes.scaled(Scaling { zero, ..Scaling::new(Groups::Tiles { height, width, slice }, values) }),
        shape,
    })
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
    let (config, named) = (module.config(), module.config().tiles());
    let mut candidates = named.clone();
    if named.is_empty() || scale.role() == "weight_scale" {
        candidates.extend([size, [1, size[1]]]);
        candidates.extend(config.choices("group_size").into_iter().map(|length| [1, length]));
    }
    if named.is_empty() && config.choices("num_bits").is_empty() {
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
        (None, None) => Err(Refusal::Unknown("no config.json gives the size of its scale tiles".to_owned())),
    }
}
