//! MLX keeps the channels of a convolution last, and for some models stores each norm with the one that it multiplies by.

use super::{Match, Pair, Pairing};
use crate::ids::Side;
use crate::model::{ModelConfig, ModelPart, TensorRef};
use crate::name::{Module, Tower, words};
use crate::tensor::{Arithmetic, Step};

/// Lays out the weights that earlier rules matched as MLX has them.
pub fn apply(pairing: &mut Pairing) {
    let of_mlx = |side| Vec::from_iter(pairing.checkpoint(side).models().iter().map(ModelPart::is_mlx));
    let by_side = Side::BOTH.map(of_mlx);
    // A receipt has no files that could tell.
    let is_mlx = |tensor: TensorRef| by_side[tensor.id.side as usize].get(tensor.model()) == Some(&true);
    for pair in &mut pairing.pairs {
        let Pair::Matched(Match { base, other, layout, .. }) = pair else { continue };
        let (source, export) = match [base.tensor, other.tensor].map(is_mlx) {
            _ if !base.steps.is_empty() || !other.steps.is_empty() => continue,
            [false, true] => (base, other.tensor),
            [true, false] => (other, base.tensor),
            _ => continue,
        };
        if let Some(steps) = channels_last(source.tensor, export) {
            (source.steps, *layout) = (steps.into(), Some("its channels are last"));
        } else if gains_one(source.tensor) {
            source.steps.push(Step::Compute(Arithmetic::Add(1.0)));
            *layout = Some("it has gained one");
        }
    }
}

/// The steps that give a convolution the order of its `export`. `None` for any other weight.
fn channels_last(source: TensorRef, export: TensorRef) -> Option<Vec<Step>> {
    let axes = source.shape.len();
    // Where the shape is the same in both orders, only the name tells a convolution.
    let is_convolution = source.shape != export.shape || words::may_be_convolution(source.name());
    if axes < 3 || source.role.is_routed_expert() || !is_convolution {
        return None;
    }
    // A transposed convolution has its inputs first.
    let moving_last = |first: usize| Vec::from_iter((first..axes - 1).map(|axis| Step::Transpose(axis, axis + 1)));
    let fits = |steps: &Vec<Step>| {
        steps.iter().try_fold(source.shape.to_vec(), |shape, step| step.reshape(&shape)).as_deref()
            == Some(&export.shape)
    };
    let orders = if words::may_be_transposed_convolution(source.name()) { [0, 1] } else { [1, 0] };
    orders.map(moving_last).into_iter().find(fits)
}

/// The norm within linear attention is stored whole from the start.
fn gains_one(source: TensorRef) -> bool {
    let is_norm = source.role.is_weight_of(Module::Norm) && !source.name().contains("linear_attn.");
    let is_of_text = !matches!(source.role.tower, Tower::Vision | Tower::Audio);
    is_norm && is_of_text && source.config().is_some_and(ModelConfig::has_norms_that_mlx_completes)
}
