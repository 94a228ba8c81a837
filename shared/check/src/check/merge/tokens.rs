//! Trainable tokens: rows of an embedding or a head that the adapter replaces.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::human;
use crate::model::TensorRef;
use crate::tensor::{Step, TensorView};

/// The trained rows of one weight.
#[derive(Clone, Default)]
pub struct TrainedRows<'a> {
    /// By their row in the weight: the adapter's tensor that holds each, and its row in that.
    rows: BTreeMap<u64, (TensorRef<'a>, u64)>,
    /// The vocabulary grew for the tokens, and the adapter was saved without the grown weight.
    pub has_grown: bool,
}

/// Where a run of rows comes from.
enum Origin<'a> {
    Start,
    /// This tensor of the adapter, from this row on.
    Adapter(TensorRef<'a>, u64),
    /// They were added and not trained, so no file says what they should be.
    Unknown,
}

impl<'a> TrainedRows<'a> {
    /// `tensor` has a row for each of `rows`.
    pub fn new(tensor: TensorRef<'a>, rows: &[u64]) -> Result<Self, String> {
        if !matches!(tensor.shape[..], [count, _] if count == rows.len() as u64) {
            return Err("the adapter's trained rows do not fit the tokens in its config".to_owned());
        }
        Ok(Self { rows: rows.iter().zip(0..).map(|(&row, own)| (row, (tensor, own))).collect(), has_grown: false })
    }

    /// Adds those of a weight that is tied to this one, and is merged after it.
    pub fn extend(&mut self, later: Self) {
        self.rows.extend(later.rows);
    }

    /// The least number of rows that the weight needs.
    pub fn end(&self) -> u64 {
        self.rows.keys().next_back().map_or(0, |last| last.saturating_add(1))
    }

    /// How many of `rows` are not trained.
    pub fn untrained_among(&self, rows: Range<u64>) -> u64 {
        rows.end - rows.start - self.rows.range(rows).count() as u64
    }

    /// What `merged` should be: `start` with the trained rows put in. Rows that neither has are taken as they are.
    pub fn put_into(&self, start: &TensorView, merged: &TensorView) -> Result<TensorView, String> {
        let (&[known, width], &[height, _]) = (start.shape(), merged.shape()) else {
            return Err("it has trained tokens, but is no matrix".to_owned());
        };
        if self.end() > height {
            return Err("it has no row for some of the trained tokens".to_owned());
        }
        let mut parts = Vec::new();
        for (rows, origin) in self.runs(known, height) {
            let (view, first) = match origin {
                Origin::Start => (start.clone(), rows.start),
                Origin::Unknown => (merged.clone(), rows.start),
                Origin::Adapter(tensor, first) if tensor.shape[1] == width => (tensor.view()?, first),
                Origin::Adapter(tensor, _) => {
                    return Err(format!("the adapter's rows {} do not fit its shape", human::shape(&tensor.shape)));
                }
            };
            let part = view.apply(&Step::slice(0, first..first + rows.end - rows.start));
            parts.push((vec![rows.start, 0], part.map_err(|error| error.to_string())?));
        }
        TensorView::assemble(merged.shape(), &parts).map_err(|error| error.to_string())
    }

    /// Cuts `height` rows, of which the start has the first `known`, into as few runs as may be.
    fn runs(&self, known: u64, height: u64) -> Vec<(Range<u64>, Origin<'a>)> {
        let untrained = |gap: Range<u64>| {
            let split = known.clamp(gap.start, gap.end);
            [(gap.start..split, Origin::Start), (split..gap.end, Origin::Unknown)]
        };
        let (mut runs, mut next) = (Vec::new(), 0);
        for (&row, &(tensor, own)) in &self.rows {
            match runs.last_mut() {
                Some((Range { start, end }, Origin::Adapter(earlier, first)))
                    if *end == row && earlier.id == tensor.id && *first + (row - *start) == own =>
                {
                    *end += 1;
                }
                _ => {
                    runs.extend(untrained(next..row));
                    runs.push((row..row + 1, Origin::Adapter(tensor, own)));
                }
            }
            next = row + 1;
        }
        runs.extend(untrained(next..height));
        runs.retain(|(rows, _)| !rows.is_empty());
        runs
    }
}
