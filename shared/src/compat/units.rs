//! The predecessors of [`ScanUnit`] and [`CompareUnit`], which hold recipes in place of views.

use serde::{Deserialize, Serialize};

use crate::quant::{Axis, Fetcher, Field, Levels, Recipe, Window};
use crate::source::SourceError;
use crate::tensor::TensorView;
use crate::values::{CompareUnit, Difference, ExpectedDelta, Precision, Rounding, ScanUnit};

/// Work for a job: the statistics of a window. Prefer [`ScanUnit`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Measure {
    pub recipe: Recipe,
    pub window: Window,
}

/// Work for a job: one window of two matrices of the same size. Prefer [`CompareUnit`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compare {
    pub base: Recipe,
    pub other: Recipe,
    pub window: Window,
    pub delta: Option<Delta>,
}

/// What should have been added to the base.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Delta {
    /// Their product is the delta of the rows from `first_row` on. With none, nothing is added.
    pub factors: Option<[Recipe; 2]>,
    pub first_row: u64,
    pub scale: f32,
    pub stored: Precision,
    pub arithmetic: Precision,
    pub base_is_rounded: bool,
}

impl Measure {
    /// `None` if no recipe describes the unit's view.
    pub(super) fn of(unit: &ScanUnit) -> Option<Self> {
        Some(Self { recipe: as_recipe(&unit.view)?, window: unit.window.clone() })
    }

    /// All scales of the weight that `unit` is the first of. Its successor looks at them as it decodes.
    pub(super) fn of_scales(unit: &ScanUnit) -> Option<Self> {
        let is_first = (unit.window.rows.start, unit.window.columns.start) == (0, 0);
        let scales = &unit.view.recipe().filter(|_| is_first)?.scaling.as_ref()?.scale;
        Some(Self { recipe: scales.clone(), window: scales.whole() })
    }
}

impl Compare {
    /// `None` if no recipe describes one of the unit's views.
    pub(super) fn of(unit: &CompareUnit) -> Option<Self> {
        let other = as_recipe(&unit.other)?;
        let base = match &unit.base {
            Some(base) => as_recipe(base)?,
            // Bare codes are always finite, so every value that is not counts as newly so.
            None => Recipe { levels: Levels::Unsigned(0), scaling: None, ..other.clone() },
        };
        let delta = match &unit.delta {
            Some(delta) => Some(Delta::of(delta)?),
            None => None,
        };
        Some(Self { base, other, window: unit.window.clone(), delta })
    }

    /// Tells `advance` the bytes read, and stops when that returns `false`.
    pub async fn run(
        &self,
        fetcher: &mut Fetcher<'_>,
        advance: impl FnMut(u64) -> bool,
    ) -> Result<Difference, SourceError> {
        let unit = CompareUnit {
            base: Some(TensorView::of_matrix(self.base.clone())),
            other: TensorView::of_matrix(self.other.clone()),
            window: self.window.clone(),
            delta: self.delta.clone().map(Delta::into_expected),
            may_compare_bytes: false,
        };
        let comparison = unit.run(fetcher, advance).await?;
        Ok(comparison.ok_or_else(|| SourceError::other("it was cancelled"))?.difference)
    }
}

impl Delta {
    fn of(delta: &ExpectedDelta) -> Option<Self> {
        // It can express neither DoRA nor a quantized merge.
        let ExpectedDelta { first_row, scale, magnitudes: None, rounding: Some(rounding), .. } = *delta else {
            return None;
        };
        let Rounding { stored, arithmetic, base_is_rounded } = rounding;
        let factors = match &delta.factors {
            Some([left, right]) => Some([as_recipe(left)?, as_recipe(right)?]),
            None => None,
        };
        Some(Self { factors, first_row, scale, stored, arithmetic, base_is_rounded })
    }

    fn into_expected(self) -> ExpectedDelta {
        let Self { factors, first_row, scale, stored, arithmetic, base_is_rounded } = self;
        let factors = factors.map(|factors| factors.map(TensorView::of_matrix));
        let rounding = Some(Rounding { stored, arithmetic, base_is_rounded });
        ExpectedDelta { factors, first_row, scale, magnitudes: None, rounding }
    }
}

/// One recipe for the matrix of `view`. Beyond a stored matrix, there is one only for plain values
/// at even steps.
fn as_recipe(view: &TensorView) -> Option<Recipe> {
    if let Some(recipe) = view.recipe() {
        return Some(recipe.clone());
    }
    let (stored, first, steps) = view.even_steps()?;
    let mut layout = stored.layout.clone();
    if stored.scaling.is_some() || !layout.rows.pattern.is_empty() || !layout.columns.pattern.is_empty() {
        return None;
    }
    let bits_of = |[rows, columns]: [u64; 2]| rows * stored.layout.rows.stride + columns * stored.layout.columns.stride;
    layout.origin += bits_of(first);
    match (view.shape(), &steps[..]) {
        ([_, _], &[row, column]) => {
            (layout.rows, layout.columns) = (Axis::every(bits_of(row)), Axis::every(bits_of(column)))
        }
        (&[_, rows, _], &[matrix, row, column]) => {
            // The rows of each matrix in the stack are a pattern, whose addresses have 32 bits.
            let (period, row) = (u32::try_from(rows).ok()?, u32::try_from(bits_of(row)).ok()?);
            period.checked_mul(row).filter(|_| period < 1 << 20)?;
            layout.rows = Axis::repeating(bits_of(matrix), period, |n| Field::new(n * row, stored.layout.bits));
            layout.columns = Axis::every(bits_of(column));
        }
        _ => return None,
    }
    let whole = view.whole();
    Some(Recipe { size: [whole.height(), whole.width()], layout, ..stored.clone() })
}
