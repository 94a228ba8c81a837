//! The jobs behind `diff` and `check-merge`.

use std::sync::Arc;

use anyhow::Result;
use shardlens_shared::api::{DiffRequest, MergeRequest};
use shardlens_shared::check::{Adapter, DiffPlan, DiffReport, MergePlan, Sides};
use shardlens_shared::checkpoint::{Input, Placement};
use shardlens_shared::source::Location;
use shardlens_shared::values::{Compare, Difference};

use super::{Run, Unit, places_of, spread};
use crate::source::Machine;
use crate::state;
use crate::work::{Options, Working};

pub async fn diff(run: &Run, request: &DiffRequest) -> Result<DiffReport> {
    let sides = open(run, &request.base, &request.other).await?;
    let plan = DiffPlan::new(&sides, request.depth);
    Ok(plan.report(&complete(run, &sides, plan.units()).await?, &request.only_changed, state::now()))
}

pub async fn check_merge(run: &Run, request: &MergeRequest) -> Result<DiffReport> {
    let adapter = Adapter::read(&*run.machine, &request.adapter).await?;
    let sides = open(run, &request.base, &request.merged).await?;
    let plan = MergePlan::new(&sides, &adapter);
    Ok(plan.report(&complete(run, &sides, plan.units()).await?, state::now()))
}

async fn open(run: &Run, base: &Location, other: &Location) -> Result<Sides> {
    let open = async |at: &Location| run.open(&Input::At(at.clone()), &Placement::default()).await;
    let (base, other) = futures::try_join!(open(base), open(other))?;
    Ok(Sides::read(&*run.machine, base, other).await)
}

async fn complete(run: &Run, sides: &Sides, units: &[Compare]) -> Result<Vec<Result<Difference, String>>> {
    let results = run.complete(units).await?;
    futures::try_join!(run.ensure_unchanged(&sides.base), run.ensure_unchanged(&sides.other))?;
    Ok(results)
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

    fn start(machine: &Arc<Machine>, units: &[Self], options: Options) -> Working<Difference> {
        spread(machine, units, options, async |unit: &Self, fetcher, advance| unit.run(fetcher, advance).await)
    }
}
