//! The Scan form.

use shardlens_shared::api::{Kind, ScanRequest, Task};
use yew::prelude::*;

use crate::env::use_env;
use crate::parts::{JobOptions, StartForm, action, job_request, options};
use crate::store::{Results, use_store};

#[derive(PartialEq, Properties)]
pub struct ScanProps {
    pub results: Results,
}

#[component]
pub fn Scan(ScanProps { results }: &ScanProps) -> Html {
    let (env, _) = (use_env(), use_store());
    let Some(open) = results.open.as_ref().filter(|_| results.can_read) else { return Html::default() };
    let task = Task::Scan(ScanRequest { source: open.pinned(), placement: open.placement.clone() });
    let has_server = env.session().is_some();
    let run = results.entry.run(Kind::Scan);
    let is_running = run.is_running();
    let action = action(async move |fields| job_request(task, &fields).map(|job| run.start(&env, job)));
    html! {
        <StartForm label="Scan all weights" {action} {is_running}>
            <span class="soft">{ "Finds NaN, infinities, zero weights and scales, failed calibration and outliers." }</span>
            if has_server { { options(false, html! { <JobOptions /> }) } }
        </StartForm>
    }
}
