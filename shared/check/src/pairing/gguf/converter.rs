//! Follows llama.cpp's converter: where in a GGUF file each part of a source's weight goes, and in what form.

use foldhash::HashMap;

use super::name::{self, Place};
use crate::llama_cpp::{Architecture, Trait};
use crate::model::config::setting::Setting;
use crate::model::tokenizer::Tokenizer;
use crate::model::{ModelConfig, TensorRef};
use crate::pairing::{Match, Operand};
use crate::tensor::Step;

pub struct Converter<'a> {
    pub architecture: Architecture,
    pub file: &'a ModelConfig,
    pub source: Option<&'a ModelConfig>,
    pub tokenizer: Option<&'a Tokenizer>,
    /// The source's weights that are in no stack, by their likeliest places.
    pub sources: HashMap<Place, TensorRef<'a>>,
    /// The file's tensors by name.
    pub targets: HashMap<&'a str, TensorRef<'a>>,
}

/// What the converter makes of a source's weight, or of a part of it.
#[derive(Clone)]
pub struct Part<'a> {
    pub place: Place,
    pub source: Operand<'a>,
    /// Its first row in the tensor that it may share with other parts.
    pub first_row: Option<u64>,
}

impl<'a> Part<'a> {
    pub fn then(mut self, steps: impl IntoIterator<Item = Step>) -> Self {
        self.source.steps.extend(steps);
        self
    }

    /// The same values, as another module.
    pub fn into_module(self, module: &'static str) -> Self {
        Self { place: self.place.of(module), ..self }
    }
}

impl<'a> Converter<'a> {
    /// The matches that cover `source`, if the file has it at `place`.
    pub fn convert(&self, source: TensorRef<'a>, place: Place) -> Option<Vec<Match<'a>>> {
        let whole = self.orient(Part { place, source: source.into(), first_row: None });
        let mut matches = Vec::new();
        for part in self.split(whole)? {
            let part = self.transform(part);
            let target = self.locate(&part)?;
            for (source, target) in self.runs_with_factors(part, target) {
                matches.push(matched(source, target));
            }
        }
        Some(matches)
    }

    pub fn target(&self, place: Place) -> Option<TensorRef<'a>> {
        self.target_for(place, false)
    }

    fn target_for(&self, place: Place, is_bare: bool) -> Option<TensorRef<'a>> {
        let omits_suffix = |own: &Trait| matches!(own, Trait::OmitsSuffix(modules) if modules.contains(&place.module));
        place
            .names(is_bare || self.architecture.traits().any(omits_suffix))
            .find_map(|name| self.targets.get(name.as_str()).copied())
    }

    /// The file's value for `setting` in the block of `place`, or else the source's. The two are compared elsewhere.
    pub fn number(&self, setting: &Setting, place: Place) -> Option<u64> {
        let of_config = |config: &ModelConfig| {
            let value = config.get(setting)?.value;
            let layer = place.block.map_or(0, |block| block.number as usize);
            value.as_u64().or(value[layer].as_u64()).filter(|&number| number > 0)
        };
        of_config(self.file).or_else(|| of_config(self.source?))
    }

    /// A number in the source's config that the file does not keep.
    pub fn of_source(&self, key: &str) -> Option<f64> {
        self.source?.value(key)?.as_f64()
    }

    /// The tensor of `part`, or its rows in a tensor that joins it with its neighbours.
    fn locate(&self, part: &Part<'a>) -> Option<Operand<'a>> {
        let (place, shape) = (part.place, part.source.shape());
        let mut steps = Vec::from_iter(place.slot.map(|index| Step::Select { axis: 0, index }));
        if let Some(tensor) = self.target_for(place, name::is_bare(part.source.tensor.name())) {
            // RWKV's bonus has a row for each head in the source, and is flat in the file.
            steps.extend(shape.first().filter(|_| place.module == "time_mix_r_k").map(|&heads| Step::Split(heads)));
            return Some(Operand { tensor, steps: steps.into() });
        }
        let rows_of = |module| self.sources.get(&place.of(module))?.shape.first().copied();
        // In a whole stack of experts, the first axis counts the experts.
        let axis = usize::from(place.module.ends_with("_exps") && place.slot.is_none());
        let rows = *shape.get(axis)?;
        let (joined, first_row) = match place.module {
            "attn_q" => ("attn_qkv", 0),
            "attn_k" => ("attn_qkv", part.first_row.or_else(|| rows_of("attn_q"))?),
            "attn_v" => ("attn_qkv", part.first_row.or_else(|| rows_of("attn_q")?.checked_add(rows_of("attn_k")?))?),
            "ffn_gate_exps" => ("ffn_gate_up_exps", 0),
            "ffn_up_exps" => ("ffn_gate_up_exps", rows),
            _ => return None,
        };
        steps.push(Step::slice(axis, first_row..first_row.checked_add(rows)?));
        Some(Operand { tensor: self.target(place.of(joined))?, steps: steps.into() })
    }
}

fn matched<'a>(mut source: Operand<'a>, mut target: Operand<'a>) -> Match<'a> {
    // ggml has no first axes of size one: to it, a matrix of one row is a vector.
    while let (ours, theirs) = (source.shape(), target.shape())
        && ours.len() != theirs.len()
    {
        match (ours.len() > theirs.len(), &ours[..], &theirs[..]) {
            (true, [1, ..], _) => source.steps.push(Step::Select { axis: 0, index: 0 }),
            (false, _, [1, ..]) => target.steps.push(Step::Select { axis: 0, index: 0 }),
            _ => break,
        }
    }
    let layout = (source.steps.len() + target.steps.len() > 0).then_some("as the converter lays it out");
    Match { layout, ..Match::new(source, target) }
}
