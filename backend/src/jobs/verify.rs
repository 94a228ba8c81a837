//! The job behind `verify`.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use shardlens_shared::api::VerifyRequest;
use shardlens_shared::check::{Depth, HashTask, Hashed, VerifyReport, hash_tasks, recompute_windows};
use shardlens_shared::checkpoint::{Scope, Subject, Survey};
use shardlens_shared::source::Location;

use super::{Run, Unit};
use crate::hash::{self, Job};
use crate::source::Machine;
use crate::state;
use crate::work::{Options, Working};

pub async fn run(run: &Run, request: &VerifyRequest) -> Result<VerifyReport> {
    let mut subject = Subject::open(&*run.machine, &request.source, &request.placement).await?;
    let survey = Survey::run(&*run.machine, &subject, Scope::All, run.headers_read()).await;
    if request.depth == Depth::Hash {
        subject.findings.extend(recompute_windows(&*run.machine, &subject, &survey).await);
    }
    let tasks = if request.depth == Depth::Hash { hash_tasks(&survey) } else { Vec::new() };
    let outcomes = run.complete(&tasks).await?;
    let hashes: HashMap<Location, _> = tasks.into_iter().map(|task| task.at).zip(outcomes).collect();
    Ok(VerifyReport::new(&subject, &survey, request.depth, &hashes, state::now()))
}

impl Unit for HashTask {
    type Output = Hashed;

    const KIND: &str = "hash";
    const STAGE: &str = "hashing";
    const NOUN: &str = "file";

    fn places(&self) -> Vec<&Location> {
        vec![&self.at]
    }

    fn size(&self) -> u64 {
        self.size
    }

    fn start(machine: &Arc<Machine>, units: &[Self], options: Options) -> Working<Hashed> {
        let job = |(number, Self { at, size, algorithms })| Job { number, at: at.into(), size, algorithms };
        hash::start(machine, units.iter().cloned().enumerate().map(job).collect(), options)
    }

    fn mark_reused(output: &mut Hashed) {
        output.reused = true;
    }
}
