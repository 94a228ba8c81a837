//! The job behind `scan`.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shardlens_shared::api::ScanRequest;
use shardlens_shared::check::{ScanPlan, ScanReport};
use shardlens_shared::source::Location;
use shardlens_shared::values::{CPU, Measure, Stats};
use tokio::sync::OnceCell;

use super::{Run, Unit, places_of, spread};
use crate::source::NativeSource;
use crate::state;
use crate::values::device::{self, Operation, Workload};
use crate::values::{self, DeviceChoice, Matrix};
use crate::work::{Options, ResultReceiver};

#[derive(Clone, Serialize, Deserialize)]
pub struct Measured {
    stats: Stats,
    device: String,
}

pub async fn run(run: &Run, request: &ScanRequest) -> Result<ScanReport> {
    let opened = run.open(&request.source, &request.placement).await?;
    let plan = ScanPlan::new(&opened);
    // One clear refusal is better than the same one for every tensor.
    if run.options.device == DeviceChoice::Gpu && run.spec.request.slurm.is_none() && !plan.units.is_empty() {
        device::ensure_gpu()?;
    }
    let results = run.complete(&plan.units, &[&opened]).await?;
    let devices: BTreeSet<&str> = results.iter().flatten().map(|measured| measured.device.as_str()).collect();
    let device = if devices.is_empty() { CPU.to_owned() } else { Vec::from_iter(devices).join(" and ") };
    let stats: Vec<_> = results.into_iter().map(|result| result.map(|measured| measured.stats)).collect();
    Ok(plan.report(&stats, device, state::now()))
}

impl Unit for Measure {
    type Output = Measured;

    const KIND: &str = "measure";
    const STAGE: &str = "scanning";
    const NOUN: &str = "piece";

    fn places(&self) -> Vec<&Location> {
        places_of([&self.recipe])
    }

    fn size(&self) -> u64 {
        self.recipe.bytes_in(&self.window)
    }

    fn start(machine: &Arc<NativeSource>, units: &[Self], options: Options) -> ResultReceiver<Measured> {
        let elements = units.iter().map(|unit| unit.window.elements()).sum();
        let chosen = Arc::new(OnceCell::new());
        spread(machine, units, options, async move |unit: &Self, fetcher, on_progress| {
            // The device is chosen once. Units start largest first, so its trial runs on one that matters.
            let sample = (Matrix::of(&unit.recipe), &unit.window);
            let work = Workload { operation: Operation::Measure, elements, threads: options.threads(), sample };
            let device = chosen.get_or_init(|| device::choose(options.device, work, fetcher)).await.clone()?;
            let reduced = values::measure(&*device, unit, fetcher, on_progress).await?;
            Ok(Measured { stats: reduced.reduction.stats, device: reduced.device })
        })
    }
}
