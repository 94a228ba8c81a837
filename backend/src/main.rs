//! The `shardlens` binary: the command line and the server, on top of the engine.

mod cli;
mod demo;
mod server;

use shardlens_engine::{env, hash, jobs, reports, say, source, state, values, work};

fn main() {
    let command = cli::parse();
    // These threads only move bytes; hashing and parsing have their own.
    let status = match tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build() {
        // Leaving from inside does not wait for reads that hang.
        Ok(runtime) => runtime.block_on(async { std::process::exit(command.run().await.into()) }),
        Err(error) => {
            say(format!("threads cannot be started: {error}"));
            2
        }
    };
    std::process::exit(status)
}

/// Ends at Ctrl-C, or when the system asks the process to end.
async fn interrupted() {
    use tokio::signal::unix::{SignalKind, signal};
    match (signal(SignalKind::interrupt()), signal(SignalKind::terminate())) {
        (Ok(mut interrupt), Ok(mut terminate)) => tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        },
        _ => std::future::pending().await,
    }
}
