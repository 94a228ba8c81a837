//! A table that draws only the rows in sight once it has many.

use shardlens_shared::table::Column;
use web_sys::Element;
use yew::prelude::*;

/// As in the style sheet, in pixels.
const ROW_HEIGHT: f64 = 32.0;
const IN_SIGHT: usize = 20;
const SPARE: usize = 6;

/// Up to this many rows are all drawn, so that the browser can search and print them.
const FEW: usize = 200;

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
    pub count: usize,
    /// The cells of a row.
    pub cells: Callback<usize, Html>,
    pub sorting: Option<Sorting>,
    pub on_sort: Callback<Sorting>,
}

#[component]
pub fn Rows(RowsProps { label, columns, count, cells, sorting, on_sort }: &RowsProps) -> Html {
    let scrolled = use_state_eq(|| 0);
    let is_virtual = *count > FEW;
    let height = (*count as f64 * ROW_HEIGHT).min(TALLEST);
    let (shown, above) = if is_virtual {
        let (drawn, top) = (IN_SIGHT + 2 * SPARE, f64::from(*scrolled));
        let room = height - drawn as f64 * ROW_HEIGHT;
        let share = ((top - SPARE as f64 * ROW_HEIGHT) / room).clamp(0.0, 1.0);
        let first = (share * (count - drawn) as f64) as usize;
        (first..first + drawn, first as f64 / (count - drawn) as f64 * room)
    } else {
        (0..*count, 0.0)
    };
    let below = if is_virtual { height - above - shown.len() as f64 * ROW_HEIGHT } else { 0.0 };
    let spacer = |height: f64| {
        html! {
            if height >= 1.0 { <tr class="spacer" aria-hidden="true"><td height={height.round().to_string()} /></tr> }
        }
    };
    let heading = |(column, Column { title, is_numeric }): (usize, &Column)| {
        let own = sorting.filter(|sorting| sorting.column == column);
        let next = Sorting { column, is_descending: own.map_or(*is_numeric, |own| !own.is_descending) };
        let (order, arrow) =
            own.map(|own| if own.is_descending { ("descending", " ↓") } else { ("ascending", " ↑") }).unzip();
        html! {
            <th scope="col" class={classes!(is_numeric.then_some("number"))} aria-sort={order}>
                <button type="button" class="plain" onclick={on_sort.reform(move |_| next)}>
                    { title }{ arrow.unwrap_or_default() }
                </button>
            </th>
        }
    };
    let row = |n: usize| html! { <tr key={n} aria-rowindex={(n + 2).to_string()}>{ cells.emit(n) }</tr> };
    let onscroll = is_virtual.then(|| {
        Callback::from(move |event: Event| scrolled.set(event.target_unchecked_into::<Element>().scroll_top()))
    });
    html! {
        <div class={classes!("scroll", is_virtual.then_some("virtual"))} {onscroll}
            tabindex="0" role="group" aria-label={label.clone()}>
            <table class="rows" aria-rowcount={(count + 1).to_string()}>
                <thead><tr>{ for columns.iter().enumerate().map(heading) }</tr></thead>
                <tbody>
                    { spacer(above) }
                    { shown.map(row).collect::<Html>() }
                    { spacer(below) }
                </tbody>
            </table>
        </div>
    }
}
