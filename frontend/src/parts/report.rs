//! Any report: its verdict, its map and its tables.

use shardlens_shared::check::{Compared, DiffReport, Report};
use shardlens_shared::view::{Tab, View};
use yew::prelude::*;

use super::{ReportTables, Verdict};
use crate::hooks::{PtrRc, use_ptr_memo};
use crate::router::use_router;

#[derive(PartialEq, Properties)]
pub struct ReportProps {
    pub report: PtrRc<Report>,
    /// It came from someone else, so it is only their word.
    #[prop_or_default]
    pub is_claim: bool,
    /// Whether the page shows the result of each file in a table of its own.
    #[prop_or_default]
    pub is_brief: bool,
}

/// The name in `row`, and the view of its pictures. `here` is kept if it is of the same source.
fn describe(report: &Report, row: usize, here: &View) -> (String, Option<View>) {
    let start = |source: &str| match here.source.is_empty() {
        true => View { job: here.job.clone(), ..View::of_source(source) },
        false => here.clone(),
    };
    let of_diff = |report: &DiffReport, Compared { base, other, .. }: &Compared| match (base, other) {
        (Some(base), Some(other)) => {
            let renamed = if other.name == base.name { String::new() } else { other.name.clone() };
            Some(View {
                tab: Tab::Diff,
                other: report.other.clone(),
                tensor: base.name.clone(),
                renamed,
                ..start(&report.base)
            })
        }
        (Some(only), None) => Some(View { tensor: only.name.clone(), ..View::of_source(&report.base) }),
        (None, only) => only.as_ref().map(|only| View { tensor: only.name.clone(), ..View::of_source(&report.other) }),
    };
    match report {
        Report::Verify(report) => (report.files[row].name.clone(), None),
        Report::Scan(report) => {
            let tensor = report.tensors[row].name.clone();
            (tensor.clone(), Some(View { tab: Tab::Scan, tensor, ..start(&report.source) }))
        }
        Report::Diff(report) | Report::CheckMerge(report) => {
            (report.tensors[row].name.clone(), of_diff(report, &report.tensors[row]))
        }
    }
}

#[component]
pub fn ReportView(ReportProps { report, is_claim, is_brief }: &ReportProps) -> Html {
    let here = use_router().view;
    let current = use_ptr_memo(report.clone(), |report| shardlens_shared::report::Report::from((**report).clone()));
    let claim = if *is_claim { " This is the sender's claim: this page has checked nothing." } else { "" };
    let basis = report.provenance() + claim;
    let link = {
        let (report, here) = (report.clone(), here.clone());
        Callback::from(move |row| describe(&report, row, &here).1)
    };
    html! {
        <>
            <Verdict findings={report.findings().to_vec()} summary={report.summary()} {basis} />
            <ReportTables report={current} {link} is_brief={*is_brief} />
        </>
    }
}
