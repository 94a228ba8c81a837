//! Claims and facts in, reports out. Nothing here reads a file.

mod file;
mod model;
mod peek;
mod report;
mod show;
mod verify;

pub use file::{Aspect, FileResult, Hashed, Outcome, SizeMeaning};
pub use peek::{FileSummary, ModelSummary, PeekReport, TensorRow};
pub use report::Report;
pub use show::ShowReport;
pub use verify::{Depth, HashTask, VerifyReport, hash_tasks};
