//! A bundle as it may leave. Only this can be packed, saved or written, so nothing leaves uncleaned.

use std::io;
use std::ops::Deref;

use serde::Serialize;

use super::{Bundle, LinkError, clean, link, picture};
use crate::catalog::{Filter, Item};
use crate::redact::{Choices, FreeText, Redactor};
use crate::table::Table;
use crate::{limits, manifest};

/// The pixels that a picture keeps in a link, where each takes up to five characters.
const PIXELS_IN_LINK: usize = 1 << 15;

#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Outgoing {
    bundle: Bundle,
    /// All free text of the source, included or not. This and the next are for the sender alone.
    #[serde(skip)]
    pub free_text: Vec<FreeText>,
    /// The secrets and folders that were taken out of what leaves.
    #[serde(skip)]
    pub removed: Vec<String>,
}

/// Takes no more than a link may hold, so that a huge result is refused before all of it is written out.
struct LinkContent(Vec<u8>);

impl io::Write for LinkContent {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let room = limits::LINK_CONTENT_BYTES - self.0.len();
        self.0.write(&bytes[..bytes.len().min(room)])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Deref for Outgoing {
    type Target = Bundle;

    fn deref(&self) -> &Bundle {
        &self.bundle
    }
}

impl Outgoing {
    /// What an earlier sender of `bundle` included stays included.
    pub fn new(mut bundle: Bundle, choices: &Choices) -> Self {
        let include = [choices.include.as_slice(), &bundle.included].concat();
        let mut redactor = Redactor::new(&Choices { include, ..*choices });
        clean::bundle(&mut bundle, &mut redactor);
        let (free_text, removed) = redactor.finish();
        bundle.included = free_text.iter().filter(|text| text.is_included).map(|text| text.field.clone()).collect();
        Self { bundle, free_text, removed }
    }

    pub fn left_out(&self) -> impl Iterator<Item = &FreeText> {
        self.free_text.iter().filter(|text| !text.is_included)
    }

    /// The same without what the headers showed, whose list of tensors may be too large for a link.
    pub fn without_contents(&self) -> Self {
        Self { bundle: Bundle { contents: None, ..self.bundle.clone() }, ..self.clone() }
    }

    /// The text that goes in a link. Large pictures lose detail.
    pub fn pack(&self) -> Result<String, LinkError> {
        let previews = self.previews.iter().map(|preview| picture::shrunk(preview, PIXELS_IN_LINK).into());
        let smaller = Bundle { previews: previews.collect(), ..self.bundle.clone() };
        let mut json = LinkContent(Vec::new());
        serde_json::to_writer(&mut json, &smaller).map_err(|_| LinkError::TooLarge)?;
        link::pack(&json.0)
    }

    /// The main table of its first result. Tensors are listed as its view has them.
    pub fn table(&self) -> Table {
        if let Some(report) = &self.report {
            return report.table();
        }
        if let Some(preview) = self.previews.first() {
            return preview.table();
        }
        if let Some(contents) = &self.contents {
            let view = self.view();
            let listing = if view.stored == Some(true) { &contents.stored } else { contents.weights() };
            let filter = Filter::new(&view.filter);
            let items = listing.items().filter(|item| filter.matches(item.name, item.format));
            return Table::new(Item::titles(listing.is_logical()), items.map(|item| item.cells()));
        }
        let manifest = self.manifest().and_then(|text| manifest::read(text).ok());
        manifest.map(|manifest| manifest.file_table()).unwrap_or_default()
    }
}
