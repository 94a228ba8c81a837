//! Why a weight differs from its source, and whether that may be meant.

mod diagnosis;
pub mod intent;
mod sample;
mod tolerance;

use foldhash::{HashMap, HashSet};

pub use self::diagnosis::Diagnosis;
use self::diagnosis::{Diagnoser, Mismatch};
pub use self::tolerance::{Tolerance, earlier_rounding, of_working_copy};
use super::compare::{Row, Standing};
use crate::human;
use crate::ids::{Side, TensorId};
use crate::pairing::{Match, Pair};
use crate::quant::Fetcher;
use crate::report::Cause;
use crate::source::Source;

/// Wrong weights whose samples are read. Past this many, the fault is of the whole conversion.
const MOST_DIAGNOSED: usize = 2000;

/// The matches of a comparison.
pub struct Matches<'m, 'a> {
    all: Vec<&'m Match<'a>>,
    /// The first one for each two weights, by their ids.
    by_weights: HashMap<(TensorId, TensorId), &'m Match<'a>>,
}

impl<'m, 'a> Matches<'m, 'a> {
    pub fn of(pairs: impl Iterator<Item = &'m Pair<'a>>) -> Self {
        let all: Vec<&Match> = pairs.flat_map(Pair::matches).collect();
        let by_weights = all.iter().rev().map(|&both| ((both.base.tensor.id, both.other.tensor.id), both)).collect();
        Self { all, by_weights }
    }

    /// `None` unless `row` compares two weights.
    pub fn behind(&self, row: &Row) -> Option<&'m Match<'a>> {
        self.by_weights.get(&(row.tensor_of(Side::Base)?.id, row.tensor_of(Side::Other)?.id)).copied()
    }
}

impl<'a> Row<'a> {
    pub fn deviation(&self, cause: Cause) -> intent::Deviation<'a> {
        intent::Deviation { tensor: self.tensor_of(Side::Base).unwrap_or(self.tensor), cause }
    }
}

/// The diagnosis of each row that is a fault, with its position. Those that are `evident` need no samples.
pub async fn diagnose<'a>(
    source: &dyn Source,
    rows: &[Row<'a>],
    matches: &Matches<'_, 'a>,
    evident: impl Fn(usize) -> Option<Diagnosis>,
) -> Vec<(usize, Diagnosis)> {
    let faults = || rows.iter().enumerate().filter(|(_, row)| row.standing == Standing::Fault);
    // Two weights that changed places are both wrong.
    let wrong: HashSet<TensorId> = faults().filter_map(|(_, row)| Some(row.tensor_of(Side::Base)?.id)).collect();
    let mut candidates = matches.all.clone();
    candidates.sort_by_key(|both| !wrong.contains(&both.base.tensor.id));
    let mut diagnoser = Diagnoser::new(Fetcher::new(source), candidates);

    let mut diagnoses = Vec::new();
    for (position, row) in faults() {
        let diagnosis = match (matches.behind(row), row.found()) {
            (None, _) => Diagnosis::new(
                Cause::Missing,
                "the conversion lacks it; it was never loaded, or its name was not mapped",
            ),
            (Some(both), None) => reshaped(both),
            (Some(both), Some(found)) => {
                let mismatch = Mismatch { both, found };
                let unexplained = |why: &str| {
                    Diagnosis::new(
                        Cause::Unexplained,
                        format!("it is further from its source than its format explains; {why}"),
                    )
                };
                match evident(position).or_else(|| Diagnoser::from_totals(&mismatch)) {
                    Some(diagnosis) => diagnosis,
                    None if diagnoses.len() >= MOST_DIAGNOSED => unexplained("too many are wrong to look into each"),
                    None => diagnoser.diagnose(&mismatch).await.unwrap_or_else(|error| unexplained(&error.message)),
                }
            }
        };
        diagnoses.push((position, diagnosis));
    }
    diagnoses
}

fn reshaped(both: &Match) -> Diagnosis {
    let (expected, actual) = (both.base.shape(), both.other.shape());
    let is_reversed = expected.iter().rev().eq(&actual);
    let words = format!("its shape is {}, where {} is expected", human::shape(&actual), human::shape(&expected));
    Diagnosis::new(if is_reversed { Cause::Transposed } else { Cause::Reshaped }, words)
}
