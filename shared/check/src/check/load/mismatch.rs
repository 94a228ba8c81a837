//! The wording of a fault between a config and the tensors.

use std::fmt::Display;

use crate::model::ModelConfig;
use crate::quant::Weight;
use crate::verdict::{Code, Finding};

/// The error that `config` says what is `stated`, while the tensors show what is `found`.
pub fn mismatch(config: &ModelConfig, stated: impl Display, found: &str, advice: &str) -> Finding {
    Finding::error(Code::ConfigMismatch, format!("{} has {stated}, but {found}; {advice}", config.name()))
}

/// Lets a page link `finding` to the weight that it is about.
pub fn pointing_at(weight: &Weight, finding: Finding) -> Finding {
    Finding { file: Some(weight.file.to_string()), ..finding.on_tensor(&weight.name) }
}
