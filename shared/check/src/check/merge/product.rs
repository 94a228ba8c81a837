//! The delta that a pair of factors should add to a weight.

use super::locate::{Adapted, Holder, Orientation};
use crate::human;
use crate::model::TensorRef;
use crate::model::adapter::AdapterConfig;
use crate::name::Role;
use crate::tensor::{Step, TensorView, ViewError};

/// `scale * left · right`, for each matrix of a stack.
#[derive(Clone)]
pub struct Product {
    pub factors: Vec<[TensorView; 2]>,
    pub scale: f32,
    /// For DoRA: the norm to which each row of the sum is scaled.
    pub magnitudes: Option<TensorView>,
    alignment: Alignment,
}

/// How a weight has to be seen for its rows to be those of the product.
#[derive(Clone, Copy, PartialEq)]
enum Alignment {
    AsStored,
    /// DoRA scales outputs, which here are columns.
    Transposed,
    /// A convolution, with a row for each output.
    Flattened,
}

/// A square target cannot show its orientation, so it takes that of the others of its rank, if
/// they all agree. Embeddings, convolutions and heads have a layout of their own, and do not count.
pub fn usual_orientation(all: &[Adapted], of_stacks: bool) -> Option<Orientation> {
    let counts = |other: &&Adapted| {
        let has_own_layout = other.lora.is_embedding
            || other.is_convolution()
            || Role::from_name(&format!("{}.weight", other.key)).is_head();
        other.is_stack() == of_stacks && !has_own_layout
    };
    let mut shown =
        all.iter().filter(counts).filter_map(Adapted::orientation).filter(|&own| own != Orientation::Either);
    shown.next().filter(|&first| shown.all(|other| other == first))
}

impl Product {
    /// The error says why it cannot be computed. `usual` is that of [`usual_orientation`].
    pub fn new(adapted: &Adapted, adapter: &AdapterConfig, usual: Option<Orientation>) -> Result<Self, String> {
        let lora = adapted.lora;
        if !lora.fused.is_empty() {
            return Self::of_fused(adapted, adapter);
        }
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
        let magnitudes = magnitudes(adapted, adapter, b.shape[0])?;
        let alignment = match &magnitudes {
            _ if adapted.is_convolution() => Alignment::Flattened,
            Some(_) if is_transposed => Alignment::Transposed,
            _ => Alignment::AsStored,
        };
        let transposes_factors = is_transposed && alignment == Alignment::AsStored;
        let (a, b, matrices) = (as_matrix(a)?, as_matrix(b)?, adapted.matrices());
        let ranks = a.shape()[0];
        let rank = ranks / matrices;
        // A has the experts' rows one expert after another, and B interleaves their columns.
        let of_expert = |expert: u64| -> Result<[TensorView; 2], ViewError> {
            let left = b.apply(&Step::Slice { axis: 1, range: expert..ranks, step: matrices })?;
            let right = a.apply(&Step::slice(0, expert * rank..(expert + 1) * rank))?;
            let transpose = Step::Transpose(0, 1);
            Ok(if transposes_factors { [right.apply(&transpose)?, left.apply(&transpose)?] } else { [left, right] })
        };
        let factors = (0..matrices).map(of_expert).collect::<Result<_, _>>().map_err(|error| error.to_string())?;
        let scale =
            adapter.strength * lora.scale.clone().unwrap_or_else(|| adapter.scale(adapted.name_in_adapter(), rank))?;
        Ok(Self { factors, scale, magnitudes, alignment })
    }

    /// The parts of a fused weight are as the matrices of a stack, if each has factors, and all have one size and scale.
    fn of_fused(whole: &Adapted, adapter: &AdapterConfig) -> Result<Self, String> {
        let unlike = || "the base fuses this weight, and the adapter does not treat its parts alike".to_owned();
        let (parts, count) = (&whole.lora.fused, whole.lora.fused.len() as u64);
        let &[rows, columns] = &whole.shape[..] else { return Err(unlike()) };
        let of_part = |lora| {
            let (key, shape) = (whole.key.clone(), vec![rows / count, columns]);
            let part = Adapted { key, key_in_adapter: None, lora, shape, holders: Vec::new() };
            part.orientation().ok_or_else(unlike)?;
            Self::new(&part, adapter, Some(Orientation::Straight))
        };
        let products: Vec<Self> = parts.iter().map(of_part).collect::<Result<_, _>>()?;
        if !rows.is_multiple_of(count) || products.iter().any(|product| product.scale != products[0].scale) {
            return Err(unlike());
        }
        let factors = products.iter().flat_map(|product| product.factors.clone()).collect();
        Ok(Self { factors, ..products[0].clone() })
    }

    /// The part of it that falls on `holder`.
    pub fn on(&self, holder: &Holder) -> Result<Self, String> {
        let Some((expert, rows)) = &holder.part else { return Ok(self.clone()) };
        let [left, right] = &self.factors[*expert as usize];
        let left = left.apply(&Step::slice(0, rows.clone())).map_err(|error| error.to_string())?;
        Ok(Self {
            factors: vec![[left, right.clone()]],
            scale: self.scale,
            magnitudes: None,
            alignment: self.alignment,
        })
    }

    /// The product for a weight that a converter takes through these `steps`, as GGUF's does to queries and keys.
    pub fn after(mut self, steps: &[Step]) -> Result<Self, String> {
        let apply = |view: &TensorView, step: &Step| view.apply(step).map_err(|error| error.to_string());
        for step in steps {
            let is_as_stored = self.alignment == Alignment::AsStored;
            match (step, &mut self.factors[..]) {
                (Step::Take { axis: 0, .. } | Step::Slice { axis: 0, .. }, [[left, _]]) if is_as_stored => {
                    *left = apply(left, step)?;
                    self.magnitudes = self.magnitudes.map(|magnitudes| apply(&magnitudes, step)).transpose()?;
                }
                (Step::Transpose(0, 1), [[left, right]]) if is_as_stored && self.magnitudes.is_none() => {
                    [*left, *right] = [apply(right, step)?, apply(left, step)?];
                }
                (Step::Transpose(0, 1), [_]) if self.alignment == Alignment::Transposed => {
                    self.alignment = Alignment::AsStored;
                }
                _ => {
                    return Err(
                        "its layout differs from the base's in a way that its delta is not taken through".into()
                    );
                }
            }
        }
        Ok(self)
    }

    /// `weight` as the matrix, or the stack of matrices, to which the product is added.
    pub fn align(&self, weight: &TensorView) -> Result<TensorView, String> {
        let aligned = match self.alignment {
            Alignment::AsStored => Ok(weight.clone()),
            Alignment::Transposed => weight.apply(&Step::Transpose(0, 1)),
            Alignment::Flattened => flattened(weight),
        };
        aligned.map_err(|error| error.to_string())
    }
}

/// DoRA's norms for the `outputs` of `adapted`; `None` for plain LoRA.
fn magnitudes(adapted: &Adapted, adapter: &AdapterConfig, outputs: u64) -> Result<Option<TensorView>, String> {
    let why = match (adapted.lora.magnitudes, adapter.is_dora()) {
        (None, false) => return Ok(None),
        (None, true) => "the adapter's config says DoRA, but it has no lora_magnitude_vector for this weight",
        (Some(_), false) => "the adapter has a lora_magnitude_vector, but its config does not say use_dora",
        (Some(_), true) if adapted.is_stack() => "DoRA on a stack of experts is not computed",
        (Some(vector), true) if vector.parameters == Some(outputs) => return vector.view().map(Some),
        (Some(_), true) => "the adapter's lora_magnitude_vector does not fit its shape",
    };
    Err(why.to_owned())
}

/// The factor of a convolution is flattened, as PEFT does to multiply it.
fn as_matrix(factor: TensorRef) -> Result<TensorView, String> {
    if factor.is_quantized() {
        return Err("the adapter is quantized".to_owned());
    }
    flattened(&factor.view()?).map_err(|error| error.to_string())
}

/// `view` with one row for each index of its first axis. Only three axes are seen otherwise, as a stack.
fn flattened(view: &TensorView) -> Result<TensorView, ViewError> {
    if view.shape().len() == 3 { view.apply(&Step::AppendAxis) } else { Ok(view.clone()) }
}
