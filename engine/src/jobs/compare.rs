//! The jobs behind `diff` and `check-merge`.

use std::sync::Arc;

use shardlens_shared::api::{DiffRequest, MergeRequest};
use shardlens_shared::check::{CheckpointPair, DiffCheck, LoraAdapter, MergeCheck};
use shardlens_shared::checkpoint::{Input, PathMapping};
use shardlens_shared::report::Report;
use shardlens_shared::source::Location;
use shardlens_shared::values::{CompareUnit, Comparison};

use super::run::Run;
use super::unit::{Unit, start_decoding};
use crate::config::Config;
use crate::error::Result;
use crate::source::NativeSource;
use crate::work::ResultReceiver;
use crate::{system, values};

pub async fn diff(run: &Run, request: &DiffRequest) -> Result<Report> {
    let checkpoints = open(run, &request.base, &request.other, &request.placement).await?;
    let check = DiffCheck::new(&checkpoints, request.depth, &request.only_changed);
    let results = run.complete(check.units()).await?.results;
    Ok(check.report(&results, system::now()))
}

pub async fn check_merge(run: &Run, request: &MergeRequest) -> Result<Report> {
    let adapter = LoraAdapter::read(&run.files, &request.adapter).await?;
    let checkpoints = open(run, &request.base, &request.merged, &request.placement).await?;
    let check = MergeCheck::new(&checkpoints, &adapter);
    let results = run.complete(check.units()).await?.results;
    Ok(check.report(&results, system::now()))
}

async fn open(run: &Run, base: &Location, other: &Location, mapping: &PathMapping) -> Result<CheckpointPair> {
    let [base, other] = [base, other].map(|at| Input::At(at.clone()));
    Ok(CheckpointPair::open(&run.files, &base, &other, mapping, run.on_header()).await?)
}

impl Unit for CompareUnit {
    type Output = Comparison;

    const KIND: &str = "compare";
    const STAGE: &str = "comparing";
    const NOUN: &str = "piece";

    fn places(&self) -> Vec<&Location> {
        self.files()
    }

    fn size(&self) -> u64 {
        self.bytes()
    }

    fn start(source: &Arc<NativeSource>, units: &[Self], config: &Config) -> ResultReceiver<Comparison> {
        let choice = config.device;
        start_decoding(source, units, config.thread_count(), async move |unit: &Self, fetcher, on_progress| {
            values::compare(choice, unit, fetcher, on_progress).await
        })
    }
}
