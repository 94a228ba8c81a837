//! `shardlens preview`.

use std::ops::Range;
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};
use shardlens_engine::Engine;
use shardlens_engine::system::now;
use shardlens_shared::header::npy_header;
use shardlens_shared::model::Checkpoint;
use shardlens_shared::preview::PreviewTarget;
use shardlens_shared::quant::Values;
use shardlens_shared::share::{Bundle, Check};
use shardlens_shared::source::Location;
use shardlens_shared::table::Table;
use shardlens_shared::values::{Address, PreviewRequest};
use shardlens_shared::verdict::{Status, Verdict};
use shardlens_shared::view::parse_range;

use super::destination::Destination;
use super::engine::{Device, EngineOptions};
use super::input::{self, Places};
use super::share::{Addresses, Sharing};
use super::strict::Strictness;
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
    strictness: Strictness,
    #[command(flatten)]
    engine: EngineOptions,
    #[command(flatten)]
    sharing: Sharing,
}

fn range(text: &str) -> Result<Range<u64>, &'static str> {
    parse_range(text).ok_or("a range is written as in Python: 0:64, 100: or :8")
}

#[derive(Serialize)]
struct Answer<'a> {
    #[serde(flatten)]
    verdict: &'a Verdict,
    #[serde(flatten)]
    details: Value,
    #[serde(flatten)]
    addresses: &'a Addresses,
}

impl Preview {
    pub async fn run(mut self, out: &mut Output) -> Result<Status> {
        let request = self.request()?;
        // First, so that a file that cannot be written is told before any value is read.
        let png = self.png.as_deref().map(Destination::new).transpose()?;
        let npy = self.npy.as_deref().map(Destination::new).transpose()?;
        self.engine.device = self.device;
        let engine = self.engine.start()?;
        let checkpoint = engine.open(&request.of.source, &request.of.placement)?;
        let target = match PreviewTarget::new(&request, &checkpoint, None) {
            Ok(target) => target,
            Err(error) => return self.fail_if_damaged(out, &checkpoint).await.ok_or(error.into()),
        };

        let preview = engine.preview(&target).map_err(|error| error.about(&target.weight.name))?;
        if let Some(png) = png {
            png.write(&png::encode(&preview)?)?;
        }
        if let Some(npy) = npy {
            write_npy(&engine, &target, npy)?;
        }
        if !out.is_json {
            out.line(&preview.tensor);
            out.table(&preview.table());
        }
        let mut verdict = preview.verdict();
        self.strictness.apply(&mut verdict);
        let bundle = async {
            self.strictness.applied_to(Bundle::of_preview(checkpoint.name(), &request, preview.clone(), now()))
        };
        let (addresses, failures) = self.sharing.share(|| preview.table(), bundle).await;
        verdict.add(failures.into_iter().map(Into::into));
        Ok(conclude(
            out,
            Answer { verdict: &verdict, details: preview.summary(), addresses: &addresses },
            &preview.caption(),
        ))
    }

    fn request(&self) -> Result<PreviewRequest> {
        let source = input::read(self.source.clone())?;
        Ok(PreviewRequest {
            of: Address { source, placement: self.places.clone().into(), tensor: self.tensor.clone() },
            minus: None,
            slice: self.slice,
            rows: self.rows.clone(),
            columns: self.columns.clone(),
            pixels: Some(png::PIXELS),
        })
    }

    /// A weight that cannot be decoded because it is damaged has failed. For any other reason there
    /// is no verdict on it, and this gives `None`.
    async fn fail_if_damaged(&self, out: &mut Output, checkpoint: &Checkpoint) -> Option<Status> {
        let weight = checkpoint.find(&self.tensor).ok()?;
        let fault = match &weight.values {
            Values::Broken(fault) if fault.status() == Status::Failed => weight.blame((**fault).clone()),
            _ => return None,
        };
        let check = Check::of_undecodable(&weight.name, fault.into(), now());
        let mut verdict = check.verdict.clone();
        let mut bundle = Bundle::new(checkpoint.name());
        bundle.add_check(check);
        let (addresses, failures) = self.sharing.share(Table::default, async { bundle }).await;
        verdict.add(failures.into_iter().map(Into::into));
        Some(conclude(
            out,
            Answer { verdict: &verdict, details: json!({}), addresses: &addresses },
            "It cannot be decoded.",
        ))
    }
}

/// Writes float32 values: the whole weight in its own shape, or the window as a matrix.
fn write_npy(engine: &Engine, target: &PreviewTarget, mut file: Destination) -> Result<()> {
    let PreviewTarget { view, window, .. } = target;
    let shape = if *window == view.whole() { view.shape().to_vec() } else { vec![window.height(), window.width()] };
    file.append(&npy_header("<f4", &shape))?;
    engine.read(view, window, |values| {
        let bytes: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        file.append(&bytes)
    })?;
    file.write(&[])
}

fn conclude(out: &mut Output, answer: Answer, summary: &str) -> Status {
    if out.is_json {
        out.json(&answer);
    } else {
        out.conclusion(answer.verdict, summary);
        answer.addresses.print(out);
    }
    answer.verdict.status()
}
