//! A picture on a canvas, with its legend and what is under the pointer.

use shardlens_shared::human;
use shardlens_shared::quant::index_of;
use shardlens_shared::values::paint::{self, Colour, Palette};
use shardlens_shared::values::{Picture, Preview};
use wasm_bindgen::{Clamped, JsCast};
use web_sys::{CanvasRenderingContext2d, Element, HtmlCanvasElement, ImageData};
use yew::prelude::*;

use super::zoom::Move;
use crate::hooks::{Big, use_big};

/// A press that moves less than this share of the picture is a click.
const CLICK: f64 = 0.01;
const RAMP: usize = 64;

#[derive(PartialEq, Properties)]
pub struct HeatmapProps {
    pub preview: Big<Preview>,
    /// Without it, the picture is the scale map, which does not move by itself.
    #[prop_or_default]
    pub on_move: Option<Callback<Move>>,
}

fn picture(preview: &Preview, is_of_scales: bool) -> &Picture {
    preview.scale_map.as_ref().filter(|_| is_of_scales).unwrap_or(&preview.picture)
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

/// What is at `place`, which is a share of the picture down and across.
fn readout(preview: &Preview, is_of_scales: bool, place: [f64; 2]) -> String {
    let picture = picture(preview, is_of_scales);
    let pixel = |share: f64, count: usize| ((share * count as f64) as usize).min(count - 1);
    let (y, x) = (pixel(place[0], picture.height()), pixel(place[1], picture.width));
    let (n, window) = (y * picture.width + x, &picture.window);
    let (row, column, value) = (
        window.rows.start + y as u64 * picture.step[0],
        window.columns.start + x as u64 * picture.step[1],
        picture.values[n],
    );
    if picture.step != [1, 1] {
        let (last_row, last_column) =
            (window.rows.end.min(row + picture.step[0]), window.columns.end.min(column + picture.step[1]));
        return format!(
            "rows {row}:{last_row}, columns {column}:{last_column}: furthest from zero is {}",
            human::real(value.into())
        );
    }
    if is_of_scales {
        return format!("[{row}, {column}]: scale {value:?}");
    }
    let cells = preview.cells.as_ref();
    let code =
        cells.and_then(|cells| cells.codes.get(n)).map(|code| format!("code {code} ({code:#x}), ")).unwrap_or_default();
    let scale =
        cells.and_then(|cells| cells.scales.get(n)).map(|scale| format!("scale {scale:?}, ")).unwrap_or_default();
    format!("{}: {code}{scale}value {value:?}", human::shape(&index_of(&preview.shape, [row, column])))
}

fn legend(palette: Palette) -> Html {
    let step =
        |(n, colour): (usize, Colour)| html! { <rect x={n.to_string()} width="1.5" height="1" fill={css(colour)} /> };
    let key = |(colour, name): (Colour, &str)| {
        html! {
            <span><svg class="key" aria-hidden="true"><rect width="10" height="10" fill={css(colour)} /></svg>{ name }</span>
        }
    };
    html! {
        <div class="legend row">
            { human::real((-palette.limit).into()) }
            <svg class="ramp" viewBox={format!("0 0 {RAMP} 1")} preserveAspectRatio="none" aria-hidden="true">{ for palette.ramp(RAMP).enumerate().map(step) }</svg>
            <span>{ human::real(palette.limit.into()) }</span>
            { for paint::KEYS.map(key) }
        </div>
    }
}

#[component]
pub fn Heatmap(HeatmapProps { preview, on_move }: &HeatmapProps) -> Html {
    let (is_of_scales, canvas, hovered, pressed) =
        (on_move.is_none(), use_node_ref(), use_state(|| None::<[f64; 2]>), use_mut_ref(|| None::<[f64; 2]>));
    let colours = use_big(preview.clone(), |preview| {
        let palette = Palette::of(picture(preview, is_of_scales));
        (palette, palette.marks(picture(preview, is_of_scales)))
    });
    let (palette, shown) = (colours.0, picture(preview, is_of_scales));
    use_effect_with((preview.clone(), canvas.clone()), move |(preview, canvas)| {
        _ = canvas.cast().and_then(|canvas| draw(&canvas, picture(preview, is_of_scales), palette))
    });

    let place = {
        let canvas = canvas.clone();
        move |event: &MouseEvent| {
            let bounds = canvas.cast::<Element>()?.get_bounding_client_rect();
            Some([
                (f64::from(event.client_y()) - bounds.top()) / bounds.height(),
                (f64::from(event.client_x()) - bounds.left()) / bounds.width(),
            ])
        }
    };
    let moved = on_move.clone().unwrap_or_default();
    let onpointermove = Callback::from({
        let (place, hovered) = (place.clone(), hovered.setter());
        move |event: PointerEvent| hovered.set(place(&event))
    });
    let onpointerdown = {
        let (place, pressed) = (place.clone(), pressed.clone());
        move |event: PointerEvent| *pressed.borrow_mut() = place(&event).filter(|_| event.button() == 0)
    };
    let onpointerup = {
        let (place, moved) = (place.clone(), moved.clone());
        move |event: PointerEvent| {
            let (Some(from), Some(to)) = (pressed.take(), place(&event)) else { return };
            let by = [from[0] - to[0], from[1] - to[1]];
            moved.emit(if by[0].hypot(by[1]) > CLICK {
                Move::Pan(by)
            } else {
                Move::Zoom(if event.shift_key() { 4.0 } else { 0.25 }, to)
            });
        }
    };
    // A pinch on a touchpad arrives as a wheel with Ctrl. The plain wheel is left to scroll the page.
    let onwheel = {
        let moved = moved.clone();
        move |event: WheelEvent| {
            if let Some(around) = place(&event).filter(|_| event.ctrl_key() || event.meta_key()) {
                event.prevent_default();
                moved.emit(Move::Zoom(if event.delta_y() < 0.0 { 0.7 } else { 1.4 }, around));
            }
        }
    };
    let onkeydown = {
        let hovered = hovered.setter();
        move |event: KeyboardEvent| {
            moved.emit(match event.key().as_str() {
                "+" | "=" => Move::Zoom(0.5, [0.5; 2]),
                "-" => Move::Zoom(2.0, [0.5; 2]),
                "0" => Move::All,
                "ArrowUp" => Move::Pan([-0.125, 0.0]),
                "ArrowDown" => Move::Pan([0.125, 0.0]),
                "ArrowLeft" => Move::Pan([0.0, -0.125]),
                "ArrowRight" => Move::Pan([0.0, 0.125]),
                _ => return,
            });
            event.prevent_default();
            hovered.set(Some([0.5; 2]));
        }
    };
    let mark = |&([row, column], colour): &([usize; 2], Colour)| {
        let share = |pixel: usize, count: usize| format!("{}%", (pixel as f64 + 0.5) / count as f64 * 100.0);
        html! { <circle cx={share(column, shown.width)} cy={share(row, shown.height())} r="8" stroke={css(colour)} /> }
    };
    let hint = if is_of_scales {
        ""
    } else {
        "Click or pinch to zoom in, Shift-click to zoom out, drag to pan; or use + − and the arrow keys."
    };
    html! {
        <>
            <div class={classes!("heatmap", if is_of_scales || shown.height() == 1 { "low" } else { "" }, on_move.as_ref().map(|_| "movable"))}
                role="img" aria-label={if is_of_scales { "Heatmap of the scales" } else { "Heatmap of the values" }} tabindex={on_move.as_ref().map(|_| "0")}
                {onpointermove} {onpointerdown} {onpointerup} {onwheel} {onkeydown}>
                <canvas ref={canvas} />
                <svg aria-hidden="true">{ for colours.1.iter().map(mark) }</svg>
            </div>
            { legend(palette) }
            <p class="readout name" role="status">{ hovered.map_or(hint.to_owned(), |place| readout(preview, is_of_scales, place)) }</p>
        </>
    }
}
