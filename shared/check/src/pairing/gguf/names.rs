//! Takes the name of a weight in Transformers apart.

use crate::name::path;

/// The first segments of the parts that llama.cpp keeps in a file of their own.
const TOWERS: [&str; 7] =
    ["vision_tower", "vision_model", "visual", "multi_modal_projector", "audio_tower", "embed_vision", "embed_audio"];

pub struct Name<'a> {
    pub layer: Option<u64>,
    /// Within the layer, such as `self_attn.q_proj`; outside the layers, the last segment.
    pub module: &'a str,
    /// `weight` or `bias`.
    pub role: &'static str,
}

impl<'a> Name<'a> {
    pub fn parse(name: &'a str) -> Self {
        // A bare parameter counts as a weight, and one that ends in `_bias` as the bias of its stem.
        let (path, role) = match name.strip_suffix(".bias").or(name.strip_suffix("_bias")) {
            Some(path) => (path, "bias"),
            None => (name.strip_suffix(".weight").unwrap_or(name), "weight"),
        };
        match after_first_number(path) {
            Some((layer, module)) => Self { layer: Some(layer), module, role },
            None => Self { layer: None, module: path.rsplit('.').next().unwrap_or_default(), role },
        }
    }

    /// For one of a layer's routed experts, its number and its module.
    pub fn single_expert(&self) -> Option<(u64, &'a str)> {
        after_first_number(self.module.split_once("experts.")?.1)
    }

    /// For all of a layer's routed experts in one tensor, the name of that parameter.
    pub fn fused_experts(&self) -> Option<&'a str> {
        self.module.split_once(".experts.").map(|(_, parameter)| parameter).filter(|parameter| !parameter.contains('.'))
    }

    /// What GGUF calls the same role of `module` in the same layer.
    pub fn in_gguf(&self, module: &str) -> String {
        match self.layer {
            Some(layer) => format!("blk.{layer}.{module}.{}", self.role),
            None => format!("{module}.{}", self.role),
        }
    }
}

/// The first segment of `path` that is a number, and all that follows it.
fn after_first_number(path: &str) -> Option<(u64, &str)> {
    let mut rest = path;
    loop {
        let (segment, after) = rest.split_once('.')?;
        if path::is_number(segment) {
            return Some((segment.parse().ok()?, after));
        }
        rest = after;
    }
}

pub fn is_in_tower(name: &str) -> bool {
    name.split('.').take(2).any(|segment| TOWERS.contains(&segment))
}
