//! A model as its `config.json` describes it. Each code base spells the settings its own way, and
//! a model of several parts nests a config for each.

use serde_json::Value;

use super::Description;
use super::dimensions::Dimensions;
use super::tensors::Shapes;
use crate::human;
use crate::model::spelling::{
    ACTIVE_EXPERTS, CONTEXT, EXPERT_SIZE, EXPERTS, FEED_FORWARD_SIZE, HEADS, HIDDEN_SIZE, KEY_VALUE_HEADS,
    LANGUAGE_PARTS, LAYERS, PREDICTION_LAYERS, SHARED_EXPERTS, VOCABULARY,
};

/// Parts nest as in `thinker_config.text_config`.
const DEEPEST_PART: usize = 2;

/// `None` if the config says nothing of a model, or is that of another one in the same folder.
/// `is_usual_file` says that the tensors are in the file that a library loads with this config.
pub(super) fn describe(root: &Value, shapes: &Shapes, is_usual_file: bool) -> Option<Description> {
    let mut parts = Vec::new();
    collect_parts("", root, 0, &mut parts);
    let main = parts.iter().position(|part| LANGUAGE_PARTS.contains(&part.key));
    let main = main.or_else(|| parts.iter().position(|part| part.key.is_empty())).map(|n| parts.remove(n));

    let hidden_size = main.as_ref().and_then(|main| setting(main.config, HIDDEN_SIZE));
    let layers = main.as_ref().and_then(|main| setting(main.config, LAYERS));
    let is_contradicted = shapes.is_adapter() || hidden_size.is_some_and(|size| !shapes.has_axis(size));
    // A projector or a draft model shares the hidden size of the model beside it, but not its layers.
    let is_confirmed = is_usual_file || layers.is_some_and(|count| shapes.has_list_of(count));
    if is_contradicted || !is_confirmed {
        return None;
    }
    let mut facts = main.map_or_else(|| shapes.facts(), |main| main_facts(&main, shapes));
    facts.extend(parts.iter().filter_map(|part| part.fact(shapes)));

    let names = [&root["architectures"][0], &root["_class_name"], &root["architecture"], &root["model_type"]];
    let architecture = names.into_iter().find_map(Value::as_str).map(str::to_owned);
    (architecture.is_some() || !facts.is_empty()).then_some(Description { name: None, architecture, facts })
}

fn setting(config: &Value, spellings: &[&str]) -> Option<u64> {
    spellings.iter().find_map(|key| config[key].as_u64()).filter(|&value| value > 0)
}

/// The whole config, or one within it, that states a number of layers.
struct Part<'a> {
    /// Empty for the whole.
    key: &'a str,
    config: &'a Value,
}

fn collect_parts<'a>(key: &'a str, config: &'a Value, depth: usize, parts: &mut Vec<Part<'a>>) {
    if setting(config, LAYERS).is_some() {
        parts.push(Part { key, config });
    }
    if depth < DEEPEST_PART {
        for (key, inner) in config.as_object().into_iter().flatten().filter(|(_, inner)| inner.is_object()) {
            collect_parts(key, inner, depth + 1, parts);
        }
    }
}

impl Part<'_> {
    /// `Vision` and `27 layers of width 1,152`, if the tensors show that the checkpoint has this part.
    fn fact(&self, shapes: &Shapes) -> Option<(String, String)> {
        let layers = setting(self.config, LAYERS).filter(|&count| shapes.may_have_layers(count, 0))?;
        let width = setting(self.config, &["embed_dim"]).or(setting(self.config, HIDDEN_SIZE));
        let width = width.filter(|&width| shapes.may_have_axis(width))?;
        let words = self.key.trim_end_matches("_config").replace('_', " ");
        let mut letters = words.chars();
        let label = format!("{}{}", letters.next()?.to_ascii_uppercase(), letters.as_str());
        Some((label, format!("{} of width {}", human::count(layers, "layer"), human::number(width))))
    }
}

fn main_facts(&Part { key, config }: &Part, shapes: &Shapes) -> Vec<(String, String)> {
    // Configs keep settings that their model does not use, so a size must show in some tensor.
    // Two projections are often fused into one of twice the size.
    let size = |spellings| {
        setting(config, spellings).filter(|&size| shapes.may_have_axis(size) || shapes.has_axis(size.saturating_mul(2)))
    };
    let dimensions = Dimensions {
        layers: None,
        hidden_size: setting(config, HIDDEN_SIZE),
        feed_forward_size: size(FEED_FORWARD_SIZE),
        heads: setting(config, HEADS),
        key_value_heads: setting(config, KEY_VALUE_HEADS),
        experts: setting(config, EXPERTS).filter(|&count| shapes.may_have_experts(count)),
        active_experts: setting(config, ACTIVE_EXPERTS),
        shared_experts: setting(config, SHARED_EXPERTS),
        expert_size: size(EXPERT_SIZE),
        vocabulary: setting(config, VOCABULARY),
        context: setting(config, CONTEXT),
    };
    let label = if key.starts_with("decoder") { "Decoder layers" } else { "Layers" };
    let stated = stated_layers(config, shapes).map(|layers| (label.to_owned(), layers));
    stated.or_else(|| Some(("Layers".to_owned(), shapes.layers()?))).into_iter().chain(dimensions.facts()).collect()
}

/// `None` if the tensors have another number of layers.
fn stated_layers(config: &Value, shapes: &Shapes) -> Option<String> {
    let both = |encoder: &[&str], decoder: &[&str]| setting(config, encoder).zip(setting(config, decoder));
    let encoder_and_decoder = both(&["encoder_layers"], &["decoder_layers"]).or(both(LAYERS, &["num_decoder_layers"]));
    if let Some((encoder, decoder)) = encoder_and_decoder {
        let is_borne_out = shapes.has_encoder_and_decoder()
            && shapes.may_have_layers(encoder, 0)
            && shapes.may_have_layers(decoder, 0);
        return is_borne_out.then(|| format!("{encoder} encoder, {decoder} decoder"));
    }
    let extra = setting(config, PREDICTION_LAYERS).unwrap_or(0);
    setting(config, LAYERS).filter(|&count| shapes.may_have_layers(count, extra)).map(human::number)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The facts of `config`, beside tensors with these lists of layers and these lengths of axes.
    fn facts(config: Value, stacks: &[(&str, u64)], lengths: &[u64]) -> Option<Vec<String>> {
        let layers =
            |&(stack, count): &(&str, u64)| (0..count).map(|n| format!("{stack}.{n}.experts")).collect::<Vec<_>>();
        let names: Vec<String> = stacks.iter().flat_map(layers).collect();
        let description =
            describe(&config, &Shapes::new(names.iter().map(|name| (name.as_str(), lengths)), false), true)?;
        Some(description.facts.iter().map(|(label, value)| format!("{label}: {value}")).collect())
    }

    #[test]
    fn the_language_model_leads_and_other_parts_follow() {
        let config = json!({
            "vision_config": { "depth": 2, "embed_dim": 16, "hidden_size": 64 },
            "audio_config": { "num_layers": 9, "d_model": 16 },
            "text_config": {
                "num_hidden_layers": 3, "hidden_size": 64, "intermediate_size": 999, "moe_intermediate_size": 32,
                "num_attention_heads": 8, "num_key_value_heads": 2, "n_routed_experts": 4, "num_experts_per_tok": 2,
            },
        });
        let expected = [
            "Layers: 3",
            "Hidden size: 64",
            "Attention heads: 8 (2 key-value)",
            "Experts: 4 (2 active)",
            "Expert size: 32",
            "Vision: 2 layers of width 16",
        ];
        assert_eq!(facts(config, &[("visual.blocks", 2), ("model.layers", 3)], &[64, 32, 16, 4]).unwrap(), expected);
    }

    #[test]
    fn an_encoder_saved_alone_is_given_no_decoder() {
        let config = json!({ "num_layers": 4, "num_decoder_layers": 4 });
        let whole = facts(config.clone(), &[("encoder.block", 4), ("decoder.block", 4)], &[]);
        assert_eq!(whole.unwrap(), ["Layers: 4 encoder, 4 decoder"]);
        assert_eq!(facts(config, &[("encoder.block", 4)], &[]).unwrap(), ["Layers: 4"]);
    }

    #[test]
    fn a_file_of_another_name_needs_the_layers_of_the_config() {
        let config = json!({ "model_type": "llama", "num_hidden_layers": 2, "hidden_size": 64 });
        let is_described = |names: &[&str]| {
            describe(&config, &Shapes::new(names.iter().map(|name| (*name, &[64][..])), false), false).is_some()
        };
        assert!(is_described(&["layers.0.w", "layers.1.w"]));
        assert!(!is_described(&["projector.weight"]));
    }

    #[test]
    fn the_tensors_overrule_the_config() {
        let config = json!({ "model_type": "gpt2", "n_layer": 12, "n_embd": 64 });
        assert_eq!(facts(config.clone(), &[("h", 6)], &[64]).unwrap(), ["Layers: 6", "Hidden size: 64"]);
        assert_eq!(facts(config, &[("h", 12)], &[48]), None);
    }
}
