//! The formats for which no library's answers are among the fixtures, against values worked out by hand.

use futures::executor::block_on;
use safetensors::Dtype;

use super::support::*;
use crate::quant::Fetcher;
use crate::verdict::Code;
use crate::verdict::Severity::Error;
use crate::verdict::Status::{Failed, Incomplete, Passed};

const F32: u32 = 0;
const IQ2_XXS: u32 = 16;
const NVFP4: u32 = 40;
const Q1_0: u32 = 41;
const Q2_0: u32 = 42;
const F8_E4M3: u32 = 43;

/// One half, as the scale of a block.
const HALF: [u8; 2] = [0x00, 0x38];

/// A GGUF file `m.gguf` without metadata. Each tensor is its name, type, shape and data.
fn gguf(tensors: &[(&str, u32, &[u64], Vec<u8>)]) -> Files {
    let mut file = [&b"GGUF"[..], &3u32.to_le_bytes(), &(tensors.len() as u64).to_le_bytes(), &[0; 8]].concat();
    let mut data = Vec::new();
    for (name, kind, shape, bytes) in tensors {
        file.extend((name.len() as u64).to_le_bytes().into_iter().chain(name.bytes()));
        file.extend((shape.len() as u32).to_le_bytes());
        file.extend(shape.iter().rev().flat_map(|size| size.to_le_bytes()));
        file.extend(kind.to_le_bytes().into_iter().chain((data.len() as u64).to_le_bytes()));
        data.extend(bytes);
        data.resize(data.len().next_multiple_of(32), 0);
    }
    file.resize(file.len().next_multiple_of(32), 0);
    Files::default().with("m.gguf", [file, data].concat())
}

/// The values of the only weight at `path`.
fn decoded(files: &Files, path: &str) -> Vec<f32> {
    let checkpoint = files.open(path);
    let [weight] = &checkpoint.weights.all[..] else { panic!("{:#?}", checkpoint.weights.all) };
    let view = weight.values().unwrap();
    block_on(view.read(&mut Fetcher::new(&files.source()), &view.whole())).unwrap()
}

#[test]
fn q1_q2_and_f8_codes_are_read_lowest_bits_first() {
    let values = |kind, width, data| decoded(&gguf(&[("w.weight", kind, &[1, width], data)]), "m.gguf");
    let block = |byte: u8| [&HALF[..], &[byte; 16]].concat();
    assert_eq!(values(Q1_0, 128, block(0b0000_1101)), [0.5, -0.5, 0.5, 0.5, -0.5, -0.5, -0.5, -0.5].repeat(16));
    assert_eq!(values(Q2_0, 64, block(0b11_10_01_00)), [-0.5, 0.0, 0.5, 1.0].repeat(16));
    assert_eq!(values(F8_E4M3, 3, vec![0x38, 0xc0, 0x7e]), [1.0, -2.0, 448.0]);
}

#[test]
fn nvfp4_takes_the_global_scale_of_each_expert() {
    // Four scales of 2, then in each group eight codes of 1.5 and eight of -6.
    let block = [&[0x40; 4][..], &[0xf3; 32]].concat();
    let codes = ("blk.0.ffn_up_exps.weight", NVFP4, &[2, 1, 64][..], block.repeat(2));
    let with_scales = |scales: &[f32]| {
        let data = floats("", &[], scales).data;
        gguf(&[codes.clone(), ("blk.0.ffn_up_exps.scale", F32, &[scales.len() as u64], data)])
    };
    let expert = |global: f32| [[3.0 * global; 8], [-12.0 * global; 8]].concat().repeat(4);
    assert_eq!(decoded(&gguf(std::slice::from_ref(&codes)), "m.gguf"), expert(1.0).repeat(2));
    assert_eq!(decoded(&with_scales(&[0.5, 4.0]), "m.gguf"), [expert(0.5), expert(4.0)].concat());
    with_scales(&[1.0; 3]).peek("m.gguf").is(Failed).finds(Error, Code::ScaleShape, "scale has the shape [3]");
}

#[test]
fn a_scan_finds_a_nan_in_the_scale_of_a_grid_block() {
    let scan = |scale: [u8; 2]| {
        let block = [&scale[..], &[0x11; 64]].concat();
        gguf(&[("w.weight", IQ2_XXS, &[1, 256], block)]).scan("m.gguf").verdict
    };
    scan(HALF).is(Passed);
    scan([0x00, 0x7e]).is(Failed).finds(Error, Code::NonFinite, "256");
}

#[test]
fn bitsandbytes_int8_scales_each_row_and_refuses_tiled_codes() {
    let codes = bytes("q.weight", Dtype::I8, &[2, 2], &[127, 0, 0x81, 64]);
    let order = |order: u8| bytes("q.weight_format", Dtype::U8, &[], &[order]);
    let maxima = floats("q.SCB", &[2], &[0.5, 127.0]);
    let model = |tensors: &[&Tensor]| {
        Files::default().with_model("m", &tensors.iter().map(|&tensor| tensor.clone()).collect::<Vec<_>>())
    };
    assert_eq!(decoded(&model(&[&codes, &maxima, &order(0)]), "m"), [0.5, 0.0, -127.0, 64.0]);
    assert_eq!(decoded(&model(&[&codes, &maxima]), "m"), [0.5, 0.0, -127.0, 64.0]);
    model(&[&codes, &maxima, &order(2)]).scan("m").verdict.is(Incomplete);
    model(&[&codes, &order(0)]).peek("m").is(Failed).finds(Error, Code::ScaleMissing, "SCB");
}
