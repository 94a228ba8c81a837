//! Why the engine could not do what it was asked.

use std::path::{Path, PathBuf};

use shardlens_shared::source::SourceError;

/// The result of anything that the engine does.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A check that finds damage is no error: it ends in a report that says so.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// The job was cancelled, and its Slurm tasks with it.
    #[error("cancelled")]
    Cancelled,
    /// The work here was stopped, but the job's Slurm tasks go on.
    #[error("interrupted")]
    Interrupted,
    /// The job was another process's, and ended without a report for this reason.
    #[error("{0}")]
    Stopped(String),
    /// The job with this id cannot be resumed, since it has not ended.
    #[error("job {0} is still running")]
    JobActive(String),
    /// A setting cannot be used.
    #[error("{0}")]
    Config(String),
    /// A source cannot be opened, read or understood.
    #[error(transparent)]
    Input(#[from] SourceError),
    /// A GPU was asked for, and there is none. The text says how to get one.
    #[error("no GPU adapter was found. {0}; or use --device cpu")]
    NoGpu(String),
    /// The GPU failed during the work. The same work may succeed on the CPU.
    #[error("the GPU failed: {0}")]
    GpuLost(String),
    /// A file in the state folder cannot be used.
    #[error("{} cannot be {action}: {cause}", path.display())]
    State {
        /// The file or folder.
        path: PathBuf,
        /// Such as `read` or `written`.
        action: &'static str,
        /// The system's words, which name no path.
        cause: String,
    },
    /// The state folder holds as much of something as it may.
    #[error("{0}")]
    Limit(String),
    /// A job array cannot be submitted, followed or cancelled.
    #[error("{0}")]
    Slurm(String),
    /// A fault of Shardlens itself, or a thread that the system would not start.
    #[error("{0}")]
    Internal(String),
}

impl Error {
    pub(crate) fn state(path: &Path, action: &'static str, cause: impl ToString) -> Self {
        Self::State { path: path.to_owned(), action, cause: cause.to_string() }
    }

    /// Puts what the failure is about before the message of a bad input.
    pub fn about(self, subject: impl std::fmt::Display) -> Self {
        match self {
            Self::Input(error) => Self::Input(error.about(subject)),
            other => other,
        }
    }
}

/// For callers that only know the errors of a source, such as the server's clients.
impl From<Error> for SourceError {
    fn from(error: Error) -> Self {
        match error {
            Error::Input(error) => error,
            other => Self::other(other.to_string()),
        }
    }
}
