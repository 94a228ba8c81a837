//! The job behind `verify`.

use std::collections::HashMap;
use std::sync::Arc;

use shardlens_shared::api::VerifyRequest;
use shardlens_shared::check::{CrcTask, HashTask, VerifyCheck};
use shardlens_shared::report::Report;
use shardlens_shared::source::{Hashed, Location};
use shardlens_shared::verdict::Finding;

use super::batches::start_reading;
use super::fingerprint;
use super::run::{Completed, Run};
use super::unit::Unit;
use crate::config::Config;
use crate::error::Result;
use crate::hash::{self, HashInput};
use crate::source::NativeSource;
use crate::system;
use crate::work::ResultReceiver;

pub async fn run(run: &Run, request: &VerifyRequest) -> Result<Report> {
    let mut check = VerifyCheck::plan(&run.files, request, run.on_header()).await?;
    let crc_tasks = check.crc_tasks();
    // Even no units would make the job forget the array that hashes for an earlier run of it.
    if !crc_tasks.is_empty() {
        check.record_crcs(run.complete(&crc_tasks).await?.results);
    }
    let tasks = check.tasks();
    let Completed { results, changed_files } = run.complete(&tasks).await?;
    let hashes: HashMap<_, _> = tasks.into_iter().map(|task| task.at).zip(results).collect();
    for (at, reason) in &changed_files {
        // If hashing failed for a cause of its own, that tells more than the change does.
        let failure = hashes.get(at).and_then(|outcome| outcome.as_ref().err());
        check.mark_changed(at, failure.filter(|failure| !failure.ends_with(reason)).unwrap_or(reason));
    }
    if let Some(search) = check.search_damage(&run.files, &hashes).await {
        check.record_damage(&search, &fingerprint::complete(run, search.fingerprint()).await?);
    }
    Ok(check.report(&hashes, system::now()))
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

    fn start(source: &Arc<NativeSource>, units: &[Self], config: &Config) -> ResultReceiver<Hashed> {
        let input =
            |unit: &Self| HashInput::at(unit.at.clone(), Some(unit.size)).with_algorithms(unit.algorithms.clone());
        hash::start(source, units.iter().map(input).collect(), config.thread_count(), config.kernel)
    }

    fn mark_reused(output: &mut Hashed) {
        output.reused = true;
    }
}

impl Unit for CrcTask {
    type Output = Option<Finding>;

    const KIND: &str = "crc";
    const STAGE: &str = "checking CRCs";
    const NOUN: &str = "archive";

    fn places(&self) -> Vec<&Location> {
        vec![&self.at]
    }

    fn size(&self) -> u64 {
        self.bytes()
    }

    fn start(source: &Arc<NativeSource>, units: &[Self], config: &Config) -> ResultReceiver<Option<Finding>> {
        start_reading(source, units, config.thread_count(), async |unit: &Self, source, on_progress| {
            Ok(unit.run(source, on_progress).await?)
        })
    }
}
