//! Files and folders on this machine. Every call runs on a thread that may block, as a network
//! file system can take long over any of them.

use std::fmt;
use std::fs::{self, File, Metadata};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, stream};
use shardlens_shared::api::Child;
use shardlens_shared::source::{Fault, Listed, Located, Location, Reading, SourceError, Span};
use shardlens_shared::{human, limits};

use super::{Access, hub};
use crate::system::{CACHE_LINE, io_error, lead_for_read};

const PIECE: u64 = 1 << 20;

/// What must stay the same for a file's content to be taken as unchanged. The device is left
/// out, as each node numbers a shared file system in its own way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FileIdentity {
    size: u64,
    modified: (i64, i64),
    changed: (i64, i64),
    inode: u64,
}

impl FileIdentity {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            size: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
            inode: metadata.ino(),
        }
    }
}

/// Job state holds this text.
impl fmt::Display for FileIdentity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { size, modified, changed, inode } = self;
        write!(f, "{size}/{}.{:09}/{}.{:09}/{inode}", modified.0, modified.1, changed.0, changed.1)
    }
}

pub fn open_regular(access: &Access, path: &Path) -> Result<(File, Metadata), SourceError> {
    let file = access.open(path)?;
    match file.metadata().map_err(io_error)? {
        metadata if metadata.is_file() => Ok((file, metadata)),
        metadata if metadata.is_dir() => Err(SourceError::other("Is a directory")),
        _ => Err(SourceError::other("it is a FIFO, socket or device, not a regular file")),
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, SourceError> + Send + 'static,
) -> Result<T, SourceError> {
    tokio::task::spawn_blocking(work).await.map_err(|error| SourceError::other(error.to_string()))?
}

pub fn read_at(file: &File, range: Range<u64>) -> Result<Bytes, SourceError> {
    let length = (range.end - range.start) as usize;
    let mut bytes = Vec::with_capacity(CACHE_LINE + length);
    let lead = lead_for_read(&bytes, range.start);
    bytes.resize(lead, 0);
    while bytes.len() < lead + length {
        let offset = range.start + (bytes.len() - lead) as u64;
        match rustix::io::retry_on_intr(|| rustix::io::pread(file, rustix::buffer::spare_capacity(&mut bytes), offset))
        {
            Ok(0) => return Err(SourceError::ends_early()),
            Ok(_) => {}
            Err(error) => return Err(io_error(error.into())),
        }
    }
    Ok(Bytes::from(bytes).slice(lead..lead + length))
}

pub async fn open(access: Arc<Access>, path: PathBuf, span: Span) -> Result<Reading, SourceError> {
    let (file, metadata) =
        blocking(move || open_regular(&access, &path).map_err(|error| blame_link(&path, error))).await?;
    let (file, end) = (Arc::new(file), span.end.unwrap_or(u64::MAX).min(metadata.len()));
    let pieces = (span.start..end).step_by(PIECE as usize).map(move |start| {
        let file = file.clone();
        blocking(move || read_at(&file, start..end.min(start + PIECE)))
    });
    Ok(Reading {
        start: span.start,
        size: Some(metadata.len()),
        version: Some(FileIdentity::of(&metadata).to_string()),
        requests: 1,
        body: stream::iter(pieces).buffered(1).boxed_local(),
    })
}

pub async fn locate(access: Arc<Access>, path: String) -> Result<Located, SourceError> {
    blocking(move || {
        access.check_path(path.as_ref())?;
        let metadata = fs::metadata(&path).map_err(|error| blame_link(path.as_ref(), io_error(error)))?;
        if !metadata.is_dir() {
            let link = link_target(path.as_ref());
            let at = Location::Path(path);
            return Ok(Located::File { listed: Listed { link, ..Listed::named(at.file_name()) }, at });
        }
        let folder = hub::current_snapshot(path.as_ref()).unwrap_or(path.into());
        access.check_path(&folder)?;
        let mut walk = Walk { access: &access, files: Vec::new(), above: Vec::new() };
        walk.enter(&folder, "")?;
        walk.files.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(Located::Folder { at: Location::Path(folder.to_string_lossy().into_owned()), files: walk.files })
    })
    .await
}

/// What lies directly in `folder`, folders first.
pub fn children(access: &Access, folder: &Path) -> Result<Vec<Child>, SourceError> {
    access.check_path(folder)?;
    let child = |entry: fs::DirEntry| {
        let metadata = access.check_path(&entry.path()).ok().and_then(|()| entry.path().metadata().ok())?;
        Some(Child {
            name: entry.file_name().into_string().ok()?,
            size: (!metadata.is_dir()).then_some(metadata.len()),
        })
    };
    let mut children: Vec<Child> =
        fs::read_dir(folder).map_err(io_error)?.flatten().take(limits::FILES).filter_map(child).collect();
    children.sort_by(|a, b| a.size.is_some().cmp(&b.size.is_some()).then(human::natural_order(&a.name, &b.name)));
    Ok(children)
}

fn link_target(path: &Path) -> Option<String> {
    Some(fs::read_link(path).ok()?.to_string_lossy().into_owned())
}

/// The system calls a link that leads nowhere missing, which callers would take for a file that need not be there.
fn blame_link(path: &Path, error: SourceError) -> SourceError {
    if error.fault == Fault::Missing && path.is_symlink() {
        return SourceError::new(
            Fault::BrokenLink,
            "it is a link to a file that is not there; restore that, or delete the link",
        );
    }
    error
}

/// Whether the link at `path` leads to a folder, or why it leads to nothing that can be read.
fn follow_link(access: &Access, path: &Path) -> Result<bool, SourceError> {
    access.check_path(path)?;
    let target = fs::metadata(path).map_err(|error| blame_link(path, io_error(error)))?;
    if target.is_file() {
        access.open(path)?;
    }
    Ok(target.is_dir())
}

struct Walk<'a> {
    access: &'a Access,
    files: Vec<Listed>,
    /// The device and inode of each folder being listed, so that a link back up is not followed.
    above: Vec<(u64, u64)>,
}

impl Walk<'_> {
    fn enter(&mut self, folder: &Path, prefix: &str) -> Result<(), SourceError> {
        let identity = fs::metadata(folder).map(|metadata| (metadata.dev(), metadata.ino())).map_err(io_error)?;
        if self.above.contains(&identity) {
            return Ok(());
        }
        let entries: Vec<fs::DirEntry> = fs::read_dir(folder).and_then(Iterator::collect).map_err(io_error)?;
        self.above.push(identity);
        for entry in entries.iter().filter(|entry| entry.file_name() != ".git") {
            self.add(entry, format!("{prefix}{}", entry.file_name().to_string_lossy()));
            if self.files.len() > limits::FILES {
                return Err(SourceError::too_many_files());
            }
        }
        self.above.pop();
        Ok(())
    }

    fn add(&mut self, entry: &fs::DirEntry, name: String) {
        let (path, kind) = (entry.path(), entry.file_type().ok());
        let link = kind.filter(fs::FileType::is_symlink).and_then(|_| link_target(&path));
        let is_folder = match link {
            Some(_) => follow_link(self.access, &path),
            None => Ok(kind.is_some_and(|kind| kind.is_dir())),
        };
        let unreadable = match is_folder {
            _ if entry.file_name().to_str().is_none() => Some("its name is not UTF-8; rename it".to_owned()),
            Ok(false) => None,
            Ok(true) => match self.enter(&path, &format!("{name}/")) {
                Ok(()) => return,
                Err(error) => Some(format!("this folder cannot be listed: {error}")),
            },
            Err(error) => Some(error.message),
        };
        self.files.push(Listed { link, unreadable, ..Listed::named(name) });
    }
}
