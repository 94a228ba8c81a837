//! A runner that does no work, and answers from what a stopped job has recorded.

use shardlens_shared::source::{Source, SourceError};
use shardlens_shared::work::{Progress, Results, Runner, STOPPED, Unit};

use super::folder::JobFolder;
use super::results;
use crate::source::NativeSource;
use crate::system;

pub struct Recorded<'a> {
    pub source: &'a NativeSource,
    pub folder: &'a JobFolder,
}

impl Runner for Recorded<'_> {
    fn source(&self) -> &dyn Source {
        self.source
    }

    fn now(&self) -> String {
        system::now()
    }

    fn set_progress(&self, _: Progress) {}

    async fn complete<U: Unit>(&self, units: &[U]) -> Result<Results<U>, SourceError> {
        let outputs = results::reusable(self.source, units, [self.folder.results()].into_iter(), "").await;
        Ok(outputs.into_iter().map(|output| output.ok_or_else(|| STOPPED.to_owned())).collect())
    }
}
