//! Follows llama.cpp's converter: where in a GGUF file each weight of Transformers goes, and in what form.

use foldhash::HashMap;

use super::architectures::{Architecture, COMMON_NAMES, EXPERT_NAMES, OUTER_NAMES};
use super::names::Name;
use crate::model::TensorRef;
use crate::pairing::{Match, Operand};
use crate::tensor::Step;

pub struct Converter<'a> {
    pub architecture: &'static Architecture,
    pub query_heads: Option<u64>,
    pub key_heads: Option<u64>,
    /// The weights of each side by name.
    pub sources: HashMap<&'a str, TensorRef<'a>>,
    pub targets: HashMap<&'a str, TensorRef<'a>>,
}

fn look_up(table: &[(&str, &'static str)], module: &str) -> Option<&'static str> {
    table.iter().find(|(own, _)| *own == module).map(|(_, name)| *name)
}

fn matched<'a>(
    source: TensorRef<'a>,
    source_steps: Vec<Step>,
    target: TensorRef<'a>,
    target_steps: Vec<Step>,
) -> Match<'a> {
    let layout = (source_steps.len() + target_steps.len() > 0).then_some("as the converter lays it out");
    let (source, target) = (
        Operand { tensor: source, steps: source_steps.into() },
        Operand { tensor: target, steps: target_steps.into() },
    );
    Match { layout, ..Match::new(source, target) }
}

impl<'a> Converter<'a> {
    /// The matches that cover all of `source`; `None` if the file has no place for it.
    pub fn convert(&self, source: TensorRef<'a>) -> Option<Vec<Match<'a>>> {
        let name = Name::parse(source.name());
        if let Some((expert, module)) = name.single_expert() {
            return Some(vec![self.single_expert(source, &name, expert, look_up(EXPERT_NAMES, module)?)?]);
        }
        if let Some(parameter) = name.fused_experts() {
            return self.fused_experts(source, &name, parameter);
        }
        let module = self.module_name(&name)?;
        let steps = self.transforms(source, &name, module);
        match (self.target(&name, module), module) {
            (Some(target), _) => Some(vec![self.whole(source, steps, target, module)]),
            (None, "attn_q" | "attn_k" | "attn_v") => Some(vec![self.joined_attention(source, steps, &name, module)?]),
            (None, "attn_kv_b") => self.latent_attention(source, &name),
            (None, _) => None,
        }
    }

    pub fn has_place_in_layer(&self, source: &str) -> bool {
        let name = Name::parse(source);
        name.layer.is_some() && self.module_name(&name).is_some()
    }

    /// What GGUF calls the module of a weight that is no expert.
    fn module_name(&self, name: &Name) -> Option<&'static str> {
        match name.layer {
            Some(_) => look_up(self.architecture.renames, name.module).or(look_up(COMMON_NAMES, name.module)),
            None => look_up(OUTER_NAMES, name.module),
        }
    }

    fn target(&self, name: &Name, module: &str) -> Option<TensorRef<'a>> {
        self.targets.get(name.in_gguf(module).as_str()).copied()
    }

    /// What the converter does to the values of `source`.
    fn transforms(&self, source: TensorRef, name: &Name, module: &str) -> Vec<Step> {
        let heads = match module {
            "attn_q" => self.query_heads,
            "attn_k" => self.key_heads.or(self.query_heads),
            _ => None,
        };
        let mut steps = Vec::new();
        if self.architecture.permutes_heads {
            steps.extend(heads.zip(source.shape.first()).and_then(|(heads, &rows)| rotary_order(rows, heads)));
        }
        if self.architecture.adds_one_to_norms && source.name().ends_with("norm.weight") {
            steps.push(Step::Compute(crate::tensor::Arithmetic::Add(1.0)));
        }
        if self.architecture.transposes_layers && name.layer.is_some() && source.shape.len() == 2 {
            steps.push(Step::Transpose(0, 1));
        }
        steps
    }

    fn whole(&self, source: TensorRef<'a>, mut steps: Vec<Step>, target: TensorRef<'a>, module: &str) -> Match<'a> {
        match (&source.shape[..], &target.shape[..]) {
            (&[rows, _], &[kept, _])
                if kept < rows && module == "token_embd" && self.architecture.cuts_padding_tokens =>
            {
                steps.push(Step::slice(0, 0..kept));
            }
            // GGUF stores a matrix of one row, such as a shared expert's gate, as a vector.
            (&[1, _], &[_]) => steps.push(Step::Select { axis: 0, index: 0 }),
            _ => {}
        }
        matched(source, steps, target, Vec::new())
    }

    /// An option of the converter puts the rows of q, k and v one below the other.
    fn joined_attention(
        &self,
        source: TensorRef<'a>,
        steps: Vec<Step>,
        name: &Name,
        module: &str,
    ) -> Option<Match<'a>> {
        let own = format!("{}_proj", module.strip_prefix("attn_")?);
        let rows_of = |part: &str| self.sources.get(source.name().replace(&own, part).as_str())?.shape.first().copied();
        let before = ["q_proj", "k_proj", "v_proj"].into_iter().take_while(|part| *part != own);
        let first_row: u64 = before.map(rows_of).sum::<Option<u64>>()?;
        let rows = Step::slice(0, first_row..first_row + source.shape.first()?);
        Some(matched(source, steps, self.target(name, "attn_qkv")?, vec![rows]))
    }

    /// Each head's rows of DeepSeek's `kv_b_proj` are first its keys, which GGUF transposes, then its values.
    fn latent_attention(&self, source: TensorRef<'a>, name: &Name) -> Option<Vec<Match<'a>>> {
        let (keys, values) = (self.target(name, "attn_k_b")?, self.target(name, "attn_v_b")?);
        let (&[heads, _, key_rows], &[_, value_rows, _]) = (&keys.shape[..], &values.shape[..]) else { return None };
        let head_rows = key_rows + value_rows;
        if source.shape.first() != heads.checked_mul(head_rows).as_ref() {
            return None;
        }
        let of_head = |head| vec![Step::Select { axis: 0, index: head }];
        let key = |head: u64| {
            let steps = vec![Step::slice(0, head * head_rows..head * head_rows + key_rows), Step::Transpose(0, 1)];
            matched(source, steps, keys, of_head(head))
        };
        let value = |head: u64| {
            matched(
                source,
                vec![Step::slice(0, head * head_rows + key_rows..(head + 1) * head_rows)],
                values,
                of_head(head),
            )
        };
        Some((0..heads).map(key).chain((0..heads).map(value)).collect())
    }

    fn single_expert(&self, source: TensorRef<'a>, name: &Name, expert: u64, stack: &str) -> Option<Match<'a>> {
        let mut steps = vec![Step::Select { axis: 0, index: expert }];
        if let Some(target) = self.target(name, stack) {
            return Some(matched(source, Vec::new(), target, steps));
        }
        // An option of the converter puts each expert's up rows below its gate rows.
        let position = ["ffn_gate_exps", "ffn_up_exps"].iter().position(|part| *part == stack)? as u64;
        let rows = *source.shape.first()?;
        steps.push(Step::slice(0, position * rows..(position + 1) * rows));
        Some(matched(source, Vec::new(), self.target(name, "ffn_gate_up_exps")?, steps))
    }

    fn fused_experts(&self, source: TensorRef<'a>, name: &Name, parameter: &str) -> Option<Vec<Match<'a>>> {
        let is_transposed = self.architecture.interleaves_experts && source.shape.len() == 3 && !source.is_quantized();
        let upright = Vec::from_iter(is_transposed.then_some(Step::Transpose(1, 2)));
        let joined =
            if parameter == "gate_up_proj" { Some("ffn_gate_up_exps") } else { look_up(EXPERT_NAMES, parameter) };
        if let Some(target) = self.target(name, joined?) {
            return Some(vec![matched(source, upright, target, Vec::new())]);
        }
        let rows = *source.shape.get(if is_transposed { 2 } else { 1 }).filter(|_| parameter == "gate_up_proj")?;
        let half = |(position, stack): (u64, &str)| {
            let own_rows = match self.architecture.interleaves_experts {
                true => Step::Slice { axis: 1, range: position..rows, step: 2 },
                false => Step::slice(1, position * rows / 2..(position + 1) * rows / 2),
            };
            Some(matched(source, [&upright[..], &[own_rows]].concat(), self.target(name, stack)?, Vec::new()))
        };
        (0..).zip(["ffn_gate_exps", "ffn_up_exps"]).map(half).collect()
    }
}

/// Transformers rotates a head's first half of rows with its second half, and ggml rotates neighbours.
fn rotary_order(rows: u64, heads: u64) -> Option<Step> {
    let head_rows = rows.checked_div(heads).filter(|&own| own * heads == rows && own % 2 == 0)?;
    let source_row = |row: u64| {
        let (head, within) = (row / head_rows, row % head_rows);
        head * head_rows + within % 2 * head_rows / 2 + within / 2
    };
    Some(Step::Take { axis: 0, indices: (0..rows).map(source_row).collect() })
}
