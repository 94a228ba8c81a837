//! PyTorch files and npz, in every check.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use safetensors::Dtype;
use serde_json::json;

use super::pytorch_files::*;
use super::support::*;
use crate::check::PeekCheck;
use crate::request::Depth;
use crate::verdict::Code;
use crate::verdict::Severity::{Error, Note, Warning};
use crate::verdict::Status::{Failed, Incomplete, Passed};

fn model() -> Vec<Tensor> {
    (0..3).map(|n| weight(&format!("layers.{n}.w"), &[2, 4], n)).collect()
}

fn lone(content: Vec<u8>) -> Files {
    Files::default().with("m.pt", content)
}

fn is_quiet(verdict: &crate::verdict::Verdict) -> bool {
    verdict.findings().iter().all(|finding| finding.severity == Note)
}

/// `file` with one bit changed in the first run of bytes that equals the start of `data`.
fn flipped(mut file: Vec<u8>, data: &[u8]) -> Vec<u8> {
    let at = file.windows(16).position(|window| window == &data[..16]).unwrap();
    file[at] ^= 1;
    file
}

#[test]
fn views_legacy_files_and_npz_equal_their_safetensors() {
    for (reference, name, count) in [
        ("views.safetensors", "views.pt", 15),
        ("hf/model.safetensors", "legacy.pth", 21),
        ("stats.safetensors", "stats.npz", 0),
        ("stats.safetensors", "stats-deflated.npz", 0),
    ] {
        let files = Files::default().with_fixtures("a", &[reference]).with_fixtures("b", &[name]);
        let report = files.diff(&[]);
        assert!(is_quiet(report.verdict.is(Passed)), "{name}: {:?}", report.verdict);
        assert_eq!(rows(&report).len(), if count > 0 { count } else { files.open("a").weights.all.len() });
        files.scan("b").verdict.is(Passed);
    }
}

#[test]
fn a_training_checkpoint_is_named_by_path_and_shows_its_step() {
    let checkpoint = Files::default().with("m/last.save", fixture("step_035000.pt")).open("m");
    let peek = PeekCheck::new(&checkpoint);
    assert!(is_quiet(peek.verdict.is(Passed)));
    assert_eq!((peek.tensor_count, peek.cost.requests), (33, 5));
    assert_eq!(*checkpoint.find("optimizer.state.3.exp_avg").unwrap().shape, [64, 64]);
    assert!(checkpoint.weights.all.iter().all(|weight| weight.recipe().is_some()));
    let betas = ("optimizer.param_groups.0.betas", "[0.9, 0.999]");
    for (key, value) in [("step", "35000"), ("best", "1.5"), ("args.lr", "0.001"), betas] {
        assert_eq!(peek.files[0].metadata.text(key), Some(value));
    }
}

#[test]
fn rezipped_files_are_read_and_a_changed_value_shows() {
    for is_deflated in [false, true] {
        let with = |tensors: &[Tensor]| {
            Files::default().with_model("a", &model()).with("b/weights.ckpt", state_dict(tensors, is_deflated))
        };
        with(&model()).diff(&[]).verdict.is(Passed).covers("3 of 3 weights; 2 of 2 files; values in full");
        with(&model()).verify("b", Depth::Hash).verdict.is(Passed);
        let mut changed = model();
        changed[1].data[5] ^= 1;
        with(&changed).diff(&[]).verdict.is(Failed).finds(Error, Code::TensorChanged, "1 of 3 changed");
    }
}

#[test]
fn equal_bytes_at_other_strides_differ() {
    let file = |strides: &[usize]| {
        let entry = [pickled_text("w"), pickled_tensor("FloatStorage", 0, &[3, 3], strides)].concat();
        torch_archive(&entry, &[weight("", &[9], 1).data], false)
    };
    Files::default().with("a/m.pt", file(&[3, 1])).with("b/m.pt", file(&[1, 3])).diff(&[]).verdict.is(Failed);
}

#[test]
fn quantized_weights_are_recognised() {
    let gptq = [
        bytes("m.qweight", Dtype::I32, &[1, 8], &[0x21; 32]),
        bytes("m.qzeros", Dtype::I32, &[1, 1], &[0x77; 4]),
        floats("m.scales", &[1, 8], &[1.0; 8]),
    ];
    let config = r#"{"quantization_config": {"quant_method": "gptq", "bits": 4}}"#;
    let files = Files::default().with("m/pytorch_model.bin", state_dict(&gptq, false)).with("m/config.json", config);
    assert_eq!(*files.open("m").find("m.weight").unwrap().shape, [8, 8]);
    files.scan("m").verdict.is(Passed);
}

#[test]
fn shards_are_checked_against_their_index() {
    let [first, second] = [1, 2].map(|n| format!("pytorch_model-0000{n}-of-00002.bin"));
    let weight_map = json!({ "layers.0.w": first, "layers.1.w": first, "layers.2.w": second });
    let index = json!({ "metadata": { "total_size": 96 }, "weight_map": weight_map }).to_string();
    let files = Files::default().with_model("a", &model()).with("b/pytorch_model.bin.index.json", index);
    let files = files.with(&format!("b/{first}"), state_dict(&model()[..2], false));
    let with_second = |content| files.clone().with(&format!("b/{second}"), content);

    let whole = with_second(state_dict(&model()[2..], false));
    assert!(is_quiet(whole.peek("b").is(Passed)));
    whole.diff(&[]).verdict.is(Passed);
    with_second(state_dict(&model()[..1], false)).peek("b").is(Failed).finds(
        Error,
        Code::IndexMissingTensor,
        "layers.2",
    );
    for damaged in [files.clone(), with_second(state_dict(&model()[2..], false)[..90].to_vec())] {
        damaged.scan("b").verdict.is(Failed);
        damaged.diff(&[]).verdict.is(Incomplete);
    }
}

#[test]
fn copies_and_trainer_state_are_left_unread() {
    let beside = |files: Files| files.with("a/training_args.bin", fixture("calls.pt")).with("a/tf_model.h5", "weights");
    let copy = |tensors: &[Tensor]| state_dict(tensors, false);
    let both = beside(Files::default().with_model("a", &model()).with("a/pytorch_model.bin", copy(&model())));
    assert!(is_quiet(both.peek("a").is(Passed).covers("3 of 3 weights; 1 of 1 file, 3 more excluded; headers only")));
    let other_copy = both.with_model("b", &model()).with("b/pytorch_model.bin", copy(&model()[1..]));
    other_copy.diff(&[]).verdict.is(Failed).finds(Error, Code::FileChanged, "pytorch_model.bin");

    let only_pytorch = beside(Files::default().with("a/pytorch_model.bin", copy(&model())));
    only_pytorch.scan("a").verdict.is(Passed).covers("3 of 3 weights; 1 of 1 file, 2 more excluded; values in full");
}

#[test]
fn unusual_imports_are_named() {
    lone(fixture("calls.pt")).peek("m.pt").is(Passed).finds(Warning, Code::PickleImports, "__builtin__.print");
    lone(b"\x80\x02cmath\nsqrt\n.".to_vec()).peek("m.pt").is(Incomplete).finds(
        Warning,
        Code::PickleImports,
        "math.sqrt",
    );
}

#[test]
fn damage_gets_its_cause_and_the_rest_is_still_read() {
    for name in ["views.pt", "legacy.pth", "stats.npz"] {
        let file = fixture(name);
        lone(file[..file.len() / 2].to_vec()).peek("m.pt").is(Failed).finds(Error, Code::Truncated, "m.pt");
    }
    let twice = [fixture("views.pt"), fixture("calls.pt")].concat();
    lone(twice).peek("m.pt").is(Failed).finds(Error, Code::InvalidHeader, "bytes were added or lost");
    let in_pickle = flipped(fixture("views.pt"), b"_rebuild_tensor_v2");
    lone(in_pickle).peek("m.pt").is(Failed).finds(Error, Code::DigestMismatch, "data.pkl");

    let mut short = model();
    short[2].data.truncate(8);
    let verdict = lone(state_dict(&short, false)).scan("m.pt").verdict;
    verdict.is(Failed).finds(Error, Code::InvalidHeader, "layers.2.w reaches past the 8 bytes");
    assert!(verdict.coverage().unwrap().to_string().starts_with("2 of 3 weights"));
}

#[test]
fn verify_checks_crcs_where_no_digest_is_listed() {
    for name in ["views.pt", "stats.npz", "stats-deflated.npz"] {
        let mut file = fixture(name);
        lone(file.clone()).verify("m.pt", Depth::Hash).verdict.is(Passed).finds(Note, Code::NextStep, "CRCs of 1 file");
        file[2500] ^= 1;
        lone(file).verify("m.pt", Depth::Hash).verdict.is(Failed).finds(Error, Code::DigestMismatch, "its member");
    }
    lone(fixture("legacy.pth")).verify("m.pt", Depth::Hash).verdict.is(Incomplete);
}

#[test]
fn a_file_that_is_only_partly_read_still_verifies() {
    let members = ["m/data.pkl", "m/constants.pkl"].map(|name| (name.to_owned(), b"\x80\x02}.".to_vec()));
    let torchscript = lone(zip_file(&members, false));
    torchscript.scan("m.pt").verdict.is(Incomplete).finds(Warning, Code::NotChecked, "TorchScript");
    torchscript.verify("m.pt", Depth::Hash).verdict.is(Passed);
}

#[test]
fn what_is_not_decoded_is_not_passed() {
    let sparse = b"ctorch._utils\n_rebuild_sparse_tensor\n)R".to_vec();
    let array = b"cnumpy.core.multiarray\n_reconstruct\n)R".to_vec();
    for value in [sparse, array, pickled_tensor("FloatStorage", 0, &[1 << 30, 1 << 30], &[0, 0])] {
        let sound = pickled_tensor("FloatStorage", 0, &[2], &[1]);
        let entries = [pickled_text("w"), sound, pickled_text("other"), value].concat();
        lone(torch_archive(&entries, &[weight("", &[2], 0).data], false)).scan("m.pt").verdict.is(Incomplete);
    }
}

#[test]
fn a_pickle_cannot_stand_for_more_than_the_limits() {
    let with = |value: &[u8]| lone(torch_archive(&[&pickled_text("x"), value].concat(), &[], false)).peek("m.pt");
    with(&[&b"}"[..], &[0x85; 200]].concat()).is(Incomplete).finds(Warning, Code::NotChecked, "nests deeper");
    // Each level holds the one below twice, under a long key.
    let key = [&b"X\xa0\x0f\0\0"[..], &[b'k'; 4000], b"q\x010"].concat();
    let doubled = [&key[..], b"}", &b"q\x000}(h\x01h\x00K\0h\x00u".repeat(60)].concat();
    with(&doubled).is(Incomplete).finds(Warning, Code::NotChecked, "stands for is larger than the limit");

    let cycle =
        [&pickled_text("x")[..], b"]q\x00h\x00a", &pickled_tensor("FloatStorage", 0, &[1], &[1]), b"a"].concat();
    let checkpoint = lone(torch_archive(&cycle, &[vec![0; 4]], false)).open("m.pt");
    assert_eq!(checkpoint.weights.all.iter().map(|weight| &weight.name).collect::<Vec<_>>(), ["x.1"]);
}

#[test]
fn one_ranks_file_is_named_as_that() {
    for path in ["s/mp_rank_01_model_states.pt", "s/mp_rank_00/model_optim_rng.pt"] {
        let files = Files::default().with(path, state_dict(&model(), false));
        files.peek(path).is(Passed).finds(Note, Code::PartialCopy, "one rank's part of a save");
    }
}

fn damaged_file() -> impl Strategy<Value = Vec<u8>> {
    let legacy = fixture("legacy.pth")[..6000].to_vec();
    let files = vec![fixture("views.pt"), fixture("stats-deflated.npz"), legacy, state_dict(&model(), true)];
    let changes = prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..6);
    (prop::sample::select(files), changes).prop_map(|(mut file, changes)| {
        changes.into_iter().for_each(|(at, byte)| *at.get_mut(&mut file) = byte);
        file
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_damage_gives_a_verdict_and_a_pass_means_that_values_were_read(file in damaged_file()) {
        let files = lone(file);
        let (scan, verify) = (files.scan("m.pt").verdict, files.verify("m.pt", Depth::Hash).verdict);
        verify.is(verify.status());
        prop_assert!(scan.is(scan.status()).status() != Passed || !files.open("m.pt").weights.all.is_empty());
    }
}
