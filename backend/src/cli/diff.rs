//! `shardlens diff`, `shardlens check-merge` and `shardlens check-conversion`.

use anyhow::Result;
use shardlens_shared::api::{ConversionRequest, DiffDepth, DiffRequest, Kind, MergeRequest, PairingOptions, Task};
use shardlens_shared::checkpoint::Input;
use shardlens_shared::source::Location;
use shardlens_shared::verdict::Status;

use super::Output;
use super::input::Places;
use super::job::{Asked, JobOptions};
use super::ranking::Ranking;

const EXAMPLES: &str = "\
Examples:
  shardlens diff ./base ./merged
  shardlens diff hf://org/source ./converted --only-changed 'layers.*.ffn.experts'
  shardlens diff ./base ./trained --must-change '**.self_attn'
  shardlens diff ./a ./b --sample
  shardlens diff ./source ./quantized --top 10";

/// Compare two checkpoints tensor by tensor, whatever their sharding and formats
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Diff {
    /// The checkpoint to start from; --root is its
    base: Location,
    #[arg(required_unless_present = "resume")]
    other: Option<Location>,
    /// Pass only if all else keeps its format and values. Matches leading name segments; may be repeated
    #[arg(long, value_name = "GLOB")]
    only_changed: Vec<String>,
    /// Fail unless every weight that matches has changed. Alone, it lets all else differ; may be repeated
    #[arg(long, value_name = "GLOB")]
    must_change: Vec<String>,
    /// Compare a few stretches of each tensor, which can prove a difference but never identity
    #[arg(long, conflicts_with = "headers")]
    sample: bool,
    /// Compare names, shapes and formats only
    #[arg(long)]
    headers: bool,
    #[command(flatten)]
    places: Places,
    #[command(flatten)]
    pairing: Pairing,
    #[command(flatten)]
    ranking: Ranking,
    #[command(flatten)]
    job: JobOptions,
}

impl Diff {
    pub async fn run(mut self, out: &mut Output) -> Result<Status> {
        self.job.ranking = self.ranking;
        let has_options = !self.only_changed.is_empty() || !self.must_change.is_empty() || self.sample || self.headers;
        let has_more_than_id =
            self.other.is_some() || has_options || self.places.are_given() || self.pairing.is_given();
        let first = self.base.to_string();
        let depth = match (self.sample, self.headers) {
            (true, _) => DiffDepth::Sample,
            (_, true) => DiffDepth::Headers,
            _ => DiffDepth::Full,
        };
        let Self { base, other, only_changed, must_change, places, pairing, job, .. } = self;
        let base = Input::At(base);
        let request = |other| DiffRequest {
            base,
            other,
            placement: places.into(),
            depth,
            only_changed,
            must_change,
            pairing: pairing.into(),
        };
        job.run(out, Asked { kind: Kind::Diff, first, has_more_than_id, task: other.map(request).map(Task::Diff) })
            .await
    }
}

/// Check that a checkpoint is its base with a PEFT LoRA adapter merged in, and nothing else
#[derive(clap::Args)]
#[command(after_help = "Example:\n  shardlens check-merge hf://org/base ./merged --adapter ./adapter")]
pub struct CheckMerge {
    /// The checkpoint that the adapter was merged into; --root is its
    base: Location,
    #[arg(required_unless_present = "resume")]
    merged: Option<Location>,
    /// The folder with adapter_config.json and adapter_model.safetensors, or the file of a kohya or Diffusers LoRA
    #[arg(long, value_name = "PATH", required_unless_present = "resume")]
    adapter: Option<Location>,
    /// The strength at which the adapter was fused [default: 1]
    #[arg(long, value_name = "NUMBER", value_parser = MergeRequest::parse_strength, allow_negative_numbers = true)]
    strength: Option<f32>,
    /// Vouch that it was quantized by a method that moves values on purpose, such as GPTQ, if its files do not say so
    #[arg(long)]
    calibrated: bool,
    #[command(flatten)]
    places: Places,
    #[command(flatten)]
    pairing: Pairing,
    #[command(flatten)]
    ranking: Ranking,
    #[command(flatten)]
    job: JobOptions,
}

impl CheckMerge {
    pub async fn run(mut self, out: &mut Output) -> Result<Status> {
        self.job.ranking = self.ranking;
        let Self { base, merged, adapter, strength, calibrated, places, pairing, job, .. } = self;
        let has_options = strength.is_some() || calibrated || places.are_given() || pairing.is_given();
        let has_more_than_id = merged.is_some() || adapter.is_some() || has_options;
        let first = base.to_string();
        let request = |(merged, adapter)| MergeRequest {
            base,
            merged,
            adapter,
            strength,
            placement: places.into(),
            pairing: pairing.into(),
            calibrated,
        };
        let task = merged.zip(adapter).map(request).map(Task::CheckMerge);
        job.run(out, Asked { kind: Kind::CheckMerge, first, has_more_than_id, task }).await
    }
}

const CONVERSION_EXAMPLES: &str = "\
Examples:
  shardlens check-conversion ./model ./model-Q4_K_M.gguf
  shardlens check-conversion step_35000.pt ./export --part ema";

/// Check that every weight of a conversion is there, and differs only as its new format explains
#[derive(clap::Args)]
#[command(after_help = CONVERSION_EXAMPLES)]
pub struct CheckConversion {
    /// The checkpoint that was converted; --root is its
    source: Location,
    /// Its export, cast or quantization
    #[arg(required_unless_present = "resume")]
    converted: Option<Location>,
    /// Vouch that it was quantized by a method that moves values on purpose, such as GPTQ, if its files do not say so
    #[arg(long)]
    calibrated: bool,
    #[command(flatten)]
    places: Places,
    #[command(flatten)]
    pairing: Pairing,
    #[command(flatten)]
    job: JobOptions,
}

impl CheckConversion {
    pub async fn run(self, out: &mut Output) -> Result<Status> {
        let Self { source, converted, calibrated, places, pairing, job } = self;
        let has_more_than_id = converted.is_some() || calibrated || places.are_given() || pairing.is_given();
        let first = source.to_string();
        let request = |converted| ConversionRequest {
            source,
            converted,
            placement: places.into(),
            pairing: pairing.into(),
            calibrated,
        };
        let task = converted.map(request).map(Task::CheckConversion);
        job.run(out, Asked { kind: Kind::CheckConversion, first, has_more_than_id, task }).await
    }
}

#[derive(clap::Args)]
struct Pairing {
    /// Leave out the weights whose leading name segments match, or accept a changed setting or `tokenizer`; may be repeated
    #[arg(long, value_name = "GLOB")]
    ignore: Vec<String>,
    /// The second checkpoint has NEW where the first one's names have OLD; may be repeated
    #[arg(long, value_name = "OLD=NEW", value_parser = PairingOptions::parse_rename)]
    rename: Vec<(String, String)>,
    /// The part of a training checkpoint to compare, such as ema [default: its model]
    #[arg(long, value_name = "NAME")]
    part: Option<String>,
}

impl Pairing {
    fn is_given(&self) -> bool {
        !self.ignore.is_empty() || !self.rename.is_empty() || self.part.is_some()
    }
}

impl From<Pairing> for PairingOptions {
    fn from(Pairing { ignore, rename, part }: Pairing) -> Self {
        Self { ignore, rename, part }
    }
}
