//! The start page: a box that takes anything, the served folders, and recent results.

use shardlens_shared::api::{Child, JobInfo, Kind, Saved};
use shardlens_shared::human;
use shardlens_shared::source::{Location, SourceError};
use shardlens_shared::table::{Cell, Table};
use shardlens_shared::view::ViewState;
use web_sys::HtmlTextAreaElement;
use yew::prelude::*;

use super::intake::{Chooser, use_opener};
use crate::env::use_env;
use crate::hooks::{PtrRc, act, use_loaded};
use crate::io::backend::Backend;
use crate::parts::{DataTable, Failure, Fields, Loading, breadcrumbs, card, cell, on_single_click, text, use_children};
use crate::router::{Link, use_router};

const RECENT: usize = 12;

#[component]
pub fn Start() -> Html {
    let (env, opener, folder) = (use_env(), use_opener(), use_router().view.folder.clone());
    gloo::utils::document().set_title("Shardlens");
    let on_enter = opener.clone();
    let onkeydown = move |event: KeyboardEvent| {
        let typed = event.target_unchecked_into::<HtmlTextAreaElement>().value();
        // In a manifest that is being typed, Enter is a new line.
        if event.key() == "Enter" && !event.shift_key() && !typed.contains(['\n', '{']) {
            event.prevent_default();
            on_enter.text(typed);
        }
    };
    let onsubmit = Fields::on_submit(move |fields| opener.text(fields.text("anything")));
    let reach = if env.session().is_some() { "A path, a URL" } else { "A URL" };
    let placeholder = format!("{reach}, a Hub repository such as distilbert/distilgpt2, or the text of a manifest");
    html! {
        <>
            <div>
                <h1>{ "Look inside a checkpoint" }</h1>
                <p class="soft">
                    { "Read its manifest, peek at its shards without downloading them, " }
                    { "and prove that it is what it claims." }
                </p>
            </div>
            <form class="card padded stack tight" {onsubmit}>
                <textarea name="anything" rows="4" spellcheck="false" aria-label="What to open" {onkeydown}
                    {placeholder} />
                <div class="row">
                    <button class="primary">{ "Open" }</button>
                    <Chooser label="Choose files…" />
                    <Chooser label="Choose a folder…" is_for_folder=true />
                    <span class="soft">{ "or drop a model anywhere, alone or with its GGUF. Files stay in your browser." }</span>
                </div>
            </form>
            if let (Some(backend), Some(session)) = (env.backend(), env.session()) {
                { served(&session.sources) }
                if let Some(folder) = Some(&folder).filter(|folder| !folder.is_empty()).or(session.folders.first()) {
                    <Browse folder={folder.clone()} roots={session.folders.clone()} />
                }
                <Recent {backend} />
            } else {
                <p class="soft">
                    { "This copy has no server. All checks run in this browser. For files on a cluster, run " }
                    <code>{ "shardlens serve" }</code>{ " there." }
                </p>
            }
        </>
    }
}

fn served(sources: &[String]) -> Html {
    let item = |source: &String| {
        let shown = source.parse::<Location>().map_or(source.clone(), |at| at.to_string());
        html! { <div><Link to={ViewState::of_source(source)} class="name">{ text(&shown) }</Link></div> }
    };
    let list = html! { <div class="body stack tight">{ for sources.iter().map(item) }</div> };
    html! { if !sources.is_empty() { { card("Served", list) } } }
}

#[derive(PartialEq, Properties)]
struct BrowseProps {
    folder: String,
    roots: Vec<String>,
}

#[component]
fn Browse(BrowseProps { folder, roots }: &BrowseProps) -> Html {
    let (at, listing) = (Location::Path(folder.clone()), use_children(folder));
    let browse = |folder: &str| ViewState { folder: folder.to_owned(), ..ViewState::default() };
    let step =
        |name: &str, path: &str| html! { <Link to={browse(path)} is_current={path == folder}>{ text(name) }</Link> };
    let ways = html! {
        <div class="row">
            { breadcrumbs(folder, roots, &step) }
            <Link to={ViewState::of_source(folder)} class="button">{ "Open this folder" }</Link>
        </div>
    };
    let content = match listing {
        None => html! { <Loading what="Listing" /> },
        Some(Err(error)) => html! { <Failure {error} /> },
        Some(Ok(children)) if children.is_empty() => html! { <p class="card empty">{ "This folder is empty." }</p> },
        Some(Ok(children)) => {
            let row = |child: &Child| {
                [
                    Cell::Name(format!("{}{}", child.name, if child.size.is_none() { "/" } else { "" })),
                    child.size.map(Cell::Bytes).into(),
                ]
            };
            let table = PtrRc::new(Table::new(["name", "size"], children.iter().map(row)));
            let link = Callback::from(move |n: usize| {
                let path = at.join(&children[n].name).to_string();
                Some(if children[n].size.is_some() { ViewState::of_source(path) } else { browse(&path) })
            });
            html! { <DataTable title="Browse" {table} {link} /> }
        }
    };
    html! { <div class="stack tight">{ ways }{ content }</div> }
}

#[derive(PartialEq, Properties)]
struct RecentProps {
    backend: Backend,
}

#[component]
fn Recent(RecentProps { backend }: &RecentProps) -> Html {
    let (revoked, refusal) = (use_state(String::new), use_state(|| None::<SourceError>));
    let to_revoke = use_state(String::new);
    let lists = use_loaded((backend.clone(), (*revoked).clone()), async |(backend, _)| {
        futures::try_join!(backend.get::<Vec<JobInfo>>("jobs"), backend.get::<Vec<Saved>>("reports")).map(PtrRc::new)
    });
    let lists = match lists {
        Some(Ok(lists)) => lists,
        Some(Err(error)) => return html! { <Failure {error} /> },
        None => return html! { <Loading what="Reading the history" /> },
    };
    let (jobs, saved) = (&lists.0[..lists.0.len().min(RECENT)], &lists.1);
    let saved_row = |saved: &Saved| {
        let (backend, id, revoked, refusal) = (backend.clone(), saved.id.clone(), revoked.setter(), refusal.setter());
        let revoke = act(async move || {
            refusal.set(backend.delete(&format!("reports/{id}")).await.err());
            revoked.set(id);
        });
        let link = ViewState { saved: saved.id.clone(), ..ViewState::default() };
        let ask = {
            let (to_revoke, id) = (to_revoke.setter(), saved.id.clone());
            on_single_click(move || to_revoke.set(id.clone()))
        };
        let keep = {
            let to_revoke = to_revoke.setter();
            move || to_revoke.set(String::new())
        };
        html! {
            <tr>
                { cell(&Cell::of_name(&saved.name), Some(link), None) }
                { cell(&saved.badge(), None, None) }
                <td>{ human::moment(&saved.saved_at) }</td>
                <td>
                    if *to_revoke == saved.id {
                        <span class="row tight" role="alert">
                            { "Its address will stop working." }
                            <button class="small" onclick={on_single_click(move || revoke.emit(()))}>{ "Delete it" }</button>
                            <button class="small" onclick={on_single_click(keep)}>{ "Keep it" }</button>
                        </span>
                    } else {
                        <button class="small" onclick={ask}>{ "Revoke" }</button>
                    }
                </td>
            </tr>
        }
    };
    let link = {
        let lists = lists.clone();
        Callback::from(move |n: usize| Some(ViewState::default().following(Kind::Check, lists.0[n].id.clone())))
    };
    html! {
        <>
            <DataTable title="Recent jobs" table={PtrRc::new(JobInfo::table(jobs))} {link} />
            if !saved.is_empty() {
                { card("Saved reports", html! {
                    <div class="scroll"><table class="rows"><tbody>
                        { for saved.iter().map(saved_row) }
                    </tbody></table></div>
                }) }
            } else if jobs.is_empty() {
                <p class="card empty">{ "No reports yet. Those of Check, Scan and Compare will be listed here." }</p>
            }
            if let Some(error) = &*refusal { <Failure error={error.clone()} /> }
        </>
    }
}
