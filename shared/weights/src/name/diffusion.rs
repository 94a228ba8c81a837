//! The two layouts of diffusion models: the folders of Diffusers, and the single files of their original code.
//!
//! Names are compared with `_` for each dot, since that is all that kohya's LoRA files keep of them.

/// A part of a pipeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Component {
    /// The UNet or the transformer.
    Denoiser,
    Vae,
    TextEncoder,
    SecondTextEncoder,
}

/// What folders, single files and LoRA files put before a component's own names. The longer of two comes first.
const PREFIXES: [(Component, &[&str]); 4] = [
    (
        Component::SecondTextEncoder,
        &["text_encoder_2", "conditioner_embedders_1_model", "text_encoders_t5xxl_transformer", "lora_te2"],
    ),
    (
        Component::TextEncoder,
        &[
            "text_encoders_clip_l_transformer",
            "text_encoder",
            "cond_stage_model_transformer",
            "cond_stage_model_model",
            "conditioner_embedders_0_transformer",
            "lora_te1",
            "lora_te",
        ],
    ),
    (Component::Vae, &["vae", "first_stage_model"]),
    (Component::Denoiser, &["unet", "model_diffusion_model", "diffusion_model", "lora_unet", "lora_transformer"]),
];

/// A name in a component, without its prefix and with `_` for each dot.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub component: Component,
    pub name: String,
}

/// Where a single file keeps what a folder has under some name.
pub struct Place {
    pub key: Key,
    pub form: Form,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Form {
    Whole,
    Transposed,
    HalvesSwapped,
    /// It is this one of the runs of rows that make up a fused weight.
    Rows(u8),
}

/// The counts by which blocks are numbered.
#[derive(Clone, Copy)]
pub struct Depths {
    /// The blocks of a single file for each level of a UNet: its resnets, and one to change the size.
    blocks_per_level: u32,
    vae_levels: u32,
}

impl Key {
    /// `name` is that of a tensor or a module, with the folder of its model if it has one.
    pub fn new(name: &str) -> Self {
        // A `.ckpt` file has everything under this key.
        let name = name.strip_prefix("state_dict.").unwrap_or(name);
        let flat = name.replace(['.', '/'], "_");
        let after = |prefix: &&str| flat.strip_prefix(*prefix)?.strip_prefix('_');
        let prefixed = PREFIXES.iter().find_map(|(component, all)| Some((*component, all.iter().find_map(after)?)));
        // Flux's own names start with `transformer_blocks`, so its folder is told by what follows the word.
        let in_transformer = name.strip_prefix("transformer").filter(|rest| rest.starts_with(['.', '/']));
        let of_transformer = in_transformer.map(|rest| (Component::Denoiser, &flat[flat.len() - rest.len() + 1..]));
        let (component, own) = prefixed.or(of_transformer).unwrap_or_else(|| (component_by_own_name(&flat), &flat));
        Self { component, name: without_variations(own) }
    }

    /// Whether only the single files have a name like it.
    pub fn is_of_single_file(&self) -> bool {
        let starts = ["input_blocks_", "output_blocks_", "double_blocks_", "encoder_down_0", "decoder_up_0"];
        starts.iter().any(|start| self.name.starts_with(start))
    }

    /// What a single file may call it, if a folder calls it so. Many names are the same in both.
    pub fn in_single_file(&self, depths: Depths) -> Option<Place> {
        let (name, form) = match self.component {
            Component::Denoiser => flux(&self.name).or_else(|| Some((unet(&self.name, depths)?, Form::Whole)))?,
            Component::Vae => (vae(&self.name, depths)?, Form::Whole),
            Component::TextEncoder | Component::SecondTextEncoder => open_clip(&self.name)?,
        };
        Some(Place { key: Self { component: self.component, name }, form })
    }
}

fn component_by_own_name(name: &str) -> Component {
    let starts_with = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    if starts_with(&["text_model_", "text_projection", "embeddings_", "encoder_layers_", "final_layer_norm"]) {
        Component::TextEncoder
    } else if starts_with(&["encoder_", "decoder_", "quant_conv", "post_quant_conv"]) && !name.contains("_hid_") {
        Component::Vae
    } else {
        Component::Denoiser
    }
}

/// Drops what differs between files of one layout.
fn without_variations(name: &str) -> String {
    // An upsampler follows its block's attention, if there is one.
    if let Some((block, rest)) = numbered(name, "output_blocks_")
        && let Some((1 | 2, module)) = numbered(rest, "")
        && module.starts_with("conv")
    {
        return format!("output_blocks_{block}_{module}");
    }
    name.strip_prefix("text_model_").unwrap_or(name).replace("_norm_scale", "_norm_weight")
}

impl Depths {
    /// From the `keys` of a model in either layout. What they do not show is as in Stable Diffusion.
    pub fn of<'a>(keys: impl Iterator<Item = &'a Key> + Clone) -> Self {
        let numbers = |list: &'static str| keys.clone().filter_map(move |key| numbered(&key.name, list));
        let by_resnets = numbers("down_blocks_0_resnets_").map(|(last, _)| last.saturating_add(2)).max();
        let downsamplers = numbers("input_blocks_").filter(|(_, rest)| rest.starts_with("0_op"));
        Self {
            blocks_per_level: by_resnets.or(downsamplers.map(|(block, _)| block).min()).unwrap_or(3).min(MOST_BLOCKS),
            vae_levels: numbers("decoder_up_blocks_").map(|(last, _)| last + 1).max().unwrap_or(4),
        }
    }
}

/// No list of blocks is longer, and numbers up to it can be multiplied safely.
const MOST_BLOCKS: u32 = 10_000;

/// The number that follows `list` at the start of `name`, and the rest after it.
fn numbered<'a>(name: &'a str, list: &str) -> Option<(u32, &'a str)> {
    let (number, rest) = name.strip_prefix(list)?.split_once('_')?;
    Some((number.parse().ok().filter(|&number| number < MOST_BLOCKS)?, rest))
}

/// `name` with the first of `renames` that it starts with in whole words.
fn renamed(name: &str, renames: &[(&str, &str)]) -> Option<String> {
    let rename = |(old, new): &(&str, &str)| {
        let rest = name.strip_prefix(old).filter(|rest| rest.is_empty() || rest.starts_with('_'))?;
        Some(format!("{new}{rest}"))
    };
    renames.iter().find_map(rename)
}

fn unet(name: &str, Depths { blocks_per_level, .. }: Depths) -> Option<String> {
    const OUTER: [(&str, &str); 7] = [
        ("time_embedding_linear_1", "time_embed_0"),
        ("time_embedding_linear_2", "time_embed_2"),
        ("add_embedding_linear_1", "label_emb_0_0"),
        ("add_embedding_linear_2", "label_emb_0_2"),
        ("conv_in", "input_blocks_0_0"),
        ("conv_norm_out", "out_0"),
        ("conv_out", "out_2"),
    ];
    const RESNET: [(&str, &str); 6] = [
        ("norm1", "in_layers_0"),
        ("conv1", "in_layers_2"),
        ("norm2", "out_layers_0"),
        ("conv2", "out_layers_3"),
        ("time_emb_proj", "emb_layers_1"),
        ("conv_shortcut", "skip_connection"),
    ];
    if let Some(rest) = name.strip_prefix("mid_block_") {
        let of_resnet = |(n, rest)| Some(format!("middle_block_{}_{}", 2 * n, renamed(rest, &RESNET)?));
        return numbered(rest, "resnets_").and_then(of_resnet).or(renamed(rest, &[("attentions_0", "middle_block_1")]));
    }
    let (list, first, rest) = match (numbered(name, "down_blocks_"), numbered(name, "up_blocks_")) {
        (Some((level, rest)), _) => ("input_blocks", blocks_per_level * level + 1, rest),
        (_, Some((level, rest))) => ("output_blocks", blocks_per_level * level, rest),
        _ => return renamed(name, &OUTER),
    };
    let (block, rest) = match (numbered(rest, "resnets_"), numbered(rest, "attentions_")) {
        (Some((n, rest)), _) => (first + n, format!("0_{}", renamed(rest, &RESNET)?)),
        (_, Some((n, rest))) => (first + n, format!("1_{rest}")),
        _ => {
            let resizer = renamed(rest, &[("downsamplers_0_conv", "0_op"), ("upsamplers_0_conv", "conv")])?;
            ((first + blocks_per_level).checked_sub(1)?, resizer)
        }
    };
    Some(format!("{list}_{block}_{rest}"))
}

fn vae(name: &str, Depths { vae_levels, .. }: Depths) -> Option<String> {
    #[rustfmt::skip]
    const ATTENTION: [(&str, &str); 9] = [
        ("group_norm", "norm"), ("to_q", "q"), ("to_k", "k"), ("to_v", "v"), ("to_out_0", "proj_out"),
        ("query", "q"), ("key", "k"), ("value", "v"), ("proj_attn", "proj_out"),
    ];
    const IN_LEVEL: [(&str, &str); 3] =
        [("resnets", "block"), ("downsamplers_0", "downsample"), ("upsamplers_0", "upsample")];
    let (half, rest) = name.split_once('_')?;
    let own = if let Some((level, rest)) = numbered(rest, "down_blocks_") {
        format!("down_{level}_{}", renamed(rest, &IN_LEVEL)?)
    } else if let Some((level, rest)) = numbered(rest, "up_blocks_") {
        format!("up_{}_{}", vae_levels.checked_sub(level + 1)?, renamed(rest, &IN_LEVEL)?)
    } else if let Some((n, rest)) = numbered(rest, "mid_block_resnets_") {
        format!("mid_block_{}_{rest}", n + 1)
    } else if let Some(rest) = rest.strip_prefix("mid_block_attentions_0_") {
        format!("mid_attn_1_{}", renamed(rest, &ATTENTION)?)
    } else {
        renamed(rest, &[("conv_norm_out", "norm_out")])?
    };
    Some(format!("{half}_{}", own.replace("conv_shortcut", "nin_shortcut")))
}

/// The same as [`renamed`], where several weights become the rows of one.
fn fused(name: &str, parts: &[&str], whole: &str) -> Option<(String, Form)> {
    (0..).zip(parts).find_map(|(position, part)| Some((renamed(name, &[(part, whole)])?, Form::Rows(position))))
}

fn flux(name: &str) -> Option<(String, Form)> {
    const OUTER: [(&str, &str); 9] = [
        ("x_embedder", "img_in"),
        ("context_embedder", "txt_in"),
        ("time_text_embed_timestep_embedder_linear_1", "time_in_in_layer"),
        ("time_text_embed_timestep_embedder_linear_2", "time_in_out_layer"),
        ("time_text_embed_text_embedder_linear_1", "vector_in_in_layer"),
        ("time_text_embed_text_embedder_linear_2", "vector_in_out_layer"),
        ("time_text_embed_guidance_embedder_linear_1", "guidance_in_in_layer"),
        ("time_text_embed_guidance_embedder_linear_2", "guidance_in_out_layer"),
        ("proj_out", "final_layer_linear"),
    ];
    const DOUBLE: [(&str, &str); 12] = [
        ("norm1_linear", "img_mod_lin"),
        ("norm1_context_linear", "txt_mod_lin"),
        ("attn_norm_q", "img_attn_norm_query_norm"),
        ("attn_norm_k", "img_attn_norm_key_norm"),
        ("attn_norm_added_q", "txt_attn_norm_query_norm"),
        ("attn_norm_added_k", "txt_attn_norm_key_norm"),
        ("attn_to_out_0", "img_attn_proj"),
        ("attn_to_add_out", "txt_attn_proj"),
        ("ff_net_0_proj", "img_mlp_0"),
        ("ff_net_2", "img_mlp_2"),
        ("ff_context_net_0_proj", "txt_mlp_0"),
        ("ff_context_net_2", "txt_mlp_2"),
    ];
    const SINGLE: [(&str, &str); 4] = [
        ("norm_linear", "modulation_lin"),
        ("attn_norm_q", "norm_query_norm"),
        ("attn_norm_k", "norm_key_norm"),
        ("proj_out", "linear2"),
    ];
    let whole = |name: &str, renames: &[(&str, &str)]| Some((renamed(name, renames)?, Form::Whole));
    if let Some((block, rest)) = numbered(name, "transformer_blocks_") {
        let of_image = fused(rest, &["attn_to_q", "attn_to_k", "attn_to_v"], "img_attn_qkv");
        let of_text = fused(rest, &["attn_add_q_proj", "attn_add_k_proj", "attn_add_v_proj"], "txt_attn_qkv");
        let (own, form) = of_image.or(of_text).or(whole(rest, &DOUBLE))?;
        return Some((format!("double_blocks_{block}_{own}"), form));
    }
    if let Some((block, rest)) = numbered(name, "single_transformer_blocks_") {
        let first = fused(rest, &["attn_to_q", "attn_to_k", "attn_to_v", "proj_mlp"], "linear1");
        let (own, form) = first.or(whole(rest, &SINGLE))?;
        return Some((format!("single_blocks_{block}_{own}"), form));
    }
    // Diffusers has the scale before the shift, and the original the shift first.
    let last_modulation = renamed(name, &[("norm_out_linear", "final_layer_adaLN_modulation_1")]);
    last_modulation.map(|name| (name, Form::HalvesSwapped)).or(whole(name, &OUTER))
}

/// Stable Diffusion 2 and SDXL keep a text encoder under the names of OpenCLIP.
fn open_clip(name: &str) -> Option<(String, Form)> {
    const OUTER: [(&str, &str); 3] = [
        ("embeddings_token_embedding", "token_embedding"),
        ("embeddings_position_embedding_weight", "positional_embedding"),
        ("final_layer_norm", "ln_final"),
    ];
    const LAYER: [(&str, &str); 5] = [
        ("layer_norm1", "ln_1"),
        ("layer_norm2", "ln_2"),
        ("self_attn_out_proj", "attn_out_proj"),
        ("mlp_fc1", "mlp_c_fc"),
        ("mlp_fc2", "mlp_c_proj"),
    ];
    let Some((layer, rest)) = numbered(name, "encoder_layers_") else {
        let projection = (name == "text_projection_weight").then(|| ("text_projection".to_owned(), Form::Transposed));
        return projection.or(renamed(name, &OUTER).map(|name| (name, Form::Whole)));
    };
    let attention = fused(rest, &["self_attn_q_proj", "self_attn_k_proj", "self_attn_v_proj"], "attn_in_proj");
    let (own, form) = attention.or(renamed(rest, &LAYER).map(|name| (name, Form::Whole)))?;
    Some((format!("transformer_resblocks_{layer}_{own}"), form))
}
