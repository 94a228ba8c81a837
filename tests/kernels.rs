//! The vector kernels against the plain decoder, on weights that are large enough to take every fast path.

use safetensors::Dtype;
use serde_json::{Value, json};
use shardlens_engine::{Config, Engine};
use shardlens_shared::checkpoint::Input;
use shardlens_shared::quant::Fetcher;

use crate::quant::{assert_same, assert_statistics};
use crate::support::tensors::{Tensor, floats, npy_values, random_bits, raw};
use crate::support::{Sandbox, noise};

const NAME: &str = "m.weight";
const ROWS: usize = 384;
const COLUMNS: usize = 1024;

/// Of a few sizes and both signs, and now and then zero. So extremes recur, and a bias can cancel a value exactly.
fn scales(name: &str, shape: &[usize]) -> Tensor {
    let bytes = noise(shape.iter().product(), 3 * name.len() as u64);
    floats(name, shape, &Vec::from_iter(bytes.into_iter().map(|byte| f32::from(byte as i8 % 9) / 512.0)))
}

fn bytes_among(name: &str, dtype: Dtype, shape: &[usize], first: u8, count: u8) -> Tensor {
    raw(name, dtype, shape, noise(shape.iter().product(), 5).into_iter().map(|byte| first + byte % count).collect())
}

fn integers(name: &str, values: impl Iterator<Item = usize>) -> Tensor {
    let data: Vec<u8> = values.flat_map(|value| (value as i32).to_le_bytes()).collect();
    raw(name, Dtype::I32, &[data.len() / 4], data)
}

/// Every value as `Tile::cell` gives it.
fn plainly_decoded(sandbox: &Sandbox, path: &str) -> Vec<f32> {
    let engine = Engine::new(Config::new(sandbox.path("state"))).unwrap();
    let checkpoint = engine.open(&Input::At(sandbox.path(path).parse().unwrap()), &Default::default()).unwrap();
    let weight = checkpoint.find(NAME).unwrap();
    let stored = weight.values().unwrap().stored_matrix().unwrap();
    let tile = engine.block_on(stored.tile(&mut Fetcher::new(engine.source()), stored.recipe.whole())).unwrap();
    let [rows, columns] = stored.recipe.size;
    (0..rows * columns).map(|n| tile.cell(n / columns, (n % columns) as usize).value).collect()
}

fn check(sandbox: &Sandbox, path: &str, what: &str, device: &str) {
    let expected = plainly_decoded(sandbox, path);
    sandbox.run(&format!("extract {path} {NAME} -o values.npy")).exits(0);
    assert_same(&npy_values(&sandbox.read("values.npy")), &expected, what);
    let scan = sandbox.json(&format!("scan {path} --device {device}"));
    let row = scan.named("tensors", NAME);
    assert_statistics(row, &expected, what);
    assert_eq!(row["zeros"], expected.iter().filter(|&&value| value == 0.0).count(), "{what}");
}

#[test]
fn every_layout_on_the_cpu() {
    check_safetensors("cpu");
    check_gguf_blocks("cpu");
}

#[test]
fn every_layout_on_the_gpu() {
    check_safetensors("gpu");
    check_gguf_blocks("gpu");
}

/// A row with one scale is summed in narrow integers, which rows of one repeated code fill the most.
#[test]
fn the_longest_runs_do_not_overflow() {
    const ROWS: usize = 96;
    for columns in [8128, 8192] {
        let codes = (0..ROWS).flat_map(|row| vec![0x11 * (row % 16) as u8; columns / 2]).collect();
        let tensors = [
            raw("m.weight_packed", Dtype::I32, &[ROWS, columns / 8], codes),
            floats("m.weight_scale", &[ROWS, 1], &[0.25, 0.0, 0.25].repeat(ROWS / 3)),
            integers("m.weight_shape", [ROWS, columns].into_iter()),
        ];
        let sandbox = Sandbox::new();
        sandbox.model("m", &tensors);
        check(&sandbox, "m", &format!("rows of {columns} codes"), "cpu");
    }
}

fn gptq(group_of: impl Fn(usize) -> usize) -> Vec<Tensor> {
    vec![
        random_bits("m.qweight", Dtype::I32, &[COLUMNS / 8, ROWS]),
        random_bits("m.qzeros", Dtype::I32, &[COLUMNS / 64, ROWS / 8]),
        scales("m.scales", &[COLUMNS / 64, ROWS]),
        integers("m.g_idx", (0..COLUMNS).map(group_of)),
    ]
}

fn check_safetensors(device: &str) {
    let method = |name: &str| json!({ "quantization_config": { "quant_method": name, "bits": 4, "group_size": 64 } });
    let packed = |group: usize| {
        let codes = random_bits("m.weight_packed", Dtype::I32, &[ROWS, COLUMNS / 8]);
        vec![
            codes,
            scales("m.weight_scale", &[ROWS, COLUMNS / group]),
            integers("m.weight_shape", [ROWS, COLUMNS].into_iter()),
        ]
    };
    let nvfp4 = |first_scale: u8, count: u8| {
        let block_scales = bytes_among("m.weight_scale", Dtype::F8_E4M3, &[ROWS, COLUMNS / 16], first_scale, count);
        vec![random_bits(NAME, Dtype::U8, &[ROWS, COLUMNS / 2]), block_scales, floats("m.weight_scale_2", &[], &[0.01])]
    };
    let mut late_nan = nvfp4(60, 8);
    late_nan[1].data[ROWS * COLUMNS / 16 - 9] = 0x7f;
    let mut late_outlier = packed(32);
    late_outlier[1].data[4 * 9000..][..4].copy_from_slice(&3f32.to_le_bytes());
    let mxfp4 = |first_scale: u8, count: u8| {
        let block_scales = bytes_among("m.weight_scale", Dtype::U8, &[ROWS, COLUMNS / 32], first_scale, count);
        vec![random_bits("m.weight_packed", Dtype::U8, &[ROWS, COLUMNS / 2]), block_scales]
    };
    let awq = vec![
        random_bits("m.qweight", Dtype::I32, &[COLUMNS, ROWS / 8]),
        random_bits("m.qzeros", Dtype::I32, &[COLUMNS / 64, ROWS / 8]),
        scales("m.scales", &[COLUMNS / 64, ROWS]),
    ];
    let mlx = vec![
        random_bits(NAME, Dtype::U32, &[ROWS, COLUMNS / 8]),
        scales("m.scales", &[ROWS, COLUMNS / 64]),
        Tensor { name: "m.biases".to_owned(), ..scales("of another seed", &[ROWS, COLUMNS / 64]) },
    ];
    let fp8 = vec![random_bits(NAME, Dtype::F8_E4M3, &[ROWS, COLUMNS]), scales("m.weight_scale_inv", &[3, 8])];
    let state =
        json!({ "quant_type": "nf4", "blocksize": 64, "dtype": "bfloat16", "shape": [ROWS, COLUMNS] }).to_string();
    let nf4 = vec![
        random_bits(NAME, Dtype::U8, &[ROWS * COLUMNS / 2, 1]),
        scales("m.weight.absmax", &[ROWS * COLUMNS / 64]),
        floats("m.weight.quant_map", &[16], &Vec::from_iter((0..16).map(|code| (code as f32 - 7.0).sin()))),
        raw("m.weight.quant_state.bitsandbytes__nf4", Dtype::U8, &[state.len()], state.into_bytes()),
    ];
    let cases: [(&str, Vec<Tensor>, Value); 18] = [
        ("NF4", nf4, json!({})),
        ("NVFP4", nvfp4(0, 100), json!({})),
        ("NVFP4 with a NaN", late_nan, json!({})),
        ("MXFP4", mxfp4(118, 4), json!({})),
        ("MXFP4 with the lowest scales", mxfp4(0, 128), json!({})),
        ("MXFP4 with the highest scales", mxfp4(128, 128), json!({})),
        ("INT4", packed(128), json!({})),
        ("INT4 by channel", packed(COLUMNS), json!({})),
        ("INT4 with an outlier", late_outlier, json!({})),
        ("GPTQ", gptq(|column| column / 64), method("gptq")),
        ("GPTQ in act-order", gptq(|column| column * 389 % COLUMNS / 64), method("gptq")),
        ("GPTQ in uneven groups", gptq(|column| column * column % 13), method("gptq")),
        ("AWQ", awq, method("awq")),
        ("MLX", mlx, json!({ "quantization": { "bits": 4, "group_size": 64 } })),
        ("FP8", fp8, json!({})),
        ("E5M2", vec![random_bits(NAME, Dtype::F8_E5M2, &[ROWS, COLUMNS])], json!({})),
        ("F16", vec![random_bits(NAME, Dtype::F16, &[ROWS, COLUMNS])], json!({})),
        (
            "BF16",
            vec![Tensor { shape: vec![ROWS, COLUMNS], ..bytes_among(NAME, Dtype::BF16, &[2 * ROWS, COLUMNS], 56, 8) }],
            json!({}),
        ),
    ];
    for (what, tensors, config) in cases {
        let sandbox = Sandbox::new();
        sandbox.model("m", &tensors);
        sandbox.write("m/config.json", config.to_string());
        check(&sandbox, "m", what, device);
    }
}

fn check_gguf_blocks(device: &str) {
    // The type's id, the values and bytes in a block, and where its half-precision scales are.
    let types: [(&str, u32, usize, usize, &[usize]); 11] = [
        ("Q4_0", 2, 32, 18, &[0]),
        ("Q4_1", 3, 32, 20, &[0, 2]),
        ("Q5_0", 6, 32, 22, &[0]),
        ("Q8_0", 8, 32, 34, &[0]),
        ("Q2_K", 10, 256, 84, &[80, 82]),
        ("Q3_K", 11, 256, 110, &[108]),
        ("Q4_K", 12, 256, 144, &[0, 2]),
        ("Q5_K", 13, 256, 176, &[0, 2]),
        ("Q6_K", 14, 256, 210, &[208]),
        ("IQ4_NL", 20, 32, 18, &[0]),
        ("IQ4_XS", 23, 256, 136, &[0]),
    ];
    for (what, id, values, bytes, halves) in types {
        let mut data = noise(ROWS * COLUMNS / values * bytes, id.into());
        for block in data.chunks_mut(bytes) {
            halves.iter().for_each(|&at| (block[at], block[at + 1]) = (0, 0x10 | block[at + 1] & 0x81));
        }
        let longs = |numbers: &[usize]| numbers.iter().flat_map(|&n| (n as u64).to_le_bytes()).collect::<Vec<u8>>();
        let start = [b"GGUF\x03\0\0\0", &*longs(&[1, 0, NAME.len()]), NAME.as_bytes(), &[2, 0, 0, 0]].concat();
        let mut file = [start, longs(&[COLUMNS, ROWS]), id.to_le_bytes().to_vec(), longs(&[0])].concat();
        file.resize(file.len().next_multiple_of(32), 0);
        let sandbox = Sandbox::new();
        sandbox.write("m.gguf", [file, data].concat());
        check(&sandbox, "m.gguf", what, device);
    }
}
