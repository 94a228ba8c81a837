//! A manifest's page: its totals, its files, and what its kind has to show.

use shardlens_shared::human;
use shardlens_shared::manifest::{Detail, Family, Manifest, Role};
use shardlens_shared::share::Bundle;
use shardlens_shared::table::Table;
use shardlens_shared::view::{SourceTab, ViewState};
use yew::prelude::*;

use super::compare::with_merge_output;
use super::headers::{reading_progress, shard_links};
use crate::hooks::{PtrRc, use_ptr_memo};
use crate::parts::{Copy, DataTable, JsonTree, card, facts, figures, for_page, text};
use crate::router::{Link, Router, use_router};
use crate::store::{Activity, Results};

/// More of a document would only stall the page.
const RAW_CHARACTERS: usize = 500_000;

pub fn raw(results: &Results) -> Html {
    let written = results.bundle.document();
    let Some(whole) = written.or(results.bundle.manifest()) else { return Html::default() };
    let shown = human::clip(whole, RAW_CHARACTERS);
    html! {
        <section class="card">
            <header>
                <h2>
                    { if written.is_some() { "As written" } else { "As understood" } }
                    if shown.len() != whole.len() { { ", cut short" } }
                </h2>
                <Copy value={whole.to_owned()} shown={"Copy all".to_owned()} class="small" />
            </header>
            if written.is_none() {
                <p class="body soft">
                    { "The document itself was not shared. Saved as a file, this works with " }
                    <code>{ "shardlens verify" }</code>{ "." }
                </p>
            }
            <pre tabindex="0" class={classes!(written.is_none().then_some("wrapped"))}>{ shown.into_owned() }</pre>
        </section>
    }
}

struct Tables {
    own: PtrRc<Table>,
    pinned: PtrRc<Table>,
    /// A merge report's files are two to a row, so their results have a table of their own.
    results: PtrRc<Table>,
    totals: PtrRc<Table>,
    columns: PtrRc<Table>,
}

impl Tables {
    fn new(manifest: &Manifest, bundle: &Bundle) -> Self {
        let (own, results) = match manifest.family {
            Family::Merge => (manifest.file_table(), bundle.file_table()),
            _ => (bundle.claim_table(manifest, |role| role != Role::Pinned), Table::default()),
        };
        Self {
            own: PtrRc::new(for_page(own)),
            pinned: PtrRc::new(for_page(bundle.claim_table(manifest, |role| role == Role::Pinned))),
            results: PtrRc::new(for_page(results)),
            totals: PtrRc::new(manifest.total_table()),
            columns: PtrRc::new(manifest.column_table()),
        }
    }
}

#[derive(PartialEq, Properties)]
pub struct OverviewProps {
    pub results: Results,
}

#[component]
pub fn Overview(OverviewProps { results }: &OverviewProps) -> Html {
    let router = use_router();
    let tables =
        use_ptr_memo(results.bundle.clone(), |bundle| results.manifest().map(|manifest| Tables::new(manifest, bundle)));
    let tree = use_ptr_memo(results.open.clone(), |open| {
        let document = open.as_ref()?.files.document()?;
        document.manifest.tree(&document.text).map(PtrRc::new)
    });
    if let Some(root) = &*tree {
        return html! { <JsonTree root={root.clone()} /> };
    }
    let (Some(manifest), Some(tables)) = (results.manifest(), &*tables) else { return Html::default() };
    let (title, folder) = match manifest.family {
        Family::Merge => ("Sizes and windows", "out/"),
        Family::Conversion | Family::Cache | Family::WeightIndex => ("Shards", ""),
        _ => ("Files", ""),
    };
    let mut totals = manifest.figures();
    if let Some(contents) = results.contents.as_ref().filter(|_| manifest.family == Family::WeightIndex) {
        totals.push(("Tensor data", human::count(contents.totals.bytes, "byte")));
    }
    html! {
        <>
            if matches!(results.header_activity, Activity::Running(_)) { { reading_progress(&results.header_activity) } }
            { figures(totals) }
            <DataTable {title} table={tables.own.clone()} link={shard_links(&tables.own, folder, &router)}
                has_bars=true is_filtered=true />
            <DataTable title="Pinned inputs" table={tables.pinned.clone()} link={shard_links(&tables.pinned, "", &router)} />
            { of_kind(manifest, results, &router) }
            <DataTable title="Results" table={tables.results.clone()} link={shard_links(&tables.results, "", &router)} />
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

fn of_kind(manifest: &Manifest, results: &Results, router: &Router) -> Html {
    match &manifest.detail {
        Detail::Conversion(conversion) => html! {
            <div class="columns">
                { facts("Revisions", &conversion.revisions) }
                { sentences("Scale range", &manifest.remarks()) }
            </div>
        },
        Detail::Cache(_) => sentences("Row arithmetic", &manifest.remarks()),
        Detail::Merge(_) => next_steps(results, router),
        Detail::Index(_) | Detail::None => Html::default(),
    }
}

/// For a merge report, the comparisons that prove what its windows cannot.
fn next_steps(results: &Results, router: &Router) -> Html {
    let commands = results.open.as_ref().and_then(|open| open.merge_places()).map(|places| places.commands());
    let Some(commands) = commands.filter(|commands| !commands.is_empty()) else { return Html::default() };
    let no_comparison = ViewState { tab: SourceTab::Diff, ..router.first_page().without_comparison() };
    let merge_check = with_merge_output(no_comparison, results);
    let content = html! {
        <div class="body stack tight">
            <p>
                { "Windows compare files, and re-sharding changes every file. " }
                { "Comparing tensors proves what the merge did." }
            </p>
            if results.can_read {
                <div class="row">
                    <Link to={ViewState { adapter: String::new(), ..merge_check.clone() }} class="button">{ "Diff the checkpoints" }</Link>
                    if !merge_check.adapter.is_empty() { <Link to={merge_check} class="button">{ "Check the merge" }</Link> }
                </div>
            }
            <details>
                <summary>{ "In a terminal" }</summary>
                { for commands.into_iter().map(|value| html! { <div><Copy {value} /></div> }) }
            </details>
        </div>
    };
    card("Prove it", content)
}
