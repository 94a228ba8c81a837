//! The frame of every page.

use shardlens_shared::api::Session;
use shardlens_shared::source::Fault;
use shardlens_shared::view::View;
use yew::prelude::*;

use crate::env::{Env, ServerStatus};
use crate::hooks::{PtrRc, use_loaded, use_ptr_memo};
use crate::io::Browser;
use crate::io::backend::Backend;
use crate::pages::{self, Intake};
use crate::parts::{Loading, short_name};
use crate::router::{Link, Router, use_address};

async fn connect_to(backend: Backend) -> ServerStatus {
    match backend.get::<Session>("session").await {
        Ok(session) => ServerStatus::Ready(backend, PtrRc::new(session)),
        Err(error) if error.fault != Fault::NeedsToken => ServerStatus::Absent,
        Err(_) if backend == Backend::default() => ServerStatus::NoToken,
        Err(_) => ServerStatus::WrongToken,
    }
}

#[component]
pub fn App() -> Html {
    let backend = use_state(Backend::of_page);
    let router = use_address();
    let (has_asked, drops) = (use_mut_ref(|| false), use_state(|| 0u32));
    *has_asked.borrow_mut() |= router.packed.is_empty() && router.view.saved.is_empty() || router.view.has_jobs();
    let asked = has_asked.borrow().then(|| (*backend).clone());
    let server = use_loaded(asked.clone(), async |backend| match backend {
        Some(backend) => connect_to(backend).await,
        None => ServerStatus::NotAsked,
    });
    let browser = use_ptr_memo((server.clone(), *drops), |(server, _)| match server {
        Some(ServerStatus::Ready(backend, session)) => Browser::new(Some(backend.clone()), Some(&session.hub_endpoint)),
        _ => Browser::new(None, None),
    });
    let connect = use_callback(backend, move |token: Option<String>, backend| {
        *has_asked.borrow_mut() = true;
        backend.set(token.as_deref().map_or_else(|| (**backend).clone(), Backend::with_token));
    });
    let files_changed = use_callback(drops, |(), drops| drops.set(**drops + 1));
    let Some(server) = server else { return html! { <main><Loading what="Starting" /></main> } };
    let env = Env { server, browser, connect, files_changed };
    html! {
        <ContextProvider<Router> context={router.clone()}>
            <ContextProvider<Env> context={env.clone()}>
                <Intake>
                    { top(&env, &router.view) }
                    <main><pages::Page /></main>
                </Intake>
            </ContextProvider<Env>>
        </ContextProvider<Router>>
    }
}

fn top(env: &Env, view: &View) -> Html {
    const MOST_SHOWN: usize = 6;
    let sources = env
        .session()
        .map(|session| &session.sources[..])
        .filter(|sources| sources.len() <= MOST_SHOWN)
        .unwrap_or_default();
    let link = |source: &String| {
        html! {
            <Link to={View::of_source(source)} is_current={*source == view.source}>{ short_name(source) }</Link>
        }
    };
    html! {
        <header class="top"><div>
            <Link to={View::default()} class="brand">
                <img src="icon.svg" alt="" width="26" height="26" />{ "Shardlens" }
            </Link>
            if !sources.is_empty() {
                <nav aria-label="Served sources">{ for sources.iter().map(link) }</nav>
            }
        </div></header>
    }
}
