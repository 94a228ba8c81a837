//! A report's tables, whose rows lead to their tensors' pictures.

use shardlens_shared::report::{Compared, Details, DiffDetails, Report};
use shardlens_shared::view::{SourceTab, ViewState};
use yew::prelude::*;

use super::ReportTables;
use crate::hooks::PtrRc;
use crate::router::use_router;

/// The view of the pictures of `row`. It keeps the filter and order of `here`, for the way back.
fn pictures_of(report: &Report, row: usize, here: &ViewState) -> Option<ViewState> {
    match &report.details {
        Details::Scan(scan) => {
            Some(ViewState { tab: SourceTab::Scan, tensor: scan.tensors[row].name.clone(), ..here.clone() })
        }
        details => details.comparison().and_then(|diff| pictures_of_pair(diff, &diff.tensors[row], here)),
    }
}

fn pictures_of_pair(diff: &DiffDetails, compared: &Compared, here: &ViewState) -> Option<ViewState> {
    // The reader of a link may have no way to either side, and stays with what the link holds.
    let alone = |source: &str, tensor: &str| {
        (!here.source.is_empty()).then(|| ViewState { tensor: tensor.to_owned(), ..ViewState::of_source(source) })
    };
    let other_side = if here.other.is_empty() { &diff.other } else { &here.other };
    match (&compared.base, &compared.other) {
        (Some(base), Some(other)) => {
            let renamed = if other.name == base.name { String::new() } else { other.name.clone() };
            Some(ViewState {
                tab: SourceTab::Diff,
                other: other_side.clone(),
                tensor: base.name.clone(),
                renamed,
                ..here.clone()
            })
        }
        (Some(removed), None) => alone(&diff.base, &removed.name),
        (None, added) => alone(other_side, &added.as_ref()?.name),
    }
}

#[derive(PartialEq, Properties)]
pub struct ReportProps {
    pub report: PtrRc<Report>,
}

#[component]
pub fn ReportView(ReportProps { report }: &ReportProps) -> Html {
    let link = {
        let (report, here) = (report.clone(), use_router().view);
        Callback::from(move |row| pictures_of(&report, row, &here))
    };
    html! { <ReportTables report={report.clone()} {link} is_brief=false /> }
}
