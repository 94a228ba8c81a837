//! What the converter does to the order, the shape and the values of one module.

use super::converter::{Converter, Part};
use super::split::exact_share;
use crate::llama_cpp::Trait;
use crate::model::config::setting::{
    HEADS, HIDDEN_SIZE, KEY_VALUE_HEADS, LINEAR_KEY_HEADS, LINEAR_KEY_SIZE, LINEAR_VALUE_HEADS, ROTATED_SHARE,
    VOCABULARY,
};
use crate::model::config::{ModelConfig, is_in_use, is_placeholder};
use crate::model::tokenizer::TokenKind;
use crate::name::path;
use crate::pairing::Operand;
use crate::tensor::{Arithmetic, Step};

/// Mistral's own format has these in ggml's order already.
const INTERLEAVED_ALREADY: [&str; 4] = ["wq", "wk", "q_proj_no_perm", "k_proj_no_perm"];

/// PLaMo's first model has this many query heads for each key head.
const PLAMO_GROUPS: u64 = 8;

impl<'a> Converter<'a> {
    pub(super) fn transform(&self, mut part: Part<'a>) -> Part<'a> {
        for stage in [Self::reshaping, Self::resizing, Self::reordering] {
            let steps = stage(self, &part, &part.source.shape());
            part = part.then(steps.unwrap_or_default());
        }
        let arithmetic = self.arithmetic(&part);
        part.then(arithmetic.into_iter().map(Step::Compute))
    }

    fn reshaping(&self, part: &Part, shape: &[u64]) -> Option<Vec<Step>> {
        let is_mamba2 = self.architecture.has(Trait::ShapesAsMamba2);
        Some(match (part.place.module, shape) {
            ("ssm_conv1d" | "ple_conv1d" | "shortconv.conv", [_, 1, _]) => vec![Step::Select { axis: 1, index: 0 }],
            ("ssm_conv1d_q" | "ssm_conv1d_k" | "ssm_conv1d_v", [_, _]) => vec![Step::AppendAxis, Step::Transpose(1, 2)],
            ("ssm_a" | "ssm_d", [_]) if is_mamba2 || self.architecture.has(Trait::KeepsDecayPositive) => {
                vec![Step::AppendAxis]
            }
            ("ssm_norm", [_]) if is_mamba2 => {
                vec![Step::Split(self.number(&LINEAR_KEY_HEADS, part.place).unwrap_or(1))]
            }
            _ => return None,
        })
    }

    /// How many rows may go or come follows from the source alone.
    fn resizing(&self, part: &Part, shape: &[u64]) -> Option<Vec<Step>> {
        let &[rows, _] = shape else { return None };
        let step = match part.place.module {
            "token_embd" | "per_layer_token_embd" if self.architecture.has(Trait::PadsEmbeddings) => {
                Step::Pad(self.source?.main().number(&VOCABULARY)?.value.max(rows))
            }
            "token_embd" if self.architecture.has(Trait::CutsEmbedding) => {
                let kept = *self.target(part.place)?.shape.first()?;
                (self.rows_in_use().unwrap_or(0)..rows).contains(&kept).then(|| Step::slice(0, 0..kept))?
            }
            "position_embd" => Step::slice(0, unused_positions(self.source?)?..rows),
            _ => return None,
        };
        Some(vec![step])
    }

    /// The rows of the embedding up to the last that a token needs. `None` without the source's tokenizer.
    pub(super) fn rows_in_use(&self) -> Option<u64> {
        let tokens = &self.tokenizer?.vocabulary().tokens;
        let last =
            tokens.iter().rposition(|it| it.kind != TokenKind::Unused && !(it.is_added && is_placeholder(&it.text)))?;
        Some(last as u64 + 1)
    }

    fn reordering(&self, part: &Part, shape: &[u64]) -> Option<Vec<Step>> {
        let (place, rows) = (part.place, *shape.first()?);
        let has = |wanted| self.architecture.has(wanted);
        let heads = || self.number(&HEADS, place);
        let own_heads =
            || if place.module == "attn_k" { self.number(&KEY_VALUE_HEADS, place).or(heads()) } else { heads() };
        let tile_queries = |axis| tiled(shape, axis, 0, [PLAMO_GROUPS, heads()?]);
        let step = match place.module {
            "attn_q" | "attn_k" if has(Trait::InterleavesRotary) => {
                if INTERLEAVED_ALREADY.contains(&path::last_segment(path::module(part.source.tensor.name()))) {
                    return None;
                }
                let half = exact_share(exact_share(rows, own_heads()?)?, 2)?;
                within_heads(rows, 2 * half, |row| row % 2 * half + row / 2)
            }
            "attn_q" | "attn_k" if has(Trait::SeparatesRotary) => {
                let source = self.source?;
                crate::llama_cpp::rope::parameters(source).get("mrope_section")?;
                let head_size = exact_share(rows, own_heads()?)?;
                let half = (head_size as f64 * source.real(&ROTATED_SHARE).unwrap_or(0.5).min(1.0)) as u64 / 2;
                within_heads(rows, head_size, |row| if row < 2 * half { row % half * 2 + row / half } else { row })
            }
            "attn_q" if has(Trait::TilesQueryHeads) => tile_queries(0)?,
            "attn_output" if has(Trait::TilesQueryHeads) => tile_queries(1)?,
            _ if has(Trait::TilesValueHeads) && part.source.tensor.name().contains("linear_attn.") => {
                self.tiling(part, shape)?
            }
            _ => return None,
        };
        Some(vec![step])
    }

    fn tiling(&self, part: &Part, shape: &[u64]) -> Option<Step> {
        let heads = [self.number(&LINEAR_KEY_HEADS, part.place)?, self.number(&LINEAR_VALUE_HEADS, part.place)?];
        let queries_and_keys = || self.number(&LINEAR_KEY_SIZE, part.place)?.checked_mul(heads[0])?.checked_mul(2);
        match part.place.module {
            _ if heads[0] == heads[1] => None,
            "attn_qkv" | "ssm_conv1d" => tiled(shape, 0, queries_and_keys()?, heads),
            "attn_gate" | "ssm_alpha" | "ssm_beta" | "ssm_a" | "ssm_dt" => tiled(shape, 0, 0, heads),
            "ssm_out" => tiled(shape, 1, 0, heads),
            _ => None,
        }
    }

    fn arithmetic(&self, part: &Part) -> Vec<Arithmetic> {
        let module = part.place.module;
        if module == "ssm_a" {
            let minus = (!self.architecture.has(Trait::KeepsDecayPositive)).then_some(Arithmetic::Multiply(-1.0));
            return [Arithmetic::Exponentiate].into_iter().chain(minus).collect();
        }
        let addition = self.architecture.traits().find_map(|own| match own {
            Trait::Adds(text, constant) if module.contains(text) && part.place.suffix == "weight" => Some(*constant),
            _ => None,
        });
        let factors = self.architecture.traits().filter_map(|own| match own {
            Trait::Multiplies(own_module, key) if *own_module == module => self.of_source(key),
            Trait::RescalesLatentNorms if matches!(module, "attn_q_a_norm" | "attn_kv_a_norm") => {
                self.latent_scale(part)
            }
            _ => None,
        });
        let factors = factors.chain(self.halving(part.place)).filter(|&factor| factor != 1.0);
        let addition = addition.filter(|&constant| constant != 0.0).map(Arithmetic::Add);
        addition.into_iter().chain(factors.map(|factor| Arithmetic::Multiply(factor as f32))).collect()
    }

    fn latent_scale(&self, norm: &Part) -> Option<f64> {
        let source = self.source.filter(|config| config.value("apply_mla_qkv_lora_rescale").is_some_and(is_in_use))?;
        Some((source.real(&HIDDEN_SIZE)? / *norm.source.tensor.shape.first()? as f64).sqrt())
    }

    /// `part` and its `target`, cut into the runs of rows that have factors of their own.
    pub(super) fn runs_with_factors(&self, part: Part<'a>, target: Operand<'a>) -> Vec<(Operand<'a>, Operand<'a>)> {
        let runs = || {
            let inner = self.of_source("mamba_d_ssm")? as u64;
            let state = (self.of_source("mamba_n_groups")? * self.of_source("mamba_d_state")?) as u64;
            let (mut start, mut runs) = (0, Vec::new());
            for (position, size) in [Some(inner), Some(inner), Some(state), Some(state), None].into_iter().enumerate() {
                let end = size.map_or(part.source.shape().first().copied(), |size| size.checked_add(start))?;
                let factor = Arithmetic::Multiply(self.of_source(&format!("ssm_multipliers/{position}"))? as f32);
                let mut rows = target.clone();
                rows.steps.push(Step::slice(0, start..end));
                runs.push((part.clone().then([Step::slice(0, start..end), Step::Compute(factor)]).source, rows));
                start = end;
            }
            Some(runs)
        };
        let has_runs = part.place.module == "ssm_in" && self.architecture.has(Trait::MultipliesMambaInput);
        has_runs.then(runs).flatten().unwrap_or_else(|| vec![(part.source, target)])
    }
}

/// RoBERTa counts its positions from after the id of its padding token.
pub fn unused_positions(source: &ModelConfig) -> Option<u64> {
    let is_roberta = source.architecture.as_deref()?.to_lowercase().contains("roberta");
    source.value("pad_token_id")?.as_u64().filter(|_| is_roberta)?.checked_add(1)
}

/// Row `n` of each head becomes what was its row `source_row(n)`.
fn within_heads(rows: u64, head_size: u64, source_row: impl Fn(u64) -> u64) -> Step {
    let indices = (0..rows).map(|row| row - row % head_size + source_row(row % head_size)).collect();
    Step::Take { axis: 0, indices }
}

/// Past the `first` indices of `axis`, the source has its heads group by group. In the file, the groups take turns.
fn tiled(shape: &[u64], axis: usize, first: u64, [groups, heads]: [u64; 2]) -> Option<Step> {
    let (head_size, in_group) =
        (exact_share(shape.get(axis)?.checked_sub(first)?, heads)?, exact_share(heads, groups)?);
    let of_head = |head: u64| {
        let start = first + (head % groups * in_group + head / groups) * head_size;
        start..start + head_size
    };
    (head_size > 0).then(|| Step::Take { axis, indices: (0..first).chain((0..heads).flat_map(of_head)).collect() })
}
