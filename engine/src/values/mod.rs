//! Decodes and reduces weights, on the processor's cores or on a GPU.
//!
//! The CPU's loops are those of `shared`, which the browser runs too. A [`Device`] says whether a GPU
//! does the work instead, and a preview shares its tiles out among threads (`workers`).

mod device;
mod gpu;
#[cfg(test)]
mod tests;
mod workers;

use shardlens_shared::preview::PreviewTarget;
use shardlens_shared::quant::{Fetcher, Window};
use shardlens_shared::source::Source;
use shardlens_shared::tensor::TensorView;
use shardlens_shared::values::{CPU, Measured, Measurement, Preview, Reduction, ScanUnit};
use shardlens_shared::work::{Advance, Unit};

pub use device::{Device, DeviceChoice, Trial};
pub use gpu::{Gpu, GpuInfo};
pub use workers::{Region, TileWorkers};

use crate::error::{Error, Result};
use crate::source::{NativeSource, WorkerSource};

/// Values that a GPU hands back at once.
const GPU_PIECE: u64 = 1 << 22;

/// Does one unit of a scan on `device`.
pub async fn measure(device: &Device, unit: &ScanUnit, source: &dyn Source, advance: Advance<'_>) -> Result<Measured> {
    let on_gpu = async |gpu: &Gpu| {
        let mut measurement = Measurement::new(unit.bands.clone());
        let mut reduction = Reduction::default();
        let mut is_cancelled = false;
        let tiles = gpu.tiles(&unit.view, &unit.window).take_while(|tile| {
            is_cancelled = !advance(unit.view.bytes_in(tile));
            !is_cancelled
        });
        gpu.reduce(&mut Fetcher::new(source), &unit.view, tiles, &mut reduction, Some(&mut measurement)).await?;
        measurement.stats = reduction.stats;
        if is_cancelled {
            Err(Error::Cancelled)
        } else {
            Ok(Measured { measurement, gpu: Some(gpu.name.as_str().into()) })
        }
    };
    // The shader's values are `f32`, which is enough for a picture but not for exact statistics.
    // The samples of a cache are hashed on the CPU, which then has their bytes at hand.
    if !unit.view.exceeds_f32()
        && unit.samples.is_none()
        && let Some(measured) = device.on_gpu(on_gpu).await?
    {
        return Ok(measured);
    }
    Ok(unit.run(source, advance).await?)
}

/// The preview of a weight, on all `threads`. Blocks its own.
pub async fn preview(
    source: &NativeSource,
    target: &PreviewTarget,
    choice: DeviceChoice,
    threads: usize,
) -> Result<Preview> {
    let workers = TileWorkers { source, threads };
    let source = WorkerSource::new(source);
    let fetcher = &mut Fetcher::new(&source);

    let region = Region { view: &target.view, minus: target.minus.as_ref(), window: &target.window };
    let trial = Trial { elements: target.window.elements(), is_plot: true, workers, region };
    let device = Device::choose(choice, trial).await?;
    let new_reduction = || target.reduction();
    let on_gpu =
        async |gpu: &Gpu| Ok((workers.reduce(Some(gpu), region, &new_reduction, fetcher).await?, gpu.name.clone()));
    let (values, device) = match device.on_gpu(on_gpu).await? {
        Some(reduced) => reduced,
        None => (workers.reduce(None, region, &new_reduction, fetcher).await?, CPU.to_owned()),
    };

    let mut scale_map = None;
    if let Some(scales) = target.scales() {
        let region = Region { view: &scales.view, minus: None, window: &scales.window };
        scale_map = Some(workers.reduce(None, region, &|| scales.picture_reduction(), fetcher).await?);
    }
    let preview = target.finish(fetcher, values, scale_map, &device).await?;
    source.ensure_unchanged()?;
    Ok(preview)
}

/// Hands `take` the values of `window`, row by row.
pub async fn read<E: From<Error>>(
    source: &NativeSource,
    view: &TensorView,
    window: &Window,
    choice: DeviceChoice,
    mut take: impl FnMut(&[f32]) -> Result<(), E>,
) -> Result<(), E> {
    let source = WorkerSource::new(source);
    let fetcher = &mut Fetcher::new(&source);
    // Reading values back from a GPU costs more than decoding them here, so only a user can choose that.
    if choice == DeviceChoice::Gpu {
        let gpu = Gpu::shared()?;
        for piece in window.in_reading_order(GPU_PIECE) {
            take(&gpu.read(fetcher, view, &piece).await?)?;
        }
    } else {
        let mut values = Vec::new();
        for piece in view.pieces_in_order(window) {
            view.read_into(fetcher, &piece, &mut values).await.map_err(Error::from)?;
            take(&values)?;
        }
    }
    source.ensure_unchanged().map_err(|error| Error::from(error).into())
}

/// Hands `take` the elements of `window` as they are stored, row by row. They are plain, and `width` bytes long.
pub async fn read_stored<E: From<Error>>(
    source: &NativeSource,
    view: &TensorView,
    window: &Window,
    width: u64,
    mut take: impl FnMut(&[u8]) -> Result<(), E>,
) -> Result<(), E> {
    let source = WorkerSource::new(source);
    let fetcher = &mut Fetcher::new(&source);
    for piece in view.pieces_in_order(window) {
        take(&view.stored_bytes(fetcher, &piece, width).await.map_err(Error::from)?)?;
    }
    source.ensure_unchanged().map_err(|error| Error::from(error).into())
}
