//! What a compute node does: the units of its plan that are not recorded yet.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use shardlens_shared::check::HashTask;
use shardlens_shared::source::{Fault, Source, Span};
use shardlens_shared::values::{Compare, Measure};

use crate::jobs::Unit;
use crate::jobs::ledger::{self, Ledger, Record};
use crate::jobs::run::{Tally, work_here};
use crate::source::{Access, Machine};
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
        HashTask::KIND => follow::<HashTask>(state::read(plan)?).await,
        Measure::KIND => follow::<Measure>(state::read(plan)?).await,
        Compare::KIND => follow::<Compare>(state::read(plan)?).await,
        other => bail!("the plan is for {other:?}, which needs a newer Shardlens"),
    }
}

async fn follow<U: Unit>(plan: Plan<U>) -> Result<()> {
    let Plan { units, access, options, results, prefix, progress, .. } = plan;
    let machine = Machine::new(access)?;
    let earlier = ledger::reusable(&machine, &units, std::slice::from_ref(&results), &prefix).await;
    let mut tally = Tally { units: &units, outcomes: earlier.into_iter().map(|output| output.map(Ok)).collect() };
    let mut ledger = Ledger::new(results, &prefix);
    let mut sights = std::collections::HashMap::new();
    for n in tally.open() {
        for at in units[n].places() {
            if !sights.contains_key(at) {
                sights.insert(at, machine.open(at, Span { start: 0, end: Some(1) }).await.err());
            }
            if sights[at].as_ref().is_some_and(|error| error.fault == Fault::Missing) {
                let cause = format!(
                    "node {} cannot see {at}; it must be on a file system that the nodes share",
                    env::host_name()
                );
                ledger.add(&Record::<U::Output> { key: units[n].key(), version: None, outcome: Err(cause.clone()) })?;
                tally.outcomes[n] = Some(Err(cause));
            }
        }
    }
    let done_before = units.iter().map(U::size).sum::<u64>() - tally.progress().bytes;
    let (mut reported_at, mut failure) = (Instant::now(), Ok(()));
    let report = |now: shardlens_shared::api::Progress| {
        if reported_at.elapsed() > PROGRESS_EVERY {
            _ = state::write(&progress, &(done_before + now.bytes_done));
            reported_at = Instant::now();
        }
    };
    work_here(&machine, options.on_this_processor(), &mut tally, ledger, report, |written| {
        if written.is_err() {
            failure = written;
        }
    })
    .await;
    failure
}
