//! Results that are opened by themselves: from a link, from the saved reports, or from the history.

use std::rc::Rc;

use serde::de::IgnoredAny;
use shardlens_shared::api::{JobInfo, Kind, Sources};
use shardlens_shared::checkpoint::{Document, Input};
use shardlens_shared::share::Bundle;
use shardlens_shared::source::SourceError;
use shardlens_shared::view::ViewState;
use yew::prelude::*;

use super::source::SourcePage;
use crate::env::use_env;
use crate::hooks::{PtrRc, use_loaded};
use crate::io::backend::Backend;
use crate::parts::{Failure, Loading};
use crate::router::use_router;
use crate::store::{Sent, pack_manifest, unpack};

async fn receive(packed: &str, saved_id: &str) -> Result<Sent, SourceError> {
    let bundle: Bundle = if packed.is_empty() {
        // A sentence may have put its punctuation after the address.
        let id: String = saved_id.chars().take_while(char::is_ascii_hexdigit).collect();
        if Backend::default().get::<IgnoredAny>("health").await.is_err() {
            return Err(SourceError::other(
                "a saved report opens only on the Shardlens server that keeps it, and this page has none",
            ));
        }
        Backend::default().get(&format!("saved/{id}")).await?
    } else {
        unpack(packed).map_err(|error| SourceError::other(error.to_string()))?
    };
    if bundle.manifest().is_none() && !bundle.has_results() {
        return Err(SourceError::other("this link holds neither a manifest nor any result"));
    }
    Ok(Sent(PtrRc::new(bundle)))
}

#[component]
pub fn Received() -> Html {
    let router = use_router();
    let received = use_loaded((router.packed.clone(), router.view.saved.clone()), async |(packed, id)| {
        receive(&packed, &id).await.map(|sent| (Rc::new(sent.input()), sent))
    });
    // A link opens on the view that its sender had, unless its address names another.
    let sent = received.clone().and_then(Result::ok).map(|(_, sent)| sent);
    use_effect_with(sent, move |sent| {
        let names_no_view = ViewState::default().within(&router.view) == *router.view;
        if let Some(Sent(bundle)) = sent.as_ref().filter(|_| names_no_view && router.has_just_arrived()) {
            router.replace(bundle.view().within(&router.view));
        }
    });
    match received {
        None => html! { <Loading what="Opening" /> },
        Some(Err(error)) => html! { <Failure {error} /> },
        Some(Ok((input, sent))) => html! { <SourcePage {input} {sent} /> },
    }
}

fn view_of_input(input: &Input) -> Result<ViewState, SourceError> {
    match input {
        Input::At(at) => Ok(ViewState::of_source(at.address())),
        Input::Text { name, text } => {
            let packed = pack_manifest(name, &Document::parse(text.clone())?);
            Ok(ViewState {
                packed: packed.map_err(|error| SourceError::other(error.to_string()))?,
                ..ViewState::default()
            })
        }
    }
}

/// The page of a job's source that shows the job.
async fn view_of_job(backend: Option<Backend>, id: String) -> Result<ViewState, SourceError> {
    let backend =
        backend.ok_or_else(|| SourceError::other("jobs live on a Shardlens server, and this page has none"))?;
    let no_such_job = || SourceError::other(format!("there is no job {id}"));
    if !JobInfo::is_id(&id) {
        return Err(no_such_job());
    }
    let job: JobInfo = backend.get(&format!("jobs/{id}")).await?;
    let task = job.task.ok_or_else(no_such_job)?;
    let Sources { first, placement, .. } = task.sources();
    let view = ViewState { tab: task.kind().tab(), ..view_of_input(&first)?.placed(placement).comparing_as(&task) };
    Ok(view.following(task.kind(), id))
}

/// A job of the history, which is shown with all else that is known of its source.
#[component]
pub fn JobPage() -> Html {
    let (env, router) = (use_env(), use_router());
    let view = use_loaded((env.backend(), router.view.jobs[Kind::Check].clone()), async |(backend, id)| {
        view_of_job(backend, id).await
    });
    use_effect_with(view.clone().and_then(Result::ok), move |view| {
        view.iter().for_each(|view| router.replace(view.clone()));
    });
    match view {
        Some(Err(error)) => html! { <Failure {error} /> },
        _ => html! { <Loading what="Opening the job" /> },
    }
}
