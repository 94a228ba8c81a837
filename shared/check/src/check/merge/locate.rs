//! Finds the weights of the base that a module of an adapter stands for.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::{Bound, Range};

use indexmap::IndexMap;

use crate::check::CheckpointPair;
use crate::ids::Side;
use crate::model::adapter::{AdapterConfig, Lora};
use crate::model::{TensorRef, Tie};
use crate::name::layouts::{FUSED_EXPERTS, MOVED};
use crate::name::{Role, path};
use crate::pairing::ExpertWeights;

/// One weight of the base that holds all or part of what a module adapts.
pub struct Holder {
    pub name: String,
    /// The expert that it is, and its rows in that expert; `None` if it is the whole.
    pub part: Option<(u64, Range<u64>)>,
}

/// A pair of factors, and the parameter that they adapt.
pub struct Adapted<'a> {
    /// The name of its module or parameter in the base.
    pub key: String,
    /// The adapter's name for that, if it has another.
    pub key_in_adapter: Option<String>,
    pub lora: &'a Lora<'a>,
    pub shape: Vec<u64>,
    pub holders: Vec<Holder>,
}

/// In which orientation the product of two factors has a parameter's shape.
#[derive(Clone, Copy, PartialEq)]
pub enum Orientation {
    Straight,
    Transposed,
    /// The parameter is square.
    Either,
}

impl<'a> Adapted<'a> {
    fn whole(key: &str, lora: &'a Lora<'a>, name: &str, shape: &[u64]) -> Self {
        let holders = vec![Holder { name: name.to_owned(), part: None }];
        Self { key: key.to_owned(), key_in_adapter: None, lora, shape: shape.to_vec(), holders }
    }

    /// The name that the adapter's config was matched against.
    pub fn name_in_adapter(&self) -> &str {
        self.key_in_adapter.as_ref().unwrap_or(&self.key)
    }

    /// The factors of a convolution have the axes of its kernel too.
    pub fn is_convolution(&self) -> bool {
        self.lora.a.is_some_and(|a| a.shape.len() > 2)
    }

    pub fn is_stack(&self) -> bool {
        self.shape.len() == 3 && !self.is_convolution()
    }

    /// How many matrices the parameter holds.
    pub fn matrices(&self) -> u64 {
        if self.is_stack() { self.shape[0].max(1) } else { 1 }
    }

    /// `None` if the factors do not fit the parameter at all.
    pub fn orientation(&self) -> Option<Orientation> {
        let [ranks, inputs] = flattened(&self.lora.a?.shape)?;
        let [outputs, ranks_of_b] = flattened(&self.lora.b?.shape)?;
        if ranks != ranks_of_b || ranks == 0 || !ranks.is_multiple_of(self.matrices()) {
            return None;
        }
        let size = flattened(&self.shape[usize::from(self.is_stack())..])?;
        match (size == [outputs, inputs], size == [inputs, outputs] && !self.is_convolution()) {
            (true, true) => Some(Orientation::Either),
            (true, false) => Some(Orientation::Straight),
            (false, true) => Some(Orientation::Transposed),
            (false, false) => None,
        }
    }
}

/// The size of a shape's first axis, and that of all the others together.
fn flattened(shape: &[u64]) -> Option<[u64; 2]> {
    let (&first, others) = shape.split_first()?;
    Some([first, others.iter().try_fold(1u64, |product, &size| product.checked_mul(size))?])
}

/// The base's weights by name.
pub struct Base<'a> {
    /// A weight that Transformers renames on loading is here under both names.
    by_name: BTreeMap<Cow<'a, str>, TensorRef<'a>>,
    pub embedding: Option<TensorRef<'a>>,
    /// No head is saved, and the embedding may serve as one.
    pub embedding_is_head: bool,
}

impl<'a> Base<'a> {
    pub fn new(checkpoints: &'a CheckpointPair) -> Self {
        let tensors = || checkpoints.base.tensors(Side::Base);
        let embedding = tensors().find(|tensor| tensor.role.is_embedding());
        let may_be_tied = embedding.is_some_and(|embedding| embedding.tie() != Tie::Untied);
        let mut by_name: BTreeMap<_, _> = tensors().map(|tensor| (Cow::from(tensor.name()), tensor)).collect();
        for tensor in tensors() {
            for (earlier, later) in MOVED.iter().filter(|(earlier, _)| tensor.name().contains(earlier)) {
                by_name.entry(tensor.name().replace(earlier, later).into()).or_insert(tensor);
            }
        }
        Self { by_name, embedding, embedding_is_head: may_be_tied && !tensors().any(|tensor| tensor.role.is_head()) }
    }

    pub fn has(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    /// The stored name of the weight that is called `name` on disk or in memory.
    pub fn stored_name(&self, name: &str) -> Option<&'a str> {
        self.by_name.get(name).map(TensorRef::name)
    }

    pub fn modules(&self) -> impl Iterator<Item = &str> {
        self.by_name.keys().map(|name| path::parent(name))
    }

    /// What `lora` adapts, if the base calls its module `module`. `saved` has the adapter's whole tensors.
    pub fn find(
        &self,
        adapter: &AdapterConfig,
        saved: &IndexMap<String, TensorRef>,
        module: &str,
        lora: &'a Lora<'a>,
    ) -> Option<Adapted<'a>> {
        if !lora.fused.is_empty() {
            return self.by_name.get(module).map(|weight| Adapted::whole(module, lora, weight.name(), &weight.shape));
        }
        let module = Lora::module(module);
        let is_targeted =
            |candidate: &Adapted| adapter.targets_parameter(&candidate.key) && candidate.orientation().is_some();
        let mut parameters: Vec<Adapted> = self.parameters(module, lora).into_iter().filter(is_targeted).collect();
        if parameters.len() > 1 {
            return None;
        }
        if let Some(parameter) = parameters.pop() {
            return Some(parameter);
        }
        let name = format!("{module}.weight");
        let tied_head = self.embedding.filter(|_| self.embedding_is_head && Role::from_name(&name).is_head());
        let weight = self.by_name.get(name.as_str()).copied().or(tied_head)?;
        // The adapter's own copy may have grown, as an embedding does with new tokens.
        let shape = saved.get(&name).or(saved.get(weight.name())).map_or(&weight.shape, |saved| &saved.shape);
        Some(Adapted::whole(module, lora, weight.name(), shape))
    }

    /// All that `target_parameters` could mean in `module`: its stored weights, and the fused
    /// experts that libraries make in memory of those that are saved one by one.
    fn parameters(&self, module: &str, lora: &'a Lora<'a>) -> Vec<Adapted<'a>> {
        let below = format!("{module}.");
        let from_there = self.by_name.range::<str, _>((Bound::Included(below.as_str()), Bound::Unbounded));
        let stored = from_there.take_while(|(name, _)| name.starts_with(&below));
        let mut parameters: Vec<Adapted> =
            stored.map(|(name, weight)| Adapted::whole(name, lora, weight.name(), &weight.shape)).collect();
        for (fused, parts) in FUSED_EXPERTS {
            if let Some(weights) = ExpertWeights::find(module, parts, |name| self.by_name.get(name).copied()) {
                let holder = |(weight, expert, rows): (TensorRef, _, _)| Holder {
                    name: weight.name.to_string(),
                    part: Some((expert, rows)),
                };
                let holders = weights.parts().into_iter().map(holder).collect();
                parameters.push(Adapted {
                    key: format!("{below}{fused}"),
                    key_in_adapter: None,
                    lora,
                    shape: weights.fused_shape().to_vec(),
                    holders,
                });
            }
        }
        parameters
    }
}
