//! The layer-by-family heatmap.

use shardlens_shared::family::{Map, Spot};
use shardlens_shared::human;
use shardlens_shared::table::Tone;
use shardlens_shared::view::View;
use yew::prelude::*;

use super::verdict::symbol;
use super::{card, text};
use crate::router::Link;

const MOST_FAMILIES: usize = 80;
const MOST_LAYERS: usize = 200;

/// `amount` names what the depth of colour shows. `describe` gives a row's name and where it leads.
pub fn map(map: &Map, amount: &str, describe: impl Fn(usize) -> (String, Option<View>)) -> Html {
    let layers: Vec<Option<u64>> = map.layers.iter().copied().take(MOST_LAYERS).collect();
    let amounts = map.families.values().flat_map(|spots| spots.values()).map(|spot| spot.amount);
    let largest = amounts.fold(0.0, f64::max);
    let spot = |spot: &Spot| {
        let is_marked = spot.tone >= Tone::Doubtful;
        let depth = ((spot.amount / largest).sqrt() * 4.0).ceil().max(if is_marked {
            2.0
        } else {
            f64::from(spot.tone == Tone::Neutral)
        }) as u8;
        let (class, mark) = (
            classes!("spot", spot.tone.to_string(), format!("depth-{depth}")),
            if is_marked { symbol(spot.tone) } else { "" },
        );
        let (name, to) = describe(spot.row);
        let label = format!("{name}: {amount} {}", human::real(spot.amount));
        match to {
            Some(to) => html! { <Link {to} {class} {label}>{ mark }</Link> },
            None => html! { <span {class} title={label}>{ mark }</span> },
        }
    };
    let row = |(family, spots): (&String, &std::collections::BTreeMap<_, _>)| {
        html! {
            <tr>
                <th scope="row" class="name">{ text(family) }</th>
                { for layers.iter().map(|layer| html! { <td>{ spots.get(layer).map(spot) }</td> }) }
            </tr>
        }
    };
    let heading = |layer: &Option<u64>| html! { <th scope="col">{ layer.map_or("–".to_owned(), human::number) }</th> };
    let is_cut = map.families.len() > MOST_FAMILIES || map.layers.len() > MOST_LAYERS;
    let content = html! {
        <>
            <div class="scroll" tabindex="0" role="group" aria-label="Map by layer and family">
                <table class="map">
                    <thead><tr>
                        <th><span class="hidden">{ "family" }</span></th>
                        { for layers.iter().map(heading) }
                    </tr></thead>
                    <tbody>{ for map.families.iter().take(MOST_FAMILIES).map(row) }</tbody>
                </table>
            </div>
            <p class="body soft">
                if largest > 0.0 { { format!("Stronger colour is a larger {amount}, up to {}. ", human::real(largest)) } }
                { "✕ is a fault, and ! a doubt. A cell shows the worst of its tensors." }
                if is_cut { { " The map is cut short; the table has all." } }
            </p>
        </>
    };
    card("By layer and family", content)
}
