//! Cuts comparisons into units of work, and adds their results up again.

use std::ops::Range;

use crate::pairing::Operand;
use crate::quant::Window;
use crate::request::DiffDepth;
use crate::tensor::TensorView;
use crate::values::{CompareUnit, Comparison, ExpectedDelta, unit_windows};

/// A sample is this many stretches of this many values, spread through each tensor.
const SAMPLES: usize = 4;
const SAMPLE_ELEMENTS: u64 = 1 << 14;

/// The positions of the units that make up one comparison, or why there are none.
pub type UnitRange = Result<Range<usize>, String>;

pub struct Planner {
    pub depth: DiffDepth,
    pub units: Vec<CompareUnit>,
}

impl Planner {
    pub fn new(depth: DiffDepth) -> Self {
        Self { depth, units: Vec::new() }
    }

    /// Why finding no difference at this depth proves nothing, if that is so.
    pub fn shortfall(&self) -> Option<&'static str> {
        match self.depth {
            DiffDepth::Headers => Some("only headers were read, so no values are compared"),
            DiffDepth::Sample => Some("values were only sampled, which can prove a difference but never identity"),
            DiffDepth::Full => None,
        }
    }

    /// Plans all of two operands: their values, or else their bytes.
    pub fn compare(&mut self, base: &Operand, other: &Operand) -> UnitRange {
        let [base, other] = match (base.view(), other.view()) {
            (Ok(base), Ok(other)) => [base, other],
            (Err(why), _) | (_, Err(why)) => {
                let are_whole = base.steps.is_empty() && other.steps.is_empty();
                base.tensor.comparable_bytes(&other.tensor).filter(|_| are_whole).ok_or(why)?
            }
        };
        self.compare_views(&base, &other)
    }

    pub fn compare_views(&mut self, base: &TensorView, other: &TensorView) -> UnitRange {
        if base.whole() != other.whole() {
            return Err("the shapes differ".to_owned());
        }
        Ok(self.add(Some(base), other, &other.whole(), None))
    }

    /// Plans the search for NaN and infinities in values that have no base.
    pub fn inspect(&mut self, view: &TensorView) -> Range<usize> {
        self.add(None, view, &view.whole(), None)
    }

    /// Plans as much of `window` as the depth asks for.
    pub fn add(
        &mut self,
        base: Option<&TensorView>,
        other: &TensorView,
        window: &Window,
        delta: Option<&ExpectedDelta>,
    ) -> Range<usize> {
        let windows: Vec<Window> = match self.depth {
            DiffDepth::Headers => Vec::new(),
            DiffDepth::Full => unit_windows(base.into_iter().chain([other]), window),
            DiffDepth::Sample => {
                let spacing = window.split(SAMPLE_ELEMENTS).count().div_ceil(SAMPLES).max(1);
                window.split(SAMPLE_ELEMENTS).step_by(spacing).collect()
            }
        };
        let unit = |window| CompareUnit { base: base.cloned(), other: other.clone(), window, delta: delta.cloned() };
        let first = self.units.len();
        self.units.extend(windows.into_iter().map(unit));
        first..self.units.len()
    }

    pub fn results<'r>(&self, outcomes: &'r [Result<Comparison, String>]) -> Results<'r> {
        Results { outcomes, shortfall: self.shortfall() }
    }
}

/// The outcome of each of a planner's units.
#[derive(Clone, Copy)]
pub struct Results<'a> {
    outcomes: &'a [Result<Comparison, String>],
    /// That of [`Planner::shortfall`].
    pub shortfall: Option<&'static str>,
}

impl Results<'_> {
    /// What the units of one comparison came to.
    pub fn total(&self, units: &UnitRange) -> Result<Comparison, String> {
        let mut total = Comparison::default();
        for outcome in self.outcomes.get(units.clone()?).ok_or("it has no result")? {
            total.merge(outcome.as_ref()?);
        }
        Ok(total)
    }
}
