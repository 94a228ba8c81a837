//! Arguments that several commands take.

use std::io::Read;
use std::os::unix::fs::FileTypeExt;

use anyhow::{Context, Result};
use shardlens_shared::checkpoint::{Input, Mapping, PathMapping};
use shardlens_shared::source::Location;
use shardlens_shared::{limits, text};

/// Where the files are, if not where the manifest says.
#[derive(Clone, clap::Args)]
pub struct Places {
    /// The folder that holds the files [default: the manifest's]
    #[arg(long, value_name = "DIR")]
    root: Option<Location>,
    /// Look under NEW for paths that start with OLD; may be repeated
    #[arg(long = "map", value_name = "OLD=NEW")]
    maps: Vec<Mapping>,
}

impl Places {
    pub fn are_given(&self) -> bool {
        self.root.is_some() || !self.maps.is_empty()
    }
}

impl From<Places> for PathMapping {
    fn from(Places { root, maps }: Places) -> Self {
        Self { root, maps }
    }
}

/// Standard input and the shell's `<(…)` can be read only once, so they are read here, as text.
pub fn read(source: Location) -> Result<Input> {
    let is_pipe =
        |path: &str| path.starts_with("/dev/") && std::fs::metadata(path).is_ok_and(|file| file.file_type().is_fifo());
    let (name, pipe): (String, Box<dyn Read>) = match &source {
        Location::Path(path) if path == "-" => ("standard input".to_owned(), Box::new(std::io::stdin())),
        Location::Path(path) if is_pipe(path) => {
            (path.clone(), Box::new(std::fs::File::open(path).context(path.clone())?))
        }
        _ => return Ok(Input::At(source)),
    };
    let mut bytes = Vec::new();
    pipe.take(limits::MANIFEST_BYTES + 1).read_to_end(&mut bytes).context(name.clone())?;
    Ok(Input::Text { text: text::decode(&bytes).context(name.clone())?, name })
}
