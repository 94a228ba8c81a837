//! Slurm's own programs. Arguments reach them as they are, never through a shell.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::Path;
use std::process::Stdio;

use serde::{Deserialize, Serialize};
use tokio::process::Command;

use crate::error::{Error, Result};

/// The states that a task does not leave by itself. Any other word counts as unfinished.
const ENDED: [&str; 9] =
    ["COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL", "BOOT_FAIL", "DEADLINE", "PREEMPTED"];

/// The states in which a task is held until someone releases it.
const HELD: [&str; 3] = ["REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"];

/// Parts of the reasons for which a task stays pending until someone acts. Slurm gives some as sentences.
const NEVER_STARTS: [&str; 16] = [
    "BadConstraints",
    "DependencyNeverSatisfied",
    "InvalidAccount",
    "InvalidQOS",
    "JobHeld",
    "JobHoldMaxRequeue",
    "MaxMemPerLimit",
    "NotAllowed",
    "PartitionConfig",
    "PartitionInactive",
    "PartitionNodeLimit",
    "PartitionTimeLimit",
    "QOSMin",
    "ReservationDeleted",
    " held",
    " not permitted",
];

/// Every Slurm command may need this, and `task.sh` unsets it.
const SLURM_TOKEN: &str = "SLURM_JWT";

/// Parts of the names of variables that hold secrets.
const SECRETS: [&str; 7] = ["TOKEN", "SECRET", "PASSWORD", "CREDENTIAL", "_KEY", "JWT", "AUTH"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Array {
    pub id: String,
    pub cluster: Option<String>,
}

/// A task, as the queue shows it.
#[derive(Clone, Debug, PartialEq)]
pub struct TaskStatus {
    /// Such as `RUNNING`. It stays text, since new releases of Slurm add states.
    pub state: String,
    pub exit: Option<u32>,
    pub node: String,
    /// Why it is pending, in Slurm's words.
    pub reason: String,
}

impl TaskStatus {
    pub fn is_running(&self) -> bool {
        self.state == "RUNNING"
    }

    /// Why it waits, if it does and the scheduler has looked at it. Unless it is pending, its state says why.
    pub fn waits_for(&self) -> Option<&str> {
        match self.state.as_str() {
            "PENDING" => Some(self.reason.as_str()).filter(|reason| !matches!(*reason, "" | "None")),
            state => (!self.is_running() && !self.has_ended()).then_some(state),
        }
    }

    /// Why it will wait for ever, if it will. A limit on each job or node is one that this job alone exceeds.
    pub fn stuck_for(&self) -> Option<&str> {
        self.waits_for().filter(|reason| {
            let is_own_limit = reason.contains("Max") && (reason.contains("PerJob") || reason.contains("PerNode"));
            is_own_limit || HELD.contains(reason) || NEVER_STARTS.iter().any(|part| reason.contains(part))
        })
    }

    pub fn has_ended(&self) -> bool {
        ENDED.contains(&self.state.as_str())
    }
}

async fn output(command: &mut Command) -> Result<String> {
    let program = command.as_std().get_program().to_string_lossy().into_owned();
    let output = command.stdin(Stdio::null()).output().await;
    let output = output
        .map_err(|error| Error::Slurm(format!("{program} cannot be run: {error}; is this a Slurm login node?")))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr).trim().replace('\n', "; ");
        return Err(Error::Slurm(format!("{program} failed: {said}")));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Tasks inherit the environment, less every secret whose name does not start with one of `needed`.
pub fn sbatch(options: &[String], script: &Path, arguments: &[&OsStr], needed: &[&str]) -> Command {
    let mut sbatch = Command::new("sbatch");
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy().to_ascii_uppercase();
        let is_needed = text == SLURM_TOKEN || needed.iter().any(|start| text.starts_with(start));
        let is_secret = SECRETS.iter().any(|part| text.contains(part)) && !is_needed;
        // This describes the allocation that we are in, and would mislead the tasks.
        let is_ours = text == "SLURM_CPUS_PER_TASK";
        if is_secret || is_ours {
            sbatch.env_remove(name);
        }
    }
    // It gets its own process group, so that Ctrl-C cannot kill it after it has submitted the array
    // but before it has printed the id.
    sbatch.args(options).arg("--parsable").arg(script).args(arguments).process_group(0);
    sbatch
}

/// In megabytes, as far as Slurm knows and tells.
pub async fn most_node_memory() -> Option<usize> {
    let listed = output(Command::new("sinfo").args(["--noheader", "--exact", "--format=%m"])).await.ok()?;
    listed.split_whitespace().filter_map(|megabytes| megabytes.parse().ok()).max()
}

pub async fn submit(mut sbatch: Command) -> Result<Array> {
    let printed = output(&mut sbatch).await?;
    let line = printed.lines().last().unwrap_or_default().trim();
    let (id, cluster) = line.split_once(';').map_or((line, None), |(id, cluster)| (id, Some(cluster.to_owned())));
    if id.parse::<u64>().is_err() {
        return Err(Error::Slurm(format!("sbatch printed {line:?}, not a job id")));
    }
    Ok(Array { id: id.to_owned(), cluster })
}

impl Array {
    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.args(self.cluster.iter().map(|cluster| format!("--clusters={cluster}")));
        // The user's defaults for these programs could filter our own array out.
        for (name, _) in std::env::vars_os() {
            let text = name.to_string_lossy();
            if text.starts_with("SQUEUE_") || text.starts_with("SCANCEL_") {
                command.env_remove(name);
            }
        }
        command
    }

    /// The tasks that the controller still knows, by index.
    pub async fn tasks(&self) -> Result<HashMap<usize, TaskStatus>> {
        let mut squeue = self.command("squeue");
        squeue.args([
            "--noheader",
            "--array",
            "--states=all",
            "--Format=ArrayTaskID:24,State:24,exit_code:24,NodeList:80,Reason:200",
        ]);
        match output(squeue.arg(format!("--jobs={}", self.id))).await {
            Ok(listing) => Ok(listing.lines().filter_map(parse).collect()),
            Err(error) if error.to_string().contains("Invalid job id") => Ok(HashMap::new()),
            Err(error) => Err(error),
        }
    }

    pub async fn cancel(&self) -> Result<()> {
        output(self.command("scancel").args(["--quiet", &self.id])).await.map(drop)
    }
}

fn parse(line: &str) -> Option<(usize, TaskStatus)> {
    let mut fields = line.split_whitespace();
    let (index, state, exit) = (fields.next()?.parse().ok()?, fields.next()?.to_owned(), fields.next()?);
    // Newer releases print `code:signal`, and older ones the status as `wait` gives it.
    let exit = match exit.split_once(':') {
        Some((code, _)) => code.parse().ok(),
        None => exit.parse().ok().map(|status: u32| status >> 8),
    };
    // A pending task has no node, and its reason may hold spaces.
    let (node, reason) = match state.as_str() {
        "PENDING" => (String::new(), fields.collect::<Vec<_>>().join(" ")),
        _ => (fields.next().unwrap_or_default().to_owned(), String::new()),
    };
    Some((index, TaskStatus { state, exit, node, reason }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_of_an_exit_code_are_read() {
        for line in ["3  FAILED  23040  n1", "3  FAILED  90:0  n1"] {
            assert_eq!(
                parse(line),
                Some((
                    3,
                    TaskStatus { state: "FAILED".into(), exit: Some(90), node: "n1".into(), reason: String::new() }
                ))
            );
        }
        assert!(!parse("0 SOMETHING_NEW 0").unwrap().1.has_ended());
        assert_eq!(parse("CLUSTER: other"), None);
    }

    #[test]
    fn some_reasons_to_wait_never_pass() {
        let is_stuck = |line: String| parse(&line).unwrap().1.stuck_for().is_some();
        for reason in [
            "launch failed requeued held",
            "job requeued in held state",
            "JobHeldAdmin",
            "QOSMaxWallDurationPerJobLimit",
            "AssocMaxMemPerNode",
            "QOSMinGRES",
            "AccountNotAllowed",
            "QOSNotAllowed",
        ] {
            assert!(is_stuck(format!("0 PENDING 0   {reason}")), "{reason}");
        }
        for reason in ["Priority", "None", "QOSMaxJobsPerUserLimit", "QOSGrpCpuLimit", "BeginTime"] {
            assert!(!is_stuck(format!("0 PENDING 0   {reason}")), "{reason}");
        }
        let states = ["REQUEUE_HOLD", "SPECIAL_EXIT", "RESV_DEL_HOLD", "REQUEUED", "SUSPENDED", "RUNNING"];
        assert_eq!(states.map(|state| is_stuck(format!("0 {state} 0  None"))), [true, true, true, false, false, false]);
    }
}
