//! The jobs behind `diff` and `check-merge`.

use std::sync::Arc;

use shardlens_shared::api::{DiffRequest, MergeRequest};
use shardlens_shared::check::{Adapter, DiffPlan, DiffReport, MergePlan, Sides};
use shardlens_shared::checkpoint::{Input, Placement};
use shardlens_shared::source::Location;
use shardlens_shared::values::{Compare, Difference};

use super::run::Run;
use super::unit::{Unit, places_of, start_decoding};
use crate::config::Config;
use crate::error::Result;
use crate::source::NativeSource;
use crate::system;
use crate::values::device::{self, Operation, Workload};
use crate::values::{self, Matrix};
use crate::work::ResultReceiver;

pub async fn diff(run: &Run, request: &DiffRequest) -> Result<DiffReport> {
    let sides = open(run, &request.base, &request.other, &request.placement).await?;
    let plan = DiffPlan::new(&sides, request.depth);
    let results = run.complete(plan.units()).await?;
    Ok(plan.report(&results, &request.only_changed, system::now()))
}

pub async fn check_merge(run: &Run, request: &MergeRequest) -> Result<DiffReport> {
    let adapter = Adapter::read(&run.files, &request.adapter).await?;
    let sides = open(run, &request.base, &request.merged, &request.placement).await?;
    let plan = MergePlan::new(&sides, &adapter);
    let results = run.complete(plan.units()).await?;
    Ok(plan.report(&results, system::now()))
}

async fn open(run: &Run, base: &Location, other: &Location, placement: &Placement) -> Result<Sides> {
    let [base, other] = [base, other].map(|at| Input::At(at.clone()));
    Ok(Sides::open(&run.files, &base, &other, placement, run.on_header()).await?)
}

impl Unit for Compare {
    type Output = Difference;

    const KIND: &str = "compare";
    const STAGE: &str = "comparing";
    const NOUN: &str = "piece";

    fn places(&self) -> Vec<&Location> {
        places_of(
            [&self.base, &self.other].into_iter().chain(self.delta.iter().flat_map(|delta| &delta.factors).flatten()),
        )
    }

    fn size(&self) -> u64 {
        self.base.bytes_in(&self.window) + self.other.bytes_in(&self.window)
    }

    fn start(source: &Arc<NativeSource>, units: &[Self], config: &Config) -> ResultReceiver<Difference> {
        let (choice, threads) = (config.device, config.thread_count());
        start_decoding(source, units, threads, async move |unit: &Self, fetcher, on_progress| {
            let elements = unit.window.elements();
            let sample = (Matrix::of(&unit.other), &unit.window);
            let work = Workload { operation: Operation::Compare, elements, threads, sample };
            let device = device::choose(choice, work, fetcher).await?;
            values::compare(&*device, unit, fetcher, on_progress).await
        })
    }
}
