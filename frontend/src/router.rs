//! The current [`ViewState`], and ways to another.

use std::rc::Rc;

use gloo::events::EventListener;
use gloo::utils::{document, history, window};
use shardlens_shared::view::ViewState;
use wasm_bindgen::JsValue;
use web_sys::Element;
use yew::prelude::*;

use crate::scroll;

/// In a [`ViewState`], this stands in for a long packed link, since pages copy and compare views freely.
const STAND_IN: &str = "same";
const LONGEST_IN_VIEW: usize = 2000;

/// A longer packed link is not repeated in every `href` of its page. It goes into one when the
/// pointer or the keyboard gets there, in time to be copied or opened in a new tab.
const LONGEST_IN_HREF: usize = 100_000;

/// `fragment` with `packed` in place of its stand-in, if it has one. That field comes last.
fn expanded(fragment: &str, packed: &str) -> Option<String> {
    let start = fragment.strip_suffix(STAND_IN).filter(|start| start.ends_with("&r=") || *start == "#r=")?;
    Some([start, packed].concat())
}

fn whole_fragment(view: &ViewState, packed: &str) -> String {
    let fragment = view.fragment();
    expanded(&fragment, packed).unwrap_or(fragment)
}

fn href(view: &ViewState, packed: &str) -> String {
    if packed.len() > LONGEST_IN_HREF { view.fragment() } else { whole_fragment(view, packed) }
}

#[derive(Clone, PartialEq)]
pub struct Router {
    /// Its `packed` may be a stand-in.
    pub view: Rc<ViewState>,
    pub packed: Rc<str>,
    changed: Callback<()>,
}

impl Router {
    /// The history marks each step that stays within one link or saved report.
    fn mark(&self, view: &ViewState) -> JsValue {
        (view.packed == self.view.packed && view.saved == self.view.saved).into()
    }

    /// The packed text or the saved id of the link that is open. It is empty on any other page.
    pub fn link(&self) -> Rc<str> {
        if self.packed.is_empty() { self.view.saved.as_str().into() } else { self.packed.clone() }
    }

    /// Whether the address came from outside, and not from a step on its own pages.
    pub fn has_just_arrived(&self) -> bool {
        history().state() != Ok(JsValue::TRUE)
    }

    pub fn go(&self, view: ViewState) {
        if view != *self.view {
            _ = history().push_state_with_url(&self.mark(&view), "", Some(&whole_fragment(&view, &self.packed)));
        }
        self.changed.emit(());
    }

    /// Goes to a link's `target`, and moves the page to what is new there.
    fn follow(&self, target: ViewState) {
        let only_filters =
            target.filter != self.view.filter && target == self.with(|view| view.filter.clone_from(&target.filter));
        if only_filters {
            scroll::focus("input.filter");
        } else {
            let stays_with_source = target == target.clone().within(&self.view);
            scroll::leave(self.view.fragment(), href(&target, &self.packed), stays_with_source);
        }
        self.go(target);
    }

    /// For steps too small to go back to one by one.
    pub fn replace(&self, view: ViewState) {
        _ = history().replace_state_with_url(&self.mark(&view), "", Some(&whole_fragment(&view, &self.packed)));
        self.changed.emit(());
    }

    /// The current view, after `change`.
    pub fn with(&self, change: impl FnOnce(&mut ViewState)) -> ViewState {
        let mut view = (*self.view).clone();
        change(&mut view);
        view
    }

    /// A callback that goes to the current view after `change`.
    pub fn on<E: 'static>(&self, change: impl Fn(&mut ViewState, E) + 'static) -> Callback<E> {
        let router = self.clone();
        Callback::from(move |event| router.go(router.with(|view| change(view, event))))
    }

    /// The first page of what is open. Its comparison stays, for the way back to it.
    pub fn first_page(&self) -> ViewState {
        ViewState::default().with_comparison_of(&self.view).within(&self.view)
    }
}

/// Completes the `href` of the link that an event reaches, if that has a stand-in.
fn expand_link(event: &Event, packed: &str) -> Option<()> {
    let link = event.target_dyn_into::<Element>()?.closest("a").ok()??;
    link.set_attribute("href", &expanded(&link.get_attribute("href")?, packed)?).ok()
}

#[hook]
pub fn use_address() -> Router {
    let fragment = || window().location().hash().unwrap_or_default();
    let current = use_state_eq(fragment);
    let changed = use_callback(current.setter(), move |(), current| current.set(fragment()));
    use_effect_with(changed.clone(), |changed| {
        let changed = changed.clone();
        let listener = EventListener::new(&window(), "hashchange", move |_| changed.emit(()));
        || drop(listener)
    });
    let router = use_memo((*current).clone(), |fragment| {
        let mut view = ViewState::parse(fragment);
        let packed: Rc<str> = view.packed.as_str().into();
        if packed.len() > LONGEST_IN_VIEW {
            view.packed = STAND_IN.to_owned();
        }
        Router { view: view.into(), packed, changed }
    });
    use_effect_with(router.packed.clone(), |packed| {
        let listeners = ["pointerover", "pointerdown", "focusin", "click"].map(|kind| {
            let packed = packed.clone();
            EventListener::new(&document(), kind, move |event| _ = expand_link(event, &packed))
        });
        || drop(listeners)
    });
    use_effect_with(router.view.clone(), |view| scroll::arrive(&view.fragment()));
    (*router).clone()
}

#[hook]
pub fn use_router() -> Router {
    use_context().expect("the app provides it")
}

/// What links need of the router. It stays equal as the view changes, so that a keystroke does not
/// draw every link on the page again.
#[derive(Clone, PartialEq)]
pub struct Links {
    packed: Rc<str>,
    follow: Callback<ViewState>,
}

/// For the app, which provides it to all pages.
#[hook]
pub fn use_new_links(router: &Router) -> Links {
    let latest = use_mut_ref(|| router.clone());
    latest.replace(router.clone());
    let follow = use_callback((), move |target, ()| {
        let router = latest.borrow().clone();
        router.follow(target);
    });
    Links { packed: router.packed.clone(), follow }
}

#[derive(PartialEq, Properties)]
pub struct LinkProps {
    pub to: ViewState,
    #[prop_or_default]
    pub class: Classes,
    #[prop_or_default]
    pub is_current: bool,
    /// For a link whose content does not say where it leads. It is left to the pointer, as a
    /// table beside it has the same links.
    #[prop_or_default]
    pub label: Option<AttrValue>,
    #[prop_or_default]
    pub children: Html,
}

#[component]
pub fn Link(LinkProps { to, class, is_current, label, children }: &LinkProps) -> Html {
    let Links { packed, follow } = use_context().expect("the app provides it");
    let (href, target) = (href(to, &packed), to.clone());
    let onclick = move |event: MouseEvent| {
        if !(event.ctrl_key() || event.meta_key() || event.shift_key()) {
            event.prevent_default();
            follow.emit(target.clone());
        }
    };
    html! {
        <a {href} class={class.clone()} aria-current={is_current.then_some("page")} {onclick}
            title={label.clone()} aria-label={label.clone()} tabindex={label.as_ref().map(|_| "-1")}>
            { children.clone() }
        </a>
    }
}
