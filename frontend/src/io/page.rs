//! Small services of the page: its address, the clock, its memory, the clipboard and downloads.

use gloo::utils::{body, document, window};
use js_sys::{Array, Date, Reflect};
use url::Url;
use wasm_bindgen::{JsCast, JsValue};
use wasm_bindgen_futures::JsFuture;
use web_sys::{Blob, HtmlAnchorElement, HtmlDocument, HtmlTextAreaElement};

pub fn address() -> Url {
    window().location().href().ok().and_then(|address| address.parse().ok()).expect("a page has an address")
}

/// RFC 3339, in UTC, to the second.
pub fn now() -> String {
    format!("{:.19}Z", String::from(Date::new_0().to_iso_string()))
}

/// Keeps `value` for later visits, unless the browser forbids storage.
pub fn remember(key: &str, value: &str) {
    _ = window().local_storage().ok().flatten().map(|storage| storage.set_item(key, value));
}

pub fn remembered(key: &str) -> Option<String> {
    window().local_storage().ok()??.get_item(key).ok()?
}

/// Returns whether it worked.
pub async fn copy(text: &str) -> bool {
    let navigator = window().navigator();
    // Only secure pages have the clipboard API.
    if Reflect::has(&navigator, &"clipboard".into()) == Ok(true)
        && JsFuture::from(navigator.clipboard().write_text(text)).await.is_ok()
    {
        return true;
    }
    let by_selection = || {
        let field: HtmlTextAreaElement = document().create_element("textarea")?.unchecked_into();
        field.set_value(text);
        field.set_class_name("hidden");
        body().append_child(&field)?;
        field.select();
        let copied = document().unchecked_into::<HtmlDocument>().exec_command("copy");
        field.remove();
        copied
    };
    by_selection() == Ok(true)
}

pub fn download(name: &str, content: &str) {
    if let Ok(file) = Blob::new_with_str_sequence(&Array::of1(&content.into())) {
        download_blob(name, &file);
    }
}

pub fn download_blob(name: &str, file: &Blob) {
    let offer = || {
        let address = web_sys::Url::create_object_url_with_blob(file)?;
        let anchor: HtmlAnchorElement = document().create_element("a")?.unchecked_into();
        anchor.set_href(&address);
        anchor.set_download(name);
        anchor.click();
        gloo::timers::callback::Timeout::new(60_000, move || _ = web_sys::Url::revoke_object_url(&address)).forget();
        Ok::<_, JsValue>(())
    };
    _ = offer();
}
