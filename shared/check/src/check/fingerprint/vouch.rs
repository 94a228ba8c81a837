//! What must hold before a manifest vouches for files.
//!
//! `verify` takes a listed digest in place of all other signs of damage. So those are looked at before one is listed.

use foldhash::HashMap;

use crate::check::files::{crcs, digest_fault};
use crate::check::{HashUnit, header_progress};
use crate::checkpoint::{ExpectedFiles, IfAbsent, Input, PathMapping, Scope, Survey};
use crate::digest::{Algorithm, Digest};
use crate::format::Format;
use crate::manifest::native;
use crate::source::{Hashed, Location, SourceError};
use crate::verdict::{Code, Finding};
use crate::work::Runner;

/// The faults that the CRCs of the zip archives in `folder` show, a trainer's state included.
pub async fn check_crcs(runner: &impl Runner, folder: &Input) -> Result<Vec<Finding>, SourceError> {
    let source = runner.source();
    let mut expected = ExpectedFiles::open_without_lists(source, folder, &PathMapping::default()).await?;
    expected
        .entries
        .retain(|entry| entry.model.is_some() && !Format::of_name(&entry.name).is_some_and(Format::has_header));
    let survey = Survey::run(source, &expected, Scope::All, header_progress(runner)).await;
    let crcs = crcs::check(runner, &survey).await?;
    let mut faults: Vec<Finding> = crcs.into_iter().filter_map(|(name, fault)| Some(fault?.about(&name))).collect();
    faults.sort_by(|a, b| a.file.cmp(&b.file));
    Ok(faults)
}

/// Holds `files` against the digests that the Hub, its cache and their folder's lists have `expected` of them.
pub async fn check_claims(
    runner: &impl Runner,
    expected: &ExpectedFiles,
    files: &[native::File],
) -> Result<Vec<Finding>, SourceError> {
    let hashed: HashMap<&str, &native::File> = files.iter().map(|file| (file.path.as_str(), file)).collect();
    let mut faults = Vec::new();
    let mut to_hash = Vec::new();
    for entry in expected.entries.iter().filter(|entry| !entry.claim.digests.is_empty()) {
        let mut algorithms: Vec<Algorithm> = entry.claim.digests.iter().flat_map(Digest::needs).collect();
        algorithms.sort();
        algorithms.dedup();
        match (hashed.get(entry.name.as_str()), &entry.if_absent, &entry.places[..]) {
            (Some(file), ..) if algorithms == [Algorithm::Sha256] => {
                let known = Hashed::new(file.size, [(Algorithm::Sha256, file.sha256.clone())].into());
                faults.extend(digest_fault(&entry.claim, None, Some(&Ok(known))).map(|fault| fault.about(&entry.name)));
            }
            (Some(file), _, [at, ..]) => {
                to_hash.push((entry, HashUnit { at: at.clone(), size: file.size, algorithms }))
            }
            (None, IfAbsent::Fail(why), [at, ..]) if is_absent(runner, at).await => {
                faults.push(Finding::error(Code::MissingFile, why).about(&entry.name));
            }
            _ => {}
        }
    }
    let (entries, units): (Vec<_>, Vec<HashUnit>) = to_hash.into_iter().unzip();
    for (entry, result) in entries.into_iter().zip(runner.complete(&units).await?) {
        faults.extend(digest_fault(&entry.claim, None, Some(&result)).map(|fault| fault.about(&entry.name)));
    }
    Ok(faults)
}

/// A file may also be unhashed because it is the output.
async fn is_absent(runner: &impl Runner, at: &Location) -> bool {
    runner.source().locate(at).await.is_err()
}
