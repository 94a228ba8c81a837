//! `shardlens site`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use shardlens_shared::verdict::Status;

use super::Output;
use super::destination::write_set;
use crate::server::VIEWER_FILES;

/// Write the viewer as files for any static web host
#[derive(clap::Args)]
#[command(after_help = "Example:\n  shardlens site ~/public_html/shardlens")]
pub struct Site {
    dir: PathBuf,
}

impl Site {
    pub fn run(self, out: &mut Output) -> Result<Status> {
        ensure!(!VIEWER_FILES.is_empty(), "this binary was built without the viewer");
        let files: Vec<_> = VIEWER_FILES.iter().map(|(name, content)| (self.dir.join(name), content)).collect();
        let page = std::fs::read_to_string(self.dir.join("index.html")).unwrap_or_default();
        let is_earlier_viewer = page.contains("<title>Shardlens</title>") && page.contains("shardlens-frontend");
        write_set(&files, is_earlier_viewer)?;
        if out.is_json {
            out.answer(&[], ());
        }
        Ok(Status::Passed)
    }
}
