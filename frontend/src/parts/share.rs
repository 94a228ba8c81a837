//! The Share button, and the three ways that it offers.

use shardlens_shared::api::Saved;
use shardlens_shared::human;
use shardlens_shared::share::Shared;
use shardlens_shared::source::SourceError;
use shardlens_shared::view::View;
use url::Url;
use yew::prelude::*;

use super::{Copy, Failure, card};
use crate::env::use_env;
use crate::hooks::{PtrRc, act, use_ptr_memo};
use crate::io::page;
use crate::router::use_router;

pub enum Shareable {
    Result(Box<Shared>),
    /// A page that shows no result can only be pointed to.
    View(Box<View>),
}

#[derive(PartialEq, Properties)]
pub struct ShareProps {
    pub content: Callback<(), Shareable>,
}

#[component]
pub fn Share(ShareProps { content }: &ShareProps) -> Html {
    let is_open = use_state_eq(|| false);
    let (router, setter) = (use_router(), is_open.setter());
    use_effect_with(router.view, move |_| setter.set(false));
    let toggle = {
        let is_open = is_open.clone();
        move |_| is_open.set(!*is_open)
    };
    html! {
        <>
            <button type="button" aria-expanded={is_open.to_string()} onclick={toggle}>{ "Share" }</button>
            if *is_open { <div class="wide"><Panel content={content.clone()} /></div> }
        </>
    }
}

fn address(label: &'static str, address: &str) -> Html {
    html! {
        <div class="row">
            <input class="grow name" readonly=true aria-label={label} value={address.to_owned()} />
            <Copy value={address.to_owned()} shown={"Copy".to_owned()} class={Classes::new()} />
        </div>
    }
}

/// The viewer that links point to.
#[hook]
fn use_viewer() -> Url {
    use_env().session().and_then(|session| session.viewer_url.as_ref()?.parse().ok()).unwrap_or_else(page::address)
}

#[component]
fn Panel(ShareProps { content }: &ShareProps) -> Html {
    let viewer = use_viewer();
    let body = use_memo(content.clone(), |content| match content.emit(()) {
        Shareable::Result(shared) => html! { <Ways shared={PtrRc::new(*shared)} /> },
        Shareable::View(view) => html! {
            <>
                <p>
                    { "This address opens the same view for anyone who can reach the source. " }
                    { "Verify or scan it to share a result." }
                </p>
                { address("Link", &view.at(&viewer)) }
            </>
        },
    });
    card("Share", html! { <div class="body stack tight">{ (*body).clone() }</div> })
}

#[derive(PartialEq, Properties)]
struct WaysProps {
    shared: PtrRc<Shared>,
}

#[component]
fn Ways(WaysProps { shared }: &WaysProps) -> Html {
    let (env, viewer) = (use_env(), use_viewer());
    let (strips, saved) = (use_state(|| false), use_state(|| None::<Result<Saved, SourceError>>));
    let shared = use_ptr_memo((shared.clone(), *strips), |(shared, strips)| (**shared).clone().redacted(*strips));
    let link = use_memo(shared.clone(), |shared| link(shared, &viewer));
    let save = env.backend().map(|backend| {
        let (shared, saved) = (shared.clone(), saved.setter());
        act(async move || saved.set(Some(backend.post("reports", &*shared).await)))
    });
    let download = move |_| page::download("shardlens-report.html", &shared.html());
    let onchange = {
        let (strips, saved) = (strips.clone(), saved.setter());
        move |_| {
            saved.set(None);
            strips.set(!*strips);
        }
    };
    let saved = match (*saved).clone() {
        Some(Ok(Saved { id, .. })) => {
            address("Address of the saved report", &View { saved: id, ..View::default() }.at(&page::address()))
        }
        Some(Err(error)) => html! { <Failure {error} /> },
        None => Html::default(),
    };
    html! {
        <>
            { (*link).clone() }
            <div class="row">
                <button type="button" onclick={download}>{ "Download as HTML" }</button>
                if let Some(onclick) = save { <button type="button" {onclick}>{ "Save on this server" }</button> }
                <label><input type="checkbox" checked={*strips} {onchange} />{ " Strip absolute paths" }</label>
            </div>
            { saved }
        </>
    }
}

fn link(shared: &Shared, viewer: &Url) -> Html {
    match shared.pack() {
        Ok(packed) => {
            let link = View { packed, ..View::default() }.at(viewer);
            html! {
                <>
                    <p>
                        { format!("This link holds the whole result in {}. ", human::count(link.len(), "character")) }
                        { "It needs no token, and sends nothing to a server." }
                    </p>
                    { address("Link", &link) }
                </>
            }
        }
        Err(error) => html! {
            <p role="alert">{ format!("No link: {error}. Save it on a server, or download it as a file.") }</p>
        },
    }
}
