//! What comes first on every page of a source: its one verdict, and the findings behind it.

use shardlens_shared::api::Kind;
use shardlens_shared::human;
use shardlens_shared::name::family;
use shardlens_shared::share::{Bundle, Check, Overall};
use shardlens_shared::source::{Fault, Location, SourceError};
use shardlens_shared::table::Tone;
use shardlens_shared::verdict::{Code, Finding, Severity};
use shardlens_shared::view::{SourceTab, ViewState, in_page_words};
use yew::prelude::*;

use super::{TokenForm, pictures_of_tensor, text};
use crate::hooks::PtrRc;
use crate::router::{Link, use_router};

/// Few, so that the page's own content starts on the first screen.
const SHOWN_AT_FIRST: usize = 3;
const MOST_FINDINGS: usize = 200;

/// So that no status is told by colour alone.
pub fn symbol(tone: Tone) -> &'static str {
    match tone {
        Tone::Good => "✓",
        Tone::Neutral => "•",
        Tone::Doubtful => "!",
        Tone::Bad => "✕",
    }
}

pub fn badge(tone: Tone, word: &str) -> Html {
    html! {
        <span class={classes!("badge", tone.to_string())}>
            <span aria-hidden="true">{ symbol(tone) }{ " " }</span>{ text(word) }
        </span>
    }
}

/// What findings can lead to, on this source's pages.
#[derive(Clone, PartialEq)]
pub struct Targets {
    /// The names of the files that have a page.
    pub files: PtrRc<Vec<String>>,
    /// The source itself, which may be a folder with a report.
    pub folder: Option<Location>,
    pub bundle: PtrRc<Bundle>,
    pub has_tensor_list: bool,
    pub has_pictures: bool,
}

impl Targets {
    fn of_tensor(&self, kind: Kind, tensor: &str, first_page: &ViewState) -> Option<(&'static str, ViewState)> {
        let report = self.bundle.reports().find(|report| report.kind == kind);
        let picture = match report {
            Some(report) => pictures_of_tensor(report, tensor, first_page),
            None => (kind == Kind::Preview).then(|| ViewState { tensor: tensor.to_owned(), ..first_page.clone() }),
        };
        // A family's finding names only one of the weights that are lost or new.
        if let Some(picture) = picture.filter(|picture| self.has_pictures && picture.lone_side.is_none()) {
            return Some(("See its picture", picture));
        }
        let (tab, filter) = if kind.is_comparison() {
            (SourceTab::Diff, family::family(tensor))
        } else if report.is_some_and(|report| report.is_shown_on(SourceTab::Scan)) {
            (SourceTab::Scan, tensor.to_owned())
        } else {
            (self.has_tensor_list.then_some(SourceTab::Tensors)?, tensor.to_owned())
        };
        Some(("Find the tensor", ViewState { tab, filter, ..first_page.clone() }))
    }

    fn of(&self, kind: Kind, finding: &Finding, first_page: &ViewState) -> Vec<(&'static str, ViewState)> {
        if finding.code == Code::FolderReport {
            let report = self.folder.as_ref().zip(finding.file.as_ref()).map(|(folder, name)| folder.join(name));
            let view = |at: Location| ViewState { map: first_page.map.clone(), ..ViewState::of_source(at.address()) };
            return Vec::from_iter(report.map(|at| ("Open the report", view(at))));
        }
        let mut targets = Vec::from_iter(finding.tensor.as_ref().and_then(|it| self.of_tensor(kind, it, first_page)));
        // A comparison's files may be those of its other side.
        if let Some(shard) = finding.file.clone().filter(|file| !kind.is_comparison() && self.files.contains(file)) {
            let label = if finding.files.len() > 1 { "Open the first" } else { "Open the file" };
            targets.push((label, ViewState { shard, ..first_page.clone() }));
        }
        targets
    }
}

fn finding_item(finding: &Finding, targets: Vec<(&'static str, ViewState)>) -> Html {
    let tone = match finding.severity {
        Severity::Error => Tone::Bad,
        Severity::Warning => Tone::Doubtful,
        Severity::Note => Tone::Neutral,
    };
    // A next step is a command to copy, so it keeps its options.
    let message =
        if finding.code == Code::NextStep { finding.message.clone() } else { in_page_words(&finding.message) };
    let link = |(label, to): (&'static str, ViewState)| html! { <>{ " · " }<Link {to} class="finding-link">{ label }</Link></> };
    html! {
        <li>
            <span>
                <span class="hidden">{ format!("{}: ", finding.severity) }</span>
                { badge(tone, &finding.code.to_string()) }
            </span>
            <span>{ text(&message) }{ for targets.into_iter().map(link) }</span>
        </li>
    }
}

/// The headline has the summary of one check already.
fn check_item(check: &Check, is_in_headline: bool) -> Html {
    let (tone, word) = check.badge();
    let summary = if is_in_headline { "" } else { &check.summary };
    html! {
        <li>
            <span><b>{ check.kind.label() }</b>{ " " }{ badge(tone, word) }</span>
            <span>{ text(summary) }{ " " }<span class="soft">{ text(&check.provenance()) }</span></span>
        </li>
    }
}

#[derive(PartialEq, Properties)]
pub struct VerdictProps {
    pub overall: PtrRc<Overall>,
    pub targets: Targets,
    /// The messages of the findings that the page tells further down.
    pub told_below: Vec<String>,
    /// Whether some of it came from someone else, and so is only their word.
    pub has_claims: bool,
}

#[component]
pub fn Verdict(VerdictProps { overall, targets, told_below, has_claims }: &VerdictProps) -> Html {
    let router = use_router();
    let (view, first_page) = (&router.view, router.first_page());
    let mut findings = overall.findings();
    // That there are no digests is said above the findings.
    findings.retain(|(_, finding)| finding.code != Code::NoDigests && !told_below.contains(&finding.message));
    // Among findings of one severity, those that concern the open page come first.
    let is_here = |kind: Kind, finding: &Finding| match view.shard.as_str() {
        "" if view.tab == SourceTab::Scan => finding.tensor.is_some(),
        "" => kind.tab() == view.tab,
        shard => finding.file.as_deref() == Some(shard),
    };
    findings.sort_by_key(|(kind, finding)| (finding.severity, !is_here(*kind, finding)));
    findings.truncate(MOST_FINDINGS);
    // Beside a fault, a note only distracts.
    let has_fault = overall.badge().0 == Tone::Bad;
    let leads = |(_, finding): &(Kind, &Finding)| !has_fault || finding.severity != Severity::Note;
    let (first, more) = findings.split_at(findings.partition_point(leads).min(SHOWN_AT_FIRST));
    let list = |findings: &[(Kind, &Finding)]| {
        let items =
            findings.iter().map(|(kind, finding)| finding_item(finding, targets.of(*kind, finding, &first_page)));
        html! { <ul class="findings">{ for items }</ul> }
    };

    let (tone, word) = overall.badge();
    let headline = word[..1].to_ascii_uppercase() + &word[1..];
    let checks = overall.checks();
    let deciding = overall.deciding();
    let claim = has_claims.then_some("This is the sender's claim: this page has not checked it.");
    let remarks: Vec<&str> = overall.caveat().into_iter().chain(claim).collect();
    html! {
        <section class={classes!("card", "stack", "verdict", tone.to_string())} aria-label="Verdict">
            <p role="status">{ badge(tone, &headline) }{ " " }{ text(deciding.map_or("", |n| &checks[n].summary)) }</p>
            if !remarks.is_empty() { <p>{ remarks.join(" ") }</p> }
            if !first.is_empty() { { list(first) } }
            if !more.is_empty() {
                <details><summary>{ human::count(more.len(), "more finding") }</summary>{ list(more) }</details>
            }
            if let [only] = checks {
                <p class="soft" aria-label="What was checked">{ text(&only.provenance()) }</p>
            } else if !checks.is_empty() {
                <ul class="findings checks" aria-label="What was checked">
                    { for checks.iter().enumerate().map(|(n, check)| check_item(check, Some(n) == deciding)) }
                </ul>
            }
        </section>
    }
}

#[derive(PartialEq, Properties)]
pub struct FailureProps {
    pub error: SourceError,
}

#[component]
pub fn Failure(FailureProps { error }: &FailureProps) -> Html {
    if error.fault == Fault::NeedsToken {
        return html! { <TokenForm /> };
    }
    html! {
        <div class="card verdict bad" role="alert">
            <p>{ badge(Tone::Bad, "Error") }{ " " }{ text(&in_page_words(&error.message)) }</p>
        </div>
    }
}
