//! The predecessor of [`Bundle`].

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::reports::Report;
use super::request::Task;
use crate::checkpoint::Document;
use crate::redact::Redactor;
use crate::share::{Bundle, LinkError, link};
use crate::source::Source;
use crate::verdict::Status;

/// What format version 1 shares: a manifest and one report. Prefer [`Bundle`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Shared {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manifest: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub report: Option<Report>,
    /// For a manifest without a report: when, and by which release, it was read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub read: Option<(String, String)>,
}

impl Shared {
    /// A bundle's JSON is that of this type, with more fields.
    fn successor(&self) -> Bundle {
        serde_json::from_slice(&self.json()).expect("a bundle reads format version 1")
    }

    fn json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("plain data serialises")
    }

    /// Keeps the report with the worst status.
    fn of_bundle(bundle: &Bundle) -> Self {
        let worst = bundle.reports().max_by_key(|report| report.status());
        Self {
            name: bundle.name().to_owned(),
            manifest: bundle.manifest().map(str::to_owned),
            report: worst.map(|report| (**report).clone().into()),
            read: bundle.manifest_read().cloned(),
        }
    }

    pub fn of_manifest(name: String, text: String, now: String) -> Self {
        Self { name, manifest: Some(text), report: None, read: Some((now, crate::VERSION.to_owned())) }
    }

    /// A verification reads best beside its manifest, unless `document` is no longer that one.
    pub fn of_report(report: Report, document: Option<&Document>) -> Self {
        Self::of_bundle(&Bundle::of_report(report.into(), document))
    }

    pub async fn of_job(source: &dyn Source, task: &Task, report: Report) -> Self {
        Self::of_bundle(&Bundle::of_job(source, &task.clone().into(), report.into()).await)
    }

    pub fn status(&self) -> Status {
        self.successor().status()
    }

    /// When, by which release and to what depth it was checked.
    pub fn provenance(&self) -> Option<String> {
        let of_manifest = |(at, version): &(String, String)| {
            format!("Read {at} by Shardlens {version} (the manifest alone; no file was opened).")
        };
        self.report.as_ref().map(Report::provenance).or(self.read.as_ref().map(of_manifest))
    }

    /// Without secrets. With `strip_paths`, each absolute path keeps only its last part.
    pub fn redacted(&self, strip_paths: bool) -> Self {
        Self::of_bundle(&self.successor().redacted(&mut Redactor::new(strip_paths)))
    }

    pub fn html(&self) -> String {
        self.successor().html()
    }

    pub fn pack(&self) -> Result<String, LinkError> {
        link::pack(1, &self.json())
    }

    /// A later link opens too, unless its status rests on something that this type cannot hold.
    pub fn unpack(packed: &str) -> Result<Self, LinkError> {
        let bundle = Bundle::unpack(packed)?;
        let shared = Self::of_bundle(&bundle);
        if shared.status() == bundle.status() { Ok(shared) } else { Err(LinkError::Newer(link::VERSION)) }
    }
}
