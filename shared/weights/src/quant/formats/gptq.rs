//! GPTQ: the transpose is stored, with codes packed along the inputs.

use super::Format;
use crate::dtype::DType;
use crate::quant::config::Config;
use crate::quant::module::{Module, Recognised};
use crate::quant::patterns::{ModuleList, Syntax};
use crate::quant::rules::Rules;
use crate::quant::stored::{Decodable, Reading, Stored, misfit};
use crate::quant::{Axis, Codebook, Groups, Layout, Recipe, Scaling};

pub const FORMAT: Format = Format {
    codes: &["qweight"],
    scales: &["scales", "qzeros"],
    owns_config: |config| config.has_method(&["gptq"]),
    by_config,
    by_tensors,
    rules,
    ..Format::NONE
};

#[derive(Clone, Copy)]
pub enum ZeroPoints {
    True,
    /// As version 1 stores them.
    LessOne,
}

/// Which layers are quantized is built into the library for each architecture, so a plain one shows nothing.
fn rules(config: &Config) -> Option<Rules<'_>> {
    let overrides = config["dynamic"].as_object().into_iter().flat_map(|rules| rules.keys());
    // The first rule that matches decides, so only skips that come before all others are certain.
    let skipped = overrides.map_while(|rule| rule.strip_prefix("-:"));
    let excluded = ModuleList::new(Syntax::Regex, skipped);
    let for_all_modules = |key: &str| {
        let mut overrides = config["dynamic"].as_object().into_iter().flat_map(|rules| rules.values());
        config[key].as_bool().filter(|_| overrides.all(|own| own.get(key).is_none()))
    };
    let is_symmetric = for_all_modules("sym") == Some(true);
    // Static groups are made before the columns are reordered, and so stay in order.
    let reorders_groups = for_all_modules("desc_act").filter(|_| config["static_groups"] != true);
    Some(Rules {
        exclusion_key: "dynamic",
        excluded,
        is_symmetric: Box::new(move |_| is_symmetric),
        reorders_groups: Box::new(move |_| reorders_groups),
        ..Rules::of_method(config, &["GPTQ"])
    })
}

fn by_config(module: &Module) -> Option<Recognised> {
    let config = module.config();
    match config.text("checkpoint_format").or(config.text("format")).as_deref() {
        None | Some("gptq") => recognise(module, ZeroPoints::LessOne),
        Some("gptq_v2") => recognise(module, ZeroPoints::True),
        Some(other) => module.has_unknown("checkpoint_format", other),
    }
}

/// Other producers use these names for other layouts, in which the scales are not as wide as the codes.
fn by_tensors(module: &Module) -> Option<Recognised> {
    let is_as_wide = |scales: &Stored| scales.shape.last() == module.codes.shape.last();
    let is_gptq = has_words(module) && (module.config().has("bits") || module.has("scales").is_none_or(is_as_wide));
    // The oldest configs have no `quant_method`, and may still name a format.
    is_gptq.then(|| by_config(module))?
}

/// Whether its codes are stored as GPTQ and AWQ store them.
pub fn has_words(module: &Module) -> bool {
    module.role == "qweight" && module.codes.is(DType::I32)
}

/// For a module that is GPTQ if it is packed at all.
pub fn recognise(module: &Module, zero_points: ZeroPoints) -> Option<Recognised> {
    has_words(module).then(|| module.is("GPTQ", decode(module, zero_points)))?
}

fn decode(module: &Module, zero_points: ZeroPoints) -> Reading<Decodable> {
    let (config, index) = (module.config(), module.take("g_idx"));
    let [scales, zeros] = module.need(["scales", "qzeros"])?;
    let (&[words, rows], &[_, zero_words]) = (&module.codes.shape[..], &zeros.shape[..]) else {
        return Err(misfit("qweight and qzeros are not both matrices"));
    };
    let is_possible = |bits: &u64| [2, 3, 4, 8].contains(bits) && (words * 32).is_multiple_of(*bits);
    let bits = Some(zero_words * 32 / rows).filter(is_possible).or(config.number("", "bits").filter(is_possible));
    let bits = bits.ok_or_else(|| zeros.wrong_shape(&format!("zero points for {rows} outputs")))?;
    let columns = words * 32 / bits;
    let (count, length) = group_count(module, scales, columns, index.is_some())?;
    scales.expect_shape(&[count, rows])?;
    zeros.expect_shape(&[count, (rows * bits).div_ceil(32)])?;
    let groups = match index {
        // GPTQ has no mark for an unset index, so a negative group is as wrong as any other.
        Some(index) => Groups::Indexed(Recipe { levels: Codebook::Unsigned(0), ..index.group_index(columns)? }.into()),
        None => Groups::in_rows(length),
    };
    let bits = bits as u8;
    let across = Axis::in_words(bits, rows * 32).ok_or_else(|| misfit("it has too many outputs"))?;
    let codes = Recipe::new(
        [rows, columns],
        module.codes.part,
        Layout::new(bits, Axis::every(32), across),
        Codebook::Unsigned(0),
    );
    let levels = match zero_points {
        ZeroPoints::True => Codebook::Unsigned(0),
        // Three-bit fields cross words, and each wraps around by itself.
        ZeroPoints::LessOne if bits == 3 => Codebook::Listed((1..=8).map(|zero: u8| f32::from(zero % 8)).collect()),
        ZeroPoints::LessOne => Codebook::Unsigned(1),
    };
    let zero = zeros.codes(&[count, rows], bits, levels).transposed();
    let scaling = Scaling { zero: Some(zero), ..Scaling::new(groups, scales.values([count, rows])?.transposed()) };
    Ok(Decodable { recipe: codes.scaled(scaling), shape: vec![rows, columns] })
}

/// How many groups there are along `columns` inputs, and how long each is.
pub fn group_count(module: &Module, scales: &Stored, columns: u64, is_indexed: bool) -> Reading<(u64, u64)> {
    let stored = scales.shape.first().copied().unwrap_or(1);
    match module.config().number("", "group_size") {
        Some(length) if !module.config().varies_by_module() => Ok((columns.div_ceil(length), length)),
        _ if is_indexed || columns.is_multiple_of(stored) => Ok((stored, columns.div_ceil(stored))),
        _ => Err(scales.wrong_shape(&format!("a number of groups that divides its {columns} inputs"))),
    }
}
