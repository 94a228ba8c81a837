//! The checks that the browser runs by itself. They are the server's own, with workers to hash.

use std::cell::RefCell;
use std::collections::HashMap;

use js_sys::Date;
use shardlens_shared::api::{Progress, VerifyRequest};
use shardlens_shared::check::{CheckpointPair, DiffCheck, Extent, VerifyCheck};
use shardlens_shared::checkpoint::{Input, PathMapping};
use shardlens_shared::order::Order;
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
    tasks.order_by_key(|task| task.size);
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
    Ok(verification.report(&hashes.into_inner(), page::now()))
}

async fn check_crcs(browser: &Browser, verification: &mut VerifyCheck, tell: &dyn Fn(Progress)) {
    let (tasks, started, mut outcomes) = (verification.crc_tasks(), Date::now(), Vec::new());
    let bytes = tasks.iter().map(|task| task.bytes()).sum();
    let progress = RefCell::new(Progress { bytes, ..Progress::new("checking CRCs", "archive", tasks.len()) });
    let advance = |bytes| {
        let mut progress = progress.borrow_mut();
        progress.bytes_done += bytes;
        progress.seconds = (Date::now() - started) / 1000.0;
        tell(progress.clone());
        true
    };
    for task in &tasks {
        outcomes.push(task.run(browser, &advance).await.map_err(|error| error.message));
        progress.borrow_mut().done += 1;
    }
    verification.record_crcs(outcomes);
}

pub async fn compare_headers(
    browser: &Browser,
    (base, placement): (Location, PathMapping),
    other: Location,
) -> Result<Report, SourceError> {
    let pair = CheckpointPair::open(browser, &Input::At(base), &Input::At(other), &placement, |_, _, _| ()).await?;
    Ok(DiffCheck::new(&pair, Extent::Headers, &[]).report(&[], page::now()))
}
