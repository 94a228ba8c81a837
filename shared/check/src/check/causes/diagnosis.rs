//! Finds out why a weight is wrong, from small samples of it. Only wrong weights pay for this.

use foldhash::HashMap;

use super::sample::Sample;
use super::tolerance::Tolerance;
use crate::human;
use crate::ids::TensorId;
use crate::name::Module;
use crate::pairing::Match;
use crate::quant::Fetcher;
use crate::report::Cause;
use crate::source::SourceError;
use crate::tensor::{Step, TensorView};
use crate::values::{Channels, Comparison};

/// The rows and columns of the samples that tell how values relate, that are searched for a moved
/// row, and that tell whether a weight is another one.
pub(super) const CORNER: [u64; 2] = [64, 256];
const ROWS_SEARCHED: [u64; 2] = [1024, 256];
const FINGERPRINT: [u64; 2] = [4, 256];
pub(super) const WHOLE_ROWS: [u64; 2] = [16, 1 << 16];

/// How many rows are looked for, and how many other weights are tried.
const ROWS_SOUGHT: usize = 16;
const MOST_CANDIDATES: usize = 256;

/// Values count as moved only within this error, since a few of them may be near others by chance.
const LARGEST_ERROR_OF_MOVED: f64 = 0.25;

/// Factors for rows and for columns are fitted in turn, so many times.
const ROUNDS_OF_FITTING: usize = 4;

/// An explanation must leave no more than this, even for the coarsest format.
const LARGEST_RESIDUAL: f64 = 0.7;

pub struct Diagnosis {
    pub cause: Cause,
    /// The cause in words that lead to its fix.
    pub words: String,
}

impl Diagnosis {
    pub fn new(cause: Cause, words: impl Into<String>) -> Self {
        Self { cause, words: words.into() }
    }
}

/// A wrong weight, with what its comparison found.
pub struct Mismatch<'m, 'a> {
    pub both: &'m Match<'a>,
    pub found: &'m Comparison,
}

pub struct Diagnoser<'m, 'a, 's> {
    fetcher: Fetcher<'s>,
    /// The matches whose source values a wrong weight may hold, the likeliest first.
    candidates: Vec<&'m Match<'a>>,
    fingerprints: HashMap<usize, Sample>,
}

/// Both sides of a wrong weight, and the error that an explanation may leave.
struct Views {
    source: TensorView,
    converted: TensorView,
    tolerance: f64,
}

impl<'m, 'a, 's> Diagnoser<'m, 'a, 's> {
    pub fn new(fetcher: Fetcher<'s>, candidates: Vec<&'m Match<'a>>) -> Self {
        Self { fetcher, candidates, fingerprints: HashMap::default() }
    }

    /// What the sums over the whole weight show without any further read.
    pub fn from_totals(Mismatch { both, found }: &Mismatch) -> Option<Diagnosis> {
        let (difference, tolerance) = (&found.difference, Tolerance::of(both));
        if difference.non_finite > 0 {
            let values = human::count(difference.non_finite, "value");
            return Some(Diagnosis::new(
                Cause::NonFinite,
                format!("{values} changed to or from NaN or infinity; the new dtype may be too narrow for them"),
            ));
        }
        if difference.other_squares == 0.0 {
            return Some(Diagnosis::new(
                Cause::Zeroed,
                "all its values are zero; it was never loaded, or its scales are zero",
            ));
        }
        let wrong = tolerance.wrong_values(found).filter(|wrong| wrong * 10 < difference.elements)?;
        let (wrong, largest) = (human::count(wrong, "value"), human::real(difference.largest));
        Some(Diagnosis::new(
            Cause::Damaged,
            format!("it is right but for {wrong}, off by up to {largest}; write or copy it again"),
        ))
    }

    pub async fn diagnose(&mut self, mismatch: &Mismatch<'_, 'a>) -> Result<Diagnosis, SourceError> {
        let both = mismatch.both;
        let views = Views {
            source: both.base.view().map_err(SourceError::other)?,
            converted: both.other.view().map_err(SourceError::other)?,
            tolerance: Tolerance::of(both).relative_error().min(LARGEST_RESIDUAL),
        };
        let source = Sample::read(&mut self.fetcher, &views.source, CORNER).await?;
        let converted = Sample::read(&mut self.fetcher, &views.converted, CORNER).await?;
        if let Some(diagnosis) = shifted_or_scaled(&source, &converted, views.tolerance) {
            return Ok(diagnosis);
        }
        let error = mismatch.found.difference.relative_error().unwrap_or(f64::INFINITY);
        let (error, allowed) = (human::real(error), human::real(Tolerance::of(both).relative_error()));
        if source.error_of(&converted) <= views.tolerance {
            return Ok(Diagnosis::new(
                Cause::Damaged,
                "most of it is right, but some of its rows are not; write or copy it again",
            ));
        }
        if self.is_transposed(&views, &converted).await? {
            return Ok(Diagnosis::new(
                Cause::Transposed,
                "it is transposed: the converter did this once too often, or not at all",
            ));
        }
        if let Some(diagnosis) = self.permuted_rows(&views, both.base.tensor.role.module).await? {
            return Ok(diagnosis);
        }
        if let Some(name) = self.true_owner(&views, both.base.tensor.id).await? {
            return Ok(Diagnosis::new(
                Cause::Swapped,
                format!("it holds the values of {name}; the converter's names or order are mixed up"),
            ));
        }
        Ok(if has_scaled_channels(&views, &source, &converted) {
            Diagnosis::new(Cause::ChannelsScaled, "each of its channels was multiplied by a factor of its own")
        } else if mismatch.found.difference.cosine().is_some_and(|cosine| cosine > 0.7) && !converted.is_constant() {
            Diagnosis::new(
                Cause::Noisy,
                format!(
                    "its relative error is {error}, where its format explains {allowed}; it may have been quantized twice, or from other weights"
                ),
            )
        } else if let Some(diagnosis) = self.moved_or_rotated(&views).await? {
            diagnosis
        } else {
            Diagnosis::new(
                Cause::Unrelated,
                format!(
                    "it has nothing of its source (relative error {error}); it may be freshly initialised, or from another model"
                ),
            )
        })
    }

    async fn is_transposed(&mut self, views: &Views, converted: &Sample) -> Result<bool, SourceError> {
        let (shape, rank) = (views.source.shape(), views.source.shape().len());
        if rank < 2 || shape[rank - 1] != shape[rank - 2] {
            return Ok(false);
        }
        let Ok(transposed) = views.source.apply(&Step::Transpose(rank - 2, rank - 1)) else { return Ok(false) };
        Ok(Sample::read(&mut self.fetcher, &transposed, CORNER).await?.error_of(converted) <= views.tolerance)
    }

    async fn permuted_rows(&mut self, views: &Views, module: Module) -> Result<Option<Diagnosis>, SourceError> {
        let is_vector = views.source.shape().len() == 1;
        let size = if is_vector { WHOLE_ROWS } else { ROWS_SEARCHED };
        let source = Sample::read(&mut self.fetcher, &views.source, size).await?;
        let converted =
            Sample::read(&mut self.fetcher, &views.converted, if is_vector { size } else { CORNER }).await?;
        let is_permuted = if is_vector {
            // Values that are all near one another are near in any order, so the order must explain much.
            source.is_shuffle_of(&converted, views.tolerance.min(source.error_of(&converted) / 100.0))
        } else {
            let places = source.find_rows(&converted, ROWS_SOUGHT, views.tolerance);
            let has_moved = places.iter().enumerate().any(|(own, place)| place.is_some_and(|place| place != own));
            has_moved && places.iter().flatten().count() * 2 > places.len()
        };
        let words = if matches!(module, Module::Query | Module::Key) {
            "its rows are permuted, as is done for rotary embeddings: the converter did this twice, or not at all"
        } else {
            "its rows are in another order; the converter reshaped or split it wrongly"
        };
        Ok(is_permuted.then(|| Diagnosis::new(Cause::RowsPermuted, words)))
    }

    /// The name of the other source weight whose values the converted one holds.
    async fn true_owner(&mut self, views: &Views, own: TensorId) -> Result<Option<&'a str>, SourceError> {
        let converted = Sample::read(&mut self.fetcher, &views.converted, FINGERPRINT).await?;
        let is_candidate = |(_, other): &(usize, &&Match)| {
            (other.base.tensor.id != own || !other.base.steps.is_empty()) && other.base.shape() == views.source.shape()
        };
        for (position, other) in self.candidates.iter().enumerate().filter(is_candidate).take(MOST_CANDIDATES) {
            if !self.fingerprints.contains_key(&position) {
                let Ok(view) = other.base.view() else { continue };
                self.fingerprints.insert(position, Sample::read(&mut self.fetcher, &view, FINGERPRINT).await?);
            }
            if self.fingerprints[&position].error_of(&converted) <= views.tolerance {
                return Ok(Some(other.base.tensor.name()));
            }
        }
        Ok(None)
    }

    /// Moving values keeps the angles between rows nearly as a rotation does, so that is looked for first.
    async fn moved_or_rotated(&mut self, views: &Views) -> Result<Option<Diagnosis>, SourceError> {
        let source = Sample::read(&mut self.fetcher, &views.source, WHOLE_ROWS).await?;
        let converted = Sample::read(&mut self.fetcher, &views.converted, WHOLE_ROWS).await?;
        let tolerance = views.tolerance.min(LARGEST_ERROR_OF_MOVED);
        if let Some(shift) = source.shift_to(&converted, tolerance) {
            let places = human::count(shift.unsigned_abs(), "place");
            let direction = if shift > 0 { "late" } else { "early" };
            let words =
                format!("it holds its own values {places} too {direction}; a buffer was cut at the wrong offset");
            return Ok(Some(Diagnosis::new(Cause::Shifted, words)));
        }
        if views.source.whole().height() < WHOLE_ROWS[0] {
            return Ok(None);
        }
        let places = source.transposed().find_rows(&converted.transposed(), ROWS_SOUGHT, tolerance);
        if places.iter().flatten().count() * 2 > places.len() {
            let words = "its columns are in another order; the converter reshaped or joined it wrongly";
            return Ok(Some(Diagnosis::new(Cause::ColumnsPermuted, words)));
        }
        let is_rotated = source.error_of_angles(&converted) < 0.5;
        Ok(is_rotated
            .then(|| Diagnosis::new(Cause::Rotated, "its columns are rotated, and nothing shows that this cancels")))
    }
}

/// A vector near one is both doubled and raised by one, so the better of the two fits is taken.
fn shifted_or_scaled(source: &Sample, converted: &Sample, tolerance: f64) -> Option<Diagnosis> {
    let ((offset, after_offset), (gain, after_gain)) = (source.offset_to(converted), source.gain_to(converted));
    let explains = |residual: f64| residual <= tolerance && residual < 0.8 * source.error_of(converted);
    if explains(after_offset) && after_offset <= after_gain {
        let hint = if (offset.abs() - 1.0).abs() < 0.01 {
            ": Gemma's norms gain 1 in GGUF, and the converter did this once too often, or not at all"
        } else {
            ""
        };
        return Some(Diagnosis::new(Cause::Offset, format!("{offset:+.2} was added to its values{hint}")));
    }
    let words =
        format!("its values are {gain:.2} times their source's; a scale was applied twice, left out or inverted");
    explains(after_gain).then(|| Diagnosis::new(Cause::Scaled, words))
}

fn has_scaled_channels(views: &Views, source: &Sample, converted: &Sample) -> bool {
    if views.source.whole().height() == 1 {
        // Any vector fits factors of its own, but positive ones keep its signs.
        return source.sign_agreement(converted) > 0.95 && !converted.is_constant();
    }
    // AWQ also clips its weights, and a merge adds its delta, which no factor explains.
    let in_turn = [Channels::Columns, Channels::Rows].repeat(ROUNDS_OF_FITTING);
    let (residual, error) = (source.error_after_factors(converted, &in_turn), source.error_of(converted));
    residual <= views.tolerance.max(0.02).max(0.25 * error.min(1.0)) && residual < 0.8 * error
}
