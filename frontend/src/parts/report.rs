//! A report's tables: the worst tensors, the map, the families and all rows. Rows lead to their tensors' pictures.

use shardlens_shared::report::{Compared, Details, DiffDetails, Report};
use shardlens_shared::view::{SourceTab, ViewState};
use yew::prelude::*;

use super::{DataTable, map};
use crate::hooks::{PtrRc, use_ptr_memo};
use crate::router::use_router;

const WORST_SHOWN: usize = 8;

/// The view of the pictures of `row`. It keeps the filter and order of `here`, for the way back.
fn pictures_of(report: &Report, row: usize, here: &ViewState) -> Option<ViewState> {
    match &report.details {
        Details::Scan(scan) => {
            Some(ViewState { tab: SourceTab::Scan, tensor: scan.weights.tensors[row].name.to_string(), ..here.clone() })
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
            let renamed = if other.name == base.name { String::new() } else { other.name.to_string() };
            Some(ViewState {
                tab: SourceTab::Diff,
                other: other_side.clone(),
                tensor: base.name.to_string(),
                renamed,
                damage: compared.damage.as_deref().cloned(),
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

    let (amount, order) = match report.details {
        Details::Scan(_) => ("standard deviation", "faults first, then the largest values"),
        _ => ("relative error", "faults first, then the largest relative error"),
    };
    let worst_link = link.reform(move |n: usize| worst_rows[n]);
    let family_link = {
        let families = families.clone();
        Callback::from(move |n: usize| Some(router.with(|view| view.filter = families.rows[n][0].text().into_owned())))
    };
    html! {
        <>
            <DataTable title="Worst tensors" note={order} table={worst} link={worst_link} />
            { map::map(by_layer, amount, |row| (table.rows[row][0].text().into_owned(), link.emit(row))) }
            <DataTable title="Families" table={families.clone()} link={family_link} />
            <DataTable title="Tensors" table={table.clone()} link={link.clone()} is_filtered=true />
        </>
    }
}
