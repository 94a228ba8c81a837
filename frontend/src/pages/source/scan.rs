//! The Scan button.

use shardlens_shared::api::{ScanRequest, Task};
use shardlens_shared::source::SourceError;
use yew::prelude::*;

use crate::env::use_env;
use crate::parts::{Failure, Fields, JobOptions, start_job};
use crate::router::use_router;
use crate::store::Open;

#[derive(PartialEq, Properties)]
pub struct ScanProps {
    pub open: Open,
}

#[component]
pub fn Scan(ScanProps { open }: &ScanProps) -> Html {
    let (env, router, refusal) = (use_env(), use_router(), use_state(|| None::<SourceError>));
    let mut task = Task::Scan(ScanRequest { source: open.pinned(), placement: open.placement.clone() });
    let Some(backend) = env.backend_for(task.places()) else {
        return html! {
            <p class="card empty">
                { "A scan reads every byte, so it needs a server beside the files: run " }
                <code>{ "shardlens serve" }</code>{ " there." }
            </p>
        };
    };
    let failed = refusal.setter();
    let onsubmit = Fields::on_submit(move |fields| {
        start_job(backend.clone(), task.clone(), &fields, &router, (*router.view).clone(), failed.clone())
    });
    html! {
        <>
            <form class="row" {onsubmit}>
                <button class="primary">{ "Scan all weights" }</button>
                <span class="soft">
                    { "Finds NaN, infinities, zero weights and scales, failed calibration and outliers." }
                </span>
                <details class="options">
                    <summary>{ "Options" }</summary>
                    <div class="card padded stack tight"><JobOptions /></div>
                </details>
            </form>
            if let Some(error) = &*refusal { <Failure error={error.clone()} /> }
        </>
    }
}
