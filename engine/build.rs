//! Fingerprints the source code that computes results, as `RESULTS_VERSION`.
//!
//! Recorded results are reused only by a build with the same fingerprint. A number that is raised
//! by hand would be forgotten at some fix to a decoder, and `--reuse` would then serve wrong results.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{fs, io};

/// All of `shared`, so that a decoder in a new folder or crate cannot be left out.
const SOURCE_FOLDERS: [&str; 2] = ["../shared", "src"];

/// It fixes the libraries that convert and hash. A build from a package may lack it.
const LOCK_FILE: &str = "../Cargo.lock";

fn main() -> io::Result<()> {
    let mut hasher = DefaultHasher::new();
    let lock_file = Path::new(LOCK_FILE).exists().then_some(LOCK_FILE);
    for path in SOURCE_FOLDERS.into_iter().chain(lock_file) {
        println!("cargo::rerun-if-changed={path}");
        add(Path::new(path), &mut hasher)?;
    }
    println!("cargo::rustc-env=RESULTS_VERSION={:016x}", hasher.finish());
    Ok(())
}

/// Adds the name and content of a file, or of all files under a folder.
fn add(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    if path.is_file() {
        (path, fs::read(path)?).hash(hasher);
    } else if path.is_dir() {
        let mut children = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        children.sort();
        for child in children {
            add(&child, hasher)?;
        }
    }
    Ok(())
}
