//! compressed-tensors' integers, packed along the rows into 32-bit words.

use super::Format;
use crate::dtype::DType;
use crate::human;
use crate::quant::config::Schemes;
use crate::quant::module::{Module, Recognised};
use crate::quant::stored::{Decodable, Reading, Stored, misfit, missing, slices, unknown};
use crate::quant::{Axis, Codebook, Groups, Layout, Recipe, Scaling, matrix};

pub const FORMAT: Format = Format { markers: &["weight_shape"], by_tensors, ..Format::NONE };

const NAMES: [&str; 8] = [
    "INT1 (compressed-tensors)",
    "INT2 (compressed-tensors)",
    "INT3 (compressed-tensors)",
    "INT4 (compressed-tensors)",
    "INT5 (compressed-tensors)",
    "INT6 (compressed-tensors)",
    "INT7 (compressed-tensors)",
    "INT8 (compressed-tensors)",
];

fn by_tensors(module: &Module) -> Option<Recognised> {
    let reading = (module.role == "weight_packed" && module.codes.is(DType::I32)).then(|| decode(module))?;
    let format =
        reading.as_ref().map_or("INT (compressed-tensors)", |weight| NAMES[usize::from(weight.recipe.layout.bits) - 1]);
    module.is(format, reading)
}

/// A stack is packed slice by slice, so its matrices lie one below the other.
fn decode(module: &Module) -> Reading<Decodable> {
    let (zero, index) = (module.take("weight_zero_point"), module.take("weight_g_idx"));
    let [scale, shape] = module.need(["weight_scale", "weight_shape"])?;
    let (shape, schemes) = (stated_shape(shape, module.data(shape)?)?, module.schemes());
    let bits = bits(module.codes, &shape, &schemes)?;
    let [rows, columns] = matrix(&shape);
    let count = if let [_, .., count] = scale.shape[..] { count } else { 1 };
    let (groups, scales) = match (scale.count(), index) {
        (1, None) => scale.per_slice([rows, columns], 1)?,
        (_, Some(index)) => {
            scale.expect_shape(&with_columns(&shape, count))?;
            (Groups::Indexed(index.group_index(columns)?.into()), scale.values([rows, count])?)
        }
        (_, None) => scale.per_run(&shape, group_size(&schemes, columns, count))?,
    };
    // Codes and zero points are both offset by half their range, which cancels.
    let (levels, zero) = match zero {
        Some(zero) => (Codebook::Unsigned(0), Some(zero_points(zero, &shape, scales.size, bits)?)),
        None if schemes.have_zero_points() => return Err(missing("weight_zero_point")),
        None => (Codebook::Unsigned(-(1 << (bits - 1))), None),
    };
    let scaling = Scaling { zero, ..Scaling::new(groups, scales) };
    Ok(Decodable { recipe: module.codes.codes(&shape, bits, levels).scaled(scaling), shape })
}

fn with_columns(shape: &[u64], columns: u64) -> Vec<u64> {
    [&shape[..shape.len() - 1], &[columns]].concat()
}

fn stated_shape(stored: &Stored, data: &[u8]) -> Reading<Vec<u64>> {
    let axes = match stored.shape[..] {
        [axes @ (2 | 3)] => axes as usize,
        [4..=8] => return Err(unknown("its weight_shape has more than three axes")),
        _ => 0,
    };
    let shape: Vec<u64> = data.chunks((data.len() / axes.max(1)).max(1)).map(crate::container::little_endian).collect();
    if axes == 0 || shape.len() != axes || !shape.iter().all(|size| (1..=0xffff_ffff).contains(size)) {
        return Err(misfit("weight_shape does not hold the sizes of a matrix, or of a stack of them"));
    }
    Ok(shape)
}

fn bits(codes: &Stored, shape: &[u64], schemes: &Schemes) -> Reading<u8> {
    let mut choices = schemes.choices("num_bits");
    if choices.is_empty() {
        choices = vec![4, 8];
    }
    choices.retain(|&bits| bits <= 8 && *codes.shape == with_columns(shape, (matrix(shape)[1] * bits).div_ceil(32)));
    choices.sort_by(Ord::cmp);
    choices.dedup();
    match choices[..] {
        [bits] => Ok(bits as u8),
        [] => Err(misfit(format!(
            "weight_packed has the shape {}, which does not hold the {} of weight_shape at the config's num_bits",
            human::shape(&codes.shape),
            human::shape(shape)
        ))),
        _ => Err(unknown("its shapes fit several numbers of bits")),
    }
}

/// The size that gives `count` groups, or else the one to name in the complaint.
fn group_size(schemes: &Schemes, columns: u64, count: u64) -> u64 {
    let named = schemes.choices("group_size");
    let fitting = named.iter().copied().chain([columns]).find(|&size| columns.div_ceil(size) == count);
    fitting.or(named.first().copied()).unwrap_or(if columns.is_multiple_of(count.max(1)) {
        columns / count.max(1)
    } else {
        columns
    })
}

/// These are packed down the rows of each matrix in a weight of this `shape`.
fn zero_points(zero: &Stored, shape: &[u64], [rows, groups]: [u64; 2], bits: u8) -> Reading<Recipe> {
    let column_bits = rows / slices(shape) * u64::from(bits);
    // Padding between the matrices of a stack would break the pattern.
    let is_regular = bits.is_power_of_two() && (shape.len() == 2 || column_bits > 0 && column_bits.is_multiple_of(32));
    let down = Axis::in_words(bits, groups * 32).filter(|_| is_regular && zero.is(DType::I32));
    let down = down.ok_or_else(|| unknown("its zero points are packed in an unknown way"))?;
    zero.expect_shape(&[&shape[..shape.len() - 2], &[column_bits.div_ceil(32), groups]].concat())?;
    Ok(Recipe::new([rows, groups], zero.part, Layout::new(bits, down, Axis::every(32)), Codebook::Unsigned(0)))
}
