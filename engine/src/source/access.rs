//! What may be read. A command reads what its user can; a server only what it was started with.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};

use cap_std::fs::OpenOptionsExt as _;
use serde::{Deserialize, Serialize};
use shardlens_shared::source::{Fault, Location, SourceError};
use url::Url;

use super::hub;
use crate::system::io_error;

/// Opening a FIFO would otherwise wait for a writer.
const NONBLOCK: i32 = rustix::fs::OFlags::NONBLOCK.bits() as i32;

/// What an engine may read.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Access {
    /// Whatever its user can.
    Everything,
    /// The Hub, and the places that were allowed.
    Confined(Confinement),
}

/// A list of allowed places, which starts empty.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Confinement {
    /// Folders and single files, without symbolic links.
    paths: Vec<PathBuf>,
    origins: Vec<String>,
    /// Each is `host` or `host:port`.
    hosts: Vec<String>,
    /// Each is a bucket and a key prefix.
    prefixes: Vec<(String, String)>,
}

impl Confinement {
    /// Allows `at` and all that lies under it; for a URL, its whole origin.
    pub fn allow(&mut self, at: &Location) -> Result<(), SourceError> {
        match at {
            Location::Path(path) => {
                let path = soft_canonicalize::soft_canonicalize(path).map_err(|error| io_error(error).about(at))?;
                self.paths.extend(hub::snapshot_dependencies(&path));
                self.paths.push(path);
            }
            Location::Url(url) => self.origins.push(url.origin().ascii_serialization()),
            Location::S3 { bucket, key } => self.prefixes.push((bucket.clone(), key.clone())),
            Location::Hub(_) | Location::Dropped(_) => {}
        }
        Ok(())
    }

    /// Allows every URL of `host`, which may have a `:port`.
    pub fn allow_host(&mut self, host: &str) {
        self.hosts.push(host.to_ascii_lowercase());
    }

    /// The allowed path that holds `path`, and where `path` really is. The refusal is the same
    /// whether or not anything is there.
    fn resolve(&self, path: &Path) -> Result<(&Path, PathBuf), SourceError> {
        let holder = |path: &Path| self.paths.iter().find(|allowed| path.starts_with(allowed));
        let climbs = path.components().any(|part| part == Component::ParentDir);
        match soft_canonicalize::soft_canonicalize(path) {
            Ok(real) => holder(&real).map(|allowed| (allowed.as_path(), real)).ok_or_else(outside),
            Err(error) if !climbs && holder(path).is_some() => Err(io_error(error)),
            Err(_) => Err(outside()),
        }
    }
}

fn outside() -> SourceError {
    let message = "it lies outside the folders that this server may read; start the server with --allow DIR, \
        or map the path if it is another machine's";
    SourceError::new(Fault::Outside, message)
}

impl Access {
    pub(crate) fn check_path(&self, path: &Path) -> Result<(), SourceError> {
        match self {
            Self::Everything => Ok(()),
            Self::Confined(confinement) => confinement.resolve(path).map(drop),
        }
    }

    /// Opens for reading. A link that is swapped in after the check still cannot lead outside.
    pub(crate) fn open(&self, path: &Path) -> Result<File, SourceError> {
        let plainly = |path: &Path| File::options().read(true).custom_flags(NONBLOCK).open(path);
        let Self::Confined(confinement) = self else { return plainly(path).map_err(io_error) };
        let (allowed, real) = confinement.resolve(path)?;
        let (folder, below) = match (real.strip_prefix(allowed), real.parent(), real.file_name()) {
            (Ok(below), ..) if below != Path::new("") => (allowed, below),
            (_, Some(parent), Some(name)) => (parent, Path::new(name)),
            _ => return plainly(&real).map_err(io_error),
        };
        let folder = cap_std::fs::Dir::open_ambient_dir(folder, cap_std::ambient_authority()).map_err(io_error)?;
        let file = folder.open_with(below, cap_std::fs::OpenOptions::new().read(true).custom_flags(NONBLOCK));
        file.map(cap_std::fs::File::into_std).map_err(io_error)
    }

    /// For a URL that is not the Hub's.
    pub(crate) fn check_url(&self, url: &Url) -> Result<(), SourceError> {
        let Self::Confined(Confinement { origins, hosts, .. }) = self else { return Ok(()) };
        let host = url.host_str().unwrap_or_default();
        let with_port = format!("{host}:{}", url.port_or_known_default().unwrap_or_default());
        if origins.contains(&url.origin().ascii_serialization()) || hosts.iter().any(|h| *h == host || *h == with_port)
        {
            return Ok(());
        }
        let message = format!("this server may not fetch from {with_port}; start it with --allow-host {with_port}");
        Err(SourceError::new(Fault::Outside, message))
    }

    pub(crate) fn check_object(&self, bucket: &str, key: &str) -> Result<(), SourceError> {
        let Self::Confined(Confinement { prefixes, .. }) = self else { return Ok(()) };
        let holds = |(allowed, prefix): &(String, String)| allowed == bucket && Path::new(key).starts_with(prefix);
        if prefixes.iter().any(holds) && !key.split('/').any(|part| part == "..") {
            return Ok(());
        }
        let message = "it lies outside what this server may read; start the server with --allow s3://BUCKET/PREFIX";
        Err(SourceError::new(Fault::Outside, message))
    }
}
