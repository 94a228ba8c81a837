//! The command line and the server, on top of the engine. They are a library so that the plain binary and the
//! Python wheel can both be the `shardlens` command.

mod cli;
mod demo;
mod server;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::sync::OnceLock;

use tokio::signal::unix::{SignalKind, signal};

pub use cli::{Opening, warnings_to};

/// The script that started this process, if an interpreter runs it. Slurm tasks must run that script too.
static SCRIPT: OnceLock<PathBuf> = OnceLock::new();

/// Runs one command, and ends the process with its status. The first of the `arguments` names the program.
pub fn run(arguments: Vec<OsString>, script: Option<PathBuf>) -> ! {
    if let Some(script) = script {
        SCRIPT.get_or_init(|| script);
    }
    let command = cli::parse(&arguments);
    // These threads only serve HTTP and wait for signals; the engine has its own.
    let status = match tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build() {
        // Exit here: dropping the runtime would wait for a hung read.
        Ok(runtime) => runtime.block_on(async { std::process::exit(command.run().await.into()) }),
        Err(error) => {
            say(format!("threads cannot be started: {error}"));
            2
        }
    };
    std::process::exit(status)
}

/// A line on stderr, which may hold text from files.
fn say(message: impl AsRef<str>) {
    _ = writeln!(std::io::stderr(), "shardlens: {}", shardlens_shared::human::printable(message.as_ref()));
}

/// Ends at Ctrl-C, or when the system asks the process to end. Those are caught from this call on,
/// even before the future is first polled.
fn interrupted() -> impl Future<Output = ()> {
    let signals = (signal(SignalKind::interrupt()), signal(SignalKind::terminate()));
    async {
        match signals {
            (Ok(mut interrupt), Ok(mut terminate)) => tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            },
            _ => std::future::pending().await,
        }
    }
}
