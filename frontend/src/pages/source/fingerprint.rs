//! The fingerprints and tensor digests of a receipt, or of a job that computes them.

use shardlens_shared::api::{FingerprintRequest, Kind, Task};
use yew::prelude::*;

use crate::env::use_env;
use crate::hooks::{PtrRc, use_ptr_memo};
use crate::parts::{Copy, DataTable, JobOptions, StartForm, action, card, job_request, options, text};
use crate::store::{Results, use_store};

#[derive(PartialEq, Properties)]
pub struct FingerprintProps {
    pub results: Results,
    /// Whether to leave out the tensors, as an overview does.
    #[prop_or_default]
    pub is_brief: bool,
}

#[component]
pub fn Fingerprints(FingerprintProps { results, is_brief }: &FingerprintProps) -> Html {
    let shown = use_ptr_memo(results.bundle.clone(), |bundle| {
        bundle.receipt().map(|receipt| (PtrRc::new(receipt.tensor_table()), receipt.models))
    });
    let Some((tensors, models)) = &*shown else { return Html::default() };
    let rows = models.iter().map(|model| {
        html! {
            <div>
                <p class="name">{ text(&model.name) }</p>
                if let Some(value) = model.fingerprint.clone() { <Copy {value} /> } else { <p class="soft">{ "It has none." }</p> }
            </div>
        }
    });
    let content = html! {
        <div class="body stack tight">
            { for rows }
            <p class="soft">{ "Equal for the same tensors in any sharding, order and container." }</p>
        </div>
    };
    html! {
        <>
            { card(if models.len() == 1 { "Fingerprint" } else { "Fingerprints" }, content) }
            if !is_brief { <DataTable title="Digests of tensors" table={tensors.clone()} is_filtered=true /> }
        </>
    }
}

/// A receipt has its digests already, and Verify holds its files against them.
#[component]
pub fn FingerprintForm(FingerprintProps { results, .. }: &FingerprintProps) -> Html {
    let (env, _) = (use_env(), use_store());
    let open = results.open.as_ref().filter(|open| results.can_read && !open.is_receipt);
    let Some(open) = open else { return Html::default() };
    let request = FingerprintRequest::new(open.pinned(), open.placement.clone());
    let mut task = Task::Fingerprint(request.clone());
    let (backend, entry) = (env.backend_for(task.places()), results.entry.clone());
    let (has_server, is_running) = (backend.is_some(), entry.run(Kind::Fingerprint).is_running());
    let action = action(async move |fields| {
        match backend {
            Some(backend) => entry.run(Kind::Fingerprint).start_on_server(backend, job_request(task, &fields)?),
            None => entry.fingerprint_in_browser(env.browser.clone(), request),
        }
        Ok(())
    });
    html! {
        <StartForm label="Hash all tensors" {action} {is_running}>
            <span class="soft">{ "Gives one digest of the model that survives re-sharding. It reads every byte." }</span>
            if has_server { { options(false, html! { <JobOptions /> }) } }
        </StartForm>
    }
}
