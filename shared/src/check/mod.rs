//! Claims and facts in, reports out.

mod diff;
mod file;
mod merge;
mod model;
mod opened;
mod peek;
mod scan;
mod show;
mod verify;
mod windows;

pub use diff::{DiffPlan, Sides};
pub use merge::{Adapter, MergePlan};
pub use opened::Opened;
pub use peek::{FileSummary, ModelSummary, PeekReport};
pub use scan::ScanPlan;
pub use show::ShowReport;
pub use verify::{HashTask, Verification};

pub use crate::compat::reports::{DiffReport, Report, ScanReport, VerifyReport};
pub use crate::report::{
    Aspect, Change, Compared, Counts, FileResult, Form, Metrics, Outcome, Scanned, SizeMeaning, Sizes,
};
pub use crate::request::{Depth, DiffDepth, Extent};
