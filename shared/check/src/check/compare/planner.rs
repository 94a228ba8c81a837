//! Cuts comparisons into units of work, and adds their results up again.

use std::ops::Range;

use crate::pairing::Operand;
use crate::quant::Window;
use crate::request::DiffDepth;
use crate::tensor::{TensorView, files_of};
use crate::values::{CompareUnit, Comparison, ExpectedDelta, LevelRule, unit_windows};

/// A sample is this many stretches of this many values, spread through each tensor.
const SAMPLES: usize = 4;
const SAMPLE_ELEMENTS: u64 = 1 << 14;

/// Of remote tensors with fewer bytes than this, a sample takes the first few hundred, and then every eighth run.
const SMALL_BYTES: u64 = 2 << 20;
const SMALL_SAMPLED: usize = 256;
const RUN: usize = 32;
const RUNS_APART: usize = 8;

/// If any part of a tensor differs, the sums of all its parts are needed. So only a whole tensor can be
/// compared as bytes, and one with more values than this is better shared out.
const MOST_UNDIVIDED: u64 = 1 << 28;

/// The positions of the units that make up one comparison, or why there are none.
pub type UnitRange = Result<Range<usize>, String>;

pub struct Planner {
    pub depth: DiffDepth,
    pub units: Vec<CompareUnit>,
    /// The small remote tensors that a sample has come across.
    small_remote: usize,
}

impl Planner {
    pub fn new(depth: DiffDepth) -> Self {
        Self { depth, units: Vec::new(), small_remote: 0 }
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

    /// The same where nothing more is asked of equal values, so that equal bytes need no decoding.
    pub fn compare_unless_equal(&mut self, base: &Operand, other: &Operand) -> UnitRange {
        let first = self.units.len();
        let units = self.compare(base, other)?;
        let Some(CompareUnit { base: Some(base), other, .. }) = self.units.get(first) else { return Ok(units) };
        let are_alike = base.decodes_like(other);
        let whole = other.whole();
        if self.depth != DiffDepth::Full || !are_alike || whole.elements() > MOST_UNDIVIDED {
            return Ok(units);
        }
        self.units.truncate(first + 1);
        (self.units[first].window, self.units[first].may_compare_bytes) = (whole, true);
        Ok(first..first + 1)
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
        let depth = self.depth;
        let windows: Vec<Window> = match depth {
            DiffDepth::Headers => Vec::new(),
            DiffDepth::Full => unit_windows(&Vec::from_iter(base.into_iter().chain([other])), window),
            DiffDepth::Sample if self.passes_over(base, other, window) => Vec::new(),
            DiffDepth::Sample => {
                let spacing = window.split(SAMPLE_ELEMENTS).count().div_ceil(SAMPLES).max(1);
                window.split(SAMPLE_ELEMENTS).step_by(spacing).collect()
            }
        };
        let unit = |window| CompareUnit {
            base: base.cloned(),
            other: other.clone(),
            window,
            delta: delta.cloned().map(Box::new),
            rule: None,
            may_compare_bytes: false,
        };
        let first = self.units.len();
        self.units.extend(windows.into_iter().map(unit));
        first..self.units.len()
    }

    /// Has these planned `units` also hold each value against its level.
    pub fn hold_to_levels(&mut self, units: Range<usize>, rule: &LevelRule) {
        for unit in &mut self.units[units] {
            unit.rule = Some(rule.clone().into());
        }
    }

    /// Whether a sample leaves out these values. To touch every one of many small tensors over a network
    /// costs as much as to read them all, so after the first, only some runs of neighbours are sampled.
    fn passes_over(&mut self, base: Option<&TensorView>, other: &TensorView, window: &Window) -> bool {
        let is_remote = files_of(base.into_iter().chain([other])).into_iter().any(|file| !file.is_local());
        if !is_remote || other.bytes_in(window) > SMALL_BYTES {
            return false;
        }
        self.small_remote += 1;
        self.small_remote > SMALL_SAMPLED && !(self.small_remote / RUN).is_multiple_of(RUNS_APART)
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

/// What the units of one comparison came to. Most have one unit, whose outcome need not be copied.
pub enum Total<'a> {
    One(&'a Comparison),
    Sum(Box<Comparison>),
}

impl Total<'_> {
    pub fn get(&self) -> &Comparison {
        match self {
            Self::One(only) => only,
            Self::Sum(sum) => sum,
        }
    }
}

impl<'a> Results<'a> {
    /// The same as [`Results::total`], for a row to keep.
    pub fn kept_total(&self, units: &UnitRange) -> Result<Total<'a>, String> {
        match self.outcomes.get(units.clone()?) {
            Some([Ok(only)]) => Ok(Total::One(only)),
            _ => Ok(Total::Sum(self.total(units)?.into())),
        }
    }

    /// What the units of one comparison came to.
    pub fn total(&self, units: &UnitRange) -> Result<Comparison, String> {
        let mut total = Comparison::default();
        for outcome in self.outcomes.get(units.clone()?).ok_or("it has no result")? {
            total.merge(outcome.as_ref()?);
        }
        Ok(total)
    }
}
