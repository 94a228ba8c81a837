//! A result that travels: as a link, as a saved report, or as one HTML file.

mod html;
mod link;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use link::LinkError;

use crate::api::{Task, VerifyRequest};
use crate::check::Report;
use crate::checkpoint::Document;
use crate::finding::Status;
use crate::redact::Redactor;
use crate::source::Source;

/// What is shared. Links and saved reports hold this, so fields may be added but not changed.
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
    pub fn of_manifest(name: String, text: String, now: String) -> Self {
        Self { name, manifest: Some(text), report: None, read: Some((now, crate::VERSION.to_owned())) }
    }

    /// A verification reads best beside its manifest, unless `document` is no longer that one.
    pub fn of_report(report: Report, document: Option<&Document>) -> Self {
        let is_its_own = |document: &&Document| match &report {
            Report::Verify(report) => report.manifest_id == Some(document.id()),
            _ => false,
        };
        let manifest = document.filter(is_its_own).map(|document| document.text.clone());
        Self { name: report.name(), manifest, report: Some(report), read: None }
    }

    pub async fn of_job(source: &dyn Source, task: &Task, report: Report) -> Self {
        let document = match task {
            Task::Verify(VerifyRequest { source: input, .. }) => input.document(source).await,
            _ => None,
        };
        Self::of_report(report, document.as_ref())
    }

    /// Without secrets. With `strip_paths`, each absolute path keeps only its last part.
    pub fn redacted(&self, strip_paths: bool) -> Self {
        let mut redactor = Redactor::new(strip_paths);
        let mut value = serde_json::to_value(Self { manifest: None, ..self.clone() }).expect("plain data serialises");
        redactor.value(&mut value);
        let manifest = self.manifest.as_ref().map(|text| redactor.document(text));
        Self { manifest, ..serde_json::from_value(value).expect("only free text was changed") }
    }

    pub fn status(&self) -> Status {
        let of_manifest = || Some(crate::manifest::read(self.manifest.as_ref()?).ok()?.status());
        self.report.as_ref().map(Report::status).or_else(of_manifest).unwrap_or(Status::Incomplete)
    }

    /// When, by which release and to what depth it was checked.
    pub fn provenance(&self) -> Option<String> {
        let of_manifest = |(at, version): &(String, String)| {
            format!("Read {at} by Shardlens {version} (the manifest alone; no file was opened).")
        };
        self.report.as_ref().map(Report::provenance).or(self.read.as_ref().map(of_manifest))
    }
}
