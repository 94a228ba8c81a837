//! A training run: its loss, its checkpoints, and its weights from step to step.

use shardlens_shared::human;
use shardlens_shared::report::{Outcome, Report, Run, RunCheckpoint, RunLines, RunMeasure};
use shardlens_shared::view::{SourceTab, ViewState};
use yew::prelude::*;

use super::{DataTable, card, map};
use crate::hooks::{PtrRc, use_ptr_memo};
use crate::router::use_router;

const MAPS: [(&str, RunMeasure, RunLines); 4] = [
    ("Size by step and family", RunMeasure::Size, RunLines::Families),
    ("Movement by step and family", RunMeasure::Movement, RunLines::Families),
    ("Size by step and layer", RunMeasure::Size, RunLines::Layers),
    ("Movement by step and layer", RunMeasure::Movement, RunLines::Layers),
];

#[derive(PartialEq, Properties)]
pub struct RunProps {
    pub report: PtrRc<Report>,
}

#[component]
pub fn RunView(RunProps { report }: &RunProps) -> Html {
    let router = use_router();
    let table = use_ptr_memo(report.clone(), |report| report.folded_table());
    let maps = use_ptr_memo(report.clone(), |report| {
        report.details.run().map(|(run, tensors)| MAPS.map(|(_, measure, lines)| run.map(tensors, measure, lines)))
    });
    let (Some((run, tensors)), Some(maps)) = (report.details.run(), &*maps) else { return Html::default() };

    let describe = |row: usize| {
        let name = tensors[row].name.to_string();
        (name.clone(), tensors[row].nan.map(|_| ViewState { tensor: name, ..(*router.view).clone().without_tensor() }))
    };
    let map_card = |((title, measure, _), own)| {
        let amount = if measure == RunMeasure::Size { "standard deviation" } else { "sampled relative change" };
        map::map(title, own, amount, describe)
    };
    let link = {
        let (table, here) = (table.clone(), router.first_page());
        let filter = move |row: usize| format!("{}/", table.rows[row][0].text());
        Callback::from(move |row| Some(ViewState { tab: SourceTab::Scan, filter: filter(row), ..here.clone() }))
    };
    html! {
        <>
            { loss_chart(run).unwrap_or_default() }
            <DataTable title="Checkpoints" {table} {link} />
            <div class="columns">{ for MAPS.into_iter().zip(maps).map(map_card) }</div>
        </>
    }
}

/// On a scale of logarithms, so that one spike does not flatten the rest. `None` if no loss was logged.
fn loss_chart(run: &Run) -> Option<Html> {
    let finite = || run.losses.iter().filter_map(|&(step, loss)| Some((step, loss.filter(|&loss| loss > 0.0)?)));
    let least = finite().map(|(_, loss)| loss).reduce(f64::min)?;
    let most = finite().map(|(_, loss)| loss).reduce(f64::max)?;
    let last_step = run.checkpoints.last()?.step.max(run.losses.last()?.0).max(1);
    let x = |step: u64| step as f64 / last_step as f64 * 99.5;
    let y = |loss: f64| 97.0 - 94.0 * (loss / least).ln() / (most / least).ln().max(f64::EPSILON);

    let points: Vec<String> = finite().map(|(step, loss)| format!("{:.2},{:.2}", x(step), y(loss))).collect();
    let mark = |checkpoint: &RunCheckpoint| {
        let (at, outcome) = (x(checkpoint.step).to_string(), Outcome::from(checkpoint.status));
        html! {
            <line class={outcome.tone().to_string()} x1={at.clone()} x2={at} y1="0" y2="100">
                <title>{ format!("{}: {outcome}", checkpoint.name) }</title>
            </line>
        }
    };
    let mut caption = format!("From {} to {}, on a log scale.", human::real(least), human::real(most));
    if let Some((step, _)) = run.losses.iter().find(|(_, loss)| loss.is_none()) {
        caption += &format!(" At step {} it is not finite.", human::number(*step));
    }
    let content = html! {
        <div class="body">
            <svg class="chart loss" viewBox="0 0 100 100" preserveAspectRatio="none" role="img" aria-label="Loss by step">
                { for run.checkpoints.iter().map(mark) }
                <polyline points={points.join(" ")} />
            </svg>
            <div class="ends"><span>{ "step 0" }</span><span>{ format!("step {}", human::number(last_step)) }</span></div>
            <p class="soft">{ caption }{ " Upright lines are checkpoints." }</p>
        </div>
    };
    Some(card("Loss", content))
}
