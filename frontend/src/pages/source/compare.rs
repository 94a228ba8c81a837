//! The form of a diff, or of a merge or conversion check. The page compares headers by itself, and the server values.

use shardlens_shared::api::{
    ConversionRequest, DiffDepth, DiffRequest, Kind, MergeRequest, PairingOptions, Sources, Task,
};
use shardlens_shared::checkpoint::{ExpectedFiles, Input, PathMapping};
use shardlens_shared::source::{Location, SourceError};
use shardlens_shared::view::{SourceTab, ViewState, label};
use yew::prelude::*;

use crate::env::{Env, use_env};
use crate::parts::{
    Fields, JobOptions, PathField, StartForm, action, field, job_request, options, preset_tick, text, tick,
};
use crate::router::{Link, Router, use_router};
use crate::store::{Entry, Results, use_store};

const RENAME: &str = "Renames";
const OTHER: &str = "Compare it with";
const CONVERSION: &str = "It is a conversion of the base, and may differ as its new format explains";

/// For a merge report, `view` comparing its base with its output, unless it has a comparison already.
pub fn with_merge_output(view: ViewState, results: &Results) -> ViewState {
    let places = results.open.as_ref().and_then(|open| open.merge_places());
    let Some(places) = places.filter(|_| view.other.is_empty() && results.can_read) else { return view };
    let address = |at: Option<Location>| at.as_ref().map(Location::address).unwrap_or_default();
    ViewState { other: address(places.out), adapter: address(places.adapter), ..view }
}

async fn other_side(fields: &Fields, placement: &PathMapping, env: &Env) -> Result<Location, SourceError> {
    let typed = fields.get("other").ok_or_else(|| SourceError::other("say what to compare it with"))?;
    let other = env.resolve(&typed).await.map_err(|error| error.about(OTHER))?;
    // What cannot be opened is refused here, so that the comparison on the page stays.
    let opened = ExpectedFiles::open(&*env.browser, &Input::At(other.clone()), &placement.without_root()).await;
    opened.map_err(|error| error.about(OTHER))?;
    Ok(other)
}

async fn task(
    fields: &Fields,
    [base, other]: [Location; 2],
    placement: PathMapping,
    env: &Env,
) -> Result<Task, SourceError> {
    let pairing = pairing_options(fields)?;
    let calibrated = fields.has("calibrated");
    if let Some(adapter) = fields.get("adapter") {
        let adapter = env.existing(&adapter).await.map_err(|error| error.about(label::ADAPTER))?;
        return Ok(Task::CheckMerge(MergeRequest { base, merged: other, adapter, placement, pairing, calibrated }));
    }
    if fields.has("conversion") {
        return Ok(Task::CheckConversion(ConversionRequest {
            source: base,
            converted: other,
            placement,
            pairing,
            calibrated,
        }));
    }
    let only_changed = fields.text("only").split_whitespace().map(str::to_owned).collect();
    let depth = if fields.has("sample") { DiffDepth::Sample } else { DiffDepth::Full };
    Ok(Task::Diff(DiffRequest { base: Input::At(base), other, placement, depth, only_changed, pairing }))
}

fn pairing_options(fields: &Fields) -> Result<PairingOptions, SourceError> {
    let ignore = fields.text("ignore").split_whitespace().map(str::to_owned).collect();
    let mut options = PairingOptions { ignore, part: fields.get("part"), ..PairingOptions::default() };
    for rename in fields.text("rename").split(',').filter(|rename| !rename.trim().is_empty()) {
        options.rename.push(PairingOptions::parse_rename(rename).map_err(|why| SourceError::other(why).about(RENAME))?);
    }
    Ok(options)
}

/// Without a server, going to the comparison's view is enough: the store then compares headers.
fn start(mut task: Task, fields: &Fields, entry: &Entry, env: &Env, router: &Router) -> Result<(), SourceError> {
    let Sources { other, adapter, .. } = task.sources();
    let [other, adapter] = [other, adapter].map(|at| at.map(Location::address).unwrap_or_default());
    let view = ViewState { tab: SourceTab::Diff, other, adapter, ..router.first_page().without_comparison() };
    if let Some(backend) = env.backend_for(task.places()) {
        entry.comparison(&view).start_on_server(backend, job_request(task, fields)?);
    }
    let id = entry.comparison(&view).job_id();
    router.go(view.following(Kind::Diff, id));
    Ok(())
}

#[derive(PartialEq, Properties)]
pub struct CompareProps {
    pub results: Results,
}

#[component]
pub fn Compare(CompareProps { results }: &CompareProps) -> Html {
    let (env, router, _) = (use_env(), use_router(), use_store());
    let Some(base) = results
        .open
        .as_ref()
        .filter(|open| results.can_read || open.is_receipt && !results.has_claims)
        .and_then(|open| open.base())
    else {
        return Html::default();
    };
    let filled = with_merge_output((*router.view).clone(), results);
    let has_server = env.session().is_some() && matches!(&base.0, Input::At(at) if !matches!(at, Location::Dropped(_)));
    let is_conversion = results.report_on(SourceTab::Diff).is_some_and(|report| report.kind == Kind::CheckConversion);
    let above = html! {
        <>
            <p class="soft">{ "The base is " }<span class="name">{ text(&base.0.name()) }</span></p>
            <PathField name="other" label={OTHER} initial={filled.other} example="a path, URL or hf://org/repo" takes_files=true />
            if has_server && !results.is_receipt() {
                <PathField name="adapter" label={label::ADAPTER} initial={filled.adapter} example="if one was merged into it" />
                { preset_tick("conversion", CONVERSION, is_conversion) }
            }
        </>
    };
    let fields = html! {
        <>
            { field("only", label::ONLY_CHANGED, "", "layers.*.ffn.experts") }
            { field("ignore", "Weights to ignore", "", "mtp **.k_scale") }
            { field("rename", RENAME, "", "ffn=mlp, w1=gate_proj") }
            { field("part", "Part of a training checkpoint", "", "ema") }
            { tick("sample", "Only sample the values, which can prove a difference but never identity") }
            { tick("calibrated", "It was quantized by a method such as GPTQ, though its files do not say so") }
            <JobOptions />
        </>
    };
    // A comparison of headers, which starts by itself, may give way to one of values.
    let run = results.entry.comparison(&router.view);
    let is_running = run.is_running() && !run.is_in_browser();
    let action = {
        let (entry, router) = (results.entry.clone(), router.clone());
        action(async move |fields| match (other_side(&fields, &base.1, &env).await?, base) {
            (other, (Input::At(base), placement)) => {
                start(task(&fields, [base, other], placement, &env).await?, &fields, &entry, &env, &router)
            }
            // A pasted receipt is in no place that a server could read, so the store compares it.
            (other, _) => {
                router.go(ViewState {
                    tab: SourceTab::Diff,
                    other: other.address(),
                    ..router.first_page().without_comparison()
                });
                Ok(())
            }
        })
    };
    let label = match (results.is_receipt(), has_server) {
        (true, _) => "Compare digests",
        (false, true) => "Compare values",
        (false, false) => "Compare headers",
    };
    html! {
        <StartForm {label} {action} {is_running} {above}>
            if !router.view.other.is_empty() {
                <Link to={ViewState { tab: SourceTab::Diff, ..router.first_page().without_comparison() }} class="button">{ "Clear" }</Link>
            }
            if has_server { { options(false, fields) } }
        </StartForm>
    }
}
