//! Why the engine could not do what it was asked.

use shardlens_shared::source::SourceError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A check that finds damage is no error: it ends in a report that says so.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The job was cancelled, and its Slurm tasks with it.
    #[error("cancelled")]
    Cancelled,
    /// A source cannot be opened, read or understood.
    #[error(transparent)]
    Input(#[from] SourceError),
    /// A GPU was asked for, and there is none. The text says how to get one.
    #[error("no GPU adapter was found. {0}; or use --device cpu")]
    NoGpu(String),
    /// The GPU failed during the work. The same work may succeed on the CPU.
    #[error("the GPU failed: {0}")]
    GpuLost(String),
    /// A fault of Shardlens itself, or a thread that the system would not start.
    #[error("{0}")]
    Internal(String),
}

impl Error {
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
