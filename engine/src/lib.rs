//! Runs the checks of `shardlens-shared` on a real machine: its disks, the network, its cores, a
//! GPU and Slurm. The `shardlens` command and its server are thin layers on top of this crate.
//!
//! A [`Config`] holds every setting, and an [`Engine`] is made from one. The engine opens
//! checkpoints and reads their values, and runs each long check as a [`Job`].
//!
//! ```no_run
//! use shardlens_engine::{Config, Engine};
//! use shardlens_shared::api::{Request, ScanRequest, Task};
//! use shardlens_shared::checkpoint::Input;
//!
//! let engine = Engine::new(Config::from_env()?)?;
//! let source = Input::At("/scratch/model".parse()?);
//! let scan = Task::Scan(ScanRequest { source, placement: Default::default() });
//! let report = engine.start(Request::new(scan))?.wait()?;
//! println!("{}: {}", report.status(), report.summary());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The engine prints nothing. What a user should hear along the way, such as that the CPU has taken
//! over from a GPU, is logged as a `tracing` warning.

#![warn(missing_docs)]

mod arrays;
mod config;
mod engine;
mod error;
mod hash;
mod jobs;
mod platform;
mod reports;
mod runtime;
mod source;
mod state;
pub mod system;
mod values;
mod work;

pub use arrays::{Arrays, Watcher};
pub use config::Config;
pub use engine::Engine;
pub use error::{Error, Result};
pub use hash::{HashInput, Hashing, Kernel};
pub use jobs::Job;
pub use reports::SavedReports;
pub use source::{Access, Confinement};
pub use values::{DeviceChoice, GpuInfo};
