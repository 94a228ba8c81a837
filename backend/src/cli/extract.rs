//! `shardlens extract`, and the NumPy files that `preview` writes too.

use std::ops::Range;
use std::time::Instant;

use anyhow::Result;
use serde_json::json;
use shardlens_engine::Engine;
use shardlens_shared::api::Progress;
use shardlens_shared::container::npy_header;
use shardlens_shared::human;
use shardlens_shared::preview::{Address, PreviewRequest, PreviewTarget};

use shardlens_shared::source::Location;
use shardlens_shared::verdict::Status;
use shardlens_shared::view::parse_range;

use super::Output;
use super::destination::{Destination, Guard, OutputFile};
use super::engine::EngineOptions;
use super::input::{self, Places};
use super::progress::Meter;

/// A weight, or a part of it.
#[derive(clap::Args)]
pub struct Selection {
    source: Location,
    /// A name as `peek` lists it. A file with one array needs none
    #[arg(default_value = "", hide_default_value = true)]
    pub tensor: String,
    /// Only these indices of its first axis, such as the samples of a cache
    #[arg(long, value_name = "FROM:TO", value_parser = range, conflicts_with_all = ["slice", "rows", "columns"])]
    samples: Option<Range<u64>>,
    /// Only this one of its stacked experts
    #[arg(long, value_name = "N")]
    slice: Option<u64>,
    /// Only these rows; no others are read
    #[arg(long, value_name = "FROM:TO", value_parser = range)]
    rows: Option<Range<u64>>,
    /// Only these columns
    #[arg(long, value_name = "FROM:TO", value_parser = range)]
    columns: Option<Range<u64>>,
    #[command(flatten)]
    places: Places,
}

fn range(text: &str) -> Result<Range<u64>, &'static str> {
    parse_range(text).ok_or("a range is written as 0:64, 100: or :8, and never counts from the end")
}

impl Selection {
    pub fn request(&self) -> Result<PreviewRequest> {
        let source = input::read(self.source.clone())?;
        let of = Address { source, placement: self.places.clone().into(), tensor: self.tensor.clone() };
        Ok(PreviewRequest {
            slice: self.slice,
            samples: self.samples.clone(),
            rows: self.rows.clone(),
            columns: self.columns.clone(),
            ..PreviewRequest::new(of)
        })
    }
}

/// Write one weight, dequantized, as a NumPy array
#[derive(clap::Args)]
#[command(after_help = "Example:\n  shardlens extract hf://org/repo lm_head.weight --rows 0:64 --output rows.npy")]
pub struct Extract {
    #[command(flatten)]
    selection: Selection,
    /// The .npy file. It has float32, unless the weight is stored in a wider type
    #[arg(short, long, value_name = "FILE", value_parser = OutputFile::array_parser())]
    output: OutputFile,
    #[command(flatten)]
    engine: EngineOptions,
}

impl Extract {
    pub fn run(self, out: &mut Output) -> Result<Status> {
        let request = self.selection.request()?;
        let file = out.guard.open(&self.output)?;
        let engine = self.engine.start()?;
        let checkpoint = engine.open(&request.of.source, &request.of.placement)?;
        let (target, shape) = PreviewTarget::for_array(request, &checkpoint)?;
        Guard::spare(&self.output, &target.view)?;
        write_array(&engine, &target, &shape, file)?;
        let name = &target.weight.name;
        if out.is_json {
            out.answer(&[], json!({ "tensor": name, "shape": shape, "output": self.output.path }));
        } else {
            crate::say(format!("{} holds {} of {name}", self.output.path.display(), human::shape(&shape)));
        }
        Ok(Status::Passed)
    }
}

/// As float32, unless that would round the values.
pub fn write_array(engine: &Engine, target: &PreviewTarget, shape: &[u64], mut file: Destination) -> Result<()> {
    let PreviewTarget { view, window, .. } = target;
    let (dtype, width) = target.wide_type().map_or(("<f4", 4), |wide| (wide.numpy_name(), wide.bytes()));
    let mut progress =
        Progress { bytes: width.saturating_mul(window.elements()), ..Progress::new("decoding", "weight", 1) };
    file.begin(&npy_header(dtype, shape), progress.bytes)?;

    let (mut meter, started) = (Meter::new(), Instant::now());
    let mut append = |bytes: &[u8]| {
        progress.bytes_done += bytes.len() as u64;
        progress.seconds = started.elapsed().as_secs_f64();
        meter.show(&progress);
        file.append(bytes)
    };
    const { assert!(cfg!(target_endian = "little"), "floats are written as they lie in memory") };
    match target.wide_type() {
        Some(_) => engine.read_stored(view, window, width, append)?,
        None => engine.read(view, window, |values| append(bytemuck::cast_slice(values)))?,
    }
    file.write(&[])
}
