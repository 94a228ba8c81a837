//! The page of one weight, or of one weight in two checkpoints and their difference.

mod charts;
mod heatmap;
mod zoom;

use std::rc::Rc;

use shardlens_shared::check::Opened;
use shardlens_shared::checkpoint::{Input, Placement};
use shardlens_shared::quant::Fetcher;
use shardlens_shared::source::{Fault, SourceError};
use shardlens_shared::values::{Preview, PreviewRequest, Subjects};
use shardlens_shared::view::{View, parse_range};
use web_sys::HtmlInputElement;
use yew::prelude::*;

use self::heatmap::Heatmap;
use self::zoom::{Frame, Move};
use crate::app::{Env, use_env};
use crate::hooks::{Big, use_big, use_task};
use crate::parts::{Copy, Failure, Loading, card, text};
use crate::router::{Link, Router, use_router};

/// The most rows and columns that the page decodes by itself.
const OWN_WINDOW: [u64; 2] = [512, 2048];

/// Sources whose headers the page has read, for decoding without a server.
type Known = futures::lock::Mutex<Vec<(Input, Rc<Opened>)>>;

async fn in_browser(env: &Env, known: &Known, request: &PreviewRequest) -> Result<Preview, SourceError> {
    let open = async |input: &Input, placement: &Placement| {
        let mut known = known.lock().await;
        if let Some((_, opened)) = known.iter().find(|(other, _)| other == input) {
            return Ok(opened.clone());
        }
        let opened = Rc::new(Opened::read(&*env.browser, input, placement, |_, _, _| ()).await?);
        known.push((input.clone(), opened.clone()));
        Ok::<_, SourceError>(opened)
    };
    let opened = open(&request.source, &request.placement).await?;
    let base = match &request.minus {
        Some((input, name)) => Some((open(input, &Placement::default()).await?, name)),
        None => None,
    };
    let minus = base.as_ref().map(|(opened, name)| opened.find(name)).transpose()?;
    let mut subjects = Subjects::new(request, opened.find(&request.tensor)?, minus)?;
    subjects.window = subjects.window.cut(OWN_WINDOW[0], OWN_WINDOW[1]).next().unwrap_or_default();
    let fetcher = &mut Fetcher::new(&*env.browser);
    let reduction = subjects.reduce(fetcher).await?;
    subjects.finish(fetcher, reduction, "cpu, in this browser").await
}

async fn load(env: &Env, known: &Known, mut request: PreviewRequest) -> Result<Preview, SourceError> {
    let minus = request.minus.as_mut().and_then(|(input, _)| input.at_mut());
    if let Some(backend) =
        env.backend_for(request.source.at_mut().into_iter().chain(minus).chain(request.placement.places()))
    {
        match backend.post("preview", &request).await {
            // The page may reach a host that the server was not started with.
            Err(error) if error.fault == Fault::Outside => {}
            result => return result,
        }
    }
    in_browser(env, known, &request).await
}

#[derive(PartialEq, Properties)]
pub struct TensorPageProps {
    pub input: Rc<Input>,
    pub placement: Placement,
}

#[component]
pub fn TensorPage(TensorPageProps { input, placement }: &TensorPageProps) -> Html {
    let (router, known) = (use_router(), use_big(input.clone(), |_| Known::default()));
    let view = &router.view;
    let own = PreviewRequest {
        source: (**input).clone(),
        placement: placement.clone(),
        tensor: view.tensor.clone(),
        minus: None,
        slice: view.slice.parse().ok(),
        rows: parse_range(&view.rows),
        columns: parse_range(&view.columns),
        pixels: None,
    };
    let other = view.other.parse().ok().filter(|_| view.tab == "diff").map(|at| PreviewRequest {
        source: Input::At(at),
        placement: Placement::default(),
        tensor: if view.renamed.is_empty() { view.tensor.clone() } else { view.renamed.clone() },
        ..own.clone()
    });
    let back =
        router.with(|view| [view.tensor, view.renamed, view.slice, view.rows, view.columns] = Default::default());
    let panel = |title: &'static str, request: PreviewRequest, is_brief: bool| html! { <Panel {title} {request} known={known.clone()} {is_brief} /> };
    html! {
        <>
            <div class="row"><Link to={back}>{ "← Back" }</Link><h2 class="title"><Copy value={view.tensor.clone()} /></h2></div>
            if let Some(other) = other {
                <div class="columns three">
                    { panel("Base", own.clone(), true) }
                    { panel("Other", other.clone(), true) }
                    { panel("Difference", PreviewRequest { minus: Some((own.source, own.tensor)), ..other }, true) }
                </div>
            } else {
                { panel("Values", own, false) }
            }
        </>
    }
}

#[derive(PartialEq, Properties)]
struct PanelProps {
    title: &'static str,
    request: PreviewRequest,
    known: Big<Known>,
    /// Without the charts.
    is_brief: bool,
}

#[component]
fn Panel(PanelProps { title, request, known, is_brief }: &PanelProps) -> Html {
    let (env, router) = (use_env(), use_router());
    let told = use_task((env, known.clone(), request.clone()), async |(env, known, request), tell: Callback<_>| {
        tell.emit(load(&env, &known, request).await.map(Big::new));
    });
    // The last picture stays until the next is ready, so that zooming does not flicker.
    let is_pending = told.is_pending();
    let preview: Big<Preview> = match told.latest {
        Some(Ok(preview)) => preview,
        Some(Err(error)) if !is_pending => return html! { <Failure {error} /> },
        _ => return html! { <Loading what="Decoding" /> },
    };
    let frame = Frame::new(&preview, request.slice);
    let on_move = {
        let (router, frame) = (router.clone(), frame.clone());
        Callback::from(move |step: Move| {
            router.replace(router.with(|view| [view.rows, view.columns] = frame.after(step)))
        })
    };
    let button = |label: &'static str, name: &'static str, step: Move| {
        html! {
            <button type="button" aria-label={name} title={name} onclick={on_move.reform(move |_| step)}>{ label }</button>
        }
    };
    let main = html! {
        <section class="card" aria-busy={is_pending.to_string()}>
            <header>
                <h2>{ *title }</h2>
                { slice_picker(&preview, &router) }
                { button("+", "Zoom in", Move::Zoom(0.5, [0.5; 2])) }
                { button("−", "Zoom out", Move::Zoom(2.0, [0.5; 2])) }
                { button("All", "Show all", Move::All) }
            </header>
            <div class="body stack tight">
                <Heatmap preview={preview.clone()} {on_move} />
                <p class="soft">{ text(&format!("{}. Values took {}.", preview.caption(), preview.cost)) }</p>
                if *is_brief { { charts::statistics(&preview) } }
            </div>
        </section>
    };
    html! {
        <>
            { main }
            if !is_brief {
                <div class="columns">
                    { card("Histogram", charts::bars(&preview.histogram.counts, [preview.histogram.min, preview.histogram.max])) }
                    { card("Statistics", html! { <div class="body">{ charts::statistics(&preview) }</div> }) }
                    if preview.scale_map.is_some() {
                        { card("Scales", html! { <div class="body stack tight"><Heatmap preview={preview.clone()} /></div> }) }
                        { card("Code usage", charts::codes(&preview)) }
                    }
                </div>
            }
        </>
    }
}

fn slice_picker(preview: &Preview, router: &Router) -> Html {
    let [slices @ (2..), _, _] = preview.shape[..] else { return Html::default() };
    let (value, router) = (router.view.slice.clone(), router.clone());
    let oninput = move |event: InputEvent| {
        let slice = event
            .target_unchecked_into::<HtmlInputElement>()
            .value()
            .parse::<u64>()
            .map(|slice| slice.min(slices - 1).to_string());
        router.replace(View { slice: slice.unwrap_or_default(), rows: String::new(), ..(*router.view).clone() });
    };
    html! { <label>{ "Slice " }<input type="number" min="0" max={(slices - 1).to_string()} placeholder="all" {value} {oninput} />{ format!(" of {slices}") }</label> }
}
