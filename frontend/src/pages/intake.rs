//! Takes in whatever is dropped, chosen or pasted anywhere, and goes to the view of it.

use gloo::events::EventListener;
use shardlens_shared::checkpoint::Document;
use shardlens_shared::header::Format;
use shardlens_shared::manifest::{Family, sums};
use shardlens_shared::share::Shared;
use shardlens_shared::source::Location;
use shardlens_shared::view::View;
use wasm_bindgen::JsCast;
use wasm_bindgen_futures::spawn_local;
use web_sys::{ClipboardEvent, Element};
use yew::prelude::*;

use crate::app::{Env, use_env};
use crate::io::dropped::{self, Files};
use crate::io::page;
use crate::router::{Router, use_router};

const PASTED: &str = "pasted text";

/// Larger text is kept in the page, as packing it would take long and not fit anyway.
const WORTH_PACKING: usize = 8_000_000;

/// Of a dropped folder, this many small files are tried as its manifest.
const CANDIDATES: usize = 20;

#[derive(Clone, PartialEq)]
pub struct Opener {
    env: Env,
    router: Router,
}

#[hook]
pub fn use_opener() -> Opener {
    Opener { env: use_env(), router: use_router() }
}

fn is_repository(text: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(char::is_alphanumeric)
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    };
    let is_file = Format::of_name(text).is_some() || [".json", ".txt"].iter().any(|ending| text.ends_with(ending));
    !is_file && text.split_once('/').is_some_and(|(owner, name)| is_part(owner) && is_part(name))
}

impl Opener {
    /// A path, an address, a link of ours, or the text of a manifest.
    pub fn text(&self, text: &str) {
        let line = text.trim();
        let is_checksum = sums::Line::parse(line.as_bytes())
            .is_some_and(|sum| sum.value.len() >= 32 && sum.value.bytes().all(|byte| byte.is_ascii_hexdigit()));
        let ours = line
            .split_once('#')
            .map(|(_, fragment)| View::parse(fragment))
            .filter(|view| !view.packed.is_empty() || !view.source.is_empty());
        match ours {
            _ if line.is_empty() => {}
            _ if line.contains('\n') || line.starts_with(['{', '[', '|']) || is_checksum => self.manifest(PASTED, text),
            Some(view) => self.router.go(view),
            None if is_repository(line) => self.router.go(View::of_source(format!("hf://{line}"))),
            None => self.router.go(View::of_source(line.trim_matches(['"', '\'']))),
        }
    }

    /// A manifest goes into the address, so that it survives a reload.
    fn manifest(&self, name: &str, text: &str) {
        let packed = (text.len() < WORTH_PACKING)
            .then(|| Shared::of_manifest(name.to_owned(), text.to_owned(), page::now()).pack().ok())
            .flatten();
        match packed {
            Some(packed) => self.router.go(View { packed, ..View::default() }),
            None => self.keep(dropped::of_text(name, text), View::of_source(Location::Dropped(name.to_owned()))),
        }
    }

    fn keep(&self, files: Files, view: View) {
        dropped::add(files);
        self.env.files_changed.emit(());
        self.router.go(view);
    }

    pub async fn files(&self, files: Files) {
        dropped::add(files.clone());
        let mut documents = Vec::new();
        let small = files.iter().filter(|(path, file)| {
            Format::of_name(path).is_none() && !path.contains('/') && file.size() < WORTH_PACKING as f64
        });
        for (path, _) in small.take(CANDIDATES) {
            let document = Document::read(&*self.env.browser, &Location::Dropped(path.clone())).await.ok();
            documents.extend(
                document
                    .filter(|document| document.manifest.family != Family::Document)
                    .map(|document| (path, document)),
            );
        }
        let is_of_these = |document: &Document| {
            document.manifest.family != Family::WeightIndex
                && document.manifest.files.iter().any(|claim| files.contains_key(claim.label()))
        };
        let place = |path: &str| View::of_source(Location::Dropped(path.to_owned()));
        let view = match (
            &Vec::from_iter(files.keys())[..],
            &documents[..],
            documents.iter().find(|(_, document)| is_of_these(document)),
        ) {
            ([], ..) => return,
            ([_], [(name, document)], _) if document.manifest.family != Family::LfsPointer => {
                return self.manifest(name, &document.text);
            }
            (_, _, Some((path, _))) => place(path),
            _ if super::source::open_manifest_lists(files.keys()) => {
                return self.keep(
                    files,
                    self.router.afresh(|view| {
                        (view.root, view.job) = (Location::Dropped(String::new()).into(), String::new())
                    }),
                );
            }
            ([only], ..) => place(only),
            _ => place(""),
        };
        dropped::clear();
        self.keep(files, view);
    }
}

#[derive(PartialEq, Properties)]
pub struct IntakeProps {
    pub children: Html,
}

#[component]
pub fn Intake(IntakeProps { children }: &IntakeProps) -> Html {
    let (opener, is_over) = (use_opener(), use_state_eq(|| false));
    use_effect_with((opener, is_over.setter()), |(opener, is_over)| {
        let listen = |kind, handle: Box<dyn Fn(&Event)>| {
            EventListener::new_with_options(
                &gloo::utils::document(),
                kind,
                gloo::events::EventListenerOptions::enable_prevent_default(),
                move |event| handle(event),
            )
        };
        let hover = |is_now_over| {
            let is_over = is_over.clone();
            Box::new(move |event: &Event| {
                event.prevent_default();
                is_over.set(is_now_over);
            })
        };
        let (on_drop, on_paste, leave) = (opener.clone(), opener.clone(), hover(false));
        let drop_files = move |event: &Event| {
            leave(event);
            let Some(transfer) = event.unchecked_ref::<DragEvent>().data_transfer() else { return };
            let (opener, files, text) =
                (on_drop.clone(), dropped::of_drop(&transfer), transfer.get_data("text/plain").unwrap_or_default());
            spawn_local(async move {
                let files = files.await;
                if files.is_empty() { opener.text(&text) } else { opener.files(files).await }
            });
        };
        let paste = move |event: &Event| {
            let is_in_field = event
                .target_dyn_into::<Element>()
                .is_some_and(|target| matches!(&*target.tag_name(), "INPUT" | "TEXTAREA"));
            let text = event
                .unchecked_ref::<ClipboardEvent>()
                .clipboard_data()
                .and_then(|data| data.get_data("text/plain").ok());
            text.filter(|_| !is_in_field).iter().for_each(|text| on_paste.text(text));
        };
        let listeners = [
            listen("dragover", hover(true)),
            listen("dragleave", hover(false)),
            listen("drop", Box::new(drop_files)),
            listen("paste", Box::new(paste)),
        ];
        || drop(listeners)
    });
    html! { <div class={classes!(is_over.then_some("dropping"))}>{ children.clone() }</div> }
}

#[derive(PartialEq, Properties)]
pub struct ChooserProps {
    pub label: AttrValue,
}

/// A drop, for the keyboard.
#[component]
pub fn Chooser(ChooserProps { label }: &ChooserProps) -> Html {
    let opener = use_opener();
    let onchange = move |event: Event| {
        let (opener, files) =
            (opener.clone(), dropped::of_list(event.target_unchecked_into::<web_sys::HtmlInputElement>().files()));
        spawn_local(async move { opener.files(files).await });
    };
    html! { <label class="button">{ label }<input class="hidden" type="file" multiple=true {onchange} /></label> }
}
