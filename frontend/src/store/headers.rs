//! Reading the headers of a source, or of one of its files.

use std::cell::RefCell;
use std::rc::Rc;

use js_sys::Date;
use shardlens_shared::api::Progress;
use shardlens_shared::catalog::Contents;
use shardlens_shared::check::{Opened, PeekReport};
use shardlens_shared::checkpoint::{ExpectedFiles, FileLookup};
use shardlens_shared::share::Check;
use shardlens_shared::source::Source;
use yew::Callback;

use super::task::Task;
use crate::hooks::PtrRc;
use crate::io::{Browser, page};

/// Milliseconds between two updates of a list that is filling.
const BETWEEN_UPDATES: f64 = 150.0;

/// All that some headers show.
#[derive(Clone, PartialEq)]
pub struct Headers {
    pub opened: PtrRc<Opened>,
    pub contents: PtrRc<Contents>,
    pub check: PtrRc<Check>,
}

pub struct HeaderReading {
    pub task: Task<Headers>,
    arrived: Rc<RefCell<Option<PtrRc<Vec<FileLookup>>>>>,
}

impl HeaderReading {
    pub(super) fn new(changed: Callback<()>) -> Self {
        Self { task: Task::new(changed), arrived: Rc::default() }
    }

    /// The files that have been read, while others are still to come.
    pub fn arrived(&self) -> Option<PtrRc<Vec<FileLookup>>> {
        self.arrived.borrow().clone()
    }

    pub(super) fn start(&self, browser: PtrRc<Browser>, files: ExpectedFiles) {
        let arrived = self.arrived.clone();
        self.task.start("reading headers", async move |reporter| {
            let (mut so_far, mut reported_at) = (Vec::new(), 0.0);
            let on_arrival = |file: &FileLookup, done, total| {
                let place = so_far.partition_point(|earlier: &FileLookup| earlier.entry.name < file.entry.name);
                so_far.insert(place, file.clone());
                if Date::now() - reported_at > BETWEEN_UPDATES {
                    arrived.replace(Some(PtrRc::new(so_far.clone())));
                    reporter.report(Progress::of_headers(done, total));
                    reported_at = Date::now();
                }
            };
            let opened = Opened::of(&*browser, files, on_arrival).await;
            browser.yield_now().await;
            let contents = Contents::read(&*browser, &opened).await;
            let check = Check::of_headers(&PeekReport::new(&opened), page::now());
            arrived.take();
            Ok(Headers { opened: PtrRc::new(opened), contents: PtrRc::new(contents), check: PtrRc::new(check) })
        });
    }
}
