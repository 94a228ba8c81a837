//! How two tensors of one shape differ. Zero equals minus zero, and NaN equals NaN.

use multiversion::multiversion;
use serde::{Deserialize, Serialize};

use super::{Delta, Fit, LANES, bounded};
use crate::quant::{self, Fetcher, Levels, Recipe, Tile, Window};
use crate::source::SourceError;

/// Sums run over the pairs in which both values are finite, in `f64`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    pub elements: u64,
    pub changed: u64,
    /// Changed pairs with a NaN or an infinity.
    pub non_finite: u64,
    pub largest: f64,
    pub base_squares: f64,
    pub other_squares: f64,
    pub gap_squares: f64,
    /// Against what an adapter should give.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fit: Option<Fit>,
}

/// Work for a job: one window of two matrices of the same size.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compare {
    pub base: Recipe,
    pub other: Recipe,
    pub window: Window,
    pub delta: Option<Delta>,
}

impl Compare {
    /// Tells `advance` the bytes read, and stops when that returns `false`.
    pub async fn run(
        &self,
        fetcher: &mut Fetcher<'_>,
        mut advance: impl FnMut(u64) -> bool,
    ) -> Result<Difference, SourceError> {
        let recipes = [&self.base, &self.other];
        let mut difference = Difference::default();
        let mut fitting = match &self.delta {
            Some(delta) => Some(delta.prepare(fetcher, &self.window).await?),
            None => None,
        };
        for window in quant::tiles(&recipes, &self.window, quant::tile_elements(&recipes)) {
            let (base, other) =
                (fetcher.tile(&self.base, window.clone()).await?, fetcher.tile(&self.other, window.clone()).await?);
            difference.add_tiles(&base, &other);
            if let Some(fitting) = &mut fitting {
                fitting.add_tiles(&base, &other);
            }
            if !advance(self.base.bytes_in(&window) + self.other.bytes_in(&window)) {
                return Err(SourceError::other("it was cancelled"));
            }
        }
        Ok(Difference { fit: fitting.map(|fitting| fitting.fit), ..difference })
    }
}

impl Difference {
    pub fn merge(&mut self, other: &Self) {
        self.elements += other.elements;
        self.changed += other.changed;
        self.non_finite += other.non_finite;
        self.largest = bounded(self.largest.max(other.largest));
        self.base_squares = bounded(self.base_squares + other.base_squares);
        self.other_squares = bounded(self.other_squares + other.other_squares);
        self.gap_squares = bounded(self.gap_squares + other.gap_squares);
        if let Some(fit) = &other.fit {
            self.fit.get_or_insert_default().merge(fit);
        }
    }

    /// The norm of the difference over that of the base, unless only the base is all zero.
    pub fn relative_error(&self) -> Option<f64> {
        if self.gap_squares == 0.0 {
            Some(0.0)
        } else {
            Some((self.gap_squares / self.base_squares).sqrt()).filter(|error| error.is_finite())
        }
    }

    pub fn cosine(&self) -> Option<f64> {
        let norms = self.base_squares.sqrt() * self.other_squares.sqrt();
        let cosine = (self.base_squares + self.other_squares - self.gap_squares) / 2.0 / norms;
        if self.changed == 0 { Some(1.0) } else { cosine.is_finite().then(|| cosine.clamp(-1.0, 1.0)) }
    }

    fn add_tiles(&mut self, base: &Tile, other: &Tile) {
        let (mut before, mut after) = (Vec::new(), Vec::new());
        for rows in base.window.batches() {
            if base.recipe.exceeds_f32() || other.recipe.exceeds_f32() {
                self.add_exactly(base, other, rows);
                continue;
            }
            base.decode(rows.clone(), &mut before);
            other.decode(rows, &mut after);
            match of_finite(&before, &after) {
                Some(difference) => self.merge(&difference),
                None => before.iter().zip(&after).for_each(|(&a, &b)| self.add_pair(a.into(), b.into())),
            }
        }
    }

    fn add_exactly(&mut self, base: &Tile, other: &Tile, rows: std::ops::Range<u64>) {
        let (before, after) = (base.decode_exactly(rows.clone()), other.decode_exactly(rows.clone()));
        before.iter().zip(&after).for_each(|(&a, &b)| self.add_pair(a, b));
        // Even `f64` cannot tell all 64-bit integers apart.
        let is_long = |recipe: &Recipe| recipe.layout.bits == 64 && recipe.levels != Levels::F64;
        if is_long(base.recipe) && is_long(other.recipe) {
            let codes = rows.flat_map(|row| base.codes(row).zip(other.codes(row)));
            let hidden = codes.zip(before.iter().zip(&after)).filter(|((a, b), (x, y))| a != b && x == y).count();
            self.changed += hidden as u64;
        }
    }

    fn add_pair(&mut self, a: f64, b: f64) {
        let changed = u64::from(a != b && !(a.is_nan() && b.is_nan()));
        let counted = Self { elements: 1, changed, ..Self::default() };
        self.merge(&if a.is_finite() && b.is_finite() {
            Self {
                largest: (a - b).abs(),
                base_squares: a * a,
                other_squares: b * b,
                gap_squares: (a - b) * (a - b),
                ..counted
            }
        } else {
            Self { non_finite: changed, ..counted }
        });
    }
}

/// `None` if any value is not finite.
#[multiversion(targets("x86_64+avx2"))]
fn of_finite(before: &[f32], after: &[f32]) -> Option<Difference> {
    let [(before_whole, before_rest), (after_whole, after_rest)] = [before, after].map(<[f32]>::as_chunks::<LANES>);
    let pad = |rest: &[f32]| [std::array::from_fn::<f32, LANES, _>(|n| rest.get(n).copied().unwrap_or(0.0))];
    let (mut changed, mut largest) = ([0u32; LANES], [0f32; LANES]);
    let (mut base, mut other, mut gap) = ([0f64; LANES], [0f64; LANES], [0f64; LANES]);
    for (before, after) in [(before_whole, after_whole), (&pad(before_rest), &pad(after_rest))] {
        for (a, b) in before.iter().zip(after) {
            for n in 0..LANES {
                let size = (a[n] - b[n]).abs();
                changed[n] += u32::from(a[n] != b[n]);
                largest[n] = if size > largest[n] { size } else { largest[n] };
            }
        }
        for (a, b) in before.iter().zip(after) {
            for n in 0..LANES {
                let (a, b) = (f64::from(a[n]), f64::from(b[n]));
                base[n] += a * a;
                other[n] += b * b;
                gap[n] += (a - b) * (a - b);
            }
        }
    }
    let [base_squares, other_squares, gap_squares] = [base, other, gap].map(|lanes| lanes.iter().sum::<f64>());
    let largest = f64::from(largest.into_iter().fold(0.0, f32::max));
    let (elements, changed) = (before.len() as u64, changed.into_iter().map(u64::from).sum());
    let difference =
        Difference { elements, changed, largest, base_squares, other_squares, gap_squares, ..Difference::default() };
    (base_squares + other_squares + largest).is_finite().then_some(difference)
}
