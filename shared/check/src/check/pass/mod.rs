//! One reading of each file, which gives its digests and the statistics of its weights together.

mod sweep;
mod unit;

use indexmap::IndexMap;

pub use self::unit::{PassResults, PassUnit, Swept};
use super::files::Hashes;
use super::{FileUnit, HashUnit};
use crate::digest::Algorithm;
use crate::source::{Location, SourceError};
use crate::values::ScanUnit;
use crate::work::{Results, Runner, Unit};

/// What several checks want of the same files.
pub(super) struct Wanted {
    pub hashes: Vec<HashUnit>,
    pub scans: Vec<ScanUnit>,
    pub receipt_files: Vec<FileUnit>,
}

/// The results of what was [`Wanted`], as if each check had read the files itself.
pub(super) struct Obtained {
    pub hashes: Hashes,
    pub scans: Results<ScanUnit>,
    pub receipt_files: Results<FileUnit>,
}

/// Where the result of a scan's unit comes from.
enum Origin {
    /// A pass, and its place among the scans of that.
    Pass(usize, usize),
    /// Its file is not hashed, so it is done by itself, and may then share that file among threads.
    Alone,
}

pub(super) async fn complete(wanted: Wanted, runner: &impl Runner) -> Result<Obtained, SourceError> {
    // Plain hashing reads further ahead, and shares its recorded results with `verify`.
    if wanted.scans.is_empty() && wanted.receipt_files.is_empty() {
        let results = runner.complete(&wanted.hashes).await?;
        let hashes = wanted.hashes.into_iter().map(|unit| unit.at).zip(results).collect();
        return Ok(Obtained { hashes, scans: Vec::new(), receipt_files: Vec::new() });
    }
    let mut passes: IndexMap<Location, PassUnit> = IndexMap::new();
    for unit in &wanted.hashes {
        pass_of(&mut passes, &unit.at, unit.size).add_algorithms(&unit.algorithms);
    }
    for unit in &wanted.receipt_files {
        let pass = pass_of(&mut passes, &unit.at, unit.size);
        pass.add_algorithms(&[Algorithm::Sha256]);
        pass.tensors.clone_from(&unit.tensors);
    }
    let (mut origins, mut alone) = (Vec::with_capacity(wanted.scans.len()), Vec::new());
    for unit in wanted.scans {
        // The first file is that of the codes. Scales may lie in another.
        match unit.files().first().and_then(|&at| passes.get_index_of(at)) {
            Some(pass) => {
                origins.push(Origin::Pass(pass, passes[pass].scans.len()));
                passes[pass].scans.push(unit);
            }
            None => {
                origins.push(Origin::Alone);
                alone.push(unit);
            }
        }
    }

    let (places, units): (indexmap::IndexSet<Location>, Vec<PassUnit>) = passes.into_iter().unzip();
    let of_passes = runner.complete(&units).await?;
    drop(units);
    let mut of_alone = runner.complete(&alone).await?.into_iter();

    let of_file = |at: &Location| of_passes[places.get_index_of(at).expect("each file has a pass")].as_ref();
    let hashed =
        |unit: &HashUnit| (unit.at.clone(), of_file(&unit.at).map(|it| it.hashed.clone()).map_err(String::clone));
    let measured = |origin: Origin| match origin {
        Origin::Pass(pass, place) => {
            of_passes[pass].as_ref()?.swept.scans.get(place).ok_or("it has no result")?.clone()
        }
        Origin::Alone => of_alone.next().ok_or("it has no result")?,
    };
    Ok(Obtained {
        hashes: wanted.hashes.iter().map(hashed).collect(),
        scans: origins.into_iter().map(measured).collect(),
        receipt_files: wanted.receipt_files.iter().map(|unit| Ok(of_file(&unit.at)?.without_scans())).collect(),
    })
}

fn pass_of<'a>(passes: &'a mut IndexMap<Location, PassUnit>, at: &Location, size: u64) -> &'a mut PassUnit {
    passes.entry(at.clone()).or_insert_with(|| PassUnit::new(at.clone(), size))
}
