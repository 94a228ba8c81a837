//! A corner of a weight, held in memory, and the ways in which two such corners can be related.
//!
//! Each test gives the relative error that is left once its explanation is applied.

use crate::quant::{Fetcher, Window};
use crate::source::SourceError;
use crate::tensor::TensorView;
use crate::values::Channels;

pub struct Sample {
    values: Vec<f32>,
    width: usize,
}

fn dot(a: &[f32], b: &[f32]) -> f64 {
    a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
}

/// The norm of `actual` less `expected`, over that of `expected`.
fn relative_error(expected: impl Iterator<Item = f64>, actual: &[f32]) -> f64 {
    let (mut gap, mut size) = (0.0, 0.0);
    for (expected, &actual) in expected.zip(actual) {
        gap += (expected - f64::from(actual)).powi(2);
        size += expected * expected;
    }
    // Zeros are equal to any zeros, which explains nothing.
    if size > 0.0 { (gap / size).sqrt() } else { f64::INFINITY }
}

fn distance(expected: &[f32], actual: &[f32]) -> f64 {
    relative_error(expected.iter().map(|&value| value.into()), actual)
}

impl Sample {
    /// At most `rows` by `columns` of the top left corner.
    pub async fn read(
        fetcher: &mut Fetcher<'_>,
        view: &TensorView,
        [rows, columns]: [u64; 2],
    ) -> Result<Self, SourceError> {
        let whole = view.whole();
        let window = Window::whole([whole.height().min(rows), whole.width().min(columns)]);
        Ok(Self { values: view.read(fetcher, &window).await?, width: window.width().max(1) as usize })
    }

    fn rows(&self) -> std::slice::Chunks<'_, f32> {
        self.values.chunks(self.width)
    }

    pub fn is_constant(&self) -> bool {
        self.values.iter().all(|&value| value == self.values[0])
    }

    pub fn error_of(&self, actual: &Self) -> f64 {
        distance(&self.values, &actual.values)
    }

    /// The factor that best turns this into `actual`, and the error that is left.
    pub fn gain_to(&self, actual: &Self) -> (f64, f64) {
        let gain = dot(&self.values, &actual.values) / dot(&self.values, &self.values);
        (gain, relative_error(self.values.iter().map(|&value| f64::from(value) * gain), &actual.values))
    }

    /// The same for a constant that is added.
    pub fn offset_to(&self, actual: &Self) -> (f64, f64) {
        let gaps = self.values.iter().zip(&actual.values).map(|(&own, &actual)| f64::from(actual) - f64::from(own));
        let offset = gaps.sum::<f64>() / self.values.len() as f64;
        (offset, relative_error(self.values.iter().map(|&value| f64::from(value) + offset), &actual.values))
    }

    /// For each of the first `count` rows of `actual`, the row of this that it is, if one is within `tolerance`.
    pub fn find_rows(&self, actual: &Self, count: usize, tolerance: f64) -> Vec<Option<usize>> {
        let find = |(own_place, row): (usize, &[f32])| {
            // Of equal rows, the one in the same place is meant.
            let rank = |(place, candidate): (usize, &[f32])| (distance(candidate, row), place != own_place, place);
            let nearest = self.rows().enumerate().map(rank).min_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
            nearest.filter(|(error, ..)| *error <= tolerance).map(|(.., place)| place)
        };
        actual.rows().take(count).enumerate().map(find).collect()
    }

    pub fn transposed(&self) -> Self {
        let column = |column: usize| self.values.iter().skip(column).step_by(self.width).copied();
        Self { values: (0..self.width).flat_map(column).collect(), width: (self.values.len() / self.width).max(1) }
    }

    /// By how many places `actual` holds these values later, if it holds them all so within `tolerance`.
    pub fn shift_to(&self, actual: &Self, tolerance: f64) -> Option<isize> {
        /// Enough values that no others match them by chance.
        const PROBE: usize = 32;
        let middle = actual.values.len() / 2;
        let probe = actual.values.get(middle..middle + PROBE)?;
        let is_near = |(_, own): &(usize, &[f32])| distance(own, probe) <= tolerance;
        let mut shifts =
            self.values.windows(PROBE).enumerate().filter(is_near).map(|(at, _)| middle as isize - at as isize);
        shifts.find(|&shift| {
            let (skipped_own, skipped_actual) = ((-shift).max(0) as usize, shift.max(0) as usize);
            let (own, actual) = (&self.values[skipped_own..], &actual.values[skipped_actual..]);
            // Where the shift runs on into the next tensor, the two have only part of their values in common.
            shift != 0 && distance(own, actual) <= tolerance
        })
    }

    /// The factors that `actual`, a norm, has given up to the weights that read its output. A norm that is stored
    /// less one has an `offset` of one.
    pub fn factors_given_up(&self, actual: &Self, offset: f32) -> Vec<f32> {
        self.values.iter().zip(&actual.values).map(|(own, actual)| (own + offset) / (actual + offset)).collect()
    }

    /// Whether `actual` is this with each column multiplied by its one of `factors`, and then perhaps quantized with
    /// an error of up to `tolerance`.
    pub fn has_taken_factors(&self, actual: &Self, factors: &[f32], tolerance: f64) -> bool {
        // A channel that the norm switches off has no factor.
        let factor = |n: usize| factors.get(n % self.width).copied().filter(|factor| factor.is_finite()).unwrap_or(1.0);
        let expected: Vec<f32> = self.values.iter().enumerate().map(|(n, own)| own * factor(n)).collect();
        let change =
            |values: &[f32]| -> Vec<f32> { values.iter().zip(&self.values).map(|(new, own)| new - own).collect() };
        let (expected_change, actual_change) = (change(&expected), change(&actual.values));
        // Mild factors hide within the tolerance, so it also counts how much of the expected change is there.
        let strength = dot(&expected_change, &actual_change) / dot(&expected_change, &expected_change);
        // AWQ also clips its weights, and a merge adds its delta.
        let allowed = tolerance.max(0.5 * self.error_of(actual));
        (0.7..1.3).contains(&strength) && distance(&expected, &actual.values) <= allowed
    }

    pub fn is_all(&self, value: f32) -> bool {
        self.values.iter().all(|&own| own == value)
    }

    /// Whether both hold the same values, in whatever order.
    pub fn is_shuffle_of(&self, actual: &Self, tolerance: f64) -> bool {
        let [own, actual] = [self, actual].map(|sample| {
            let mut values = sample.values.clone();
            values.sort_unstable_by(f32::total_cmp);
            values
        });
        distance(&own, &actual) <= tolerance
    }

    /// The share of values that keep their sign.
    pub fn sign_agreement(&self, actual: &Self) -> f64 {
        let agreeing = self.values.iter().zip(&actual.values).filter(|(own, actual)| *own * *actual >= 0.0).count();
        agreeing as f64 / self.values.len() as f64
    }

    /// The error that is left once each of these `channels`, in turn, has the factor that suits it best.
    pub fn error_after_factors(&self, actual: &Self, channels: &[Channels]) -> f64 {
        let mut fitted: Vec<f64> = self.values.iter().map(|&value| value.into()).collect();
        for &channels in channels {
            let channel_of = |n: usize| if channels == Channels::Rows { n / self.width } else { n % self.width };
            let count = channel_of(fitted.len().saturating_sub(1)) + 1;
            let (mut products, mut squares) = (vec![0.0; count], vec![0.0; count]);
            for (n, (own, &actual)) in fitted.iter().zip(&actual.values).enumerate() {
                products[channel_of(n)] += own * f64::from(actual);
                squares[channel_of(n)] += own * own;
            }
            for (n, own) in fitted.iter_mut().enumerate() {
                *own *= (products[channel_of(n)] / squares[channel_of(n)]).max(0.0);
            }
        }
        relative_error(fitted.into_iter(), &actual.values)
    }

    /// How far the products of every two rows have changed. A rotation of the columns keeps them.
    pub fn error_of_angles(&self, actual: &Self) -> f64 {
        let products = |sample: &Self| {
            let rows: Vec<&[f32]> = sample.rows().collect();
            let with_earlier =
                |n: usize| rows[..n].iter().map(|earlier| dot(earlier, rows[n]) as f32).collect::<Vec<_>>();
            (0..rows.len()).flat_map(with_earlier).collect::<Vec<f32>>()
        };
        distance(&products(self), &products(actual))
    }
}
