//! What the queue says of an array. It is asked seldom, and only to learn that a task will write
//! no more results, and why.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::{Duration, Instant};

use shardlens_shared::human;

use super::Attempt;
use super::commands::TaskStatus;
use crate::error::{Error, Result};

const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// A busy controller times out now and then; this many failures in a row are something else.
const QUEUE_FAILURES: u32 = 10;

/// The exit codes of `task.sh`, and the shell's for a program that it cannot start.
const NO_BINARY: [u32; 3] = [90, 126, 127];
const NO_STATE: u32 = 91;

/// The queue's view of an array, refreshed at growing intervals.
pub(super) struct Queue<'a> {
    attempt: &'a Attempt,
    /// A task that the controller forgets keeps its last ending.
    tasks: HashMap<usize, TaskStatus>,
    /// Since when no task has been at work.
    idle_since: Option<Instant>,
    asked_at: Instant,
    pause: Duration,
    failures: u32,
    /// The reasons for which the user has been told that a task will never start.
    warned_of: HashSet<String>,
}

impl<'a> Queue<'a> {
    pub fn new(attempt: &'a Attempt) -> Self {
        Self {
            attempt,
            tasks: HashMap::new(),
            idle_since: None,
            asked_at: Instant::now(),
            pause: FIRST_PAUSE,
            failures: 0,
            warned_of: HashSet::new(),
        }
    }

    pub fn is_idle_for(&self, time: Duration) -> bool {
        self.idle_since.is_some_and(|since| since.elapsed() > time)
    }

    pub async fn refresh(&mut self) -> Result<()> {
        if self.asked_at.elapsed() < self.pause {
            return Ok(());
        }
        match self.attempt.array.tasks().await {
            Ok(listed) => {
                self.tasks.retain(|_, task| task.has_ended());
                self.tasks.extend(listed);
                let is_idle = self.tasks.values().all(TaskStatus::has_ended);
                self.idle_since = is_idle.then(|| self.idle_since.unwrap_or_else(Instant::now));
                self.failures = 0;
                self.warn_if_stuck();
            }
            Err(_) if self.failures < QUEUE_FAILURES => self.failures += 1,
            Err(error) => {
                return Err(Error::Slurm(format!("the tasks may still be running; resume the job later: {error}")));
            }
        }
        (self.asked_at, self.pause) = (Instant::now(), self.pause.mul_f64(1.5).min(LONGEST_PAUSE));
        Ok(())
    }

    /// It goes on waiting, since someone may yet release the job or change its limits.
    fn warn_if_stuck(&mut self) {
        for reason in self.tasks.values().filter_map(TaskStatus::stuck_for) {
            if self.warned_of.insert(reason.to_owned()) {
                tracing::warn!(
                    "Slurm job {} will never start as it is ({reason}); release or change it with scontrol, or cancel \
                     it and ask for other limits",
                    self.attempt.array.id
                );
            }
        }
    }

    fn why_queued(&self) -> String {
        let stuck = self.tasks.values().filter_map(TaskStatus::stuck_for).max();
        match (stuck, self.tasks.values().filter_map(TaskStatus::waits_for).max()) {
            (Some(reason), _) => format!("queued, and will never start as it is: {reason}"),
            (None, Some(reason)) => format!("queued: {reason}"),
            (None, None) => "queued".to_owned(),
        }
    }

    /// Whether task `n` ended before it could have written anything.
    pub fn never_started(&self, n: usize) -> bool {
        self.tasks.get(&n).and_then(|task| task.exit).is_some_and(|exit| exit == NO_STATE || NO_BINARY.contains(&exit))
    }

    pub fn stage(&self) -> String {
        let running = self.tasks.values().filter(|task| task.is_running()).count();
        let doing = match running {
            _ if self.idle_since.is_some() => "ended, waiting for late results".to_owned(),
            0 => self.why_queued(),
            _ => format!("{running} of {} running", human::count(self.attempt.tasks.len(), "task")),
        };
        format!("Slurm job {} ({doing})", self.attempt.array.id)
    }

    /// Why task `n` left units undone.
    pub fn cause(&self, n: usize, folder: &Path, state_dir: &Path) -> String {
        let name = format!("Slurm task {}_{n}", self.attempt.array.id);
        let shared = "it must be on a file system that the nodes share";
        match self.tasks.get(&n) {
            Some(TaskStatus { exit: Some(NO_STATE), node, .. }) => {
                format!(
                    "{name} on node {node} cannot see the state folder {}; {shared} (SHARDLENS_STATE_DIR)",
                    state_dir.display()
                )
            }
            Some(TaskStatus { exit: Some(exit), node, .. }) if NO_BINARY.contains(exit) => {
                format!("{name} on node {node} cannot run the binary {}; {shared}", self.attempt.binary.display())
            }
            seen => {
                let ending =
                    seen.map_or("vanished from the queue".to_owned(), |task| format!("ended as {}", task.state));
                let log = std::fs::read_to_string(folder.join(format!("log-{n}.txt"))).unwrap_or_default();
                let said = log.lines().last().map(|line| format!(" ({})", human::clip(line, 300))).unwrap_or_default();
                format!("{name} {ending} without a result{said}")
            }
        }
    }
}
