//! The list of all tensors, which stays quick with hundreds of thousands.

use shardlens_shared::catalog::{Contents, Filter, Item, Listing};
use shardlens_shared::checkpoint::FileLookup;
use shardlens_shared::human;
use shardlens_shared::table::{Column, Table};
use shardlens_shared::view::Sort;
use web_sys::HtmlSelectElement;
use yew::prelude::*;

use super::rows::is_many;
use super::{Exports, Rows, Sorting, cell, filter_box};
use crate::hooks::{PtrRc, use_ptr_memo};
use crate::router::{Router, use_router};

/// A longer menu would be no help, and a damaged header can name any number of formats.
const MOST_FORMATS: usize = 100;

/// The tensors of the headers that have been read so far.
#[hook]
pub fn use_arriving_contents(files: Option<PtrRc<Vec<FileLookup>>>) -> PtrRc<Contents> {
    let files = files.as_deref().map_or(&[][..], Vec::as_slice);
    // Listing anew only when the tensors have doubled keeps all this work within twice the last time's.
    let read: usize = files.iter().filter_map(FileLookup::header).map(|header| header.tensors.len()).sum();
    use_ptr_memo(read.checked_ilog2(), |_| {
        let stored = Listing::stored(files.iter().map(|file| ("", file)));
        Contents { stored, ..Contents::default() }
    })
}

#[derive(PartialEq, Properties)]
pub struct TensorListProps {
    pub contents: PtrRc<Contents>,
    #[prop_or_default]
    pub is_arriving: bool,
}

/// One of the two listings of some contents.
#[derive(Clone, PartialEq)]
struct Chosen {
    contents: PtrRc<Contents>,
    is_logical: bool,
}

impl Chosen {
    fn listing(&self) -> &Listing {
        if self.is_logical { self.contents.weights() } else { &self.contents.stored }
    }
}

#[component]
pub fn TensorList(TensorListProps { contents, is_arriving }: &TensorListProps) -> Html {
    let router = use_router();
    let view = &router.view;
    // One shard may hold only part of a logical weight, so a shard's page starts with what is stored.
    let is_logical = contents.logical.is_some() && !view.stored.unwrap_or(!view.shard.is_empty());
    let (chosen, titles) = (Chosen { contents: contents.clone(), is_logical }, Item::titles(is_logical));
    let sorting = view.sort.as_ref().and_then(|Sort { by, is_descending }| {
        Some(Sorting { column: titles.iter().position(|title| title == by)?, is_descending: *is_descending })
    });

    let formats = use_ptr_memo(chosen.clone(), |chosen| {
        Vec::from_iter(chosen.listing().formats().into_iter().take(MOST_FORMATS).map(str::to_owned))
    });
    let matching =
        use_ptr_memo((chosen.clone(), view.filter.clone(), view.format.clone()), |(chosen, words, format)| {
            chosen.listing().matching(&Filter::new(words), format)
        });
    let order = use_ptr_memo((chosen.clone(), matching, sorting), |(chosen, matching, sorting)| match *sorting {
        Some(Sorting { column, is_descending }) => chosen.listing().sorted(matching, column, is_descending),
        None => matching.to_vec(),
    });

    // With one file, every row would end in its name.
    let column_count = titles.len() - usize::from(contents.files.len() == 1);
    let cells = {
        let (chosen, router) = (chosen.clone(), router.clone());
        Callback::from(move |row: usize| {
            let item = chosen.listing().item(row);
            let mut link = Some(router.with(|view| view.tensor = item.name.to_owned()));
            item.cells().iter().take(column_count).map(|own| cell(own, link.take(), None)).collect::<Html>()
        })
    };
    let table = {
        let (chosen, order) = (chosen.clone(), order.clone());
        move |()| Table::new(titles, order.iter().map(|&row| chosen.listing().item(row).cells()))
    };
    let on_sort = router.on(move |view, Sorting { column, is_descending }| {
        view.sort = Some(Sort { by: titles[column].to_owned(), is_descending });
    });
    let column = |(n, title): (usize, &str)| Column { title: title.to_owned(), is_numeric: Item::NUMERIC.contains(&n) };
    let columns: Vec<Column> = titles.into_iter().take(column_count).enumerate().map(column).collect();
    let choice = format!("{:?}", (&view.shard, &view.filter, &view.format, &view.sort, is_logical));

    let total = chosen.listing().len();
    let why_empty = if total == 0 { "There are no tensors." } else { "No tensor matches the filter." };
    html! {
        <section class="card">
            <header>
                <h2>
                    { if is_logical { "Weights " } else { "Tensors " } }
                    <span class="soft">{ count(order.len(), total) }{ if *is_arriving { " so far" } else { "" } }</span>
                </h2>
                { filter_box(&router, "Filter tensors") }
                { format_choice(&router, if is_logical { "All formats" } else { "All dtypes" }, &formats) }
                if contents.logical.is_some() { { kind_choice(&router, is_logical) } }
                if !is_arriving { <Exports name="Tensors" {table} /> }
            </header>
            <Rows label="Tensors" {columns} order={order.clone()} {cells} {choice} is_of_many={is_many(total)}
                {sorting} {on_sort} />
            if order.is_empty() { <p class="empty">{ why_empty }</p> }
        </section>
    }
}

/// `291`, or `4 of 291`.
pub fn count(shown: usize, total: usize) -> String {
    let all = human::number(total as u64);
    if shown == total { all } else { format!("{} of {all}", human::number(shown as u64)) }
}

fn selected(event: &Event) -> String {
    event.target_unchecked_into::<HtmlSelectElement>().value()
}

fn format_choice(router: &Router, all: &str, formats: &[String]) -> Html {
    let option = |value: &str, label: &str| {
        html! {
            <option value={value.to_owned()} selected={value == router.view.format}>{ label }</option>
        }
    };
    html! {
        <select aria-label="Format" onchange={router.on(|view, event| view.format = selected(&event))}>
            { option("", all) }
            { for formats.iter().map(|format| option(format, format)) }
        </select>
    }
}

fn kind_choice(router: &Router, is_logical: bool) -> Html {
    let onchange = router.on(|view, event| {
        view.stored = Some(selected(&event) == "stored");
        view.format.clear();
    });
    html! {
        <select aria-label="What to list" {onchange}>
            <option value="logical" selected={is_logical}>{ "Logical weights" }</option>
            <option value="stored" selected={!is_logical}>{ "As stored" }</option>
        </select>
    }
}
