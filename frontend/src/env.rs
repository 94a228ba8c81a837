//! What surrounds every page: the server, if there is one, and the browser as a source of bytes.

use shardlens_shared::api::Session;
use shardlens_shared::source::{Location, Source, SourceError};
use shardlens_shared::view::{PastedText, served_paths};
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
    pub browser: PtrRc<Browser>,
    /// Asks the server after all, with this token if one is given.
    pub connect: Callback<Option<String>>,
}

impl Env {
    pub fn backend(&self) -> Option<Backend> {
        if let ServerStatus::Ready(backend, _) = &self.server { Some(backend.clone()) } else { None }
    }

    pub fn session(&self) -> Option<&Session> {
        if let ServerStatus::Ready(_, session) = &self.server { Some(session) } else { None }
    }

    /// The place that someone typed. `a/b` is a Hub repository only if the server has nothing called `a`.
    pub async fn resolve(&self, typed: &str) -> Result<Location, SourceError> {
        let typed = typed.trim().trim_matches(['"', '\'']);
        let at: Location = typed.parse()?;
        if !matches!(&at, Location::Path(path) if !path.starts_with('/')) {
            return Ok(at);
        }
        let folders = self.session().map_or(&[][..], |session| &session.folders);
        for served in served_paths(typed, folders).into_iter().map(Location::Path) {
            if self.browser.locate(&served).await.is_ok() {
                return Ok(served);
            }
        }
        // A mistyped name in a served folder must not be sent to the Hub.
        let top = typed.trim_start_matches("./").split('/').next().unwrap_or_default();
        for served in served_paths(top, folders).into_iter().map(Location::Path) {
            if self.browser.locate(&served).await.is_ok() {
                return Ok(served.parent().join(typed));
            }
        }
        match PastedText::of(typed) {
            PastedText::Place(view) => view.source.parse(),
            _ => Ok(at),
        }
    }

    /// The same, but a place that is not there is an error. A web server cannot be asked about a folder.
    pub async fn existing(&self, typed: &str) -> Result<Location, SourceError> {
        let at = self.resolve(typed).await?;
        if !matches!(at, Location::Url(_)) {
            self.browser.locate(&at).await.map_err(|error| error.about(&at))?;
        }
        Ok(at)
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
