//! A source and its options, for a program that opens it without a command. They mean what they do to `extract`.

use std::ffi::OsString;

use anyhow::{Result, anyhow};
use clap::Parser;
use shardlens_engine::{Config, system};
use shardlens_shared::checkpoint::{Input, PathMapping};
use shardlens_shared::source::Location;

use super::engine::EngineOptions;
use super::input::{self, Places};

#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct Arguments {
    source: Location,
    #[command(flatten)]
    places: Places,
    #[command(flatten)]
    engine: EngineOptions,
}

/// What to open, and with which settings.
pub struct Opening {
    pub source: Input,
    pub placement: PathMapping,
    pub config: Config,
}

impl Opening {
    /// Paths are made absolute, as the program may change its working folder before it reads them.
    pub fn parse(words: &[OsString]) -> Result<Self> {
        let arguments = Arguments::try_parse_from(words).map_err(|error| anyhow!(super::usage_fault(&error)))?;
        let (mut source, mut placement) = (input::read(arguments.source)?, PathMapping::from(arguments.places));
        source.at_mut().into_iter().chain(placement.places()).for_each(system::make_absolute);
        Ok(Self { source, placement, config: arguments.engine.config()? })
    }
}
