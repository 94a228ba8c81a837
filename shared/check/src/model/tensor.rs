//! One weight of a checkpoint, and the way to its values.

use std::ops::Deref;

use super::{Checkpoint, ModelConfig, Tie};
use crate::ids::TensorId;
use crate::quant::{Config, Weight};
use crate::tensor::TensorView;

/// A weight together with its identity in a check.
#[derive(Clone, Copy)]
pub struct TensorRef<'a> {
    pub id: TensorId,
    pub checkpoint: &'a Checkpoint,
}

impl Deref for TensorRef<'_> {
    type Target = Weight;

    fn deref(&self) -> &Weight {
        self.weight()
    }
}

impl<'a> TensorRef<'a> {
    pub fn weight(&self) -> &'a Weight {
        &self.checkpoint.weights.all[self.id.index]
    }

    pub fn name(&self) -> &'a str {
        &self.weight().name
    }

    /// The position of its model among those of the checkpoint.
    pub fn model(&self) -> usize {
        self.checkpoint.weights.models.partition_point(|(_, weights)| weights.end <= self.id.index)
    }

    /// That of its model.
    pub fn config(&self) -> Option<&'a ModelConfig> {
        self.checkpoint.config(self.model())
    }

    /// What the configs of its model say of quantization.
    pub fn quantization(&self) -> Option<&'a Config> {
        Some(&self.checkpoint.quantization.get(self.model())?.as_ref()?.config)
    }

    /// What the config of its model says of tying the head.
    pub fn tie(&self) -> Tie {
        self.checkpoint.tie(self.model())
    }

    /// Its values, or why they cannot be had.
    pub fn view(&self) -> Result<TensorView, String> {
        self.values().cloned().map_err(ToString::to_string)
    }
}
