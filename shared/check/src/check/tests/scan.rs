use safetensors::Dtype;

use super::support::*;
use crate::verdict::Code;
use crate::verdict::Severity::{Error, Note, Warning};
use crate::verdict::Status::{Failed, Incomplete, Passed};

fn repository() -> Files {
    Files::default().with_model("m", &[weight("w", &[2, 2], 0)])
}

#[test]
fn conventional_copies_are_excluded_and_named() {
    let files = repository()
        .with("m/tf_model.h5", "weights")
        .with("m/onnx/model.onnx", [8, 7])
        .with("m/README.md", "# A model");
    let verdict = files.scan("m").verdict;
    verdict.is(Passed).covers("1 of 1 weight; 1 of 1 file, 2 more excluded; values in full");
    verdict.finds(Note, Code::NotChecked, "onnx/model.onnx, tf_model.h5");
    files.peek("m").is(Passed).covers("1 of 1 weight; 1 of 1 file, 2 more excluded; headers only");
}

#[test]
fn a_copy_that_was_never_pulled_fails_a_scan_as_it_fails_peek() {
    let pointer = format!("version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 9\n", "a".repeat(64));
    let files = repository().with("m/pytorch_model.bin", pointer);
    files.scan("m").verdict.is(Failed);
    files.peek("m").is(Failed);
}

#[test]
fn any_other_unread_file_leaves_a_scan_incomplete() {
    let files = repository().with("m/projector.bin", pytorch_file("weights"));
    let verdict = files.scan("m").verdict;
    verdict.is(Incomplete).covers("1 of 1 weight; 1 of 2 files, 1 not checked; values in full");
    verdict.finds(Warning, Code::NotChecked, "projector.bin: no tensors could be listed");
    files.peek("m").is(Incomplete);
    files.scan("m/projector.bin").verdict.is(Incomplete).covers("0 of 1 file, 1 not checked; nothing was read");
}

#[test]
fn a_file_without_tensors_earns_no_pass() {
    Files::default().with_model("m", &[]).scan("m").verdict.is(Failed).finds(
        Error,
        Code::EmptyTensor,
        "holds no tensors",
    );
}

#[test]
fn integers_that_may_be_bfloat16_are_said_to_be_read_as_integers() {
    let scan = |name| Files::default().with(name, npy_file("<u2", false, &[1], &[0xc0, 0x7f])).scan(name).verdict;
    scan("hidden.u16.npy").finds(Warning, Code::AssumedDtype, "bfloat16");
    scan("tokens.npy").is(Passed).finds(Note, Code::AssumedDtype, "bfloat16");
}

#[test]
fn a_format_that_needs_a_config_that_is_cut_off_is_not_decoded() {
    let gptq = [
        bytes("m.qweight", Dtype::I32, &[1, 8], &[0x21; 32]),
        bytes("m.qzeros", Dtype::I32, &[1, 1], &[0x88; 4]),
        floats("m.scales", &[1, 8], &[1.0; 8]),
    ];
    let config = r#"{"quantization_config": {"quant_method": "gptq", "bits": 4, "checkpoint_format": "gptq_v2"}}"#;
    let files = Files::default().with_model("m", &gptq);
    files.clone().with("m/config.json", config).scan("m").verdict.is(Passed);
    let cut = files.with("m/config.json", &config[..60]);
    cut.scan("m").verdict.is(Incomplete).finds(Warning, Code::NotChecked, "config.json");
    assert!(cut.open("m").weights.all.iter().all(|weight| weight.recipe().is_none()));
}

#[test]
fn a_stored_scale_is_found_as_itself_and_codes_as_their_weight() {
    let files = Files::default().with_model("r/unet", &fp8_module("m", 1.0)).with_model("r/vae", &fp8_module("m", 2.0));
    let checkpoint = files.open("r");
    let found = |name| checkpoint.find(name).map(|weight| (weight.name.to_string(), weight.shape.to_vec()));
    assert_eq!(found("vae/m.weight_scale"), Ok(("vae/m.weight_scale".to_owned(), vec![])));
    assert_eq!(found("unet/model.safetensors:m.weight"), Ok(("unet/m.weight".to_owned(), vec![2, 2])));
    assert!(found("m.weight").unwrap_err().contains("unet/m.weight, vae/m.weight"));
}
