//! Runs tiles through the shader, and folds what comes back into a [`Reduction`].

use shardlens_shared::quant::{Tile, Window};
use shardlens_shared::values::{Reduction, Stats};

use super::Gpu;
use super::upload::{Output, Upload};
use crate::error::Result;

const WORKGROUP: u64 = 64;
const MOST_WORKGROUPS: u64 = 1024;

/// The words of the shader's `Summary`.
const SUMMARY: usize = 10;

pub struct Pass<'a> {
    gpu: &'a Gpu,
    reduction: &'a mut Reduction,
    /// The shader's `Counters`, which stay on the GPU from tile to tile.
    counters: wgpu::Buffer,
    /// Values counted there so far.
    counted: u64,
}

impl Gpu {
    pub fn pass<'a>(&'a self, reduction: &'a mut Reduction) -> Result<Pass<'a>> {
        self.check()?;
        Ok(Pass { gpu: self, counters: self.counters(reduction), reduction, counted: 0 })
    }

    fn counters(&self, reduction: &Reduction) -> wgpu::Buffer {
        self.zeroed(reduction.plot.as_ref().map_or(0, |plot| plot.codes.len() + plot.fine.len() + plot.peaks.len()))
    }

    /// Returns the buffer of summaries.
    fn run(&self, tile: &Tile, output: Output, counters: &wgpu::Buffer, values: &wgpu::Buffer) -> wgpu::Buffer {
        let workgroups = tile.window.elements().div_ceil(WORKGROUP * 16).min(MOST_WORKGROUPS);
        let (upload, summaries) = (Upload::new(tile, output), self.zeroed(workgroups as usize * SUMMARY));
        let (codes, tables) = (self.filled(&upload.codes), self.filled(bytemuck::cast_slice(&upload.tables)));
        self.dispatch([&codes, &tables, counters, &summaries, values], workgroups as u32);
        summaries
    }

    pub fn values_of(&self, tile: &Tile) -> Result<Vec<f32>> {
        let values = self.zeroed(tile.window.elements() as usize);
        self.run(tile, Output::Values, &self.zeroed(0), &values);
        Ok(self.read(&values)?.into_iter().map(f32::from_bits).collect())
    }
}

impl Pass<'_> {
    pub fn add(&mut self, tile: &Tile) -> Result<()> {
        if self.counted + tile.window.elements() > u32::MAX.into() {
            self.collect()?;
        }
        self.counted += tile.window.elements();
        if let Some(plot) = &mut self.reduction.plot {
            // This notes the levels of the codes. The shader does the counting.
            plot.counts_codes_of(tile);
        }
        let output = self.reduction.plot.as_ref().map_or(Output::Stats, Output::Plot);
        let summaries = self.gpu.read(&self.gpu.run(tile, output, &self.counters, &self.gpu.zeroed(0)))?;
        for summary in summaries.as_chunks().0 {
            self.reduction.stats.merge(&stats_of(summary, &tile.window));
        }
        Ok(())
    }

    /// Empties the counters, before any of them can overflow.
    fn collect(&mut self) -> Result<()> {
        if let Some(plot) = &mut self.reduction.plot {
            let mut counts = self.gpu.read(&self.counters)?.into_iter();
            // The buffer holds the counts of codes, then those of the histogram, then the pixels.
            for (total, count) in plot.codes.iter_mut().chain(&mut plot.fine).zip(&mut counts) {
                *total += u64::from(count);
            }
            for (peak, new_peak) in plot.peaks.iter_mut().zip(counts) {
                *peak = new_peak.max(*peak);
            }
        }
        (self.counters, self.counted) = (self.gpu.counters(self.reduction), 0);
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.collect()
    }
}

/// Reads one workgroup's `Summary`. Its sums are scaled by a power of two, so that they fit `f32`, and
/// its extremes are integers that sort as the floats do.
fn stats_of(summary: &[u32; SUMMARY], window: &Window) -> Stats {
    let &[finite, exponent, mean, squares, min, max, zeros, nan, inf, first_bad] = summary;
    let float = |bits| f64::from(f32::from_bits(bits));
    let from_sort_key = |key: u32| float(if key >> 31 == 1 { key ^ 1 << 31 } else { !key });
    let scale = 2f64.powi(exponent as i32 - 127);
    let [min, max] = [min, max].map(|key| if finite > 0 { from_sort_key(key) } else { 0.0 });
    Stats {
        finite: finite.into(),
        min,
        max,
        mean: float(mean) * scale,
        squares: float(squares) * scale * scale,
        zeros: zeros.into(),
        nan: nan.into(),
        inf: inf.into(),
        first_bad: (nan + inf > 0).then(|| window.position(window.rows.start, first_bad as usize)),
    }
}
