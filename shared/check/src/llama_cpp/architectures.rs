//! The table of architectures. `scripts/missing-architectures` lists those of a llama.cpp that it lacks.
//!
//! Those whose converter rounds or folds weights by a rule of its own are left out on purpose, such as `bitnet`,
//! `talkie`, `graniteswitch`, and the models for speech and for drafting tokens.

use super::SlidingLayers::{AllButFirstOfEach, AllButLastOfEach, Listed};
use super::Trait::{self, *};
use crate::model::config::setting::*;

/// Each value of `general.architecture`, with its traits.
#[rustfmt::skip]
pub const ARCHITECTURES: &[(&str, &[Trait])] = &[
    ("afmoe", &[FOUR_NORMS, HEAD_NORMS, WEIGHTED_EXPERTS, SIGMOID, Window(AllButLastOfEach(4))]),
    ("apertus", &[NORMS, HEAD_NORMS, Unproved(".act_fn.")]),
    ("arcee", &[LLAMA]),
    ("arctic", &[LLAMA, Needs(&["ffn_norm_exps"])]),
    ("arwkv7", &[ChoosesEpsilon, NORMS, RWKV]),
    ("baichuan", &[LLAMA]),
    ("bailingmoe", &[LLAMA, WEIGHTED_EXPERTS, UnprovedIf("norm_head", "lm_head")]),
    ("bailingmoe2", &[NORMS, HEAD_NORMS, WEIGHTED_EXPERTS, RotatesPart, UnprovedIn("Sarvam", "expert_bias")]),
    ("bailingmoe3", &[NORMS, WEIGHTED_EXPERTS, KeepsDecayPositive, Drops(&["linear_proj"])]),
    ("bert", &[BERT]),
    ("bloom", &[HasLayerNorms, NORMS, RegroupsAttention, Fixes(&CONTEXT)]),
    ("chameleon", &[LLAMA, HEAD_NORMS, Unproved("_norm.")]),
    ("chatglm", &[NORMS, KeepsGateUp, RotatesPart, Fixes(&CONTEXT), Fixes(&NORM_EPSILON), Fixes(&ROPE_BASE)]),
    ("codeshell", &[HasLayerNorms, NORMS]),
    ("cogvlm", &[LLAMA]),
    ("cohere2", &[HasLayerNorms, ONE_NORM, Unproved(".bias"), RotatesPart, Window(AllButLastOfEach(4))]),
    ("cohere2moe", &[ChoosesEpsilon, ONE_NORM, Unproved(".bias"), WEIGHTED_EXPERTS, SIGMOID, Window(AllButFirstOfEach(4))]),
    ("command-r", &[HasLayerNorms, ONE_NORM, Fixes(&CONTEXT), Assumes(&LOGIT_SCALE, "1")]),
    ("dbrx", &[HasLayerNorms, Needs(&["attn_norm", "attn_output_norm"]), CLIPPED]),
    ("deci", &[InterleavesRotary]),
    ("deepseek", &[LLAMA]),
    ("deepseek2", &[LATENT, Assumes(&GATING, "softmax")]),
    ("deepseek2-ocr", &[NORMS, WEIGHTED_EXPERTS]),
    ("deepseek32", &[LATENT]),
    ("deepseek4", &[LATENT, Window(Listed), Drops(&["image_"])]),
    ("dots1", &[NORMS, HEAD_NORMS, WEIGHTED_EXPERTS]),
    ("dots3note", &[LATENT, RescalesLatentNorms, Window(Listed)]),
    ("dream", &[NORMS, Bidirectional]),
    ("ernie4_5", &[NORMS]),
    ("ernie4_5-moe", &[NORMS]),
    ("eurobert", &[NORMS, Bidirectional]),
    ("exaone", &[NORMS]),
    ("exaone-moe", &[NORMS, HEAD_NORMS, WEIGHTED_EXPERTS, Window(AllButLastOfEach(4))]),
    ("exaone4", &[NORMS_AFTER, HEAD_NORMS, Window(AllButLastOfEach(4))]),
    ("falcon", &[HasLayerNorms, ONE_NORM, RegroupsAttention, Fixes(&CONTEXT)]),
    ("falcon-h1", &[NORMS, MAMBA2, FALCON_FACTORS, OmitsSuffix(&["ffn_norm"])]),
    ("gemma", &[NORMS, NORMS_GAIN_ONE]),
    ("gemma-embedding", &[GEMMA3, NORMS_GAIN_ONE, Window(AllButLastOfEach(6)), AlsoFrom("gemma3")]),
    ("gemma2", &[FOUR_NORMS, NORMS_GAIN_ONE, Window(AllButLastOfEach(2)), GEMMA2_DEFAULTS]),
    ("gemma3", &[GEMMA3, NORMS_GAIN_ONE, Window(AllButLastOfEach(6)), Assumes(&LOGIT_CAP, "none")]),
    ("gemma3n", &[GEMMA3, PadsEmbeddings, Window(AllButLastOfEach(5))]),
    ("gemma4", &[GEMMA4, Assumes(&LOGIT_CAP, "none")]),
    ("gemma4-assistant", &[GEMMA4, Drops(&["masked_embedding"])]),
    ("glm-dsa", &[LATENT, SIGMOID]),
    ("glm4", &[FOUR_NORMS, KeepsGateUp, SeparatesRotary, RotatesPart]),
    ("glm4moe", &[NORMS_AROUND, WEIGHTED_EXPERTS, SIGMOID, RotatesPart]),
    ("glm5-next", &[NORMS, WEIGHTED_EXPERTS, SIGMOID]),
    ("gpt-oss", &[NORMS_AROUND, Needs(&["attn_sinks"]), InterleavesExperts, Window(AllButLastOfEach(2))]),
    ("gpt2", &[HasLayerNorms, NORMS, TransposesConv1D]),
    ("gptneox", &[HasLayerNorms, NORMS, RegroupsAttention]),
    ("granite", &[LLAMA, GRANITE, Drops(&["encoder.", "image_", "_projectors"])]),
    ("granite_swa", &[LLAMA, GRANITE, KeepsGateUp, Window(Listed)]),
    ("granitehybrid", &[NORMS, InterleavesRotary, GRANITE, MAMBA2_HYBRID, Fixes(&ROTATED_SIZE)]),
    ("granitemoe", &[LLAMA, GRANITE]),
    ("grok", &[NORMS, Needs(&["attn_output_norm"])]),
    ("grovemoe", &[NORMS, HEAD_NORMS, Drops(&["expert_bias"])]),
    ("hrm_text", &[Fixes(&LAYERS)]),
    ("hunyuan-dense", &[HUNYUAN, RaisesRopeBase]),
    ("hunyuan-moe", &[HUNYUAN, RaisesRopeBase]),
    ("hunyuan_vl", &[HUNYUAN]),
    ("hy_v3", &[NORMS, WEIGHTED_EXPERTS, SIGMOID]),
    ("hy_v4", &[LATENT]),
    ("internlm2", &[LLAMA, RegroupsAttention, ChoosesSpecialTokens]),
    ("jais", &[HasLayerNorms, NORMS, TransposesConv1D, JAIS_FACTORS, Unproved("relative_pe.slopes")]),
    ("jais2", &[HasLayerNorms, NORMS]),
    ("jamba", &[NORMS]),
    ("jina-bert-v2", &[BERT]),
    ("jina-bert-v3", &[BERT, Unproved(".lora_")]),
    ("kimi-k3", &[NORMS, WEIGHTED_EXPERTS, Unproved("A_log"), ChoosesSpecialTokens]),
    ("kimi-linear", &[NORMS, Assumes(&EXPERT_SCALE, "1"), ChoosesSpecialTokens]),
    ("laguna", &[NORMS, HEAD_NORMS, WEIGHTED_EXPERTS, SIGMOID, Window(AllButFirstOfEach(4))]),
    ("lfm2", &[NORMS]),
    ("lfm2moe", &[NORMS]),
    ("llada", &[LLAMA, Bidirectional, ChoosesSpecialTokens]),
    ("llada-moe", &[NORMS, HEAD_NORMS, Bidirectional]),
    ("llama", &[LLAMA]),
    ("llama-embed", &[LLAMA]),
    ("llama4", &[NORMS]),
    ("maincoder", &[NORMS, HEAD_NORMS]),
    ("mamba", &[MAMBA, Needs(&["ssm_x", "ssm_dt"]), Fixes(&CONTEXT)]),
    ("mamba2", &[MAMBA, MAMBA2_HYBRID]),
    ("maple", &[NORMS, HEAD_NORMS, Window(Listed)]),
    ("mellum", &[NORMS, HEAD_NORMS, Window(AllButLastOfEach(4))]),
    ("mimo2", &[NORMS, OWN_LOCAL_BASE, Window(Listed), Fixes(&NORM_EPSILON)]),
    ("minicpm", &[LLAMA]),
    ("minicpm3", &[NORMS]),
    ("minimax-01", &[NORMS]),
    ("minimax-m2", &[NORMS, HEAD_NORMS]),
    ("minimax-m3", &[NORMS, HEAD_NORMS, NORMS_GAIN_ONE, WEIGHTED_EXPERTS]),
    ("mistral3", &[LLAMA]),
    ("mistral4", &[LATENT]),
    ("modern-bert", &[HasLayerNorms, Bidirectional, OWN_LOCAL_BASE, Window(AllButFirstOfEach(3)), ChoosesSpecialTokens]),
    ("mpt", &[HasLayerNorms, NORMS, CLIPPED, ChoosesSpecialTokens]),
    ("muse-glimmer", &[FOUR_NORMS, InterleavesRotary, MUSE_NORMS, Window(AllButLastOfEach(4))]),
    ("nanbeige", &[InterleavesRotary]),
    ("nemotron", &[HasLayerNorms, NORMS, NORMS_GAIN_ONE, ChoosesSpecialTokens]),
    ("nemotron_h", &[ChoosesEpsilon, ONE_NORM, InterleavesRotary, MAMBA2_HYBRID]),
    ("nemotron_h_moe", &[ChoosesEpsilon, ONE_NORM, InterleavesRotary, MAMBA2_HYBRID, WEIGHTED_EXPERTS]),
    ("neo-bert", &[NORMS, Bidirectional, Drops(&["decoder."])]),
    ("nomic-bert", &[BERT, Fixes(&CONTEXT)]),
    ("nomic-bert-moe", &[BERT, Fixes(&CONTEXT), Drops(&["mlp.experts.bias"])]),
    ("olmo", &[HasLayerNorms, InterleavesRotary, CLIPPED]),
    ("olmo2", &[NORMS_AFTER, HEAD_NORMS, Window(AllButLastOfEach(4))]),
    ("olmoe", &[NORMS, HEAD_NORMS, Fixes(&NORM_EPSILON)]),
    ("openelm", &[NORMS, HEAD_NORMS]),
    ("orion", &[HasLayerNorms, NORMS]),
    ("paddleocr", &[NORMS]),
    ("pangu-embedded", &[NORMS]),
    ("phi2", &[HasLayerNorms, ONE_NORM]),
    ("phi3", &[NORMS, KeepsGateUp]),
    ("phimoe", &[NORMS]),
    ("plamo", &[ONE_NORM, TilesQueryHeads, Fixes(&CONTEXT), Fixes(&KEY_VALUE_HEADS)]),
    ("plamo2", &[PLAMO, Adds("output_norm", 1.0), Adds("attn_norm", 1.0), Adds("ffn_norm", 1.0)]),
    ("plamo3", &[PLAMO, NORMS_GAIN_ONE, OWN_LOCAL_BASE, Window(AllButLastOfEach(8))]),
    ("plm", &[NORMS]),
    ("qwen", &[NORMS]),
    ("qwen2", &[NORMS]),
    ("qwen2moe", &[NORMS]),
    ("qwen2vl", &[NORMS]),
    ("qwen3", &[NORMS, HEAD_NORMS]),
    ("qwen35", &[QWEN3_NEXT, TilesValueHeads]),
    ("qwen35moe", &[QWEN3_NEXT, TilesValueHeads]),
    ("qwen3moe", &[NORMS, HEAD_NORMS]),
    ("qwen3next", &[QWEN3_NEXT]),
    ("qwen3vl", &[NORMS, HEAD_NORMS, ChoosesSpecialTokens]),
    ("qwen3vlmoe", &[NORMS, HEAD_NORMS]),
    ("qwen4exp", &[Adds("ssm_norm", 0.0), NORMS_GAIN_ONE, RotatesPart, TilesValueHeads]),
    ("refact", &[NORMS]),
    ("rnd1", &[NORMS, HEAD_NORMS, Bidirectional]),
    ("rwkv6", &[ChoosesEpsilon, ONE_NORM, RWKV]),
    ("rwkv6qwen2", &[ChoosesEpsilon, NORMS, RWKV, ReordersMixes]),
    ("rwkv7", &[ChoosesEpsilon, ONE_NORM, RWKV]),
    ("seed_oss", &[NORMS_AROUND]),
    ("smallthinker", &[NORMS, Window(AllButFirstOfEach(4))]),
    ("smollm3", &[LLAMA]),
    ("spark2_5", &[NORMS, Window(Listed)]),
    ("stablelm", &[HasLayerNorms, ONE_NORM]),
    ("starcoder", &[HasLayerNorms, NORMS, Fixes(&KEY_VALUE_HEADS)]),
    ("starcoder2", &[HasLayerNorms, NORMS]),
    ("step35", &[NORMS_GAIN_ONE, WEIGHTED_EXPERTS, SIGMOID, RotatesPart, OWN_LOCAL_BASE, Window(Listed)]),
    ("t5", &[NORMS]),
    ("t5encoder", &[NORMS]),
    ("xverse", &[LLAMA]),
];

const ONE_NORM: Trait = Needs(&["attn_norm"]);
const NORMS: Trait = Needs(&["attn_norm", "ffn_norm"]);
const NORMS_AROUND: Trait = Needs(&["attn_norm", "post_attention_norm"]);
const NORMS_AFTER: Trait = Needs(&["post_attention_norm", "post_ffw_norm"]);
const FOUR_NORMS: Trait = All(&[NORMS, NORMS_AFTER]);
const HEAD_NORMS: Trait = Needs(&["attn_q_norm", "attn_k_norm"]);
const NORMS_GAIN_ONE: Trait = Adds("norm", 1.0);

const WEIGHTED_EXPERTS: Trait = All(&[Assumes(&EXPERT_SCALE, "1"), Assumes(&EXPERT_NORMALISING, "false")]);
const SIGMOID: Trait = Assumes(&GATING, "sigmoid");
const CLIPPED: Trait = Assumes(&CLIPPING, "none");
const OWN_LOCAL_BASE: Trait = Assumes(&LOCAL_ROPE_BASE, "10000");

const LLAMA: Trait = All(&[NORMS, InterleavesRotary]);
const LATENT: Trait = All(&[NORMS, Needs(&["attn_kv_a_norm"]), WEIGHTED_EXPERTS]);
const HUNYUAN: Trait = All(&[NORMS, HEAD_NORMS, Fixes(&CONTEXT), ChoosesSpecialTokens]);
const QWEN3_NEXT: Trait = All(&[NORMS_AROUND, Adds("ssm_norm", 0.0), NORMS_GAIN_ONE, RotatesPart]);
const MUSE_NORMS: Trait = All(&[Adds("output_norm", 0.0), NORMS_GAIN_ONE, WritesHeadNorms]);
const RWKV: Trait = Fixes(&CONTEXT);

const MAMBA: Trait = Needs(&["attn_norm", "ssm_in", "ssm_conv1d", "ssm_a", "ssm_d", "ssm_out"]);
const MAMBA2: Trait = All(&[ShapesAsMamba2, Fixes(&VOCABULARY)]);
const MAMBA2_HYBRID: Trait = All(&[MAMBA2, Fixes(&CONTEXT)]);

const GEMMA2_DEFAULTS: Trait =
    All(&[Assumes(&SLIDING_WINDOW, "4096"), Assumes(&ATTENTION_CAP, "50"), Assumes(&LOGIT_CAP, "30")]);
const GEMMA3: Trait = All(&[FOUR_NORMS, HEAD_NORMS, CutsEmbedding, OWN_LOCAL_BASE]);
const GEMMA4: Trait = All(&[FOUR_NORMS, CutsEmbedding, OWN_LOCAL_BASE, Window(Listed), ChoosesSpecialTokens]);

const BERT: Trait = All(&[
    Needs(&["attn_output_norm", "layer_output_norm"]),
    Drops(&["pooler.", "cls.predictions.", "cls.seq_relationship.", "lm_head.", "vocab_"]),
    Bidirectional,
    HasLayerNorms,
]);

const GRANITE: Trait = All(&[
    Assumes(&ATTENTION_SCALE, "none"),
    Assumes(&EMBEDDING_SCALE, "1"),
    Assumes(&RESIDUAL_SCALE, "1"),
    Assumes(&LOGIT_SCALE, "1"),
]);

/// The second number is 5 to the power of -1.5.
const PLAMO: Trait = All(&[
    FOUR_NORMS,
    KeepsGateUp,
    OmitsSuffix(&["post_attention_norm", "post_ffw_norm"]),
    Adds("post_attention_norm", 0.2),
    Adds("post_ffw_norm", 0.089_442_72),
]);

const JAIS_FACTORS: Trait = All(&[
    Multiplies("token_embd", "mup_embeddings_scale"),
    Multiplies("token_embd", "embeddings_scale"),
    Multiplies("output", "mup_output_alpha"),
    Multiplies("output", "mup_width_scale"),
    Multiplies("output", "width_scale"),
]);

const FALCON_FACTORS: Trait = All(&[
    Multiplies("token_embd", "embedding_multiplier"),
    Multiplies("output", "lm_head_multiplier"),
    Multiplies("attn_k", "key_multiplier"),
    Multiplies("attn_q", "attention_in_multiplier"),
    Multiplies("attn_k", "attention_in_multiplier"),
    Multiplies("attn_v", "attention_in_multiplier"),
    Multiplies("attn_output", "attention_out_multiplier"),
    Multiplies("ffn_gate", "mlp_multipliers/0"),
    Multiplies("ffn_down", "mlp_multipliers/1"),
    Multiplies("ssm_in", "ssm_in_multiplier"),
    Multiplies("ssm_out", "ssm_out_multiplier"),
    MultipliesMambaInput,
]);
