//! From the bytes of one file to the values of a weight.
//!
//! A [`container`] lists its stored tensors. [`quant`] groups them into weights, each with a recipe for its values.
//! A [`tensor::TensorView`] reads those, and [`values`] measures and compares them. [`name`] tells what a tensor's
//! name means.

pub mod container;
pub mod dtype;
pub mod name;
pub mod quant;
pub mod tensor;
pub mod values;

use shardlens_base::{format, human, json, lfs, limits, pool, source, table, verdict, work};
