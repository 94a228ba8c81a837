//! The metadata of headers and configs, to search, to read whole and to copy.

use shardlens_shared::catalog::{Contents, LongArrays, MetadataEntry};
use shardlens_shared::human;
use shardlens_shared::model::Checkpoint;
use shardlens_shared::redact::{self, Choices, Redactor};
use shardlens_shared::source::SourceError;
use shardlens_shared::table::{Cell, Column, Table};
use web_sys::HtmlInputElement;
use yew::prelude::*;

use super::list::count;
use super::{Copy, Exports, Failure, Rows, cell, checkbox, text};
use crate::env::use_env;
use crate::hooks::{PtrRc, use_loaded, use_ptr_memo};

/// A classifier's config can name thousands of labels. The search finds those beyond this.
const MOST_ENTRIES: usize = 200;

/// A longer value is folded.
const LONG_VALUE: usize = 160;

/// A file of metadata can hold megabytes in one value, which would stall the page. Copying takes it all.
const LONGEST_DRAWN: usize = 100_000;

#[derive(PartialEq, Properties)]
pub struct MetadataProps {
    pub contents: PtrRc<Contents>,
    pub checkpoint: Option<PtrRc<Checkpoint>>,
}

/// Nothing, if there is none.
#[component]
pub fn Metadata(MetadataProps { contents, checkpoint }: &MetadataProps) -> Html {
    let (words, wants_arrays) = (use_state(String::new), use_state_eq(|| false));
    let exports_free_text = use_state(|| false);
    let loaded = use_arrays(contents, checkpoint.clone().filter(|_| *wants_arrays));
    let arrays = loaded.clone().and_then(Result::ok);
    let matches = use_ptr_memo((contents.clone(), arrays.clone(), (*words).clone()), |(contents, arrays, words)| {
        search(&contents.metadata, arrays.as_deref(), words)
    });
    if contents.metadata.is_empty() {
        return Html::default();
    }

    let oninput = {
        let (words, wants_arrays) = (words.setter(), wants_arrays.setter());
        move |event: InputEvent| {
            words.set(event.target_unchecked_into::<HtmlInputElement>().value());
            wants_arrays.set(true);
        }
    };
    let table = {
        let (contents, matches, arrays) = (contents.clone(), matches.clone(), arrays.clone());
        let include = Vec::from_iter(exports_free_text.then(|| redact::ALL.to_owned()));
        let choices = Choices { include, strip_paths: false };
        move |()| {
            let entries = matches.iter().map(|found| &contents.metadata[found.entry]);
            exported(entries, arrays.as_deref().unwrap_or(&LongArrays::default()), &choices)
        }
    };
    let setter = wants_arrays.setter();
    let on_show = Callback::from(move |_| setter.set(true));
    let value = |found: &Match| {
        let entry = &contents.metadata[found.entry];
        match (entry.cut_from, &arrays, &found.items) {
            (Some(_), Some(arrays), Some(order)) => {
                let (arrays, order, words) = (arrays.clone(), order.clone(), (*words).clone());
                html! { <ArrayItems entry={entry.clone()} {arrays} {order} {words} /> }
            }
            (Some(length), ..) => cut_array(entry, length, checkpoint.is_some().then_some(&on_show)),
            _ => plain_value(&entry.value),
        }
    };
    let origin = |found: &Match| &contents.metadata[found.entry].origin;
    let of_file = |matches: &[Match]| {
        let row = |found: &Match| {
            html! { <><dt class="name">{ text(&contents.metadata[found.entry].name) }</dt><dd>{ value(found) }</dd></> }
        };
        html! {
            <>
                <h3 class="name">{ text(origin(&matches[0])) }</h3>
                <dl class="facts body">{ for matches.iter().map(row) }</dl>
            </>
        }
    };
    let (shown, hidden) = matches.split_at(matches.len().min(MOST_ENTRIES));
    html! {
        <section class="card metadata">
            <header>
                <h2>{ "Metadata " }<span class="soft">{ count(matches.len(), contents.metadata.len()) }</span></h2>
                <input type="search" value={(*words).clone()} {oninput} placeholder="Search metadata"
                    aria-label="Search metadata" />
                { checkbox("Export free text too", *exports_free_text, move |is_on| exports_free_text.set(is_on)) }
                <Exports name="Metadata" {table} />
            </header>
            if let Some(Err(error)) = loaded { <div class="body"><Failure {error} /></div> }
            { for shown.chunk_by(|a, b| origin(a) == origin(b)).map(of_file) }
            if shown.is_empty() { <p class="empty">{ "No metadata matches." }</p> }
            if !hidden.is_empty() {
                <p class="body soft">{ format!("Search to see the other {}.", human::number(hidden.len() as u64)) }</p>
            }
        </section>
    }
}

/// The `entries` that may leave.
fn exported<'a>(entries: impl Iterator<Item = &'a MetadataEntry>, arrays: &LongArrays, choices: &Choices) -> Table {
    let mut redactor = Redactor::new(choices);
    let rows = entries.filter_map(|entry| {
        let mut value = entry.whole_value(arrays);
        redactor.field(&entry.name, &mut value).then(|| [Cell::of_name(&entry.name), Cell::Name(value)])
    });
    Table::new(["metadata", "value"], rows)
}

/// The arrays that were cut, once `checkpoint` is given and they have been read.
#[hook]
fn use_arrays(
    contents: &PtrRc<Contents>,
    checkpoint: Option<PtrRc<Checkpoint>>,
) -> Option<Result<PtrRc<LongArrays>, SourceError>> {
    let env = use_env();
    let loaded = use_loaded((env.browser, contents.clone(), checkpoint), async |(browser, contents, checkpoint)| {
        Some(LongArrays::read(&*browser, &checkpoint?.survey, &contents.metadata).await.map(PtrRc::new))
    });
    loaded.flatten()
}

/// An entry that the search found.
struct Match {
    entry: usize,
    /// For a long array that has been read, the items to show.
    items: Option<PtrRc<Vec<usize>>>,
}

fn search(entries: &[MetadataEntry], arrays: Option<&LongArrays>, words: &str) -> Vec<Match> {
    let found = |(n, entry): (usize, &MetadataEntry)| match arrays.and_then(|arrays| arrays.search(entry, words)) {
        Some(items) => (!items.is_empty()).then(|| Match { entry: n, items: Some(PtrRc::new(items)) }),
        None => entry.matches(words).then_some(Match { entry: n, items: None }),
    };
    entries.iter().enumerate().filter_map(found).collect()
}

fn plain_value(value: &str) -> Html {
    if value.len() <= LONG_VALUE && !value.contains('\n') {
        return html! { <Copy value={value.to_owned()} /> };
    }
    let drawn = human::clip(value, LONGEST_DRAWN);
    let lines: Vec<_> = drawn.lines().map(human::printable).collect();
    let length = human::count(value.chars().count(), "character");
    html! {
        <div class="long-value">
            <details>
                <summary>
                    <span class="name">{ text(&human::clip(value.trim_start(), 60)) }</span>
                    { " " }<span class="soft">{ length }</span>
                </summary>
                <pre tabindex="0">{ lines.join("\n") }</pre>
            </details>
            <Copy value={value.to_owned()} shown={"Copy all".to_owned()} class="small" />
        </div>
    }
}

/// Without `on_show` there is no file to read the rest from.
fn cut_array(entry: &MetadataEntry, length: u64, on_show: Option<&Callback<MouseEvent>>) -> Html {
    html! {
        <>
            <span class="name">{ text(&entry.value) }</span>{ " " }
            if let Some(onclick) = on_show {
                <button type="button" class="small" {onclick}>{ format!("Show all {}", human::number(length)) }</button>
            } else {
                <span class="soft">{ "A report holds only the start of so long a list." }</span>
            }
        </>
    }
}

#[derive(PartialEq, Properties)]
struct ArrayItemsProps {
    entry: MetadataEntry,
    arrays: PtrRc<LongArrays>,
    order: PtrRc<Vec<usize>>,
    words: String,
}

#[component]
fn ArrayItems(ArrayItemsProps { entry, arrays, order, words }: &ArrayItemsProps) -> Html {
    const TITLES: [&str; 2] = ["index", "item"];
    let whole = use_ptr_memo((entry.clone(), arrays.clone()), |(entry, arrays)| entry.whole_value(arrays));
    let row = {
        let (entry, arrays) = (entry.clone(), arrays.clone());
        move |n: usize| [Cell::Number(n as u64), Cell::of_name(&arrays.items_of(&entry).unwrap_or_default()[n])]
    };
    let table = {
        let (row, order) = (row.clone(), order.clone());
        move |()| Table::new(TITLES, order.iter().map(|&n| row(n)))
    };
    let cells = move |n: usize| row(n).iter().map(|own| cell(own, None, None)).collect::<Html>();
    let columns = Vec::from(TITLES.map(|title| Column { title: title.to_owned(), is_numeric: title == "index" }));
    let total = arrays.items_of(entry).map_or(0, <[_]>::len);
    html! {
        <div class="array stack tight">
            <div class="row">
                <span class="soft grow">{ count(order.len(), total) }{ " items" }</span>
                <Copy value={(*whole).clone()} shown={"Copy all".to_owned()} class="small" />
                <Exports name={entry.name.clone()} {table} />
            </div>
            <Rows label={entry.name.clone()} {columns} order={order.clone()} {cells} choice={words.clone()} is_of_many=true />
        </div>
    }
}
