//! The weights of an ONNX model. Its graph says which tensors belong together, and each is seen as its source has it.

use foldhash::{HashMap, HashSet};

use super::builder::{Builder, of_unknown_packing};
use super::stored::{Decodable, Reading, Refusal, Stored, unknown};
use super::{Codebook, Groups, Layout, Recipe, Scaling, Weight, matrix};
use crate::container::onnx::{Graph, GraphWeight, Quantization, Spread};
use crate::dtype::{DType, element_count};
use crate::name::{Kind, Role};
use crate::tensor::{Step, TensorView, Unread};

pub fn group_by_graph(mut stored: Vec<Stored>, graph: &Graph) -> Vec<Weight> {
    stored.iter_mut().enumerate().for_each(|(part, tensor)| tensor.part = part);
    let by_name: HashMap<&str, &Stored> = stored.iter().map(|tensor| (tensor.name.as_str(), tensor)).collect();
    let operands: HashSet<&str> = graph.weights.iter().flat_map(operand_names).collect();
    let mut builder = Builder::default();
    let mut weights = Vec::new();
    for described in graph.weights.iter().filter(|weight| !operands.contains(&*weight.stored)) {
        // One that is in a lost file is left out, as those of a lost shard are.
        let names = std::iter::once(&*described.stored).chain(operand_names(described));
        let Some(parts) = names.map(|name| by_name.get(name).copied()).collect::<Option<Vec<_>>>() else { continue };
        let mut weight = match &described.quantization {
            Some(quantization) => {
                quantized(&mut builder, &stored, &parts, quantization.spread, described.is_transposed)
            }
            None => plain(&mut builder, parts[0], described.is_transposed),
        };
        (weight.name, weight.role) = (described.name.as_str().into(), Role::from_name(&described.name));
        // What an exporter has folded into a constant, such as a mask, may be zero or infinite.
        if weight.role.kind == Kind::Unknown
            && (weight.name.starts_with('/') || element_count(&weight.shape) == Some(1))
        {
            weight.role.kind = Kind::Mask;
        }
        weights.push(weight);
    }
    weights
}

fn operand_names(weight: &GraphWeight) -> impl Iterator<Item = &str> {
    let names =
        weight.quantization.iter().flat_map(|Quantization { scales, zeros, .. }| [scales].into_iter().chain(zeros));
    names.map(String::as_str)
}

fn plain(builder: &mut Builder, stored: &Stored, is_transposed: bool) -> Weight {
    let weight = builder.plain(stored);
    let (&[rows, columns], true) = (&*stored.shape, is_transposed) else { return weight };
    let turned =
        stored.values([rows, columns]).ok().and_then(|recipe| builder.matrix(recipe.transposed(), |_| stored).ok());
    let values = turned.map(TensorView::from_matrix).map_or(weight.values.clone(), Ok);
    Weight { shape: [columns, rows].into(), values, ..weight }
}

/// `parts` are its codes, its scales and perhaps its zero points, which are among `all`.
fn quantized(builder: &mut Builder, all: &[Stored], parts: &[&Stored], spread: Spread, is_transposed: bool) -> Weight {
    let codes = parts[0];
    let is_by_axis = matches!(spread, Spread::Axis { .. });
    let reading = match spread {
        _ if parts.iter().any(|part| part.bytes == 0) => Err(unknown("it has an empty tensor")),
        Spread::Axis { axis, length } => along_axis(parts, axis, length, is_transposed),
        Spread::PackedRows { rows, columns, bits, length } => packed_rows(parts, [rows, columns], bits, length),
    };
    let (format, values) = match reading {
        Ok(Decodable { shape, recipe }) => {
            let format =
                if is_by_axis { codes.dtype_name().to_string() } else { format!("{}-bit", recipe.layout.bits) };
            let view =
                builder.matrix(recipe, |part| &all[part]).and_then(|it| Ok(TensorView::stored(shape.into(), it)?));
            // A recipe for packed rows cannot be turned, but its view can.
            let steps = if is_transposed && !is_by_axis { &[Step::Transpose(0, 1)][..] } else { &[] };
            (format, view.and_then(|view| Ok(view.apply_all(steps)?)))
        }
        Err(Refusal::Broken(fault)) => ("quantized".to_owned(), Err(Unread::Broken(fault.into()))),
        Err(Refusal::Unknown(why)) => return of_unknown_packing(codes, &why.into()),
    };
    let shape = values.as_ref().map_or(codes.shape.clone(), |view| view.shape().into());
    Weight {
        format: builder.formats.share(&*format!("ONNX {format}")),
        dtype: DType::Other,
        parameters: element_count(&shape).filter(|_| values.is_ok()),
        shape,
        bytes: parts.iter().map(|part| part.bytes).fold(0, u64::saturating_add),
        stored: parts.iter().map(|part| part.name.clone()).collect(),
        values: values.map_err(Into::into),
        ..builder.plain(codes)
    }
}

/// The values of `stored` as a matrix of `size`, with four-bit integers too.
fn elements(stored: &Stored, size: [u64; 2]) -> Reading<Recipe> {
    if element_count(&size) != Some(stored.count()) {
        return Err(stored.wrong_shape(&crate::human::shape(&size)));
    }
    let nibbles = |levels| Ok(Recipe::new(size, stored.part, Layout::in_rows(4, size[1] * 4), levels));
    match &*stored.dtype_name() {
        "U4" => nibbles(Codebook::Unsigned(0)),
        "I4" => nibbles(Codebook::Signed),
        _ => stored.values(size),
    }
}

fn along_axis(parts: &[&Stored], axis: i64, length: Option<u64>, is_transposed: bool) -> Reading<Decodable> {
    let mut shape = parts[0].shape.to_vec();
    let [rows, columns] = matrix(&shape);
    let axis = axis.rem_euclid(shape.len().max(1) as i64) as usize;
    let mut block = match (length, axis, shape.len()) {
        _ if parts[1].count() == 1 => [rows, columns],
        (Some(length), 0, 2) => [length, 1],
        (Some(length), 1, 2) => [1, length],
        (None, 0, 2..) => [rows / shape[0], columns],
        (None, 0, 1) | (None, 1, 2) => [rows, 1],
        _ => return Err(unknown("its scales run along an axis that is not decoded")),
    };
    let grid = [rows.div_ceil(block[0]), columns.div_ceil(block[1])];
    let is_turned = is_transposed && shape.len() == 2;
    let read = |stored: &Stored, size| elements(stored, size).map(|it| if is_turned { it.transposed() } else { it });
    if is_turned {
        shape.reverse();
        block.reverse();
    }
    let groups = Groups::Tiles { height: block[0], width: block[1], slice: block[0] };
    let zero = parts.get(2).map(|zeros| read(zeros, grid)).transpose()?;
    let scaling = Scaling { zero, ..Scaling::new(groups, read(parts[1], grid)?) };
    Ok(Decodable { shape, recipe: read(parts[0], [rows, columns])?.scaled(scaling) })
}

fn packed_rows(parts: &[&Stored], size: [u64; 2], bits: u64, length: u64) -> Reading<Decodable> {
    let [rows, columns] = size;
    let blocks = columns.div_ceil(length);
    let bits @ (2 | 4 | 8) = bits.min(16) as u8 else { return Err(unknown("its codes have neither 2, 4 nor 8 bits")) };
    // Each row is padded to whole blocks, and its zero points to whole bytes.
    let packed = |stored: &Stored, size: [u64; 2], count: Option<u64>, levels| {
        let row_bytes = count.and_then(|count| count.checked_mul(bits.into())).map(|row_bits| row_bits.div_ceil(8));
        match row_bytes.filter(|row_bytes| row_bytes.checked_mul(rows) == Some(stored.bytes)) {
            Some(row_bytes) => Ok(Recipe::new(size, stored.part, Layout::in_rows(bits, 8 * row_bytes), levels)),
            None => Err(stored.wrong_shape("a row for each output, with whole blocks")),
        }
    };
    let zero = parts.get(2).map(|zeros| match zeros.dtype {
        DType::U8 => packed(zeros, [rows, blocks], Some(blocks), Codebook::Unsigned(0)),
        _ => elements(zeros, [rows, blocks]),
    });
    let levels = Codebook::Unsigned(if zero.is_some() { 0 } else { -(1 << (bits - 1)) });
    let codes = packed(parts[0], size, blocks.checked_mul(length), levels)?;
    let scaling = Scaling {
        zero: zero.transpose()?,
        ..Scaling::new(Groups::in_rows(length), elements(parts[1], [rows, blocks])?)
    };
    Ok(Decodable { shape: size.into(), recipe: codes.scaled(scaling) })
}
