//! A zip archive carries a CRC for each member, so its content can be checked with no digest listed.

use foldhash::HashMap;
use futures::StreamExt;

use crate::archive::{Ranges, crc};
use crate::checkpoint::{FileLookup, Survey};
use crate::header::Format;
use crate::human;
use crate::model::Archives;
use crate::source::Source;
use crate::verdict::{Code, Finding, Status};

const AT_ONCE: usize = 4;

/// For each file whose CRCs were checked, by name, the fault if there is one.
pub type Crcs = HashMap<String, Option<Finding>>;

/// Reads the archives that have no digest listed. A digest covers more, so the others are not read twice.
pub async fn check(source: &dyn Source, survey: &Survey, archives: &Archives) -> Crcs {
    let without_digest = survey.files.iter().filter(|file| file.entry.claim.digests.is_empty());
    let check = async |file: &FileLookup| Some((file.entry.name.clone(), check_file(source, file, archives).await?));
    let outcomes: Vec<_> = futures::stream::iter(without_digest).map(check).buffered(AT_ONCE).collect().await;
    outcomes.into_iter().flatten().collect()
}

/// `None` if the file is no archive, or has a fault already.
async fn check_file(source: &dyn Source, file: &FileLookup, archives: &Archives) -> Option<Option<Finding>> {
    let found = file.sighting.as_ref().ok()?;
    let inspection = &found.inspection;
    if !matches!(inspection.format, Format::Pytorch | Format::Zip) || Status::of(&inspection.findings) != Status::Passed
    {
        return None;
    }
    let whole = 0..inspection.size?;
    let parts = match archives.parts.get(&file.entry.name) {
        Some(parts) => &parts[..],
        None if crc::is_one_archive(&file.entry.name, &Ranges::new(source, &found.at, whole.clone())).await => {
            std::slice::from_ref(&whole)
        }
        None => return None,
    };
    for part in parts {
        if let Some(fault) = crc::check(&Ranges::new(source, &found.at, part.clone())).await {
            return Some(Some(fault));
        }
    }
    (!parts.is_empty()).then_some(None)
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
