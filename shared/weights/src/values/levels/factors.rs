//! The factors that AWQ and SmoothQuant move between weights, one for each channel.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use shardlens_kernels::with_vectors;

use crate::quant::{Fetcher, Window};
use crate::source::SourceError;
use crate::tensor::TensorView;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Channels {
    Rows,
    Columns,
}

impl Channels {
    pub(super) fn in_window(self, window: &Window) -> Range<u64> {
        if self == Self::Rows { window.rows.clone() } else { window.columns.clone() }
    }
}

/// For each channel, the factors by which its source may be multiplied so that all values lie in their cells.
/// A channel that no factor explains has its least above its most.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FactorRanges {
    first_channel: usize,
    least: Vec<f32>,
    most: Vec<f32>,
}

impl FactorRanges {
    /// Any positive factor is still possible for these `channels`. JSON has no infinity, so the bounds are finite.
    pub(super) fn open(channels: Range<u64>) -> Self {
        let count = (channels.end - channels.start) as usize;
        Self { first_channel: channels.start as usize, least: vec![0.0; count], most: vec![f32::MAX; count] }
    }

    /// The least and the most factor of each channel, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = [f32; 2]> {
        self.least.iter().zip(&self.most).map(|(&least, &most)| [least, most])
    }

    /// Takes in the `wanted` values of a `batch`, and the edges of their cells.
    pub(super) fn narrow(&mut self, channels: Channels, batch: &Window, wanted: &[f32], [lows, highs]: [&[f32]; 2]) {
        let width = batch.width() as usize;
        let first = channels.in_window(batch).start as usize - self.first_channel;
        let rows = wanted.chunks(width).zip(lows.chunks(width).zip(highs.chunks(width)));
        for (row, (wanted, (lows, highs))) in rows.enumerate() {
            let ranges =
                || wanted.iter().zip(lows).zip(highs).map(|((&value, &low), &high)| range_of(value, low, high));
            with_vectors(
                #[inline(always)]
                || match channels {
                    Channels::Rows => {
                        // The bits of positive floats are in the order of their values, and compare faster.
                        let (mut least, mut most) =
                            (self.least[first + row].to_bits(), self.most[first + row].to_bits());
                        for [own_least, own_most] in ranges() {
                            least = least.max(own_least.to_bits());
                            most = most.min(own_most.to_bits());
                        }
                        self.least[first + row] = f32::from_bits(least);
                        self.most[first + row] = f32::from_bits(most);
                    }
                    Channels::Columns => {
                        let columns = self.least[first..].iter_mut().zip(&mut self.most[first..]);
                        for ((least, most), [own_least, own_most]) in columns.zip(ranges()) {
                            *least = least.max(own_least);
                            *most = most.min(own_most);
                        }
                    }
                },
            );
        }
    }

    /// Units come in the order of their windows, so `other` never starts before this.
    pub(super) fn merge(&mut self, other: &Self) {
        if self.least.is_empty() {
            return self.clone_from(other);
        }
        let first = other.first_channel.saturating_sub(self.first_channel);
        let length = self.least.len().max(first + other.least.len());
        self.least.resize(length, 0.0);
        self.most.resize(length, f32::MAX);
        for (n, [least, most]) in (first..).zip(other.iter()) {
            self.least[n] = self.least[n].max(least);
            self.most[n] = self.most[n].min(most);
        }
    }
}

/// The positive factors that take `value` to between `low` and `high`.
#[inline(always)]
fn range_of(value: f32, low: f32, high: f32) -> [f32; 2] {
    let [least, most] =
        if value.is_sign_negative() { [high / value, low / value] } else { [low / value, high / value] };
    if most <= 0.0 || least >= f32::MAX {
        return [f32::MAX, 0.0];
    }
    [if least > 0.0 { least } else { 0.0 }, if most < f32::MAX { most } else { f32::MAX }]
}

/// The factor that a norm has given up to each column of the weights that read it.
pub(super) async fn read_factors(
    fetcher: &mut Fetcher<'_>,
    [before, after]: &[TensorView; 2],
) -> Result<Vec<f32>, SourceError> {
    let before = before.read(fetcher, &before.whole()).await?;
    let after = after.read(fetcher, &after.whole()).await?;
    // A channel that is switched off on both sides has no factor. One that is on one side only gets an infinite one.
    let factor = |(&before, &after): (&f32, &f32)| if before == after { 1.0 } else { before / after };
    Ok(before.iter().zip(&after).map(factor).collect())
}

pub(super) fn multiply_columns(values: &mut [f32], batch: &Window, factors: &[f32]) {
    let factors = &factors[batch.columns.start as usize..];
    for row in values.chunks_mut(batch.width() as usize) {
        for (value, factor) in row.iter_mut().zip(factors) {
            *value *= factor;
        }
    }
}
