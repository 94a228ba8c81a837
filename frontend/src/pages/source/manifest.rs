//! A manifest's page: the verdict, what its kind has to show, and its files.

use shardlens_shared::check::Report;
use shardlens_shared::checkpoint::{MergePlaces, Subject};
use shardlens_shared::human;
use shardlens_shared::manifest::{Detail, Family, Manifest, Merge, Role};
use shardlens_shared::source::Location;
use shardlens_shared::table::{Cell, Table, Tone};
use shardlens_shared::view::{Tab, View};
use yew::prelude::*;

use super::headers::Reading;
use crate::hooks::{PtrRc, use_ptr_memo};
use crate::parts::{Copy, DataTable, JsonTree, Verdict, card, facts, figures, text};
use crate::router::{Link, Router, use_router};
use crate::store::Open;

/// More of a document would only stall the page.
const RAW_CHARACTERS: usize = 500_000;

pub fn raw(subject: &Subject) -> Html {
    let Some(document) = subject.document() else { return Html::default() };
    let shown = human::clip(&document.text, RAW_CHARACTERS);
    html! {
        <section class="card">
            <header>
                <h2>{ if shown.len() == document.text.len() { "As written" } else { "As written, cut short" } }</h2>
                <Copy value={document.text.clone()} shown={"Copy all".to_owned()} class="small" />
            </header>
            <pre tabindex="0">{ shown.into_owned() }</pre>
        </section>
    }
}

#[derive(PartialEq, Properties)]
pub struct OverviewProps {
    pub open: Open,
    pub report: Option<PtrRc<Report>>,
    /// The report's.
    pub verdict: Option<Html>,
    pub verify: Html,
    /// If all shards' headers are read unasked.
    pub headers: Option<Reading>,
}

/// A table of files, and the shard that each row leads to.
struct Files {
    table: PtrRc<Table>,
    shards: PtrRc<Vec<String>>,
}

impl Files {
    fn new(table: Table, shards: impl Iterator<Item = String>) -> Self {
        Self { table: PtrRc::new(table), shards: PtrRc::new(shards.collect()) }
    }

    fn link(&self, router: &Router) -> Callback<usize, Option<View>> {
        let (shards, page) = (self.shards.clone(), router.first_page());
        Callback::from(move |n: usize| Some(View { shard: shards[n].clone(), ..page.clone() }))
    }
}

struct Tables {
    own: Files,
    pinned: Files,
    /// A merge report's files are two to a row, so their results have a table of their own.
    results: PtrRc<Table>,
    totals: PtrRc<Table>,
    columns: PtrRc<Table>,
}

impl Tables {
    fn new(manifest: &Manifest, report: Option<&Report>) -> Self {
        let results = if let Some(Report::Verify(report)) = report { report.results_for(manifest) } else { Vec::new() };
        let status = |n: usize| match results.get(n) {
            Some(Some(result)) => result.verdict(),
            _ => Cell::Verdict(Tone::Neutral, "not verified".to_owned()),
        };
        let files = |is_wanted: fn(Role) -> bool| {
            let claims = || manifest.files.iter().enumerate().filter(|(_, claim)| is_wanted(claim.role));
            let table = manifest.claim_table(claims().map(|(n, claim)| (claim, status(n))));
            Files::new(table, claims().map(|(_, claim)| claim.label().to_owned()))
        };
        let is_merge = manifest.family == Family::Merge;
        let outputs = manifest.files.iter().map(|claim| format!("out/{}", claim.label()));
        Self {
            own: if is_merge { Files::new(manifest.file_table(), outputs) } else { files(|role| role != Role::Pinned) },
            pinned: files(|role| role == Role::Pinned),
            results: PtrRc::new(report.filter(|_| is_merge).map(Report::table).unwrap_or_default()),
            totals: PtrRc::new(manifest.total_table()),
            columns: PtrRc::new(manifest.column_table()),
        }
    }
}

#[component]
pub fn Overview(OverviewProps { open, report, verdict, verify, headers }: &OverviewProps) -> Html {
    let (router, subject) = (use_router(), &open.subject);
    let tables = use_ptr_memo((subject.clone(), report.clone()), |(subject, report)| {
        subject.document().map(|document| Tables::new(&document.manifest, report.as_deref()))
    });
    let tree = use_ptr_memo(subject.clone(), |subject| {
        subject.document().and_then(|document| document.manifest.tree(&document.text)).map(PtrRc::new)
    });
    let (Some(manifest), Some(tables)) = (subject.document().map(|document| &document.manifest), &*tables) else {
        return Html::default();
    };
    let basis = "Only the manifest was read; no file has been checked against it.";
    let of_itself = || html! { <Verdict findings={manifest.findings.clone()} summary={manifest.summary()} {basis} /> };
    if let Some(root) = &*tree {
        return html! { <>{ of_itself() }<JsonTree root={root.clone()} /></> };
    }
    let files = match manifest.family {
        Family::Merge => "Sizes and windows",
        Family::Conversion | Family::Cache | Family::WeightIndex => "Shards",
        _ => "Files",
    };
    html! {
        <>
            { verdict.clone().or(headers.as_ref().map(Reading::verdict)).unwrap_or_else(of_itself) }
            { verify.clone() }
            { figures(manifest.figures()) }
            { of_kind(manifest, open) }
            <DataTable title={files} table={tables.own.table.clone()} link={tables.own.link(&router)}
                has_bars=true is_filtered=true />
            <DataTable title="Pinned inputs" table={tables.pinned.table.clone()} link={tables.pinned.link(&router)} />
            <DataTable title="Results" table={tables.results.clone()} />
            <DataTable title="Totals" table={tables.totals.clone()} />
            <div class="columns">
                { facts("What it says", &manifest.facts) }
                <DataTable title="How it was understood" table={tables.columns.clone()} />
            </div>
        </>
    }
}

fn sentences(title: &str, sentences: &[String]) -> Html {
    let lines = sentences.iter().map(|sentence| html! { <p>{ text(sentence) }</p> });
    html! { if !sentences.is_empty() { { card(title, html! { <div class="body stack tight">{ for lines }</div> }) } } }
}

fn of_kind(manifest: &Manifest, open: &Open) -> Html {
    match &manifest.detail {
        Detail::Conversion(conversion) => html! {
            <div class="columns">
                { facts("Revisions", &conversion.revisions) }
                { sentences("Scale range", &manifest.remarks()) }
            </div>
        },
        Detail::Cache(_) => sentences("Row arithmetic", &manifest.remarks()),
        Detail::Merge(merge) => next_steps(merge, open),
        Detail::Index(_) | Detail::None => Html::default(),
    }
}

fn next_steps(merge: &Merge, open: &Open) -> Html {
    let places = MergePlaces::new(merge, open.subject.at.as_ref().map(Location::parent).as_ref(), &open.placement);
    let (Some(base), Some(out)) = (&places.base, &places.out) else { return Html::default() };
    let diff = View { tab: Tab::Diff, other: out.address(), ..View::of_source(base.address()) };
    let content = html! {
        <div class="body stack tight">
            <p>
                { "Windows compare files, and re-sharding changes every file. " }
                { "Comparing tensors proves what the merge did." }
            </p>
            <div class="row">
                <Link to={diff.clone()} class="button">{ "Diff the checkpoints" }</Link>
                if let Some(adapter) = &places.adapter {
                    <Link to={View { adapter: adapter.address(), ..diff }} class="button">{ "Check the merge" }</Link>
                }
            </div>
            { for places.commands().into_iter().map(|value| html! { <div><Copy {value} /></div> }) }
        </div>
    };
    card("Prove it", content)
}
