//! The checks. Each lists what is in its scope, judges it, and gives a verdict.
//!
//! A check that reads values or whole files comes in three steps: it plans units of work, someone
//! else does those units wherever suits them, and the check turns their results into a report.

mod causes;
mod compare;
mod conversion;
mod damage;
mod diff;
mod files;
mod fingerprint;
mod headers;
mod load;
mod merge;
mod peek;
mod quantization;
mod receipts;
mod scan;
mod show;
#[cfg(test)]
mod tests;
mod unlisted;
mod unused;
mod verify;

pub use compare::CheckpointPair;
pub use conversion::ConversionCheck;
pub use damage::DamageSearch;
pub use diff::DiffCheck;
pub use files::crcs::CrcTask;
pub use fingerprint::{DigestResults, FileDigests, FileTask, FingerprintCheck, TensorTask};
pub(crate) use headers::explain_absence;
pub use merge::{LoraAdapter, MergeCheck};
pub(crate) use peek::check_headers;
pub use peek::{FileSummary, ModelSummary, PeekCheck};
pub use receipts::DigestSide;
pub use scan::ScanCheck;
pub use show::ShowCheck;
pub use verify::{HashTask, VerifyCheck};
