//! What pages are made of.

mod form;
mod job;
mod list;
mod map;
mod metadata;
mod model;
mod picker;
mod report;
mod rows;
mod run;
mod share;
mod table;
mod token;
mod tree;
mod verdict;

pub use form::{Fields, StartForm, action, field, options, preset_tick, tick};
pub use job::{JobOptions, RunStatus, job_request, progress};
pub use list::use_arriving_contents;
pub use model::{ContentsView, ModelCard};
pub use picker::{PathField, breadcrumbs, use_children};
pub use report::{ReportView, pictures_of_tensor};
pub use rows::{Rows, Sorting};
pub use run::RunView;
pub use share::Share;
pub use table::{DataTable, Exports, cell, filter_box};
pub use token::TokenForm;
pub use tree::{JsonTree, Structure};
pub use verdict::{Failure, Targets, Verdict};

use shardlens_shared::human::{self, printable};
use shardlens_shared::table::{Cell, Table};
use shardlens_shared::view::{in_page_words, telling_name};
use yew::prelude::*;

use crate::hooks::act;
use crate::io::page;

/// Text from a file, with anything spelled out that could reorder the text around it.
pub fn text(text: &str) -> Html {
    printable(text).into_owned().into()
}

/// `table`, with any advice in its cells naming the page's fields.
pub fn for_page(mut table: Table) -> Table {
    for cell in table.rows.iter_mut().flatten() {
        if let Cell::Text(text) = cell
            && text.contains("--")
        {
            *text = in_page_words(text);
        }
    }
    table
}

pub fn card(title: &str, content: Html) -> Html {
    html! { <section class="card"><header><h2>{ text(title) }</h2></header>{ content }</section> }
}

/// The page's heading, above the address of its `source`. `kind` says what that is, unless the heading does.
pub fn title(heading: &str, kind: Option<&str>, source: &str) -> Html {
    gloo::utils::document().set_title(&format!("{} · Shardlens", telling_name(source, &[])));
    html! {
        <div class="title">
            <h1>{ text(&human::clip(heading, 200)) }</h1>
            if let Some(kind) = kind { <span class="soft">{ kind }{ " · " }</span> }
            <Copy value={source.to_owned()} />
        </div>
    }
}

fn checkbox(label: &str, checked: bool, on_change: impl Fn(bool) + 'static) -> Html {
    html! { <label><input type="checkbox" {checked} onchange={move |_| on_change(!checked)} />{ " " }{ text(label) }</label> }
}

/// For a button that may appear under the pointer between the two clicks of a double click.
pub fn on_single_click(act: impl Fn() + 'static) -> Callback<MouseEvent> {
    Callback::from(move |click: MouseEvent| {
        if click.detail() < 2 {
            act();
        }
    })
}

fn focus(element: &NodeRef) {
    _ = element.cast::<web_sys::HtmlElement>().map(|element| element.focus());
}

/// Closes a panel on Escape, and gives the keyboard back to the button that opened it.
fn on_escape(opener: &NodeRef, is_open: UseStateSetter<bool>) -> Callback<KeyboardEvent> {
    let opener = opener.clone();
    Callback::from(move |event: KeyboardEvent| {
        if event.key() == "Escape" {
            is_open.set(false);
            focus(&opener);
        }
    })
}

/// Headline numbers, each under its name.
pub fn figures(figures: impl IntoIterator<Item = (&'static str, String)>) -> Html {
    let figure =
        |(name, value): (&str, String)| html! { <div class="card"><dt>{ name }</dt><dd>{ text(&value) }</dd></div> };
    html! { <dl class="figures">{ for figures.into_iter().map(figure) }</dl> }
}

/// Fields and their values, which wrap where a table would not. Nothing if there are none.
pub fn facts(title: &str, facts: &[(String, String)]) -> Html {
    let fact = |(field, value): &(String, String)| {
        html! {
            <><dt class="name">{ text(field) }</dt><dd><Copy value={value.clone()} /></dd></>
        }
    };
    if facts.is_empty() {
        Html::default()
    } else {
        card(title, html! { <dl class="facts body">{ for facts.iter().take(500).map(fact) }</dl> })
    }
}

#[derive(PartialEq, Properties)]
pub struct CopyProps {
    pub value: String,
    /// By default, the value.
    #[prop_or_default]
    pub shown: Option<String>,
    #[prop_or(classes!("plain", "name"))]
    pub class: Classes,
}

/// Copies its value on a click.
#[component]
pub fn Copy(CopyProps { value, shown, class }: &CopyProps) -> Html {
    let outcome = use_state(|| None);
    let (copied, setter) = (value.clone(), outcome.setter());
    let onclick = act(async move || {
        setter.set(Some(if page::copy(&copied).await { "copied" } else { "the browser refused to copy" }));
        gloo::timers::future::TimeoutFuture::new(1500).await;
        setter.set(None);
    });
    let clipped = human::clip(value, 400);
    html! {
        <>
            <button type="button" class={classes!("copy", class.clone())} title={format!("Copy {clipped}")} {onclick}>
                { text(shown.as_deref().unwrap_or(if clipped.is_empty() { "(empty)" } else { &clipped })) }
            </button>
            if let Some(outcome) = *outcome {
                <span class="copied" role="status">{ outcome }</span>
            }
        </>
    }
}

#[derive(PartialEq, Properties)]
pub struct LoadingProps {
    pub what: AttrValue,
}

#[component]
pub fn Loading(LoadingProps { what }: &LoadingProps) -> Html {
    html! {
        <div class="card padded stack tight" role="status">
            <p>{ what }{ "…" }</p>
            <progress aria-label={what.clone()} />
        </div>
    }
}
