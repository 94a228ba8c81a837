//! A picture on a canvas, with its legend and what is under the pointer.

use shardlens_shared::human;
use shardlens_shared::quant::Window;
use shardlens_shared::values::paint::{self, Colour, Palette};
use shardlens_shared::values::{Move, Picture, Preview, Tick};
use wasm_bindgen::{Clamped, JsCast};
use web_sys::{CanvasRenderingContext2d, HtmlCanvasElement, ImageData};
use yew::prelude::*;

use super::gestures::{Gestures, HINT, use_gestures};
use crate::hooks::{PtrRc, use_ptr_memo};

const RAMP: usize = 64;

/// Up to this many rows and columns have their numbers written into the picture.
const MOST_NUMBERED: usize = 16;

#[derive(Clone, PartialEq)]
pub enum Layer {
    /// A picture that came with a link cannot move.
    Values(Option<Callback<Move>>),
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
    /// The part to draw a frame around.
    #[prop_or_default]
    pub damage: Option<Window>,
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

/// The middle of one of `count` pixels, as a share of the picture.
fn share(pixel: usize, count: usize) -> String {
    format!("{}%", (pixel as f64 + 0.5) / count as f64 * 100.0)
}

/// Column numbers above the picture, and row numbers to its left.
fn axes(preview: &Preview) -> Html {
    let [rows, columns] = preview.ticks();
    let place = |tick: &Tick| format!("{}%", tick.place * 100.0);
    let column = |tick: &Tick| {
        html! { <svg x={place(tick)}><text y="11">{ tick.index }</text><line y1="15" y2="20" /></svg> }
    };
    let row = |tick: &Tick| {
        html! { <svg y={place(tick)}><text x="100%" dx="-8" y="4">{ tick.index }</text><line x1="92%" x2="100%" /></svg> }
    };
    html! {
        <>
            <svg class="axis across" aria-hidden="true">{ for columns.iter().map(column) }</svg>
            <svg class="axis down" aria-hidden="true">{ for rows.iter().map(row) }</svg>
        </>
    }
}

/// Each value on its own pixel, once those are large. A table below the picture has them too.
fn numbers(preview: &Preview, palette: Palette) -> Html {
    let (width, height) = (preview.picture.width, preview.picture.height());
    let Some(values) = preview.exact_values().filter(|_| width.max(height) <= MOST_NUMBERED) else {
        return Html::default();
    };
    let number = |(n, &value): (usize, &f32)| {
        let [red, green, blue] = palette.colour(value).map(u32::from);
        let is_dark = 3 * red + 6 * green + blue < 1250;
        html! {
            <text x={share(n % width, width)} y={share(n / width, height)} fill={if is_dark { "#fff" } else { "#000" }}>
                { human::real(value.into()) }
            </text>
        }
    };
    let class = classes!("numbers", (width > MOST_NUMBERED / 2).then_some("many"));
    html! { <svg {class} aria-hidden="true">{ for values.iter().enumerate().map(number) }</svg> }
}

/// Rings the values that are too rare to see.
fn marks(picture: &Picture, palette: Palette) -> Html {
    if picture.values.len() <= MOST_NUMBERED * MOST_NUMBERED {
        return Html::default();
    }
    let mark = |([row, column], colour): ([usize; 2], Colour)| {
        html! {
            <circle cx={share(column, picture.width)} cy={share(row, picture.height())} r="8" stroke={css(colour)} />
        }
    };
    html! { <svg aria-hidden="true">{ for palette.marks(picture).into_iter().map(mark) }</svg> }
}

/// An outline stays visible even around one value among millions.
fn frame(preview: &Preview, damage: &Window) -> Html {
    let Some([rows, columns]) = preview.place_of(damage) else { return Html::default() };
    let [x, y, width, height] = [columns.start, rows.start, columns.end - columns.start, rows.end - rows.start]
        .map(|share| format!("{}%", share * 100.0));
    html! { <svg aria-hidden="true"><rect class="damage" {x} {y} {width} {height} /></svg> }
}

#[component]
pub fn Heatmap(HeatmapProps { preview, layer, damage }: &HeatmapProps) -> Html {
    let (canvas, picture) = (use_node_ref(), layer.of(preview));
    let palette = *use_ptr_memo(preview.clone(), |_| Palette::of(picture));
    let marks = use_ptr_memo(preview.clone(), |_| marks(picture, palette));
    use_effect_with((preview.clone(), canvas.clone()), {
        let layer = layer.clone();
        move |(preview, canvas)| _ = canvas.cast().and_then(|canvas| draw(&canvas, layer.of(preview), palette))
    });
    let on_move = if let Layer::Values(on_move) = layer { on_move.clone() } else { None };
    let is_movable = on_move.is_some();
    let Gestures { hovered, onpointermove, onpointerdown, onpointerup, onwheel, onkeydown } =
        use_gestures(&canvas, on_move.unwrap_or_default());
    let numbers = use_ptr_memo(preview.clone(), |_| numbers(preview, palette));

    let has_values = *layer != Layer::Scales;
    let readout = match hovered {
        Some(point) if has_values => preview.value_at(point),
        Some(point) => preview.scale_at(point).unwrap_or_default(),
        None if is_movable => HINT.to_owned(),
        None => String::new(),
    };
    let label = if has_values { "Heatmap of the values" } else { "Heatmap of the scales" };
    let class =
        classes!("heatmap", is_movable.then_some("movable"), (!has_values || picture.height() == 1).then_some("low"));
    html! {
        <>
            <div class={classes!(has_values.then_some("plot"))}>
                if has_values { { axes(preview) } }
                <div {class} role="img" aria-label={label} tabindex={is_movable.then_some("0")}
                    {onpointermove} {onpointerdown} {onpointerup} {onwheel} {onkeydown}>
                    <canvas ref={canvas} />
                    { (*marks).clone() }
                    if let Some(damage) = damage { { frame(preview, damage) } }
                    if has_values { { (*numbers).clone() } }
                </div>
            </div>
            { legend(palette) }
            <p class="readout name" role="status">{ readout }</p>
        </>
    }
}
