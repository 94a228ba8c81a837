//! The frame of every page.

use shardlens_shared::api::Session;
use shardlens_shared::source::Fault;
use shardlens_shared::view::{ViewState, telling_name};
use yew::prelude::*;

use crate::env::{Env, ServerStatus};
use crate::hooks::{PtrRc, use_ptr_memo, use_task};
use crate::io::Browser;
use crate::io::backend::Backend;
use crate::pages::{self, Intake, IntakeNotice};
use crate::parts::Loading;
use crate::router::{Link, Links, Router, use_address, use_new_links};
use crate::store::{Store, use_new_store};

/// Tries each of `tokens` in turn. Only one that the server accepts is remembered, so a bookmark
/// with an old token cannot sign the user out.
async fn connect_to(tokens: Vec<Backend>) -> ServerStatus {
    let mut status = ServerStatus::NoToken;
    for backend in tokens {
        match backend.get::<Session>("session").await {
            Ok(session) => {
                backend.remember();
                return ServerStatus::Ready(backend, PtrRc::new(session));
            }
            Err(error) if error.fault != Fault::NeedsToken => return ServerStatus::Absent,
            Err(_) if backend == Backend::default() => {}
            Err(_) => status = ServerStatus::WrongToken,
        }
    }
    status
}

#[component]
pub fn App() -> Html {
    let (tokens, router, store) = (use_state(Backend::of_page), use_address(), use_new_store());
    let links = use_new_links(&router);
    let (has_asked, redraw) = (use_mut_ref(|| false), use_force_update());
    let is_link = !router.packed.is_empty() || !router.view.saved.is_empty();
    *has_asked.borrow_mut() |= !is_link || router.view.has_jobs();
    let to_try = has_asked.borrow().then(|| (*tokens).clone());
    // The last status holds until the next is known, so that asking takes nothing off the page.
    let server = use_task(to_try, async |tokens, tell: Callback<ServerStatus>| match tokens {
        Some(tokens) => tell.emit(connect_to(tokens).await),
        None => tell.emit(ServerStatus::NotAsked),
    });
    let server = server.latest.filter(|server| is_link || *server != ServerStatus::NotAsked);
    let browser = use_ptr_memo(server.clone(), |server| match server {
        Some(ServerStatus::Ready(backend, session)) => Browser::new(Some(backend.clone()), Some(&session.hub_endpoint)),
        _ => Browser::new(None, None),
    });
    let connect = use_callback(tokens.setter(), move |token: Option<String>, tokens| {
        *has_asked.borrow_mut() = true;
        token.iter().for_each(|token| tokens.set(vec![Backend::with_token(token)]));
        redraw.force_update();
    });
    let Some(server) = server else { return html! { <main><Loading what="Starting" /></main> } };
    let env = Env { server, browser, connect };
    html! {
        <ContextProvider<Router> context={router.clone()}>
            <ContextProvider<Env> context={env.clone()}>
                <ContextProvider<Store> context={store}>
                    <ContextProvider<Links> context={links}>
                        <Intake>
                            { top(&env, &router.view) }
                            <main><IntakeNotice /><pages::Page /></main>
                        </Intake>
                    </ContextProvider<Links>>
                </ContextProvider<Store>>
            </ContextProvider<Env>>
        </ContextProvider<Router>>
    }
}

fn top(env: &Env, view: &ViewState) -> Html {
    const MOST_SHOWN: usize = 6;
    let sources = env
        .session()
        .map(|session| &session.sources[..])
        .filter(|sources| sources.len() <= MOST_SHOWN)
        .unwrap_or_default();
    let link = |source: &String| {
        html! {
            <Link to={ViewState::of_source(source)} is_current={*source == view.source}>{ telling_name(source, sources) }</Link>
        }
    };
    html! {
        <header class="top"><div>
            <Link to={ViewState::default()} class="brand">
                <img src="icon.svg" alt="" width="26" height="26" />{ "Shardlens" }
            </Link>
            if !sources.is_empty() {
                <nav aria-label="Served sources">{ for sources.iter().map(link) }</nav>
            }
        </div></header>
    }
}
