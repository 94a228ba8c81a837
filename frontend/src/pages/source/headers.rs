//! What the headers of a source, or of one shard, show.

use shardlens_shared::api::Progress;
use shardlens_shared::checkpoint::FileLookup;
use shardlens_shared::manifest::Claim;
use shardlens_shared::source::SourceError;
use shardlens_shared::table::Table;
use shardlens_shared::view::ViewState;
use yew::prelude::*;

use crate::env::{ServerStatus, use_env};
use crate::hooks::{PtrRc, use_ptr_memo};
use crate::parts::{ContentsView, DataTable, Failure, ModelCard, for_page, progress, text, use_arriving_contents};
use crate::router::{Link, Router, use_router};
use crate::store::{Activity, Results, use_store};

pub fn reading_progress(activity: &Activity) -> Html {
    match activity {
        Activity::Running(now) => progress(now, None),
        _ => progress(&Progress::of_headers(0, 0), None),
    }
}

/// Leads from each row of a `table` of files to that file's page. `folder` comes before its name.
pub fn shard_links(table: &PtrRc<Table>, folder: &'static str, router: &Router) -> Callback<usize, Option<ViewState>> {
    let (table, page) = (table.clone(), router.first_page());
    Callback::from(move |n: usize| {
        Some(ViewState { shard: format!("{folder}{}", table.rows[n][0].text()), ..page.clone() })
    })
}

#[derive(PartialEq, Properties)]
pub struct ModelProps {
    pub results: Results,
    /// Shown after the model's summary.
    #[prop_or_default]
    pub children: Html,
}

/// The model, its tensors and its files.
#[component]
pub fn Model(ModelProps { results, children }: &ModelProps) -> Html {
    let router = use_router();
    let table = use_ptr_memo(results.bundle.clone(), |bundle| for_page(bundle.file_table()));
    let link = use_memo((table.clone(), router.first_page()), |(table, _)| shard_links(table, "", &router));
    let files = html! { <DataTable title="Files" {table} link={(*link).clone()} has_bars=true /> };
    let arriving = use_arriving_contents(results.entry.headers.arrived());
    let (summary, details) = match results.contents.clone() {
        Some(contents) => {
            let checkpoint = results.entry.headers.task.result().map(|headers| headers.checkpoint);
            let is_named_above = results.manifest().is_none() && contents.models.len() == 1;
            (
                html! { <ModelCard contents={contents.clone()} {is_named_above} /> },
                html! { <ContentsView {contents} {checkpoint} {files} /> },
            )
        }
        // It is the same component as above, so the filter keeps the focus when the last header arrives.
        None if results.can_read => (
            reading_progress(&results.header_activity),
            html! { <ContentsView contents={arriving} is_arriving=true /> },
        ),
        None => (Html::default(), files),
    };
    html! { <>{ summary }{ children.clone() }{ details }</> }
}

#[derive(PartialEq, Properties)]
pub struct FirstRowsProps {
    pub files: Option<PtrRc<Vec<FileLookup>>>,
}

/// The tensors that are known while a folder is still opening.
#[component]
pub fn FirstRows(FirstRowsProps { files }: &FirstRowsProps) -> Html {
    let contents = use_arriving_contents(files.clone());
    html! { <ContentsView {contents} is_arriving=true /> }
}

/// The rows about the file `name`: what is claimed of it, and what came of checking that.
fn own_rows(results: &Results, name: &str) -> Table {
    let is_claimed = |claim: &Claim| claim.label() == name;
    let mut table = match results.manifest().filter(|manifest| manifest.files.iter().any(is_claimed)) {
        Some(manifest) => results.bundle.claim_table(manifest, |_| true),
        None => results.bundle.file_table(),
    };
    table.rows.retain(|row| row[0].text() == name);
    for_page(table)
}

#[derive(PartialEq, Properties)]
pub struct ShardProps {
    pub results: Results,
}

/// The view's shard. Its header is read alone, if the page has a way to it.
#[component]
pub fn Shard(ShardProps { results }: &ShardProps) -> Html {
    // The header that is read alone is no part of `results`, so this draws again with the store.
    let (env, router, _) = (use_env(), use_router(), use_store());
    let name = &router.view.shard;
    let rows = use_ptr_memo((results.bundle.clone(), name.clone()), |(_, name)| own_rows(results, name));
    let of_all = use_ptr_memo((results.contents.clone(), name.clone()), |(contents, name)| {
        contents.as_ref().map(|contents| PtrRc::new(contents.only(name))).filter(|own| !own.files.is_empty())
    });
    let is_listed =
        results.open.as_ref().is_some_and(|open| open.files.entries.iter().any(|entry| entry.name == *name));
    let alone = results.entry.shard(name);
    let files = Html::default();
    let header = match (alone.task.result(), (*of_all).clone()) {
        (Some(headers), _) => {
            let reason = headers.check.verdict.findings().first().filter(|_| headers.contents.stored.is_empty());
            let words = format!("{} {}", headers.check.summary, reason.map_or("", |finding| &finding.message));
            html! {
                <>
                    <p class="soft">{ text(&shardlens_shared::view::in_page_words(&words)) }</p>
                    <ContentsView contents={headers.contents} checkpoint={headers.checkpoint} {files} />
                </>
            }
        }
        (None, Some(contents)) => html! { <ContentsView {contents} {files} /> },
        _ if !is_listed && rows.rows.is_empty() => {
            html! { <Failure error={SourceError::other("this source lists no such file")} /> }
        }
        _ if results.can_read => reading_progress(&alone.task.activity()),
        _ => html! {
            <div class="row">
                <p class="soft">{ "Its header has not been read, and this page has no way to the file." }</p>
                if env.server == ServerStatus::NotAsked && !results.has_claims {
                    <button type="button" onclick={env.connect.reform(|_| None)}>{ "Ask this page's server" }</button>
                }
            </div>
        },
    };
    html! {
        <>
            <div class="row">
                <Link to={router.first_page()}>{ "← All files" }</Link>
                <h2 class="name">{ text(name) }</h2>
            </div>
            <DataTable title="This file" table={rows} />
            { header }
        </>
    }
}
