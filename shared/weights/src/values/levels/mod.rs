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
mod wanted;
mod zero_blocks;

pub use factors::{Channels, FactorRanges};
pub use findings::{LevelFindings, Spots};
pub use rule::{Calibration, LevelRule};

use self::calibrated::CalibratedTile;
use self::judge::Judge;
use self::stored::{Batch, StoredViews};
use self::wanted::Wanted;
use super::trace::DeltaTrace;
use super::{CompareUnit, Comparison, FEWEST_FOR_KERNELS};
use crate::quant::{Fetcher, Order, Tile};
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
    let mut wanted = Wanted::new(unit, base, rule, fetcher).await?;
    let mut judge = match rule.has_levels {
        true => Some(Judge::new(rule, &unit.other, &unit.window, fetcher).await?),
        false => None,
    };
    let views = StoredViews::new(&unit.other);
    let mut base_reader = base.reader();
    let mut stored_reader = views.reader();
    let mut stored = Batch::default();
    let mut comparison = Comparison::default();

    for window in common_tiles(&[base, &unit.other], &unit.window) {
        let base_tile = base_reader.tile(fetcher, window.clone()).await?;
        let tiles = stored_reader.tiles(fetcher, &window).await?;
        let calibration = rule.calibration.zip(judge.as_ref());
        let mut calibrated = calibration.map(|(it, judge)| CalibratedTile::new(it, &tiles.values, judge));
        let may_glance = unit.delta.is_none() && calibrated.is_none() && window.elements() >= FEWEST_FOR_KERNELS;

        for batch in window.short_batches(Order::ByRows) {
            wanted.load(&base_tile, &batch);
            let glancing = judge.as_mut().filter(|_| may_glance);
            if let Some(of_rows) = glancing.and_then(|judge| judge.glance(&tiles.values, &batch, &wanted.values)) {
                comparison.merge(&of_rows);
                continue;
            }
            tiles.decode(&batch, &mut stored);
            add_sums(&mut comparison, rule, &base_tile, &wanted, &stored);
            match &mut judge {
                Some(judge) => judge.add(&stored, &wanted),
                None if rule.is_of_ggml => {
                    zero_blocks::find(&stored, &wanted.values, comparison.levels.get_or_insert_default())
                }
                None => {}
            }
            if let Some(calibrated) = &mut calibrated {
                calibrated.add(&stored, &wanted.values, wanted.error);
            }
        }
        if let (Some(calibrated), Some(judge)) = (calibrated, &mut judge) {
            calibrated.finish(&mut judge.found);
        }
        if !advance(base.bytes_in(&window) + unit.other.bytes_in(&window)) {
            return Err(SourceError::cancelled());
        }
    }
    if let Some(judge) = judge {
        comparison.levels = Some(judge.found.into());
    }
    Ok(comparison)
}

/// Adds the difference of a batch of `tile`, and the trace of its delta.
fn add_sums(comparison: &mut Comparison, rule: &LevelRule, tile: &Tile, wanted: &Wanted, stored: &Batch) {
    if let Some(base) = wanted.without_delta() {
        comparison.trace.get_or_insert_default().merge(&DeltaTrace::of(base, &wanted.values, &stored.values));
    }
    // An importance matrix may give up a whole row.
    if !rule.has_levels || rule.expects_misses && rule.calibration.is_none() {
        return comparison.add_values(tile, &wanted.values, &stored.values);
    }
    for (_, span) in stored.rows() {
        comparison.add_rounded_row(tile, &wanted.values[span.clone()], &stored.values[span]);
    }
}
