//! Runs the engine without the GIL, and takes that back now and then for Ctrl-C, progress and warnings.

use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use shardlens_engine::{Config, Engine, Error, Watcher};
use shardlens_shared::api::Progress;
use shardlens_shared::human;
use tracing::{Dispatch, dispatcher};

use crate::{InputError, ShardlensError};

const SECONDS_BETWEEN_LINES: f64 = 2.0;

/// The engine of one handle, and where it tells of its work.
pub struct Session {
    /// With the process that it was made in.
    engine: Mutex<(u32, Engine)>,
    log: Dispatch,
    /// Lines that any thread has logged, and that the calling thread is yet to show.
    warnings: Arc<Mutex<Vec<String>>>,
    /// A function that takes a line.
    show: Py<PyAny>,
}

impl Session {
    pub fn new(config: Config, show: Py<PyAny>) -> PyResult<Self> {
        let engine = Mutex::new((std::process::id(), Engine::new(config).map_err(raise)?));
        let warnings = Arc::new(Mutex::new(Vec::new()));
        let logged = warnings.clone();
        let log =
            Dispatch::new(shardlens::warnings_to(move |line| logged.lock().expect("no holder panics").push(line)));
        Ok(Self { engine, log, warnings, show })
    }

    /// What a signal handler or `show` raises stops the `work`, and is raised here.
    pub fn run<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&Engine, Watcher) -> Result<T, Error> + Send,
    ) -> PyResult<T> {
        let engine = self.engine().map_err(raise)?;
        let (mut raised, mut next_line) = (None, SECONDS_BETWEEN_LINES);
        let mut watcher = |progress: &Progress| {
            // There is no interpreter to attach to once Python has begun to exit.
            let looked = Python::try_attach(|py| self.look_up(py, progress, &mut next_line));
            looked.is_some_and(|looked| looked.map_err(|error| raised = Some(error)).is_ok())
        };
        let result = py.detach(|| dispatcher::with_default(&self.log, || work(&engine, &mut watcher)));
        raised.map_or(Ok(()), Err)?;
        self.show_warnings(py)?;
        result.map_err(raise)
    }

    /// A forked child gets a new one, since the connections of the old one are its parent's.
    fn engine(&self) -> Result<Engine, Error> {
        let (process, engine) = &mut *self.engine.lock().expect("no holder panics");
        if *process != std::process::id() {
            let own = Engine::new(engine.config().clone())?;
            // Closing them would wait for threads that the child does not have.
            std::mem::forget(std::mem::replace(engine, own));
            *process = std::process::id();
        }
        Ok(engine.clone())
    }

    fn look_up(&self, py: Python<'_>, progress: &Progress, next_line: &mut f64) -> PyResult<()> {
        py.check_signals()?;
        if progress.seconds >= *next_line {
            *next_line = progress.seconds + SECONDS_BETWEEN_LINES;
            self.say(py, &progress.line())?;
        }
        self.show_warnings(py)
    }

    fn show_warnings(&self, py: Python<'_>) -> PyResult<()> {
        let warnings = std::mem::take(&mut *self.warnings.lock().expect("no holder panics"));
        warnings.iter().try_for_each(|line| self.say(py, line))
    }

    fn say(&self, py: Python<'_>, line: &str) -> PyResult<()> {
        self.show.call1(py, (format!("shardlens: {}", human::printable(line)),)).map(drop)
    }
}

/// The exception for an error of the engine.
pub fn raise(error: impl Into<Error>) -> PyErr {
    match error.into() {
        error @ (Error::Input(_) | Error::Config(_)) => InputError::new_err(error.to_string()),
        error => ShardlensError::new_err(error.to_string()),
    }
}
