//! The converter's ways of turning a fused or stacked weight, and of cutting it into the modules that GGUF has.

use std::ops::Range;

use super::converter::{Converter, Part};
use super::name::Place;
use crate::llama_cpp::Trait;
use crate::model::config::setting::{HEADS, KEY_VALUE_HEADS, LINEAR_KEY_HEADS, LINEAR_KEY_SIZE};
use crate::name::path;
use crate::tensor::Step;

const QKV: [&str; 3] = ["attn_q", "attn_k", "attn_v"];

impl<'a> Converter<'a> {
    /// Gives each matrix of `whole` a row for each output, and a stack of experts an axis that counts them.
    pub(super) fn orient(&self, whole: Part<'a>) -> Part<'a> {
        let (place, tensor) = (whole.place, whole.source.tensor);
        let is_whole_stack = place.module.ends_with("_exps") && place.suffix == "weight" && place.slot.is_none();
        let is_conv1d = path::last_segment(path::module(tensor.name())).starts_with("c_");
        match (&tensor.shape[..], self.target(place)) {
            ([_, _, _], _) if is_whole_stack && self.are_experts_transposed(place) => {
                whole.then([Step::Transpose(1, 2)])
            }
            // DBRX has its experts one below the other, each with a row for each of its own channels.
            ([_, _], Some(stack)) if is_whole_stack && stack.shape.len() == 3 => {
                let turn = (place.module == "ffn_down_exps").then_some(Step::Transpose(1, 2));
                whole.then([Step::Split(stack.shape[0])]).then(turn)
            }
            ([_, _], _) if is_conv1d && self.architecture.has(Trait::TransposesConv1D) => {
                whole.then([Step::Transpose(0, 1)])
            }
            _ => whole,
        }
    }

    /// Libraries disagree on this, even for one model. The shapes of the two stacks of a layer always tell.
    fn are_experts_transposed(&self, place: Place) -> bool {
        let [gate_up, down] = ["ffn_gate_up_exps", "ffn_down_exps"].map(|module| self.sources.get(&place.of(module)));
        let Some((gate_up, down)) = gate_up.zip(down) else {
            return self.architecture.has(Trait::InterleavesExperts)
                && gate_up.or(down).is_some_and(|it| !it.is_quantized());
        };
        match (&gate_up.shape[..], &down.shape[..]) {
            (&[_, inputs, both_widths], &[_, width, outputs]) => inputs == outputs && both_widths / 2 == width,
            _ => false,
        }
    }

    /// `None` if `whole` does not have the shape that its place calls for.
    pub(super) fn split(&self, whole: Part<'a>) -> Option<Vec<Part<'a>>> {
        let place = whole.place;
        let has = |module| self.target(place.of(module)).is_some();
        let changes_rows =
            self.architecture.has(Trait::RegroupsAttention) || self.architecture.has(Trait::InterleavesRotary);
        let keeps_gate_up =
            |gate| self.architecture.has(Trait::KeepsGateUp) || self.architecture.name.is_none() && !has(gate);
        match place.module {
            "attn_qkv" if changes_rows || !has("attn_qkv") => self.attention(whole),
            "attn_kv" if !has("attn_kv") => equal_parts(whole, 0, &["attn_k", "attn_v"]),
            "attn_gqkv" => equal_parts(whole, 0, &["attn_gate", "attn_q", "attn_k", "attn_v"]),
            "attn_kv_b" if has("attn_k_b") => self.latent_attention(whole),
            "attn_qkvz" => self.linear_attention(whole),
            "indexer.qk_proj" => {
                let (queries, rows) = (*self.target(place.of("indexer.q_proj"))?.shape.first()?, rows(&whole)?);
                Some(vec![cut(&whole, "indexer.q_proj", 0..queries), cut(&whole, "indexer.k_proj", queries..rows)])
            }
            "ffn_gate_up" if keeps_gate_up("ffn_gate") => Some(vec![whole.into_module("ffn_up")]),
            "ffn_gate_up" => equal_parts(whole, 0, &["ffn_gate", "ffn_up"]),
            "ffn_gate_up_shexp" if keeps_gate_up("ffn_gate_shexp") => Some(vec![whole.into_module("ffn_up_shexp")]),
            "ffn_gate_up_shexp" => equal_parts(whole, 0, &["ffn_gate_shexp", "ffn_up_shexp"]),
            "ffn_gate_up_exps" if self.architecture.has(Trait::InterleavesExperts) => alternating_rows(whole),
            "ffn_gate_up_exps" if !has("ffn_gate_up_exps") => {
                equal_parts(whole, usize::from(place.slot.is_none()), &["ffn_gate_exps", "ffn_up_exps"])
            }
            "token_embd" | "output" if self.is_reranker() => self.with_answers(whole),
            module if module.starts_with("time_mix") => Some(self.split_time_mix(whole)),
            _ => Some(vec![whole]),
        }
    }

    fn attention(&self, whole: Part<'a>) -> Option<Vec<Part<'a>>> {
        let heads = self.number(&HEADS, whole.place)?;
        let key_heads = self.number(&KEY_VALUE_HEADS, whole.place).unwrap_or(heads);
        let head_size = exact_share(rows(&whole)?, heads.checked_add(key_heads.checked_mul(2)?)?)?;
        let sizes = [heads, key_heads, key_heads].map(|count| count * head_size);
        let groups = if self.architecture.has(Trait::RegroupsAttention) { key_heads } else { 1 };
        let of_group = sizes.into_iter().map(|size| exact_share(size, groups)).collect::<Option<Vec<u64>>>()?;
        let part = |position: usize| {
            let own =
                whole.clone().into_module(QKV[position]).then([gather(groups, &of_group, position..position + 1)]);
            Part { first_row: Some(sizes[..position].iter().sum()), ..own }
        };
        Some((0..QKV.len()).map(part).collect())
    }

    /// Each head's rows are first its keys, which GGUF transposes, and then its values.
    fn latent_attention(&self, whole: Part<'a>) -> Option<Vec<Part<'a>>> {
        let place = whole.place;
        let &[heads, _, key_rows] = &self.target(place.of("attn_k_b"))?.shape[..] else { return None };
        let head_rows = exact_share(rows(&whole)?, heads)?;
        let of_heads = |module, own| whole.clone().into_module(module).then([Step::Split(heads), Step::slice(1, own)]);
        let keys = of_heads("attn_k_b", 0..key_rows).then([Step::Transpose(1, 2)]);
        let values = of_heads("attn_v_b", key_rows..head_rows);
        // Some files also keep it whole, for older runtimes.
        Some([keys, values].into_iter().chain(self.target(place).map(|_| whole.clone())).collect())
    }

    /// Each key head's rows are its q, its k, its values, and their gates.
    fn linear_attention(&self, whole: Part<'a>) -> Option<Vec<Part<'a>>> {
        let (heads, key_size) =
            (self.number(&LINEAR_KEY_HEADS, whole.place)?, self.number(&LINEAR_KEY_SIZE, whole.place)?);
        let values = (exact_share(rows(&whole)?, heads)? / 2).checked_sub(key_size)?;
        let sizes = [key_size, key_size, values, values];
        let part = |module, runs| whole.clone().into_module(module).then([gather(heads, &sizes, runs)]);
        Some(vec![part("attn_qkv", 0..3), part("attn_gate", 3..4)])
    }

    /// A language model that ranks texts by whether it would answer "yes" or "no".
    pub(super) fn is_reranker(&self) -> bool {
        let answers = Place { block: None, module: "cls.output", suffix: "weight", slot: None };
        self.target(answers).is_some()
            && !self.sources.contains_key(&answers)
            && !self.architecture.has(Trait::Bidirectional)
    }

    /// Of its head, a reranker keeps only the rows of those two words.
    fn with_answers(&self, whole: Part<'a>) -> Option<Vec<Part<'a>>> {
        let is_head = whole.place.module == "output";
        let is_tied = self.source.is_some_and(|config| config.tie() == crate::model::Tie::Tied);
        let mut parts = Vec::from_iter((!is_head).then(|| whole.clone()));
        if is_head != (is_tied || !self.sources.contains_key(&whole.place.of("output"))) {
            let vocabulary = self.tokenizer?.vocabulary();
            let indices = vec![vocabulary.id_of("yes")?, vocabulary.id_of("no")?];
            parts.push(whole.into_module("cls.output").then([Step::Take { axis: 0, indices }]));
        }
        Some(parts).filter(|parts| !parts.is_empty())
    }
}

fn rows(part: &Part) -> Option<u64> {
    part.source.shape().first().copied()
}

/// `None` unless `count` divides `total`.
pub fn exact_share(total: u64, count: u64) -> Option<u64> {
    (total.checked_rem(count)? == 0).then(|| total / count)
}

fn cut<'a>(whole: &Part<'a>, module: &'static str, rows: Range<u64>) -> Part<'a> {
    whole.clone().into_module(module).then([Step::slice(0, rows)])
}

fn equal_parts<'a>(whole: Part<'a>, axis: usize, modules: &[&'static str]) -> Option<Vec<Part<'a>>> {
    let size = exact_share(*whole.source.shape().get(axis)?, modules.len() as u64)?;
    let part = |(position, &module): (u64, &&'static str)| {
        whole.clone().into_module(module).then([Step::slice(axis, position * size..(position + 1) * size)])
    };
    Some((0..).zip(modules).map(part).collect())
}

fn alternating_rows(whole: Part) -> Option<Vec<Part>> {
    let rows = *whole.source.shape().get(1)?;
    let part = |(first, module)| {
        whole.clone().into_module(module).then([Step::Slice { axis: 1, range: first..rows, step: 2 }])
    };
    Some((0..).zip(["ffn_gate_exps", "ffn_up_exps"]).map(part).collect())
}

/// Each of `groups` has runs of rows of these `sizes`. Takes the first of `runs` from all groups, and then the next.
fn gather(groups: u64, sizes: &[u64], runs: Range<usize>) -> Step {
    let start = |run: usize| sizes[..run].iter().sum::<u64>();
    if groups == 1 {
        return Step::slice(0, start(runs.start)..start(runs.end));
    }
    let group_size = start(sizes.len());
    let of_run = |run: usize| {
        (0..groups).flat_map(move |group| (start(run)..start(run + 1)).map(move |row| group * group_size + row))
    };
    Step::Take { axis: 0, indices: runs.flat_map(of_run).collect() }
}
