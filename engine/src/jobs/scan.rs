//! The job behind `scan`.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shardlens_shared::api::ScanRequest;
use shardlens_shared::check::{ScanPlan, ScanReport};
use shardlens_shared::quant::Fetcher;
use shardlens_shared::source::Location;
use shardlens_shared::values::{CPU, Measure, Stats};
use tokio::sync::OnceCell;

use super::{Run, Unit, places_of, spread};
use crate::source::NativeSource;
use crate::state;
use crate::values::{Device, DeviceChoice};
use crate::work::{Options, ResultReceiver};

#[derive(Clone, Serialize, Deserialize)]
pub struct Measured {
    stats: Stats,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    adapter: Option<String>,
}

pub async fn run(run: &Run, request: &ScanRequest) -> Result<ScanReport> {
    let opened = run.open(&request.source, &request.placement).await?;
    let plan = ScanPlan::new(&opened);
    // One clear refusal is better than the same one for every tensor.
    if let (Some(unit), DeviceChoice::Gpu, None) = (plan.units.first(), run.options.device, &run.spec.request.slurm) {
        Device::choose(DeviceChoice::Gpu, &mut Fetcher::new(&*run.machine), &unit.recipe, 0, 1).await?;
    }
    let results = run.complete(&plan.units, &[&opened]).await?;
    let devices: BTreeSet<&str> =
        results.iter().flatten().map(|measured| measured.adapter.as_deref().unwrap_or(CPU)).collect();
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
        let (elements, device) = (units.iter().map(|unit| unit.window.elements()).sum(), Arc::new(OnceCell::new()));
        spread(machine, units, options, async move |unit: &Self, fetcher, advance| {
            // Units start largest first, so the choice is made on one that matters.
            let device = device
                .get_or_init(|| Device::choose(options.device, fetcher, &unit.recipe, elements, options.threads()))
                .await;
            let (stats, adapter) = device.clone()?.measure(fetcher, &unit.recipe, &unit.window, advance).await?;
            Ok(Measured { stats, adapter })
        })
    }
}
