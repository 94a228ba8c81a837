//! The preview of a weight, on all threads.

use shardlens_shared::quant::Fetcher;
use shardlens_shared::values::{Preview, Subjects};

use super::device::{self, Cpu, DeviceChoice, Operation, Workload};
use super::tiles::Matrix;
use super::workers::TileWorkers;
use crate::error::Result;
use crate::source::{NativeSource, WorkerSource};

/// Blocks its thread.
pub async fn preview(
    source: &NativeSource,
    target: &Subjects<'_>,
    choice: DeviceChoice,
    threads: usize,
) -> Result<Preview> {
    let workers = TileWorkers { source, threads };
    let source = WorkerSource::new(source);
    let fetcher = &mut Fetcher::new(&source);

    let (matrix, window) = (Matrix { recipe: target.recipe, minus: target.minus }, &target.window);
    let operation = if matrix.minus.is_some() { Operation::Compare } else { Operation::Plot };
    let work = Workload { operation, elements: window.elements(), threads, sample: (matrix, window) };
    let device = device::choose(choice, work, fetcher).await?;
    let device = device::or_cpu(&*device, operation, matrix);
    let values = workers.reduce(device, matrix, window, &|| target.reduction(), fetcher).await?;

    let mut scale_map = None;
    if let Some(scales) = target.scales() {
        let matrix = Matrix::of(scales.recipe);
        let reduced = workers.reduce(&Cpu, matrix, &scales.window, &|| scales.reduction(), fetcher).await?;
        scale_map = Some(reduced.reduction);
    }
    let preview = target.finish_with(fetcher, values.reduction, scale_map, &values.device).await?;
    source.ensure_unchanged()?;
    Ok(preview)
}
