//! The options that set the engine up, and its warnings on stderr.

use std::fmt::Debug;
use std::num::NonZeroUsize;

use anyhow::Result;
use clap::builder::{EnumValueParser, TypedValueParser};
use shardlens_engine::{Config, DeviceChoice, Engine, Kernel};
use shardlens_shared::human;
use shardlens_shared::verdict::Status;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::prelude::*;

use super::Output;

#[derive(Clone, Copy, Default, clap::Args)]
#[group(skip)]
pub struct EngineOptions {
    /// Threads to work on [default: the cores granted; at most 8 outside a Slurm allocation]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Force one SHA-256 kernel [default: the fastest for the files at hand]
    #[arg(long, env = "SHARDLENS_KERNEL", hide_short_help = true)]
    #[arg(value_parser = EnumValueParser::<KernelName>::new().try_map(KernelName::if_supported))]
    kernel: Option<Kernel>,
    /// Only some commands have `--device`, and those fill this in.
    #[arg(skip)]
    pub device: Device,
}

impl EngineOptions {
    pub fn config(self) -> Result<Config> {
        let mut config = Config::from_env()?;
        config.threads = self.jobs;
        config.kernel = self.kernel;
        config.slurm_binary = crate::SCRIPT.get().cloned();
        config.device = match self.device {
            Device::Auto => DeviceChoice::Auto,
            Device::Cpu => DeviceChoice::Cpu,
            Device::Gpu => DeviceChoice::Gpu,
        };
        Ok(config)
    }

    pub fn start(self) -> Result<Engine> {
        Ok(Engine::new(self.config()?)?)
    }
}

/// The engine of a command that has no options for it.
pub fn engine() -> Result<Engine> {
    EngineOptions::default().start()
}

/// `shardlens gpu`.
pub fn describe_gpu(out: &mut Output) -> Result<Status> {
    let gpu = engine()?.gpu()?;
    if out.is_json {
        out.answer(&[], gpu);
    } else {
        let kind = if gpu.is_hardware { "hardware" } else { "software" };
        out.line(format!("{} ({kind}) takes {}/s.", gpu.name, human::bytes(gpu.upload_bytes_per_second as u64)));
    }
    Ok(Status::Passed)
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Device {
    /// A hardware GPU where a trial shows it to be faster, and else the CPU
    #[default]
    Auto,
    Cpu,
    /// Any adapter, software ones included
    Gpu,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum KernelName {
    /// One stream at a time, through the `sha2` crate
    Single,
    /// Two interleaved streams on the SHA extensions
    ShaNiX2,
    /// Sixteen streams in the lanes of AVX-512
    Avx512,
}

impl KernelName {
    fn if_supported(self) -> Result<Kernel, &'static str> {
        let kernel = match self {
            Self::Single => Kernel::Single,
            Self::ShaNiX2 => Kernel::ShaNiPair,
            Self::Avx512 => Kernel::Avx512,
        };
        if kernel.is_supported() { Ok(kernel) } else { Err("this processor lacks the instructions for it") }
    }
}

/// Prints the engine's warnings as plain lines. A server has them in its log instead.
pub fn print_warnings() {
    warnings_to(crate::say).init();
}

/// A subscriber that hands each of the engine's warnings to `take`, as a plain line.
pub fn warnings_to(take: impl Fn(String) + Send + Sync + 'static) -> impl Subscriber + Send + Sync {
    let warnings = Targets::new().with_target("shardlens_engine", Level::WARN);
    tracing_subscriber::registry().with(PlainLines(take)).with(warnings)
}

struct PlainLines<F>(F);

impl<S: Subscriber, F: Fn(String) + 'static> Layer<S> for PlainLines<F> {
    fn on_event(&self, event: &Event, _: Context<S>) {
        event.record(&mut |_: &Field, message: &dyn Debug| self.0(format!("{message:?}")));
    }
}
