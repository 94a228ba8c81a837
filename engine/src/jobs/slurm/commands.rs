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
}

impl TaskStatus {
    pub fn is_running(&self) -> bool {
        self.state == "RUNNING"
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
        let is_secret =
            SECRETS.iter().any(|part| text.contains(part)) && !needed.iter().any(|start| text.starts_with(start));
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
            "--Format=ArrayTaskID:24,State:24,exit_code:24,NodeList:80",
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
    Some((index, TaskStatus { state, exit, node: fields.next().unwrap_or_default().to_owned() }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_of_an_exit_code_are_read() {
        for line in ["3  FAILED  23040  n1", "3  FAILED  90:0  n1"] {
            assert_eq!(
                parse(line),
                Some((3, TaskStatus { state: "FAILED".into(), exit: Some(90), node: "n1".into() }))
            );
        }
        assert!(!parse("0 SOMETHING_NEW 0").unwrap().1.has_ended());
        assert_eq!(parse("CLUSTER: other"), None);
    }
}
