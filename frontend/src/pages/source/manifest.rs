//! A manifest's page: the verdict, what its kind has to show, and its files.

use std::collections::HashMap;

use shardlens_shared::check::{FileResult, Report};
use shardlens_shared::checkpoint::{MergePlaces, Subject};
use shardlens_shared::human;
use shardlens_shared::manifest::{self, Claim, Detail, Family, Manifest, Merge, Role, Syntax};
use shardlens_shared::source::Location;
use shardlens_shared::table::{Cell, Table, Tone};
use shardlens_shared::view::View;
use yew::prelude::*;

use super::Open;
use super::headers::Reading;
use crate::hooks::{Big, use_big};
use crate::parts::{Copy, DataTable, JsonTree, Verdict, card, facts, figures, text};
use crate::router::{Link, use_router};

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
    pub report: Option<Big<Report>>,
    /// The report's.
    pub verdict: Option<Html>,
    pub verify: Html,
    /// If all shards' headers are read unasked.
    pub headers: Option<Reading>,
}

/// The tables of a manifest. The first two are of its own files and of those pinned elsewhere.
struct Tables {
    files: [(Big<Table>, Vec<String>); 2],
    results: Big<Table>,
    totals: Big<Table>,
    columns: Big<Table>,
}

impl Tables {
    fn new(manifest: &Manifest, report: Option<&Report>) -> Self {
        let files = if let Some(Report::Verify(report)) = report { &report.files[..] } else { &[] };
        let by_name: HashMap<&str, &FileResult> = files.iter().map(|file| (file.name.as_str(), file)).collect();
        let status = |claim: &Claim| {
            by_name
                .get(claim.label())
                .map_or(Cell::Verdict(Tone::Neutral, "not verified".to_owned()), |file| file.verdict())
        };
        let of_role = |is_pinned: bool| {
            let claims = || manifest.files.iter().filter(move |claim| (claim.role == Role::Pinned) == is_pinned);
            match manifest.detail {
                Detail::Merge(_) if !is_pinned => {
                    (Big::new(manifest.file_table()), claims().map(|claim| format!("out/{}", claim.label())).collect())
                }
                _ => (
                    Big::new(manifest.claim_table(claims(), status)),
                    claims().map(|claim| claim.label().to_owned()).collect(),
                ),
            }
        };
        // A merge report's files are two to a row, so their results have a table of their own.
        let results = report.filter(|_| manifest.family == Family::Merge).map(Report::table).unwrap_or_default();
        Self {
            files: [false, true].map(of_role),
            results: Big::new(results),
            totals: Big::new(manifest.total_table()),
            columns: Big::new(manifest.column_table()),
        }
    }
}

#[component]
pub fn Overview(OverviewProps { open, report, verdict, verify, headers }: &OverviewProps) -> Html {
    let (router, subject) = (use_router(), &open.subject);
    let tables = use_big((subject.clone(), report.clone()), |(subject, report)| {
        subject.document().map(|document| Tables::new(&document.manifest, report.as_deref()))
    });
    let tree = use_big(subject.clone(), |subject| {
        match subject
            .document()
            .filter(|document| document.manifest.files.is_empty())
            .map(|document| manifest::parse(&document.text))
        {
            Some(Ok(Syntax::Tree(root))) => Some(Big::new(root)),
            _ => None,
        }
    });
    let (Some(manifest), Some(own)) = (subject.document().map(|document| &document.manifest), &*tables) else {
        return Html::default();
    };
    let basis = "Only the manifest was read; no file has been checked against it.";
    let of_itself = || html! { <Verdict findings={manifest.findings.clone()} summary={manifest.summary()} {basis} /> };
    if let Some(root) = &*tree {
        return html! { <>{ of_itself() }<JsonTree root={root.clone()} /></> };
    }
    let link = |table: usize| {
        let (router, tables) = (router.clone(), tables.clone());
        Callback::from(move |n: usize| {
            (*tables).as_ref().map(|tables| router.afresh(|view| view.shard = tables.files[table].1[n].clone()))
        })
    };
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
            <DataTable title={files} table={own.files[0].0.clone()} link={link(0)} has_bars=true is_filtered=true />
            <DataTable title="Pinned inputs" table={own.files[1].0.clone()} link={link(1)} />
            <DataTable title="Results" table={own.results.clone()} />
            <DataTable title="Totals" table={own.totals.clone()} />
            <div class="columns">
                { facts("What it says", &manifest.facts) }
                <DataTable title="How it was understood" table={own.columns.clone()} />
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
    let diff = View { tab: "diff".to_owned(), other: out.address(), ..View::of_source(base.address()) };
    let content = html! {
        <div class="body stack tight">
            <p>{ "Windows compare files, and re-sharding changes every file. Comparing tensors proves what the merge did." }</p>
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
