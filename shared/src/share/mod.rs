//! All that is known about a source, its one verdict, and the ways in which that travels: as a
//! link, as a saved report, or as one HTML file.

mod audience;
mod bundle;
mod check;
mod clean;
mod files;
mod html;
mod link;
mod markdown;
mod no_verdict;
mod outgoing;
mod overall;
mod picture;

pub use audience::who_can_open;
pub use bundle::Bundle;
pub use check::Check;
pub use link::LinkError;
pub use no_verdict::NoVerdict;
pub use outgoing::Outgoing;
pub use overall::Overall;

/// Whether a file that begins with `start` is a page, summary, bundle or table that Shardlens wrote.
pub fn is_export(start: &str) -> bool {
    let has_results = [r#"","manifest":""#, r#"","report":{"#, r#"","checks":["#].iter().any(|key| start.contains(key));
    let is_bundle = start.starts_with(r#"{"name":"#) && has_results || start.starts_with(r#"{"nothing_was_checked":"#);
    is_bundle || html::is_page(start) || start.starts_with(markdown::TITLE) || crate::table::is_export(start)
}
