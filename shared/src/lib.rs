//! Everything Shardlens knows, with no I/O of its own, so that the browser and the command line cannot disagree.
//!
//! This crate has what people see and send: lists of tensors, links, exports and the server's API. It also re-exports
//! the crates below it, from the lowest: `base`, `manifest`, `signature`, `weights` and `check`.

pub mod api;
pub mod catalog;
pub mod profile;
pub mod redact;
pub mod share;
pub mod view;

use shardlens_base::ids;
pub use shardlens_base::{VERSION, digest, format, human, json, limits, source, table, text, verdict, work};
pub use shardlens_check::{check, checkpoint, model, preview, report, watch};
use shardlens_check::{request, tab};
pub use shardlens_manifest::{manifest, receipt};
pub use shardlens_signature as signature;
pub use shardlens_weights::{container, dtype, name, quant, tensor, values};
