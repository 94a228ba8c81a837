//! The `shardlens` binary: the command line and the server, on top of the engine.

mod cli;
mod demo;
mod server;

use std::io::Write;

use tokio::signal::unix::{SignalKind, signal};

fn main() {
    let command = cli::parse();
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
