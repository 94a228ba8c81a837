//! What a document claims about files and tensors: manifests of many families, and our own receipts.

pub mod manifest;
pub mod receipt;

use shardlens_base::{digest, format, human, json, lfs, limits, table, text, verdict};
