//! Follows a job array to its end, by the files that its tasks write.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use shardlens_shared::api::Progress;
use shardlens_shared::work::{Runner, Unit};

use super::Attempt;
use super::queue::Queue;
use crate::error::Result;
use crate::jobs::outcomes::Outcomes;
use crate::jobs::results::{self, Record, key_of};
use crate::jobs::run::Run;
use crate::state;

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

pub(super) struct Follower<'a, 't, U: Unit> {
    run: &'a Run,
    attempt: &'a Attempt,
    outcomes: &'a mut Outcomes<'t, U>,
    /// The positions of the units that are waited for, by key. Equal units, such as a tied weight's
    /// two comparisons, share one result.
    awaited: HashMap<String, Vec<usize>>,
    /// The result files that were read.
    seen: HashSet<String>,
    /// Whether an earlier run submitted the array, so that its tasks may have read older files.
    is_inherited: bool,
}

impl<'a, 't, U: Unit> Follower<'a, 't, U> {
    pub fn new(run: &'a Run, attempt: &'a Attempt, outcomes: &'a mut Outcomes<'t, U>) -> Self {
        let mut awaited: HashMap<String, Vec<usize>> = HashMap::new();
        for position in outcomes.pending() {
            awaited.entry(key_of(&outcomes.units[position])).or_default().push(position);
        }
        Self { run, attempt, outcomes, awaited, seen: HashSet::new(), is_inherited: false }
    }

    /// For the array of an earlier run. What it has recorded so far for a unit that is still pending is
    /// a failure, or is about a file that has changed since. Such a unit stays pending, to be submitted anew.
    pub fn inherited(mut self) -> Self {
        for record in self.new_records() {
            self.awaited.remove(&record.key);
        }
        Self { is_inherited: true, ..self }
    }

    /// Gives an outcome to each awaited unit that the array has a task for.
    pub async fn follow(mut self) -> Result<()> {
        let mut queue = Queue::new(self.attempt);
        let start = self.outcomes.progress();
        let mut working_since = Instant::now();
        let mut pause = FIRST_PAUSE;
        loop {
            for record in self.new_records() {
                if self.is_stale(&record) {
                    self.awaited.remove(&record.key);
                } else {
                    self.settle(&record.key, &record.outcome);
                }
            }
            // This also holds when every task has finished.
            let expects_nothing = self.unfinished_tasks().iter().all(|&task| queue.never_started(task));
            if expects_nothing || queue.is_idle_for(self.run.config.slurm_grace) {
                break;
            }
            queue.refresh().await?;
            let now = self.outcomes.progress();
            let bytes_done = self.bytes_reported().max(start.bytes - now.bytes).min(start.bytes);
            // Time in the queue would spoil the estimate of the speed.
            if bytes_done == 0 {
                working_since = Instant::now();
            }
            let seconds = working_since.elapsed().as_secs_f64();
            self.run.set_progress(Progress { stage: queue.stage(), bytes: start.bytes, bytes_done, seconds, ..now });
            tokio::time::sleep(pause).await;
            pause = pause.mul_f64(1.1).min(LONGEST_PAUSE);
        }
        for task in self.unfinished_tasks() {
            let outcome = Err(queue.cause(task, &self.folder(), &self.run.config.state_dir));
            self.attempt.tasks[task].iter().for_each(|key| self.settle(key, &outcome));
        }
        Ok(())
    }

    fn folder(&self) -> PathBuf {
        Attempt::folder(&self.run.folder, &self.attempt.id)
    }

    fn new_records(&mut self) -> Vec<Record<U::Output>> {
        results::read::<U>(&self.run.folder.results(), &self.attempt.id, &mut self.seen)
    }

    /// Whether a result that arrives late was computed before its file was rewritten. This run's own
    /// tasks read after it has seen the files, so the check at its end covers them.
    fn is_stale(&self, record: &Record<U::Output>) -> bool {
        let Some(&[position, ..]) = self.awaited.get(&record.key).map(Vec::as_slice) else { return false };
        self.is_inherited
            && self.run.files.contradicts(&self.outcomes.units[position].files(), record.version.as_deref())
    }

    fn settle(&mut self, key: &str, outcome: &Result<U::Output, String>) {
        for n in self.awaited.remove(key).unwrap_or_default() {
            self.outcomes.by_unit[n] = Some(outcome.clone());
        }
    }

    /// The tasks that have units which are still awaited.
    fn unfinished_tasks(&self) -> Vec<usize> {
        let is_unfinished = |task: &usize| self.attempt.tasks[*task].iter().any(|key| self.awaited.contains_key(key));
        (0..self.attempt.tasks.len()).filter(is_unfinished).collect()
    }

    /// The bytes that the tasks say they have read.
    fn bytes_reported(&self) -> u64 {
        let folder = self.folder();
        let reports = state::names(&folder).into_iter().filter(|name| name.starts_with("progress-"));
        reports.filter_map(|name| state::read::<u64>(&folder.join(name)).ok()).sum()
    }
}
