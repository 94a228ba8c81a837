//! Where tiles are decoded, and what happens when a GPU fails.

use std::sync::Arc;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use shardlens_shared::quant::{self, Fetcher, Recipe, Window};
use shardlens_shared::source::SourceError;
use shardlens_shared::values::{CPU, Reduction, Stats, Subjects};

use super::gpu::{Gpu, GpuError};
use super::workers::{Share, TileWorkers};

/// With fewer values than this, the CPU is done before a GPU has started.
const WORTH_STARTING: u64 = 1 << 28;
const TRIAL_ELEMENTS: u64 = 1 << 22;

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DeviceChoice {
    /// A hardware GPU where a trial shows it to be faster, and else the CPU
    #[default]
    Auto,
    Cpu,
    /// Any adapter, software ones included
    Gpu,
}

#[derive(Clone)]
pub struct Device {
    gpu: Option<Arc<Gpu>>,
    /// Whether the CPU takes over from a GPU that fails.
    may_fall_back: bool,
}

/// Why a pass on the GPU ended early.
enum Halt {
    Source(SourceError),
    Gpu(GpuError),
}

impl From<SourceError> for Halt {
    fn from(error: SourceError) -> Self {
        Self::Source(error)
    }
}

impl From<GpuError> for Halt {
    fn from(error: GpuError) -> Self {
        Self::Gpu(error)
    }
}

impl Device {
    pub const CPU: Self = Self { gpu: None, may_fall_back: true };

    /// For decoding `elements` values like those of `recipe`, with `threads` to do it on the CPU.
    pub async fn choose(
        choice: DeviceChoice,
        fetcher: &mut Fetcher<'_>,
        recipe: &Recipe,
        elements: u64,
        threads: usize,
    ) -> Result<Self, SourceError> {
        let gpu = match choice {
            DeviceChoice::Cpu => None,
            DeviceChoice::Auto if elements < WORTH_STARTING => None,
            DeviceChoice::Auto => match Gpu::shared().ok().filter(|gpu| gpu.is_hardware) {
                Some(gpu) => wins_trial(&gpu, fetcher, recipe, threads).await.unwrap_or(false).then_some(gpu),
                None => None,
            },
            DeviceChoice::Gpu => Some(Gpu::shared().map_err(|error| SourceError::other(error.to_string()))?),
        };
        Ok(Self { gpu, may_fall_back: choice == DeviceChoice::Auto })
    }

    /// Runs `work` on the GPU, and returns its result with the adapter's name. `None` leaves the
    /// work to the CPU.
    async fn attempt<T>(
        &self,
        work: impl AsyncFnOnce(&Gpu) -> Result<T, Halt>,
    ) -> Result<Option<(T, &str)>, SourceError> {
        let Some(gpu) = self.gpu.as_ref().filter(|gpu| !(self.may_fall_back && gpu.has_failed())) else {
            return Ok(None);
        };
        match work(gpu).await {
            Ok(result) => Ok(Some((result, &gpu.name))),
            Err(Halt::Source(error)) => Err(error),
            Err(Halt::Gpu(error)) if self.may_fall_back => {
                tracing::warn!(%error, "the CPU takes over");
                Ok(None)
            }
            Err(Halt::Gpu(error)) => Err(SourceError::other(error.to_string())),
        }
    }

    /// The reduction of the whole window, and the name of the device that did it.
    pub(super) async fn reduce(
        &self,
        workers: TileWorkers<'_>,
        fetcher: &mut Fetcher<'_>,
        subjects: &Subjects<'_>,
    ) -> Result<(Reduction, &str), SourceError> {
        let Subjects { recipe, window, .. } = subjects;
        let on_gpu = self.attempt(async |gpu| {
            let work = async |fetcher: &mut Fetcher, share: Share| {
                reduce_on(gpu, fetcher, recipe, share, subjects.reduction()).await
            };
            workers.reduce(fetcher, gpu.tiles(recipe, window), work).await
        });
        if let Some(done) = on_gpu.await? {
            return Ok(done);
        }
        let work = async |fetcher: &mut Fetcher, share: Share| subjects.reduce_tiles(fetcher, share).await;
        Ok((workers.reduce(fetcher, subjects.tiles(), work).await?, CPU))
    }

    /// The values of a `window` of whole rows, or of part of one row.
    pub(super) async fn decode(
        &self,
        fetcher: &mut Fetcher<'_>,
        recipe: &Recipe,
        window: &Window,
    ) -> Result<Vec<f32>, SourceError> {
        let (mut values, width) = (vec![0.0; window.elements() as usize], window.width() as usize);
        let mut place = |tile: &Window, decoded: Vec<f32>| {
            let rows = values.chunks_mut(width).skip((tile.rows.start - window.rows.start) as usize);
            for (row, decoded) in rows.zip(decoded.chunks(tile.width() as usize)) {
                row[(tile.columns.start - window.columns.start) as usize..][..decoded.len()].copy_from_slice(decoded);
            }
        };
        let on_gpu = self.attempt(async |gpu| {
            for tile in gpu.tiles(recipe, window) {
                place(&tile, gpu.decode(&fetcher.tile(recipe, tile.clone()).await?)?);
            }
            Ok(())
        });
        if on_gpu.await?.is_none() {
            for tile in quant::tiles(&[recipe], window, window.elements()) {
                place(&tile, fetcher.values(recipe, tile.clone()).await?);
            }
        }
        Ok(values)
    }

    /// The statistics of `window`, and the name of the adapter that computed them, if one did.
    /// Tells `advance` the bytes read, and stops when that returns `false`.
    pub async fn measure(
        &self,
        fetcher: &mut Fetcher<'_>,
        recipe: &Recipe,
        window: &Window,
        mut advance: impl FnMut(u64) -> bool,
    ) -> Result<(Stats, Option<String>), SourceError> {
        let on_gpu = async |gpu: &Gpu| {
            reduce_on(gpu, fetcher, recipe, &mut gpu.tiles(recipe, window), Reduction::default()).await
        };
        if !recipe.exceeds_f32()
            && let Some((reduction, name)) = self.attempt(on_gpu).await?
        {
            advance(recipe.bytes_in(window));
            return Ok((reduction.stats, Some(name.to_owned())));
        }
        let mut stats = Stats::default();
        for tile in quant::tiles(&[recipe], window, quant::tile_elements(&[recipe])) {
            stats.add_tile(&fetcher.tile(recipe, tile.clone()).await?);
            if !advance(recipe.bytes_in(&tile)) {
                return Err(SourceError::other("it was cancelled"));
            }
        }
        Ok((stats, None))
    }
}

async fn reduce_on(
    gpu: &Gpu,
    fetcher: &mut Fetcher<'_>,
    recipe: &Recipe,
    tiles: Share<'_>,
    mut reduction: Reduction,
) -> Result<Reduction, Halt> {
    let mut pass = gpu.pass(&mut reduction)?;
    for tile in tiles {
        pass.add(&fetcher.tile(recipe, tile).await?)?;
    }
    pass.finish()?;
    Ok(reduction)
}

async fn wins_trial(gpu: &Gpu, fetcher: &mut Fetcher<'_>, recipe: &Recipe, threads: usize) -> Result<bool, Halt> {
    let Some(window) = gpu.tiles(recipe, &recipe.whole()).flat_map(|tile| tile.split(TRIAL_ELEMENTS)).next() else {
        return Ok(false);
    };
    let tile = fetcher.tile(recipe, window).await?;
    let time_gpu = || {
        let (started, mut reduction) = (Instant::now(), Reduction::default());
        gpu.pass(&mut reduction)?.add(&tile).map(|()| started.elapsed())
    };
    // The first run also compiles the shader.
    let on_gpu = time_gpu()?.min(time_gpu()?);
    let started = Instant::now();
    std::hint::black_box(Reduction::default()).add_tile(&tile);
    Ok(on_gpu < started.elapsed() / threads as u32)
}

#[cfg(test)]
mod tests {
    use shardlens_shared::quant::Part;
    use shardlens_shared::source::memory::Memory;

    use super::*;

    #[tokio::test]
    async fn auto_survives_a_lost_device_and_gpu_reports_it() {
        let source = Memory::from_iter([("bytes", vec![1, 2, 3, 6])]);
        let recipe = Recipe::of_bytes(Part { at: Arc::new("dropped://bytes".parse().unwrap()), offset: 0, bytes: 4 });
        let gpu = Arc::new(Gpu::open().expect("the tests need a Vulkan driver; scripts/test installs one"));
        let measure = async |may_fall_back| {
            let device = Device { gpu: Some(gpu.clone()), may_fall_back };
            device
                .measure(&mut Fetcher::new(&source), &recipe, &recipe.whole(), |_| true)
                .await
                .map(|(stats, name)| (stats.mean, name))
        };
        assert_eq!(measure(true).await, Ok((3.0, Some(gpu.name.clone()))));
        gpu.destroy();
        assert_eq!(measure(true).await, Ok((3.0, None)));
        assert!(measure(false).await.unwrap_err().message.contains("the GPU failed"));
    }
}
