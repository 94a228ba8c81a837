//! RWKV's small weights, which the converter turns, stacks and scales in ways of their own.

use super::converter::{Converter, Part};
use super::name::Place;
use crate::llama_cpp::Trait;
use crate::name::path;
use crate::tensor::Step;

/// The order in which versions 6 and 7 stack their factors for mixing a token with the one before it.
const MIXES: [&[&str]; 2] = [
    &["time_maa_w", "time_maa_k", "time_maa_v", "time_maa_r", "time_maa_g"],
    &["x_r", "x_w", "x_k", "x_v", "x_a", "x_g"],
];

impl<'a> Converter<'a> {
    pub(super) fn split_time_mix(&self, mut whole: Part<'a>) -> Vec<Part<'a>> {
        let (name, shape) = (whole.source.tensor.name(), whole.source.shape());
        let own_name = path::last_segment(name);
        // The factors of a low-rank product are bare parameters with a row for each input, or else linear modules.
        let is_factor = whole.place.module.ends_with(['1', '2']) && own_name != "weight";
        whole.place.slot =
            MIXES.iter().find_map(|order| order.iter().position(|mix| *mix == own_name)).map(|at| at as u64);
        let steps = match shape[..] {
            [_, _] if is_factor => vec![Step::Transpose(0, 1)],
            [_, _, _] if is_factor => vec![Step::Transpose(1, 2)],
            [_, _] if own_name == "x_x" => vec![Step::AppendAxis, Step::AppendAxis, Step::Transpose(1, 3)],
            _ => Vec::new(),
        };
        let whole = whole.then(steps);
        let order = self.order_of_mixes(&whole);
        let whole = whole.then(order);
        // The first layer has no earlier values to mix in. The runtime still wants those tensors, and gets copies.
        let stand_in = match whole.place.module {
            _ if whole.place.block.is_none_or(|block| block.number > 0) => None,
            "time_mix_a0" => Some("time_mix_v0"),
            "time_mix_a1" => Some("time_mix_v1"),
            "time_mix_a2" => Some("time_mix_v2"),
            _ => None,
        };
        let copy = stand_in.map(|module| whole.clone().into_module(module));
        [whole].into_iter().chain(copy).collect()
    }

    fn order_of_mixes(&self, part: &Part) -> Option<Step> {
        let has_mixes = matches!(part.place.module, "time_mix_w1" | "time_mix_w2");
        let run =
            *part.source.shape().first().filter(|_| has_mixes && self.architecture.has(Trait::ReordersMixes))? / 5;
        Some(Step::Take {
            axis: 0,
            indices: [3, 1, 2, 0, 4].into_iter().flat_map(|mix| mix * run..(mix + 1) * run).collect(),
        })
    }

    /// Version 6 halves its residuals every few layers, and the converter folds that into the weights that add to them.
    pub(super) fn halving(&self, place: Place) -> Option<f64> {
        let is_halved = matches!(place.module, "time_mix_output" | "channel_mix_value");
        let every = self.of_source("rescale_every").filter(|&every| is_halved && every >= 1.0)?;
        let is_version_6 = self.architecture.name?.starts_with("rwkv6");
        is_version_6.then_some(0.5f64.powf((place.block?.number as f64 / every).floor()))
    }
}

/// Whether the runtime has no use for the weight at `place`.
pub fn is_idle(place: Place) -> bool {
    let is_first = place.block.is_some_and(|block| block.number == 0);
    is_first && matches!(place.module, "time_mix_v0" | "time_mix_v1" | "time_mix_v2")
}
