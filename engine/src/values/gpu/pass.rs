//! Runs a weight's tiles through the shader, and folds what comes back into a [`Reduction`].

use shardlens_shared::quant::{Fetcher, Window};
use shardlens_shared::tensor::{TensorView, ViewReader};
use shardlens_shared::values::{Measurement, Plot, Reduction, RowBands, Stats};

use super::Gpu;
use super::buffers::{Buffers, Content, RESULT_WORDS};
use super::codes::can_unpack;
use super::upload::{Purpose, Upload};
use crate::error::Result;

/// The layout of a tile's results in the shader: two words, and then a summary for each workgroup.
const HEADER_WORDS: usize = 2;
const SUMMARY_WORDS: usize = 7;

/// A tile whose results are still on the GPU.
struct Sent {
    window: Window,
    workgroups: usize,
    /// Whether the observer has seen it on its way.
    is_observed: bool,
}

pub struct Pass<'a> {
    gpu: &'a Gpu,
    buffers: &'a mut Buffers,
    reader: ViewReader<'a>,
    reduction: &'a mut Reduction,
    observer: Option<&'a mut Measurement>,
    sent: Vec<Sent>,
    result_words: usize,
    /// The values that the counters on the GPU hold.
    counted: u64,
}

fn counter_words(plot: &Plot) -> usize {
    plot.codes.len() + plot.fine.len() + plot.peaks.len()
}

fn purpose<'p>(reduction: &'p Reduction, bands: &'p RowBands) -> Purpose<'p> {
    reduction.plot.as_ref().map_or(Purpose::Stats(bands), Purpose::Plot)
}

impl<'a> Pass<'a> {
    pub fn new(
        gpu: &'a Gpu,
        buffers: &'a mut Buffers,
        view: &'a TensorView,
        reduction: &'a mut Reduction,
        observer: Option<&'a mut Measurement>,
    ) -> Self {
        buffers.counters.reserve(gpu, 4 * reduction.plot.as_ref().map_or(0, counter_words) as u64);
        Self { gpu, buffers, reader: view.reader(), reduction, observer, sent: Vec::new(), result_words: 0, counted: 0 }
    }

    pub async fn run(mut self, fetcher: &mut Fetcher<'_>, tiles: impl Iterator<Item = Window>) -> Result<()> {
        for window in tiles {
            // No one tile has nearly so many results.
            if self.result_words > RESULT_WORDS as usize / 2 {
                self.collect_results(fetcher).await?;
            }
            if self.counted + window.elements() > u32::MAX.into() {
                self.collect_counters()?;
            }
            self.send(fetcher, window).await?;
        }
        self.collect_results(fetcher).await?;
        self.collect_counters()
    }

    async fn send(&mut self, fetcher: &mut Fetcher<'_>, window: Window) -> Result<()> {
        let bands = self.observer.as_ref().map_or_else(RowBands::default, |observer| observer.bands.clone());
        let (results, workgroups) = (self.result_words as u32, self.gpu.workgroups_wanted());
        let (upload, is_observed) = match self.reader.packed_tile(fetcher, window.clone(), can_unpack).await? {
            Some(packed) => {
                // This notes the levels of the codes, and the shader counts them.
                self.reduction.plot.iter_mut().for_each(|plot| _ = plot.counts_codes_of(&packed.tile));
                (Upload::of_packed(packed, purpose(self.reduction, &bands), results, workgroups), false)
            }
            None => {
                let tile = self.reader.tile(fetcher, window.clone()).await?;
                self.observer.iter_mut().for_each(|observer| observer.observe(&tile));
                // Codes that go up as their values are counted here.
                if let Some(plot) = &mut self.reduction.plot
                    && plot.counts_codes_of(&tile)
                    && tile.recipe.scaling.is_some()
                {
                    tile.count_codes(&mut plot.codes);
                }
                (Some(Upload::of_decoded(&tile, purpose(self.reduction, &bands), results, workgroups)), true)
            }
        };
        let Some(upload) = upload else { return self.leave_to_cpu(fetcher, window).await };
        self.buffers.submit(self.gpu, &upload)?;
        let workgroups = upload.steps.last().map_or(0, |step| step.workgroups as usize);
        self.result_words += HEADER_WORDS + workgroups * SUMMARY_WORDS;
        self.counted += window.elements();
        self.sent.push(Sent { window, workgroups, is_observed });
        Ok(())
    }

    async fn leave_to_cpu(&mut self, fetcher: &mut Fetcher<'_>, window: Window) -> Result<()> {
        tracing::debug!("the CPU takes a tile with extreme scales");
        let tile = self.reader.tile(fetcher, window).await?;
        self.observer.iter_mut().for_each(|observer| observer.observe(&tile));
        self.reduction.add_tile(&tile);
        Ok(())
    }

    /// Reads back the results of all tiles that were sent.
    async fn collect_results(&mut self, fetcher: &mut Fetcher<'_>) -> Result<()> {
        if self.sent.is_empty() {
            return Ok(());
        }
        let results = self.buffers.take(self.gpu, Content::Results, std::mem::take(&mut self.result_words))?;
        let mut rest = &results[..];
        for Sent { window, workgroups, is_observed } in std::mem::take(&mut self.sent) {
            let own;
            (own, rest) = rest.split_at(HEADER_WORDS + workgroups * SUMMARY_WORDS);
            let (is_irregular, zero_scales, summaries) = (own[0] != 0, own[1], own[HEADER_WORDS..].as_chunks().0);
            if is_irregular {
                self.leave_to_cpu(fetcher, window).await?;
                continue;
            }
            let (stats, filled_bands) = add_up(summaries, window.elements());
            if let Some(observer) = self.observer.as_mut().filter(|_| !is_observed) {
                observer.bands.fill(filled_bands);
                observer.add_zero_scales(zero_scales.into());
            }
            match stats {
                Some(stats) => self.reduction.stats.merge(&stats),
                None => self.reduction.stats.add_tile(&self.reader.tile(fetcher, window).await?),
            }
        }
        Ok(())
    }

    /// Empties the counters, before any of them can overflow.
    fn collect_counters(&mut self) -> Result<()> {
        let Some(plot) = self.reduction.plot.as_mut().filter(|_| self.counted > 0) else {
            self.counted = 0;
            return Ok(());
        };
        let mut counts = self.buffers.take(self.gpu, Content::Counters, counter_words(plot))?.into_iter();
        // The buffer holds the counts of codes, then those of the histogram, then the pixels.
        for (total, count) in plot.codes.iter_mut().chain(&mut plot.fine).zip(&mut counts) {
            *total += u64::from(count);
        }
        for (peak, new_peak) in plot.peaks.iter_mut().zip(counts) {
            *peak = new_peak.max(*peak);
        }
        self.counted = 0;
        Ok(())
    }
}

/// The values of one tile, row by row. `None` if it is left to the CPU.
pub async fn decode(
    gpu: &Gpu,
    buffers: &mut Buffers,
    fetcher: &mut Fetcher<'_>,
    view: &TensorView,
    window: &Window,
) -> Result<Option<Vec<f32>>> {
    let packed = view.reader().packed_tile(fetcher, window.clone(), can_unpack).await?;
    let upload = packed.and_then(|packed| Upload::of_packed(packed, Purpose::Values, 0, gpu.workgroups_wanted()));
    let Some(upload) = upload else { return Ok(None) };
    buffers.submit(gpu, &upload)?;
    let values = buffers.take(gpu, Content::Operands, window.elements() as usize)?;
    let is_irregular = buffers.take(gpu, Content::Results, HEADER_WORDS)?[0] != 0;
    Ok((!is_irregular).then(|| values.into_iter().map(f32::from_bits).collect()))
}

/// The statistics of a tile of `count` values, unless sums in `f32` will not do for it, and its bands that hold a value.
fn add_up(summaries: &[[u32; SUMMARY_WORDS]], count: u64) -> (Option<Stats>, u64) {
    let (mut least, mut most, mut zeros, mut bands, mut sums) = (u32::MAX, 0, 0, 0, [0.0; 2]);
    for &[inverted_least, own_most, own_zeros, low_bands, high_bands, sum, squares] in summaries {
        (least, most) = (least.min(!inverted_least), most.max(own_most));
        zeros += u64::from(own_zeros);
        bands |= u64::from(high_bands) << 32 | u64::from(low_bands);
        sums[0] += f64::from(f32::from_bits(sum));
        sums[1] += f64::from(f32::from_bits(squares));
    }
    // The extremes are integers that sort as the values do.
    let extremes = [least, most].map(|key| f32::from_bits(if key >> 31 == 1 { key ^ 1 << 31 } else { !key }));
    (Stats::of_rounded_sums(count, extremes, sums, zeros), bands)
}
