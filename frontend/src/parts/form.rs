//! Forms that keep their own state until they are sent.

use wasm_bindgen::JsCast;
use web_sys::{FormData, HtmlFormElement};
use yew::prelude::*;

/// What a form held when it was sent.
pub struct Fields(Option<FormData>);

impl Fields {
    pub fn on_submit(handle: impl Fn(Self) + 'static) -> Callback<SubmitEvent> {
        Callback::from(move |event: SubmitEvent| {
            event.prevent_default();
            handle(Self(
                event.target().and_then(|form| FormData::new_with_form(form.unchecked_ref::<HtmlFormElement>()).ok()),
            ));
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

#[derive(PartialEq, Properties)]
struct InputProps {
    name: &'static str,
    initial: String,
    example: &'static str,
}

/// Yew would put a `value` back at every render, undoing what was typed.
#[component]
fn Input(InputProps { name, initial, example }: &InputProps) -> Html {
    let typed = use_state(|| None::<(String, String)>);
    let value = typed.as_ref().filter(|(over, _)| over == initial).map_or(initial, |(_, text)| text).clone();
    let initial = initial.clone();
    let oninput = move |event: InputEvent| {
        typed.set(Some((initial.clone(), event.target_unchecked_into::<web_sys::HtmlInputElement>().value())))
    };
    html! { <input name={*name} {value} {oninput} placeholder={*example} spellcheck="false" autocomplete="off" /> }
}

pub fn field(name: &'static str, label: &str, initial: &str, example: &'static str) -> Html {
    html! { <label class="field"><span>{ label }</span><Input {name} initial={initial.to_owned()} {example} /></label> }
}

pub fn tick(name: &'static str, label: &str) -> Html {
    html! { <label><input type="checkbox" {name} />{ " " }{ label }</label> }
}
