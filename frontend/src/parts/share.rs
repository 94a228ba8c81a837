//! The Share button, and the three ways that it offers.

use shardlens_shared::api::Saved;
use shardlens_shared::human;
use shardlens_shared::redact::{self, Choices, FreeText};
use shardlens_shared::share::{Bundle, LinkError, Outgoing, who_can_open};
use shardlens_shared::source::SourceError;
use shardlens_shared::view::ViewState;
use url::Url;
use wasm_bindgen_futures::spawn_local;
use web_sys::HtmlInputElement;
use yew::prelude::*;

use super::{Copy, Failure, card, checkbox, on_escape, on_single_click, text};
use crate::env::use_env;
use crate::hooks::{PtrRc, use_ptr_memo};
use crate::io::page;
use crate::router::use_router;

/// Many chat and mail programs cut longer links.
const LONG_LINK: usize = 8000;
const MOST_LISTED: usize = 200;

/// The keys under which the browser remembers the sender's choices.
const STRIPS_PATHS: &str = "shardlens-strip-paths";
const VIEWER: &str = "shardlens-viewer";

/// Free text is included anew each time, but whoever strips paths once means all that leaves the page.
pub(super) fn usual_choices() -> Choices {
    Choices { strip_paths: page::remembered(STRIPS_PATHS).is_some_and(|it| it == "true"), ..Choices::default() }
}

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

/// The text of a link.
struct Packed {
    text: Result<String, LinkError>,
    /// Whether it lacks the list of tensors, which made it too large.
    is_cut: bool,
}

impl Packed {
    fn new(outgoing: &Outgoing) -> Self {
        match outgoing.pack() {
            Err(_) if outgoing.contents().is_some() => Self { text: outgoing.without_contents().pack(), is_cut: true },
            text => Self { text, is_cut: false },
        }
    }

    fn link(&self, viewer: &Url) -> Html {
        let link = match &self.text {
            Ok(packed) => ViewState { packed: packed.clone(), ..ViewState::default() }.at(viewer),
            Err(error) => {
                let message = format!("No link: {error}. Save it on a server, or download it as a file.");
                return html! { <p role="alert">{ message }</p> };
            }
        };
        let holds =
            if self.is_cut { "all but the list of tensors, which is too large," } else { "this view and all results" };
        let length = human::count(link.len(), "character");
        let caution = if link.len() > LONG_LINK { " Some chat programs cut links this long." } else { "" };
        html! {
            <>
                <p>{ format!("This link holds {holds} in {length}.{caution} {}", who_can_open(viewer)) }</p>
                { address("Link", &link) }
            </>
        }
    }
}

/// The free text that stays at home, each with a box that includes it.
fn free_text(outgoing: &Outgoing, choices: &UseStateHandle<Choices>) -> Html {
    let include_box = |label: &str, field: &str, is_included: bool| {
        let (choices, field) = (choices.clone(), field.to_owned());
        // When one field is unticked after all were ticked, the others stay.
        let others = outgoing.free_text.iter().filter(|other| other.is_included && other.field != field);
        let others: Vec<String> = others.filter(|_| field != redact::ALL).map(|other| other.field.clone()).collect();
        checkbox(label, is_included, move |is_on| {
            let include = others.iter().cloned().chain(is_on.then(|| field.clone())).collect();
            choices.set(Choices { include, ..*choices });
        })
    };
    let item = |own: &FreeText| {
        html! {
            <li>
                { include_box(&own.description(), &own.field, own.is_included) }
                { " " }<span class="soft name">{ text(&own.sample) }</span>
            </li>
        }
    };
    html! {
        <div class="stack tight">
            <p>{ "Only what Shardlens understood is shared: files, tensors, numbers, digests and findings." }</p>
            if !outgoing.free_text.is_empty() {
                <p>{ "This free text stays here unless you tick it. What you tick is searched for secrets, but read it first." }</p>
                <ul class="free-text" tabindex="0">
                    <li>{ include_box("Include all", redact::ALL, outgoing.left_out().next().is_none()) }</li>
                    { for outgoing.free_text.iter().take(MOST_LISTED).map(item) }
                </ul>
            }
        </div>
    }
}

fn removed(outgoing: &Outgoing) -> Html {
    let items = outgoing.removed.iter().take(MOST_LISTED).map(|what| html! { <li>{ text(what) }</li> });
    html! {
        if !outgoing.removed.is_empty() {
            <div><p>{ "Removed from all that is shared:" }</p><ul class="removed" tabindex="0">{ for items }</ul></div>
        }
    }
}

#[component]
fn Panel(ShareProps { bundle, is_busy }: &ShareProps) -> Html {
    let env = use_env();
    let choices = use_state(usual_choices);
    let typed_viewer = use_state(|| page::remembered(VIEWER).unwrap_or_default());
    let outgoing = use_ptr_memo((bundle.clone(), (*choices).clone()), |(bundle, choices)| {
        Outgoing::new((**bundle).clone(), choices)
    });
    let packed = use_ptr_memo(outgoing.clone(), |outgoing| Packed::new(outgoing));
    let configured = env.session().and_then(|session| session.viewer_url.as_ref()?.parse().ok());
    let usual_viewer: Url = configured.unwrap_or_else(page::address);
    let typed = typed_viewer.parse::<Url>().ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let is_mistyped = typed.is_none() && !typed_viewer.is_empty();

    let download = {
        let outgoing = outgoing.clone();
        on_single_click(move || page::download("shardlens-report.html", &outgoing.html()))
    };
    let on_strip = {
        let choices = choices.clone();
        move |strip_paths: bool| {
            page::remember(STRIPS_PATHS, &strip_paths.to_string());
            choices.set(Choices { strip_paths, ..(*choices).clone() });
        }
    };
    let oninput = {
        let typed_viewer = typed_viewer.setter();
        move |event: InputEvent| {
            let typed = event.target_unchecked_into::<HtmlInputElement>().value().trim().to_owned();
            page::remember(VIEWER, &typed);
            typed_viewer.set(typed);
        }
    };
    let content = html! {
        <div class="body stack tight">
            if *is_busy { <p role="status">{ "Work is still running. What is shared now lacks its result." }</p> }
            { packed.link(typed.as_ref().unwrap_or(&usual_viewer)) }
            <label class="field">
                <span>{ "For others, point it at a copy of the viewer that they can reach" }</span>
                <input name="viewer" type="url" placeholder="https://example.org/shardlens/" value={(*typed_viewer).clone()} {oninput} />
            </label>
            if is_mistyped { <p role="alert">{ "A viewer's address starts with https:// or http://." }</p> }
            <div class="row">
                <button type="button" onclick={download}>{ "Download as HTML" }</button>
                { checkbox("Strip absolute paths", choices.strip_paths, on_strip) }
            </div>
            <Save bundle={outgoing.clone()} />
            { free_text(&outgoing, &choices) }
            { removed(&outgoing) }
        </div>
    };
    card("Share", content)
}

#[derive(PartialEq, Properties)]
struct SaveProps {
    bundle: PtrRc<Outgoing>,
}

#[component]
fn Save(SaveProps { bundle }: &SaveProps) -> Html {
    let backend = use_env().backend();
    let answer = use_state(|| None::<(PtrRc<Outgoing>, Result<Saved, SourceError>)>);
    // A bundle is sent once, however often the button is pressed before the answer comes.
    let sent = use_mut_ref(|| None::<PtrRc<Outgoing>>);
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
    // The address stays when a result arrives or a choice changes, since that report is on the server all the same.
    let outcome = match answer.as_ref() {
        Some((saved, Ok(Saved { id, .. }))) => html! {
            <>
                <p>{ format!("Saved until you revoke it on the start page. {}", who_can_open(&page::address())) }</p>
                if saved != bundle { <p role="status">{ "It lacks what has changed here since. Save again for that." }</p> }
                { address("Address of the saved report", &ViewState { saved: id.clone(), ..ViewState::default() }.at(&page::address())) }
            </>
        },
        Some((_, Err(error))) => html! { <Failure error={error.clone()} /> },
        None => Html::default(),
    };
    html! { <><div><button type="button" {onclick}>{ "Save on this server" }</button></div>{ outcome }</> }
}
