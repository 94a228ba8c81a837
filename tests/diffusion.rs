//! Diffusion models: pipelines, single files and LoRA files. And exports for MLX.

use std::collections::HashMap;

use safetensors::tensor::TensorView;
use serde_json::json;

use crate::support::Sandbox;
use crate::support::tensors::{Tensor, as_floats, file, floats, raw, values, weight};

fn renamed(tensor: &Tensor, name: &str) -> Tensor {
    Tensor { name: name.to_owned(), ..tensor.clone() }
}

/// `values` as a matrix of `rows`, the other way round.
fn transposed(values: &[f32], rows: usize) -> Vec<f32> {
    (0..values.len()).map(|n| values[n % rows * (values.len() / rows) + n / rows]).collect()
}

#[test]
fn a_pipeline_needs_each_component_that_its_index_names() {
    let sandbox = Sandbox::new();
    sandbox.model("pipe/text_encoder", &[weight("w", &[4, 4], 1)]);
    let mut index = json!({ "_class_name": "P", "text_encoder": ["transformers", "M"], "image_encoder": [null, null] });
    index["safety_checker"] = json!(["stable_diffusion", "Checker"]);
    sandbox.write("pipe/model_index.json", index.to_string());
    sandbox.json("peek pipe").is("passed").finds("missing-file", "safety_checker");
    index["vae"] = json!(["diffusers", "AutoencoderKL"]);
    sandbox.write("pipe/model_index.json", index.to_string());
    sandbox.json("peek pipe").is("failed").finds("missing-file", "\"vae\", but its folder is absent");
}

#[test]
fn an_sdxl_folder_is_paired_with_its_single_file() {
    let sandbox = Sandbox::new();
    let unet = [
        ("down_blocks.0.resnets.1.conv1.weight", "input_blocks.2.0.in_layers.2.weight"),
        ("down_blocks.1.attentions.0.proj_in.weight", "input_blocks.4.1.proj_in.weight"),
        ("down_blocks.1.downsamplers.0.conv.weight", "input_blocks.6.0.op.weight"),
        ("up_blocks.1.upsamplers.0.conv.weight", "output_blocks.5.2.conv.weight"),
        ("add_embedding.linear_2.weight", "label_emb.0.2.weight"),
    ];
    let of_unet: Vec<Tensor> = (0..).zip(unet).map(|(seed, (name, _))| weight(name, &[8, 8], seed)).collect();
    let attention =
        |(seed, part)| weight(&format!("text_model.encoder.layers.0.self_attn.{part}_proj.weight"), &[8, 8], seed);
    let mut of_encoder: Vec<Tensor> = (10..).zip(["q", "k", "v"]).map(attention).collect();
    let fused: Vec<f32> = of_encoder.iter().flat_map(|part| as_floats(&part.data)).collect();
    of_encoder.push(weight("text_projection.weight", &[8, 8], 20));
    sandbox.write("pipe/unet/diffusion_pytorch_model.safetensors", file(&of_unet));
    sandbox.model("pipe/text_encoder_2", &of_encoder);

    let in_file = |(tensor, (_, name))| renamed(tensor, &format!("model.diffusion_model.{name}"));
    let mut single: Vec<Tensor> = of_unet.iter().zip(unet).map(in_file).collect();
    let clip = "conditioner.embedders.1.model";
    single.push(floats(&format!("{clip}.transformer.resblocks.0.attn.in_proj_weight"), &[24, 8], &fused));
    single.push(floats(&format!("{clip}.logit_scale"), &[], &[4.6]));
    single.push(floats(&format!("{clip}.text_projection"), &[8, 8], &transposed(&values(64, 20), 8)));
    sandbox.write("single.safetensors", file(&single));
    assert_eq!(sandbox.json("check-conversion pipe single.safetensors --strict").is("passed").0["proof"]["equal"], 9);

    single.last_mut().unwrap().data = of_encoder[3].data.clone();
    sandbox.write("single.safetensors", file(&single));
    let wrong = sandbox.json("check-conversion pipe single.safetensors").is("failed").0["wrong"].clone();
    assert_eq!(wrong, json!([{ "name": "text_encoder_2/text_projection.weight", "cause": "transposed" }]));
}

#[test]
fn the_strength_of_a_kohya_lora_is_found_in_a_base_of_the_other_layout() {
    let sandbox = Sandbox::new();
    let name = "model.diffusion_model.input_blocks.4.1.transformer_blocks.0.attn1.to_q.weight";
    let (base, up, down) = (values(256, 1), values(16, 2), values(16, 3));
    let module = "lora_unet_down_blocks_1_attentions_0_transformer_blocks_0_attn1_to_q";
    let lora = [
        floats(&format!("{module}.lora_up.weight"), &[16, 1], &up),
        floats(&format!("{module}.lora_down.weight"), &[1, 16], &down),
        raw(&format!("{module}.alpha"), safetensors::Dtype::I64, &[], 2i64.to_le_bytes().into()),
    ];
    let fused: Vec<f32> = (0..256).map(|n| base[n] + 0.75 * 2.0 * up[n / 16] * down[n % 16]).collect();
    sandbox.write("base.safetensors", file(&[floats(name, &[16, 16], &base)]));
    sandbox.write("fused.safetensors", file(&[floats(name, &[16, 16], &fused)]));
    sandbox.write("lora.safetensors", file(&lora));

    let command = "check-merge base.safetensors fused.safetensors --adapter lora.safetensors";
    sandbox.json(command).is("failed").finds("merge-delta-mismatch", "fused at strength 0.75");
    sandbox.json(&format!("{command} --strength 0.75 --strict")).is("passed");
    sandbox.run(&format!("{command} --strength 0")).exits(2).says("no strength");
}

#[test]
fn a_lora_on_q_k_and_v_is_found_in_the_fused_weight_of_openclip() {
    let sandbox = Sandbox::new();
    let name = "conditioner.embedders.1.model.transformer.resblocks.0.attn.in_proj_weight";
    let (base, up, down) = (values(3 * 256, 1), values(3 * 16, 2), values(3 * 16, 3));
    let factors = |(n, part): (usize, &str)| {
        let module = format!("lora_te2_text_model_encoder_layers_0_self_attn_{part}_proj");
        let factor =
            |role, shape: [usize; 2], all: &[f32]| floats(&format!("{module}.{role}"), &shape, &all[16 * n..][..16]);
        [factor("lora_up.weight", [16, 1], &up), factor("lora_down.weight", [1, 16], &down)]
    };
    let lora: Vec<Tensor> = ["q", "k", "v"].into_iter().enumerate().flat_map(factors).collect();
    sandbox.write("base.safetensors", file(&[floats(name, &[48, 16], &base)]));
    sandbox.write("lora.safetensors", file(&lora));
    let check = |merged_rows: usize| {
        let delta = |n: usize| if n / 16 < merged_rows { up[n / 16] * down[n / 256 * 16 + n % 16] } else { 0.0 };
        let fused: Vec<f32> = (0..768).map(|n| base[n] + delta(n)).collect();
        sandbox.write("fused.safetensors", file(&[floats(name, &[48, 16], &fused)]));
        sandbox.json("check-merge base.safetensors fused.safetensors --adapter lora.safetensors")
    };
    check(48).is("passed");
    check(32).is("failed");
}

#[test]
fn mlx_has_channels_last_and_the_one_in_its_norms() {
    let sandbox = Sandbox::new();
    let (kernel, norm) = (values(16, 1), values(8, 2));
    sandbox.model("source", &[floats("conv1d.weight", &[1, 4, 4], &kernel), floats("model.norm.weight", &[8], &norm)]);
    let check = |kernel: &[f32], gain: f32| {
        let norm: Vec<f32> = norm.iter().map(|value| value + gain).collect();
        let tensors = [floats("conv1d.weight", &[1, 4, 4], kernel), floats("model.norm.weight", &[8], &norm)];
        let views = tensors.iter().map(|it| (&it.name, TensorView::new(it.dtype, it.shape.clone(), &it.data).unwrap()));
        let metadata = HashMap::from([("format".to_owned(), "mlx".to_owned())]);
        sandbox.write("mlx/model.safetensors", safetensors::serialize(views, Some(metadata)).unwrap());
        sandbox.json("check-conversion source mlx").column("wrong", "name")
    };
    assert_eq!(check(&transposed(&kernel, 4), 0.0), json!([]));
    assert_eq!(check(&kernel, 1.0), json!(["conv1d.weight", "model.norm.weight"]));
    sandbox.write("source/config.json", json!({ "model_type": "qwen3_next" }).to_string());
    assert_eq!(check(&transposed(&kernel, 4), 1.0), json!([]));
    assert_eq!(check(&transposed(&kernel, 4), 0.0), json!(["model.norm.weight"]));
}
