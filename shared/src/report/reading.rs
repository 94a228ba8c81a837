//! A report from its JSON. A derived reader would compile every kind of row a second time.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::{Details, Report};
use crate::json::Tree;
use crate::request::JobKind;

/// The fields that belong to neither the verdict nor the details.
#[derive(Deserialize)]
struct Stamp {
    kind: JobKind,
    checked_at: String,
    version: String,
}

impl<'de> Deserialize<'de> for Report {
    fn deserialize<D: Deserializer<'de>>(report: D) -> Result<Self, D::Error> {
        read(&Tree::deserialize(report)?).map_err(D::Error::custom)
    }
}

fn read(fields: &Tree) -> Result<Report, serde_json::Error> {
    let Stamp { kind, checked_at, version } = Stamp::deserialize(fields)?;
    let details = match kind {
        JobKind::Verify => Details::Verify(Deserialize::deserialize(fields)?),
        JobKind::Scan => Details::Scan(Deserialize::deserialize(fields)?),
        JobKind::Diff => Details::Diff(Deserialize::deserialize(fields)?),
        JobKind::CheckMerge => Details::CheckMerge(Deserialize::deserialize(fields)?),
        JobKind::CheckConversion => Details::CheckConversion(Deserialize::deserialize(fields)?),
        JobKind::Fingerprint => Details::Fingerprint(Deserialize::deserialize(fields)?),
    };
    Ok(Report { verdict: Deserialize::deserialize(fields)?, checked_at, version, details })
}
