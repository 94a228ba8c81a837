//! The job behind `verify`.

use std::sync::Arc;

use anyhow::Result;
use shardlens_shared::api::VerifyRequest;
use shardlens_shared::check::{HashTask, Verification, VerifyReport};
use shardlens_shared::digest::Hashed;
use shardlens_shared::source::Location;

use super::{Run, Unit};
use crate::hash::{self, Job};
use crate::source::NativeSource;
use crate::state;
use crate::work::{Options, ResultReceiver};

pub async fn run(run: &Run, request: &VerifyRequest) -> Result<VerifyReport> {
    let verification = Verification::prepare(&*run.machine, request, run.headers_read()).await?;
    let tasks = verification.tasks();
    let outcomes = run.complete(&tasks, &[]).await?;
    Ok(verification.report(&tasks.into_iter().map(|task| task.at).zip(outcomes).collect(), state::now()))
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

    fn start(machine: &Arc<NativeSource>, units: &[Self], options: Options) -> ResultReceiver<Hashed> {
        let job = |(number, Self { at, size, algorithms })| Job { number, at: at.into(), size, algorithms };
        hash::start(machine, units.iter().cloned().enumerate().map(job).collect(), options)
    }

    fn mark_reused(output: &mut Hashed) {
        output.reused = true;
    }
}
