//! Reads weights into the caller's memory, for a program that keeps a checkpoint open and may be interrupted.

mod fill;

use std::cell::Cell;
use std::collections::HashMap;
use std::time::{Duration, Instant};

use shardlens_shared::api::Progress;
use shardlens_shared::check::explain_absence;
use shardlens_shared::checkpoint::{Input, PathMapping, Scope};
use shardlens_shared::model::Checkpoint;
use shardlens_shared::preview::PreviewTarget;
use shardlens_shared::quant::Weight;
use shardlens_shared::source::{Location, SourceError};

use self::fill::Filling;
use crate::error::{Error, Result};
use crate::source::WorkerSource;
use crate::{Engine, runtime};

const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

/// Is shown the progress ten times a second, on the calling thread. If it answers `false`, the work ends as
/// [`Error::Interrupted`].
pub type Watcher<'a> = &'a mut dyn FnMut(&Progress) -> bool;

/// A checkpoint whose headers have been read. It keeps no file open.
pub struct Arrays {
    checkpoint: Checkpoint,
    /// Of each weight, by its name.
    positions: HashMap<String, usize>,
    /// Of each file that may change, when its header was read.
    versions: HashMap<Location, String>,
}

impl Arrays {
    /// Reads the headers and configs.
    pub fn open(engine: &Engine, input: &Input, mapping: &PathMapping, watcher: Watcher) -> Result<Self> {
        let headers = Cell::new((0, 0));
        let note = |_: &_, done, total| headers.set((done, total));
        let opening = async { Ok(Checkpoint::open(engine.source(), input, mapping, Scope::Training, note).await?) };
        let progress = || Progress::of_headers(headers.get().0, headers.get().1);
        let checkpoint = watched(opening, progress, watcher)?;

        // In reverse, so that the first of two weights with one name stays.
        let weights = checkpoint.weights.all.iter().enumerate().rev();
        let positions = weights.map(|(position, weight)| (weight.name.to_string(), position)).collect();
        let found = checkpoint.survey.files.iter().filter_map(|file| file.sighting.as_ref().ok());
        let may_change = found.filter(|found| found.at.pinned_commit().is_none());
        let versions = may_change.filter_map(|found| Some((found.at.clone(), found.inspection.version.clone()?)));
        Ok(Self { positions, versions: versions.collect(), checkpoint })
    }

    /// Its files and weights.
    pub fn checkpoint(&self) -> &Checkpoint {
        &self.checkpoint
    }

    /// As [`Checkpoint::find`], but a weight's own name needs no search.
    pub fn find(&self, name: &str) -> Result<Weight> {
        match self.positions.get(name) {
            Some(&position) => Ok(self.checkpoint.weights.all[position].clone()),
            None => Ok(self.checkpoint.find(name).map_err(|why| explain_absence(&self.checkpoint, why))?),
        }
    }

    /// Fills `buffer` with the values of `target`, row by row, on all threads. They are `f32`, or of its
    /// [`PreviewTarget::wide_type`].
    pub fn read_into(
        &self,
        engine: &Engine,
        target: &PreviewTarget,
        buffer: &mut [u8],
        watcher: Watcher,
    ) -> Result<()> {
        let filling = Filling::new(self, &engine.source, target, buffer)?;
        filling.run(engine.config().thread_count(), watcher).map_err(|error| error.about(&target.weight.name))
    }

    /// Fails unless those of `files` that `source` has read still are what their headers described.
    fn ensure_unchanged(&self, source: &WorkerSource, files: &[&Location]) -> Result<(), SourceError> {
        for &at in files {
            let versions = source.confirmed_version(&[at])?.zip(self.versions.get(at));
            if versions.is_some_and(|(now, before)| now != *before) {
                return Err(
                    SourceError::other("it has changed since it was opened; open it again").about(at.file_name())
                );
            }
        }
        Ok(())
    }
}

/// Runs `work` on this thread, and drops it if `watcher` says so.
fn watched<T>(work: impl Future<Output = Result<T>>, progress: impl Fn() -> Progress, watcher: Watcher) -> Result<T> {
    runtime::block_on(async {
        let started = Instant::now();
        let watching = async {
            loop {
                tokio::time::sleep(BETWEEN_LOOKS).await;
                if !watcher(&Progress { seconds: started.elapsed().as_secs_f64(), ..progress() }) {
                    break;
                }
            }
        };
        tokio::select! {
            result = work => result,
            () = watching => Err(Error::Interrupted),
        }
    })
}
