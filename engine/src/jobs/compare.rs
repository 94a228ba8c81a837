//! The jobs behind `diff`, `check-merge` and `check-conversion`.

use std::ops::Range;
use std::sync::Arc;

use shardlens_shared::api::{
    ConversionRequest, DiffDepth, DiffRequest, FingerprintRequest, MergeRequest, PairingOptions,
};
use shardlens_shared::check::{
    CheckpointPair, ConversionCheck, DiffCheck, DigestSide, FingerprintCheck, LoraAdapter, MergeCheck,
};
use shardlens_shared::checkpoint::{Input, PathMapping};
use shardlens_shared::quant::Fetcher;
use shardlens_shared::report::Report;
use shardlens_shared::source::Location;
use shardlens_shared::values::{CompareUnit, Comparison};

use super::batches::start_reading;
use super::fingerprint;
use super::run::Run;
use super::unit::Unit;
use crate::config::Config;
use crate::error::Result;
use crate::source::NativeSource;
use crate::work::ResultReceiver;
use crate::{system, values};

pub async fn diff(run: &Run, request: &DiffRequest) -> Result<Report> {
    let [base, other] = [&request.base, &request.other].map(|at| Input::At(at.clone()));
    let receipts =
        futures::try_join!(DigestSide::of_receipt(&run.files, &base), DigestSide::of_receipt(&run.files, &other))?;
    let by_digests = match receipts {
        (None, None) => None,
        (Some(base), Some(other)) => Some([base, other]),
        (Some(base), None) => {
            let other = hash_for(run, &base, other, request.placement.without_root(), request.depth).await?;
            Some([base, other])
        }
        (None, Some(other)) => {
            Some([hash_for(run, &other, base, request.placement.clone(), request.depth).await?, other])
        }
    };
    if let Some([base, other]) = by_digests {
        return Ok(base.compare(&other, &request.pairing, &request.only_changed, system::now()));
    }
    let checkpoints = open(run, &request.base, &request.other, &request.placement, &request.pairing).await?;
    let check = DiffCheck::new(&checkpoints, request.depth, &request.only_changed);
    let results = run.complete(check.units()).await?.results;
    Ok(check.report(&results, system::now()))
}

/// The side `input` of a comparison with `receipt`. Digests cannot be sampled, so at any less depth it has none.
async fn hash_for(
    run: &Run,
    receipt: &DigestSide,
    input: Input,
    mapping: PathMapping,
    depth: DiffDepth,
) -> Result<DigestSide> {
    let request = FingerprintRequest::new(input, mapping);
    if depth != DiffDepth::Full {
        let check = FingerprintCheck::plan(&run.files, &request, run.on_header()).await?;
        return Ok(DigestSide::of_checkpoint(&check, &Default::default()));
    }
    let check = receipt.plan_opposite(&run.files, &request, run.on_header()).await?;
    Ok(DigestSide::of_checkpoint(&check, &fingerprint::complete(run, &check).await?))
}

pub async fn check_merge(run: &Run, request: &MergeRequest) -> Result<Report> {
    let adapter = LoraAdapter::read(&run.files, &request.adapter).await?;
    let checkpoints = open(run, &request.base, &request.merged, &request.placement, &request.pairing).await?;
    let mut check = MergeCheck::new(&checkpoints, &adapter);
    let results = run.complete(check.units()).await?.results;
    check.look_for_transforms(&run.files, &results).await;
    Ok(check.report(&results, system::now()))
}

pub async fn check_conversion(run: &Run, request: &ConversionRequest) -> Result<Report> {
    let checkpoints = open(run, &request.source, &request.converted, &request.placement, &request.pairing).await?;
    let check = ConversionCheck::new(&checkpoints);
    let results = run.complete(check.units()).await?.results;
    Ok(check.report(&run.files, &results, system::now()).await)
}

async fn open(
    run: &Run,
    base: &Location,
    other: &Location,
    mapping: &PathMapping,
    pairing: &PairingOptions,
) -> Result<CheckpointPair> {
    let [base, other] = [base, other].map(|at| Input::At(at.clone()));
    let mut checkpoints = CheckpointPair::open(&run.files, &base, &other, mapping, run.on_header()).await?;
    checkpoints.options = pairing.clone();
    Ok(checkpoints)
}

impl Unit for CompareUnit {
    type Output = Comparison;

    const KIND: &str = "compare";
    const STAGE: &str = "comparing";
    const NOUN: &str = "piece";

    fn places(&self) -> Vec<&Location> {
        self.files()
    }

    fn size(&self) -> u64 {
        self.bytes()
    }

    fn reads(&self) -> Vec<(&Location, Range<u64>)> {
        Self::reads(self)
    }

    fn start(source: &Arc<NativeSource>, units: &[Self], config: &Config) -> ResultReceiver<Comparison> {
        let choice = config.device;
        start_reading(source, units, config.thread_count(), async move |unit: &Self, source, on_progress| {
            values::compare(choice, unit, &mut Fetcher::new(source), on_progress).await
        })
    }
}
