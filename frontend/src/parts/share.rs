//! The Share button, and the three ways that it offers.

use shardlens_shared::api::Saved;
use shardlens_shared::human;
use shardlens_shared::redact::Redactor;
use shardlens_shared::share::{Bundle, LinkError, who_can_open};
use shardlens_shared::source::SourceError;
use shardlens_shared::view::ViewState;
use url::Url;
use wasm_bindgen_futures::spawn_local;
use web_sys::HtmlInputElement;
use yew::prelude::*;

use super::{Copy, Failure, card, on_escape, text};
use crate::env::use_env;
use crate::hooks::{PtrRc, use_ptr_memo};
use crate::io::page;
use crate::router::use_router;

/// Many chat and mail programs cut longer links.
const LONG_LINK: usize = 8000;
const MOST_REMOVED_SHOWN: usize = 200;

#[derive(PartialEq, Properties)]
pub struct ShareProps {
    /// All that the page shows, with its view.
    pub bundle: PtrRc<Bundle>,
    /// Whether some work has yet to give its result.
    pub is_busy: bool,
}

#[component]
pub fn Share(ShareProps { bundle, is_busy }: &ShareProps) -> Html {
    let (is_open, button) = (use_state_eq(|| false), use_node_ref());
    let (router, setter) = (use_router(), is_open.setter());
    use_effect_with((*router.view).clone().without_jobs(), move |_| setter.set(false));
    let toggle = {
        let is_open = is_open.clone();
        move |_| is_open.set(!*is_open)
    };
    let onkeydown = on_escape(&button, is_open.setter());
    html! {
        <>
            <button type="button" ref={button} aria-expanded={is_open.to_string()} onclick={toggle}
                onkeydown={onkeydown.clone()}>{ "Share" }</button>
            if *is_open { <div class="wide" {onkeydown}><Panel bundle={bundle.clone()} is_busy={*is_busy} /></div> }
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

/// What leaves the page, and what was taken out of it.
struct Outgoing {
    bundle: PtrRc<Bundle>,
    removed: Vec<String>,
    packed: Result<String, LinkError>,
    /// Whether the link lacks the list of tensors, which made it too large.
    is_link_cut: bool,
}

impl Outgoing {
    fn new(bundle: &Bundle, strip_paths: bool) -> Self {
        let mut redactor = Redactor::new(strip_paths);
        let bundle = PtrRc::new(bundle.redacted(&mut redactor));
        let mut packed = bundle.pack();
        let is_link_cut = packed.is_err() && bundle.contents().is_some();
        if is_link_cut {
            let mut smaller = (*bundle).clone();
            smaller.set_contents(None);
            packed = smaller.pack();
        }
        Self { bundle, removed: redactor.removed(), packed, is_link_cut }
    }

    fn link(&self, viewer: &Url) -> Html {
        let link = match &self.packed {
            Ok(packed) => ViewState { packed: packed.clone(), ..ViewState::default() }.at(viewer),
            Err(error) => {
                let message = format!("No link: {error}. Save it on a server, or download it as a file.");
                return html! { <p role="alert">{ message }</p> };
            }
        };
        let holds = if self.is_link_cut {
            "all but the list of tensors, which is too large,"
        } else {
            "this view and all results"
        };
        let length = human::count(link.len(), "character");
        let caution = if link.len() > LONG_LINK { " Some chat programs cut links this long." } else { "" };
        html! {
            <>
                <p>{ format!("This link holds {holds} in {length}.{caution} {}", who_can_open(viewer)) }</p>
                { address("Link", &link) }
            </>
        }
    }

    fn removed(&self) -> Html {
        if self.removed.is_empty() {
            return html! { <p class="soft">{ "Nothing that looks like a secret was found." }</p> };
        }
        let items = self.removed.iter().take(MOST_REMOVED_SHOWN).map(|what| html! { <li>{ text(what) }</li> });
        html! { <div><p>{ "Removed from all that is shared:" }</p><ul class="removed" tabindex="0">{ for items }</ul></div> }
    }
}

#[component]
fn Panel(ShareProps { bundle, is_busy }: &ShareProps) -> Html {
    let env = use_env();
    let (strips_paths, typed_viewer) = (use_state(|| false), use_state(String::new));
    let outgoing = use_ptr_memo((bundle.clone(), *strips_paths), |(bundle, strips)| Outgoing::new(bundle, *strips));
    let configured = env.session().and_then(|session| session.viewer_url.as_ref()?.parse().ok());
    let usual_viewer: Url = configured.unwrap_or_else(page::address);
    let typed = typed_viewer.parse::<Url>().ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let is_mistyped = typed.is_none() && !typed_viewer.is_empty();

    let download = {
        let bundle = outgoing.bundle.clone();
        move |click: MouseEvent| {
            // The second click of a double click would download it again.
            if click.detail() < 2 {
                page::download("shardlens-report.html", &bundle.html());
            }
        }
    };
    let onchange = {
        let strips_paths = strips_paths.clone();
        move |_| strips_paths.set(!*strips_paths)
    };
    let oninput = {
        let typed_viewer = typed_viewer.setter();
        move |event: InputEvent| {
            typed_viewer.set(event.target_unchecked_into::<HtmlInputElement>().value().trim().to_owned())
        }
    };
    let content = html! {
        <div class="body stack tight">
            if *is_busy { <p role="status">{ "Work is still running. What is shared now lacks its result." }</p> }
            { outgoing.link(typed.as_ref().unwrap_or(&usual_viewer)) }
            <label class="field">
                <span>{ "For others, point it at a copy of the viewer that they can reach" }</span>
                <input name="viewer" type="url" placeholder="https://example.org/shardlens/" {oninput} />
            </label>
            if is_mistyped { <p role="alert">{ "A viewer's address starts with https:// or http://." }</p> }
            <div class="row">
                <button type="button" onclick={download}>{ "Download as HTML" }</button>
                <label><input type="checkbox" checked={*strips_paths} {onchange} />{ " Strip absolute paths" }</label>
            </div>
            <Save bundle={outgoing.bundle.clone()} />
            { outgoing.removed() }
        </div>
    };
    card("Share", content)
}

#[derive(PartialEq, Properties)]
struct SaveProps {
    bundle: PtrRc<Bundle>,
}

#[component]
fn Save(SaveProps { bundle }: &SaveProps) -> Html {
    let backend = use_env().backend();
    let answer = use_state(|| None::<(PtrRc<Bundle>, Result<Saved, SourceError>)>);
    // A bundle is sent once, however often the button is pressed before the answer comes.
    let sent = use_mut_ref(|| None::<PtrRc<Bundle>>);
    let Some(backend) = backend else { return Html::default() };
    let onclick = {
        let (bundle, answer) = (bundle.clone(), answer.setter());
        move |_| {
            if sent.replace(Some(bundle.clone())).as_ref() == Some(&bundle) {
                return;
            }
            let (backend, bundle, answer, sent) = (backend.clone(), bundle.clone(), answer.clone(), sent.clone());
            spawn_local(async move {
                let saved = backend.post("reports", &*bundle).await.inspect_err(|_| _ = sent.take());
                answer.set(Some((bundle, saved)));
            });
        }
    };
    let outcome = match answer.as_ref().filter(|(saved, _)| saved == bundle) {
        Some((_, Ok(Saved { id, .. }))) => html! {
            <>
                <p>{ format!("Saved until you revoke it on the start page. {}", who_can_open(&page::address())) }</p>
                { address("Address of the saved report", &ViewState { saved: id.clone(), ..ViewState::default() }.at(&page::address())) }
            </>
        },
        Some((_, Err(error))) => html! { <Failure error={error.clone()} /> },
        None => Html::default(),
    };
    html! { <><div><button type="button" {onclick}>{ "Save on this server" }</button></div>{ outcome }</> }
}
