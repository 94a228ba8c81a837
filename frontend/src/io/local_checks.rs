//! The checks that the browser runs by itself. They are the server's own, with workers to hash.

use std::cell::RefCell;
use std::collections::HashMap;

use js_sys::Date;
use shardlens_shared::api::{DiffDepth, FingerprintRequest, PairingOptions, Progress, VerifyRequest};
use shardlens_shared::check::{CheckpointPair, DiffCheck, DigestResults, DigestSide, FingerprintCheck, VerifyCheck};
use shardlens_shared::checkpoint::{Input, PathMapping};
use shardlens_shared::report::Report;
use shardlens_shared::source::{Location, SourceError};

use super::worker::Worker;
use super::{Browser, page};

const MOST_WORKERS: usize = 4;

pub async fn verify(
    browser: &Browser,
    request: &VerifyRequest,
    tell: impl Fn(Progress),
) -> Result<Report, SourceError> {
    let mut verification =
        VerifyCheck::plan(browser, request, |_, done, total| tell(Progress::of_headers(done, total))).await?;
    check_crcs(browser, &mut verification, &tell).await;
    let mut tasks = verification.tasks();
    tasks.sort_by_key(|task| task.size);
    let workers =
        (gloo::utils::window().navigator().hardware_concurrency() as usize).clamp(1, MOST_WORKERS).min(tasks.len());
    let progress = Progress {
        bytes: tasks.iter().map(|task| task.size).sum(),
        ..Progress::new("hashing in this browser", "file", tasks.len())
    };
    let (progress, tasks) = (RefCell::new(progress), RefCell::new(tasks));
    let (hashes, started) = (RefCell::new(HashMap::new()), Date::now());
    let advance = |bytes| {
        let mut progress = progress.borrow_mut();
        progress.bytes_done += bytes;
        progress.done = hashes.borrow().len();
        progress.seconds = (Date::now() - started) / 1000.0;
        tell(progress.clone());
    };
    let work = async |_| {
        let mut worker = Worker::start().await.map_err(SourceError::other)?;
        let largest = || tasks.borrow_mut().pop();
        while let Some(task) = largest() {
            let result = worker.hash(browser, &task, advance).await;
            hashes.borrow_mut().insert(task.at, result);
        }
        Ok::<_, SourceError>(())
    };
    futures::future::try_join_all((0..workers).map(work)).await?;
    let hashes = hashes.into_inner();
    if let Some(search) = verification.search_damage(browser, &hashes).await {
        verification.record_damage(&search, &hash_tensors(browser, search.fingerprint(), &tell).await);
    }
    Ok(verification.report(&hashes, page::now()))
}

pub async fn fingerprint(
    browser: &Browser,
    request: &FingerprintRequest,
    tell: &dyn Fn(Progress),
) -> Result<Report, SourceError> {
    let check =
        FingerprintCheck::plan(browser, request, |_, done, total| tell(Progress::of_headers(done, total))).await?;
    Ok(check.report(&hash_tensors(browser, &check, tell).await, page::now()))
}

async fn hash_tensors(browser: &Browser, check: &FingerprintCheck, tell: &dyn Fn(Progress)) -> DigestResults {
    let bytes = check.tensor_tasks().iter().map(|task| task.bytes()).sum();
    let progress = RefCell::new(Progress { bytes, ..Progress::new("hashing tensors in this browser", "", 0) });
    check.run_tasks(browser, &counter(&progress, tell)).await
}

/// Adds the bytes that it is told to `progress`, and passes that on.
fn counter<'a>(progress: &'a RefCell<Progress>, tell: &'a dyn Fn(Progress)) -> impl Fn(u64) -> bool + 'a {
    let started = Date::now();
    move |bytes| {
        let mut progress = progress.borrow_mut();
        progress.bytes_done += bytes;
        progress.seconds = (Date::now() - started) / 1000.0;
        tell(progress.clone());
        true
    }
}

async fn check_crcs(browser: &Browser, verification: &mut VerifyCheck, tell: &dyn Fn(Progress)) {
    let (tasks, mut outcomes) = (verification.crc_tasks(), Vec::new());
    let bytes = tasks.iter().map(|task| task.bytes()).sum();
    let progress = RefCell::new(Progress { bytes, ..Progress::new("checking CRCs", "archive", tasks.len()) });
    let advance = counter(&progress, tell);
    for task in &tasks {
        outcomes.push(task.run(browser, &advance).await.map_err(|error| error.message));
        progress.borrow_mut().done += 1;
    }
    verification.record_crcs(outcomes);
}

/// Compares digests if either side is a receipt, and else headers.
pub async fn compare(
    browser: &Browser,
    (base, placement): (Input, PathMapping),
    other: Location,
    tell: &dyn Fn(Progress),
) -> Result<Report, SourceError> {
    let other = Input::At(other);
    let receipts = (DigestSide::of_receipt(browser, &base).await?, DigestSide::of_receipt(browser, &other).await?);
    let [base, other] = match receipts {
        (None, None) => {
            let pair = CheckpointPair::open(browser, &base, &other, &placement, |_, _, _| ()).await?;
            return Ok(DiffCheck::new(&pair, DiffDepth::Headers, &[]).report(&[], page::now()));
        }
        (Some(base), Some(other)) => [base, other],
        (Some(base), None) => {
            let other =
                hash_for(browser, &base, FingerprintRequest::new(other, placement.without_root()), tell).await?;
            [base, other]
        }
        (None, Some(other)) => {
            [hash_for(browser, &other, FingerprintRequest::new(base, placement), tell).await?, other]
        }
    };
    Ok(base.compare(&other, &PairingOptions::default(), &[], page::now()))
}

/// The side opposite `receipt`. It is hashed, unless that would mean downloading it unasked.
async fn hash_for(
    browser: &Browser,
    receipt: &DigestSide,
    request: FingerprintRequest,
    tell: &dyn Fn(Progress),
) -> Result<DigestSide, SourceError> {
    if !matches!(request.source, Input::At(Location::Dropped(_))) {
        let check = FingerprintCheck::plan(browser, &request, |_, _, _| ()).await?;
        return Ok(DigestSide::of_checkpoint(&check, &DigestResults::default()));
    }
    let check = receipt.plan_opposite(browser, &request, |_, _, _| ()).await?;
    let results = hash_tensors(browser, &check, tell).await;
    Ok(DigestSide::of_checkpoint(&check, &results))
}
