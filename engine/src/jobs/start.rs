//! Starts units on this machine's threads. Some kinds have a faster way here than their own `run`: vector lanes
//! for digests, and a GPU for values.

use std::any::Any;
use std::sync::Arc;

use shardlens_shared::check::{FileUnit, HashUnit, PassResults, PassUnit, TensorUnit};
use shardlens_shared::digest::Algorithm;
use shardlens_shared::source::{Hashed, Location};
use shardlens_shared::values::{Measured, ScanUnit};
use shardlens_shared::work::Unit;
use tokio::sync::OnceCell;

use super::batches::{read_in_batches, start_reading};
use crate::config::Config;
use crate::hash::{self, HashInput, LocalFile};
use crate::source::NativeSource;
use crate::values::{self, Device, DeviceChoice, Region, TileWorkers, Trial};
use crate::work::{self, ResultReceiver};

/// Starts `units`, whose results come back under their positions.
pub fn start<U: Unit>(source: &Arc<NativeSource>, mut units: Vec<U>, config: &Config) -> ResultReceiver<U::Output> {
    start_if_of_type(&mut units, |units| hash_files(source, units, config))
        .or_else(|| start_if_of_type(&mut units, |units| hash_tensors(source, units, config)))
        .or_else(|| start_if_of_type(&mut units, |units| hash_files_with_tensors(source, units, config)))
        .or_else(|| start_if_of_type(&mut units, |units| hash_and_scan(source, units, config)))
        .or_else(|| start_if_of_type(&mut units, |units| measure(source, units, config)))
        .unwrap_or_else(|| {
            start_reading(source, units, config.thread_count(), async |unit: &U, source, advance| {
                Ok(unit.run(source, advance).await?)
            })
        })
}

/// Hands `units` to `start` if `U` and `V` are one type.
#[expect(clippy::ptr_arg, reason = "only a type with a size can be downcast")]
fn start_if_of_type<U: Unit, V: Unit>(
    units: &mut Vec<U>,
    start: impl FnOnce(Vec<V>) -> ResultReceiver<V::Output>,
) -> Option<ResultReceiver<U::Output>> {
    let units = (units as &mut dyn Any).downcast_mut::<Vec<V>>()?;
    let receiver: Box<dyn Any> = Box::new(start(std::mem::take(units)));
    Some(*receiver.downcast().expect("units of one type have one type of output"))
}

/// Whether units of this type must have a GPU.
pub fn needs_gpu<U: Unit>(config: &Config) -> bool {
    U::KIND == ScanUnit::KIND && config.device == DeviceChoice::Gpu
}

fn hash_files(source: &Arc<NativeSource>, units: Vec<HashUnit>, config: &Config) -> ResultReceiver<Hashed> {
    let input = |unit: HashUnit| HashInput::at(unit.at, Some(unit.size)).with_algorithms(unit.algorithms);
    hash::start(source, units.into_iter().map(input).collect(), config.thread_count(), config.kernel)
}

/// A tensor that lies plainly in a local file is hashed as a file is, in the lanes of each core.
fn hash_tensors(source: &Arc<NativeSource>, units: Vec<TensorUnit>, config: &Config) -> ResultReceiver<Hashed> {
    let mut in_lanes = Vec::new();
    let mut others = Vec::new();
    for (number, unit) in units.into_iter().enumerate() {
        match unit.in_place().map(|bytes| (&*bytes.at, bytes)) {
            Some((Location::Path(path), bytes)) => {
                let (part, algorithms) = (Some(bytes.range()), vec![Algorithm::Sha256]);
                in_lanes.push((number, LocalFile { path: path.into(), part, size: bytes.bytes, algorithms }));
            }
            _ => others.push((number, unit)),
        }
    }
    let (sender, receiver) = work::channel();
    let threads = config.thread_count();
    hash::start_local(source.clone(), in_lanes, threads, config.kernel, sender.clone());
    read_in_batches(&sender, source, others, threads, async |unit: &TensorUnit, source, advance| {
        Ok(unit.run(source, advance).await?)
    });
    receiver
}

fn hash_files_with_tensors(
    source: &Arc<NativeSource>,
    units: Vec<FileUnit>,
    config: &Config,
) -> ResultReceiver<PassResults> {
    // A pass reads a local file up to its size, which a request need not have right.
    let with_size = |mut unit: PassUnit| {
        if let Location::Path(path) = &unit.at {
            unit.size = std::fs::metadata(path).map_or(unit.size, |metadata| metadata.len());
        }
        unit
    };
    hash_and_scan(source, units.into_iter().map(PassUnit::from).map(with_size).collect(), config)
}

fn hash_and_scan(source: &Arc<NativeSource>, units: Vec<PassUnit>, config: &Config) -> ResultReceiver<PassResults> {
    let threads = config.thread_count();
    if !hash::pass::suit_lanes(&units, threads) {
        return start_reading(source, units, threads, async |unit: &PassUnit, source, advance| {
            hash::pass::with_hashing_thread(unit, source, advance).await
        });
    }
    let (sender, receiver) = work::channel();
    hash::start_local(source.clone(), units.into_iter().enumerate().collect(), threads, config.kernel, sender);
    receiver
}

fn measure(source: &Arc<NativeSource>, units: Vec<ScanUnit>, config: &Config) -> ResultReceiver<Measured> {
    let elements = units.iter().map(|unit| unit.window.elements()).sum();
    let chosen = Arc::new(OnceCell::new());
    let choice = config.device;
    let threads = config.thread_count();
    let for_trial = source.clone();
    start_reading(source, units, threads, async move |unit: &ScanUnit, source, advance| {
        let workers = TileWorkers { source: &for_trial, threads };
        // The device is chosen once. Units start largest first, so its trial runs on one that matters.
        let region = Region { view: &unit.view, minus: None, window: &unit.window };
        let trial = Trial { elements, is_plot: false, workers, region };
        let device = chosen.get_or_init(|| Device::choose(choice, trial)).await.clone()?;
        values::measure(&device, unit, source, advance).await
    })
}
