//! `shardlens preview`.

use anyhow::Result;
use shardlens_engine::system::now;
use shardlens_shared::model::Checkpoint;
use shardlens_shared::preview::{self, PreviewRequest, PreviewTarget};
use shardlens_shared::share::{Bundle, Check};
use shardlens_shared::verdict::Status;

use super::destination::{Guard, OutputFile};
use super::engine::{Device, EngineOptions};
use super::extract::{Selection, write_array};
use super::share::{Joined, Sharing};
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
    #[command(flatten)]
    selection: Selection,
    /// Draw its heatmap, histogram, scales and codes
    #[arg(long, value_name = "FILE")]
    png: Option<OutputFile>,
    /// Write its values as float32, or as they are stored if that is wider
    #[arg(long, value_name = "FILE", value_parser = OutputFile::array_parser())]
    npy: Option<OutputFile>,
    /// Where to decode
    #[arg(long, value_enum, default_value_t)]
    device: Device,
    #[command(flatten)]
    strictness: Strictness,
    #[command(flatten)]
    engine: EngineOptions,
    #[command(flatten)]
    sharing: Sharing,
}

impl Preview {
    pub async fn run(mut self, out: &mut Output) -> Result<Status> {
        let request = PreviewRequest { pixels: Some(png::PIXELS), ..self.selection.request()? };
        // First, so that a file that cannot be written is told before any value is read.
        let png = self.png.as_ref().map(|file| out.guard.open(file)).transpose()?;
        let npy = self.npy.as_ref().map(|file| out.guard.open(file)).transpose()?;
        self.engine.device = self.device;
        let engine = self.engine.start()?;
        let checkpoint = engine.open(&request.of.source, &request.of.placement)?;
        let target = match PreviewTarget::new(&request, &checkpoint, None) {
            Ok(target) => target,
            Err(error) => return self.fail_if_damaged(out, &checkpoint).await.ok_or(error.into()),
        };

        self.npy.iter().try_for_each(|file| Guard::spare(file, &target.view))?;

        let preview = engine.preview(&target).map_err(|error| error.about(&target.weight.name))?;
        if let Some(png) = png {
            png.write(&png::encode(&preview)?)?;
        }
        if let Some(npy) = npy {
            let PreviewTarget { view, window, .. } = &target;
            let is_whole = *window == view.whole();
            let shape = if is_whole { view.shape().to_vec() } else { request.array_shape(view.shape(), window) };
            write_array(&engine, &target, &shape, npy)?;
        }
        if !out.is_json {
            out.line(&preview.tensor);
            out.table(&preview.table());
        }
        let mut verdict = preview::verdict(&preview);
        self.strictness.apply(&mut verdict);
        let bundle = async {
            self.strictness.applied_to(Bundle::of_preview(checkpoint.name(), &request, preview.clone(), now()))
        };
        let (addresses, failures) = self.sharing.share(&out.guard, bundle).await;
        verdict.add(failures);
        let answer = Joined { first: &verdict, second: preview.summary() };
        Ok(addresses.conclude(out, answer, &verdict, &preview.caption()))
    }

    /// A weight that cannot be decoded because it is damaged has failed. For any other reason there
    /// is no verdict on it, and this gives `None`.
    async fn fail_if_damaged(&self, out: &mut Output, checkpoint: &Checkpoint) -> Option<Status> {
        let weight = checkpoint.find(&self.selection.tensor).ok()?;
        let fault = weight.blame(weight.fault()?.clone());
        let check = Check::of_undecodable(&weight.name, fault, now());
        let mut verdict = check.verdict.clone();
        let mut bundle = Bundle::new(checkpoint.name());
        bundle.add_check(check);
        let (addresses, failures) = self.sharing.share(&out.guard, async { bundle }).await;
        verdict.add(failures);
        Some(addresses.conclude(out, &verdict, &verdict, "It cannot be decoded."))
    }
}
