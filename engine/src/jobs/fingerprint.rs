//! The job behind `fingerprint` and `manifest --tensors`.

use std::ops::Range;
use std::sync::Arc;

use shardlens_shared::api::FingerprintRequest;
use shardlens_shared::check::{DigestResults, FileDigests, FileTask, FingerprintCheck, TensorTask};
use shardlens_shared::digest::Algorithm;
use shardlens_shared::report::Report;
use shardlens_shared::source::{Hashed, Location};

use super::batches::{read_in_batches, start_reading};
use super::run::Run;
use super::unit::Unit;
use crate::config::Config;
use crate::error::Result;
use crate::hash::{self, LocalFile};
use crate::source::NativeSource;
use crate::system;
use crate::work::{self, ResultReceiver};

pub async fn run(run: &Run, request: &FingerprintRequest) -> Result<Report> {
    let check = FingerprintCheck::plan(&run.files, request, run.on_header()).await?;
    Ok(check.report(&complete(run, &check).await?, system::now()))
}

/// Does all the tasks of `check`.
pub async fn complete(run: &Run, check: &FingerprintCheck) -> Result<DigestResults> {
    let mut tensors = Vec::new();
    // Even no units would make the job forget the array that works for an earlier run of it.
    if !check.tensor_tasks().is_empty() || check.file_tasks().is_empty() {
        tensors = run.complete(check.tensor_tasks()).await?.results;
    }
    let files = match check.file_tasks() {
        [] => Vec::new(),
        tasks => run.complete(tasks).await?.results,
    };
    Ok(DigestResults::new(tensors, files))
}

impl Unit for TensorTask {
    type Output = Hashed;

    const KIND: &str = "tensor-digest";
    const STAGE: &str = "hashing";
    const NOUN: &str = "tensor";

    fn places(&self) -> Vec<&Location> {
        self.files()
    }

    fn size(&self) -> u64 {
        self.bytes()
    }

    fn reads(&self) -> Vec<(&Location, Range<u64>)> {
        Self::reads(self)
    }

    /// A tensor that lies plainly in a local file is hashed as a file is, in the lanes of each core.
    fn start(source: &Arc<NativeSource>, units: &[Self], config: &Config) -> ResultReceiver<Hashed> {
        let (mut in_lanes, mut others) = (Vec::new(), Vec::new());
        for (number, unit) in units.iter().enumerate() {
            match unit.in_place().map(|bytes| (&*bytes.at, bytes)) {
                Some((Location::Path(path), bytes)) => in_lanes.push(LocalFile {
                    number,
                    path: path.into(),
                    part: Some(bytes.offset..bytes.offset + bytes.bytes),
                    size: bytes.bytes,
                    algorithms: vec![Algorithm::Sha256],
                }),
                _ => others.push((number, unit)),
            }
        }
        let ((sender, receiver), threads) = (work::channel(), config.thread_count());
        hash::start_local(source.access().clone(), in_lanes, threads, config.kernel, sender.clone());
        read_in_batches(&sender, source, others, threads, async |unit: &Self, source, on_progress| {
            Ok(unit.run(source, on_progress).await?)
        });
        receiver
    }
}

impl Unit for FileTask {
    type Output = FileDigests;

    const KIND: &str = "file-digests";
    const STAGE: &str = "hashing";
    const NOUN: &str = "file";

    fn places(&self) -> Vec<&Location> {
        vec![self.at()]
    }

    fn size(&self) -> u64 {
        self.bytes()
    }

    fn start(source: &Arc<NativeSource>, units: &[Self], config: &Config) -> ResultReceiver<FileDigests> {
        let threads = config.thread_count();
        // The pieces of a remote file are too small to be worth a thread.
        let has_spare_cores = 2 * units.len() <= threads && units.iter().all(|unit| unit.at().is_local());
        start_reading(source, units, threads, async move |unit: &Self, source, on_progress| {
            if has_spare_cores {
                Ok(unit.run_with(source, on_progress, side_by_side).await?)
            } else {
                Ok(unit.run(source, on_progress).await?)
            }
        })
    }
}

fn side_by_side(here: &mut dyn FnMut(), beside: &mut (dyn FnMut() + Send)) {
    std::thread::scope(|scope| {
        scope.spawn(beside);
        here();
    });
}
