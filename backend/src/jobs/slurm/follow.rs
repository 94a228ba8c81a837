//! Follows a job array to its end. Results are learnt from files; the queue is asked seldom, and
//! only to learn that a task will write no more of them.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use shardlens_shared::api::Progress;
use shardlens_shared::human;

use super::commands::Seen;
use super::{Attempt, grace};
use crate::jobs::run::Tally;
use crate::jobs::{Run, Unit, ledger};
use crate::state;

const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const LONGEST_FILE_PAUSE: Duration = Duration::from_secs(3);

/// A busy controller times out now and then; this many failures in a row are something else.
const QUEUE_FAILURES: u32 = 10;

/// The exit codes of `task.sh`, and the shell's for a program that it cannot start.
const NO_BINARY: [u32; 3] = [90, 126, 127];
const NO_STATE: u32 = 91;

/// The queue's view of an array, refreshed at growing intervals.
struct Queue<'a> {
    attempt: &'a Attempt,
    /// A task that the controller forgets keeps its last ending.
    tasks: HashMap<usize, Seen>,
    /// Since when no task has been at work.
    idle_since: Option<Instant>,
    asked_at: Instant,
    pause: Duration,
    failures: u32,
}

impl Queue<'_> {
    async fn refresh(&mut self) -> Result<()> {
        if self.asked_at.elapsed() < self.pause {
            return Ok(());
        }
        match self.attempt.array.tasks().await {
            Ok(listed) => {
                self.tasks.retain(|_, task| task.has_ended());
                self.tasks.extend(listed);
                let is_idle = self.tasks.values().all(Seen::has_ended);
                self.idle_since = is_idle.then(|| self.idle_since.unwrap_or_else(Instant::now));
                self.failures = 0;
            }
            Err(_) if self.failures < QUEUE_FAILURES => self.failures += 1,
            Err(error) => return Err(error).context("the tasks may still be running; resume the job later"),
        }
        (self.asked_at, self.pause) = (Instant::now(), self.pause.mul_f64(1.5).min(LONGEST_PAUSE));
        Ok(())
    }

    /// Whether task `n` ended before it could have written anything.
    fn never_started(&self, n: usize) -> bool {
        self.tasks.get(&n).and_then(|task| task.exit).is_some_and(|exit| exit == NO_STATE || NO_BINARY.contains(&exit))
    }

    fn stage(&self) -> String {
        let running = self.tasks.values().filter(|task| task.state == "RUNNING").count();
        let doing = match running {
            _ if self.idle_since.is_some() => "ended, waiting for late results".to_owned(),
            0 => "queued".to_owned(),
            _ => format!("{running} of {} running", human::count(self.attempt.tasks.len(), "task")),
        };
        format!("Slurm job {} ({doing})", self.attempt.array.id)
    }

    /// Why task `n` left units undone.
    fn cause(&self, n: usize, folder: &Path) -> String {
        let name = format!("Slurm task {}_{n}", self.attempt.array.id);
        let shared = "it must be on a file system that the nodes share";
        match self.tasks.get(&n) {
            Some(Seen { exit: Some(NO_STATE), node, .. }) => {
                format!(
                    "{name} on node {node} cannot see the state folder {}; {shared} (SHARDLENS_STATE_DIR)",
                    state::folder().display()
                )
            }
            Some(Seen { exit: Some(exit), node, .. }) if NO_BINARY.contains(exit) => {
                format!("{name} on node {node} cannot run the binary {}; {shared}", self.attempt.binary.display())
            }
            seen => {
                let ending =
                    seen.map_or("vanished from the queue".to_owned(), |task| format!("ended as {}", task.state));
                let log = std::fs::read_to_string(folder.join(format!("log-{n}.txt"))).unwrap_or_default();
                let said = log.lines().last().map(|line| format!(" ({})", human::clip(line, 300))).unwrap_or_default();
                format!("{name} {ending} without a result{said}; --resume does only what is left")
            }
        }
    }
}

pub(super) async fn follow<U: Unit>(run: &Run, attempt: &Attempt, tally: &mut Tally<'_, U>) -> Result<()> {
    let (folder, grace) = (Attempt::folder(&run.folder, &attempt.id), grace()?);
    // Equal units, such as a tied weight's two comparisons, share one result.
    let mut open: HashMap<String, Vec<usize>> = HashMap::new();
    tally.open().into_iter().for_each(|n| open.entry(tally.units[n].key()).or_default().push(n));
    let (asked_at, pause) = (Instant::now(), FIRST_PAUSE);
    let mut queue = Queue { attempt, tasks: HashMap::new(), idle_since: None, asked_at, pause, failures: 0 };
    let (start, mut seen, mut ended_bytes) = (tally.progress(), HashSet::new(), 0);
    let (mut working_since, mut file_pause) = (None, Duration::from_millis(200));
    loop {
        for record in ledger::read::<U>(&run.folder.results(), &attempt.id, &mut seen) {
            for n in open.remove(&record.key).unwrap_or_default() {
                ended_bytes += tally.units[n].size();
                tally.outcomes[n] = Some(record.outcome.clone());
            }
        }
        let mut owing = (0..attempt.tasks.len()).filter(|&n| attempt.tasks[n].iter().any(|key| open.contains_key(key)));
        if owing.all(|n| queue.never_started(n)) || queue.idle_since.is_some_and(|since| since.elapsed() > grace) {
            break;
        }
        queue.refresh().await?;
        let reports = state::names(&folder).into_iter().filter(|name| name.starts_with("progress-"));
        let reported: u64 = reports.filter_map(|name| state::read::<u64>(&folder.join(name)).ok()).sum();
        let bytes_done = reported.max(ended_bytes).min(start.bytes);
        if bytes_done == 0 {
            working_since = Some(Instant::now());
        }
        let seconds = working_since.map_or(0.0, |since| since.elapsed().as_secs_f64());
        run.report(Progress {
            stage: queue.stage(),
            done: start.total - open.len(),
            bytes_done,
            seconds,
            ..start.clone()
        });
        tokio::time::sleep(file_pause).await;
        file_pause = file_pause.mul_f64(1.1).min(LONGEST_FILE_PAUSE);
    }
    for (task, keys) in attempt.tasks.iter().enumerate() {
        let cause = std::cell::LazyCell::new(|| queue.cause(task, &folder));
        keys.iter()
            .filter_map(|key| open.remove(key))
            .flatten()
            .for_each(|n| tally.outcomes[n] = Some(Err(cause.clone())));
    }
    for n in open.into_values().flatten() {
        tally.outcomes[n] = Some(Err("it changed after the Slurm job was submitted; --resume does it".to_owned()));
    }
    Ok(())
}
