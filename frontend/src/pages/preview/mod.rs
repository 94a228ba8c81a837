//! The page of one weight, or of one weight in two checkpoints and their difference.

mod charts;
mod gestures;
mod heatmap;
mod load;

use std::rc::Rc;

use shardlens_shared::checkpoint::{Input, Placement};
use shardlens_shared::values::{Address, Frame, Move, Preview, PreviewRequest};
use shardlens_shared::view::{Tab, View};
use web_sys::HtmlInputElement;
use yew::prelude::*;

use self::heatmap::{Heatmap, Layer};
use self::load::Loader;
use crate::env::use_env;
use crate::hooks::{PtrRc, use_ptr_memo, use_task};
use crate::parts::{Copy, Failure, Loading, card, text};
use crate::router::{Link, Router, use_router};

#[derive(PartialEq, Properties)]
pub struct TensorPageProps {
    pub source: Rc<Input>,
    pub placement: Placement,
}

#[component]
pub fn TensorPage(TensorPageProps { source, placement }: &TensorPageProps) -> Html {
    let view = use_router().view;
    let loader = use_ptr_memo(source.clone(), |_| Loader::default());
    let own = Address { source: (**source).clone(), placement: placement.clone(), tensor: view.tensor.clone() };
    let other = view.other.parse().ok().filter(|_| view.tab == Tab::Diff).map(|at| Address {
        source: Input::At(at),
        placement: placement.without_root(),
        tensor: if view.renamed.is_empty() { view.tensor.clone() } else { view.renamed.clone() },
    });
    let has_charts = other.is_none();
    let panel = |title: &'static str, of: &Address, minus: Option<&Address>| {
        let (of, minus, rows, columns) = (of.clone(), minus.cloned(), view.rows.clone(), view.columns.clone());
        let request = PreviewRequest { of, minus, slice: view.slice, rows, columns, pixels: None };
        html! { <Panel {title} {request} loader={loader.clone()} {has_charts} /> }
    };
    html! {
        <>
            <div class="row">
                <Link to={(*view).clone().without_tensor()}>{ "← Back" }</Link>
                <h2 class="title"><Copy value={view.tensor.clone()} /></h2>
            </div>
            if let Some(other) = &other {
                <div class="columns three">
                    { panel("Base", &own, None) }
                    { panel("Other", other, None) }
                    { panel("Difference", other, Some(&own)) }
                </div>
            } else {
                { panel("Values", &own, None) }
            }
        </>
    }
}

#[derive(PartialEq, Properties)]
struct PanelProps {
    title: &'static str,
    request: PreviewRequest,
    loader: PtrRc<Loader>,
    has_charts: bool,
}

#[component]
fn Panel(PanelProps { title, request, loader, has_charts }: &PanelProps) -> Html {
    let (env, router) = (use_env(), use_router());
    let state = use_task((env, loader.clone(), request.clone()), async |(env, loader, request), tell: Callback<_>| {
        tell.emit(loader.load(&env, request).await.map(PtrRc::new));
    });
    // The last picture stays until the next is ready, so that zooming does not flicker.
    let is_pending = state.is_pending();
    let preview: PtrRc<Preview> = match state.latest {
        Some(Ok(preview)) => preview,
        Some(Err(error)) if !is_pending => return html! { <Failure {error} /> },
        _ => return html! { <Loading what="Decoding" /> },
    };
    let on_move = {
        let (router, frame) = (router.clone(), Frame::new(&preview, request.slice));
        Callback::from(move |step: Move| {
            let [rows, columns] = frame.after(step);
            router.replace(View { rows, columns, ..(*router.view).clone() });
        })
    };
    let button = |label: &'static str, name: &'static str, step: Move| {
        html! {
            <button type="button" aria-label={name} title={name} onclick={on_move.reform(move |_| step)}>
                { label }
            </button>
        }
    };
    html! {
        <>
            <section class="card" aria-busy={is_pending.to_string()}>
                <header>
                    <h2>{ *title }</h2>
                    { slice_picker(&preview, &router) }
                    { button("+", "Zoom in", Move::IN) }
                    { button("−", "Zoom out", Move::OUT) }
                    { button("All", "Show all", Move::All) }
                </header>
                <div class="body stack tight">
                    <Heatmap preview={preview.clone()} layer={Layer::Values(on_move.clone())} />
                    <p class="soft">{ text(&format!("{}. Values took {}.", preview.caption(), preview.cost)) }</p>
                    if !has_charts { { charts::statistics(&preview) } }
                </div>
            </section>
            if *has_charts { { all_charts(&preview) } }
        </>
    }
}

fn all_charts(preview: &PtrRc<Preview>) -> Html {
    let histogram = &preview.histogram;
    let scales =
        html! { <div class="body stack tight"><Heatmap preview={preview.clone()} layer={Layer::Scales} /></div> };
    html! {
        <div class="columns">
            { card("Histogram", charts::bars(&histogram.counts, [histogram.min, histogram.max])) }
            { card("Statistics", html! { <div class="body">{ charts::statistics(preview) }</div> }) }
            if preview.scale_map.is_some() {
                { card("Scales", scales) }
                { card("Code usage", charts::codes(preview)) }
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
        router.replace(View { slice, rows: None, ..(*router.view).clone() });
    };
    html! {
        <label>
            { "Slice " }
            <input type="number" min="0" max={(slices - 1).to_string()} placeholder="all" {value} {oninput} />
            { format!(" of {slices}") }
        </label>
    }
}
