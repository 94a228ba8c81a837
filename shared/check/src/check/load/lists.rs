//! The lists in a config that have an entry for each layer, against its number of layers.

use crate::human;
use crate::model::ModelConfig;
use crate::model::config::setting::{LAYERS, PREDICTION_LAYERS};
use crate::model::config::shown_key;
use crate::verdict::{Code, Finding};

/// Transformers refuses these at any other length.
const EXACT: [&str; 2] = ["layer_types", "mlp_layer_types"];

/// Each layer looks up its own entry in these, so they only have to be long enough.
#[rustfmt::skip]
const LOOKED_UP: [&str; 9] = [
    "layers_block_type", "no_rope_layers", "num_attention_heads_per_layer", "activation_sparsity_pattern",
    "hybrid_layer_pattern", "sliding_window_layout", "rope_layout", "block_configs", "intermediate_size",
];

pub fn check(config: &ModelConfig) -> Option<Finding> {
    // A model with layers of two kinds, or with code of its own, may count them in its own way.
    let is_exact = !config.has_own_code() && config.whole().settings["is_encoder_decoder"] != true;
    let part = config.main();
    let layers = part.number(&LAYERS)?;
    let most = layers.value.saturating_add(part.number(&PREDICTION_LAYERS).map_or(0, |extra| extra.value));
    let misfit = |key: &str| {
        let length = part.settings[key].as_array()?.len() as u64;
        let is_too_long = is_exact && EXACT.contains(&key) && length > most;
        ((1..layers.value).contains(&length) || is_too_long).then(|| (part.full_key(key), length))
    };
    let (key, length) = EXACT.into_iter().chain(LOOKED_UP).find_map(misfit)?;
    let message = format!(
        "{} has {layers}, but {} has {}, so the model does not load; give that list one for each layer that is left",
        config.name(),
        shown_key(&key),
        human::count(length, "item")
    );
    Some(Finding::error(Code::ConfigMismatch, message))
}
