//! The frame of every page, and what all pages share.

use shardlens_shared::api::Session;
use shardlens_shared::source::{Fault, Location};
use shardlens_shared::view::View;
use yew::prelude::*;

use crate::hooks::{PtrRc, use_loaded, use_ptr_memo};
use crate::io::Browser;
use crate::io::backend::Backend;
use crate::pages::{self, Intake};
use crate::parts::Loading;
use crate::router::{Link, Router, use_address};

/// Whether the page has a server.
#[derive(Clone, PartialEq)]
pub enum ServerStatus {
    /// A link's page asks nothing of any server until its reader does, as by starting a job.
    NotAsked,
    Absent,
    NoToken,
    WrongToken,
    Ready(Backend, PtrRc<Session>),
}

impl ServerStatus {
    pub fn needs_token(&self) -> bool {
        matches!(self, Self::NoToken | Self::WrongToken)
    }
}

#[derive(Clone, PartialEq)]
pub struct Env {
    pub server: ServerStatus,
    /// A new one after each drop, so that what was read through the old one is read again.
    pub browser: PtrRc<Browser>,
    /// Asks the server after all, with this token if one is given.
    pub connect: Callback<Option<String>>,
    pub files_changed: Callback<()>,
}

impl Env {
    pub fn backend(&self) -> Option<Backend> {
        if let ServerStatus::Ready(backend, _) = &self.server { Some(backend.clone()) } else { None }
    }

    pub fn session(&self) -> Option<&Session> {
        if let ServerStatus::Ready(_, session) = &self.server { Some(session) } else { None }
    }

    /// The backend, unless one of `places` exists only in this browser.
    pub fn backend_for<'a>(&self, places: impl IntoIterator<Item = &'a mut Location>) -> Option<Backend> {
        self.backend().filter(|_| !places.into_iter().any(|at| matches!(at, Location::Dropped(_))))
    }
}

#[hook]
pub fn use_env() -> Env {
    use_context().expect("the app provides it")
}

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
            <Link to={View::of_source(source)} is_current={*source == view.source}>{ pages::short_name(source) }</Link>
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
