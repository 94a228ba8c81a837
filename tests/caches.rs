//! Caches of data: their zero and repeated rows, and reading their samples.

use serde_json::json;
use shardlens_shared::container::npy_header;

use crate::support::tensors::{bf16, floats, npy_values, values};
use crate::support::{Answer, Sandbox};

const ROWS: usize = 100;
const ROW: usize = 3 * 8;

fn shards() -> Vec<Vec<f32>> {
    (0..4).map(|seed| values(ROWS * ROW, seed)).collect()
}

fn write(shards: &[Vec<f32>]) -> Sandbox {
    let sandbox = Sandbox::new();
    for (number, shard) in shards.iter().enumerate() {
        let file = [npy_header("<f4", &[ROWS as u64, 3, 8]), floats("", &[], shard).data].concat();
        sandbox.write(&format!("cache/mu.shard{number}of4.npy"), file);
    }
    sandbox
}

fn scan(spoil: impl FnOnce(&mut [Vec<f32>])) -> Answer {
    let mut shards = shards();
    spoil(&mut shards);
    write(&shards).json("scan cache")
}

#[test]
fn zero_rows_are_given_by_their_numbers() {
    assert_eq!(scan(|_| ()).is("passed").0["findings"], json!([]));
    scan(|shards| shards[1][60 * ROW..].fill(0.0)).is("failed").finds("all-zero", "rows 60 to 99");
    scan(|shards| shards[2].fill(0.0)).is("failed").finds("all-zero", "mu.shard2of4: all its values are zero");
    scan(|shards| shards[1][7 * ROW..8 * ROW].fill(0.0)).is("passed").finds("all-zero", "row 7");
    scan(|shards| shards[3][95 * ROW..].fill(0.0)).is("passed").finds("all-zero", "unless that is padding");
}

#[test]
fn repeated_rows_are_found_within_and_across_shards() {
    scan(|shards| shards[3] = shards[0].clone())
        .is("failed")
        .finds("duplicate-tensor", "rows 0 to 99 as rows 0 to 99 of mu.shard0of4.npy");
    scan(|shards| shards[1].copy_within(10 * ROW..20 * ROW, 50 * ROW))
        .is("passed")
        .finds("duplicate-tensor", "rows 50 to 59 as rows 10 to 19;");
}

#[test]
fn a_shard_of_another_scale_fails() {
    scan(|shards| shards[2].iter_mut().for_each(|value| *value *= 30.0))
        .is("failed")
        .finds("implausible-values", "mu.shard2of4");
}

#[test]
fn a_field_without_a_pattern_is_read_as_its_sibling_is() {
    let sandbox = Sandbox::new();
    let manifest = json!({
        "dtype": "bfloat16", "posterior_fields": ["mu", "logvar"], "num_shards": 1,
        "posterior_logvar_pattern": "logvar.shard{shard_id}of{num_shards}.u16.npy",
        "shards": [{ "shard_id": 0, "num_shards": 1, "rows": 8 }],
    });
    sandbox.write("cache_manifest.json", manifest.to_string());
    for (field, last) in [("logvar", 1.0), ("mu", f32::NAN)] {
        let bits = bf16("", &[], &[values(63, 1), vec![last]].concat()).data;
        sandbox.write(&format!("{field}.shard0of1.u16.npy"), [npy_header("<u2", &[8, 8]), bits].concat());
    }
    for source in ["cache_manifest.json", ".", "mu.shard0of1.u16.npy"] {
        sandbox.json(&format!("scan {source}")).is("failed").finds("non-finite", "mu.shard0of1");
    }
}

#[test]
fn samples_are_read_without_a_name_and_peek_counts_them() {
    let (shards, sandbox) = (shards(), write(&shards()));
    let answer = sandbox.json("extract cache/mu.shard1of4.npy --samples 5:7 --output two.npy");
    assert_eq!(answer.0["shape"], json!([2, 3, 8]));
    assert_eq!(npy_values(&sandbox.read("two.npy")), shards[1][5 * ROW..7 * ROW]);
    sandbox.run("preview cache").exits(2).says("it has 4 tensors, so name one");
    sandbox.run("peek cache").exits(0).says("data cache").says("4, of 100 rows each").says("F32 [3, 8]");
}

#[test]
fn one_row_throughout_a_shard_of_another_kind_and_a_gap_are_found() {
    scan(|shards| shards.fill(values(ROW, 1).repeat(ROWS))).is("failed").finds("duplicate-tensor", "as row 0");
    let sandbox = write(&shards());
    sandbox.shell("rm cache/mu.shard2of4.npy").exits(0);
    sandbox.json("scan cache").finds("missing-file", "no shard 2");
    sandbox.write("cache/mu.shard2of4.npy", [npy_header("<f2", &[1, 3, 8]), vec![0x30; 2 * ROW]].concat());
    sandbox.json("scan cache").is("failed").finds("layout-mismatch", "its rows are F16 [3, 8]");
}
