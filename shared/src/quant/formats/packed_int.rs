//! compressed-tensors' integers, packed along the rows into 32-bit words.

use crate::dtype::DType;
use crate::human;
use crate::quant::module::{Decodable, Module, Reading, Recognised, Refusal, Stored, misfit, missing};
use crate::quant::{Axis, Groups, Layout, Levels, Recipe, Scaling};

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

pub fn recognise(module: &Module) -> Option<Recognised> {
    let reading = (module.codes.role() == "weight_packed" && module.codes.is(DType::I32)).then(|| decode(module))?;
    let format =
        reading.as_ref().map_or("INT (compressed-tensors)", |weight| NAMES[usize::from(weight.recipe.layout.bits) - 1]);
    module.is(format, || reading)
}

fn decode(module: &Module) -> Reading<Decodable> {
    let (zero, index) = (module.take("weight_zero_point"), module.take("weight_g_idx"));
    let [scale, shape] = module.need(["weight_scale", "weight_shape"])?;
    let [rows, columns] = stated_shape(shape, module.data(shape)?)?;
    let bits = bits(module, [rows, columns])?;
    let count = if let [_, count] = scale.shape[..] { count } else { 1 };
    let (groups, scale_size) = match (scale.count(), index) {
        (1, None) => (Groups::Tiles { height: rows, width: columns, slice: rows }, [1, 1]),
        (_, Some(index)) => {
            index.expect_shape(&[columns])?;
            scale.expect_shape(&[rows, count])?;
            (Groups::Indexed(index.values([1, columns])?.into()), [rows, count])
        }
        (_, None) => (scale.per_run(&[rows, columns], group_size(module, columns, count))?.0, [rows, count]),
    };
    // Codes and zero points are both offset by half their range, which cancels.
    let (levels, zero) = match zero {
        Some(zero) => (Levels::Unsigned(0), Some(zero_points(zero, scale_size, bits)?)),
        None if module.config().is_asymmetric() => return Err(missing("weight_zero_point")),
        None => (Levels::Unsigned(-(1 << (bits - 1))), None),
    };
    let scaling = Scaling { zero, ..Scaling::new(groups, scale.values(scale_size)?) };
    Ok(Decodable {
        recipe: module.codes.codes(&[rows, columns], bits, levels).scaled(scaling),
        shape: vec![rows, columns],
    })
}

fn stated_shape(stored: &Stored, data: &[u8]) -> Reading<[u64; 2]> {
    let numbers = data.chunks((data.len() / 2).max(1)).map(crate::header::little_endian);
    match numbers.collect::<Vec<u64>>()[..] {
        [rows @ 1..=0xffff_ffff, columns @ 1..=0xffff_ffff] if stored.shape == [2] => Ok([rows, columns]),
        _ => Err(misfit("weight_shape does not hold the two sizes of a matrix")),
    }
}

fn bits(module: &Module, [rows, columns]: [u64; 2]) -> Reading<u8> {
    let mut choices = module.config().choices("num_bits");
    if choices.is_empty() {
        choices = vec![4, 8];
    }
    choices.retain(|&bits| bits <= 8 && module.codes.shape == [rows, (columns * bits).div_ceil(32)]);
    choices.sort_unstable();
    choices.dedup();
    match choices[..] {
        [bits] => Ok(bits as u8),
        [] => Err(misfit(format!(
            "weight_packed has the shape {}, which does not hold the [{rows}, {columns}] of weight_shape \
             at the config's num_bits",
            human::shape(&module.codes.shape)
        ))),
        _ => Err(Refusal::Unknown("its shapes fit several numbers of bits".to_owned())),
    }
}

/// The size that gives `count` groups, or else the one to name in the complaint.
fn group_size(module: &Module, columns: u64, count: u64) -> u64 {
    let named = module.config().choices("group_size");
    let fitting = named.iter().copied().chain([columns]).find(|&size| columns.div_ceil(size) == count);
    fitting.or(named.first().copied()).unwrap_or(if columns.is_multiple_of(count.max(1)) {
        columns / count.max(1)
    } else {
        columns
    })
}

/// These are packed down the rows.
fn zero_points(zero: &Stored, [rows, groups]: [u64; 2], bits: u8) -> Reading<Recipe> {
    let down = Axis::in_words(bits, groups * 32).filter(|_| bits.is_power_of_two() && zero.is(DType::I32));
    let down = down.ok_or_else(|| Refusal::Unknown("its zero points are packed in an unknown way".to_owned()))?;
    zero.expect_shape(&[(rows * u64::from(bits)).div_ceil(32), groups])?;
    Ok(Recipe::new([rows, groups], zero.part(), Layout::new(bits, down, Axis::every(32)), Levels::Unsigned(0)))
}
