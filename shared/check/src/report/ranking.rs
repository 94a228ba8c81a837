//! The tensors of a scan or comparison, the worst first.

use super::{Change, Compared, Report, Rows, Scanned};
use crate::human::natural_order;
use crate::request::Kind;
use crate::table::Tone;

/// A name that `--sort` takes, and the measure that it puts first where it is largest.
type Measure<T> = (&'static str, fn(&T) -> Option<f64>);

const SCAN_MEASURES: [Measure<Scanned>; 6] = [
    ("min", |tensor| tensor.min.map(|min| -min)),
    ("max", |tensor| tensor.max),
    ("mean", |tensor| tensor.mean.map(f64::abs)),
    ("std", |tensor| tensor.std),
    ("nan", |tensor| tensor.nan.map(|count| count as f64)),
    ("inf", |tensor| tensor.inf.map(|count| count as f64)),
];

const DIFF_MEASURES: [Measure<Compared>; 4] = [
    ("changed", |tensor| Some(tensor.metrics?.changed_share)),
    ("largest", |tensor| tensor.metrics?.max_abs),
    ("relative-l2", |tensor| tensor.metrics?.relative_l2),
    ("cosine", |tensor| tensor.metrics?.cosine.map(|cosine| -cosine)),
];

/// The orders that a report of this `kind` can be put in. The first is the usual one.
pub fn sort_keys(kind: Kind) -> Vec<&'static str> {
    let measures = match kind {
        Kind::Check | Kind::Scan => SCAN_MEASURES.map(|(name, _)| name).to_vec(),
        _ if kind.is_comparison() => DIFF_MEASURES.map(|(name, _)| name).to_vec(),
        _ => return Vec::new(),
    };
    ["worst", "name"].into_iter().chain(measures).collect()
}

/// A row of a report on tensors.
trait Ranked {
    fn name(&self) -> &str;

    /// How grave its result is, and then how large its trouble.
    fn badness(&self) -> (Tone, f64);
}

impl Ranked for Scanned {
    fn name(&self) -> &str {
        &self.name
    }

    fn badness(&self) -> (Tone, f64) {
        let tone = self.verdict().tone();
        let non_finite = self.nan.unwrap_or(0).saturating_add(self.inf.unwrap_or(0));
        let largest = self.min.unwrap_or(0.0).abs().max(self.max.unwrap_or(0.0).abs());
        (tone, if tone == Tone::Bad { non_finite as f64 } else { largest })
    }
}

impl Ranked for Compared {
    fn name(&self) -> &str {
        &self.name
    }

    fn badness(&self) -> (Tone, f64) {
        let error = match self.change {
            Change::Identical | Change::NotChecked => 0.0,
            // Without a measure it is lost, new, reshaped or no longer finite, which no error exceeds.
            _ => self.metrics.and_then(|metrics| metrics.relative_l2).unwrap_or(f64::INFINITY),
        };
        // A change that is as it should be is still more telling than none.
        (self.tone.max(Tone::Neutral), error)
    }
}

fn ranked<T: Ranked>(tensors: &[T], measures: &[Measure<T>], key: &str) -> Vec<usize> {
    let mut rows: Vec<usize> = (0..tensors.len()).collect();
    if key == "name" {
        rows.sort_by(|&a, &b| natural_order(tensors[a].name(), tensors[b].name()));
    } else if let Some((_, measure)) = measures.iter().find(|(name, _)| *name == key) {
        let amount = |row: usize| measure(&tensors[row]).unwrap_or(f64::NEG_INFINITY);
        rows.sort_by(|&a, &b| amount(b).total_cmp(&amount(a)));
    } else {
        let badness: Vec<(Tone, f64)> = tensors.iter().map(T::badness).collect();
        rows.sort_by(|&a, &b| badness[b].0.cmp(&badness[a].0).then(badness[b].1.total_cmp(&badness[a].1)));
    }
    rows
}

impl Report {
    /// The rows of its [`Report::table`], in the order that one of its [`sort_keys`] names.
    pub fn ranked_rows(&self, key: &str) -> Vec<usize> {
        match self.details.rows() {
            Rows::Files(_) | Rows::Digests(_) => (0..self.row_count()).collect(),
            Rows::Scanned(details) => ranked(&details.tensors, &SCAN_MEASURES, key),
            Rows::Compared(details) => ranked(&details.tensors, &DIFF_MEASURES, key),
        }
    }

    /// At most `count` rows, the worst first. A tensor that is as it was is never among the worst.
    pub fn worst_rows(&self, count: usize) -> Vec<usize> {
        let is_telling = |&row: &usize| match self.details.rows() {
            Rows::Files(_) | Rows::Digests(_) => false,
            Rows::Scanned(_) => true,
            Rows::Compared(details) => details.tensors[row].badness() > (Tone::Neutral, 0.0),
        };
        self.ranked_rows("worst").into_iter().filter(is_telling).take(count).collect()
    }
}
