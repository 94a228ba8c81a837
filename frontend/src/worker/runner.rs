//! A worker as the [`Runner`] of a check. It shares the units out among helpers.

use std::cell::{Cell, RefCell};
use std::pin::pin;

use futures::channel::{mpsc, oneshot};
use futures::future::{Either, Shared, pending, select, try_join_all};
use futures::lock::Mutex;
use futures::{FutureExt, StreamExt};
use js_sys::Date;
use shardlens_frontend::io::worker::{Inbox, Order, Reply, Worker, from_json, to_json};
use shardlens_frontend::io::{Browser, page};
use shardlens_shared::api::Task;
use shardlens_shared::check;
use shardlens_shared::report::Report;
use shardlens_shared::source::{Location, Source, SourceError};
use shardlens_shared::watch::{Sightings, WatchedSource};
use shardlens_shared::work::{Batch, ChangedFiles, Progress, Results, Runner, STOPPED, Unit, batches};
use wasm_bindgen::{JsCast, JsValue};
use web_sys::WorkerGlobalScope;

use crate::reply;

/// Each has a memory of its own, of about 100 MB.
const MOST_HELPERS: usize = 6;

/// No more than this is downloaded without asking, beside the headers.
const FREE_DOWNLOAD: u64 = 10_000_000;

/// The page draws itself again for each message, so progress is told once in this many milliseconds.
const BETWEEN_MESSAGES: f64 = 100.0;

/// Runs `task`, and follows the page's `orders` meanwhile.
pub async fn check(browser: &Browser, task: &Task, orders: &mut Inbox) -> Result<(Report, Sightings), SourceError> {
    let ((stop, stopped), (agree, agreements)) = (oneshot::channel(), mpsc::unbounded());
    let runner = WorkerRunner {
        browser,
        files: WatchedSource::new(browser, None),
        idle_helpers: RefCell::default(),
        stopped: stopped.shared(),
        agreements: Mutex::new(agreements),
        unasked_bytes: Cell::new(0),
        told_at: Cell::new(0.0),
    };
    let listen = async {
        while let (Order::Download, _) = orders.next().await? {
            _ = agree.unbounded_send(());
        }
        _ = stop.send(());
        pending().await
    };
    let report = select(pin!(check::run(task, &runner)), pin!(listen)).await.factor_first().0?;
    Ok((report, runner.files.sightings()))
}

struct WorkerRunner<'a> {
    browser: &'a Browser,
    files: WatchedSource<&'a Browser>,
    idle_helpers: RefCell<Vec<Worker>>,
    stopped: Shared<oneshot::Receiver<()>>,
    agreements: Mutex<mpsc::UnboundedReceiver<()>>,
    /// Downloaded so far without asking.
    unasked_bytes: Cell<u64>,
    told_at: Cell<f64>,
}

/// The units of one stage, as the helpers work through them.
struct Stage<U: Unit> {
    waiting: RefCell<Vec<Batch<U>>>,
    results: RefCell<Results<U>>,
    progress: RefCell<Progress>,
}

impl<U: Unit> Stage<U> {
    fn after_reading(&self, bytes: u64, started: f64) -> Progress {
        let mut progress = self.progress.borrow_mut();
        progress.bytes_done += bytes;
        progress.seconds = (Date::now() - started) / 1000.0;
        progress.clone()
    }
}

impl Runner for WorkerRunner<'_> {
    fn source(&self) -> &dyn Source {
        &self.files
    }

    fn now(&self) -> String {
        page::now()
    }

    fn set_progress(&self, progress: Progress) {
        if Date::now() - self.told_at.get() > BETWEEN_MESSAGES {
            self.told_at.set(Date::now());
            reply(&Reply::Progress(progress), &JsValue::NULL);
        }
    }

    async fn complete<U: Unit>(&self, units: &[U]) -> Result<Results<U>, SourceError> {
        if units.is_empty() {
            return Ok(Vec::new());
        }
        let cores = js_sys::global().unchecked_into::<WorkerGlobalScope>().navigator().hardware_concurrency();
        let helpers = (cores as usize).clamp(1, MOST_HELPERS);
        let name = format!("{} in this browser", U::STAGE);
        let progress =
            Progress { bytes: units.iter().map(U::bytes).sum(), ..Progress::new(&name, U::NOUN, units.len()) };
        let stage = Stage {
            waiting: RefCell::new(batches(units.iter().cloned().enumerate().collect(), helpers, true)),
            results: RefCell::new(vec![Err(STOPPED.to_owned()); units.len()]),
            progress: RefCell::new(progress),
        };
        let work = async {
            self.ask_to_download(units.iter().map(remote_bytes).sum()).await;
            reply(&Reply::Progress(stage.progress.borrow().clone()), &JsValue::NULL);
            self.files.watch(units.iter().flat_map(U::files)).await;
            let (helpers, started) = (helpers.min(stage.waiting.borrow().len()), Date::now());
            try_join_all((0..helpers).map(|_| self.keep_a_helper_busy(&stage, started))).await
        };
        if let Either::Right((outcome, _)) = select(self.stopped.clone(), pin!(work)).await {
            outcome?;
        }
        Ok(stage.results.take())
    }

    async fn changed_files(&self) -> ChangedFiles {
        self.files.changed_files().await
    }
}

impl WorkerRunner<'_> {
    async fn ask_to_download(&self, bytes: u64) {
        if self.unasked_bytes.get() + bytes <= FREE_DOWNLOAD {
            return self.unasked_bytes.set(self.unasked_bytes.get() + bytes);
        }
        reply(&Reply::WantsDownload(bytes), &JsValue::NULL);
        self.agreements.lock().await.next().await;
    }

    async fn keep_a_helper_busy<U: Unit>(&self, stage: &Stage<U>, started: f64) -> Result<(), SourceError> {
        let idle = self.idle_helpers.borrow_mut().pop();
        let mut helper = match idle {
            Some(helper) => helper,
            None => Worker::start(self.browser, &wasm_bindgen::module()).await?,
        };
        let next_batch = || stage.waiting.borrow_mut().pop();
        while let Some(batch) = next_batch() {
            let (positions, units): (Vec<usize>, Vec<U>) = batch.into_iter().unzip();
            helper.send(&Order::Batch(U::KIND.to_owned()), &to_json(&units))?;
            let results: Results<U> = loop {
                match helper.reply().await? {
                    (Reply::Done, results) => break from_json(&results)?,
                    (Reply::Read(bytes), _) => self.set_progress(stage.after_reading(bytes, started)),
                    _ => {}
                }
            };
            stage.progress.borrow_mut().done += positions.len();
            for (position, result) in positions.into_iter().zip(results) {
                stage.results.borrow_mut()[position] = result;
            }
        }
        self.idle_helpers.borrow_mut().push(helper);
        Ok(())
    }
}

/// About how much of what `unit` reads is not on this machine.
fn remote_bytes(unit: &impl Unit) -> u64 {
    let is_remote = |at: &Location| !matches!(at, Location::Dropped(_));
    match &unit.reads()[..] {
        [] if unit.files().into_iter().any(is_remote) => unit.bytes(),
        reads => reads.iter().filter(|(at, _)| is_remote(at)).map(|(_, range)| range.end - range.start).sum(),
    }
}
