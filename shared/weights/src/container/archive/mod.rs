//! What is common to the containers that have no header at their start: PyTorch's, npz and
//! distributed checkpoints. Their tensors are gathered in a [`Draft`], at offsets in the whole file.

pub mod crc;
pub mod placement;
mod ranges;
pub mod zip;

use indexmap::IndexSet;

pub use self::ranges::Ranges;
use super::pickle::PickleError;
use super::{Listing, Metadata, StoredTensor, npz, torch};
use crate::pool::Pool;
use crate::source::SourceError;
use crate::verdict::{Code, Finding};
use crate::{human, limits};

/// What has been found in one file so far.
#[derive(Default)]
pub struct Draft {
    pub tensors: Vec<StoredTensor>,
    pub metadata: Vec<(String, String)>,
    pub rank_record: serde_json::Map<String, serde_json::Value>,
    pub graph: Option<super::onnx::Graph>,
    pub unusual_imports: IndexSet<String>,
    /// They do not name the file yet.
    pub findings: Vec<Finding>,
}

/// Why reading stopped, as a finding that does not name the file yet.
pub struct Stop(pub Box<Finding>);

impl Stop {
    pub(super) fn error(code: Code, cause: impl std::fmt::Display) -> Self {
        Self(Finding::error(code, format!("{cause}; download, copy or save it again")).into())
    }

    pub(super) fn damaged(cause: impl std::fmt::Display) -> Self {
        Self::error(Code::InvalidHeader, cause)
    }

    /// The file may be sound, but is beyond what is read.
    pub(super) fn not_read(cause: impl Into<String>) -> Self {
        Self(Finding::not_checked(cause).into())
    }

    pub(super) fn over_limit(what: &str, limit: u64) -> Self {
        Self::not_read(format!("{what} is larger than the limit of {}", human::bytes(limit)))
    }

    pub(super) fn expands_too_far() -> Self {
        Self::over_limit("what its pickle stands for", limits::PICKLE_EXPANSION as u64)
    }
}

impl From<SourceError> for Stop {
    fn from(error: SourceError) -> Self {
        Self(Finding::unusable(error.message).into())
    }
}

impl From<&PickleError> for Stop {
    fn from(error: &PickleError) -> Self {
        match error {
            PickleError::Cut => Self::error(Code::Truncated, error),
            PickleError::Damaged { .. } => Self::damaged(error),
            PickleError::UnknownOpcode(_) | PickleError::TooLong(_) => Self::not_read(error.to_string()),
        }
    }
}

/// Lists a zip archive. NumPy and PyTorch both write those, under any name, so its members decide.
pub async fn list_zip(file: &Ranges<'_>, draft: &mut Draft) -> Result<(), Stop> {
    let archive = zip::Archive::open(file, zip::LONGEST_END).await?;
    if npz::is_npz(&archive) { npz::read(&archive, draft).await } else { torch::read_zip(&archive, "", draft).await }
}

impl Draft {
    /// About the bytes of memory that it takes.
    pub(super) fn footprint(&self) -> usize {
        let of_tensors =
            self.tensors.iter().map(|tensor| size_of_val(tensor) + size_of_val(tensor.placement()) + tensor.name.len());
        let of_metadata = self.metadata.iter().map(|entry| size_of_val(entry) + entry.0.len() + entry.1.len());
        of_tensors.chain(of_metadata).chain(self.unusual_imports.iter().map(String::len)).sum()
    }

    /// The listing, and all findings.
    pub fn finish(mut self) -> (Listing, Vec<Finding>) {
        self.findings.extend(imports_warning(&self.unusual_imports));
        self.tensors.sort_by_key(|tensor| tensor.start);
        let mut shapes = Pool::default();
        for tensor in &mut self.tensors {
            tensor.shape = shapes.share(&tensor.shape[..]);
        }
        let (tensors, rank_record) = (self.tensors, self.rank_record);
        let metadata = Metadata::from_texts(self.metadata);
        (
            Listing { tensors, metadata, rank_record, graph: self.graph.map(Into::into), ..Listing::default() },
            self.findings,
        )
    }
}

fn imports_warning(imports: &IndexSet<String>) -> Option<Finding> {
    const SHOWN: usize = 20;
    let mut names: Vec<String> = imports.iter().take(SHOWN).map(|name| human::clip(name, 120).into_owned()).collect();
    if imports.len() > SHOWN {
        names.push("and more".to_owned());
    }
    let message = format!(
        "its pickle imports {}, which tensors do not need; nothing was run here, but loading it may run that code, \
         so load it only if you trust its author",
        names.join(", ")
    );
    (!imports.is_empty()).then(|| Finding::warning(Code::PickleImports, message))
}
