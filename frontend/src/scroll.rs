//! Where the reader was on the views that they left, so that going back returns there.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use gloo::utils::{document, window};
use wasm_bindgen::JsCast;
use web_sys::HtmlElement;

/// How a view was left.
struct Departure {
    page_top: f64,
    /// The address of the link that was followed.
    link: String,
}

thread_local! {
    /// By the address of the view.
    static DEPARTURES: RefCell<BTreeMap<String, Departure>> = RefCell::default();
    /// Whether the last link led to another page of the same source.
    static HAS_STAYED: Cell<bool> = const { Cell::new(false) };
    /// How far each long table was scrolled, by its label and the address of its view.
    static TABLE_TOPS: RefCell<BTreeMap<String, i32>> = RefCell::default();
}

/// Notes the place of the view at `here`, and starts the next one at its top.
pub fn leave(here: String, link: String, stays_with_source: bool) {
    HAS_STAYED.set(stays_with_source);
    let departure = Departure { page_top: window().scroll_y().unwrap_or(0.0), link };
    DEPARTURES.with_borrow_mut(|departures| departures.insert(here, departure));
    window().scroll_to_with_x_and_y(0.0, 0.0);
}

/// Call this once the view at `here` is drawn. The keyboard goes on from the link that was followed.
pub fn arrive(here: &str) {
    let has_stayed = HAS_STAYED.take();
    let Some(Departure { page_top, link }) = DEPARTURES.with_borrow_mut(|departures| departures.remove(here)) else {
        has_stayed.then(pass_tall_verdict);
        return;
    };
    // An address is percent-encoded, so it holds no quote.
    focus(&format!(".rows a[href=\"{link}\"]"));
    window().scroll_to_with_x_and_y(0.0, page_top);
}

/// All pages of a source start with the same verdict. Where that fills the screen, as on a phone, a
/// link would seem to have done nothing.
fn pass_tall_verdict() -> Option<()> {
    const MOST_OF_THE_SCREEN: f64 = 0.7;
    let tabs = document().query_selector(".tabs").ok()??;
    let screen_height = window().inner_height().ok()?.as_f64()?;
    (tabs.get_bounding_client_rect().top() > MOST_OF_THE_SCREEN * screen_height).then(|| tabs.scroll_into_view())
}

/// A form may lie far below the verdict that it changes, as it does on a phone.
pub fn back_to_verdict() {
    let verdict = document().query_selector(".verdict").ok().flatten();
    if verdict.is_some_and(|verdict| verdict.get_bounding_client_rect().top() < 0.0) {
        window().scroll_to_with_x_and_y(0.0, 0.0);
    }
}

/// Moves the focus, and with it the page, to the first element that `selector` finds.
pub fn focus(selector: &str) {
    if let Ok(Some(element)) = document().query_selector(selector) {
        _ = element.unchecked_into::<HtmlElement>().focus();
    }
}

pub fn table_top(key: &str) -> i32 {
    TABLE_TOPS.with_borrow(|tops| tops.get(key).copied().unwrap_or(0))
}

pub fn set_table_top(key: &str, top: i32) {
    TABLE_TOPS.with_borrow_mut(|tops| tops.insert(key.to_owned(), top));
}
