//! The pieces into which a check breaks its work.

use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use shardlens_shared::source::Location;

use crate::config::Config;
use crate::source::NativeSource;
use crate::work::ResultReceiver;

/// Changes with the source code, so that no result from before a fix is reused. `build.rs` computes it.
const RESULTS_VERSION: &str = env!("RESULTS_VERSION");

/// A piece of a job that can be done anywhere, in any order, and twice. That is all that resuming
/// and Slurm need to know of it.
pub trait Unit: Clone + Serialize + DeserializeOwned + Send + 'static {
    type Output: Clone + Serialize + DeserializeOwned + Send;

    /// Tells a Slurm task what its plan holds.
    const KIND: &str;
    /// What doing these is called in a progress line.
    const STAGE: &str;
    /// What one of them is called there.
    const NOUN: &str;
    /// Whether `--device` applies to it.
    const MAY_USE_GPU: bool = false;

    /// The files that it reads.
    fn places(&self) -> Vec<&Location>;

    /// The bytes that it reads.
    fn size(&self) -> u64;

    /// The ranges that it will read, if they are known beforehand.
    fn reads(&self) -> Vec<(&Location, Range<u64>)> {
        Vec::new()
    }

    /// Starts on `units`, whose results come back under their positions.
    fn start(source: &Arc<NativeSource>, units: &[Self], config: &Config) -> ResultReceiver<Self::Output>;

    /// Marks a result as one from an earlier run, if its report tells of those one by one.
    fn mark_reused(_: &mut Self::Output) {}

    /// Equal for units that have the same result on the same files, in builds from the same source code.
    fn key(&self) -> String {
        key_of(self)
    }
}

/// A short name for `content`, which differs in builds from other source code.
pub fn key_of(content: &impl Serialize) -> String {
    let json = serde_json::to_vec(content).expect("plain data serialises");
    let digest = Sha256::new().chain_update(RESULTS_VERSION).chain_update(json).finalize();
    hex::encode(&digest[..16])
}
