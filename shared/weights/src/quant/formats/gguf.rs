//! GGUF's block types. Codes and scales share a block, so each type is a map of its bits.
//!
//! The types in which one code gives several values have no such map; `tensor::blocks` decodes them.

use super::Format;
use crate::dtype::DType;
use crate::quant::module::{Module, Recognised};
use crate::quant::stored::{Decodable, Reading, Stored, slices};
use crate::quant::{Axis, Bias, Codebook, Field, Groups, Layout, Recipe, Scaling, matrix};

pub const FORMAT: Format = Format { by_marker, ..Format::NONE };

const IQ4_LEVELS: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];

/// A tensor, seen as blocks of `values` in `bytes`.
struct Blocks<'a> {
    stored: &'a Stored<'a>,
    values: u32,
    bytes: u32,
}

/// `bits` bits, from bit `shift` of `byte`.
fn field(byte: u32, shift: u32, bits: u8) -> Field {
    Field::new(byte * 8 + shift, bits)
}

/// Code `n` of a list at `start` in which `span` bytes hold their lowest fields first, then their next.
fn planar(start: u32, span: u32, bits: u8, n: u32) -> Field {
    let planes = 8 / u32::from(bits);
    field(start + n / (span * planes) * span + n % span, n / span % planes * u32::from(bits), bits)
}

fn joined(low: Field, high: Field) -> Field {
    low.and(high.at, high.bits)
}

impl Blocks<'_> {
    /// The matrix of the `count` fields in each block.
    fn matrix(&self, count: u32, levels: Codebook, place: impl Fn(u32) -> Field) -> Recipe {
        let [rows, columns] = matrix(&self.stored.shape);
        let (blocks, stride) = (columns / u64::from(self.values), u64::from(self.bytes) * 8);
        let bits = place(0).bits + place(0).high_bits;
        let layout = Layout::new(bits, Axis::every(blocks * stride), Axis::repeating(stride, count, place));
        Recipe::new([rows, blocks * u64::from(count)], self.stored.part, layout, levels)
    }

    fn half(&self, byte: u32) -> Recipe {
        self.matrix(1, Codebook::F16, |_| field(byte, 0, 16))
    }

    /// `count` small integers in each block, times its half-precision scale at `byte`.
    fn sub_scales(&self, count: u32, levels: Codebook, byte: u32, place: impl Fn(u32) -> Field) -> Recipe {
        self.matrix(count, levels, place).scaled(Scaling::new(Groups::in_rows(count.into()), self.half(byte)))
    }

    fn weights(&self, levels: Codebook, place: impl Fn(u32) -> Field, scale: Recipe, bias: Option<Recipe>) -> Recipe {
        let codes = self.matrix(self.values, levels, place);
        let groups = Groups::in_rows(codes.size[1] / scale.size[1]);
        codes.scaled(Scaling { bias: bias.map(Bias::Matrix), ..Scaling::new(groups, scale) })
    }

    /// Q4_K and Q5_K have eight scales and eight minimums of six bits each in twelve bytes.
    fn with_minimums(&self, place: impl Fn(u32) -> Field) -> Recipe {
        let six_bits = |set: u32| {
            move |j: u32| match j {
                ..4 => field(4 + set * 4 + j, 0, 6),
                _ => joined(field(8 + j, set * 4, 4), field(set * 4 + j, 6, 2)),
            }
        };
        let (scale, bias) = (
            self.sub_scales(8, Codebook::Unsigned(0), 0, six_bits(0)),
            self.sub_scales(8, negated(64), 2, six_bits(1)),
        );
        self.weights(Codebook::Unsigned(0), place, scale, Some(bias))
    }
}

/// Minimums are subtracted.
fn negated(count: u8) -> Codebook {
    Codebook::Listed((0..count).map(|code| -f32::from(code)).collect())
}

/// NVFP4's codes are E2M1, except that it has no minus zero.
fn nvfp4_levels() -> Codebook {
    Codebook::Listed((0..16).map(|code| if code == 8 { 0.0 } else { Codebook::E2M1.value(code, 4) as f32 }).collect())
}

/// NVFP4's scales are E4M3 without a sign, and with numbers in place of its two NaNs.
fn nvfp4_scale_levels() -> Codebook {
    let level = |code: u64| match code {
        0x7f => 0.0,
        0xff => 480.0,
        _ => Codebook::E4M3.value(code & 0x7f, 8) as f32,
    };
    Codebook::Listed((0..256).map(level).collect())
}

/// Only NVFP4 draws on a second tensor, which holds its global scale unless that is 1.
pub fn may_have_global_scale(stored: &Stored) -> bool {
    stored.is(DType::Nvfp4) && !stored.is_big_endian()
}

fn by_marker(module: &Module) -> Option<Recognised> {
    let unscaled = Some(module.codes).filter(|codes| may_have_global_scale(codes)).and_then(recipe)?;
    let global = module.take("scale").or_else(|| module.take_named(module.codes.name, ".scale"))?;
    module.is("NVFP4", with_global_scale(unscaled, &module.codes.shape, global))
}

/// A stack of experts has one global scale for each.
fn with_global_scale(mut recipe: Recipe, shape: &[u64], global: &Stored) -> Reading<Decodable> {
    if let Some(scaling) = &mut recipe.scaling {
        let (groups, global) = global.per_slice(scaling.scale.size, slices(shape))?;
        scaling.scale.scaling = Some(Scaling::new(groups, global).into());
    }
    Ok(Decodable { shape: shape.to_vec(), recipe })
}

/// `None` for types that are not made of blocks, for those that no recipe describes, and unless each
/// row is one or more whole blocks.
pub fn recipe(stored: &Stored) -> Option<Recipe> {
    let [_, columns] = matrix(&stored.shape);
    let is_whole = |&(values, _): &(u64, u64)| columns > 0 && columns.is_multiple_of(values);
    let (values, bytes) = stored.dtype.block().filter(is_whole)?;
    let blocks = Blocks { stored, values: values as u32, bytes: bytes as u32 };
    let (unsigned, non_linear) = (Codebook::Unsigned, || Codebook::Listed(IQ4_LEVELS.map(f32::from).into()));
    let five_bits = |start: u32| move |n| joined(planar(start + 4, 16, 4, n), field(start, n, 1));
    Some(match stored.dtype {
        DType::Q8_0 => blocks.weights(Codebook::Signed, |n| field(2 + n, 0, 8), blocks.half(0), None),
        DType::Q4_0 => blocks.weights(unsigned(-8), |n| planar(2, 16, 4, n), blocks.half(0), None),
        DType::Q4_1 => blocks.weights(unsigned(0), |n| planar(4, 16, 4, n), blocks.half(0), Some(blocks.half(2))),
        DType::Q5_0 => blocks.weights(unsigned(-16), five_bits(2), blocks.half(0), None),
        DType::Q5_1 => blocks.weights(unsigned(0), five_bits(4), blocks.half(0), Some(blocks.half(2))),
        DType::Iq4Nl => blocks.weights(non_linear(), |n| planar(2, 16, 4, n), blocks.half(0), None),
        DType::Mxfp4 => blocks.weights(
            Codebook::E2M1,
            |n| planar(1, 16, 4, n),
            blocks.matrix(1, Codebook::E8M0, |_| field(0, 0, 8)),
            None,
        ),
        DType::Q2K => {
            let scale = blocks.sub_scales(16, unsigned(0), 80, |j| field(j, 0, 4));
            let bias = blocks.sub_scales(16, negated(16), 82, |j| field(j, 4, 4));
            blocks.weights(unsigned(0), |n| planar(16, 32, 2, n), scale, Some(bias))
        }
        DType::Q3K => {
            let scale =
                blocks.sub_scales(16, unsigned(-32), 108, |j| joined(planar(96, 8, 4, j), planar(104, 4, 2, j)));
            blocks.weights(unsigned(-4), |n| joined(planar(32, 32, 2, n), planar(0, 32, 1, n)), scale, None)
        }
        DType::Q4K => blocks.with_minimums(|n| planar(16, 32, 4, n)),
        DType::Q5K => blocks.with_minimums(|n| joined(planar(48, 32, 4, n), planar(16, 32, 1, n))),
        DType::Q6K => {
            let scale = blocks.sub_scales(16, Codebook::Signed, 208, |j| field(192 + j, 0, 8));
            blocks.weights(unsigned(-32), |n| joined(planar(0, 64, 4, n), planar(128, 32, 2, n)), scale, None)
        }
        DType::Iq4Xs => {
            let scale = blocks.sub_scales(8, unsigned(-32), 0, |j| joined(field(4, j * 4, 4), field(2, j * 2, 2)));
            blocks.weights(non_linear(), |n| planar(8, 16, 4, n), scale, None)
        }
        DType::Q1_0 => blocks.weights(Codebook::Listed(vec![-1.0, 1.0]), |n| field(2, n, 1), blocks.half(0), None),
        DType::Q2_0 => blocks.weights(unsigned(-1), |n| field(2, 2 * n, 2), blocks.half(0), None),
        DType::Tq2_0 => blocks.weights(unsigned(-1), |n| planar(0, 32, 2, n), blocks.half(64), None),
        DType::Nvfp4 => {
            let scale = blocks.matrix(4, nvfp4_scale_levels(), |j| field(j, 0, 8));
            blocks.weights(nvfp4_levels(), |n| planar(4, 8, 4, n), scale, None)
        }
        _ => return None,
    })
}
