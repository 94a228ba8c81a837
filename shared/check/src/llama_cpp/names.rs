//! What GGUF calls each module of a source.
//!
//! A source's name may stand in several lines. It then means the first that the file has, and that no other weight is.

use std::sync::LazyLock;

use foldhash::HashMap;

/// A name that starts with the first of one of these stands for the same name under each of the others.
#[rustfmt::skip]
const GROUPS: [(&str, &str); 6] = [
    ("@attn", "self_attn attention attn self_attention mixer attn.attention attention.self norm_attn_norm.attn"),
    ("@ffn", "mlp feed_forward ffn block_sparse_moe mixer moe"),
    ("@ssm", "mixer mamba linear_attn self_attn attention"),
    ("@experts", "mlp.experts feed_forward.experts ffn.experts block_sparse_moe.experts mixer.experts moe.experts moe experts"),
    ("@shared", "mlp.shared_expert mlp.shared_experts mlp.shared_mlp feed_forward.shared_expert ffn.shared_experts \
                 block_sparse_moe.shared_experts mixer.shared_experts shared_experts share_expert"),
    ("@time", "attention attn self_attn self_attn.time_mixer"),
];

/// Outside the layers. The names are without wrappers such as `model.`.
#[rustfmt::skip]
const OUTER: &[(&str, &str)] = &[
    ("token_embd", "embed_tokens tok_embeddings wte embed_in word_embeddings embeddings embedding embed shared \
                    embeddings.word_embeddings embeddings.tok_embeddings embedding.word_embeddings embd.wte \
                    token_embeddings in_out_embed encoder encoder.embed_tokens decoder.embed_tokens"),
    ("token_embd_norm", "embeddings.LayerNorm embeddings.norm word_embeddings_layernorm embedding_norm emb_ln pre_ln \
                         blocks.0.pre_ln layers.0.pre_norm"),
    ("token_types", "embeddings.token_type_embeddings"),
    ("position_embd", "wpe embed_positions embeddings.position_embeddings"),
    ("output_norm", "norm ln_f norm_f final_norm final_layernorm final_layer_norm encoder.final_layernorm lm_head.ln \
                     rms_norm ln_out"),
    ("output", "lm_head output embed_out output_layer head lm_head.linear head.decoder ff_out"),
    ("enc.output_norm", "encoder.final_layer_norm layer_norm"),
    ("dec.output_norm", "decoder.final_layer_norm"),
    ("cls.output", "classifier.out_proj classifier"),
    ("cls", "classifier classifier.dense pre_classifier dense head.dense"),
    ("cls.norm", "head.norm"),
    ("dense_2", "1_Dense/linear 2_Dense/linear lin"),
    ("dense_3", "3_Dense/linear"),
    ("per_layer_token_embd", "embed_tokens_per_layer"),
    ("per_layer_model_proj", "per_layer_model_projection"),
    ("per_layer_proj_norm", "per_layer_projection_norm"),
    ("altup_proj", "altup_projections"),
    ("altup_unembd_proj", "altup_unembed_projections"),
    ("nextn.pre_projection", "pre_projection"),
    ("nextn.post_projection", "post_projection"),
    ("output_hc_fn", "hc_head_fn hc_head.hc_head_fn"),
    ("output_hc_base", "hc_head_base hc_head.hc_head_base"),
    ("output_hc_scale", "hc_head_scale hc_head.hc_head_scale"),
    ("output_hc_norm", "hyper_connection_mixer.hc_norm"),
    ("output_hc_down", "hyper_connection_mixer.input_mix_weight_down"),
    ("output_hc_up", "hyper_connection_mixer.input_mix_weight_up"),
    ("hrm.z_l_init", "z_L_init"),
];

/// Within a layer. The number of an expert is left out of its name.
#[rustfmt::skip]
const IN_LAYER: &[(&str, &str)] = &[
    // Norms.
    ("attn_norm", "input_layernorm attention_norm attn_norm ln_1 ln1 ln norm norm_1 ln_mlp operator_norm rms_norm \
                   attention_layernorm pre_attention_layernorm pre_attn_norm pre_mixer_norm norm_attn_norm.norm_1 \
                   layer.0.layer_norm"),
    ("cross_attn_norm", "layer.1.layer_norm"),
    ("post_attention_norm", "post_attention_layernorm post_self_attn_layernorm post_mixer_norm norm"),
    ("ffn_norm", "post_attention_layernorm pre_feedforward_layernorm feedforward_layernorm ffn_norm ff_norm mlp_norm ln_2 \
                  ln2 norm_2 rms_norm_2 pre_mlp_layernorm pre_mlp_norm pre_ff_layernorm pre_moe_layernorm pre_moe_norm \
                  residual_layernorm layer.1.layer_norm layer.2.layer_norm"),
    ("ffn_norm_exps", "post_attention_layernorm"),
    ("attn_norm_2", "ln_attn layer_norm_1 ln2 ffn_norm self_attn.norm"),
    ("post_ffw_norm", "post_feedforward_layernorm post_mlp_layernorm post_mlp_norm post_moe_norm"),
    ("pre_ffw_norm_2", "pre_feedforward_layernorm_2"),
    ("post_ffw_norm_1", "post_feedforward_layernorm_1"),
    ("post_ffw_norm_2", "post_feedforward_layernorm_2"),
    ("attn_output_norm", "attention.output.LayerNorm sa_layer_norm norm1 rms_norm_1 post_attn_norm norm_attn_norm.norm_2 \
                          post_attention_layernorm"),
    ("attn_sub_norm", "@attn.inner_attn_ln @attn.attn_sub_norm"),
    ("ffn_sub_norm", "@ffn.ffn_layernorm @ffn.ffn_sub_norm"),

    // Layers that predict further tokens.
    ("nextn.eh_proj", "eh_proj mtp.fc"),
    ("nextn.enorm", "enorm mtp.pre_fc_norm_embedding"),
    ("nextn.hnorm", "hnorm mtp.pre_fc_norm_hidden"),
    ("nextn.embed_tokens", "embed_tokens mtp.embed_tokens"),
    ("nextn.shared_head_norm", "shared_head.norm transformer.shared_head.norm final_layernorm mtp.norm"),
    ("nextn.shared_head_head", "shared_head.head transformer.shared_head.output"),
    ("layer_output_norm", "output.LayerNorm output_layer_norm norm2 rms_norm_3 mlp.layernorm layer_norm_2 final_layernorm \
                           post_feedforward_layernorm"),
    ("layer_output_scale", "layer_scalar"),

    // Attention.
    ("attn_q", "@attn.q_proj @attn.wq @attn.query @attn.q_lin attn.q q_proj self_attn.q_proj_no_perm \
                multi_head_attention.query layer.0.SelfAttention.q"),
    ("attn_k", "@attn.k_proj @attn.wk @attn.key @attn.k_lin attn.k k_proj self_attn.k_proj_no_perm \
                multi_head_attention.key layer.0.SelfAttention.k"),
    ("attn_v", "@attn.v_proj @attn.wv @attn.value @attn.v_lin attn.v v_proj multi_head_attention.value \
                layer.0.SelfAttention.v"),
    ("attn_qkv", "@attn.qkv_proj @attn.query_key_value @attn.c_attn @attn.Wqkv @attn.wqkv @attn.W_pack @attn.q_k_v_proj qkv \
                  linear_attn.in_proj_qkv self_attn.language_expert_query_key_value"),
    ("attn_output", "@attn.o_proj @attn.out_proj @attn.dense @attn.c_proj @attn.wo @attn.Wo @attn.out_lin wo attn_out \
                     attention.output.dense self_attn.linear_attn multi_head_attention.linear self_attn.language_expert_dense"),
    ("attn_o", "layer.0.SelfAttention.o"),
    ("attn_rel_b", "layer.0.SelfAttention.relative_attention_bias"),
    ("cross_attn_q", "layer.1.EncDecAttention.q"),
    ("cross_attn_k", "layer.1.EncDecAttention.k"),
    ("cross_attn_v", "layer.1.EncDecAttention.v"),
    ("cross_attn_o", "layer.1.EncDecAttention.o"),
    ("cross_attn_rel_b", "layer.1.EncDecAttention.relative_attention_bias"),
    ("attn_q_norm", "@attn.q_norm @attn.q_layernorm @attn.query_layernorm @attn.q_ln @attn.layer_norm_q mixer.q_weight \
                     self_attn.q_layernorm.norms"),
    ("attn_k_norm", "@attn.k_norm @attn.k_layernorm @attn.key_layernorm @attn.k_ln @attn.layer_norm_k mixer.k_weight \
                     self_attn.k_layernorm.norms self_attn.k_rope_only_layernorm"),
    ("attn_gate", "self_attn.gate_proj @attn.g_proj @attn.output_gate @attn.linear_gate linear_attn.in_proj_z"),
    ("attn_sinks", "@attn.sinks @attn.attention_sink_bias @attn.learnable_sink_param @attn.attn_sink"),
    ("attn_kv", "@attn.kv @attn.wkv"),
    ("attn_gqkv", "@attn.gqkv_proj"),
    ("vis_attn_qkv", "self_attn.vision_expert_query_key_value"),
    ("vis_attn_output", "self_attn.vision_expert_dense"),

    // Latent and sparse attention.
    ("attn_q_a", "@attn.q_a_proj @attn.wq_a"),
    ("attn_q_b", "@attn.q_b_proj @attn.wq_b"),
    ("attn_q_a_norm", "@attn.q_a_layernorm @attn.q_a_norm attn.q_norm"),
    ("attn_kv_a_mqa", "@attn.kv_a_proj_with_mqa @attn.wkv_a_with_mqa"),
    ("attn_kv_a_norm", "@attn.kv_a_layernorm @attn.kv_a_norm @attn.kv_norm"),
    ("attn_kv_b", "@attn.kv_b_proj @attn.wkv_b"),
    ("attn_k_b", "@attn.k_b_proj"),
    ("attn_v_b", "@attn.v_b_proj"),
    ("attn_output_a", "@attn.wo_a"),
    ("attn_output_b", "@attn.wo_b"),
    ("attn_compressor_kv", "@attn.compressor.wkv"),
    ("attn_compressor_gate", "@attn.compressor.wgate"),
    ("attn_compressor_ape", "@attn.compressor.ape"),
    ("attn_compressor_norm", "@attn.compressor.norm"),
    ("indexer.attn_q_b", "@attn.indexer.wq_b"),
    ("indexer.attn_k", "@attn.indexer.wk"),
    ("indexer.proj", "@attn.indexer.weights_proj"),
    ("indexer.q_proj", "@attn.index_q_proj"),
    ("indexer.k_proj", "@attn.index_k_proj"),
    ("indexer.qk_proj", "@attn.indexer.index_qk_proj"),
    ("indexer.q_norm", "@attn.index_q_norm @attn.indexer.q_layernorm"),
    ("indexer.k_norm", "@attn.index_k_norm @attn.indexer.k_norm @attn.indexer.k_layernorm"),
    ("indexer_compressor_kv", "@attn.indexer.compressor.wkv"),
    ("indexer_compressor_gate", "@attn.indexer.compressor.wgate @attn.indexer.index_kpool_compress_gate"),
    ("indexer_compressor_ape", "@attn.indexer.compressor.ape @attn.indexer.index_kpool_compress_ape"),
    ("indexer_compressor_norm", "@attn.indexer.compressor.norm"),

    // Feed-forward blocks.
    ("ffn_gate", "@ffn.gate_proj feed_forward.w1 mlp.w2 mlp.c_fc2 mlp.c_fc_0 mlp.fc12 mlp.linear_1 mlp.gated_layers_w \
                  residual_mlp.w1 ff_proj mlp.language_mlp.gate_proj layer.1.DenseReluDense.wi_0 layer.2.DenseReluDense.wi_0"),
    ("ffn_up", "@ffn.up_proj feed_forward.w3 mlp.w1 ffn.w12 ffn.lin1 mlp.c_fc mlp.c_fc_1 mlp.fc1 mlp.fc11 mlp.fc_in mlp.Wi \
                mlp.dense_h_to_4h mlp.linear_3 mlp.gated_layers_v mlp.gated_layers mlp.up_gated_layer intermediate.dense \
                residual_mlp.w3 block_sparse_moe.up up_proj mlp.language_mlp.up_proj layer.1.DenseReluDense.wi \
                layer.1.DenseReluDense.wi_1 layer.2.DenseReluDense.wi layer.2.DenseReluDense.wi_1"),
    ("ffn_gate_up_shexp", "shared_mlp.input_linear"),
    ("ffn_gate_up", "@ffn.gate_up_proj mlp.up_gate_proj ffn.proj_1 shared_mlp.input_linear"),
    ("ffn_down_shexp", "@shared.down_proj @shared.w2 shared_mlp.output_linear"),
    ("ffn_down", "@ffn.down_proj feed_forward.w2 ffn.w3 ffn.lin2 ffn.proj_2 mlp.c_proj mlp.fc2 mlp.fc_out mlp.Wo mlp.wo \
                  mlp.dense_4h_to_h mlp.down_layer output.dense residual_mlp.w2 block_sparse_moe.down ff_out \
                  mlp.language_mlp.down_proj shared_mlp.output_linear layer.1.DenseReluDense.wo layer.2.DenseReluDense.wo"),
    ("vis_gate", "mlp.vision_mlp.gate_proj"),
    ("vis_up", "mlp.vision_mlp.up_proj"),
    ("vis_down", "mlp.vision_mlp.down_proj"),

    // Experts.
    ("ffn_gate_inp", "@ffn.gate @ffn.router @ffn.gate.wg @ffn.router.layer @ffn.router.gate @ffn.primary_router router \
                      router.proj gate"),
    ("ffn_gate_inp.scale", "router.scale"),
    ("ffn_gate_inp_shexp", "mlp.shared_expert_gate"),
    ("ffn_gate_tid2eid", "ffn.gate.tid2eid"),
    ("exp_probs_b.bias", "@ffn.e_score_correction_bias @ffn.gate.e_score_correction_bias @ffn.experts.e_score_correction_bias \
                          mlp.moe_statics.e_score_correction_bias @ffn.expert_bias @ffn.gate.expert_bias moe.router_bias"),
    ("exp_probs_b", "ffn.gate"),
    ("exp_probs_b_vl.bias", "ffn.gate.bias_vl"),
    ("ffn_gate_exps", "@experts.gate_proj @experts.w1 block_sparse_moe.experts.gate moe.linear ffn.experts.mlp.w1"),
    ("ffn_up_exps", "@experts.up_proj @experts.w3 block_sparse_moe.experts.up moe.linear_v ffn.experts.mlp.v1 \
                     mlp.experts.mlp.w1"),
    ("ffn_gate_up_exps", "@experts.gate_up_proj @experts.up_gate_proj block_sparse_moe.input_linear"),
    ("ffn_gate_up_exps.bias", "@experts.gate_up_proj_bias"),
    ("ffn_down_exps", "@experts.down_proj @experts.w2 block_sparse_moe.experts.down moe.linear_1 @experts.mlp.w2 \
                       block_sparse_moe.output_linear"),
    ("ffn_down_exps.bias", "@experts.down_proj_bias"),
    ("ffn_down_exps.scale", "router.per_expert_scale"),
    ("ffn_gate_shexp", "@shared.gate_proj @shared.w1"),
    ("ffn_up_shexp", "@shared.up_proj @shared.w3"),
    ("ffn_gate_chexps", "mlp.chunk_experts.gate_proj"),
    ("ffn_up_chexps", "mlp.chunk_experts.up_proj"),
    ("ffn_down_chexps", "mlp.chunk_experts.down_proj"),
    ("ffn_latent_down", "mixer.fc1_latent_proj"),
    ("ffn_latent_up", "mixer.fc2_latent_proj"),
    ("ffn_routed_down", "@ffn.routed_expert_down_proj"),
    ("ffn_routed_up", "@ffn.routed_expert_up_proj"),
    ("ffn_routed_norm", "@ffn.routed_expert_norm"),

    // State spaces, linear attention and short convolutions.
    ("ssm_in", "@ssm.in_proj in_proj linear_attn.in_proj_qkvz"),
    ("attn_qkvz", "linear_attn.in_proj_qkvz"),
    ("ssm_out", "@ssm.out_proj out_proj"),
    ("ssm_x", "@ssm.x_proj @ssm.bcdt_proj x_proj"),
    ("ssm_dt", "@ssm.dt_proj dt_proj"),
    ("ssm_dt.bias", "@ssm.dt_bias"),
    ("ssm_a", "@ssm.A_log A_log"),
    ("ssm_d", "@ssm.D D"),
    ("ssm_norm", "@ssm.norm @ssm.o_norm"),
    ("ssm_dt_norm", "@ssm.dt_layernorm @ssm.dt_norm_weight"),
    ("ssm_b_norm", "@ssm.b_layernorm @ssm.B_layernorm @ssm.B_norm_weight"),
    ("ssm_c_norm", "@ssm.c_layernorm @ssm.C_layernorm @ssm.C_norm_weight"),
    ("ssm_conv1d", "@ssm.conv1d conv1d"),
    ("ssm_conv1d_q", "@ssm.q_conv1d"),
    ("ssm_conv1d_k", "@ssm.k_conv1d"),
    ("ssm_conv1d_v", "@ssm.v_conv1d"),
    ("ssm_alpha", "@ssm.in_proj_a"),
    ("ssm_beta", "@ssm.in_proj_b @ssm.b_proj"),
    ("ssm_ba", "@ssm.in_proj_ba"),
    ("ssm_f_a", "@ssm.f_a_proj @ssm.f_proj"),
    ("ssm_f_b", "@ssm.f_b_proj"),
    ("ssm_g", "@ssm.g_proj"),
    ("ssm_g_a", "@ssm.g_a_proj @ssm.g_proj"),
    ("ssm_g_b", "@ssm.g_b_proj"),
    ("shortconv.conv", "conv.conv"),
    ("shortconv.in_proj", "conv.in_proj"),
    ("shortconv.out_proj", "conv.out_proj"),

    // Inputs for each layer, and several streams of residuals.
    ("inp_gate", "per_layer_input_gate"),
    ("proj", "per_layer_projection"),
    ("post_norm", "post_per_layer_input_norm"),
    ("altup_correct_coef", "altup.correction_coefs"),
    ("altup_correct_scale", "altup.correct_output_scale"),
    ("altup_predict_coef", "altup.prediction_coefs"),
    ("altup_router", "altup.modality_router"),
    ("altup_router_norm", "altup.router_norm"),
    ("laurel_l", "laurel.linear_left"),
    ("laurel_r", "laurel.linear_right"),
    ("laurel_post_norm", "laurel.post_laurel_norm"),
    ("hc_attn_fn", "hc_attn_fn hc_attn_layer.hc_pre.hc_fn"),
    ("hc_attn_base", "hc_attn_base hc_attn_layer.hc_pre.hc_base"),
    ("hc_attn_scale", "hc_attn_scale hc_attn_layer.hc_pre.hc_scale"),
    ("hc_attn_norm", "attn_hyper_connection.hc_norm"),
    ("hc_attn_down", "attn_hyper_connection.input_mix_weight_down"),
    ("hc_attn_up", "attn_hyper_connection.input_mix_weight_up"),
    ("hc_attn_inject", "attn_hyper_connection.block_inject_weight"),
    ("hc_ffn_fn", "hc_ffn_fn hc_mlp_layer.hc_pre.hc_fn"),
    ("hc_ffn_base", "hc_ffn_base hc_mlp_layer.hc_pre.hc_base"),
    ("hc_ffn_scale", "hc_ffn_scale hc_mlp_layer.hc_pre.hc_scale"),
    ("hc_ffn_norm", "mlp_hyper_connection.hc_norm"),
    ("hc_ffn_down", "mlp_hyper_connection.input_mix_weight_down"),
    ("hc_ffn_up", "mlp_hyper_connection.input_mix_weight_up"),
    ("hc_ffn_inject", "mlp_hyper_connection.block_inject_weight"),
    ("ple_key", "ple.key_proj"),
    ("ple_value", "ple.value_proj"),
    ("ple_norm_key", "ple.norm_key"),
    ("ple_norm_query", "ple.norm_query"),
    ("ple_norm_conv", "ple.norm_conv"),
    ("ple_conv1d", "ple.conv1d"),

    // RWKV.
    ("time_mix_key", "@time.key @time.k_proj"),
    ("time_mix_value", "@time.value @time.v_proj"),
    ("time_mix_receptance", "@time.receptance @time.r_proj @time.q_proj"),
    ("time_mix_gate", "@time.gate"),
    ("time_mix_output", "@time.output @time.o_proj"),
    ("time_mix_ln", "@time.ln_x @time.g_norm"),
    ("time_mix_first", "@time.time_faaaa"),
    ("time_mix_decay", "@time.time_decay"),
    ("time_mix_decay_w1", "@time.time_decay_w1"),
    ("time_mix_decay_w2", "@time.time_decay_w2"),
    ("time_mix_lerp_x", "@time.time_maa_x"),
    ("time_mix_lerp_fused", "@time.x_x @time.x_r @time.x_w @time.x_k @time.x_v @time.x_a @time.x_g @time.time_maa_w \
                             @time.time_maa_k @time.time_maa_v @time.time_maa_r @time.time_maa_g"),
    ("time_mix_w0.weight", "@time.w0 @time.w_lora.lora.2.bias"),
    ("time_mix_w1", "@time.w1 @time.w_lora.lora.0 @time.time_maa_w1"),
    ("time_mix_w2", "@time.w2 @time.w_lora.lora.2 @time.time_maa_w2"),
    ("time_mix_a0.weight", "@time.a0 @time.a_lora.lora.2.bias"),
    ("time_mix_a1", "@time.a1 @time.a_lora.lora.0"),
    ("time_mix_a2", "@time.a2 @time.a_lora.lora.2"),
    ("time_mix_v0.weight", "@time.v0 @time.v_lora.lora.2.bias"),
    ("time_mix_v1", "@time.v1 @time.v_lora.lora.0"),
    ("time_mix_v2", "@time.v2 @time.v_lora.lora.2"),
    ("time_mix_g1", "@time.g1 @time.g_lora.lora.0"),
    ("time_mix_g2", "@time.g2 @time.g_lora.lora.2"),
    ("time_mix_k_k", "@time.k_k"),
    ("time_mix_k_a", "@time.k_a"),
    ("time_mix_r_k", "@time.r_k"),
    ("channel_mix_key", "@ffn.key"),
    ("channel_mix_value", "@ffn.value"),
    ("channel_mix_receptance", "@ffn.receptance"),
    ("channel_mix_lerp_k", "@ffn.time_maa_k @ffn.x_k"),
    ("channel_mix_lerp_r", "@ffn.time_maa_r"),
];

type ByName = HashMap<String, Vec<&'static str>>;

/// What GGUF may call the module that a source calls `name`, outside the layers.
pub fn outer(name: &str) -> &'static [&'static str] {
    static BY_NAME: LazyLock<ByName> = LazyLock::new(|| by_name(OUTER));
    BY_NAME.get(name).map_or(&[], Vec::as_slice)
}

/// The same within a layer.
pub fn in_layer(name: &str) -> &'static [&'static str] {
    static BY_NAME: LazyLock<ByName> = LazyLock::new(|| by_name(IN_LAYER));
    BY_NAME.get(name).map_or(&[], Vec::as_slice)
}

fn by_name(table: &[(&'static str, &str)]) -> ByName {
    let mut modules = ByName::default();
    for (module, names) in table {
        for name in names.split_whitespace().flat_map(spellings) {
            modules.entry(name).or_default().push(module);
        }
    }
    modules
}

fn spellings(name: &str) -> Vec<String> {
    match GROUPS.iter().find_map(|(group, members)| Some((members, name.strip_prefix(group)?))) {
        Some((members, rest)) => members.split_whitespace().map(|member| format!("{member}{rest}")).collect(),
        None => vec![name.to_owned()],
    }
}
