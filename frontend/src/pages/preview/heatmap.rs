//! A picture on a canvas, with its legend and what is under the pointer.

use shardlens_shared::human;
use shardlens_shared::values::paint::{self, Colour, Palette};
use shardlens_shared::values::{Move, Picture, Preview};
use wasm_bindgen::{Clamped, JsCast};
use web_sys::{CanvasRenderingContext2d, HtmlCanvasElement, ImageData};
use yew::prelude::*;

use super::gestures::{Gestures, HINT, use_gestures};
use crate::hooks::{PtrRc, use_ptr_memo};

const RAMP: usize = 64;

#[derive(Clone, PartialEq)]
pub enum Layer {
    Values(Callback<Move>),
    /// It follows the values, and does not move by itself.
    Scales,
}

impl Layer {
    fn of<'a>(&self, preview: &'a Preview) -> &'a Picture {
        preview.scale_map.as_ref().filter(|_| *self == Self::Scales).unwrap_or(&preview.picture)
    }
}

#[derive(PartialEq, Properties)]
pub struct HeatmapProps {
    pub preview: PtrRc<Preview>,
    pub layer: Layer,
}

fn css([red, green, blue]: Colour) -> String {
    format!("rgb({red} {green} {blue})")
}

fn draw(canvas: &HtmlCanvasElement, picture: &Picture, palette: Palette) -> Option<()> {
    let pixels: Vec<u8> = picture
        .values
        .iter()
        .map(|&value| palette.colour(value))
        .flat_map(|[red, green, blue]| [red, green, blue, 255])
        .collect();
    let image = ImageData::new_with_u8_clamped_array(Clamped(&pixels), picture.width as u32).ok()?;
    canvas.set_width(image.width());
    canvas.set_height(image.height());
    canvas.get_context("2d").ok()??.unchecked_into::<CanvasRenderingContext2d>().put_image_data(&image, 0.0, 0.0).ok()
}

fn legend(palette: Palette) -> Html {
    let step =
        |(n, colour): (usize, Colour)| html! { <rect x={n.to_string()} width="1.5" height="1" fill={css(colour)} /> };
    let key = |(colour, name): (Colour, &str)| {
        html! {
            <span>
                <svg class="key" aria-hidden="true"><rect width="10" height="10" fill={css(colour)} /></svg>
                { name }
            </span>
        }
    };
    html! {
        <div class="legend row">
            { human::real((-palette.limit).into()) }
            <svg class="ramp" viewBox={format!("0 0 {RAMP} 1")} preserveAspectRatio="none" aria-hidden="true">
                { for palette.ramp(RAMP).enumerate().map(step) }
            </svg>
            <span>{ human::real(palette.limit.into()) }</span>
            { for paint::KEYS.map(key) }
        </div>
    }
}

/// Rings the values that are too rare to see.
fn marks(picture: &Picture, palette: Palette) -> Html {
    let share = |pixel: usize, count: usize| format!("{}%", (pixel as f64 + 0.5) / count as f64 * 100.0);
    let mark = |([row, column], colour): ([usize; 2], Colour)| {
        html! {
            <circle cx={share(column, picture.width)} cy={share(row, picture.height())} r="8" stroke={css(colour)} />
        }
    };
    html! { <svg aria-hidden="true">{ for palette.marks(picture).into_iter().map(mark) }</svg> }
}

#[component]
pub fn Heatmap(HeatmapProps { preview, layer }: &HeatmapProps) -> Html {
    let (canvas, picture) = (use_node_ref(), layer.of(preview));
    let palette = *use_ptr_memo(preview.clone(), |_| Palette::of(picture));
    let marks = use_ptr_memo(preview.clone(), |_| marks(picture, palette));
    use_effect_with((preview.clone(), canvas.clone()), {
        let layer = layer.clone();
        move |(preview, canvas)| _ = canvas.cast().and_then(|canvas| draw(&canvas, layer.of(preview), palette))
    });
    let on_move = if let Layer::Values(on_move) = layer { on_move.clone() } else { Callback::noop() };
    let Gestures { hovered, onpointermove, onpointerdown, onpointerup, onwheel, onkeydown } =
        use_gestures(&canvas, on_move);
    let (label, class, tabindex, readout) = match layer {
        Layer::Values(_) => (
            "Heatmap of the values",
            classes!("heatmap", "movable", (picture.height() == 1).then_some("low")),
            Some("0"),
            Some(hovered.map_or(HINT.to_owned(), |point| preview.value_at(point))),
        ),
        Layer::Scales => (
            "Heatmap of the scales",
            classes!("heatmap", "low"),
            None,
            hovered.and_then(|point| preview.scale_at(point)),
        ),
    };
    html! {
        <>
            <div {class} role="img" aria-label={label} {tabindex}
                {onpointermove} {onpointerdown} {onpointerup} {onwheel} {onkeydown}>
                <canvas ref={canvas} />
                { (*marks).clone() }
            </div>
            { legend(palette) }
            <p class="readout name" role="status">{ readout.unwrap_or_default() }</p>
        </>
    }
}
