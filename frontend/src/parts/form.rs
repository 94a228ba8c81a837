//! Forms that keep their own state until they are sent.

use futures::future::{FutureExt, LocalBoxFuture};
use shardlens_shared::source::SourceError;
use wasm_bindgen::JsCast;
use wasm_bindgen_futures::spawn_local;
use web_sys::{FormData, HtmlFormElement, HtmlInputElement};
use yew::prelude::*;

use super::Failure;
use crate::scroll;

/// What a form held when it was sent.
pub struct Fields(Option<FormData>);

impl Fields {
    pub fn on_submit(handle: impl Fn(Self) + 'static) -> Callback<SubmitEvent> {
        Callback::from(move |event: SubmitEvent| {
            event.prevent_default();
            let form = event.target().map(JsCast::unchecked_into::<HtmlFormElement>);
            handle(Self(form.and_then(|form| FormData::new_with_form(&form).ok())));
        })
    }

    /// `None` if it is blank, or is a box that is not ticked.
    pub fn get(&self, name: &str) -> Option<String> {
        Some(self.0.as_ref()?.get(name).as_string()?.trim().to_owned()).filter(|text| !text.is_empty())
    }

    pub fn text(&self, name: &str) -> String {
        self.get(name).unwrap_or_default()
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }
}

/// What a [`StartForm`] does with its fields. An error shows below the form, and changes nothing else.
pub type Action = Callback<Fields, LocalBoxFuture<'static, Result<(), SourceError>>>;

pub fn action(act: impl AsyncFnOnce(Fields) -> Result<(), SourceError> + Clone + 'static) -> Action {
    Callback::from(move |fields| {
        let act = act.clone();
        async move { act(fields).await }.boxed_local()
    })
}

#[derive(PartialEq, Properties)]
pub struct StartFormProps {
    /// The button's.
    pub label: &'static str,
    pub action: Action,
    /// Whether the work that it starts is running.
    pub is_running: bool,
    /// Fields that come before the button.
    #[prop_or_default]
    pub above: Html,
    /// What comes after the button.
    #[prop_or_default]
    pub children: Html,
}

/// A form that starts work, once at a time.
#[component]
pub fn StartForm(StartFormProps { label, action, is_running, above, children }: &StartFormProps) -> Html {
    let (refusal, is_acting) = (use_state(|| None::<SourceError>), use_mut_ref(|| false));
    let (redraw, is_opening) = (use_force_update(), *is_acting.borrow());
    let onsubmit = {
        let (action, refusal, is_running) = (action.clone(), refusal.setter(), *is_running);
        Fields::on_submit(move |fields| {
            if is_running || is_acting.replace(true) {
                return;
            }
            let (acting, refusal, is_acting) = (action.emit(fields), refusal.clone(), is_acting.clone());
            redraw.force_update();
            spawn_local(async move {
                let outcome = acting.await;
                is_acting.replace(false);
                if outcome.is_ok() {
                    scroll::back_to_verdict();
                }
                refusal.set(outcome.err());
            });
        })
    };
    // A short job may be over before the second click of a double click.
    let onclick = |click: MouseEvent| {
        if click.detail() > 1 {
            click.prevent_default();
        }
    };
    html! {
        <form class="stack tight" {onsubmit}>
            { above.clone() }
            <div class="row">
                // Not `disabled`, which would take the keyboard's focus away.
                <button class="primary" aria-disabled={is_running.to_string()} {onclick}>{ *label }</button>
                { children.clone() }
            </div>
            if is_opening {
                <p class="soft" role="status">{ "Opening the source…" }</p>
            } else if let Some(error) = (*refusal).clone() {
                <Failure {error} />
            }
        </form>
    }
}

/// The text of an input that starts as `initial`, and a way to change it. Yew puts an input's
/// `value` back at every render, so what was typed must be kept.
#[hook]
pub fn use_typed(initial: &str) -> (String, Callback<String>) {
    let typed = use_state(|| None::<(String, String)>);
    let current = typed.as_ref().filter(|(typed_over, _)| typed_over == initial).map_or(initial, |(_, text)| text);
    let (setter, initial) = (typed.setter(), initial.to_owned());
    (current.to_owned(), Callback::from(move |text| setter.set(Some((initial.clone(), text)))))
}

pub fn input(name: &'static str, value: String, example: &'static str, on_text: &Callback<String>) -> Html {
    let oninput = on_text.reform(|event: InputEvent| event.target_unchecked_into::<HtmlInputElement>().value());
    html! { <input {name} {value} {oninput} placeholder={example} spellcheck="false" autocomplete="off" /> }
}

#[derive(PartialEq, Properties)]
struct InputProps {
    name: &'static str,
    initial: String,
    example: &'static str,
}

#[component]
fn Input(InputProps { name, initial, example }: &InputProps) -> Html {
    let (value, on_text) = use_typed(initial);
    input(name, value, example, &on_text)
}

pub fn field(name: &'static str, label: &str, initial: &str, example: &'static str) -> Html {
    html! { <label class="field"><span>{ label }</span><Input {name} initial={initial.to_owned()} {example} /></label> }
}

pub fn tick(name: &'static str, label: &str) -> Html {
    preset_tick(name, label, false)
}

/// A box that starts as `is_ticked` says, and starts anew when that changes.
pub fn preset_tick(name: &'static str, label: &str, is_ticked: bool) -> Html {
    html! { <label><input type="checkbox" {name} ~defaultChecked={is_ticked} />{ " " }{ label }</label> }
}

/// The fields that most uses of a form leave alone.
pub fn options(starts_open: bool, fields: Html) -> Html {
    html! {
        <details class="options" open={starts_open}>
            <summary>{ "Options" }</summary>
            <div class="card padded stack tight">{ fields }</div>
        </details>
    }
}
