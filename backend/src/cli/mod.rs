//! The command line. Each command parses, calls, and renders.

mod check;
mod demo;
mod destination;
mod diff;
mod engine;
mod extract;
mod fingerprint;
mod hash;
mod help;
mod history;
mod input;
mod job;
mod manifest;
mod opening;
mod output;
mod peek;
mod png;
mod preview;
mod progress;
mod ranking;
mod runner;
mod scan;
mod serve;
mod share;
mod show;
mod site;
mod strict;
mod terminal;
mod trust;
mod verify;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
use shardlens_shared::verdict::Status;

use self::destination::Guard;
use self::engine::engine;
pub use self::engine::warnings_to;
pub use self::opening::Opening;
use self::output::Output;

const SOURCES: &str = "\
A SOURCE is a file, a folder, a manifest or index, an http(s) URL, hf://org/repo[@revision][/path],
a Hub page address, or s3://bucket/prefix.

Exit status: 0 passed, 1 failed, 2 incomplete (something could not be checked or used).

Examples:
  shardlens check /scratch/model
  shardlens check hf://distilbert/distilgpt2 --depth headers
  shardlens check-conversion /scratch/model model-Q4_K_M.gguf
  shardlens serve /scratch/model";

/// Look inside sharded model checkpoints, and check them against their manifests
#[derive(Parser)]
#[command(name = "shardlens", version, after_help = SOURCES, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON object instead of tables
    #[arg(long, global = true)]
    json: bool,
    /// Those of the command, which also say what it reads and writes.
    #[arg(skip)]
    arguments: ArgMatches,
}

#[derive(Subcommand)]
enum Command {
    Check(check::Check),
    Demo(demo::Demo),
    Serve(serve::Serve),
    Show(show::Show),
    Peek(peek::Peek),
    Verify(verify::Verify),
    Hash(hash::Hash),
    Manifest(manifest::Manifest),
    Sign(manifest::Sign),
    Fingerprint(fingerprint::Fingerprint),
    Preview(preview::Preview),
    Extract(extract::Extract),
    Scan(scan::Scan),
    Diff(diff::Diff),
    CheckMerge(diff::CheckMerge),
    CheckConversion(diff::CheckConversion),
    Jobs(history::Jobs),
    Cancel(history::Cancel),
    Share(share::Share),
    Reports(share::Reports),
    Site(site::Site),
    /// Name the GPU that `--device gpu` would use, and measure how fast it takes data
    Gpu,
    /// Print the completions for a shell
    #[command(after_help = "Example:\n  source <(shardlens completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
    /// What each task of a Slurm job runs
    #[command(hide = true)]
    SlurmTask {
        plan: PathBuf,
    },
}

/// Reads the arguments, or exits.
pub fn parse(words: &[OsString]) -> Cli {
    let parsed = help::with_groups(Cli::command()).try_get_matches_from(words).and_then(|matches| {
        let arguments = matches.subcommand().map(|(_, arguments)| arguments.clone()).unwrap_or_default();
        Ok(Cli { arguments, ..Cli::from_arg_matches(&matches)? })
    });
    parsed.unwrap_or_else(|error| {
        if !error.use_stderr() {
            error.exit()
        }
        _ = error.print();
        if words.iter().any(|word| word == "--json") {
            Output::new(true).failure(&usage_fault(&error));
        }
        // `sha256sum` exits with 1 on bad usage.
        std::process::exit(if words.get(1).is_some_and(|command| command == "hash") { 1 } else { 2 })
    })
}

/// What is wrong with the arguments, in one line and without the usage.
fn usage_fault(error: &clap::Error) -> String {
    let text = error.to_string();
    let cause = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
    cause.split_whitespace().collect::<Vec<_>>().join(" ")
}

impl Cli {
    /// Returns the exit status.
    pub async fn run(self) -> u8 {
        let out = &mut Output::new(self.json);
        let is_hash = matches!(self.command, Command::Hash(_));
        if !matches!(self.command, Command::Serve(_) | Command::Demo(_)) {
            engine::print_warnings();
        }
        let checks_digests = matches!(self.command, Command::Check(_) | Command::Verify(_));
        out.guard = Guard::from_arguments(&self.arguments, checks_digests).await;
        let result = self.command.run(out).await;
        let status = result.unwrap_or_else(|error| {
            let cause = format!("{error:#}");
            if let Some(sharing) = share::Sharing::from_arguments(&self.arguments) {
                sharing.write_failure(&out.guard, &cause);
            }
            out.failure(&cause)
        });
        let status = status.max(out.finish());
        if is_hash { status.exit_code().min(1) } else { status.exit_code() }
    }
}

impl Command {
    async fn run(self, out: &mut Output) -> Result<Status> {
        out.guard.check_all()?;
        match self {
            Self::Check(command) => command.run(out).await,
            Self::Demo(command) => command.run(out).await,
            Self::Serve(command) => command.run(out).await,
            Self::Show(command) => command.run(out).await,
            Self::Peek(command) => command.run(out).await,
            Self::Verify(command) => command.run(out).await,
            Self::Hash(command) => command.run(out).await,
            Self::Manifest(command) => command.run(out).await,
            Self::Sign(command) => command.run(out).await,
            Self::Preview(command) => command.run(out).await,
            Self::Fingerprint(command) => command.run(out).await,
            Self::Extract(command) => command.run(out),
            Self::Scan(command) => command.run(out).await,
            Self::Diff(command) => command.run(out).await,
            Self::CheckMerge(command) => command.run(out).await,
            Self::CheckConversion(command) => command.run(out).await,
            Self::Share(command) => command.run(out).await,
            Self::Reports(command) => command.run(out),
            Self::Site(command) => command.run(out),
            Self::Completions { shell } => Ok(completions(shell, out)),
            Self::Gpu => engine::describe_gpu(out),
            Self::Jobs(command) => command.run(out),
            Self::Cancel(command) => command.run(out),
            Self::SlurmTask { plan } => slurm_task(&plan),
        }
    }
}

fn slurm_task(plan: &Path) -> Result<Status> {
    engine()?.run_slurm_task(plan)?;
    Ok(Status::Passed)
}

fn completions(shell: clap_complete::Shell, out: &mut Output) -> Status {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "shardlens", &mut script);
    out.raw(&script);
    Status::Passed
}
