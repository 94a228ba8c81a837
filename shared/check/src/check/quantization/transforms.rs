//! Rotations that are applied while the model runs, as QuIP's and SpinQuant's R4 are.
//!
//! The weights hold the inverse, so the model computes nonsense unless its config declares each of these and the
//! matrices are stored. Modules that share a matrix have it once, under the name of the first.

use foldhash::HashSet;
use serde_json::Value;

use crate::human;
use crate::model::DeclaredQuantization;
use crate::name::layouts::{self, RUN_TIME_LOCATIONS};
use crate::name::{Expert, path};
use crate::quant::{ModuleList, Syntax, Weight, entries};
use crate::verdict::{Code, Finding};

/// A stored matrix, and the group of the config that it is named after.
struct Matrix<'a> {
    weight: &'a Weight,
    group: &'a str,
}

/// `file` is the name of the config that `described` comes from, and `prefix` that of the model's names.
pub fn findings(weights: &[Weight], prefix: &str, described: &DeclaredQuantization, file: &str) -> Vec<Finding> {
    let groups = &described.config["transform_config"]["config_groups"];
    let stored = stored_matrices(weights);
    let mut findings = Vec::from_iter(undeclared(&stored, weights, groups, file));
    for (name, group) in groups.as_object().into_iter().flatten().filter(|_| described.is_complete) {
        let sizes: Vec<u64> = stored.iter().filter(|it| it.group == name).map(|it| it.weight.shape[0]).collect();
        if let Some(lost) = lost(group, &sizes, weights, prefix) {
            let message = format!(
                "{file} has the transform {:?}, which is applied while the model runs, but {lost} is stored. The \
                 weights are of no use without it; export the model again",
                human::clip(name, 200)
            );
            findings
                .push(Finding { file: Some(file.to_owned()), ..Finding::error(Code::QuantConfigMismatch, message) });
        }
    }
    findings
}

fn stored_matrices(weights: &[Weight]) -> Vec<Matrix<'_>> {
    let square = weights.iter().filter(|weight| matches!(weight.shape[..], [rows, columns] if rows == columns));
    square.filter_map(|weight| Some(Matrix { weight, group: layouts::transform_group(&weight.name)? })).collect()
}

fn undeclared(stored: &[Matrix], weights: &[Weight], groups: &Value, file: &str) -> Option<Finding> {
    let mut suspects: Vec<&Matrix> = stored.iter().filter(|matrix| groups[matrix.group].is_null()).collect();
    if suspects.is_empty() {
        return None;
    }
    // A trained layer may have such a name too, but it does not lie within a linear layer.
    let matrices = weights.iter().filter(|weight| weight.shape.len() == 2);
    let layers: HashSet<&str> = matrices.filter_map(|weight| weight.name.strip_suffix(".weight")).collect();
    suspects.retain(|matrix| {
        let module = path::module(&matrix.weight.name);
        layers.contains(path::parent(module)) || layouts::is_transform_of_attention(module)
    });
    let first = suspects.first()?;
    let message = format!(
        "it is the matrix of a transform that is applied while the model runs, but {file} has no {:?} in a \
         transform_config. Loaders will leave the transform out; use the config that was saved with the weights",
        human::clip(first.group, 200)
    );
    Some(first.weight.blame(Finding::error(Code::QuantConfigMismatch, message)))
}

/// Words for the matrix that `group` needs and that has none of the stored `sizes`, if there is such a one.
fn lost(group: &Value, sizes: &[u64], weights: &[Weight], prefix: &str) -> Option<String> {
    let uses = group["apply"].as_array()?.iter();
    let mut at_run_time = uses.filter(|it| RUN_TIME_LOCATIONS.iter().any(|location| it["location"] == *location));
    if sizes.is_empty() {
        return at_run_time.next().map(|_| "no matrix of it".to_owned());
    }
    // With a `head_dim`, one matrix serves every width.
    if !group["head_dim"].is_null() {
        return None;
    }
    let size = at_run_time.flat_map(|it| widths(it, weights, prefix)).find(|width| !sizes.contains(width))?;
    Some(format!("no matrix of it for a width of {}", human::number(size)))
}

/// The widths that one entry of a group's `apply` surely transforms.
fn widths(entry: &Value, weights: &[Weight], prefix: &str) -> Vec<u64> {
    let Some(axis) = ["output", "input"].iter().position(|location| entry["location"] == *location) else {
        return Vec::new();
    };
    let [targets, ignored] =
        ["targets", "ignore"].map(|key| ModuleList::new(Syntax::NamesOrRegex, entries(&entry[key])));
    let exclusions = super::layers::Exclusions::new(&ignored);
    let is_transformed = |weight: &&Weight| {
        let module = path::module(&weight.name[prefix.len()..]);
        // Only a linear layer is packed like this, but an expert may be in a class of its own.
        let is_linear = !weight.stored.is_empty() && weight.role.layer.is_some() && weight.role.expert == Expert::None;
        let is_target = targets.has_name("Linear") || targets.find(module).is_some();
        is_linear && is_target && ignored.not_understood.is_none() && !exclusions.may_take_in(module)
    };
    let decoded = weights.iter().filter(|weight| weight.shape.len() == 2 && weight.values().is_ok());
    decoded.filter(is_transformed).map(|weight| weight.shape[axis]).collect()
}
