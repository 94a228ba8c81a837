//! Choosing a path on the server by walking through its folders.

use shardlens_shared::api::Child;
use shardlens_shared::human;
use shardlens_shared::source::{Location, SourceError};
use shardlens_shared::view::short_name;
use yew::prelude::*;

use super::form::{input, use_typed};
use super::{Failure, focus, on_escape, text};
use crate::env::use_env;
use crate::hooks::{PtrRc, use_loaded};
use crate::io::backend::with_place;

const MOST_ROOTS: usize = 8;
const MOST_CHILDREN: usize = 500;

/// What lies in `folder` on the server. `None` until it answers.
#[hook]
pub fn use_children(folder: &str) -> Option<Result<PtrRc<Vec<Child>>, SourceError>> {
    let backend = use_env().backend().unwrap_or_default();
    use_loaded((backend, folder.to_owned()), async |(backend, folder)| {
        let children = backend.get(&with_place("browse", &Location::Path(folder.clone()))).await;
        children.map(PtrRc::new).map_err(|error| error.about(folder))
    })
}

/// The one of the served `roots` that holds `path`.
fn root_of<'a>(path: &str, roots: &'a [String]) -> Option<&'a String> {
    let holds = |root: &&String| {
        path.strip_prefix(root.trim_end_matches('/')).is_some_and(|below| below.is_empty() || below.starts_with('/'))
    };
    roots.iter().find(holds)
}

/// The way from a served folder down to `folder`, and the other served folders.
/// `step` draws a name as something that leads to a path.
pub fn breadcrumbs(folder: &str, roots: &[String], step: &dyn Fn(&str, &str) -> Html) -> Html {
    let root = root_of(folder, roots).map_or(folder, String::as_str);
    let mut path = root.trim_end_matches('/').to_owned();
    let mut crumbs = vec![step(root, root)];
    for name in folder[path.len()..].split('/').filter(|name| !name.is_empty()) {
        path = format!("{path}/{name}");
        crumbs.push(step(name, &path));
    }
    let others: Vec<&String> = roots.iter().filter(|other| *other != root).take(MOST_ROOTS).collect();
    html! {
        <nav class="stack tight grow" aria-label="Folders">
            <ol class="crumbs name">{ for crumbs.into_iter().map(|crumb| html! { <li>{ crumb }</li> }) }</ol>
            if !others.is_empty() {
                <div class="row name">
                    <span class="soft">{ "Also served:" }</span>
                    { for others.iter().map(|other| step(&format!("{}/", short_name(other)), other)) }
                </div>
            }
        </nav>
    }
}

#[derive(PartialEq, Properties)]
struct PickerProps {
    start: String,
    roots: Vec<String>,
    takes_files: bool,
    on_pick: Callback<String>,
}

#[component]
fn Picker(PickerProps { start, roots, takes_files, on_pick }: &PickerProps) -> Html {
    let (folder, choose_button) = (use_state(|| start.clone()), use_node_ref());
    // The button that was pressed goes with its folder, so the keyboard needs a new place.
    use_effect_with((*folder).clone(), {
        let choose_button = choose_button.clone();
        move |_| focus(&choose_button)
    });
    let enter = {
        let folder = folder.setter();
        Callback::from(move |path| folder.set(path))
    };
    let button = |name: &str, path: &str, act: &Callback<String>| {
        let path = path.to_owned();
        html! { <button type="button" class="plain" onclick={act.reform(move |_| path.clone())}>{ text(name) }</button> }
    };
    let row = |child: &Child| {
        let path = Location::Path((*folder).clone()).join(&child.name).to_string();
        let name = match child.size {
            None => button(&format!("{}/", child.name), &path, &enter),
            Some(_) if *takes_files => button(&child.name, &path, on_pick),
            Some(_) => html! { <span class="soft">{ text(&child.name) }</span> },
        };
        html! { <li>{ name }<span class="soft">{ child.size.map(human::bytes).unwrap_or_default() }</span></li> }
    };
    let listing = match use_children(&folder) {
        None => html! { <p class="soft">{ "Listing…" }</p> },
        Some(Err(error)) => html! { <Failure {error} /> },
        Some(Ok(children)) if children.is_empty() => html! { <p class="soft">{ "This folder is empty." }</p> },
        Some(Ok(children)) => html! {
            <ul class="children name" tabindex="0" aria-label="In this folder">
                { for children.iter().take(MOST_CHILDREN).map(row) }
                if children.len() > MOST_CHILDREN { <li class="soft">{ "… and more, whose names can be typed" }</li> }
            </ul>
        },
    };
    let chosen = (*folder).clone();
    html! {
        <div class="picker stack tight">
            <div class="row">
                { breadcrumbs(&folder, roots, &|name, path| button(name, path, &enter)) }
                <button type="button" ref={choose_button} onclick={on_pick.reform(move |_| chosen.clone())}>
                    { "Choose this folder" }
                </button>
            </div>
            { listing }
        </div>
    }
}

#[derive(PartialEq, Properties)]
pub struct PathFieldProps {
    pub name: &'static str,
    pub label: &'static str,
    pub initial: String,
    #[prop_or_default]
    pub example: &'static str,
    /// Whether a file may be chosen, as well as a folder.
    #[prop_or_default]
    pub takes_files: bool,
}

/// A field for a path, which can be typed or, with a server, picked.
#[component]
pub fn PathField(PathFieldProps { name, label, initial, example, takes_files }: &PathFieldProps) -> Html {
    let (value, on_text) = use_typed(initial);
    let (is_picking, browse_button) = (use_state(|| false), use_node_ref());
    let roots = use_env().session().map(|session| session.folders.clone()).unwrap_or_default();
    let beside_value = Location::Path(value.clone()).parent().to_string();
    let start = root_of(&beside_value, &roots).map(|_| &beside_value).or(roots.first()).cloned();
    let toggle = {
        let is_picking = is_picking.clone();
        move |_| is_picking.set(!*is_picking)
    };
    let on_pick = {
        let (on_text, is_picking, browse_button) = (on_text.clone(), is_picking.setter(), browse_button.clone());
        move |path| {
            on_text.emit(path);
            is_picking.set(false);
            focus(&browse_button);
        }
    };
    html! {
        <div class="stack tight" onkeydown={is_picking.then(|| on_escape(&browse_button, is_picking.setter()))}>
            <div class="path-field">
                <label class="field"><span>{ *label }</span>{ input(name, value, example, &on_text) }</label>
                if start.is_some() {
                    <button type="button" ref={&browse_button} aria-label={format!("Browse for: {label}")}
                        aria-expanded={is_picking.to_string()} onclick={toggle}>{ "Browse…" }</button>
                }
            </div>
            if let Some(start) = start.filter(|_| *is_picking) {
                <Picker {start} {roots} takes_files={*takes_files} {on_pick} />
            }
        </div>
    }
}
