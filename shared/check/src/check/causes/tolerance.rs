//! How closely a converted weight has to follow its source.

use crate::check::compare::{Planner, UnitRange};
use crate::container::Holds;
use crate::dtype::DType;
use crate::model::{ModelConfig, TensorRef};
use crate::name::Module;
use crate::pairing::Match;
use crate::quant::{Config, Weight};
use crate::tensor::{Arithmetic, Step};
use crate::values::{Comparison, ErrorBound, ExpectedDelta, Precision};

#[derive(Clone, Copy)]
pub enum Tolerance {
    /// The new format can hold every value of the source.
    Exact,
    /// Each value is within half a step of a float of this precision.
    Rounded(Precision),
    Quantized(ErrorBound),
}

impl Tolerance {
    /// The relative error that the coarsest cast can give, which is to bfloat16.
    pub const LARGEST_CAST_ERROR: f64 = 0.004;

    pub fn of(both: &Match) -> Self {
        let (source, converted) = (both.base.tensor, both.other.tensor);
        if let Some(bound) = ErrorBound::of(&converted) {
            return Self::Quantized(bound);
        }
        if let Some(precision) = earlier_rounding(source, converted).or_else(|| of_working_copy(both)) {
            return Self::Rounded(precision);
        }
        let is_widened = matches!(
            (source.dtype, converted.dtype),
            (DType::BF16 | DType::F16, DType::F32 | DType::F64) | (DType::F32, DType::F64)
        );
        let holds_every_value = (source.format == converted.format || is_widened) && !is_computed(both);
        match both.other.view().ok().as_ref().and_then(Precision::of_view) {
            // The converter computes with a half-precision weight before it widens it.
            Some(precision) if is_computed(both) && source.dtype == DType::F16 => {
                Self::Rounded(precision.coarser(Precision::F16))
            }
            Some(precision) if arithmetic(both).any(|it| it == Arithmetic::Exponentiate) => {
                Self::Rounded(precision.coarser(Precision::NEARLY_F32))
            }
            Some(_) if !holds_every_value && (converted.holds, converted.dtype) == (Holds::Graph, DType::F16) => {
                Self::Rounded(Precision::F16_CLAMPED)
            }
            Some(precision) if !holds_every_value => Self::Rounded(precision),
            _ => Self::Exact,
        }
    }

    /// Plans the comparison that [`Tolerance::admits`] needs.
    pub fn plan(both: &Match, planner: &mut Planner) -> UnitRange {
        let Self::Rounded(precision) = Self::of(both) else { return planner.compare(&both.base, &both.other) };
        let (source, converted) = (both.base.view()?, both.other.view()?);
        if source.whole() != converted.whole() {
            return Err("the shapes differ".to_owned());
        }
        // Libraries dequantize in the new dtype, which rounds once more. So does each further factor.
        let is_rounded_twice = both.base.tensor.is_quantized() || arithmetic(both).count() > 1;
        let rounding = ExpectedDelta::only_rounding(precision, is_rounded_twice);
        Ok(planner.add(Some(&source), &converted, &source.whole(), Some(&rounding)))
    }

    pub fn admits(self, found: &Comparison) -> bool {
        match self {
            _ if found.difference.changed == 0 => true,
            Self::Exact => false,
            Self::Rounded(_) => self.wrong_values(found) == Some(0),
            Self::Quantized(bound) => bound.admits(found),
        }
    }

    /// How many single values are wrong, where each can be judged.
    pub fn wrong_values(self, found: &Comparison) -> Option<u64> {
        match self {
            Self::Exact => Some(found.difference.changed),
            Self::Rounded(_) => found.fit.as_ref().map(|fit| fit.misfits),
            Self::Quantized(_) => None,
        }
    }

    /// The largest relative error of a weight that is right.
    pub fn relative_error(self) -> f64 {
        match self {
            Self::Exact | Self::Rounded(_) => Self::LARGEST_CAST_ERROR,
            Self::Quantized(ErrorBound(bound)) => bound,
        }
    }
}

/// The precision through which a plain weight may have passed on its way, if that is coarser than both its ends.
pub fn earlier_rounding(source: TensorRef, output: TensorRef) -> Option<Precision> {
    let is_gguf = output.config()?.is_gguf;
    let is_narrow = |weight: &Weight| weight.is_quantized() || matches!(weight.dtype, DType::BF16 | DType::F16);
    // GGUF keeps its small weights in F32, also for a model that was loaded in half precision.
    let is_widened = is_gguf
        && [source.dtype, output.dtype] == [DType::F32; 2]
        && output.checkpoint.weights.all.iter().any(is_narrow);
    let is_norm_less_one =
        source.role.is_weight_of(Module::Norm) && source.config().is_some_and(ModelConfig::has_norms_less_one);
    // llm-compressor adds the one while it calibrates, and takes it off again.
    let was_calibrated = output.quantization().is_some_and(Config::is_quantized);
    if is_norm_less_one && (is_widened || was_calibrated) {
        Some(Precision::BF16_AROUND_ONE)
    } else {
        is_widened.then_some(Precision::BF16)
    }
}

/// The source's precision, if that is only DeepSpeed's 16-bit copy of the master weights which the export has in full.
pub fn of_working_copy(both: &Match) -> Option<Precision> {
    let (source, files) = (both.base.tensor, &both.base.tensor.checkpoint.survey.files);
    let is_copy = source.file.ends_with("_model_states.pt") && matches!(source.dtype, DType::BF16 | DType::F16);
    let has_masters = || files.iter().any(|file| file.entry.name.ends_with("_optim_states.pt"));
    if !is_copy || both.other.tensor.dtype != DType::F32 || has_masters() {
        return None;
    }
    Precision::of_view(&both.base.view().ok()?)
}

/// What the converter does to each value, which rounds it.
fn arithmetic(both: &Match) -> impl Iterator<Item = Arithmetic> {
    let steps = both.base.steps.iter().chain(&both.other.steps);
    steps.filter_map(|step| if let Step::Compute(arithmetic) = step { Some(*arithmetic) } else { None })
}

fn is_computed(both: &Match) -> bool {
    arithmetic(both).next().is_some()
}
