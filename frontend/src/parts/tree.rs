//! Trees whose branches are drawn when they are opened: of tensors, and of a JSON document.

use serde_json::Value;
use shardlens_shared::catalog::{Contents, Tree, family_table};
use shardlens_shared::human;
use shardlens_shared::view::{SourceTab, ViewState};
use web_sys::HtmlDetailsElement;
use yew::prelude::*;

use super::{DataTable, card, text};
use crate::hooks::{PtrRc, use_ptr_memo};
use crate::router::{Link, Router, use_router};

const MOST_CHILDREN: usize = 500;
const MAP: [f64; 4] = [0.0, 0.0, 1200.0, 380.0];

#[derive(PartialEq, Properties)]
struct BranchProps {
    label: Html,
    starts_open: bool,
    count: usize,
    child: Callback<usize, Html>,
}

#[component]
fn Branch(BranchProps { label, starts_open, count, child }: &BranchProps) -> Html {
    let is_open = use_state_eq(|| *starts_open);
    if *count == 0 {
        return html! { <li class="leaf">{ label.clone() }</li> };
    }
    let setter = is_open.setter();
    let ontoggle = move |event: Event| setter.set(event.target_unchecked_into::<HtmlDetailsElement>().open());
    html! {
        <li><details open={*is_open} {ontoggle}>
            <summary>{ label.clone() }</summary>
            if *is_open {
                <ul>
                    { for (0..*count).take(MOST_CHILDREN).map(|n| child.emit(n)) }
                    if *count > MOST_CHILDREN {
                        <li class="soft">{ "… and " }{ human::number((count - MOST_CHILDREN) as u64) }{ " more" }</li>
                    }
                </ul>
            }
        </details></li>
    }
}

fn step(path: &[usize], n: usize) -> Vec<usize> {
    [path, &[n]].concat()
}

fn json_branch(root: &PtrRc<Value>, path: Vec<usize>) -> Html {
    let (key, value) = path.iter().fold(("document".to_owned(), &**root), |(_, value), &n| {
        match value.as_object().and_then(|fields| fields.iter().nth(n)) {
            Some((key, field)) => (key.clone(), field),
            None => (n.to_string(), &value[n]),
        }
    });
    let (count, gist) = match value {
        Value::Object(fields) => (fields.len(), human::count(fields.len(), "field")),
        Value::Array(items) => (items.len(), human::count(items.len(), "item")),
        scalar => (0, human::clip(&scalar.to_string(), 1000).into_owned()),
    };
    let label = html! { <><span class="name">{ text(&key) }</span>{ " " }<span class="soft">{ text(&gist) }</span></> };
    let (root, starts_open) = (root.clone(), path.is_empty() || path.len() < 3 && count <= 8);
    html! { <Branch {label} {starts_open} {count} child={move |n| json_branch(&root, step(&path, n))} /> }
}

#[derive(PartialEq, Properties)]
pub struct JsonTreeProps {
    pub root: PtrRc<Value>,
}

#[component]
pub fn JsonTree(JsonTreeProps { root }: &JsonTreeProps) -> Html {
    card("Document", html! { <ul class="tree">{ json_branch(root, Vec::new()) }</ul> })
}

/// A single tensor leads to its picture, and a family to its list.
fn view_of(name: &str, is_single: bool, router: &Router) -> ViewState {
    match is_single {
        true => router.with(|view| view.tensor = name.to_owned()),
        false => ViewState { tab: SourceTab::Tensors, filter: name.to_owned(), ..router.first_page() },
    }
}

/// `name` is the leaf's label, after those of the branches above it.
fn view_of_leaf(leaf: &Tree, name: &str, router: &Router) -> ViewState {
    let is_single = leaf.tensors == 1;
    view_of(if is_single { &leaf.example } else { name }, is_single, router)
}

fn sizes(tree: &Tree) -> String {
    let parameters =
        tree.parameters.map(|count| format!(" · {}", human::count(count, "parameter"))).unwrap_or_default();
    format!("{} · {}{parameters}", human::bytes(tree.bytes), human::count(tree.tensors, "tensor"))
}

fn tensor_branch(root: &PtrRc<Tree>, path: Vec<usize>, router: &Router) -> Html {
    let (mut tree, mut labels) = (&**root, Vec::new());
    for &n in &path {
        tree = &tree.children[n];
        labels.push(tree.label.as_str());
    }
    let name = text(if path.is_empty() { "all" } else { &tree.label });
    let label = html! {
        <>
            if tree.children.is_empty() {
                <Link to={view_of_leaf(tree, &labels.join("."), router)} class="name">{ name }</Link>
            } else {
                <span class="name">{ name }</span>
            }
            { " " }<span class="soft">{ sizes(tree) }</span>
        </>
    };
    let (starts_open, count, root, router) =
        (path.is_empty() || tree.bytes > root.bytes / 10, tree.children.len(), root.clone(), router.clone());
    html! { <Branch {label} {starts_open} {count} child={move |n| tensor_branch(&root, step(&path, n), &router)} /> }
}

#[derive(PartialEq, Properties)]
pub struct StructureProps {
    pub contents: PtrRc<Contents>,
}

/// Where the bytes are, and the families and the tree, which both fold repeats.
#[component]
pub fn Structure(StructureProps { contents }: &StructureProps) -> Html {
    let router = use_router();
    let tree = use_ptr_memo(contents.clone(), |contents| {
        Tree::new(contents.weights().items().map(|item| (item.name, item.bytes, item.count)))
    });
    let families = use_ptr_memo(contents.clone(), |contents| family_table(contents.weights().items()));
    if tree.tensors == 0 {
        return html! { <p class="card empty">{ "No tensors could be read." }</p> };
    }
    let mut parents = Vec::new();
    let tiles = tree.treemap(MAP).into_iter().take(2000).map(|(name, leaf, [x, y, width, height])| {
        let parent = name.strip_suffix(leaf.label.as_str()).unwrap_or_default().to_owned();
        if parents.last() != Some(&parent) {
            parents.push(parent);
        }
        // The end of a name tells more than its start.
        let room = (width / 7.6) as usize;
        let ending: String = name.chars().skip(name.chars().count().saturating_sub(room.saturating_sub(2))).collect();
        let lines = [if ending == name { ending } else { format!("…{ending}") }, human::bytes(leaf.bytes)];
        let line = |(n, line): (usize, &String)| {
            html! {
                <text x={(x + 7.0).to_string()} y={(y + 19.0 + 17.0 * n as f64).to_string()}>{ text(line) }</text>
            }
        };
        html! {
            <a href={view_of_leaf(leaf, &name, &router).fragment()} class={format!("hue-{}", parents.len() % 6)} tabindex="-1">
                <title>{ text(&format!("{name}: {}", sizes(leaf))) }</title>
                <rect x={x.to_string()} y={y.to_string()} width={width.to_string()} height={height.to_string()} />
                if room > 8 && height > 44.0 { { for lines.iter().enumerate().map(line) } }
            </a>
        }
    });
    let tiles: Html = tiles.collect();
    let treemap = html! {
        <svg class="treemap" viewBox={format!("0 0 {} {}", MAP[2], MAP[3])} aria-hidden="true">{ tiles }</svg>
    };
    let link = {
        let (families, router) = (families.clone(), router.clone());
        Callback::from(move |n: usize| {
            let (name, tensors) = (&families.rows[n][0], &families.rows[n][1]);
            Some(view_of(&name.text(), tensors.number() == Some(1.0), &router))
        })
    };
    html! {
        <>
            { card("Where the bytes are", treemap) }
            <DataTable title="Families" table={families} {link} has_bars=true />
            { card("Tensor tree", html! { <ul class="tree">{ tensor_branch(&tree, Vec::new(), &router) }</ul> }) }
        </>
    }
}
