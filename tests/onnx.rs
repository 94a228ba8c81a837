//! ONNX models, as PyTorch and ONNX Runtime write them.

use serde_json::json;

use crate::support::Sandbox;
use crate::support::tensors::{as_floats, load, npy_values};

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.copy("layouts/onnx/.", ".");
    sandbox
}

#[test]
fn each_weight_has_the_name_and_the_order_of_its_source() {
    let (sandbox, name) = (sandbox(), "encoder.layer.1.intermediate.dense.weight");
    sandbox.json(&format!("extract external {name} --output own.npy"));
    let source = load(&sandbox.path("source/model.safetensors")).into_iter().find(|tensor| tensor.name == name);
    assert_eq!(npy_values(&sandbox.read("own.npy")), as_floats(&source.unwrap().data));
    let proof = |model: &str| sandbox.json(&format!("check-conversion source {model}")).is("passed").0["proof"].clone();
    assert_eq!(proof("external/model.onnx"), json!({ "equal": 37, "rounded": 0, "close": 0 }));
    assert_eq!(proof("model_int8.onnx"), json!({ "equal": 22, "rounded": 15, "close": 0 }));
    assert_eq!(proof("model_q4.onnx"), json!({ "equal": 25, "rounded": 12, "close": 0 }));
}

#[test]
fn a_file_that_is_cut_anywhere_fails() {
    let sandbox = sandbox();
    let whole = sandbox.read("model_q4.onnx");
    for length in [1, 30, 5000, whole.len() / 2, whole.len() - 1] {
        sandbox.write("cut.onnx", &whole[..length]);
        sandbox.json("peek cut.onnx").is("failed").finds("truncated", "cut.onnx");
    }
}

#[test]
fn external_data_must_be_whole_and_within_the_folder() {
    let sandbox = sandbox();
    sandbox.write("external/model.onnx_data", &sandbox.read("external/model.onnx_data")[..9000]);
    sandbox.json("scan external").is("failed").finds("truncated", "model.onnx_data");
    sandbox.shell("rm external/model.onnx_data").exits(0);
    sandbox.json("check external/model.onnx").is("failed").finds("missing-file", "model.onnx_data");
    sandbox.shell("LC_ALL=C sed -i 's#model.onnx_data#../el.onnx_data#g' external/model.onnx").exits(0);
    sandbox.json("peek external/model.onnx").is("failed").finds("invalid-header", "within the model's folder");
}

#[test]
fn weights_that_no_name_leads_to_are_paired_by_their_values() {
    let sandbox = sandbox();
    let mut source = load(&sandbox.path("source/model.safetensors"));
    source.iter_mut().for_each(|tensor| tensor.name = tensor.name.replace("self.query.weight", "wq"));
    sandbox.model("renamed", &source);
    sandbox.json("check-conversion renamed model_int8.onnx").is("passed").finds("renamed", "2 weights of the graph");
}
