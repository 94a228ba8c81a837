//! What a report says of each tensor or file: the worst first, then the map, the families and all rows.

use shardlens_shared::report::{Details, Report};
use shardlens_shared::table::Table;
use shardlens_shared::view::ViewState;
use yew::prelude::*;

use super::{DataTable, map};
use crate::hooks::{PtrRc, use_ptr_memo};
use crate::router::use_router;

const WORST_SHOWN: usize = 8;

#[derive(PartialEq, Properties)]
pub struct ReportTablesProps {
    pub report: PtrRc<Report>,
    /// Where a row of the report's table leads.
    pub link: Callback<usize, Option<ViewState>>,
    /// Whether the page shows the result of each file in a table of its own.
    #[prop_or_default]
    pub is_brief: bool,
}

#[component]
pub fn ReportTables(ReportTablesProps { report, link, is_brief }: &ReportTablesProps) -> Html {
    let router = use_router();
    let table = use_ptr_memo(report.clone(), |report| report.table());
    let families =
        use_ptr_memo(report.clone(), |report| report.families().map(|(table, map)| (PtrRc::new(table), map)));
    let worst_rows = use_ptr_memo(report.clone(), |report| report.worst_rows(WORST_SHOWN));
    let worst = use_ptr_memo((table.clone(), worst_rows.clone()), |(table, rows)| table.select(rows));
    let Some((families, by_layer)) = &*families else {
        return html! { if !is_brief { <DataTable title="Results" {table} link={link.clone()} is_filtered=true /> } };
    };

    let (amount, order) = match report.details {
        Details::Scan(_) => ("standard deviation", "faults first, then the largest values"),
        _ => ("relative error", "faults first, then the largest relative error"),
    };
    let worst_link = link.reform(move |n: usize| worst_rows[n]);
    let family_link = {
        let families: PtrRc<Table> = families.clone();
        Callback::from(move |n: usize| Some(router.with(|view| view.filter = families.rows[n][0].text().into_owned())))
    };
    html! {
        <>
            <DataTable title="Worst tensors" note={order} table={worst} link={worst_link} />
            { map::map(by_layer, amount, |row| (table.rows[row][0].text().into_owned(), link.emit(row))) }
            <DataTable title="Families" table={families.clone()} link={family_link} />
            if !is_brief { <DataTable title="Tensors" table={table.clone()} link={link.clone()} is_filtered=true /> }
        </>
    }
}
