//! Holds each quantized value against its own level.
//!
//! Most quantizers pick a group's scale, and then give each value the nearest level. So the stored scales say which
//! code each source value must have, and nothing need be quantized again. `docs/quantized.md` has the rules.

mod calibrated;
mod factors;
mod findings;
mod judge;
mod requantized;
mod rule;
mod stored;
mod zero_blocks;

pub use factors::{Channels, FactorRanges};
pub use findings::{LevelFindings, Spots};
pub use rule::{Calibration, LevelRule};

use self::calibrated::CalibratedTile;
use self::judge::Judge;
use self::stored::{Batch, StoredViews};
use super::trace::DeltaTrace;
use super::{CompareUnit, Comparison, FEWEST_FOR_KERNELS};
use crate::quant::{Fetcher, Order};
use crate::source::SourceError;
use crate::tensor::{TensorView, common_tiles};
use crate::work::Advance;

/// Does a `unit` that has a `base` and a `rule`. The difference is from what the quantizer was given.
pub(super) async fn compare(
    unit: &CompareUnit,
    base: &TensorView,
    rule: &LevelRule,
    fetcher: &mut Fetcher<'_>,
    advance: Advance<'_>,
) -> Result<Comparison, SourceError> {
    let views = StoredViews::new(&unit.other);
    let mut judge = match rule.has_levels {
        true => Some(Judge::new(rule, &unit.other, &unit.window, fetcher).await?),
        false => None,
    };
    let fitting = match &unit.delta {
        Some(delta) => Some(delta.prepare(fetcher, base, &unit.window).await?),
        None => None,
    };
    let factors = match &rule.smoothed_norm {
        Some(norm) => Some(factors::read_factors(fetcher, norm).await?),
        None => None,
    };

    let mut comparison = Comparison::default();
    let mut without_levels = LevelFindings::default();
    let mut trace = DeltaTrace::default();
    let mut base_reader = base.reader();
    let mut stored_reader = views.reader();
    let mut stored = Batch::default();
    let (mut source, mut merged) = (Vec::new(), Vec::new());
    for window in common_tiles(&[base, &unit.other], &unit.window) {
        let base_tile = base_reader.tile(fetcher, window.clone()).await?;
        let tiles = stored_reader.tiles(fetcher, &window).await?;
        let mut calibrated =
            rule.calibration.zip(judge.as_ref()).map(|(it, judge)| CalibratedTile::new(it, &tiles.values, judge));
        for batch in window.short_batches(Order::ByRows) {
            base_tile.decode_in(Order::ByRows, &batch, &mut source);
            if let Some(factors) = &factors {
                factors::multiply_columns(&mut source, &batch, factors);
            }
            let may_glance = fitting.is_none() && calibrated.is_none() && window.elements() >= FEWEST_FOR_KERNELS;
            let judge_at_a_glance = judge.as_mut().filter(|_| may_glance);
            if let Some(difference) = judge_at_a_glance.and_then(|judge| judge.glance(&tiles.values, &batch, &source)) {
                comparison.add_stretch(&difference);
                continue;
            }

            tiles.decode(&batch, &mut stored);
            let mut delta_error = 0.0;
            let wanted = match &fitting {
                Some(fitting) => {
                    delta_error = fitting.add_delta(&batch, &source, &mut merged);
                    trace.merge(&DeltaTrace::of(&source, &merged, &stored.values));
                    &merged
                }
                None => &source,
            };
            comparison.add_values(&base_tile, wanted, &stored.values);
            let Some(judge) = &mut judge else {
                zero_blocks::find(&batch, wanted, &stored.values, &mut without_levels);
                continue;
            };
            judge.add(&stored, wanted, delta_error);
            if fitting.is_some() {
                judge.look_for_delta(&stored, &source);
            }
            if let Some(calibrated) = &mut calibrated {
                calibrated.add(&stored, wanted, delta_error);
            }
        }
        if let (Some(calibrated), Some(judge)) = (calibrated, &mut judge) {
            calibrated.finish(&mut judge.found);
        }
        if !advance(base.bytes_in(&window) + unit.other.bytes_in(&window)) {
            return Err(SourceError::cancelled());
        }
    }
    comparison.trace = fitting.map(|_| trace.into());
    comparison.levels = Some(judge.map_or(without_levels, |judge| judge.found).into());
    Ok(comparison)
}
