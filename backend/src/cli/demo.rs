//! `shardlens demo`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use shardlens_engine::Config;
use shardlens_shared::checkpoint::PathMapping;
use shardlens_shared::source::Location;
use shardlens_shared::verdict::Status;

use super::Output;
use super::serve::{Offer, ServerOptions};
use crate::demo;

/// Write small example checkpoints, some of them damaged, and open them in the viewer
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  shardlens demo\n  shardlens demo --no-serve --dir examples")]
pub struct Demo {
    /// Where to write them [default: in the state folder]
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
    /// Only write them
    #[arg(long)]
    no_serve: bool,
    #[command(flatten)]
    server: ServerOptions,
}

impl Demo {
    pub async fn run(self, out: &mut Output) -> Result<Status> {
        let folder = match self.dir {
            Some(dir) => dir,
            None => std::path::absolute(Config::from_env()?.state_dir)?.join("demo"),
        };
        let manifests = demo::write(&folder)?;
        let model = demo::write_gguf(&folder)?;
        let place = |path: &Path| Location::Path(path.to_string_lossy().into_owned());
        let sources: Vec<Location> = manifests.iter().map(|path| place(path)).collect();
        if !self.no_serve {
            return self
                .server
                .serve(
                    out,
                    Offer::new([sources, vec![place(&model)]].concat(), vec![place(&folder)], PathMapping::default())
                        .await?,
                )
                .await;
        } else if out.is_json {
            out.answer(&[], serde_json::json!({ "manifests": sources }));
        } else {
            sources.iter().for_each(|source| out.line(source.to_string()));
        }
        Ok(Status::Passed)
    }
}
