//! The numbers beside a heatmap.

use shardlens_shared::human;
use shardlens_shared::values::Preview;
use yew::prelude::*;

/// Bars for `counts`, which run from one of `ends` to the other.
pub fn bars(counts: &[u64], ends: [f64; 2]) -> Html {
    let tallest = counts.iter().copied().max().unwrap_or(0).max(1) as f64;
    let bar = |(n, &count): (usize, &u64)| {
        // Even one value shows.
        let height = if count == 0 { 0.0 } else { (count as f64 / tallest * 100.0).max(1.0) };
        html! {
            <rect x={format!("{n}.1")} y={(100.0 - height).to_string()} width="0.8" height={height.to_string()}>
                <title>{ human::count(count, "value") }</title>
            </rect>
        }
    };
    let [low, high] = ends.map(human::real);
    html! {
        <div class="body">
            <svg class="chart" viewBox={format!("0 0 {} 100", counts.len())} preserveAspectRatio="none"
                role="img" aria-label={format!("Counts from {low} to {high}")}>
                { for counts.iter().enumerate().map(bar) }
            </svg>
            <div class="ends"><span>{ low }</span><span>{ high }</span></div>
        </div>
    }
}

pub fn codes(preview: &Preview) -> Html {
    let (counts, ends) = preview.code_chart();
    bars(&counts, ends)
}

pub fn statistics(preview: &Preview) -> Html {
    let rows = preview
        .table()
        .rows
        .into_iter()
        .map(|row| html! { <><dt>{ row[0].text().into_owned() }</dt><dd>{ row[1].text().into_owned() }</dd></> });
    html! {
        <>
            if let Some(part) = preview.part() {
                <p class="doubtful problem">{ format!("These statistics cover only {part}.") }</p>
            }
            <dl class="facts pairs">{ for rows }</dl>
        </>
    }
}
