//! `shardlens preview`.

use std::ops::Range;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;
use shardlens_engine::Engine;
use shardlens_engine::system::now;
use shardlens_shared::finding::{Finding, Status};
use shardlens_shared::header::npy_header;
use shardlens_shared::quant::Values;
use shardlens_shared::share::{Bundle, Check};
use shardlens_shared::source::Location;
use shardlens_shared::table::Table;
use shardlens_shared::values::{Address, PreviewRequest, Subjects};
use shardlens_shared::view::parse_range;

use super::destination::Destination;
use super::engine::{Device, EngineOptions};
use super::input::{self, Places};
use super::share::{Addresses, Sharing};
use super::{Output, png};

const EXAMPLES: &str = "\
Examples:
  shardlens preview ./model layers.3.ffn.experts.0.w1.weight --png w1.png
  shardlens preview hf://org/repo lm_head.weight --rows 0:64 --npy rows.npy
  shardlens preview model.gguf blk.0.ffn_down_exps.weight --slice 2 --device gpu";

/// Dequantize one weight, and show what it holds
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Preview {
    source: Location,
    /// A name as `peek` lists it
    tensor: String,
    /// Draw its heatmap, histogram, scales and codes
    #[arg(long, value_name = "FILE")]
    png: Option<PathBuf>,
    /// Write its values as float32
    #[arg(long, value_name = "FILE")]
    npy: Option<PathBuf>,
    /// Where to decode
    #[arg(long, value_enum, default_value_t)]
    device: Device,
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
    #[command(flatten)]
    engine: EngineOptions,
    #[command(flatten)]
    sharing: Sharing,
}

fn range(text: &str) -> Result<Range<u64>, &'static str> {
    parse_range(text).ok_or("a range is written as in Python: 0:64, 100: or :8")
}

impl Preview {
    pub async fn run(self, out: &mut Output) -> Result<Status> {
        let Self { source, tensor, png, npy, device, slice, rows, columns, places, mut engine, sharing } = self;
        engine.device = device;
        let of = Address { source: input::read(source)?, placement: places.into(), tensor };
        let png = png.as_deref().map(Destination::new).transpose()?;
        let npy = npy.as_deref().map(Destination::new).transpose()?;
        let engine = engine.start()?;
        let opened = engine.open(&of.source, &of.placement)?;
        let weight = opened.find(&of.tensor)?;
        if let Values::Broken(fault) = &weight.values
            && fault.status() == Status::Failed
        {
            let fault = weight.blame((**fault).clone());
            let mut bundle = Bundle::new(&opened.subject.name);
            bundle.add_check(Check::of_undecodable(&weight.name, fault.clone().into(), now()));
            let shared = sharing.share(Table::default, async { bundle }).await;
            return Ok(conclude(out, vec![fault], "It cannot be decoded.", json!({}), shared));
        }
        let request = PreviewRequest { of, minus: None, slice, rows, columns, pixels: Some(png::PIXELS) };
        let subjects = Subjects::new(&request, &opened, None)?;
        let preview = engine.preview(&subjects).map_err(|error| error.about(&weight.name))?;
        if let Some(png) = png {
            png.write(&png::encode(&preview)?)?;
        }
        if let Some(npy) = npy {
            write_npy(&engine, &subjects, npy)?;
        }
        if !out.is_json {
            out.line(&preview.tensor);
            out.table(&preview.table());
        }
        let bundle = async { Bundle::of_preview(&opened.subject.name, &request, preview.clone(), now()) };
        let shared = sharing.share(|| preview.table(), bundle).await;
        Ok(conclude(out, preview.findings(), &preview.caption(), preview.summary(), shared))
    }
}

/// Writes float32 values: the whole weight in its own shape, or the window as a matrix.
fn write_npy(engine: &Engine, target: &Subjects, mut file: Destination) -> Result<()> {
    let Subjects { weight, recipe, window, .. } = target;
    let shape = if *window == recipe.whole() { weight.shape.clone() } else { vec![window.height(), window.width()] };
    file.append(&npy_header("<f4", &shape))?;
    engine.read(recipe, window, |values| {
        let bytes: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        file.append(&bytes)
    })?;
    file.write(&[])
}

/// Ends the command, with what came of sharing its result.
fn conclude(
    out: &mut Output,
    findings: Vec<Finding>,
    summary: &str,
    answer: serde_json::Value,
    (addresses, failures): (Addresses, Vec<Finding>),
) -> Status {
    #[derive(serde::Serialize)]
    struct Answer<'a> {
        #[serde(flatten)]
        answer: serde_json::Value,
        #[serde(flatten)]
        addresses: &'a Addresses,
    }
    let status = out.conclude(&[findings, failures].concat(), summary, Answer { answer, addresses: &addresses });
    if !out.is_json {
        addresses.print(out);
    }
    status
}
