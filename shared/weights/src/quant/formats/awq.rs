//! AWQ's GEMM form: the transpose is stored, with codes packed along the outputs and interleaved.

use super::Format;
use super::gptq::{group_count, has_words};
use crate::quant::config::Config;
use crate::quant::module::{Module, Recognised};
use crate::quant::patterns::{Syntax, entries};
use crate::quant::rules::Rules;
use crate::quant::stored::{Decodable, Reading, Stored, misfit};
use crate::quant::{Axis, Codebook, Field, Groups, Layout, Recipe, Scaling};
use crate::verdict::Severity;

pub const FORMAT: Format = Format {
    codes: &["qweight"],
    owns_config: |config| config.has_method(&["awq"]),
    by_config,
    by_tensors,
    rules,
    ..Format::NONE
};

/// The nibble of a word that holds each of its eight outputs.
const NIBBLES: [u32; 8] = [0, 4, 1, 5, 2, 6, 3, 7];

fn rules(config: &Config) -> Option<Rules<'_>> {
    const KEY: &str = "modules_to_not_convert";
    // Without a list, vLLM looks at the tensors to see which layers are plain. Other loaders do not.
    let if_plain = if entries(&config[KEY]).next().is_some() { Severity::Error } else { Severity::Warning };
    Some(Rules {
        if_plain,
        may_skip_experts: true,
        ..Rules::of_method(config, &["AWQ"]).all_but(config, &[KEY], Syntax::Transformers)
    })
}

fn by_config(module: &Module) -> Option<Recognised> {
    let config = module.config();
    for key in ["version", "checkpoint_format", "format"] {
        if let Some(layout) = config.text(key).filter(|layout| !layout.ends_with("gemm")) {
            return module.has_unknown(key, &layout);
        }
    }
    if config["zero_point"] == false && module.has("qzeros").is_none() {
        return module.has_unknown("zero_point", "false");
    }
    recognise(module)
}

/// AWQ packs eight outputs into a word, so its scales have eight times as many columns.
fn by_tensors(module: &Module) -> Option<Recognised> {
    let outputs = module.codes.shape.last().filter(|_| has_words(module))? * 8;
    module.has("scales").filter(|scales| scales.shape.last() == Some(&outputs))?;
    recognise(module)
}

/// For a module that is AWQ if it is packed at all.
pub fn recognise(module: &Module) -> Option<Recognised> {
    match module.config().number("", "bits") {
        _ if !has_words(module) => None,
        Some(bits) if bits != 4 && !module.config().varies_by_module() => module.has_unknown("bits", &bits.to_string()),
        _ => module.is("AWQ", decode(module)),
    }
}

fn decode(module: &Module) -> Reading<Decodable> {
    let [scales, zeros] = module.need(["scales", "qzeros"])?;
    let [columns, words] = module.codes.shape[..] else { return Err(misfit("qweight is not a matrix")) };
    let (rows, (count, length)) = (words * 8, group_count(module, scales, columns, false)?);
    scales.expect_shape(&[count, rows])?;
    zeros.expect_shape(&[count, words])?;
    let unpack = |stored: &Stored, columns| {
        let down = Axis::repeating(32, 8, |output| Field::new(NIBBLES[output as usize] * 4, 4));
        Recipe::new([rows, columns], stored.part, Layout::new(4, down, Axis::every(words * 32)), Codebook::Unsigned(0))
    };
    let scaling = Scaling {
        zero: Some(unpack(zeros, count)),
        ..Scaling::new(Groups::in_rows(length), scales.values([count, rows])?.transposed())
    };
    Ok(Decodable { recipe: unpack(module.codes, columns).scaled(scaling), shape: vec![rows, columns] })
}
