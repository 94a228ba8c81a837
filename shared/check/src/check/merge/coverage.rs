//! The adapter's config against what only the base can show.

use foldhash::HashSet;

use super::locate::Adapted;
use crate::check::CheckpointPair;
use crate::human;
use crate::ids::Side;
use crate::model::TensorRef;
use crate::model::adapter::{AdapterConfig, Method};
use crate::model::config::setting::LAYERS;
use crate::name::{Kind, path, words};
use crate::verdict::{Code, Finding};

/// The factors of a parameter have its rank once for each matrix in it, which the adapter does not count.
pub fn wrong_ranks(config: &AdapterConfig, found: &[Adapted]) -> Option<Finding> {
    let fault = |adapted: &Adapted| {
        let (name, a) = (adapted.name_in_adapter(), adapted.lora.a?);
        let stated = config.rank(name).ok()?;
        let (rows, matrices) = (*a.shape.first()?, adapted.matrices());
        // Where not even a multiple fits, the adapter's own findings say so.
        let is_wrong = rows.is_multiple_of(stated.value) && rows / stated.value != matrices;
        let message = format!(
            "in the adapter, {} gives {name:?} the rank {stated}, but it has {}; PEFT cannot load it, so use the \
             config that was saved with it",
            AdapterConfig::FILE,
            rows / matrices
        );
        is_wrong.then(|| Finding::error(Code::ConfigMismatch, message).on_tensor(a.name()))
    };
    let mut parameters = found.iter().filter(|adapted| config.targets_parameter(adapted.name_in_adapter()));
    parameters.find_map(fault).filter(|_| config.method == Method::Lora)
}

/// The linear layers of the base that the config targets, and for which the adapter has no factors.
pub fn targets_without_factors(
    config: &AdapterConfig,
    found: &[Adapted],
    checkpoints: &CheckpointPair,
) -> Option<Finding> {
    if config.method != Method::Lora || !config.selection.is_explicit() {
        return None;
    }
    let adapted: HashSet<&str> = found.iter().flat_map(|it| &it.holders).map(|holder| holder.name.as_str()).collect();
    // Another list of layers, such as a vision tower, may not have been loaded for training.
    let lists: foldhash::HashMap<&str, &str> = found
        .iter()
        .filter_map(|it| Some((path::split_at_layer(&it.key)?.list, path::split_at_layer(it.name_in_adapter())?.list)))
        .collect();
    let name_in_adapter = |tensor: &TensorRef| {
        let layer = path::split_at_layer(path::module(tensor.name()))?;
        Some(format!("{}.{}.{}", lists.get(layer.list)?, layer.number, layer.rest))
    };
    let lacking: Vec<String> = (checkpoints.base.tensors(Side::Base))
        .filter(|tensor| is_loaded_as_linear_layer(tensor) && !adapted.contains(tensor.name()))
        .filter_map(|tensor| name_in_adapter(&tensor))
        .filter(|module| config.selection.left_out_by(module) == Ok(None))
        .filter(|module| !config.trains_whole(&format!("{module}.weight")))
        .collect();
    let message = format!(
        "{} targets {} of the base for which the adapter has no factors ({}); if they were trained, the save lost \
         them and so did the merge",
        AdapterConfig::FILE,
        human::count(lacking.len(), "module"),
        human::short_list(&lacking)
    );
    (!lacking.is_empty()).then(|| Finding::not_checked(message))
}

/// Libraries fuse experts, and pass over prediction layers and the keys of layers that share those of others.
fn is_loaded_as_linear_layer(tensor: &TensorRef) -> bool {
    let role = tensor.role;
    let config = tensor.checkpoint.config(tensor.model()).map(|config| config.main());
    let count = config.and_then(|config| config.number(&LAYERS));
    let is_past_end = role.layer.zip(count).is_some_and(|(layer, count)| u64::from(layer) >= count.value);
    let may_be_shared =
        config.is_some_and(|config| config.uses(&["kv_shared"])) && words::may_be_of_keys(tensor.name());
    let is_projection = tensor.shape.len() == 2 && role.kind == Kind::Weight && role.module.is_known_part();
    is_projection && !role.is_routed_expert() && !is_past_end && !may_be_shared
}
