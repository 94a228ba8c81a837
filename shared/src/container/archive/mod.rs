//! Weights files that have no header at their start: PyTorch's, npz and distributed checkpoints.
//!
//! Each reader gives a [`Listing`]. Its tensors make an ordinary [`Header`], whose offsets count
//! from the start of the file. A [`Placement`] beside each says what a header cannot: that a
//! tensor is strided, deflated, or one chunk of a larger one.

pub mod crc;
pub(super) mod placement;
mod ranges;
pub(super) mod zip;

use indexmap::IndexSet;

pub use self::placement::{ChunkPosition, Placement};
pub use self::ranges::Ranges;
pub(crate) use super::distributed;
use super::{npz, torch};
use crate::container::pickle::PickleError;
use crate::header::{Format, Header, Tensor};
use crate::source::SourceError;
use crate::verdict::{Code, Finding};
use crate::{human, limits};

/// What was found in one file.
#[derive(Default)]
pub struct Listing {
    pub tensors: Vec<(Tensor, Placement)>,
    pub metadata: Vec<(String, String)>,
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
            PickleError::UnknownOpcode(_) | PickleError::TooLong => Self::not_read(error.to_string()),
        }
    }
}

impl Listing {
    /// Reads a file that starts as a zip archive or a pickle does.
    pub async fn read(file: &Ranges<'_>, format: Format) -> Self {
        let mut listing = Self::default();
        if let Err(Stop(finding)) = listing.add_file(file, format).await {
            listing.findings.push(*finding);
        }
        listing
    }

    async fn add_file(&mut self, file: &Ranges<'_>, format: Format) -> Result<(), Stop> {
        if format == Format::Pytorch && !zip::starts_archive(file).await? {
            return torch::read_bare(file, self).await;
        }
        let archive = zip::Archive::open(file, zip::LONGEST_END).await?;
        if npz::is_npz(&archive) { npz::read(&archive, self).await } else { torch::read_zip(&archive, "", self).await }
    }

    /// About the bytes of memory that it takes.
    pub(super) fn footprint(&self) -> usize {
        let of_tensors = self.tensors.iter().map(|entry| size_of_val(entry) + entry.0.name.len());
        let of_metadata = self.metadata.iter().map(|entry| size_of_val(entry) + entry.0.len() + entry.1.len());
        of_tensors.chain(of_metadata).chain(self.unusual_imports.iter().map(String::len)).sum()
    }

    /// The header, the placement of each of its tensors, and all findings.
    pub fn finish(mut self) -> (Header, Vec<Placement>, Vec<Finding>) {
        self.findings.extend(imports_warning(&self.unusual_imports));
        self.tensors.sort_by_key(|(tensor, _)| tensor.start);
        let (tensors, placements) = self.tensors.into_iter().unzip();
        (Header { tensors, metadata: self.metadata, ..Header::default() }, placements, self.findings)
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
