//! What a compute node does: the units of its plan that are not recorded yet.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use shardlens_shared::api::Progress;
use shardlens_shared::check::{CrcUnit, FileUnit, HashUnit, PassUnit, TensorUnit};
use shardlens_shared::source::Fault;
use shardlens_shared::values::{CompareUnit, ScanUnit};
use shardlens_shared::work::Unit;

use crate::config::Config;
use crate::error::{Error, Result};
use crate::hash::Kernel;
use crate::jobs::outcomes::Outcomes;
use crate::jobs::results::{self, Record, ResultLog, key_of};
use crate::source::{Access, NativeSource};
use crate::values::DeviceChoice;
use crate::{state, system};

const PROGRESS_EVERY: Duration = Duration::from_secs(3);

#[derive(Serialize, Deserialize)]
pub struct Plan<U> {
    pub kind: String,
    pub units: Vec<U>,
    /// A task may read no more than whoever submitted it.
    pub access: Access,
    pub options: TaskOptions,
    pub results: PathBuf,
    /// Starts the names of this task's result files.
    pub prefix: String,
    pub progress: PathBuf,
}

/// The submitter's choices that hold for its tasks too.
#[derive(Serialize, Deserialize)]
pub struct TaskOptions {
    pub jobs: Option<NonZeroUsize>,
    pub kernel: Option<Kernel>,
    pub device: DeviceChoice,
}

/// `config` is that of the compute node.
pub async fn run_task(config: &Config, plan: &Path) -> Result<()> {
    match state::read::<Plan<IgnoredAny>>(plan)?.kind.as_str() {
        HashUnit::KIND => perform::<HashUnit>(config, state::read(plan)?).await,
        CrcUnit::KIND => perform::<CrcUnit>(config, state::read(plan)?).await,
        TensorUnit::KIND => perform::<TensorUnit>(config, state::read(plan)?).await,
        FileUnit::KIND => perform::<FileUnit>(config, state::read(plan)?).await,
        PassUnit::KIND => perform::<PassUnit>(config, state::read(plan)?).await,
        ScanUnit::KIND => perform::<ScanUnit>(config, state::read(plan)?).await,
        CompareUnit::KIND => perform::<CompareUnit>(config, state::read(plan)?).await,
        other => Err(Error::Slurm(format!("the plan is for {other:?}, which needs another release of Shardlens"))),
    }
}

async fn perform<U: Unit>(config: &Config, plan: Plan<U>) -> Result<()> {
    let Plan { units, access, options, results, prefix, progress: progress_file, .. } = plan;
    let config = Config {
        threads: options.jobs,
        // A compute node may lack a kernel that the login node has.
        kernel: options.kernel.filter(|kernel| kernel.is_supported()),
        device: options.device,
        ..config.clone()
    };
    let source = Arc::new(NativeSource::new(access, &config.network));
    // A task that was requeued finds what it did before.
    let earlier = results::reusable(&source, &units, [results.clone()].into_iter(), &prefix).await;
    let mut outcomes = Outcomes::new(&units, earlier);
    let mut log = ResultLog::new(results, &prefix);
    fail_unseen(&source, &mut outcomes, &mut log).await?;

    let bytes_before = units.iter().map(U::bytes).sum::<u64>() - outcomes.progress().bytes;
    let mut reported_at = Instant::now();
    let on_progress = |progress: Progress| {
        if reported_at.elapsed() > PROGRESS_EVERY {
            _ = state::write(&progress_file, &(bytes_before + progress.bytes_done));
            reported_at = Instant::now();
        }
    };
    let mut first_failure = None;
    let on_write = |written: Result<()>| first_failure = first_failure.take().or(written.err());
    outcomes.work_here(&source, &config, log, on_progress, on_write).await;
    first_failure.map_or(Ok(()), Err)
}

/// The submitter saw these files, so one that is absent here is on a disk that is not shared.
async fn fail_unseen<U: Unit>(
    source: &NativeSource,
    outcomes: &mut Outcomes<'_, U>,
    log: &mut ResultLog,
) -> Result<()> {
    let (units, mut is_absent) = (outcomes.units, HashMap::new());
    for n in outcomes.pending() {
        for at in units[n].files() {
            if !is_absent.contains_key(at) {
                is_absent.insert(at, source.version(at).await.is_err_and(|error| error.fault == Fault::Missing));
            }
            if is_absent[at] {
                let node = system::host_name();
                let outcome =
                    Err(format!("node {node} cannot see {at}; it must be on a file system that the nodes share"));
                log.add(&Record { key: key_of(&units[n]), version: None, outcome: outcome.clone() })?;
                outcomes.by_unit[n] = Some(outcome);
            }
        }
    }
    Ok(())
}
