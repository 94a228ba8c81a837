//! What a compute node does: the units of its plan that are not recorded yet.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use shardlens_shared::api::Progress;
use shardlens_shared::check::HashTask;
use shardlens_shared::source::Fault;
use shardlens_shared::values::{Compare, Measure};

use crate::jobs::Unit;
use crate::jobs::outcomes::Outcomes;
use crate::jobs::results::{self, Record, ResultLog};
use crate::source::{Access, NativeSource};
use crate::work::Options;
use crate::{env, state};

const PROGRESS_EVERY: Duration = Duration::from_secs(3);

#[derive(Serialize, Deserialize)]
pub struct Plan<U> {
    pub kind: String,
    pub units: Vec<U>,
    /// A task may read no more than whoever submitted it.
    pub access: Access,
    pub options: Options,
    pub results: PathBuf,
    /// Starts the names of this task's result files.
    pub prefix: String,
    pub progress: PathBuf,
}

pub async fn run_task(plan: &Path) -> Result<()> {
    match state::read::<Plan<IgnoredAny>>(plan)?.kind.as_str() {
        HashTask::KIND => perform::<HashTask>(state::read(plan)?).await,
        Measure::KIND => perform::<Measure>(state::read(plan)?).await,
        Compare::KIND => perform::<Compare>(state::read(plan)?).await,
        other => bail!("the plan is for {other:?}, which needs a newer Shardlens"),
    }
}

async fn perform<U: Unit>(plan: Plan<U>) -> Result<()> {
    let Plan { units, access, options, results, prefix, progress, .. } = plan;
    let machine = NativeSource::new(access)?;
    let mut outcomes =
        Outcomes::new(&units, results::reusable(&machine, &units, std::slice::from_ref(&results), &prefix).await);
    let mut log = ResultLog::new(results, &prefix);
    fail_unseen(&machine, &mut outcomes, &mut log).await?;

    let done_before = units.iter().map(U::size).sum::<u64>() - outcomes.progress().bytes;
    let (mut reported_at, mut failure) = (Instant::now(), None);
    let report = |now: Progress| {
        if reported_at.elapsed() > PROGRESS_EVERY {
            _ = state::write(&progress, &(done_before + now.bytes_done));
            reported_at = Instant::now();
        }
    };
    let recorded = |written: Result<()>| failure = failure.take().or(written.err());
    outcomes.work_here(&machine, options.on_this_processor(), log, report, recorded).await;
    failure.map_or(Ok(()), Err)
}

/// The submitter saw these files, so one that is absent here is on a disk that is not shared.
async fn fail_unseen<U: Unit>(
    machine: &NativeSource,
    outcomes: &mut Outcomes<'_, U>,
    log: &mut ResultLog,
) -> Result<()> {
    let (units, mut is_absent) = (outcomes.units, HashMap::new());
    for n in outcomes.open() {
        for at in units[n].places() {
            if !is_absent.contains_key(at) {
                is_absent.insert(at, machine.version(at).await.is_err_and(|error| error.fault == Fault::Missing));
            }
            if is_absent[at] {
                let node = env::host_name();
                let outcome =
                    Err(format!("node {node} cannot see {at}; it must be on a file system that the nodes share"));
                log.add(&Record { key: units[n].key(), version: None, outcome: outcome.clone() })?;
                outcomes.by_unit[n] = Some(outcome);
            }
        }
    }
    Ok(())
}
