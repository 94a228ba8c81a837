//! What surrounds every page: the server, if there is one, and the browser as a source of bytes.

use shardlens_shared::api::Session;
use shardlens_shared::source::Location;
use yew::prelude::*;

use crate::hooks::PtrRc;
use crate::io::Browser;
use crate::io::backend::Backend;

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
