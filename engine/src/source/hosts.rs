//! Waits for a host in trouble, says so, and gives up on a dead one once, so that each of a job's thousands of reads
//! need not find out by itself.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use futures::StreamExt;
use shardlens_shared::human;
use shardlens_shared::source::{Body, FEWEST_RETRIES, Fault, SourceError, persist};

/// After this long, a host that was given up on is tried again.
const REST: Duration = Duration::from_secs(10);

/// A shorter wait is not worth a warning.
const QUIET_WAIT: Duration = Duration::from_secs(2);

/// A failure that comes this much later than the last one starts a new spell of trouble.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Hosts {
    known: Arc<Mutex<HashMap<String, Host>>>,
    /// How long a host that has ever answered may fail before it is given up on.
    pub patience: Duration,
}

#[derive(Default)]
struct Host {
    /// One that never has is more likely misspelled than in trouble, and is not waited for.
    has_answered: bool,
    trouble: Option<Trouble>,
}

/// Failures in a row.
struct Trouble {
    /// Each is of an attempt that began after the one before had failed. Requests that were in flight together
    /// count as one.
    rounds: u32,
    first_at: Instant,
    last_at: Instant,
    cause: String,
    is_announced: bool,
}

/// One request, whose outcome tells about its host.
pub struct Attempt {
    hosts: Hosts,
    host: String,
    began_at: Instant,
}

impl Host {
    /// Why it is not to be asked `now`.
    fn given_up(&self, patience: Duration, now: Instant) -> Option<&str> {
        let trouble = self.trouble.as_ref().filter(|trouble| trouble.rounds > FEWEST_RETRIES)?;
        let deserves_more = self.has_answered && trouble.last_at - trouble.first_at < patience;
        (!deserves_more && now - trouble.last_at < REST).then_some(&trouble.cause)
    }

    fn add_failure(&mut self, cause: &str, began_at: Instant, now: Instant) -> &mut Trouble {
        self.trouble.take_if(|trouble| began_at - trouble.last_at > FORGOTTEN_AFTER);
        let first = Trouble { rounds: 0, first_at: now, last_at: began_at, cause: String::new(), is_announced: false };
        let trouble = self.trouble.get_or_insert(first);
        if trouble.last_at <= began_at {
            (trouble.rounds, trouble.last_at, trouble.cause) = (trouble.rounds + 1, now, cause.to_owned());
        }
        trouble
    }
}

impl Hosts {
    pub fn new(patience: Duration) -> Self {
        Self { known: Arc::default(), patience }
    }

    fn known(&self) -> MutexGuard<'_, HashMap<String, Host>> {
        self.known.lock().expect("no holder panics")
    }

    /// Makes `request` until it is not interrupted, or `host` is given up on. The request tells its attempt what the
    /// host has answered, and the caller tells it what became of that.
    pub async fn persist<T>(
        &self,
        host: &str,
        request: impl AsyncFn(&Attempt) -> Result<T, SourceError>,
    ) -> Result<(T, Attempt), SourceError> {
        let once = async || {
            let attempt = self.attempt(host)?;
            let answer = request(&attempt).await.inspect_err(|error| attempt.note(error))?;
            Ok((answer, attempt))
        };
        persist(self.patience, async |duration| tokio::time::sleep(duration).await, once).await
    }

    /// Fails at once, and for good, if `host` has been given up on.
    fn attempt(&self, host: &str) -> Result<Attempt, SourceError> {
        let now = Instant::now();
        match self.known().get(host).and_then(|known| known.given_up(self.patience, now)) {
            Some(cause) => Err(SourceError::other(format!("{cause}; gave up on {host}"))),
            None => Ok(Attempt { hosts: self.clone(), host: host.to_owned(), began_at: now }),
        }
    }
}

impl Attempt {
    /// The host exists, whatever it has said.
    pub fn answered(&self) {
        self.hosts.known().entry(self.host.clone()).or_default().has_answered = true;
    }

    pub fn succeeded(&self) {
        self.hosts.known().insert(self.host.clone(), Host { has_answered: true, trouble: None });
    }

    /// The host may have `asked` for a pause.
    pub fn failed(&self, cause: &str, asked: Option<Duration>) {
        let (now, asked, mut known) = (Instant::now(), asked.unwrap_or_default(), self.hosts.known());
        let host = known.entry(self.host.clone()).or_default();
        let longest_wait = if host.has_answered { self.hosts.patience.max(asked) } else { Duration::ZERO };
        let trouble = host.add_failure(cause, self.began_at, now);
        let is_long = (now - trouble.first_at).max(asked).min(longest_wait) >= QUIET_WAIT;
        if is_long && !std::mem::replace(&mut trouble.is_announced, true) {
            let longest_wait = human::duration(longest_wait.as_secs_f64());
            tracing::warn!("waiting up to {longest_wait} for {}: {cause}", self.host);
        }
    }

    /// Only a failure that may pass counts against the host.
    fn note(&self, error: &SourceError) {
        if error.fault == Fault::Interrupted {
            self.failed(&error.message, None);
        }
    }

    /// An answer shows that its host is well only once some of its body has come.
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

#[cfg(test)]
mod tests {
    use shardlens_shared::source::PATIENCE;

    use super::*;

    /// When a host that fails at each of these `seconds` is given up on.
    fn given_up_at(has_answered: bool, seconds: impl IntoIterator<Item = u64>) -> Option<u64> {
        let (start, mut host) = (Instant::now(), Host { has_answered, trouble: None });
        seconds.into_iter().find(|&second| {
            let now = start + Duration::from_secs(second);
            host.add_failure("503", now, now);
            host.given_up(PATIENCE, now).is_some()
        })
    }

    #[test]
    fn only_a_host_that_has_answered_is_waited_for() {
        assert_eq!(given_up_at(true, 0..1000), Some(PATIENCE.as_secs()));
        assert_eq!(given_up_at(false, 0..1000), Some(FEWEST_RETRIES.into()));
    }

    #[test]
    fn old_failures_do_not_shorten_the_wait() {
        assert_eq!(given_up_at(true, (0..10).chain(5000..6000)), Some(5000 + PATIENCE.as_secs()));
    }
}
