//! The fingerprints and tensor digests of a receipt, or of a job that computes them.

use std::collections::HashSet;

use shardlens_shared::api::{FingerprintRequest, Kind, Task};
use shardlens_shared::human;
use shardlens_shared::table::{Cell, Column, Table, Tone};
use shardlens_shared::view::SourceTab;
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

/// `tensors`, with a column that marks those among them that are `damaged`.
fn marking(mut tensors: Table, damaged: &HashSet<&str>) -> Table {
    if !damaged.is_empty() {
        tensors.columns.insert(1, Column { title: "in the files".to_owned(), is_numeric: false });
        for row in &mut tensors.rows {
            let mark = damaged.contains(&*row[0].text()).then(|| Cell::Verdict(Tone::Bad, "damaged".to_owned()));
            row.insert(1, mark.into());
        }
    }
    tensors
}

#[component]
pub fn Fingerprints(FingerprintProps { results, is_brief }: &FingerprintProps) -> Html {
    let shown = use_ptr_memo(results.bundle.clone(), |bundle| {
        let receipt = bundle.receipt()?;
        let verifications = bundle.reports().filter_map(|report| report.details.verification());
        let damaged: HashSet<&str> = verifications.flat_map(|it| &it.damaged_tensors).map(String::as_str).collect();
        Some((PtrRc::new(marking(receipt.tensor_table(), &damaged)), receipt.models, damaged.len()))
    });
    let Some((tensors, models, damaged)) = &*shown else { return Html::default() };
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
            if *damaged > 0 {
                <p class="bad problem">{ format!("The files no longer have it. Damaged or lost: {}.", human::count(*damaged, "tensor")) }</p>
            }
            <p class="soft">
                if results.report_on(SourceTab::Fingerprint).is_none() { { "This is the receipt's claim. " } }
                { "It is equal for the same tensors in any sharding, order and container." }
            </p>
        </div>
    };
    html! {
        <>
            { card(if models.len() == 1 { "Fingerprint" } else { "Fingerprints" }, content) }
            if !is_brief { <DataTable title="Digests of tensors" table={tensors.clone()} is_filtered=true /> }
        </>
    }
}

/// A receipt has its digests already, and a check holds its files against them.
#[component]
pub fn FingerprintForm(FingerprintProps { results, .. }: &FingerprintProps) -> Html {
    let (env, _) = (use_env(), use_store());
    let open = results.open.as_ref().filter(|open| results.can_read && !open.is_receipt);
    let Some(open) = open else { return Html::default() };
    let task = Task::Fingerprint(FingerprintRequest::new(open.pinned(), open.placement.clone()));
    let run = results.entry.run(Kind::Fingerprint);
    let (has_server, is_running) = (env.session().is_some(), run.is_running());
    let action = action(async move |fields| job_request(task, &fields).map(|job| run.start(&env, job)));
    html! {
        <StartForm label="Hash all tensors" {action} {is_running}>
            <span class="soft">{ "Gives one digest of the model that survives re-sharding. It reads every byte." }</span>
            if has_server { { options(false, html! { <JobOptions /> }) } }
        </StartForm>
    }
}
