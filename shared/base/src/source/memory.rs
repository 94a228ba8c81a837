//! Files held in memory: the source for tests and fuzzing.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::StreamExt;

use super::{Listed, Located, Location, Reading, Source, SourceError, Span};

/// Contents by path. Its files are at [`Location::Dropped`].
#[derive(Default)]
pub struct Memory(pub BTreeMap<String, Bytes>);

impl<N: Into<String>, C: Into<Bytes>> FromIterator<(N, C)> for Memory {
    fn from_iter<I: IntoIterator<Item = (N, C)>>(files: I) -> Self {
        Self(files.into_iter().map(|(name, content)| (name.into(), content.into())).collect())
    }
}

/// What `at` is among the files at `paths`.
pub fn locate_among<'a>(paths: impl Iterator<Item = &'a str>, at: &Location) -> Result<Located, SourceError> {
    let Location::Dropped(wanted) = at else { return Err(SourceError::missing()) };
    let mut files = Vec::new();
    for path in paths {
        match path.strip_prefix(wanted.as_str()) {
            Some("") => return Ok(Located::file(at)),
            Some(name) if wanted.is_empty() => files.push(Listed::named(name)),
            Some(below) => files.extend(below.strip_prefix('/').map(Listed::named)),
            None => {}
        }
    }
    if files.is_empty() { Err(SourceError::missing()) } else { Ok(Located::Folder { at: at.clone(), files }) }
}

#[async_trait(?Send)]
impl Source for Memory {
    async fn locate(&self, at: &Location) -> Result<Located, SourceError> {
        locate_among(self.0.keys().map(String::as_str), at)
    }

    async fn open(&self, at: &Location, span: Span) -> Result<Reading, SourceError> {
        let Location::Dropped(path) = at else { return Err(SourceError::missing()) };
        let content = self.0.get(path).ok_or_else(SourceError::missing)?;
        let size = content.len() as u64;
        let (start, end) = (span.start.min(size), span.end.unwrap_or(size).min(size));
        let body = futures::stream::iter([Ok(content.slice(start as usize..end as usize))]).boxed_local();
        Ok(Reading { start, size: Some(size), version: None, requests: 1, body })
    }

    async fn pause(&self, _: Duration) {}
}
