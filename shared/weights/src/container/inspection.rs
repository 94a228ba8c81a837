//! What a weights file says about itself, and what is wrong with it, from its first bytes alone.

use std::sync::Arc;

use super::archive::zip;
use super::diagnosis::diagnose;
use super::header::HeaderParser;
use super::{Container, Lister, Listing};
use crate::format::{Format, ZIP_MAGIC, is_first_piece};
use crate::limits;
use crate::source::{Cost, Location, Reader, Source, SourceError};
use crate::verdict::Finding;

/// Everything that the start of a file tells.
#[derive(Clone, Debug, PartialEq)]
pub struct Inspection {
    pub format: Format,
    /// `None` if the server does not tell.
    pub size: Option<u64>,
    /// Changes when the file does.
    pub version: Option<String>,
    pub header: Option<Arc<Listing>>,
    /// They do not name the file yet.
    pub findings: Vec<Finding>,
    pub cost: Cost,
}

/// Enough to recognise any format, and to hold a whole LFS pointer or a usual npy header.
pub const SNIFF_BYTES: u64 = 1024;

/// Reads the header of the file at `at`, which is called `name`. `hint` is its likely length:
/// a good one saves a request. Archives have no header, and a survey lists them later.
pub async fn inspect(
    source: &dyn Source,
    at: &Location,
    name: &str,
    hint: Option<u64>,
) -> Result<Inspection, SourceError> {
    let first_read = match Container::from_name(name).map(|container| container.lister) {
        Some(Lister::Header(HeaderParser { first_read, .. })) => hint.unwrap_or(first_read),
        _ => SNIFF_BYTES,
    };
    let mut reader = Reader::new(source, at);
    let mut bytes = Vec::new();
    reader.fill(&mut bytes, first_read.clamp(SNIFF_BYTES, limits::HEADER_BYTES)).await?;

    let named = Format::of_name(name);
    let format = Format::of_content(&bytes, named);
    let mut findings = Vec::from_iter(diagnose(&bytes, format, named));
    if bytes.starts_with(ZIP_MAGIC) && !is_first_piece(name) {
        findings.extend(zip::check_end(source, at, reader.size()).await?);
    }
    let mut header = None;
    if let Some(Container { holds, lister: Lister::Header(parser), .. }) = Container::find(name, format) {
        let listing = parser.read(&mut reader, bytes, name, &mut findings).await?;
        header = listing.map(|listing| Arc::new(Listing { holds: *holds, ..listing }));
    }
    let version = reader.version().map(str::to_owned);
    Ok(Inspection { format, size: reader.size(), version, header, findings, cost: reader.cost() })
}
