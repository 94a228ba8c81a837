//! A model as its config describes it, as far as its tensors bear that out.

use super::Description;
use super::tensors::Shapes;
use crate::human::{self, number};
use crate::model::ModelConfig;
use crate::model::config::Part;
use crate::model::config::setting::{
    ACTIVE_EXPERTS, CONTEXT, DECODER_LAYERS, ENCODER_LAYERS, EXPERT_SIZE, EXPERTS, FEED_FORWARD_SIZE, HEADS,
    HIDDEN_SIZE, KEY_VALUE_HEADS, LAYERS, OTHER_HEADS, PREDICTION_LAYERS, SHARED_EXPERTS, Setting, TOWER_WIDTH,
    VOCABULARY,
};

/// `None` if the config says nothing of a model, or is that of another one in the same folder.
/// `is_own` says that a library loads the tensors with this config.
pub(super) fn describe(config: &ModelConfig, shapes: &Shapes, is_own: bool) -> Option<Description> {
    let layers = value(config.main(), &LAYERS);
    let hidden_size = layers.and(value(config.main(), &HIDDEN_SIZE));
    let is_contradicted = shapes.is_adapter() || hidden_size.is_some_and(|size| !shapes.has_axis(size));
    // A projector or a draft model shares the hidden size of the model beside it, but not its layers.
    let is_confirmed = is_own || layers.is_some_and(|count| shapes.has_list_of(count));
    if !config.is_gguf && (is_contradicted || !is_confirmed) {
        return None;
    }
    let mut facts = if layers.is_some() || config.is_gguf { main_facts(config, shapes) } else { shapes.facts() };
    let other_parts = config.parts[1..].iter().filter(|part| !config.is_main(part));
    facts.extend(other_parts.filter_map(|part| part_fact(part, shapes)));

    let architecture = match &config.architecture {
        Some(architecture) if config.is_adapter => Some(format!("adapter for {architecture}")),
        architecture => architecture.clone(),
    };
    let says_anything = architecture.is_some() || !facts.is_empty();
    says_anything.then(|| Description { name: config.model_name.clone(), architecture, facts })
}

fn value(part: &Part, setting: &Setting) -> Option<u64> {
    Some(part.number(setting)?.value)
}

/// `Vision` and `27 layers of width 1,152`, if the tensors show that the checkpoint has this part.
fn part_fact(part: &Part, shapes: &Shapes) -> Option<(String, String)> {
    let layers = value(part, &LAYERS).filter(|&count| shapes.may_have_layers(count, 0))?;
    let width = value(part, &TOWER_WIDTH).or(value(part, &HIDDEN_SIZE)).filter(|&width| shapes.may_have_axis(width))?;
    let words = part.name().trim_end_matches("_config").replace('_', " ");
    let mut letters = words.chars();
    let label = format!("{}{}", letters.next()?.to_ascii_uppercase(), letters.as_str());
    Some((label, format!("{} of width {}", human::count(layers, "layer"), number(width))))
}

fn main_facts(config: &ModelConfig, shapes: &Shapes) -> Vec<(String, String)> {
    let stated = |setting: &Setting| value(config.main(), setting);
    // A JSON config keeps settings that its model does not use, so a size must show in some tensor.
    // Two projections are often fused into one of twice the size.
    let shows = |size: &u64| config.is_gguf || shapes.may_have_axis(*size) || shapes.has_axis(size.saturating_mul(2));
    // Dense models often keep the expert settings of their family, with one expert or none.
    let experts = stated(&EXPERTS).filter(|&count| count > 1 && (config.is_gguf || shapes.may_have_experts(count)));
    let key_value_heads = stated(&KEY_VALUE_HEADS).filter(|&count| Some(count) != stated(&HEADS));
    let layers = match stated_layers(config, shapes) {
        Some(layers) if config.main().name().starts_with("decoder") => ("Decoder layers", Some(layers)),
        layers => ("Layers", layers.or_else(|| shapes.layers())),
    };
    let facts = [
        layers,
        ("Hidden size", stated(&HIDDEN_SIZE).map(number)),
        ("Feed-forward size", stated(&FEED_FORWARD_SIZE).filter(shows).map(number)),
        ("Attention heads", with_details(stated(&HEADS).or(stated(&OTHER_HEADS)), &[(key_value_heads, "key-value")])),
        ("Experts", with_details(experts, &[(stated(&ACTIVE_EXPERTS), "active"), (stated(&SHARED_EXPERTS), "shared")])),
        ("Expert size", experts.and(stated(&EXPERT_SIZE)).filter(shows).map(number)),
        ("Vocabulary", stated(&VOCABULARY).or(config.tokenizer.size).map(number)),
        ("Context", stated(&CONTEXT).map(number)),
    ];
    facts.into_iter().filter_map(|(label, value)| Some((label.to_owned(), value?))).collect()
}

/// `None` if the tensors have another number of layers.
fn stated_layers(config: &ModelConfig, shapes: &Shapes) -> Option<String> {
    let part = config.main();
    let whole = part.number(&LAYERS)?;
    if config.is_gguf {
        return Some(number(whole.value));
    }
    let decoder = part.number(&DECODER_LAYERS);
    // T5 calls the layers of its encoder just `num_layers`.
    let is_of_encoder = decoder.as_ref().is_some_and(|decoder| decoder.key != whole.key);
    let encoder = value(part, &ENCODER_LAYERS).or(is_of_encoder.then_some(whole.value));
    if let Some((encoder, decoder)) = encoder.zip(decoder.map(|decoder| decoder.value)) {
        let has_both = shapes.may_have_layers(encoder, 0) && shapes.may_have_layers(decoder, 0);
        return (has_both && shapes.has_encoder_and_decoder()).then(|| format!("{encoder} encoder, {decoder} decoder"));
    }
    let extra = value(part, &PREDICTION_LAYERS).unwrap_or(0);
    shapes.may_have_layers(whole.value, extra).then(|| number(whole.value))
}

/// `256 (8 active, 1 shared)`.
fn with_details(count: Option<u64>, details: &[(Option<u64>, &str)]) -> Option<String> {
    let count = number(count?);
    let known: Vec<String> =
        details.iter().filter_map(|(detail, word)| Some(format!("{} {word}", number((*detail)?)))).collect();
    Some(if known.is_empty() { count } else { format!("{count} ({})", known.join(", ")) })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::name::Role;

    /// The facts of `config`, beside tensors with these lists of layers and these lengths of axes.
    fn facts(config: Value, stacks: &[(&str, u64)], lengths: &[u64]) -> Option<Vec<String>> {
        let layers =
            |&(stack, count): &(&str, u64)| (0..count).map(|n| format!("{stack}.{n}.experts")).collect::<Vec<_>>();
        let names: Vec<String> = stacks.iter().flat_map(layers).collect();
        let description = describe(
            &ModelConfig::from_json("config.json", &config),
            &Shapes::new(names.iter().map(|name| (name.as_str(), Role::from_name(name), lengths)), false),
            true,
        )?;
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
            describe(
                &ModelConfig::from_json("config.json", &config),
                &Shapes::new(names.iter().map(|name| (*name, Role::from_name(name), &[64][..])), false),
                false,
            )
            .is_some()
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
