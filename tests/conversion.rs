//! `check-conversion`, on files that llama.cpp wrote and on the demo's.

use serde_json::json;

use crate::support::{Sandbox, fixture};

#[test]
fn llama_cpps_conversions_are_identical_to_their_sources() {
    for (source, converted) in [("gpt2/hf", "gpt2/right.gguf"), ("mixtral/hf", "mixtral/right.gguf")] {
        let [source, converted] = [source, converted].map(|path| fixture(&format!("conversions/{path}")));
        Sandbox::new().json(&format!("check-conversion {source} {converted}")).is("passed").lacks("setting-changed");
        Sandbox::new().json(&format!("diff {converted} {source}")).is("passed");
    }
}

#[test]
fn the_demos_wrong_weight_is_named_with_its_cause_and_can_be_ignored() {
    let (sandbox, command) = (Sandbox::with_demo(), "check-conversion gguf/source gguf/model-Q8_0.gguf");
    let answer = sandbox.json(command).is("failed").finds("conversion-mismatch", "rotary embeddings");
    assert_eq!(
        answer.0["wrong"],
        json!([{ "name": "model.layers.2.self_attn.k_proj.weight", "cause": "rows-permuted" }])
    );
    assert_eq!(answer.0["bits_per_weight"][0], 16.0);

    let job = answer.0["job"].as_str().unwrap();
    let resumed = sandbox.json(&format!("check-conversion --resume {job}")).is("failed").finds("reused", "");
    assert_eq!(resumed.0["wrong"], answer.0["wrong"]);

    let ignoring = format!("{command} --ignore model.layers.2.self_attn.k_proj --ignore blk.2.attn_k --strict");
    sandbox.json(&ignoring).is("passed").finds("not-checked", "ignored");
}
