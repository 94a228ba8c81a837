//! The list of all tensors, which stays quick with hundreds of thousands.

use shardlens_shared::catalog::{self, Filter, Item};
use shardlens_shared::check::Opened;
use shardlens_shared::checkpoint::Sighted;
use shardlens_shared::human;
use shardlens_shared::table::{Column, Table};
use shardlens_shared::view::View;
use web_sys::{HtmlInputElement, HtmlSelectElement};
use yew::prelude::*;

use crate::hooks::{Big, use_big};
use crate::parts::{Exports, Rows, Sorting, cell};
use crate::router::use_router;

#[derive(Clone, PartialEq)]
pub struct Listing {
    pub files: Big<Vec<Sighted>>,
    /// Once all headers are in.
    pub opened: Option<Big<Opened>>,
}

/// The rows of the list, by position.
enum Items {
    /// Each is a file's position and a tensor's in it.
    Stored(Big<Vec<Sighted>>, Vec<[u32; 2]>),
    Logical(Big<Opened>),
}

impl Items {
    fn stored(files: &Big<Vec<Sighted>>) -> Self {
        let of_file = |(n, file): (u32, &Sighted)| {
            (0..file.header().map_or(0, |header| header.tensors.len() as u32)).map(move |tensor| [n, tensor])
        };
        Self::Stored(files.clone(), (0..).zip(files.iter()).flat_map(of_file).collect())
    }

    fn len(&self) -> usize {
        match self {
            Self::Stored(_, places) => places.len(),
            Self::Logical(opened) => opened.weights.all.len(),
        }
    }

    fn get(&self, n: usize) -> Item<'_> {
        match self {
            Self::Stored(files, places) => {
                let [file, tensor] = places[n].map(|position| position as usize);
                let header = files[file].header().expect("it has tensors");
                Item::stored(&files[file].entry.name, header, &header.tensors[tensor])
            }
            Self::Logical(opened) => Item::logical(&opened.weights.all[n]),
        }
    }
}

#[derive(PartialEq, Properties)]
pub struct TensorListProps {
    pub listing: Listing,
}

#[component]
pub fn TensorList(TensorListProps { listing }: &TensorListProps) -> Html {
    let router = use_router();
    let view = &router.view;
    let quantized = use_big(listing.opened.clone(), |opened| {
        opened.clone().filter(|opened| opened.weights.all.iter().any(|weight| !weight.stored.is_empty()))
    });
    let logical =
        (*quantized).clone().filter(|_| view.stored.is_empty() && view.shard.is_empty() || view.stored == "no");
    let titles = Item::titles(logical.is_some());
    let items = use_big((listing.files.clone(), logical.clone()), |(files, logical)| {
        logical.clone().map_or_else(|| Items::stored(files), Items::Logical)
    });
    let formats = use_big(items.clone(), |items| catalog::formats(items.len(), &|n| items.get(n)));
    let sorting = titles
        .iter()
        .position(|title| *title == view.sort.trim_start_matches('-'))
        .map(|column| Sorting { column, is_descending: view.sort.starts_with('-') });
    let sorted = use_big((items.clone(), sorting), |(items, sorting)| match *sorting {
        Some(Sorting { column, is_descending }) => {
            catalog::sorted(items.len(), &|n| items.get(n), column, is_descending)
        }
        None => (0..items.len()).collect(),
    });
    let shown =
        use_big((items.clone(), sorted, view.filter.clone(), view.format.clone()), |(items, sorted, words, format)| {
            catalog::filtered(sorted, &|n| items.get(n), format, &Filter::new(words))
        });

    let cells = {
        let (items, shown, router) = (items.clone(), shown.clone(), router.clone());
        Callback::from(move |n: usize| {
            let item = items.get(shown[n]);
            let mut link = Some(router.with(|view| view.tensor = item.name.to_owned()));
            item.cells().iter().map(|own| cell(own, link.take(), None)).collect::<Html>()
        })
    };
    let table = {
        let (items, shown) = (items.clone(), shown.clone());
        move |()| Table::new(titles, shown.iter().map(|&n| items.get(n).cells()))
    };
    let set = |change: fn(&mut View, String)| {
        let router = router.clone();
        move |value: String| router.go(router.with(|view| change(view, value)))
    };
    let choose = |change| {
        Callback::from(set(change)).reform(|event: Event| event.target_unchecked_into::<HtmlSelectElement>().value())
    };
    let on_sort = Callback::from(set(|view, sort| view.sort = sort))
        .reform(move |next: Sorting| format!("{}{}", if next.is_descending { "-" } else { "" }, titles[next.column]));
    let oninput = {
        let router = router.clone();
        move |event: InputEvent| {
            router.replace(router.with(|view| view.filter = event.target_unchecked_into::<HtmlInputElement>().value()))
        }
    };
    let columns: Vec<Column> = (0..)
        .zip(titles)
        .map(|(n, title)| Column { title: title.to_owned(), is_numeric: Item::NUMERIC.contains(&n) })
        .collect();
    let count = if shown.len() == items.len() {
        human::number(items.len() as u64)
    } else {
        format!("{} of {}", human::number(shown.len() as u64), human::number(items.len() as u64))
    };
    html! {
        <section class="card">
            <header>
                <h2>{ if logical.is_some() { "Weights " } else { "Tensors " } }<span class="soft">{ count }</span></h2>
                <input type="search" value={view.filter.clone()} {oninput} placeholder="Filter by name" aria-label="Filter tensors" />
                <select aria-label="Format" onchange={choose(|view, format| view.format = format)}>
                    <option value="" selected={view.format.is_empty()}>{ if logical.is_some() { "All formats" } else { "All dtypes" } }</option>
                    { for formats.iter().take(100).map(|format| html! { <option value={format.clone()} selected={*format == view.format}>{ format }</option> }) }
                </select>
                if quantized.is_some() {
                    <select aria-label="What to list" onchange={choose(|view, stored| (view.stored, view.format) = (stored, String::new()))}>
                        <option value="no" selected={logical.is_some()}>{ "Logical weights" }</option>
                        <option value="yes" selected={logical.is_none()}>{ "As stored" }</option>
                    </select>
                }
                <Exports name="Tensors" {table} />
            </header>
            <Rows label="Tensors" {columns} count={shown.len()} {cells} {sorting} {on_sort} />
            if shown.is_empty() { <p class="empty">{ if items.len() == 0 { "There are no tensors." } else { "No tensor matches the filter." } }</p> }
        </section>
    }
}
