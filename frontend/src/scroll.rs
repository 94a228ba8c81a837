//! Where the reader was on the views that they left, so that going back returns there.

use std::cell::RefCell;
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
    /// How far each long table was scrolled, by its label and the address of its view.
    static TABLE_TOPS: RefCell<BTreeMap<String, i32>> = RefCell::default();
}

/// Notes the place of the view at `here`, and starts the next one at its top.
pub fn leave(here: String, link: String) {
    let departure = Departure { page_top: window().scroll_y().unwrap_or(0.0), link };
    DEPARTURES.with_borrow_mut(|departures| departures.insert(here, departure));
    window().scroll_to_with_x_and_y(0.0, 0.0);
}

/// Call this once the view at `here` is drawn. The keyboard goes on from the link that was followed.
pub fn arrive(here: &str) {
    let Some(Departure { page_top, link }) = DEPARTURES.with_borrow_mut(|departures| departures.remove(here)) else {
        return;
    };
    // An address is percent-encoded, so it holds no quote.
    focus(&format!(".rows a[href=\"{link}\"]"));
    window().scroll_to_with_x_and_y(0.0, page_top);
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
