//! How often, and for how long, a request is made again after a failure that may pass.

use std::time::Duration;

use super::{Fault, SourceError};

/// How long a server in trouble is waited for, by default. It must outlast a bad minute.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// This many are granted even with no patience at all.
pub const FEWEST_RETRIES: u32 = 4;

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);

/// The growing pauses between the tries of one request.
pub(super) struct Pauses {
    patience_left: Duration,
    upcoming: Duration,
    retries: u32,
}

impl Pauses {
    pub fn within(patience: Duration) -> Self {
        Self { patience_left: patience, upcoming: FIRST_PAUSE, retries: 0 }
    }

    /// Whether the next one is granted even with no patience.
    pub fn are_few(&self) -> bool {
        self.retries < FEWEST_RETRIES
    }

    /// The next pause, which is no shorter than the server has `asked`. `None` once it is time to give up.
    pub fn next(&mut self, asked: Option<Duration>) -> Option<Duration> {
        if !self.are_few() && self.patience_left.is_zero() {
            return None;
        }
        let pause = self.upcoming.max(asked.unwrap_or_default());
        self.patience_left = self.patience_left.saturating_sub(pause);
        self.upcoming = (self.upcoming * 3 / 2).min(LONGEST_PAUSE);
        self.retries += 1;
        Some(pause)
    }
}

/// Repeats `attempt` while it is interrupted. The failure that it ends with is final, so that no caller starts over.
pub async fn persist<T>(
    patience: Duration,
    pause: impl AsyncFn(Duration),
    attempt: impl AsyncFn() -> Result<T, SourceError>,
) -> Result<T, SourceError> {
    let mut pauses = Pauses::within(patience);
    loop {
        match attempt().await {
            Err(error) if error.fault == Fault::Interrupted => match pauses.next(None) {
                Some(duration) => pause(duration).await,
                None => return Err(SourceError::other(error.message)),
            },
            outcome => return outcome,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use async_trait::async_trait;
    use futures::StreamExt;
    use futures::executor::block_on;

    use super::*;
    use crate::source::{Remote, Request, Response, Source, Span, Transport};

    /// A server that is in trouble until its clock, which only pauses move, shows `back_at`.
    struct Outage {
        now: Cell<Duration>,
        back_at: Duration,
    }

    impl Outage {
        fn of(seconds: u64) -> Self {
            Self { now: Cell::default(), back_at: Duration::from_secs(seconds) }
        }

        fn is_over(&self) -> bool {
            self.now.get() >= self.back_at
        }
    }

    #[async_trait(?Send)]
    impl Transport for Outage {
        async fn send(&self, _: &Request<'_>) -> Result<Response, SourceError> {
            let (status, body) = (if self.is_over() { 200 } else { 503 }, futures::stream::empty().boxed_local());
            Ok(Response { status, headers: Default::default(), redirects: 0, body })
        }

        async fn pause(&self, duration: Duration) {
            self.now.update(|now| now + duration);
        }
    }

    #[test]
    fn a_minute_of_503_is_outlasted_and_an_hour_is_not() {
        for (seconds, is_read) in [(60, true), (3600, false)] {
            let remote = Remote { transport: Outage::of(seconds), endpoint: "http://hub.test".parse().unwrap() };
            let at = "http://files.test/a".parse().unwrap();
            assert_eq!(block_on(remote.open(&at, Span { start: 0, end: None })).is_ok(), is_read);
            assert!(remote.transport.now.get() <= PATIENCE + LONGEST_PAUSE);
        }
    }

    #[test]
    fn a_minute_of_interruptions_is_outlasted_and_the_last_failure_is_final() {
        for (seconds, expected) in [(60, Ok(())), (3600, Err(Fault::Other))] {
            let outage = Outage::of(seconds);
            let attempt = async || outage.is_over().then_some(()).ok_or(SourceError::new(Fault::Interrupted, "cut"));
            let outcome = block_on(persist(PATIENCE, async |duration| outage.pause(duration).await, attempt));
            assert_eq!(outcome.map_err(|error| error.fault), expected);
        }
    }
}
