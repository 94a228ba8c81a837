//! `shardlens demo`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use shardlens_engine::{Config, system};
use shardlens_shared::checkpoint::PathMapping;
use shardlens_shared::source::Location;
use shardlens_shared::verdict::Status;

use super::Output;
use super::destination::write_set;
use super::serve::{Offer, ServerOptions};
use crate::demo::{Examples, Files};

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
        let folder = match &self.dir {
            Some(dir) => dir.clone(),
            None => std::path::absolute(Config::from_env()?.state_dir)?.join("demo"),
        };
        let Examples { files: Files(files), manifests, folders } = Examples::in_folder(&folder)?;
        let is_written =
            |(path, content): &(PathBuf, Vec<u8>)| std::fs::read(path).is_ok_and(|bytes| bytes == *content);
        if self.dir.is_some() {
            write_set(&files, files.iter().any(is_written))?;
        } else {
            // The state folder is our own, so whatever differs there is put right.
            for (path, content) in files.iter().filter(|file| !is_written(file)) {
                system::write_private_file(path, |file| file.write_all(content))?;
            }
        }

        let place = |path: &Path| Location::Path(path.to_string_lossy().into_owned());
        let mut sources: Vec<Location> = manifests.iter().map(|path| place(path)).collect();
        if !self.no_serve {
            sources.extend(folders.iter().map(|path| place(path)));
            let offer = Offer::new(sources, vec![place(&folder)], PathMapping::default()).await?;
            return self.server.serve(out, offer).await;
        }
        if out.is_json {
            out.answer(&[], serde_json::json!({ "manifests": sources }));
        } else {
            sources.iter().for_each(|source| out.line(source.to_string()));
        }
        Ok(Status::Passed)
    }
}
