//! Whole checkpoints, and the checks on them.
//!
//! [`checkpoint`] finds the files that should be there, and [`model`] opens them as weights with a config.
//! [`check::run`] answers a [`request::Task`] with a [`report::Report`].

pub mod check;
pub mod checkpoint;
mod llama_cpp;
pub mod model;
mod pairing;
pub mod preview;
pub mod report;
pub mod request;
pub mod tab;
pub mod watch;

use shardlens_base::{VERSION, digest, format, human, ids, json, lfs, limits, source, table, text, verdict, work};
use shardlens_manifest::{manifest, receipt};
use shardlens_signature as signature;
use shardlens_weights::{container, dtype, name, quant, tensor, values};
