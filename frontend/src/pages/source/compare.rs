//! The form of a diff, or of a merge or conversion check. What it asks for goes into the address.

use shardlens_shared::api::Kind;
use shardlens_shared::checkpoint::{ExpectedFiles, Input, PathMapping};
use shardlens_shared::source::{Location, SourceError};
use shardlens_shared::view::{Comparing, SourceTab, ViewState, label};
use yew::prelude::*;

use crate::env::{Env, use_env};
use crate::pages::intake::Chooser;
use crate::parts::{Fields, JobOptions, PathField, StartForm, action, field, job_request, options, preset_tick, text};
use crate::router::{Link, Router, use_router};
use crate::store::{Entry, Results, use_store};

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

async fn start(
    fields: Fields,
    (base, placement): (Input, PathMapping),
    entry: &Entry,
    env: &Env,
    router: &Router,
) -> Result<(), SourceError> {
    let other = other_side(&fields, &placement, env).await?.address();
    let adapter = match fields.get("adapter") {
        Some(typed) => env.existing(&typed).await.map_err(|error| error.about(label::ADAPTER))?.address(),
        None => String::new(),
    };
    let comparing = Comparing {
        is_conversion: fields.has("conversion"),
        only_changed: fields.text("only"),
        must_change: fields.text("must"),
        ignore: fields.text("ignore"),
        rename: fields.text("rename"),
        part: fields.text("part"),
        strength: fields.text("strength"),
        is_sampled: fields.has("sample"),
        is_calibrated: fields.has("calibrated"),
    };
    let view = ViewState { tab: SourceTab::Diff, other, adapter, comparing, ..router.first_page() };
    let run = entry.comparison(&view);
    run.start(env, job_request(view.comparison(base, placement)?, &fields)?);
    router.go(view.following(Kind::Diff, run.job_id()));
    Ok(())
}

fn more_fields(comparing: &Comparing) -> Html {
    html! {
        <>
            { field("only", label::ONLY_CHANGED, &comparing.only_changed, "layers.*.ffn.experts") }
            { field("must", label::MUST_CHANGE, &comparing.must_change, "**.self_attn") }
            { field("ignore", label::IGNORE, &comparing.ignore, "mtp **.k_scale") }
            { field("rename", label::RENAME, &comparing.rename, "ffn=mlp, w1=gate_proj") }
            { field("part", "Part of a training checkpoint", &comparing.part, "ema") }
            { field("strength", label::STRENGTH, &comparing.strength, "1") }
            { preset_tick("sample", label::SAMPLE, comparing.is_sampled) }
            { preset_tick("calibrated", label::CALIBRATED, comparing.is_calibrated) }
            <JobOptions />
        </>
    }
}

#[derive(PartialEq, Properties)]
pub struct CompareProps {
    pub results: Results,
}

#[component]
pub fn Compare(CompareProps { results }: &CompareProps) -> Html {
    let (env, router, _) = (use_env(), use_router(), use_store());
    let open = results.open.as_ref().filter(|open| results.can_read || open.is_receipt && !results.has_claims);
    let Some(base) = open.and_then(|open| open.base()) else { return Html::default() };
    let filled = with_merge_output((*router.view).clone(), results);
    let above = html! {
        <>
            <p class="soft">{ "The base is " }<span class="name">{ text(&base.0.name()) }</span></p>
            <PathField name="other" label={OTHER} initial={filled.other} example="a path, URL or hf://org/repo; or drop it here"
                takes_files=true />
            if !results.is_receipt() {
                <PathField name="adapter" label={label::ADAPTER} initial={filled.adapter} example="if one was merged into it" />
                { preset_tick("conversion", CONVERSION, filled.comparing.is_conversion) }
            }
        </>
    };
    let is_running = results.entry.comparison(&router.view).is_running_as_asked();
    let action = {
        let (entry, router) = (results.entry.clone(), router.clone());
        action(async move |fields| start(fields, base, &entry, &env, &router).await)
    };
    let label = if results.is_receipt() { "Compare digests" } else { "Compare values" };
    html! {
        <StartForm {label} {action} {is_running} {above}>
            <Chooser label="Choose a file…" />
            <Chooser label="Choose a folder…" is_for_folder=true />
            if !router.view.other.is_empty() {
                <Link to={ViewState { tab: SourceTab::Diff, ..router.first_page().without_comparison() }} class="button">{ "Clear" }</Link>
            }
            { options(false, more_fields(&filled.comparing)) }
        </StartForm>
    }
}
