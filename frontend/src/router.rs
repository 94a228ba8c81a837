//! The current [`View`], and ways to another.

use std::rc::Rc;

use gloo::events::EventListener;
use gloo::utils::{history, window};
use shardlens_shared::view::View;
use wasm_bindgen::JsValue;
use yew::prelude::*;

use crate::scroll;

/// A packed report longer than this is not repeated in every link on its page.
const LONGEST_REPEATED: usize = 8000;
const STAND_IN: &str = "same";

#[derive(Clone, PartialEq)]
pub struct Router {
    /// Its `packed` may be a stand-in.
    pub view: Rc<View>,
    pub packed: Rc<str>,
    changed: Callback<()>,
}

impl Router {
    fn fragment(&self, mut view: View) -> String {
        if view.packed == STAND_IN {
            view.packed = self.packed.to_string();
        }
        view.fragment()
    }

    pub fn go(&self, view: View) {
        if view != *self.view {
            _ = history().push_state_with_url(&JsValue::NULL, "", Some(&self.fragment(view)));
        }
        self.changed.emit(());
    }

    /// For steps too small to go back to one by one.
    pub fn replace(&self, view: View) {
        _ = history().replace_state_with_url(&JsValue::NULL, "", Some(&self.fragment(view)));
        self.changed.emit(());
    }

    /// The current view, after `change`.
    pub fn with(&self, change: impl FnOnce(&mut View)) -> View {
        let mut view = (*self.view).clone();
        change(&mut view);
        view
    }

    /// A callback that goes to the current view after `change`.
    pub fn on<E: 'static>(&self, change: impl Fn(&mut View, E) + 'static) -> Callback<E> {
        let router = self.clone();
        Callback::from(move |event| router.go(router.with(|view| change(view, event))))
    }

    /// The first page of what is open.
    pub fn first_page(&self) -> View {
        let View { source, packed, saved, root, map, job, scan_job, diff_job, .. } = (*self.view).clone();
        View { source, packed, saved, root, map, job, scan_job, diff_job, ..View::default() }
    }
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
        let mut view = View::parse(fragment);
        let packed: Rc<str> = view.packed.as_str().into();
        if packed.len() > LONGEST_REPEATED {
            view.packed = STAND_IN.to_owned();
        }
        Router { view: view.into(), packed, changed }
    });
    use_effect_with(router.view.clone(), |view| scroll::arrive(&view.fragment()));
    (*router).clone()
}

#[hook]
pub fn use_router() -> Router {
    use_context().expect("the app provides it")
}

#[derive(PartialEq, Properties)]
pub struct LinkProps {
    pub to: View,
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
    let (router, target) = (use_router(), to.clone());
    let onclick = move |event: MouseEvent| {
        if !(event.ctrl_key() || event.meta_key() || event.shift_key()) {
            event.prevent_default();
            let only_filters = target.filter != router.view.filter
                && target == router.with(|view| view.filter.clone_from(&target.filter));
            if only_filters {
                scroll::focus("input.filter");
            } else {
                scroll::leave(router.view.fragment(), target.fragment());
            }
            router.go(target.clone());
        }
    };
    html! {
        <a href={to.fragment()} class={class.clone()} aria-current={is_current.then_some("page")} {onclick}
            title={label.clone()} aria-label={label.clone()} tabindex={label.as_ref().map(|_| "-1")}>
            { children.clone() }
        </a>
    }
}
