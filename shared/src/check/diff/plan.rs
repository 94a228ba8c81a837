//! The comparisons that a pairing calls for, and what they come to for each weight.

use std::ops::Range;

use super::pairing::{Pair, Pairing, Side};
use super::sides::Sides;
use crate::check::{Change, Compared, Counts, DiffReport, Extent, Form};
use crate::finding::{self, Code, Finding, Status};
use crate::human;
use crate::quant::{Axis, Field, Recipe, Values, Weight, Window};
use crate::table::Tone;
use crate::values::{Compare, Delta, Difference, UNIT_ELEMENTS};

/// A sample is this many stretches of this many values, spread through each tensor.
const SAMPLES: u64 = 4;
const SAMPLE_ELEMENTS: u64 = 1 << 14;

/// The units that compare two weights, or why there are none.
pub type Share = Result<Range<usize>, String>;

pub struct Plan<'a> {
    pub sides: &'a Sides,
    pub pairing: Pairing<'a>,
    pub extent: Extent,
    pub units: Vec<Compare>,
    /// Whether any stack of experts shows that the two sides order their axes differently.
    swaps_experts: bool,
}

fn are_swapped(base: &Weight, other: &Weight) -> bool {
    matches!((&base.shape[..], &other.shape[..]), ([e, a, b], [f, c, d]) if (e, a, b) == (f, d, c))
        && base.name.contains("exp")
}

/// A stack of plain matrices, with each transposed.
fn swapped(recipe: &Recipe, shape: &[u64]) -> Option<Recipe> {
    let (&[slices, rows, columns], bits) = (shape, recipe.layout.bits) else { return None };
    let period = u32::try_from(columns).ok().filter(|&columns| columns < 1 << 20 && recipe.scaling.is_none())?;
    let mut recipe = Recipe { size: [slices * columns, rows], ..recipe.clone() };
    recipe.layout.rows =
        Axis::repeating(rows * columns * u64::from(bits), period, |column| Field::new(column * u32::from(bits), bits));
    recipe.layout.columns = Axis::every(columns * u64::from(bits));
    Some(recipe)
}

impl<'a> Plan<'a> {
    pub fn new(sides: &'a Sides, extent: Extent) -> Self {
        let pairing =
            Pairing::new(&sides.base.weights, &sides.other.weights, sides.tied.map(|tied| tied != Some(false)));
        let is_evidence = |pair: &Pair| match pair {
            Pair::Both(base, other) => base.shape != other.shape && are_swapped(base, other),
            _ => false,
        };
        Self { sides, swaps_experts: pairing.pairs.iter().any(is_evidence), pairing, extent, units: Vec::new() }
    }

    fn is_swapped(&self, base: &Weight, other: &Weight) -> bool {
        self.swaps_experts && are_swapped(base, other)
    }

    /// Plans `window` of two matrices.
    pub fn add(&mut self, base: &Recipe, other: &Recipe, window: Window, delta: Option<&Delta>) -> Range<usize> {
        let start = self.units.len();
        let windows: Vec<Window> = match self.extent {
            Extent::Headers => Vec::new(),
            Extent::Full => window.split(UNIT_ELEMENTS).collect(),
            Extent::Sample => {
                let count = window.split(SAMPLE_ELEMENTS).count();
                window.split(SAMPLE_ELEMENTS).step_by(count.div_ceil(SAMPLES as usize).max(1)).collect()
            }
        };
        self.units.extend(windows.into_iter().map(|window| Compare {
            base: base.clone(),
            other: other.clone(),
            window,
            delta: delta.cloned(),
        }));
        start..self.units.len()
    }

    /// Plans the whole of two weights.
    pub fn compare(&mut self, base: &Weight, other: &Weight) -> Share {
        let (a, b) = match (&base.values, &other.values) {
            (Values::Opaque(a, _), Values::Opaque(b, _))
                if (&base.format, &base.shape, a.bytes) == (&other.format, &other.shape, b.bytes) && a.bytes > 0 =>
            {
                (Recipe::of_bytes(a.clone()), Recipe::of_bytes(b.clone()))
            }
            _ => (base.recipe()?.clone(), other.recipe()?.clone()),
        };
        let (a, b) = match (self.is_swapped(base, other), swapped(&a, &base.shape), swapped(&b, &other.shape)) {
            (true, _, Some(b)) => (a, b),
            (true, Some(a), _) => (a, b),
            (true, ..) => return Err("one side stores each expert transposed, and both are quantized".to_owned()),
            (false, ..) if a.size == b.size => (a, b),
            (false, ..) => return Err("the shapes differ".to_owned()),
        };
        Ok(self.add(&a, &b, a.whole(), None))
    }

    /// Plans what a plain comparison of `pair` takes.
    pub fn compare_pair(&mut self, pair: &Pair) -> Share {
        match *pair {
            Pair::Both(base, other) if self.is_reshaped(base, other) => Ok(0..0),
            Pair::Both(base, other) | Pair::Tied { copy: base, twin: other, .. } => self.compare(base, other),
            Pair::Only(..) | Pair::Unsure(..) => Ok(0..0),
        }
    }

    fn is_reshaped(&self, base: &Weight, other: &Weight) -> bool {
        let are_known = base.parameters.is_some() == other.parameters.is_some()
            && (base.parameters.is_some() || base.format == other.format);
        are_known && base.shape != other.shape && !self.is_swapped(base, other)
    }

    /// The row for `pair`, whose tone is still to be judged. `found` is what its units came to.
    pub fn row(&self, pair: &Pair, found: Result<Difference, String>) -> Compared {
        let one_sided = |side, weight| {
            if side == Side::Base { (Some(weight), None, Change::Removed) } else { (None, Some(weight), Change::Added) }
        };
        let by_values = || match (&found, self.extent) {
            (Err(why), _) => (Change::NotChecked, Some(why.clone())),
            (Ok(difference), _) if difference.non_finite > 0 => (
                Change::Changed,
                Some(format!("{} to or from NaN or infinity", human::count(difference.non_finite, "value"))),
            ),
            (Ok(difference), _) if difference.changed > 0 => (Change::Changed, None),
            (Ok(_), Extent::Full) => (Change::Identical, None),
            (Ok(_), Extent::Sample | Extent::Headers) => (Change::NotChecked, None),
        };
        let (base, other, change, remark) = match *pair {
            Pair::Both(base, other) if self.is_reshaped(base, other) => (
                Some(base),
                Some(other),
                Change::Changed,
                Some(format!("reshaped from {} to {}", human::shape(&base.shape), human::shape(&other.shape))),
            ),
            Pair::Both(base, other) => {
                let (change, remark) = by_values();
                let how = if base.recipe().is_err() {
                    Some("compared as bytes")
                } else {
                    self.is_swapped(base, other).then_some("each expert is transposed")
                };
                (Some(base), Some(other), change, remark.or(how.map(str::to_owned)))
            }
            Pair::Only(side, weight) => {
                let (base, other, change) = one_sided(side, weight);
                (base, other, change, None)
            }
            Pair::Unsure(side, weight, why) => {
                let (base, other, _) = one_sided(side, weight);
                (base, other, Change::NotChecked, Some(why.to_owned()))
            }
            Pair::Tied { side, copy, twin } => match (one_sided(side, copy), by_values()) {
                ((base, other, change), (Change::Changed, _)) => (base, other, change, None),
                ((base, other, _), (Change::Identical, _)) => {
                    (base, other, Change::Identical, Some(format!("tied to {}, and saved once", twin.name)))
                }
                ((base, other, _), (change, why)) => {
                    (base, other, change, why.or(Some(format!("it may be tied to {}, and saved once", twin.name))))
                }
            },
        };
        let has_metrics = base.zip(other).is_some_and(|(base, _)| base.recipe().is_ok());
        let form = |weight: &Weight| Form {
            name: weight.name.clone(),
            format: weight.format.to_string(),
            shape: weight.shape.clone(),
            bytes: weight.bytes,
        };
        Compared {
            name: base.or(other).map(|weight| weight.name.clone()).unwrap_or_default(),
            change,
            tone: Tone::Neutral,
            base: base.map(form),
            other: other.map(form),
            metrics: found.as_ref().ok().filter(|difference| has_metrics && difference.elements > 0).map(Into::into),
            remark,
        }
    }

    /// Completes a report whose `tensors` and own `findings` are judged. `summary` is told the status.
    pub fn report(
        &self,
        tensors: Vec<Compared>,
        mut findings: Vec<Finding>,
        checked_at: String,
        summary: impl FnOnce(Status, Counts) -> String,
    ) -> DiffReport {
        let sizes = self.sides.sizes(&self.pairing.pairs);
        findings.extend(self.unchecked(&tensors));
        findings.extend(self.sides.findings());
        findings.extend(self.pairing.renames.iter().map(|(old, new, count)| {
            Finding::note(
                Code::Renamed,
                format!(
                    "the prefix {old:?} became {new:?} in {}, which are still compared",
                    human::count(*count, "name")
                ),
            )
        }));
        let tied = self
            .pairing
            .pairs
            .iter()
            .zip(&tensors)
            .filter(|(pair, tensor)| matches!(pair, Pair::Tied { .. }) && tensor.change == Change::Identical);
        findings.extend(tied.map(|(_, tensor)| {
            Finding::note(Code::Tied, tensor.remark.clone().unwrap_or_default()).about_tensor(&tensor.name)
        }));
        findings.extend(self.pairing.left_out.iter().map(|model| {
            Finding::note(Code::NotChecked, "only one side has this further copy of its model, so it is left out")
                .about(model)
        }));
        findings.extend(sizes.as_ref().and_then(|sizes| sizes.finding()));
        findings.sort_by_key(|finding| finding.severity);
        let (status, counts) = (Status::of(&findings), Counts::of(&tensors));
        DiffReport {
            status,
            summary: summary(status, counts),
            findings,
            base: self.sides.base.subject.name.clone(),
            other: self.sides.other.subject.name.clone(),
            adapter: None,
            depth: self.extent,
            checked_at,
            version: crate::VERSION.to_owned(),
            counts,
            sizes,
            tensors,
        }
    }

    fn unchecked(&self, tensors: &[Compared]) -> Vec<Finding> {
        let doubtful =
            tensors.iter().filter(|tensor| tensor.tone == Tone::Doubtful && tensor.change == Change::NotChecked);
        let explained = doubtful
            .filter_map(|tensor| Some(Finding::not_checked(tensor.remark.as_ref()?).about_tensor(&tensor.name)));
        let mut findings = finding::fold_tensors(explained.collect());
        findings.extend(match self.extent {
            _ if tensors.is_empty() => Some(Finding::not_checked("neither side has tensors to compare")),
            Extent::Headers => Some(Finding::not_checked("only headers were read, so no values are compared")),
            Extent::Sample => {
                Some(Finding::not_checked("values were only sampled, which can prove a difference but never identity"))
            }
            Extent::Full => None,
        });
        findings
    }
}

/// What the units of `share` came to.
pub fn total(share: &Share, results: &[Result<Difference, String>]) -> Result<Difference, String> {
    results[share.clone()?].iter().try_fold(Difference::default(), |mut total, part| {
        total.merge(part.as_ref()?);
        Ok(total)
    })
}
