//! Which page a view is.

mod intake;
mod preview;
mod received;
mod source;
mod start;

use std::rc::Rc;

pub use intake::{Intake, IntakeNotice};
use shardlens_shared::api::Kind;
use shardlens_shared::checkpoint::Input;
use shardlens_shared::source::Location;
use yew::prelude::*;

use crate::env::use_env;
use crate::parts::{Failure, TokenForm};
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
        _ if !view.jobs[Kind::Check].is_empty() => html! { <received::JobPage /> },
        _ => html! { <start::Start /> },
    }
}
