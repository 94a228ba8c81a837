//! The Share button, and the three ways that it offers.

use shardlens_shared::api::Saved;
use shardlens_shared::human;
use shardlens_shared::share::Shared;
use shardlens_shared::source::SourceError;
use shardlens_shared::view::View;
use yew::prelude::*;

use super::{Copy, Failure, card};
use crate::app::use_env;
use crate::hooks::{act, use_big};
use crate::io::page;
use crate::router::use_router;

#[derive(PartialEq, Properties)]
pub struct ShareProps {
    /// What there is to share, or else the view to point to.
    pub content: Callback<(), Result<Shared, Box<View>>>,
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
            if *is_open { <div class="wide"><Ways content={content.clone()} /></div> }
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

#[component]
fn Ways(ShareProps { content }: &ShareProps) -> Html {
    let (env, strips, saved) = (use_env(), use_state(|| false), use_state(|| None::<Result<Saved, SourceError>>));
    let shared = use_big((content.clone(), *strips), |(content, strips)| {
        content.emit(()).map(|shared| shared.redacted(*strips)).map(|shared| (shared.pack(), shared))
    });
    let here = page::address();
    let viewer = env.session().and_then(|session| session.viewer_url.as_ref()?.parse().ok()).unwrap_or(here.clone());
    let packed = match &*shared {
        Ok((packed, _)) => packed,
        Err(view) => {
            let note = "This address opens the same view for anyone who can reach the source. Verify or scan it to share a result.";
            return card(
                "Share",
                html! { <div class="body stack tight"><p>{ note }</p>{ address("Link", &view.at(&viewer)) }</div> },
            );
        }
    };
    let with_shared = |action: fn(&Shared)| {
        let shared = shared.clone();
        move |_| shared.iter().for_each(|(_, shared)| action(shared))
    };
    let save = env.backend().map(|backend| {
        let (shared, saved) = (shared.clone(), saved.setter());
        act(async move || {
            if let Ok((_, shared)) = &*shared {
                saved.set(Some(backend.post("reports", shared).await));
            }
        })
    });
    let onchange = {
        let (strips, saved) = (strips.clone(), saved.setter());
        move |_| {
            saved.set(None);
            strips.set(!*strips);
        }
    };
    let link = packed.as_ref().map(|packed| View { packed: packed.clone(), ..View::default() }.at(&viewer));
    let ways = html! {
        <div class="body stack tight">
            { match &link {
                Ok(link) => html! {
                    <>
                        <p>{ format!("This link holds the whole result in {}. It needs no token, and sends nothing to a server.", human::count(link.len(), "character")) }</p>
                        { address("Link", link) }
                    </>
                },
                Err(error) => html! { <p role="alert">{ format!("No link: {error}. Save it on a server, or download it as a file.") }</p> },
            } }
            <div class="row">
                <button type="button" onclick={with_shared(|shared| page::download("shardlens-report.html", &shared.html()))}>{ "Download as HTML" }</button>
                if let Some(onclick) = save { <button type="button" {onclick}>{ "Save on this server" }</button> }
                <label><input type="checkbox" checked={*strips} {onchange} />{ " Strip absolute paths" }</label>
            </div>
            { saved.as_ref().map(|saved| match saved {
                Ok(saved) => address("Address of the saved report", &View { saved: saved.id.clone(), ..View::default() }.at(&here)),
                Err(error) => html! { <Failure error={error.clone()} /> },
            }).unwrap_or_default() }
        </div>
    };
    card("Share", ways)
}
