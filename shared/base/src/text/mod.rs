//! From a document as someone saved or pasted it to clean text or a JSON value.
//!
//! Clean-up blanks characters out instead of removing them, so that the line and column in an
//! error are those of the original.

mod decode;
mod json;
mod room;
mod table;
mod unwrap;
mod yaml;

pub use decode::decode;
pub use json::parse_json;
pub use room::ensure_json_fits;
pub use table::parse_table;
pub use unwrap::unwrap;
pub use yaml::parse_yaml;

/// Lines of title or prompt that may precede a pasted document.
pub const TITLE_LINES: usize = 5;

/// Why a document cannot be read.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum TextError {
    #[error("line {line}, column {column}: {cause}")]
    At { line: usize, column: usize, cause: String },
    #[error("{0}")]
    Whole(String),
}

impl TextError {
    pub fn whole(cause: impl Into<String>) -> Self {
        Self::Whole(cause.into())
    }
}
