//! `shardlens site`.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use shardlens_shared::verdict::Status;

use super::Output;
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
        let write = || {
            fs::create_dir_all(&self.dir).and_then(|()| {
                VIEWER_FILES.iter().try_for_each(|(name, content, _)| fs::write(self.dir.join(name), content))
            })
        };
        write().with_context(|| format!("{} cannot be written", self.dir.display()))?;
        if out.is_json {
            out.answer(&[], ());
        }
        Ok(Status::Passed)
    }
}
