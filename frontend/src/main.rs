//! The viewer. It works by itself on dropped files and ranged fetches; a backend adds the rest.
//!
//! Imports run one way: `io hooks router ← env ← store ← parts ← pages ← app`.

mod app;
mod env;
mod hooks;
mod io;
mod pages;
mod parts;
mod router;
mod scroll;
mod store;

fn main() {
    match web_sys::window().and_then(|window| window.document()?.get_element_by_id("app")) {
        Some(root) => {
            root.set_text_content(None);
            yew::Renderer::<app::App>::with_root(root).render();
        }
        None => io::worker::serve(),
    }
}
