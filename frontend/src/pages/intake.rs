//! Takes in whatever is dropped, chosen or pasted anywhere, and goes to the view of it.

use std::cell::RefCell;
use std::rc::Rc;

use gloo::events::{EventListener, EventListenerOptions};
use shardlens_shared::checkpoint::{Document, Subject};
use shardlens_shared::header::Format;
use shardlens_shared::manifest::Family;
use shardlens_shared::share::Shared;
use shardlens_shared::source::Location;
use shardlens_shared::view::{Dropped, Pasted, View};
use wasm_bindgen::JsCast;
use wasm_bindgen_futures::spawn_local;
use web_sys::{ClipboardEvent, Element};
use yew::prelude::*;

use crate::env::{Env, use_env};
use crate::hooks::PtrRc;
use crate::io::dropped::{self, Files};
use crate::io::page;
use crate::router::{Router, use_router};

const PASTED: &str = "pasted text";

/// Larger text is kept in the page, as packing it would take long and not fit anyway.
const WORTH_PACKING: usize = 8_000_000;

/// Of a dropped folder, this many small files are tried as its manifest.
const CANDIDATES: usize = 20;

/// The source on the page, which dropped files may be meant for.
type OnPage = PtrRc<RefCell<Option<PtrRc<Subject>>>>;

/// Says that `subject` is on the page, for as long as the caller is.
#[hook]
pub fn use_on_page(subject: &PtrRc<Subject>) {
    let on_page: OnPage = use_context().expect("the intake provides it");
    use_effect_with(subject.clone(), move |subject| {
        on_page.replace(Some(subject.clone()));
        move || drop(on_page.take())
    });
}

#[derive(Clone, PartialEq)]
pub struct Opener {
    env: Env,
    router: Router,
    on_page: OnPage,
}

#[hook]
pub fn use_opener() -> Opener {
    Opener { env: use_env(), router: use_router(), on_page: use_context().expect("the intake provides it") }
}

impl Opener {
    pub fn text(&self, text: &str) {
        match Pasted::of(text) {
            Pasted::Nothing => {}
            Pasted::Manifest => self.manifest(PASTED, text),
            Pasted::Place(view) => self.router.go(*view),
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

    async fn files(&self, files: Files) {
        if files.is_empty() {
            return;
        }
        dropped::add(files.clone());
        let (paths, documents): (Vec<&str>, _) =
            (files.keys().map(String::as_str).collect(), self.documents(&files).await);
        let open = self.on_page.borrow().clone().filter(|subject| subject.document().is_some());
        let listed: Vec<&str> = open.iter().flat_map(|subject| &subject.entries).map(|entry| &*entry.name).collect();
        match Dropped::of(&paths, &documents, &listed) {
            Dropped::Manifest(name, text) => self.manifest(name, text),
            Dropped::ForOpenManifest => {
                let root = Location::Dropped(String::new()).into();
                self.keep(files.clone(), View { root, ..self.router.first_page().without_jobs() });
            }
            Dropped::Open(path) => {
                dropped::clear();
                self.keep(files.clone(), View::of_source(Location::Dropped(path.to_owned())));
            }
        }
    }

    /// Those at the top of `files` that read as manifests.
    async fn documents<'a>(&self, files: &'a Files) -> Vec<(&'a str, Document)> {
        let small = files.iter().filter(|(path, file)| {
            Format::of_name(path).is_none() && !path.contains('/') && file.size() < WORTH_PACKING as f64
        });
        let mut documents = Vec::new();
        for (path, _) in small.take(CANDIDATES) {
            if let Ok(document) = Document::read(&*self.env.browser, &Location::Dropped(path.clone())).await
                && document.manifest.family != Family::Document
            {
                documents.push((path.as_str(), document));
            }
        }
        documents
    }

    fn on_drop(&self, event: &DragEvent) {
        let Some(transfer) = event.data_transfer() else { return };
        let (opener, files) = (self.clone(), dropped::of_drop(&transfer));
        let text = transfer.get_data("text/plain").unwrap_or_default();
        spawn_local(async move {
            let files = files.await;
            if files.is_empty() { opener.text(&text) } else { opener.files(files).await }
        });
    }

    fn on_paste(&self, event: &ClipboardEvent) {
        let is_field = |target: Element| matches!(&*target.tag_name(), "INPUT" | "TEXTAREA");
        if !event.target_dyn_into().is_some_and(is_field)
            && let Some(Ok(text)) = event.clipboard_data().map(|data| data.get_data("text/plain"))
        {
            self.text(&text);
        }
    }
}

#[derive(PartialEq, Properties)]
pub struct IntakeProps {
    pub children: Html,
}

#[component]
pub fn Intake(IntakeProps { children }: &IntakeProps) -> Html {
    let on_page: OnPage = use_memo((), |()| RefCell::default()).into();
    let (opener, is_over) =
        (Opener { env: use_env(), router: use_router(), on_page: on_page.clone() }, use_state_eq(|| false));
    use_effect_with((opener, is_over.setter()), |(opener, is_over)| {
        let (opener, is_over) = (opener.clone(), is_over.clone());
        let handle = Rc::new(move |kind: &str, event: &Event| {
            if kind == "paste" {
                return opener.on_paste(event.unchecked_ref());
            }
            event.prevent_default();
            is_over.set(kind == "dragover");
            if kind == "drop" {
                opener.on_drop(event.unchecked_ref());
            }
        });
        let listeners = ["dragover", "dragleave", "drop", "paste"].map(|kind| {
            let (handle, options) = (handle.clone(), EventListenerOptions::enable_prevent_default());
            EventListener::new_with_options(&gloo::utils::document(), kind, options, move |event| handle(kind, event))
        });
        || drop(listeners)
    });
    html! {
        <ContextProvider<OnPage> context={on_page}>
            <div class={classes!(is_over.then_some("dropping"))}>{ children.clone() }</div>
        </ContextProvider<OnPage>>
    }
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
