//! Claims and facts in, reports out.

mod diff;
mod file;
mod merge;
mod model;
mod opened;
mod peek;
mod report;
mod scan;
mod show;
mod verify;
mod windows;

pub use diff::{Change, Compared, Counts, DiffPlan, DiffReport, Extent, Form, Metrics, Sides, Sizes};
pub use file::{Aspect, FileResult, Outcome, SizeMeaning};
pub use merge::{Adapter, MergePlan};
pub use opened::Opened;
pub use peek::{FileSummary, ModelSummary, PeekReport};
pub use report::Report;
pub use scan::{ScanPlan, ScanReport, Scanned};
pub use show::ShowReport;
pub use verify::{Depth, HashTask, Verification, VerifyReport};
