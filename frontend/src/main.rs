//! The viewer. It works by itself on dropped files and ranged fetches; a backend adds the rest.
//!
//! Imports run one way: `io hooks router ← env ← store ← parts ← pages ← app`.

mod app;
mod env;
mod hooks;
mod pages;
mod parts;
mod router;
mod scroll;
mod store;

use shardlens_frontend::io;

fn main() {
    let root = gloo::utils::document().get_element_by_id("app").expect("index.html has it");
    root.set_text_content(None);
    yew::Renderer::<app::App>::with_root(root).render();
}
