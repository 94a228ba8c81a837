//! The delta that a pair of factors should add to a weight.

use super::adapter::LoraAdapter;
use super::locate::{Adapted, Holder, Orientation};
use crate::human;
use crate::model::{TensorRef, is_head};
use crate::tensor::{Step, TensorView, ViewError};

/// `scale * left · right`, for each matrix of a stack.
#[derive(Clone)]
pub struct Product {
    pub factors: Vec<[TensorView; 2]>,
    pub scale: f32,
}

/// A square target cannot show its orientation, so it takes that of the others of its rank, if
/// they all agree. Embeddings and heads have a layout of their own, and do not count.
pub fn usual_orientation(all: &[Adapted], of_stacks: bool) -> Option<Orientation> {
    let counts = |other: &&Adapted| {
        other.is_stack() == of_stacks && !other.lora.is_embedding && !is_head(&format!("{}.weight", other.key))
    };
    let mut shown =
        all.iter().filter(counts).filter_map(Adapted::orientation).filter(|&own| own != Orientation::Either);
    shown.next().filter(|&first| shown.all(|other| other == first))
}

impl Product {
    /// The error says why it cannot be computed. `usual` is that of [`usual_orientation`].
    pub fn new(adapted: &Adapted, adapter: &LoraAdapter, usual: Option<Orientation>) -> Result<Self, String> {
        let lora = adapted.lora;
        if let Some(variant) = adapter.variant().or(lora.foreign.map(str::to_owned)) {
            return Err(format!("the adapter uses {variant}, which is not computed"));
        }
        let (Some(a), Some(b)) = (lora.a, lora.b) else {
            return Err("the adapter has only one of its two factors".to_owned());
        };
        let is_transposed = match (adapted.orientation(), usual) {
            (None, _) => {
                let (b, a) = (human::shape(&b.shape), human::shape(&a.shape));
                return Err(format!("the adapter's factors {b} and {a} do not fit its shape"));
            }
            (Some(Orientation::Either), _) if lora.is_embedding => true,
            (Some(Orientation::Either), None) if adapted.is_stack() => {
                return Err("its experts are square, so the order of their axes is unknown".to_owned());
            }
            (Some(Orientation::Either), None) => adapter.says_transposed(),
            (Some(Orientation::Either), Some(orientation)) | (Some(orientation), _) => {
                orientation == Orientation::Transposed
            }
        };
        let (a, b, matrices) = (as_matrix(a)?, as_matrix(b)?, adapted.matrices());
        let ranks = a.shape()[0];
        let rank = ranks / matrices;
        // A has the experts' rows one expert after another, and B interleaves their columns.
        let of_expert = |expert: u64| -> Result<[TensorView; 2], ViewError> {
            let left = b.apply(&Step::Slice { axis: 1, range: expert..ranks, step: matrices })?;
            let right = a.apply(&Step::slice(0, expert * rank..(expert + 1) * rank))?;
            let transpose = Step::Transpose(0, 1);
            Ok(if is_transposed { [right.apply(&transpose)?, left.apply(&transpose)?] } else { [left, right] })
        };
        let factors = (0..matrices).map(of_expert).collect::<Result<_, _>>().map_err(|error| error.to_string())?;
        Ok(Self { factors, scale: adapter.scale(adapted.key_in_adapter.as_ref().unwrap_or(&adapted.key), rank)? })
    }

    /// The part of it that falls on `holder`.
    pub fn on(&self, holder: &Holder) -> Result<Self, String> {
        let Some((expert, rows)) = &holder.part else { return Ok(self.clone()) };
        let [left, right] = &self.factors[*expert as usize];
        let left = left.apply(&Step::slice(0, rows.clone())).map_err(|error| error.to_string())?;
        Ok(Self { factors: vec![[left, right.clone()]], scale: self.scale })
    }
}

/// The factor of a convolution is flattened, as PEFT does to multiply it.
fn as_matrix(factor: TensorRef) -> Result<TensorView, String> {
    let recipe = factor.weight().recipe()?;
    match recipe.scaling {
        Some(_) => Err("the adapter is quantized".to_owned()),
        None => Ok(TensorView::of_matrix(recipe.clone())),
    }
}
