//! Gives up on a dead host once, so that each of a job's thousands of reads need not find out by itself.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use futures::StreamExt;
use shardlens_shared::source::{Body, Fault, SourceError};

/// Failures in a row, each of an attempt that began after the one before had failed. Requests that
/// were in flight together count as one.
const MOST_ROUNDS: u32 = 5;

/// After this long, a host is tried again.
const REST: Duration = Duration::from_secs(10);

/// The hosts whose latest attempts failed.
#[derive(Clone, Default)]
pub struct Hosts(Arc<Mutex<HashMap<String, Failures>>>);

struct Failures {
    rounds: u32,
    last_at: Instant,
    cause: String,
}

/// One request, whose outcome tells about its host.
pub struct Attempt {
    hosts: Hosts,
    host: String,
    began_at: Instant,
}

impl Hosts {
    fn failing(&self) -> MutexGuard<'_, HashMap<String, Failures>> {
        self.0.lock().expect("no holder panics")
    }

    /// Fails at once, and for good, if `host` has been given up on.
    pub fn attempt(&self, host: String) -> Result<Attempt, SourceError> {
        let is_dead = |failures: &&Failures| failures.rounds >= MOST_ROUNDS && failures.last_at.elapsed() < REST;
        match self.failing().get(&host).filter(is_dead) {
            Some(Failures { cause, .. }) => Err(SourceError::other(format!("{cause}; gave up on {host}"))),
            None => Ok(Attempt { hosts: self.clone(), host, began_at: Instant::now() }),
        }
    }
}

impl Attempt {
    pub fn succeeded(&self) {
        self.hosts.failing().remove(&self.host);
    }

    pub fn failed(&self, cause: &str) {
        let mut failing = self.hosts.failing();
        let (rounds, is_new_round) =
            failing.get(&self.host).map_or((0, true), |earlier| (earlier.rounds, earlier.last_at <= self.began_at));
        if is_new_round {
            let failures = Failures { rounds: rounds + 1, last_at: Instant::now(), cause: cause.to_owned() };
            failing.insert(self.host.clone(), failures);
        }
    }

    /// Only a broken or silent connection counts against the host.
    pub fn note(&self, error: &SourceError) {
        if error.fault == Fault::Interrupted {
            self.failed(&error.message);
        }
    }

    /// An answer shows that its host lives only once some of its body has come.
    pub fn follow(self, body: Body) -> Body {
        let mut has_begun = false;
        let watched = body.inspect(move |piece| match piece {
            Ok(_) if std::mem::replace(&mut has_begun, true) => {}
            Ok(_) => self.succeeded(),
            Err(error) => self.note(error),
        });
        watched.boxed_local()
    }
}
