//! All that is known about a source, its one verdict, and the ways in which that travels: as a
//! link, as a saved report, or as one HTML file.

mod audience;
mod bundle;
mod check;
mod files;
mod html;
pub(crate) mod link;
mod markdown;
mod no_verdict;
mod overall;
mod picture;

pub use audience::who_can_open;
pub use bundle::Bundle;
pub use check::{Check, CheckKind};
pub use link::LinkError;
pub use no_verdict::NoVerdict;
pub use overall::Overall;
