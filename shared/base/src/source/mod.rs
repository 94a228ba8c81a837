//! Where bytes come from. All logic is written against [`Source`]; the backend and the viewer
//! each supply one.

mod hashed;
mod http;
mod hub;
mod location;
pub mod memory;
mod metered;
mod patience;
mod prefetched;
mod reader;

use std::ops::Range;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::LocalBoxStream;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use hashed::{Hashed, hash_source};
pub use http::{HEADERS_READ, Remote, Request, Response, Transport, may_pass};
pub use hub::{DEFAULT_ENDPOINT, HubPath, RepoKind};
pub use location::Location;
pub use location::split_name;
pub use metered::Metered;
pub use patience::{FEWEST_RETRIES, PATIENCE, persist};
pub use prefetched::{Prefetched, joined_ranges};
pub use reader::{Cost, Reader, read_all, read_range};

use crate::digest::Digest;

/// A place that lists folders and reads ranges of files.
#[async_trait(?Send)]
pub trait Source {
    /// Tells a file from a folder, lists the folder, and pins a moving revision.
    async fn locate(&self, at: &Location) -> Result<Located, SourceError>;

    /// Starts reading. The answer may begin before `span` and run past it.
    async fn open(&self, at: &Location, span: Span) -> Result<Reading, SourceError>;

    /// Waits, before a retry.
    async fn pause(&self, duration: Duration);

    /// Lets other work run during a long computation, as a page must to stay alive.
    async fn yield_now(&self) {}

    /// Exactly the bytes in `range`.
    async fn read(&self, at: &Location, range: Range<u64>) -> Result<Bytes, SourceError> {
        read_range(self, at, range).await
    }
}

/// The bytes from `start` up to `end`, or to the end of the file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub start: u64,
    pub end: Option<u64>,
}

/// Bytes as they arrive. Dropping it cuts the transfer off.
pub type Body = LocalBoxStream<'static, Result<Bytes, SourceError>>;

/// An open read.
pub struct Reading {
    /// The offset of the body's first byte.
    pub start: u64,
    /// The size of the whole file, if the source tells.
    pub size: Option<u64>,
    /// Changes when the file is replaced.
    pub version: Option<String>,
    /// How many requests it took to get here.
    pub requests: u32,
    pub body: Body,
}

/// What a location turned out to be.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Located {
    File { at: Location, listed: Listed },
    Folder { at: Location, files: Vec<Listed> },
}

impl Located {
    /// A file about which nothing more is known.
    pub fn file(at: &Location) -> Self {
        Self::File { at: at.clone(), listed: Listed::named(at.file_name()) }
    }
}

/// A file in a listing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Listed {
    /// The path below the folder, with `/` between its parts.
    pub name: String,
    /// What the place itself says the file must be. Only the Hub makes such claims.
    pub size: Option<u64>,
    pub digests: Vec<Digest>,
    /// Where the file points, if it is a symbolic link.
    pub link: Option<String>,
    /// Why this entry cannot be looked into, as with a folder that cannot be listed or a link that leads nowhere.
    pub unreadable: Option<String>,
}

impl Listed {
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}

/// The kinds of failure that callers treat differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Fault {
    /// There is no such file.
    Missing,
    /// It is a symbolic link to a file that is not there. That is never the same as having no such file.
    BrokenLink,
    /// The place wants other credentials.
    Denied,
    /// The server was not started with this path or host.
    Outside,
    /// The browser would not let the page read the answer.
    Blocked,
    /// The connection broke or stalled; trying again may work.
    Interrupted,
    /// The Shardlens server wants its access token.
    NeedsToken,
    Other,
}

/// A failure to list or read. The message leaves naming the file to the caller.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{message}")]
pub struct SourceError {
    pub fault: Fault,
    pub message: String,
}

impl SourceError {
    pub fn new(fault: Fault, message: impl Into<String>) -> Self {
        Self { fault, message: message.into() }
    }

    pub fn missing() -> Self {
        Self::new(Fault::Missing, "no such file or folder")
    }

    pub fn other(message: impl Into<String>) -> Self {
        Self::new(Fault::Other, message)
    }

    pub fn ends_early() -> Self {
        Self::other("the file ends before the data that its header lists")
    }

    pub fn changed() -> Self {
        Self::other("the file changed while it was being read; try again once it is at rest")
    }

    pub fn cancelled() -> Self {
        Self::other("it was cancelled")
    }

    pub fn too_many_files() -> Self {
        Self::other(format!("it holds more than the limit of {}", crate::human::count(crate::limits::FILES, "file")))
    }

    /// Puts what the failure is about before the message.
    pub fn about(self, subject: impl std::fmt::Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }
}
