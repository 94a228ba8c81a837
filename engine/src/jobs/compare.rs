//! The jobs behind `diff` and `check-merge`.

use std::sync::Arc;

use anyhow::Result;
use shardlens_shared::api::{DiffRequest, MergeRequest};
use shardlens_shared::check::{Adapter, DiffPlan, DiffReport, MergePlan, Sides};
use shardlens_shared::checkpoint::{Input, Placement};
use shardlens_shared::source::Location;
use shardlens_shared::values::{Compare, Difference};

use super::{Run, Unit, places_of, spread};
use crate::source::NativeSource;
use crate::state;
use crate::values::device::{self, Operation, Workload};
use crate::values::{self, Matrix};
use crate::work::{Options, ResultReceiver};

pub async fn diff(run: &Run, request: &DiffRequest) -> Result<DiffReport> {
    let sides = open(run, &request.base, &request.other, &request.placement).await?;
    let plan = DiffPlan::new(&sides, request.depth);
    let results = run.complete(plan.units(), &[&sides.base, &sides.other]).await?;
    Ok(plan.report(&results, &request.only_changed, state::now()))
}

pub async fn check_merge(run: &Run, request: &MergeRequest) -> Result<DiffReport> {
    let adapter = Adapter::read(&*run.machine, &request.adapter).await?;
    let sides = open(run, &request.base, &request.merged, &request.placement).await?;
    let plan = MergePlan::new(&sides, &adapter);
    let results = run.complete(plan.units(), &[&sides.base, &sides.other, &adapter.opened]).await?;
    Ok(plan.report(&results, state::now()))
}

async fn open(run: &Run, base: &Location, other: &Location, placement: &Placement) -> Result<Sides> {
    let [base, other] = [base, other].map(|at| Input::At(at.clone()));
    Ok(Sides::open(&*run.machine, &base, &other, placement, run.headers_read()).await?)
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

    fn start(machine: &Arc<NativeSource>, units: &[Self], options: Options) -> ResultReceiver<Difference> {
        spread(machine, units, options, async move |unit: &Self, fetcher, on_progress| {
            let (elements, threads) = (unit.window.elements(), options.threads());
            let sample = (Matrix::of(&unit.other), &unit.window);
            let work = Workload { operation: Operation::Compare, elements, threads, sample };
            let device = device::choose(options.device, work, fetcher).await?;
            values::compare(&*device, unit, fetcher, on_progress).await
        })
    }
}
