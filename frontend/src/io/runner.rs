//! The browser as the [`Runner`] of a check. Workers hash whole files, and the page does all other units in turn.

use std::any::Any;
use std::cell::RefCell;

use js_sys::Date;
use shardlens_shared::check::HashUnit;
use shardlens_shared::source::{Location, Source, SourceError};
use shardlens_shared::work::{Advance, Progress, Results, Runner, Unit};

use super::worker::Worker;
use super::{Browser, page};

const MOST_WORKERS: usize = 4;

pub struct PageRunner<'a> {
    pub browser: &'a Browser,
    pub on_progress: &'a dyn Fn(Progress),
}

impl Runner for PageRunner<'_> {
    fn source(&self) -> &dyn Source {
        self.browser
    }

    fn now(&self) -> String {
        page::now()
    }

    fn set_progress(&self, progress: Progress) {
        (self.on_progress)(progress);
    }

    async fn complete<U: Unit>(&self, units: &[U]) -> Result<Results<U>, SourceError> {
        let stage = format!("{} in this browser", U::STAGE);
        let bytes = units.iter().map(U::bytes).sum();
        let progress = RefCell::new(Progress { bytes, ..Progress::new(&stage, U::NOUN, units.len()) });
        let started = Date::now();
        let advance = |bytes| {
            let mut progress = progress.borrow_mut();
            progress.bytes_done += bytes;
            progress.seconds = (Date::now() - started) / 1000.0;
            self.set_progress(progress.clone());
            true
        };
        let count_done = || progress.borrow_mut().done += 1;

        let whole_files = units.iter().map(|unit| (unit as &dyn Any).downcast_ref::<HashUnit>());
        if let Some(files) = whole_files.collect::<Option<Vec<_>>>().filter(|files| !files.is_empty()) {
            let results: Box<dyn Any> = Box::new(self.hash_in_workers(&files, &advance, &count_done).await?);
            return Ok(*results.downcast().expect("units of one type have one type of output"));
        }
        let mut results = Vec::new();
        for unit in units {
            results.push(unit.run(self.browser, &advance).await.map_err(|error| error.message));
            count_done();
            self.browser.yield_now().await;
        }
        Ok(results)
    }
}

impl PageRunner<'_> {
    async fn hash_in_workers(
        &self,
        units: &[&HashUnit],
        advance: Advance<'_>,
        count_done: &dyn Fn(),
    ) -> Result<Results<HashUnit>, SourceError> {
        // The largest start first, so that the workers end together.
        let mut queue: Vec<usize> = (0..units.len()).collect();
        queue.sort_by_key(|&n| units[n].size);
        let queue = RefCell::new(queue);
        let largest = || queue.borrow_mut().pop();
        let results = RefCell::new(vec![Err(String::new()); units.len()]);
        let work = async |_| {
            let mut worker = Worker::start().await.map_err(SourceError::other)?;
            while let Some(n) = largest() {
                let result = match units[n].at {
                    // A worker has no token, so the page itself reads what only the server can reach.
                    Location::Path(_) | Location::S3 { .. } => {
                        units[n].run(self.browser, advance).await.map_err(|error| error.message)
                    }
                    _ => worker.hash(self.browser, units[n], advance).await,
                };
                results.borrow_mut()[n] = result;
                count_done();
            }
            Ok::<_, SourceError>(())
        };
        let cores = gloo::utils::window().navigator().hardware_concurrency() as usize;
        futures::future::try_join_all((0..cores.clamp(1, MOST_WORKERS).min(units.len())).map(work)).await?;
        Ok(results.into_inner())
    }
}
