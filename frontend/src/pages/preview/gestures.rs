//! What the pointer and the keys do to a picture.

use shardlens_shared::values::{Move, Point};
use web_sys::Element;
use yew::prelude::*;

/// A press that moves less than this share of the picture is a click.
const CLICK: f64 = 0.01;

/// The share of the picture that an arrow key moves by.
const STRIDE: f64 = 0.125;

pub const HINT: &str =
    "Click or pinch to zoom in, Shift-click to zoom out, drag to pan, tap for a value; or use + − and the arrow keys.";

pub struct Gestures {
    pub hovered: Option<Point>,
    pub onpointermove: Callback<PointerEvent>,
    pub onpointerdown: Callback<PointerEvent>,
    pub onpointerup: Callback<PointerEvent>,
    pub onwheel: Callback<WheelEvent>,
    pub onkeydown: Callback<KeyboardEvent>,
}

fn point(picture: &NodeRef, event: &MouseEvent) -> Option<Point> {
    let bounds = picture.cast::<Element>()?.get_bounding_client_rect();
    Some(Point {
        down: (f64::from(event.client_y()) - bounds.top()) / bounds.height(),
        across: (f64::from(event.client_x()) - bounds.left()) / bounds.width(),
    })
}

/// A finger or a mouse button that is down.
#[derive(Clone, Copy)]
struct Press {
    pointer: i32,
    from: Point,
    to: Point,
}

fn distance(one: Point, other: Point) -> f64 {
    (one.down - other.down).hypot(one.across - other.across)
}

/// A finger cannot hover, so its tap shows a value and moves nothing.
fn of_release(presses: &[Press], event: &PointerEvent) -> Option<Move> {
    match *presses {
        [one, other] => {
            let middle = Point {
                down: one.from.down.midpoint(other.from.down),
                across: one.from.across.midpoint(other.from.across),
            };
            Some(Move::Zoom(distance(one.from, other.from).max(CLICK) / distance(one.to, other.to).max(CLICK), middle))
        }
        [Press { from, to, .. }] if distance(from, to) > CLICK => {
            Some(Move::Pan(Point { down: from.down - to.down, across: from.across - to.across }))
        }
        [Press { to, .. }] if event.pointer_type() != "touch" => {
            Some(Move::Zoom(if event.shift_key() { 4.0 } else { 0.25 }, to))
        }
        _ => None,
    }
}

/// Moves the press of the pointer of `event` to where that is now.
fn follow(presses: &mut [Press], event: &PointerEvent, now: Option<Point>) {
    if let Some((press, now)) = presses.iter_mut().find(|press| press.pointer == event.pointer_id()).zip(now) {
        press.to = now;
    }
}

/// A pinch on a touchpad arrives as a wheel with Ctrl. The plain wheel is left to scroll the page.
fn of_wheel(around: Point, event: &WheelEvent) -> Option<Move> {
    (event.ctrl_key() || event.meta_key()).then(|| Move::Zoom(if event.delta_y() < 0.0 { 0.7 } else { 1.4 }, around))
}

fn of_key(key: &str) -> Option<Move> {
    let pan = |down, across| Move::Pan(Point { down, across });
    Some(match key {
        "+" | "=" => Move::IN,
        "-" => Move::OUT,
        "0" => Move::All,
        "ArrowUp" => pan(-STRIDE, 0.0),
        "ArrowDown" => pan(STRIDE, 0.0),
        "ArrowLeft" => pan(0.0, -STRIDE),
        "ArrowRight" => pan(0.0, STRIDE),
        _ => return None,
    })
}

#[hook]
pub fn use_gestures(picture: &NodeRef, on_move: Callback<Move>) -> Gestures {
    let (hovered, presses) = (use_state(|| None), use_mut_ref(Vec::<Press>::new));
    let needs = (picture.clone(), on_move, hovered.setter());
    let (moving, pressing) = (presses.clone(), presses.clone());
    Gestures {
        hovered: *hovered,
        onpointermove: use_callback(needs.clone(), move |event: PointerEvent, (picture, _, hovered)| {
            follow(&mut moving.borrow_mut(), &event, point(picture, &event));
            hovered.set(point(picture, &event))
        }),
        onpointerdown: use_callback(needs.clone(), move |event: PointerEvent, (picture, _, hovered)| {
            let (mut presses, at) = (pressing.borrow_mut(), point(picture, &event));
            if event.is_primary() {
                presses.clear();
            }
            let press = |at| Press { pointer: event.pointer_id(), from: at, to: at };
            presses.extend(at.filter(|_| event.button() == 0).map(press));
            hovered.set(at);
        }),
        onpointerup: use_callback(needs.clone(), move |event: PointerEvent, (picture, on_move, _)| {
            let mut presses = presses.take();
            follow(&mut presses, &event, point(picture, &event));
            of_release(&presses, &event).into_iter().for_each(|step| on_move.emit(step));
        }),
        onwheel: use_callback(needs.clone(), |event: WheelEvent, (picture, on_move, _)| {
            if let Some(step) = point(picture, &event).and_then(|around| of_wheel(around, &event)) {
                event.prevent_default();
                on_move.emit(step);
            }
        }),
        onkeydown: use_callback(needs, |event: KeyboardEvent, (_, on_move, hovered)| {
            if let Some(step) = of_key(&event.key()) {
                event.prevent_default();
                on_move.emit(step);
                hovered.set(Some(Point::MIDDLE));
            }
        }),
    }
}
