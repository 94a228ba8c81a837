//! `peek`: headers of every format, and the diagnosis of damage.

use futures::executor::block_on;
use proptest::prelude::*;
use safetensors::{Dtype, SafeTensors};
use serde_json::json;
use shardlens_shared::container::{Inspection, inspect};
use shardlens_shared::source::memory::Memory;
use shardlens_shared::verdict::Severity;

use crate::support::tensors::{self, Tensor, random_bits, shard_name, weight, with_header};
use crate::support::{Answer, Sandbox, fixture, seeded, sha256};

const DTYPES: &str = "BOOL F4 F6_E2M3 F6_E3M2 U8 I8 F8_E5M2 F8_E4M3 F8_E8M0 F8_E4M3FNUZ F8_E5M2FNUZ I16 U16 F16 BF16 I32 U32 F32 C64 F64 I64 U64";

fn ours(bytes: &[u8]) -> Inspection {
    let source = Memory::from_iter([("m.safetensors", bytes.to_vec())]);
    block_on(inspect(&source, &"dropped://m.safetensors".parse().unwrap(), "m.safetensors", Some(9))).unwrap()
}

fn any_tensors() -> impl Strategy<Value = Vec<Tensor>> {
    let dtypes: Vec<Dtype> = DTYPES.split(' ').map(|name| serde_json::from_value(json!(name)).unwrap()).collect();
    let tensor = (prop::sample::select(dtypes), prop::collection::vec(0..5usize, 0..4));
    prop::collection::btree_map("\\PC{1,12}", tensor, 0..6).prop_map(|all| {
        let whole_bytes =
            |dtype: Dtype, shape: Vec<usize>| if dtype.bitsize() < 8 { [shape, vec![4]].concat() } else { shape };
        all.into_iter().map(|(name, (dtype, shape))| random_bits(&name, dtype, &whole_bytes(dtype, shape))).collect()
    })
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn headers_read_as_the_safetensors_crate_reads_them(all in any_tensors()) {
        let bytes = tensors::file(&all);
        let (inspection, (length, theirs)) = (ours(&bytes), SafeTensors::read_metadata(&bytes).unwrap());
        let header = inspection.header.unwrap();
        prop_assert_eq!((inspection.findings, header.data_start, header.tensors.len()), (vec![], length as u64 + 8, all.len()));
        for tensor in &header.tensors {
            let info = theirs.info(&tensor.name).unwrap();
            prop_assert_eq!(json!([tensor.dtype_name, tensor.shape, [tensor.start, tensor.end]]), json!([info.dtype, info.shape, info.data_offsets]));
        }
    }

    #[test]
    fn damage_is_found_when_the_crate_finds_it(all in any_tensors(), at in any::<prop::sample::Index>(), byte in prop::sample::select(&b"019 ,\"[}x"[..]), cut in 0..3usize) {
        let mut bytes = tensors::file(&all);
        let at = at.index(bytes.len());
        match cut {
            0 => bytes.truncate(at),
            _ => bytes[at] = byte,
        }
        let is_sound = ours(&bytes).findings.iter().all(|finding| finding.severity == Severity::Note);
        prop_assert_eq!(is_sound, SafeTensors::deserialize(&bytes).is_ok(), "{}", String::from_utf8_lossy(&bytes));
    }
}

fn peek(name: &str, content: impl AsRef<[u8]>) -> Answer {
    let sandbox = Sandbox::new();
    sandbox.write(name, content);
    sandbox.json(&format!("peek {name}"))
}

#[test]
fn each_kind_of_damage_is_named() {
    let good = tensors::file(&[weight("a", &[4], 1), weight("b", &[4], 2)]);
    let spans = |a: [u64; 2], b: [u64; 2]| {
        with_header(
            &json!({ "a": { "dtype": "U8", "shape": [4], "data_offsets": a }, "b": { "dtype": "U8", "shape": [4], "data_offsets": b } }),
            b[1] as usize,
        )
    };
    for (content, code, text) in [
        (
            format!("version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 7\n", sha256("")).into_bytes(),
            "lfs-pointer",
            "git lfs pull",
        ),
        (b"<!DOCTYPE html><html>Sign in</html>".to_vec(), "wrong-format", "web page"),
        (good[..good.len() - 5].to_vec(), "truncated", "5 bytes"),
        (good[..20].to_vec(), "truncated", "header"),
        ([&good[..], b"xyz"].concat(), "trailing-bytes", "3 bytes"),
        (vec![0; 5000], "invalid-header", "zero"),
        (spans([0, 4], [6, 10]), "invalid-header", "gap"),
        (spans([0, 4], [2, 6]), "invalid-header", "overlap"),
        (spans([0, 4], [4, 9]), "invalid-header", "spans 5 bytes, but U8 [4] needs 4"),
        ([&4_000_000_000u64.to_le_bytes()[..], b"{}"].concat(), "invalid-header", "limit"),
    ] {
        peek("m.safetensors", content).is("failed").finds(code, text).finds(code, "m.safetensors");
    }
}

#[test]
fn an_unknown_dtype_is_a_warning_and_the_rest_shows() {
    let header = json!({ "a": { "dtype": "F3", "shape": [8], "data_offsets": [0, 3] }, "b": { "dtype": "U8", "shape": [1], "data_offsets": [3, 4] } });
    assert_eq!(
        peek("m.safetensors", with_header(&header, 4))
            .is("passed")
            .finds("unknown-dtype", "F3")
            .column("tensors", "dtype"),
        json!(["F3", "U8"])
    );
}

#[test]
fn a_gguf_tensor_may_have_less_than_a_block() {
    let mut gguf = std::fs::read(fixture("quant/gguf_more/model.gguf")).unwrap();
    let name = b"Q4_1.weight\x02\0\0\0";
    let shape = gguf.windows(name.len()).position(|window| window == name).unwrap() + name.len();
    gguf[shape..shape + 16].copy_from_slice([1u64.to_le_bytes(); 2].as_flattened());
    peek("m.gguf", &gguf).is("failed").finds("invalid-header", "which Q4_1 cannot hold");
    gguf[shape..shape + 8].fill(0);
    assert_eq!(peek("m.gguf", &gguf).named("tensors", "Q4_1.weight")["shape"], json!([1, 0]));
}

/// A GGUF file with a tensor of 64 values for each of `types`, 64 bytes apart, and `data` bytes of data.
fn gguf_of_types(types: &[u32], data: usize) -> Vec<u8> {
    let mut bytes = [&b"GGUF\x03\0\0\0"[..], &(types.len() as u64).to_le_bytes(), &[0; 8]].concat();
    for (position, kind) in (0u64..).zip(types) {
        let (name, rank) = ([b'a' + position as u8], 1u32.to_le_bytes());
        let [name_length, values, start] = [1, 64, 64 * position].map(u64::to_le_bytes);
        bytes.extend([&name_length[..], &name, &rank, &values, &kind.to_le_bytes(), &start].concat());
    }
    bytes.resize(bytes.len().next_multiple_of(32) + data, 0);
    bytes
}

#[test]
fn no_gguf_type_lets_a_cut_file_pass() {
    let (q2_0, f8_e4m3, unknown) = (42, 43, 900);
    for (types, length) in [(&[q2_0][..], 18), (&[f8_e4m3], 64), (&[unknown, q2_0], 64 + 18)] {
        peek("m.gguf", gguf_of_types(types, length)).is("passed");
        peek("m.gguf", gguf_of_types(types, length - 1)).is("failed").finds("truncated", "1 byte");
    }
    let open_ended = peek("m.gguf", gguf_of_types(&[unknown, unknown], 70));
    assert_eq!(
        open_ended.is("incomplete").finds("not-checked", "truncation").column("tensors", "bytes"),
        json!([64, 6])
    );
    peek("m.gguf", gguf_of_types(&[unknown, unknown], 60)).is("failed").finds("truncated", "");
}

#[test]
fn npy_gguf_and_pickles() {
    let text = "{'descr': '<f2', 'fortran_order': False, 'shape': (3, 2), }\n";
    for (version, width) in [(1, 2), (2, 4), (3, 4)] {
        let content =
            [b"\x93NUMPY", &[version, 0][..], &text.len().to_le_bytes()[..width], text.as_bytes(), &[0; 12]].concat();
        let answer = peek("x.npy", content).is("passed");
        assert_eq!(
            json!([answer.column("tensors", "dtype"), answer.column("tensors", "shape")]),
            json!([["F16"], [[3, 2]]])
        );
    }
    let gguf = std::fs::read(fixture("quant/gguf_mixed/model.gguf")).unwrap();
    assert_eq!(peek("m.gguf", &gguf).is("passed").0["tensor_count"], 8);
    peek("m-00001-of-00002.gguf", &gguf).is("failed").finds("missing-file", "m-00002-of-00002.gguf");
    peek("m.h5", b"\x89HDF\r\n\x1a\n").is("incomplete").finds("not-checked", "never loaded");
    let (archive, end) =
        ([&b"PK\x03\x04archive/data.pkl"[..], &[7; 70_000]].concat(), [&b"PK\x05\x06"[..], &[0; 18]].concat());
    peek("pytorch_model.bin", [&archive[..], &end].concat()).is("incomplete");
    for (content, code) in [(archive, "truncated"), (vec![], "truncated"), (vec![0; 5000], "invalid-header")] {
        peek("pytorch_model.bin", content).is("failed").finds(code, "pytorch_model.bin");
    }
    peek("m.pt", b"\x80\x02cos\nsystem\n.").is("incomplete").finds("not-checked", "never loaded");
}

#[test]
fn shards_are_checked_against_their_set_and_index() {
    let damaged = |damage: &dyn Fn(&Sandbox)| {
        let sandbox = Sandbox::new();
        sandbox.three_shards("m");
        damage(&sandbox);
        sandbox.json("peek m")
    };
    let second = format!("m/{}", shard_name(2, 3));
    let holding = |names: &[&str]| tensors::file(&names.iter().map(|name| weight(name, &[2], 0)).collect::<Vec<_>>());
    assert_eq!(damaged(&|_| ()).is("passed").0["parameters"], 3 * 40 * 32);
    let lacking = damaged(&|sandbox| _ = sandbox.shell(&format!("rm {second} m/*.json")))
        .is("failed")
        .finds("missing-file", "00002");
    assert_eq!(lacking.0["tensor_count"], 2);
    damaged(&|sandbox| _ = sandbox.write(&second, holding(&["other"])))
        .finds("index-missing-tensor", "layers.1.weight")
        .finds("index-unlisted-tensor", "other");
    damaged(&|sandbox| _ = sandbox.write(&second, holding(&["layers.1.weight", "layers.0.weight"])))
        .finds("duplicate-tensor", "layers.0.weight");
    damaged(&|sandbox| _ = sandbox.shell(&format!("mv {second} m/model.safetensors; rm m/model-*")))
        .finds("stale-index", "model.safetensors");
    damaged(&|sandbox| _ = sandbox.write("m/x.incomplete", "")).is("passed").finds("partial-download", "x.incomplete");
}

#[test]
fn subfolders_and_neighbouring_sets_are_models_of_their_own() {
    let sandbox = Sandbox::new();
    sandbox.three_shards("m/unet");
    sandbox.three_shards("m/vae");
    sandbox.write("m/vae/model.fp16.safetensors", tensors::file(&[weight("layers.0.weight", &[2], 0)]));
    assert_eq!(sandbox.json("peek m").is("passed").list("models").len(), 3);
    assert_eq!(sandbox.json("preview m unet/layers.1.weight").is("passed").0["shape"], json!([40, 32]));
}
