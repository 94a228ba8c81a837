//! Takes in whatever is dropped, chosen or pasted anywhere, and goes to the view of it. What cannot
//! be opened gets a message, and the page stays as it is.

use std::cell::RefCell;
use std::rc::Rc;

use gloo::events::{EventListener, EventListenerOptions};
use shardlens_shared::api::Kind;
use shardlens_shared::checkpoint::{Document, ExpectedFiles, Input, PathMapping, is_list};
use shardlens_shared::format::Format;
use shardlens_shared::manifest::{Family, Manifest};
use shardlens_shared::share::Bundle;
use shardlens_shared::source::{Location, SourceError, read_all};
use shardlens_shared::view::{Dropped, PastedText, SourceTab, ViewState, place_among_dropped, short_name};
use wasm_bindgen::JsCast;
use wasm_bindgen_futures::spawn_local;
use web_sys::{ClipboardEvent, Element, HtmlInputElement};
use yew::prelude::*;

use crate::env::{Env, ServerStatus, use_env};
use crate::hooks::PtrRc;
use crate::io::dropped::{self, Files};
use crate::parts::{Failure, Loading, text};
use crate::router::{Link, Router, use_router};
use crate::store::{Open, Store, pack_manifest, placement, use_store};

const PASTED: &str = "pasted text";

/// Larger text is kept in the page, as packing it would take long and not fit anyway.
const WORTH_PACKING: usize = 8_000_000;

/// A larger file is not looked into for keys.
const MOST_KEY_BYTES: u64 = 1_000_000;

/// The source on the page, which dropped files may be meant for.
type OnPage = PtrRc<RefCell<Option<PtrRc<ExpectedFiles>>>>;

/// What came of the last thing that was taken in.
#[derive(Clone, PartialEq)]
enum Notice {
    Opening,
    Refused(SourceError),
    /// It was a key, which now waits in the form of the check.
    HasKey,
    /// The files were checked against the open manifest, though they brought their own.
    HasOwnManifest {
        name: String,
        alone: Box<ViewState>,
    },
}

/// A notice, and the page that it is for.
type Posted = Option<(Notice, ViewState)>;

#[derive(Clone, PartialEq)]
struct IntakeState {
    on_page: OnPage,
    notice: UseStateHandle<Posted>,
    /// A key in PEM, and the page that it was given for.
    key: UseStateHandle<(String, ViewState)>,
}

#[hook]
fn use_intake() -> IntakeState {
    use_context().expect("the intake provides it")
}

/// Says that `files` are on the page, for as long as the caller is.
#[hook]
pub fn use_on_page(files: Option<PtrRc<ExpectedFiles>>) {
    let on_page = use_intake().on_page;
    use_effect_with(files, move |files| {
        on_page.replace(files.clone());
        let own = files.clone();
        // The next page may have announced itself already.
        move || _ = on_page.borrow_mut().take_if(|files| Some(&*files) == own.as_ref())
    });
}

/// The key that was typed, pasted or dropped on this page, and a way to change it.
#[hook]
pub fn use_key() -> (String, Callback<String>) {
    let (key, here) = (use_intake().key, page_of(&use_router().view));
    let text = if key.1 == here { key.0.clone() } else { String::new() };
    (text, Callback::from(move |text| key.set((text, here.clone()))))
}

/// Only the worker has the code to read keys, so the page goes by their first line.
fn is_pem(text: &str) -> bool {
    text.trim_start().starts_with("-----BEGIN ") && !text.contains("-----BEGIN PGP")
}

/// A private key must not even reach the server, which records what it is asked.
pub fn refuse_private_key(text: &str) -> Result<(), SourceError> {
    let refusal = || SourceError::other("this is a private key; give its public key, and keep this one to yourself");
    if text.contains("PRIVATE KEY") { Err(refusal()) } else { Ok(()) }
}

#[derive(Clone)]
pub struct Opener {
    env: Env,
    router: Router,
    store: Store,
    state: IntakeState,
}

#[hook]
pub fn use_opener() -> Opener {
    Opener { env: use_env(), router: use_router(), store: use_store(), state: use_intake() }
}

/// A view to go to, and what to say there.
type Destination = (ViewState, Option<Notice>);

fn dropped_at(path: &str) -> Location {
    Location::Dropped(path.to_owned())
}

/// The part of `view` that says what is open.
fn page_of(view: &ViewState) -> ViewState {
    ViewState::default().within(view).without_jobs()
}

impl Opener {
    fn post(&self, notice: Option<Notice>, view: &ViewState) {
        self.state.notice.set(notice.map(|notice| (notice, page_of(view))));
    }

    fn open(&self, find: impl AsyncFnOnce(&Self) -> Result<Destination, SourceError> + 'static) {
        let opener = self.clone();
        self.post(Some(Notice::Opening), &self.router.view);
        spawn_local(async move {
            match find(&opener).await {
                Ok((view, notice)) => {
                    opener.post(notice, &view);
                    opener.router.go(view);
                }
                Err(error) => {
                    opener.post(Some(Notice::Refused(error)), &opener.router.view);
                    gloo::utils::window().scroll_to_with_x_and_y(0.0, 0.0);
                }
            }
        });
    }

    pub fn text(&self, text: String) {
        if is_pem(&text) {
            self.open(async move |opener| opener.take_key(text));
        } else if !text.trim().is_empty() {
            self.open(async move |opener| Ok((opener.view_of_text(&text).await?, None)));
        }
    }

    fn files(&self, files: Files) {
        if !files.is_empty() {
            self.open(async move |opener| opener.view_of_files(files).await);
        }
    }

    fn take_key(&self, key: String) -> Result<Destination, SourceError> {
        refuse_private_key(&key)?;
        if self.state.on_page.borrow().is_none() {
            return Err(SourceError::other("this is a key; first open the signed folder that it is for"));
        }
        self.state.key.set((key, page_of(&self.router.view)));
        Ok((ViewState { tab: SourceTab::Overview, ..self.router.first_page() }, Some(Notice::HasKey)))
    }

    async fn view_of_text(&self, text: &str) -> Result<ViewState, SourceError> {
        match PastedText::of(text) {
            PastedText::Place(link) if !link.packed.is_empty() => {
                Bundle::unpack(&link.packed).map(|_| *link).map_err(|error| SourceError::other(error.to_string()))
            }
            PastedText::Place(link) if !link.saved.is_empty() || text.contains("#source=") => Ok(*link),
            PastedText::Place(_) => self.opened(ViewState::of_source(self.env.resolve(text).await?.address())).await,
            _ => {
                let document = Document::parse(text.to_owned()).map_err(|error| error.about(PASTED))?;
                Ok(self.view_of_manifest(PASTED, &document))
            }
        }
    }

    /// `view`, once its source has opened.
    async fn opened(&self, view: ViewState) -> Result<ViewState, SourceError> {
        let at: Location = view.source.parse()?;
        // Its own page asks the server, or asks for the token.
        let lacks_answer = self.env.server == ServerStatus::NotAsked || self.env.server.needs_token();
        if lacks_answer && matches!(at, Location::Path(_) | Location::S3 { .. }) {
            return Ok(view);
        }
        let input = Rc::new(Input::At(at));
        let placement = placement(&input, &view, &self.env)?;
        let open = Open::read(&*self.env.browser, input.clone(), placement.clone()).await?;
        let entry = self.store.entry(&input, &placement, &Rc::default());
        entry.look_for_changes(&self.env.browser).await;
        entry.refresh(open, &self.env.browser);
        Ok(view)
    }

    /// Gives the paths that `files` have from now on.
    fn keep(&self, files: Files) -> Vec<String> {
        let (name, paths) = dropped::keep(files);
        self.store.forget_drop(&name);
        paths
    }

    /// A manifest goes into the address, so that it survives a reload.
    fn view_of_manifest(&self, name: &str, document: &Document) -> ViewState {
        let pack = || pack_manifest(name, document).ok();
        match (document.text.len() < WORTH_PACKING).then(pack).flatten() {
            Some(packed) => ViewState { packed, ..ViewState::default() },
            None => ViewState::of_source(dropped_at(&self.keep(dropped::of_text(name, &document.text)).concat())),
        }
    }

    async fn view_of_files(&self, files: Files) -> Result<Destination, SourceError> {
        let kept = self.keep(files);
        let paths: Vec<&str> = kept.iter().map(String::as_str).collect();
        if let [path] = paths[..]
            && let Ok(bytes) = read_all(&*self.env.browser, &dropped_at(path), MOST_KEY_BYTES).await
            && let Some(key) = String::from_utf8(bytes).ok().filter(|text| is_pem(text))
        {
            return self.take_key(key);
        }
        let on_page = self.state.on_page.borrow().clone();
        let by_itself = Dropped::of(&paths, &[]);
        match by_itself {
            Dropped::File(path) | Dropped::Folder(path)
                if on_page.is_some() && self.router.view.tab == SourceTab::Diff =>
            {
                return Ok((self.view_compared_with(path, &paths).await?, None));
            }
            Dropped::File(path) => {
                if let Some(document) = self.lone_manifest(path).await {
                    return Ok((self.view_of_manifest(&short_name(path), &document), None));
                }
            }
            _ => {}
        }
        let open_manifest = on_page.as_ref().and_then(|files| Some((files, &files.document()?.manifest)));
        let listed: Vec<&str> =
            open_manifest.iter().flat_map(|(files, _)| &files.entries).map(|entry| &*entry.name).collect();
        let (alone, own_manifest) = self.view_alone(&by_itself, &paths).await;
        match open_manifest.filter(|_| Dropped::of(&paths, &listed) == Dropped::ForOpenManifest) {
            Some((_, manifest)) => {
                let folder = if let Dropped::Folder(folder) = by_itself {
                    dropped_at(folder)
                } else {
                    dropped_at(paths[0]).parent()
                };
                let notice = own_manifest.map(|name| Notice::HasOwnManifest { name, alone: alone.into() });
                Ok((self.view_against(manifest, folder, &paths)?, notice))
            }
            None => Ok((self.opened(alone).await?, None)),
        }
    }

    async fn lone_manifest(&self, path: &str) -> Option<Document> {
        let is_small = dropped::get(path).is_some_and(|file| file.size() < WORTH_PACKING as f64);
        if !is_small || Format::of_name(path).is_some() {
            return None;
        }
        let document = Document::read(&*self.env.browser, &dropped_at(path)).await.ok()?;
        (!matches!(document.manifest.family, Family::Document | Family::LfsPointer)).then_some(document)
    }

    /// The open comparison, with what is at `path` as its adapter if it is one, and else as its other side.
    async fn view_compared_with(&self, path: &str, paths: &[&str]) -> Result<ViewState, SourceError> {
        let at = dropped_at(path);
        ExpectedFiles::open(&*self.env.browser, &Input::At(at.clone()), &PathMapping::default()).await?;
        let mut view =
            ViewState { tab: SourceTab::Diff, ..self.router.first_page() }.following(Kind::Diff, String::new());
        if paths.contains(&format!("{path}/adapter_config.json").as_str()) {
            view.adapter = at.address();
        } else {
            view.comparing.is_conversion |= Format::of_name(path) == Some(Format::Gguf);
            view.other = at.address();
        }
        Ok(view)
    }

    /// The open manifest, with its files among `paths`. They are sought in `folder` if their names do not say where.
    fn view_against(&self, manifest: &Manifest, folder: Location, paths: &[&str]) -> Result<ViewState, SourceError> {
        let (page, found) = (page_of(&self.router.view), place_among_dropped(manifest, paths));
        let mut placement = page.placement()?;
        // Only pinned inputs add to what was there. Other files take the place of every earlier drop.
        if found.root.is_some() || found.maps.is_empty() {
            placement.root = found.root.or(Some(folder));
            placement.maps.retain(|mapping| !matches!(mapping.new, Location::Dropped(_)));
        }
        placement.maps.retain(|mapping| found.maps.iter().all(|new| new.old != mapping.old));
        placement.maps.extend(found.maps);
        Ok(page.placed(&placement))
    }

    /// The view of a drop by itself, and the name of the list or report that came with it.
    async fn view_alone(&self, what: &Dropped<'_>, paths: &[&str]) -> (ViewState, Option<String>) {
        let list = paths.iter().find(|path| is_list(path)).map(|path| short_name(path));
        let folder = match *what {
            Dropped::Folder(folder) => dropped_at(folder),
            Dropped::File(path) => return (ViewState::of_source(dropped_at(path)), None),
            Dropped::Conversion { source, converted } => {
                let mut view = ViewState { tab: SourceTab::Diff, ..ViewState::of_source(dropped_at(source)) };
                (view.other, view.comparing.is_conversion) = (dropped_at(converted).address(), true);
                return (view, list);
            }
            Dropped::ForOpenManifest => return (ViewState::default(), None),
        };
        let (browser, view) = (&*self.env.browser, ViewState::of_source(folder.address()));
        let opened = ExpectedFiles::open(browser, &Input::At(folder), &PathMapping::default()).await;
        let reports = match opened {
            Ok(files) if !files.has_digests() => files.reports_inside(browser).await,
            _ => Vec::new(),
        };
        let Some((at, report)) = reports.into_iter().next() else {
            return (view, list);
        };
        // A page cannot follow the absolute paths of a report's pinned inputs, so it looks for them in the drop.
        let maps = place_among_dropped(&report.manifest, paths).maps;
        (view.placed(&PathMapping { root: None, maps }), Some(at.file_name()))
    }

    fn on_drop(&self, event: &DragEvent) {
        let Some(transfer) = event.data_transfer() else { return };
        let (opener, files) = (self.clone(), dropped::of_drop(&transfer));
        let text = transfer.get_data("text/plain").unwrap_or_default();
        spawn_local(async move {
            match files.await {
                files if !files.is_empty() => opener.files(files),
                _ if !text.trim().is_empty() => opener.text(text),
                _ => opener.open(async |_| Err(SourceError::other("what was dropped holds no files"))),
            }
        });
    }

    fn on_paste(&self, event: &ClipboardEvent) {
        let is_field = |target: Element| matches!(&*target.tag_name(), "INPUT" | "TEXTAREA");
        if !event.target_dyn_into().is_some_and(is_field)
            && let Some(Ok(text)) = event.clipboard_data().map(|data| data.get_data("text/plain"))
        {
            self.text(text);
        }
    }
}

#[derive(PartialEq, Properties)]
pub struct IntakeProps {
    pub children: Html,
}

#[component]
pub fn Intake(IntakeProps { children }: &IntakeProps) -> Html {
    let on_page: OnPage = (*use_memo((), |()| PtrRc::new(RefCell::default()))).clone();
    let state = IntakeState { on_page, notice: use_state(|| None), key: use_state(Default::default) };
    let is_over = use_state_eq(|| false);
    // The listeners last as long as the page, and each event needs the page as it is then.
    let latest = use_mut_ref(|| None);
    latest.replace(Some(Opener { env: use_env(), router: use_router(), store: use_store(), state: state.clone() }));
    use_effect_with(is_over.setter(), move |is_over| {
        let is_over = is_over.clone();
        let handle = Rc::new(move |kind: &str, event: &Event| {
            let Some(opener) = latest.borrow().clone() else { return };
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
        <ContextProvider<IntakeState> context={state}>
            <div class={classes!(is_over.then_some("dropping"))}>{ children.clone() }</div>
        </ContextProvider<IntakeState>>
    }
}

/// What came of the last thing that was taken in, for as long as its page is open.
#[component]
pub fn IntakeNotice() -> Html {
    let (posted, here) = (use_intake().notice, page_of(&use_router().view));
    let Some((notice, _)) = (*posted).clone().filter(|(_, page)| *page == here) else { return Html::default() };
    let content = match notice {
        Notice::Opening => return html! { <Loading what="Opening" /> },
        Notice::Refused(error) => html! { <Failure {error} /> },
        Notice::HasKey => html! {
            <p class="card padded" role="status">{ "The key is in the form below. Press Check to test the signature." }</p>
        },
        Notice::HasOwnManifest { name, alone } => html! {
            <p class="card padded" role="status">
                { text(&format!("These files are checked against the open manifest, and not their own {name}. ")) }
                <Link to={*alone}>{ "Open them by themselves" }</Link>
            </p>
        },
    };
    html! {
        <div class="row">
            <div class="grow">{ content }</div>
            <button type="button" onclick={move |_| posted.set(None)}>{ "Dismiss" }</button>
        </div>
    }
}

#[derive(PartialEq, Properties)]
pub struct ChooserProps {
    pub label: AttrValue,
    #[prop_or_default]
    pub is_for_folder: bool,
}

/// A drop, for the keyboard.
#[component]
pub fn Chooser(ChooserProps { label, is_for_folder }: &ChooserProps) -> Html {
    let opener = use_opener();
    let onchange = move |event: Event| {
        let input: HtmlInputElement = event.target_unchecked_into();
        opener.files(dropped::of_list(input.files()));
        // Otherwise choosing the same files again would be no change.
        input.set_value("");
    };
    let webkitdirectory = *is_for_folder;
    html! {
        <label class="button">{ label }<input class="hidden" type="file" multiple=true {webkitdirectory} {onchange} /></label>
    }
}
