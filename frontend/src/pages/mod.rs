//! Which page a view is.

mod intake;
mod preview;
mod received;
mod source;
mod start;

use std::rc::Rc;

pub use intake::Intake;
use shardlens_shared::checkpoint::Input;
use shardlens_shared::source::Location;
use yew::prelude::*;

use crate::app::{Env, ServerStatus, use_env};
use crate::parts::{Failure, Fields, field};
use crate::router::use_router;

#[component]
pub fn Page() -> Html {
    let (env, router) = (use_env(), use_router());
    let view = &router.view;
    if !router.packed.is_empty() || !view.saved.is_empty() {
        return html! { <received::Received /> };
    }
    match view.source.parse::<Location>() {
        at if env.server.needs_token() && !matches!(at, Ok(Location::Dropped(_))) => html! { <TokenForm /> },
        Ok(at) => html! { <source::SourcePage key={view.source.clone()} input={Rc::new(Input::At(at))} /> },
        Err(error) if !view.source.is_empty() => html! { <Failure error={error.about(&view.source)} /> },
        _ if !view.job.is_empty() => html! { <received::JobPage /> },
        _ => html! { <start::Start /> },
    }
}

/// The view stays in the address meanwhile, so it opens once the token is given.
#[component]
pub fn TokenForm() -> Html {
    let Env { connect, server, .. } = use_env();
    let onsubmit = Fields::on_submit(move |fields| connect.emit(fields.get("token")));
    let form = html! {
        <form class="body stack" {onsubmit}>
            <p>
                { "Paste the token, or the whole address, that " }<code>{ "shardlens serve" }</code>
                { " printed when it started. A new start makes a new token." }
            </p>
            if server == ServerStatus::WrongToken {
                <p role="alert">{ "It does not accept the token that this browser has." }</p>
            }
            { field("token", "Access token", "", "") }
            <div><button class="primary">{ "Continue" }</button></div>
        </form>
    };
    html! {
        <section class="card"><header><h1>{ "This server wants its access token" }</h1></header>{ form }</section>
    }
}

/// The last part of a source's address.
pub fn short_name(source: &str) -> String {
    match source.parse::<Location>() {
        Ok(Location::Hub(path)) if path.path.is_empty() => path.repo,
        Ok(at) if !at.file_name().is_empty() => at.file_name(),
        _ => source.to_owned(),
    }
}
