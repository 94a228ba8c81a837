//! Live progress on stderr: a bar in a terminal, and a line now and then in a log.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use shardlens_engine::system;
use shardlens_shared::api::Progress;

/// Work that ends sooner shows no progress at all.
const QUIET_START: Duration = Duration::from_millis(300);
const FIRST_LINE: Duration = Duration::from_secs(2);
const BETWEEN_LINES: Duration = Duration::from_secs(15);
const STEPS: u64 = 1000;

pub struct Meter {
    bar: ProgressBar,
    started: Instant,
    next_line: Duration,
    between_lines: Duration,
}

impl Meter {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{bar:20} {wide_msg}").expect("the template is valid");
        let asked = system::variable("SHARDLENS_PROGRESS_SECONDS").and_then(|seconds| seconds.parse().ok());
        let between_lines =
            asked.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).unwrap_or(BETWEEN_LINES);
        let (bar, next_line) = (ProgressBar::new(STEPS).with_style(style), FIRST_LINE.min(between_lines));
        Self { bar, started: Instant::now(), next_line, between_lines }
    }

    pub fn show(&mut self, progress: &Progress) {
        let elapsed = self.started.elapsed();
        if !self.bar.is_hidden() && elapsed > QUIET_START {
            self.bar.set_position((progress.share() * STEPS as f64) as u64);
            self.bar.set_message(progress.line());
        } else if elapsed > self.next_line {
            crate::say(progress.line());
            self.next_line = elapsed.saturating_add(self.between_lines);
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
