//! What `peek` and the viewer say of a model: its profile, tensors, metadata, pictures and worst tensors.

use serde_json::json;

use crate::support::Sandbox;
use crate::support::tensors::{Tensor, bf16, values, weight};

/// Twelve layers, of which the last is in another format.
fn small_model() -> Vec<Tensor> {
    let name = |layer: u64, module: &str| format!("model.layers.{layer}.{module}.weight");
    let mut tensors = vec![weight("model.embed_tokens.weight", &[50, 16], 0)];
    for layer in 0..12 {
        tensors.push(weight(&name(layer, "self_attn.q_proj"), &[16, 16], layer));
        tensors.push(match layer {
            11 => bf16(&name(layer, "mlp.up_proj"), &[24, 16], &values(24 * 16, layer)),
            _ => weight(&name(layer, "mlp.up_proj"), &[24, 16], layer),
        });
    }
    tensors
}

fn with_small_model() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.model("tiny", &small_model());
    let text_config = json!({ "num_hidden_layers": 12, "hidden_size": 16, "intermediate_size": 24, "vocab_size": 50 });
    let config = json!({ "architectures": ["TinyForCausalLM"], "text_config": text_config });
    sandbox.write("tiny/config.json", config.to_string());
    sandbox
}

fn chat_template() -> String {
    format!("{{% for message in messages %}}\n{}\n{{% endfor %}}", "{{ message.content }} ".repeat(60))
}

/// A GGUF file with a vocabulary of 1,000 tokens, a long chat template and one tensor.
fn gguf() -> Vec<u8> {
    let text = |text: &str| [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat();
    let entry = |key: &str, kind: u32, value: &[u8]| [&text(key), &kind.to_le_bytes()[..], value].concat();
    let tokens: Vec<u8> = (0..1000).flat_map(|n| text(&format!("token, {n}"))).collect();
    let entries = [
        entry("general.architecture", 8, &text("llama")),
        entry("general.name", 8, &text("Tiny Chat")),
        entry("llama.block_count", 4, &7u32.to_le_bytes()),
        entry("tokenizer.ggml.tokens", 9, &[&8u32.to_le_bytes()[..], &1000u64.to_le_bytes(), &tokens].concat()),
        entry("tokenizer.chat_template", 8, &text(&chat_template())),
    ];
    let counts = [1, entries.len() as u64].map(u64::to_le_bytes).concat();
    // One dimension of length 8, the type F32, and the offset 0.
    let tensor = [&text("norm.weight"), &1u32.to_le_bytes()[..], &8u64.to_le_bytes(), &[0; 12]].concat();
    let mut file = [b"GGUF\x03\0\0\0", &counts[..], &entries.concat(), &tensor].concat();
    file.resize(file.len().next_multiple_of(32) + 32, 0);
    file
}

/// Each line of standard output, with its columns one space apart.
fn lines(sandbox: &Sandbox, arguments: &str) -> Vec<String> {
    sandbox.run(arguments).stdout.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

/// The first word of each line that starts with a tensor's name.
fn names(lines: &[String]) -> Vec<&str> {
    lines.iter().filter(|line| line.starts_with("model.layers")).filter_map(|line| line.split(' ').next()).collect()
}

#[test]
fn peek_leads_with_the_model_and_folds_families() {
    let sandbox = with_small_model();
    let printed = lines(&sandbox, "peek tiny");
    let expected = [
        "Name tiny",
        "Architecture TinyForCausalLM",
        "Layers 12",
        "Hidden size 16",
        "Feed-forward size 24",
        "Vocabulary 50",
    ];
    assert_eq!(printed[2..8], expected);
    assert_eq!(printed[8], "Parameters 8,480");
    let family = "model.layers.[0-11].mlp.up_proj.weight 12 F32 ×11, BF16 ×1 [24, 16] 17.7 kB 4,608";
    assert!(printed.iter().any(|line| line == family), "{printed:#?}");

    let every_layer = Vec::from_iter((0..12).map(|n| format!("model.layers.{n}.mlp.up_proj.weight")));
    assert_eq!(names(&lines(&sandbox, "peek tiny --filter layers.*.MLP.up_proj")), every_layer);
    assert_eq!(names(&lines(&sandbox, "peek tiny --filter layers.1")).len(), 2);
    assert_eq!(names(&lines(&sandbox, "peek tiny --all")).len(), 24);

    sandbox.write("tiny/config.json", "{\"cut");
    assert_eq!(lines(&sandbox, "peek tiny")[2..5], ["Name tiny", "Layers 12", "Token embedding 50 × 16"]);
}

#[test]
fn peek_cuts_long_metadata_until_it_is_asked_for() {
    let sandbox = Sandbox::new();
    sandbox.write("m.gguf", gguf());
    let printed = lines(&sandbox, "peek m.gguf");
    assert_eq!(printed[2..6], ["Name Tiny Chat", "Architecture llama", "Layers 7", "Vocabulary 1,000"]);
    assert!(printed.iter().all(|line| line.len() < 200));

    let whole = sandbox.json("peek m.gguf --metadata=TOKENIZER").is("passed").column("metadata", "value");
    let tokens: Vec<String> = serde_json::from_str(whole[0].as_str().unwrap()).unwrap();
    assert_eq!((tokens.len(), tokens[999].as_str()), (1000, "token, 999"));
    assert_eq!(whole[1], chat_template());
    assert!(lines(&sandbox, "peek --metadata m.gguf").contains(&"{% endfor %}".to_owned()));
}
