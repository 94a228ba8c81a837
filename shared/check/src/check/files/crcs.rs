//! A zip archive carries a CRC for each member, so its content can be checked with no digest listed.

use std::ops::Range;

use foldhash::HashMap;
use futures::StreamExt;
use serde::{Deserialize, Serialize};

use crate::checkpoint::{FileLookup, Survey};
use crate::container::{Ranges, crc};
use crate::format::Format;
use crate::human;
use crate::source::{Location, Source, SourceError};
use crate::verdict::{Code, Finding, Status};
use crate::work::{Advance, Runner, Unit};

const AT_ONCE: usize = 16;

/// For each file whose CRCs were checked, by name, the fault if there is one.
pub type Crcs = HashMap<String, Option<Finding>>;

/// A file whose zip archives are to be read whole.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CrcUnit {
    at: Location,
    /// A file of a distributed checkpoint holds many.
    archives: Vec<Range<u64>>,
}

impl Unit for CrcUnit {
    /// The first fault, if there is one.
    type Output = Option<Finding>;

    const KIND: &str = "crc";
    const STAGE: &str = "checking CRCs";
    const NOUN: &str = "archive";

    fn files(&self) -> Vec<&Location> {
        vec![&self.at]
    }

    fn bytes(&self) -> u64 {
        self.archives.iter().map(|archive| archive.end - archive.start).sum()
    }

    async fn run(&self, source: &dyn Source, advance: Advance<'_>) -> Result<Option<Finding>, SourceError> {
        for archive in &self.archives {
            match crc::check(&Ranges::new(source, &self.at, archive.clone()), advance).await {
                Some(fault) if fault.code == Code::UnusableInput => return Err(SourceError::other(fault.message)),
                Some(fault) => return Ok(Some(fault)),
                None => {}
            }
        }
        Ok(None)
    }
}

/// Checks each archive that has no digest listed. A digest covers more, so the others are not read twice.
pub async fn check(runner: &impl Runner, survey: &Survey) -> Result<Crcs, SourceError> {
    let without_digest = survey.files.iter().filter(|file| file.entry.claim.digests.is_empty());
    let plan = async |file: &FileLookup| Some((file.entry.name.clone(), plan_file(runner.source(), file).await?));
    let planned: Vec<_> = futures::stream::iter(without_digest).map(plan).buffered(AT_ONCE).collect().await;
    let (names, units): (Vec<String>, Vec<CrcUnit>) = planned.into_iter().flatten().unzip();
    let results = runner.complete(&units).await?;
    let faults = results.into_iter().map(|result| result.unwrap_or_else(|why| Some(Finding::not_checked(why))));
    Ok(names.into_iter().zip(faults).collect())
}

/// `None` if the file is no archive, or has a fault already.
async fn plan_file(source: &dyn Source, file: &FileLookup) -> Option<CrcUnit> {
    let found = file.sighting.as_ref().ok()?;
    let inspection = &found.inspection;
    if !matches!(inspection.format, Format::Pytorch | Format::Zip)
        || Status::allowed_by(&inspection.findings) != Status::Passed
    {
        return None;
    }
    let whole = 0..inspection.size?;
    let archives = match file.header().and_then(|listing| listing.archives.as_ref()) {
        Some(parts) => parts.clone(),
        None if crc::is_one_archive(&file.entry.name, &Ranges::new(source, &found.at, whole.clone())).await => {
            vec![whole]
        }
        None => return None,
    };
    (!archives.is_empty()).then(|| CrcUnit { at: found.at.clone(), archives })
}

/// Says what a pass by CRCs does not prove.
pub fn note(crcs: &Crcs) -> Option<Finding> {
    let sound = crcs.values().filter(|fault| fault.is_none()).count();
    let message = format!(
        "with no digest listed, the zip CRCs of {} were checked; they show damage, but not that the file is the one meant",
        human::count(sound, "file")
    );
    (sound > 0).then(|| Finding::note(Code::NextStep, message))
}
