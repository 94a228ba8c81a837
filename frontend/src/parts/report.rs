//! A report's tables: the worst tensors, the map, the families and all rows. Rows lead to their tensors' pictures.

use shardlens_shared::preview::PairSide;
use shardlens_shared::report::{Compared, DiffDetails, Report, Rows};
use shardlens_shared::view::{SourceTab, ViewState};
use yew::prelude::*;

use super::{DataTable, map};
use crate::hooks::{PtrRc, use_ptr_memo};
use crate::router::use_router;

const WORST_SHOWN: usize = 8;

/// The view of the pictures of `row`. It keeps the filter and order of `here`, for the way back.
fn pictures_of(report: &Report, row: usize, here: &ViewState) -> Option<ViewState> {
    match report.details.rows() {
        // A weight that could not be measured cannot be drawn either.
        Rows::Scanned(scan) => Some(&scan.tensors[row]).filter(|tensor| tensor.nan.is_some()).map(|tensor| ViewState {
            tab: SourceTab::Scan,
            tensor: tensor.name.to_string(),
            ..here.clone().without_tensor()
        }),
        Rows::Compared(diff) => pictures_of_pair(diff, &diff.tensors[row], here),
        Rows::Files(_) | Rows::Digests(_) => None,
    }
}

/// The same for the row of the tensor `name`.
pub fn pictures_of_tensor(report: &Report, name: &str, here: &ViewState) -> Option<ViewState> {
    let row = match report.details.rows() {
        Rows::Scanned(scan) => scan.tensors.iter().position(|tensor| tensor.name == name),
        Rows::Compared(diff) => diff.tensors.iter().position(|tensor| tensor.name == name),
        Rows::Files(_) | Rows::Digests(_) => None,
    };
    pictures_of(report, row?, here)
}

fn pictures_of_pair(diff: &DiffDetails, compared: &Compared, here: &ViewState) -> Option<ViewState> {
    let other = if here.other.is_empty() { &diff.other } else { &here.other };
    let (named, renamed, lone_side) = match (&compared.base, &compared.other) {
        (Some(base), Some(other)) => (base, Some(&other.name).filter(|name| **name != base.name), None),
        (Some(removed), None) => (removed, None, Some(PairSide::Base)),
        (None, added) => (added.as_ref()?, None, Some(PairSide::Other)),
    };
    Some(ViewState {
        tab: SourceTab::Diff,
        other: other.clone(),
        tensor: named.name.to_string(),
        renamed: renamed.map(ToString::to_string).unwrap_or_default(),
        lone_side,
        damage: compared.damage.as_deref().cloned(),
        ..here.clone().without_tensor()
    })
}

#[derive(PartialEq, Properties)]
pub struct ReportProps {
    pub report: PtrRc<Report>,
}

#[component]
pub fn ReportView(ReportProps { report }: &ReportProps) -> Html {
    let router = use_router();
    let link = {
        let (report, here) = (report.clone(), router.view.clone());
        Callback::from(move |row| pictures_of(&report, row, &here))
    };
    let table = use_ptr_memo(report.clone(), |report| report.table());
    let families =
        use_ptr_memo(report.clone(), |report| report.families().map(|(table, map)| (PtrRc::new(table), map)));
    let worst_rows = use_ptr_memo(report.clone(), |report| report.worst_rows(WORST_SHOWN));
    let worst = use_ptr_memo((table.clone(), worst_rows.clone()), |(table, rows)| table.select(rows));
    let Some((families, by_layer)) = &*families else {
        return html! { <DataTable title="Results" {table} link={link.clone()} is_filtered=true /> };
    };

    let (amount, order) = match report.details.rows() {
        Rows::Scanned(_) => ("standard deviation", "faults first, then the largest values"),
        _ => ("relative error", "faults first, then the largest relative error"),
    };
    let is_plain_diff = report.details.comparison().is_some_and(|diff| !diff.is_judged());
    let title = if is_plain_diff { "Largest changes" } else { "Worst tensors" };
    let worst_link = link.reform(move |n: usize| worst_rows[n]);
    let family_link = {
        let families = families.clone();
        Callback::from(move |n: usize| Some(router.with(|view| view.filter = families.rows[n][0].text().into_owned())))
    };
    html! {
        <>
            { map::map("By layer and family", by_layer, amount, |row| (table.rows[row][0].text().into_owned(), link.emit(row))) }
            <DataTable {title} note={order} table={worst} link={worst_link} />
            <DataTable title="Families" table={families.clone()} link={family_link} />
            <DataTable title="Tensors" table={table.clone()} link={link.clone()} is_filtered=true />
        </>
    }
}
