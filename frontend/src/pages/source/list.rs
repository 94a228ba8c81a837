//! The list of all tensors, which stays quick with hundreds of thousands.

use shardlens_shared::catalog::{self, Filter, Item};
use shardlens_shared::check::Opened;
use shardlens_shared::checkpoint::Sighted;
use shardlens_shared::human;
use shardlens_shared::table::{Column, Table};
use shardlens_shared::view::{Sort, View};
use web_sys::HtmlSelectElement;
use yew::prelude::*;

use crate::hooks::{PtrRc, use_ptr_memo};
use crate::parts::{Exports, Rows, Sorting, cell, filter_box};
use crate::router::{Router, use_router};

#[derive(Clone, PartialEq)]
pub struct Listing {
    pub files: PtrRc<Vec<Sighted>>,
    /// Once all headers are in.
    pub opened: Option<PtrRc<Opened>>,
}

/// The rows of the list, by position.
enum Items {
    /// Each is a file's position and a tensor's in it.
    Stored(PtrRc<Vec<Sighted>>, Vec<[u32; 2]>),
    Logical(PtrRc<Opened>),
}

impl Items {
    fn stored(files: &PtrRc<Vec<Sighted>>) -> Self {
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
    let quantized = use_ptr_memo(listing.opened.clone(), |opened| {
        opened.clone().filter(|opened| opened.weights.all.iter().any(|weight| !weight.stored.is_empty()))
    });
    // One shard may hold only part of a logical weight.
    let logical = (*quantized).clone().filter(|_| !view.stored.unwrap_or(!view.shard.is_empty()));
    let (is_logical, titles) = (logical.is_some(), Item::titles(logical.is_some()));
    let items = use_ptr_memo((listing.files.clone(), logical), |(files, logical)| {
        logical.clone().map_or_else(|| Items::stored(files), Items::Logical)
    });
    let formats = use_ptr_memo(items.clone(), |items| catalog::formats(items.len(), &|n| items.get(n)));
    let sorting = view.sort.as_ref().and_then(|sort| {
        Some(Sorting { column: titles.iter().position(|title| *title == sort.by)?, is_descending: sort.is_descending })
    });
    let shown = use_order(&items, sorting, view);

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
    let on_sort = router.on(move |view, Sorting { column, is_descending }| {
        view.sort = Some(Sort { by: titles[column].to_owned(), is_descending });
    });
    let column = |(n, title): (usize, &str)| Column { title: title.to_owned(), is_numeric: Item::NUMERIC.contains(&n) };
    let columns: Vec<Column> = titles.into_iter().enumerate().map(column).collect();
    let count = match [shown.len(), items.len()].map(|count| human::number(count as u64)) {
        [shown, all] if shown == all => all,
        [shown, all] => format!("{shown} of {all}"),
    };
    let why_empty = if items.len() == 0 { "There are no tensors." } else { "No tensor matches the filter." };
    html! {
        <section class="card">
            <header>
                <h2>{ if is_logical { "Weights " } else { "Tensors " } }<span class="soft">{ count }</span></h2>
                { filter_box(&router, "Filter tensors") }
                { format_choice(&router, if is_logical { "All formats" } else { "All dtypes" }, &formats) }
                if quantized.is_some() { { kind_choice(&router, is_logical) } }
                <Exports name="Tensors" {table} />
            </header>
            <Rows label="Tensors" {columns} count={shown.len()} {cells} {sorting} {on_sort} />
            if shown.is_empty() { <p class="empty">{ why_empty }</p> }
        </section>
    }
}

/// The positions of the items to show. Filtering comes last, so that a keystroke sorts nothing.
#[hook]
fn use_order(items: &PtrRc<Items>, sorting: Option<Sorting>, view: &View) -> PtrRc<Vec<usize>> {
    let sorted = use_ptr_memo((items.clone(), sorting), |(items, sorting)| match *sorting {
        Some(Sorting { column, is_descending }) => {
            catalog::sorted(items.len(), &|n| items.get(n), column, is_descending)
        }
        None => (0..items.len()).collect(),
    });
    use_ptr_memo((items.clone(), sorted, view.filter.clone(), view.format.clone()), |(items, sorted, words, format)| {
        catalog::filtered(sorted, &|n| items.get(n), format, &Filter::new(words))
    })
}

fn chosen(event: &Event) -> String {
    event.target_unchecked_into::<HtmlSelectElement>().value()
}

fn format_choice(router: &Router, all: &str, formats: &[String]) -> Html {
    let option = |value: &str, label: &str| {
        html! {
            <option value={value.to_owned()} selected={value == router.view.format}>{ label }</option>
        }
    };
    html! {
        <select aria-label="Format" onchange={router.on(|view, event| view.format = chosen(&event))}>
            { option("", all) }
            { for formats.iter().take(100).map(|format| option(format, format)) }
        </select>
    }
}

fn kind_choice(router: &Router, is_logical: bool) -> Html {
    let onchange = router.on(|view, event| {
        view.stored = Some(chosen(&event) == "stored");
        view.format.clear();
    });
    html! {
        <select aria-label="What to list" {onchange}>
            <option value="logical" selected={is_logical}>{ "Logical weights" }</option>
            <option value="stored" selected={!is_logical}>{ "As stored" }</option>
        </select>
    }
}
