//! All of one source's results. A page shows this, and a link, saved report or HTML file holds it.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Check, LinkError, Overall, link, picture};
use crate::catalog::Contents;
use crate::checkpoint::{Document, ExpectedFiles};
use crate::json;
use crate::manifest::Understood;
use crate::preview::PreviewRequest;
use crate::receipt::Receipt;
use crate::report::{Report, VerifyDetails};
use crate::request::{Kind, Task};
use crate::source::Source;
use crate::values::Preview;
use crate::verdict::Status;
use crate::view::{SourceTab, ViewState};

/// Cloning is cheap. Links and saved reports hold this as JSON, so fields may be added but not
/// changed. Format version 1 had only the first four.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Bundle {
    pub(super) name: String,
    /// Its text: as written at home and in format versions 1 and 2, and as [`Understood`] once it has left.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) manifest: Option<Arc<str>>,
    /// The first report.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) report: Option<Arc<Report>>,
    /// When, and by which release, the manifest was read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) read: Option<(String, String)>,
    /// Each of another kind.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) more_reports: Vec<Arc<Report>>,
    /// The checks that have no report: of the manifest, of headers and of a preview.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) checks: Vec<Check>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) contents: Option<Arc<Contents>>,
    /// One, or those of a base, the other side and their difference.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "picture::sound_previews")]
    pub(super) previews: Vec<Arc<Preview>>,
    /// The fields of the view that the sender had open.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) view: Vec<(String, String)>,
    /// The manifest as written, if the sender included that. It is only for reading.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) document: Option<Arc<str>>,
    /// The fields of free text that the sender included.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) included: Vec<String>,
}

impl Bundle {
    /// With no results yet. `name` is the source's.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub fn of_manifest(name: impl Into<String>, document: &Document, now: String) -> Self {
        Self {
            manifest: Some(document.text.as_str().into()),
            read: Some((now.clone(), crate::VERSION.to_owned())),
            checks: vec![Check::of_manifest(document, now)],
            ..Self::new(name)
        }
    }

    /// What is known of an opened source before any listed file is read.
    pub fn of_source(files: &ExpectedFiles, now: String) -> Self {
        match files.document() {
            Some(document) => Self::of_manifest(&files.name, document, now),
            None => Self::new(&files.name),
        }
    }

    /// It opens on the picture.
    pub fn of_preview(name: impl Into<String>, request: &PreviewRequest, preview: Preview, now: String) -> Self {
        let PreviewRequest { slice, mut rows, mut columns, .. } = request.clone();
        if request.samples.is_some() {
            let window = preview.picture.window.clone();
            (rows, columns) = (Some(window.rows), Some(window.columns));
        }
        let mut bundle = Self::new(name);
        bundle.set_view(&ViewState { tensor: preview.tensor.clone(), slice, rows, columns, ..ViewState::default() });
        bundle.add_check(Check::of_preview(&preview, now));
        bundle.set_previews(vec![preview.into()]);
        bundle
    }

    /// A verification reads best beside its manifest, unless that has changed since.
    pub async fn of_job(source: &dyn Source, task: &Task, report: Report) -> Self {
        let mut bundle = Self::new(report.name());
        bundle.add_report(report.into());
        if bundle.verification().is_some()
            && let Some(document) = task.sources().first.document(source).await
            && bundle.verification().is_some_and(|details| details.manifest_id == Some(document.id()))
        {
            bundle.manifest = Some(document.text.into());
        }
        bundle
    }

    /// It takes the place of an earlier report on its page. So a source has one comparison at a time.
    pub fn add_report(&mut self, report: Arc<Report>) {
        let others = self.reports().filter(|other| other.kind.tab() != report.kind.tab());
        let mut reports: Vec<Arc<Report>> = others.cloned().chain([report.clone()]).collect();
        self.report = Some(reports.remove(0));
        self.more_reports = reports;
    }

    /// It takes the place of an earlier check of its kind.
    pub fn add_check(&mut self, check: Check) {
        self.checks.retain(|other| other.kind != check.kind);
        self.checks.push(check);
    }

    /// Makes warnings fail its checks. A job's report is already as strict as its job was.
    pub fn strict(&mut self) {
        self.checks.iter_mut().for_each(|check| check.verdict.strict());
    }

    pub fn set_contents(&mut self, contents: Option<Arc<Contents>>) {
        self.contents = contents;
    }

    pub fn set_previews(&mut self, previews: Vec<Arc<Preview>>) {
        self.previews = previews;
    }

    /// Keeps what `view` looks at, but not where it finds the source, which differs for a reader.
    pub fn set_view(&mut self, view: &ViewState) {
        let pairs = view.clone().within(&ViewState::default()).pairs();
        self.view = pairs.into_iter().map(|(name, text)| (name.to_owned(), text)).collect();
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The manifest's text.
    pub fn manifest(&self) -> Option<&str> {
        self.manifest.as_deref()
    }

    /// The manifest as it was written, unless that stayed with the sender.
    pub fn document(&self) -> Option<&str> {
        self.document.as_deref().or(self.manifest().filter(|text| !Understood::is_text_of_one(text)))
    }

    pub fn reports(&self) -> impl Iterator<Item = &Arc<Report>> {
        self.report.iter().chain(&self.more_reports)
    }

    pub(super) fn verification(&self) -> Option<&VerifyDetails> {
        self.reports().find_map(|report| report.details.verification())
    }

    /// The digests of its tensors: those that were computed, or else those that its manifest lists.
    pub fn receipt(&self) -> Option<Receipt> {
        let computed = self.reports().find_map(|report| Some(report.details.digests()?.receipt.clone()));
        computed.or_else(|| Document::parse(self.manifest()?.to_owned()).ok()?.receipt()?.ok())
    }

    pub fn contents(&self) -> Option<&Arc<Contents>> {
        self.contents.as_ref()
    }

    pub fn previews(&self) -> &[Arc<Preview>] {
        &self.previews
    }

    /// The view that the sender had open.
    pub fn view(&self) -> ViewState {
        ViewState::from_pairs(&self.view).within(&ViewState::default())
    }

    /// Whether it says anything about files, beyond what its manifest says.
    pub fn has_results(&self) -> bool {
        let has_other_checks = self.checks.iter().any(|check| check.kind != Kind::Manifest);
        self.report.is_some() || self.contents.is_some() || has_other_checks
    }

    /// The one verdict on all its results.
    pub fn overall(&self) -> Overall {
        Overall::of(self.all_checks())
    }

    /// The verdict that the page `tab` starts with. A comparison is about another file than the source is.
    pub fn overall_on(&self, tab: SourceTab) -> Overall {
        let (comparison, own): (Vec<Check>, _) = self.all_checks().into_iter().partition(|it| it.kind.is_comparison());
        let is_of_comparison = !comparison.is_empty() && (tab == SourceTab::Diff || own.is_empty());
        Overall::of(if is_of_comparison { comparison } else { own })
    }

    fn all_checks(&self) -> Vec<Check> {
        let mut checks: Vec<Check> = self.reports().map(|report| Check::of_report(report)).collect();
        checks.extend(self.checks.iter().cloned());
        let judges_manifest = |check: &Check| matches!(check.kind, Kind::Manifest | Kind::Verify | Kind::Check);
        if !checks.iter().any(judges_manifest) {
            checks.extend(self.judge_manifest());
        }
        checks
    }

    /// Format version 1 holds a manifest without its verdict.
    fn judge_manifest(&self) -> Option<Check> {
        let document = Document::parse(self.manifest()?.to_owned()).ok()?;
        let (checked_at, version) = self.read.clone().unwrap_or_default();
        Some(Check { version, ..Check::of_manifest(&document, checked_at) })
    }

    pub fn status(&self) -> Status {
        self.overall().status()
    }

    /// Reads the text of a link of any format version so far.
    pub fn unpack(packed: &str) -> Result<Self, LinkError> {
        json::read(&link::unpack(packed)?).map_err(|_| LinkError::Damaged)
    }
}
