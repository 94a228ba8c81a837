//! One picture with its controls, its numbers and its charts.

use shardlens_shared::values::{Frame, Move, Preview};
use shardlens_shared::view::ViewState;
use web_sys::HtmlInputElement;
use yew::prelude::*;

use super::charts;
use super::download::NpyButton;
use super::heatmap::{Heatmap, Layer};
use super::load::{Loaded, Loader};
use crate::hooks::{PtrRc, use_ptr_memo};
use crate::parts::{DataTable, card, text};
use crate::router::{Router, use_router};

/// What a picture has when it was decoded for this page, and did not come with a link.
#[derive(Clone, PartialEq)]
pub struct Live {
    pub loaded: Loaded,
    pub loader: PtrRc<Loader>,
    /// Another picture is on its way.
    pub is_pending: bool,
}

/// What a picture is of.
#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    /// A weight by itself, which has room for all its charts.
    Values,
    Base,
    Other,
    Difference,
}

impl Subject {
    pub fn title(self) -> &'static str {
        match self {
            Self::Values => "Values",
            Self::Base => "Base",
            Self::Other => "Other",
            Self::Difference => "Difference",
        }
    }
}

#[derive(PartialEq, Properties)]
pub struct PanelProps {
    pub subject: Subject,
    pub preview: PtrRc<Preview>,
    #[prop_or_default]
    pub live: Option<Live>,
}

#[component]
pub fn Panel(PanelProps { subject, preview, live }: &PanelProps) -> Html {
    let title = subject.title();
    let is_alone = *subject == Subject::Values;
    let router = use_router();
    let grid = use_ptr_memo(preview.clone(), |preview| preview.grid().unwrap_or_default());
    let on_move = live.as_ref().map(|live| mover(&live.loaded, &router));
    let is_pending = live.as_ref().is_some_and(|live| live.is_pending);
    let damage =
        router.view.damage.clone().filter(|it| *subject == Subject::Difference && it.height().min(it.width()) > 0);
    let picture = html! {
        <section class="card picture" aria-busy={is_pending.to_string()}>
            <header>
                <h2>{ title }</h2>
                if let Some(on_move) = &on_move {
                    { slice_picker(preview, &router) }
                    { zoom_buttons(on_move) }
                }
                if live.is_some() || preview.exact_values().is_some() {
                    <NpyButton preview={preview.clone()} live={live.clone()} is_difference={*subject == Subject::Difference} />
                }
            </header>
            <div class="body stack tight">
                <Heatmap preview={preview.clone()} layer={Layer::Values(on_move.clone())} damage={damage.clone()} />
                if let Some(damage) = &damage { <p>{ format!("The frame marks the damage, in {damage}.") }</p> }
                <p class="soft">{ text(&format!("{}. Values took {}.", preview.caption(), preview.cost)) }</p>
                if !is_alone { { charts::statistics(preview) } }
            </div>
        </section>
    };
    if is_alone {
        html! { <>{ picture }<DataTable title="Numbers" table={grid} />{ all_charts(preview) }</> }
    } else {
        html! { <div class="stack">{ picture }<DataTable title={format!("{title} numbers")} table={grid} /></div> }
    }
}

/// Puts the window that a move leads to into the address.
fn mover(Loaded { preview, request }: &Loaded, router: &Router) -> Callback<Move> {
    let (router, frame) = (router.clone(), Frame::new(preview, request.slice));
    Callback::from(move |step: Move| {
        let [rows, columns] = frame.after(step);
        router.replace(ViewState { rows, columns, ..(*router.view).clone() });
    })
}

fn zoom_buttons(on_move: &Callback<Move>) -> Html {
    let button = |(label, name, step): (&'static str, &'static str, Move)| {
        html! { <button type="button" aria-label={name} title={name} onclick={on_move.reform(move |_| step)}>{ label }</button> }
    };
    let buttons = [("+", "Zoom in", Move::IN), ("−", "Zoom out", Move::OUT), ("All", "Show all", Move::All)];
    html! { <span class="row tight">{ for buttons.map(button) }</span> }
}

fn all_charts(preview: &PtrRc<Preview>) -> Html {
    let histogram = &preview.histogram;
    let scope = if preview.part().is_some() { " of this part" } else { "" };
    let scales =
        html! { <div class="body stack tight"><Heatmap preview={preview.clone()} layer={Layer::Scales} /></div> };
    html! {
        <div class="columns">
            { card(&format!("Histogram{scope}"), charts::bars(&histogram.counts, [histogram.min, histogram.max])) }
            { card(&format!("Statistics{scope}"), html! { <div class="body stack tight">{ charts::statistics(preview) }</div> }) }
            if preview.scale_map.is_some() {
                { card(&format!("Scales{scope}"), scales) }
                { card(&format!("Code usage{scope}"), charts::codes(preview)) }
            }
        </div>
    }
}

fn slice_picker(preview: &Preview, router: &Router) -> Html {
    let [slices @ (2..), _, _] = preview.shape[..] else { return Html::default() };
    let (value, router) = (router.view.slice.map(|slice| slice.to_string()).unwrap_or_default(), router.clone());
    let oninput = move |event: InputEvent| {
        let typed = event.target_unchecked_into::<HtmlInputElement>().value().parse::<u64>();
        let slice = typed.ok().map(|slice| slice.min(slices - 1));
        router.replace(ViewState { slice, rows: None, ..(*router.view).clone() });
    };
    html! {
        <label>
            { "Slice " }
            <input type="number" min="0" max={(slices - 1).to_string()} placeholder="all" {value} {oninput} />
            { format!(" of {slices}") }
        </label>
    }
}
