//! A table that draws only the rows in sight once it has many.

use std::ops::Range;

use shardlens_shared::table::Column;
use web_sys::Element;
use yew::prelude::*;

use super::focus;
use crate::hooks::PtrRc;
use crate::router::use_router;
use crate::scroll;

/// As in the style sheet, in pixels.
const ROW_HEIGHT: f64 = 32.0;
const IN_SIGHT: usize = 20;
/// Rows that are drawn above and below those in sight.
const SPARE: usize = 4;

/// Up to this many rows are all drawn, so that the browser can search and print them.
const FEW: usize = 200;

/// The Tab key stops in every row, so a table with more rows offers a way past them.
const WORTH_SKIPPING: usize = 5;

/// Browsers lay out nothing much taller, so beyond this a pixel of scrolling passes more rows.
const TALLEST: f64 = 8_000_000.0;

#[derive(Clone, Copy, PartialEq)]
pub struct Sorting {
    pub column: usize,
    pub is_descending: bool,
}

#[derive(PartialEq, Properties)]
pub struct RowsProps {
    pub label: AttrValue,
    pub columns: Vec<Column>,
    /// The rows to show, in order.
    pub order: PtrRc<Vec<usize>>,
    /// The cells of one of those rows.
    pub cells: Callback<usize, Html>,
    /// All that chose and ordered the rows. Each choice has its own scroll position, at first the top.
    #[prop_or_default]
    pub choice: String,
    /// Whether a filter has hidden rows of a long table. Such a table stays as quick to redraw.
    #[prop_or_default]
    pub is_of_many: bool,
    #[prop_or_default]
    pub sorting: Option<Sorting>,
    /// Without it, the headings do not sort.
    #[prop_or_default]
    pub on_sort: Option<Callback<Sorting>>,
}

/// The rows to draw, and the empty pixels that stand for the others.
struct Slice {
    drawn: Range<usize>,
    above: f64,
    below: f64,
}

impl Slice {
    const DRAWN: usize = IN_SIGHT + 2 * SPARE;

    fn whole(count: usize) -> Self {
        Self { drawn: 0..count, above: 0.0, below: 0.0 }
    }

    /// Of more than `DRAWN` rows, scrolled down by `top` pixels.
    fn at(count: usize, top: i32) -> Self {
        let hidden_rows = (count - Self::DRAWN) as f64;
        let hidden_height = (hidden_rows * ROW_HEIGHT).min(TALLEST);
        let share = ((f64::from(top) - SPARE as f64 * ROW_HEIGHT) / hidden_height).clamp(0.0, 1.0);
        let first = (share * hidden_rows) as usize;
        let above = first as f64 / hidden_rows * hidden_height;
        Self { drawn: first..first + Self::DRAWN, above, below: hidden_height - above }
    }
}

pub fn is_many(count: usize) -> bool {
    count > FEW
}

#[component]
pub fn Rows(RowsProps { label, columns, order, cells, choice, is_of_many, sorting, on_sort }: &RowsProps) -> Html {
    let (router, container, end, redraw) = (use_router(), use_node_ref(), use_node_ref(), use_force_update());
    let key = format!("{label} {choice} {}", router.first_page().fragment());
    let is_virtual = is_many(order.len()) || *is_of_many && order.len() > Slice::DRAWN;

    // The remembered position decides which rows are drawn, and the element is made to follow it.
    // So the two cannot drift apart when the browser resets the element's for a shorter table.
    let top = scroll::table_top(&key);
    let last_top = use_mut_ref(|| 0);
    use_effect_with((key.clone(), is_virtual), {
        let (container, last_top) = (container.clone(), last_top.clone());
        move |_| {
            // Touching the position forces a layout, which a keystroke can do without.
            if let Some(element) = container.cast::<Element>().filter(|_| last_top.replace(top) != top) {
                element.set_scroll_top(top);
            }
        }
    });
    let onscroll = Callback::from(move |event: Event| {
        let top = event.target_unchecked_into::<Element>().scroll_top();
        if last_top.replace(top) != top {
            scroll::set_table_top(&key, top);
            redraw.force_update();
        }
    });

    let Slice { drawn, above, below } =
        if is_virtual { Slice::at(order.len(), top) } else { Slice::whole(order.len()) };
    let row = |n: usize| html! { <tr key={n} aria-rowindex={(n + 2).to_string()}>{ cells.emit(order[n]) }</tr> };
    let rows = use_memo((order.clone(), cells.clone(), drawn), |(.., drawn)| drawn.clone().map(row).collect::<Html>());
    let headings = columns.iter().enumerate().map(|(n, column)| heading(n, column, *sorting, on_sort.as_ref()));
    let skip = {
        let end = end.clone();
        move |_| focus(&end)
    };
    html! {
        <>
            if order.len() > WORTH_SKIPPING { <button type="button" class="skip" onclick={skip}>{ "Skip this table" }</button> }
            <div ref={container} class={classes!("scroll", is_virtual.then_some("virtual"))} {onscroll}
                tabindex="0" role="group" aria-label={label.clone()}>
                <table class="rows" aria-rowcount={(order.len() + 1).to_string()}>
                    <thead><tr>{ for headings }</tr></thead>
                    <tbody>
                        { spacer(above) }
                        { (*rows).clone() }
                        { spacer(below) }
                    </tbody>
                </table>
            </div>
            <div ref={end} tabindex="-1" />
        </>
    }
}

fn spacer(height: f64) -> Html {
    html! {
        if height >= 1.0 { <tr class="spacer" aria-hidden="true"><td height={height.round().to_string()} /></tr> }
    }
}

fn heading(position: usize, column: &Column, sorting: Option<Sorting>, on_sort: Option<&Callback<Sorting>>) -> Html {
    let own = sorting.filter(|sorting| sorting.column == position);
    // Numbers sort with the largest first, and text from A.
    let next = Sorting { column: position, is_descending: own.map_or(column.is_numeric, |own| !own.is_descending) };
    let (order, arrow) =
        own.map(|own| if own.is_descending { ("descending", " ↓") } else { ("ascending", " ↑") }).unzip();
    html! {
        <th scope="col" class={classes!(column.is_numeric.then_some("number"))} aria-sort={order}>
            if let Some(on_sort) = on_sort {
                <button type="button" class="plain" onclick={on_sort.reform(move |_| next)}>
                    { &column.title }{ arrow.unwrap_or_default() }
                </button>
            } else {
                { &column.title }
            }
        </th>
    }
}
