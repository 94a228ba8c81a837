//! The pieces into which a check breaks its work.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use shardlens_shared::source::{Location, Source};

use crate::config::Config;
use crate::error::Result;
use crate::source::{NativeSource, WorkerSource, joint_version};
use crate::values::OnProgress;
use crate::work::{self, Done, ResultReceiver};

/// Changes with the source code, so that no result from before a fix is reused. `build.rs` computes it.
const RESULTS_VERSION: &str = env!("RESULTS_VERSION");

/// A piece of a job that can be done anywhere, in any order, and twice. That is all that resuming
/// and Slurm need to know of it.
pub trait Unit: Clone + Serialize + DeserializeOwned + Send + 'static {
    type Output: Clone + Serialize + DeserializeOwned + Send;

    /// Tells a Slurm task what its plan holds.
    const KIND: &str;
    /// What doing these is called in a progress line.
    const STAGE: &str;
    /// What one of them is called there.
    const NOUN: &str;

    /// The files that it reads.
    fn places(&self) -> Vec<&Location>;

    /// The bytes that it reads.
    fn size(&self) -> u64;

    /// Starts on `units`, whose results come back under their positions.
    fn start(source: &Arc<NativeSource>, units: &[Self], config: &Config) -> ResultReceiver<Self::Output>;

    /// Marks a result as one from an earlier run, if its report tells of those one by one.
    fn mark_reused(_: &mut Self::Output) {}

    /// Equal for units that have the same result on the same files, in builds from the same source code.
    fn key(&self) -> String {
        let json = serde_json::to_vec(self).expect("plain data serialises");
        let digest = Sha256::new().chain_update(RESULTS_VERSION).chain_update(json).finalize();
        hex::encode(&digest[..16])
    }
}

/// Starts units that read ranges of files, the largest first, each on one thread.
pub fn start_reading<U: Unit>(
    source: &Arc<NativeSource>,
    units: &[U],
    threads: usize,
    work: impl AsyncFn(&U, &dyn Source, OnProgress) -> Result<U::Output> + Clone + Send + 'static,
) -> ResultReceiver<U::Output> {
    let (sender, receiver) = work::channel();
    let mut units: Vec<(usize, U)> = units.iter().cloned().enumerate().collect();
    units.sort_by_key(|(_, unit)| unit.size());
    let source = source.clone();
    sender.work_through(units, threads, async move |unit: U, sender| {
        let source = WorkerSource::new(&source);
        let on_progress = |bytes| {
            sender.count_bytes(bytes);
            !sender.is_abandoned()
        };
        let output = work(&unit, &source, &on_progress).await?;
        source.ensure_unchanged()?;
        let versions = unit.places().iter().map(|at| source.version(at)).collect();
        Ok(Done { output, version: joint_version(versions) })
    });
    receiver
}
