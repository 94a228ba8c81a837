//! The preview of a weight, on all threads.

use shardlens_shared::preview::PreviewTarget;
use shardlens_shared::quant::Fetcher;
use shardlens_shared::values::Preview;

use super::device::{self, Cpu, DeviceChoice, Operation, Trial, Workload};
use super::tiles::Matrix;
use super::workers::TileWorkers;
use crate::error::Result;
use crate::source::{NativeSource, WorkerSource};

/// Blocks its thread.
pub async fn preview(
    source: &NativeSource,
    target: &PreviewTarget,
    choice: DeviceChoice,
    threads: usize,
) -> Result<Preview> {
    let workers = TileWorkers { source, threads };
    let source = WorkerSource::new(source);
    let fetcher = &mut Fetcher::new(&source);

    let (matrix, window) = (Matrix { view: &target.view, minus: target.minus.as_ref() }, &target.window);
    let operation = if matrix.minus.is_some() { Operation::Compare } else { Operation::Plot };
    let trial = Some(Trial { elements: window.elements(), workers, matrix, window });
    let device = device::choose(choice, Workload { operation, trial }).await?;
    let device = device::or_cpu(&*device, operation);
    let values = workers.reduce(device, matrix, window, &|| target.reduction(), fetcher).await?;

    let mut scale_map = None;
    if let Some(scales) = target.scales() {
        let matrix = Matrix::of(&scales.view);
        let reduced = workers.reduce(&Cpu, matrix, &scales.window, &|| scales.reduction(), fetcher).await?;
        scale_map = Some(reduced.reduction);
    }
    let preview = target.finish(fetcher, values.reduction, scale_map, &values.device).await?;
    source.ensure_unchanged()?;
    Ok(preview)
}
