//! What a file is that lies where an output is to go.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};
use shardlens_engine::system::io_error;
use shardlens_shared::format::Format;
use shardlens_shared::manifest::sums;
use shardlens_shared::share;

use super::{FileId, real_path};

/// Enough of a file to know it by.
const START_BYTES: u64 = 4096;

/// An output replaces an earlier one only of its own kind, so that a summary never takes the place of a receipt.
#[derive(Clone, Copy, PartialEq)]
pub enum OutputKind {
    /// A page, summary, bundle, table or picture.
    Result,
    /// A receipt or a checksum list.
    Manifest,
    Receipt,
    Array,
}

pub struct EarlierFile {
    /// The name that was given, and the name of the file that it leads to.
    names: [String; 2],
    start: Vec<u8>,
}

impl EarlierFile {
    /// `None` if there is nothing to lose: no file, an empty one, a pipe or a device.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        if FileId::at(path).is_none() {
            return Ok(None);
        }
        let mut start = Vec::new();
        let read = File::open(path).and_then(|file| file.take(START_BYTES).read_to_end(&mut start));
        read.map_err(io_error).with_context(|| format!("{} is not replaced, as it cannot be read", path.display()))?;
        let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok((!start.is_empty()).then(|| Self { names: [name(path), name(&real_path(path))], start }))
    }

    /// Whether Shardlens wrote it as an output of this `kind`.
    pub fn is_output(&self, kind: OutputKind) -> bool {
        let text = String::from_utf8_lossy(&self.start);
        let first_line = text.lines().next().unwrap_or_default();
        match kind {
            OutputKind::Result => share::is_export(&text) || crate::cli::png::is_preview(&self.start),
            OutputKind::Manifest => {
                let is_list = sums::Line::parse(first_line.as_bytes()).is_some_and(|line| line.value.len() == 64);
                is_list || self.is_output(OutputKind::Receipt)
            }
            OutputKind::Receipt => text.starts_with("{\n  \"format\": \"shardlens-manifest\""),
            // Our header has a comma and a space after the last size of a shape, and NumPy's has not.
            OutputKind::Array => {
                self.format() == Format::Npy && [", ), }", "(), }"].iter().any(|end| first_line.contains(end))
            }
        }
    }

    pub fn is_weights(&self) -> bool {
        let has_weights_name = self.names.iter().any(|name| Format::of_name(name).is_some());
        has_weights_name || !matches!(self.format(), Format::Text | Format::WebPage | Format::Unknown)
    }

    /// Weights come in more formats than Shardlens knows, and under any name.
    pub fn may_hold_weights(&self) -> bool {
        self.is_weights() || self.format() == Format::Unknown
    }

    pub fn is_page(&self) -> bool {
        self.format() == Format::WebPage || self.names.iter().any(|name| name == "index.html")
    }

    fn format(&self) -> Format {
        Format::of_content(&self.start, None)
    }
}
