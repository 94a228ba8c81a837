//! The job behind `scan`.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use shardlens_shared::api::ScanRequest;
use shardlens_shared::check::ScanCheck;
use shardlens_shared::model::Checkpoint;
use shardlens_shared::quant::Fetcher;
use shardlens_shared::report::Report;
use shardlens_shared::source::Location;
use shardlens_shared::values::{CPU, Measurement, ScanUnit};
use tokio::sync::OnceCell;

use super::batches::start_reading;
use super::run::Run;
use super::unit::Unit;
use crate::config::Config;
use crate::error::Result;
use crate::source::NativeSource;
use crate::system;
use crate::values::device::{self, Operation, Trial, Workload};
use crate::values::{self, DeviceChoice, Matrix, TileWorkers};
use crate::work::ResultReceiver;

#[derive(Clone, Serialize, Deserialize)]
pub struct Measured {
    measurement: Measurement,
    device: String,
}

pub async fn run(run: &Run, request: &ScanRequest) -> Result<Report> {
    let checkpoint = Checkpoint::open(&run.files, &request.source, &request.placement, run.on_header()).await?;
    let check = ScanCheck::new(&checkpoint);
    // One clear refusal is better than the same one for every tensor.
    if run.config.device == DeviceChoice::Gpu && run.request().slurm.is_none() && !check.units().is_empty() {
        device::ensure_gpu()?;
    }
    let results = run.complete(check.units()).await?.results;
    let devices: BTreeSet<&str> = results.iter().flatten().map(|measured| measured.device.as_str()).collect();
    let device = if devices.is_empty() { CPU.to_owned() } else { Vec::from_iter(devices).join(" and ") };
    let mut results: Vec<_> = results.into_iter().map(|result| result.map(|measured| measured.measurement)).collect();
    results.shrink_to_fit();
    Ok(check.report(&results, device, system::now()))
}

impl Unit for ScanUnit {
    type Output = Measured;

    const KIND: &str = "measure";
    const STAGE: &str = "scanning";
    const NOUN: &str = "piece";
    const MAY_USE_GPU: bool = true;

    fn places(&self) -> Vec<&Location> {
        self.files()
    }

    fn size(&self) -> u64 {
        self.bytes()
    }

    fn reads(&self) -> Vec<(&Location, Range<u64>)> {
        Self::reads(self)
    }

    fn start(source: &Arc<NativeSource>, units: &[Self], config: &Config) -> ResultReceiver<Measured> {
        let elements = units.iter().map(|unit| unit.window.elements()).sum();
        let chosen = Arc::new(OnceCell::new());
        let (choice, threads) = (config.device, config.thread_count());
        let for_trial = source.clone();
        start_reading(source, units, threads, async move |unit: &Self, source, on_progress| {
            let (fetcher, workers) = (&mut Fetcher::new(source), TileWorkers { source: &for_trial, threads });
            // The device is chosen once. Units start largest first, so its trial runs on one that matters.
            let trial = Some(Trial { elements, workers, matrix: Matrix::of(&unit.view), window: &unit.window });
            let work = Workload { operation: Operation::Measure { is_wide: false }, trial };
            let device = chosen.get_or_init(|| device::choose(choice, work)).await.clone()?;
            let (measurement, device) = values::measure(&*device, unit, fetcher, on_progress).await?;
            Ok(Measured { measurement, device })
        })
    }
}
