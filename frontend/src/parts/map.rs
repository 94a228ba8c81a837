//! The layer-by-family heatmap.

use std::collections::BTreeMap;

use shardlens_shared::human;
use shardlens_shared::report::{Map, Spot};
use shardlens_shared::table::{RankScale, Tone};
use shardlens_shared::view::ViewState;
use yew::prelude::*;

use super::verdict::symbol;
use super::{card, text};
use crate::router::Link;

const MOST_FAMILIES: usize = 80;
const MOST_LAYERS: usize = 200;

/// `amount` names what the colour shows. `describe` gives a row's name and where it leads.
pub fn map(title: &str, map: &Map, amount: &str, describe: impl Fn(usize) -> (String, Option<ViewState>)) -> Html {
    let layers: Vec<Option<u64>> = map.columns.iter().copied().take(MOST_LAYERS).collect();
    let spots = || map.lines.values().flat_map(BTreeMap::values);
    let scale = RankScale::new(spots().map(|spot| spot.amount));
    let spot = |spot: &Spot| {
        let mark = if spot.tone >= Tone::Doubtful { symbol(spot.tone) } else { "" };
        let class = classes!("spot", spot.tone.to_string(), format!("depth-{}", scale.step(spot.amount)));
        let (name, to) = describe(spot.row);
        let label = if spot.amount > 0.0 { format!("{name}: {amount} {}", human::real(spot.amount)) } else { name };
        match to {
            Some(to) => html! { <Link {to} {class} {label}>{ mark }</Link> },
            None => html! { <span {class} title={label}>{ mark }</span> },
        }
    };
    let row = |(family, spots): (&String, &BTreeMap<_, _>)| {
        html! {
            <tr>
                <th scope="row" class="name">{ text(family) }</th>
                { for layers.iter().map(|layer| html! { <td>{ spots.get(layer).map(spot) }</td> }) }
            </tr>
        }
    };
    let heading = |layer: &Option<u64>| html! { <th scope="col">{ layer.map_or("–".to_owned(), human::number) }</th> };
    let is_cut = map.lines.len() > MOST_FAMILIES || map.columns.len() > MOST_LAYERS;
    let content = html! {
        <>
            <div class="scroll" tabindex="0" role="group" aria-label={format!("Map: {title}")}>
                <table class="map">
                    <thead><tr>
                        <th><span class="hidden">{ "family" }</span></th>
                        { for layers.iter().map(heading) }
                    </tr></thead>
                    <tbody>{ for map.lines.iter().take(MOST_FAMILIES).map(row) }</tbody>
                </table>
            </div>
            <div class="body stack tight">
                { legend(&scale, amount) }
                <p class="soft">
                    { "A cell shows the worst of its tensors. " }
                    if spots().any(|spot| spot.tone >= Tone::Doubtful) { { "✕ is a fault, and ! a doubt. " } }
                    if is_cut { { "The map is cut short; the table has all." } }
                </p>
            </div>
        </>
    };
    card(title, content)
}

/// Nothing, if nothing was measured.
fn legend(scale: &RankScale, amount: &str) -> Html {
    let key = |(step, largest): (usize, f64)| {
        html! { <li><span class={format!("spot depth-{step}")} />{ human::real(largest) }</li> }
    };
    let steps = scale.largest_of_each_step();
    html! {
        if !steps.is_empty() {
            <ul class="steps"><li>{ amount }{ " up to" }</li>{ for steps.into_iter().map(key) }</ul>
        }
    }
}
