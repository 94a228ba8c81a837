//! bitsandbytes. Its four-bit formats are a flat list of codes into a stored table, scaled in blocks.
//! Its int8 has a signed byte to a weight, and the largest magnitude of each row as `SCB`.

use serde::Deserialize;

use super::Format;
use crate::dtype::DType;
use crate::json;
use crate::quant::config::Config;
use crate::quant::module::{Module, Recognised};
use crate::quant::patterns::Syntax;
use crate::quant::rules::Rules;
use crate::quant::stored::{Decodable, Reading, Stored, misfit, missing, unknown};
use crate::quant::{Bias, Codebook, Groups, Layout, Recipe, Scaling, matrix};

pub const FORMAT: Format = Format {
    codes: &["weight"],
    scales: &["SCB"],
    markers: &["bitsandbytes__nf4", "bitsandbytes__fp4", ORDER],
    by_marker: |module| four_bits(module).or_else(|| int8(module)),
    owns_config: |config| config.has_method(&["bitsandbytes"]),
    rules,
    ..Format::NONE
};

/// The tensor whose one byte says in which order int8 codes are stored.
const ORDER: &str = "weight_format";

/// What a `quant_state` holds, as JSON.
#[derive(Deserialize)]
struct State {
    shape: Vec<u64>,
    blocksize: std::num::NonZeroU16,
    nested_blocksize: Option<std::num::NonZeroU16>,
    nested_offset: Option<f32>,
}

fn rules(config: &Config) -> Option<Rules<'_>> {
    let formats: &[&str] = if config["load_in_4bit"] == true {
        &["NF4", "FP4"]
    } else if config["load_in_8bit"] == true && config["llm_int8_has_fp16_weight"] != true {
        &["INT8"]
    } else {
        return None;
    };
    let rules = Rules::of_method(config, formats).all_but(config, &["llm_int8_skip_modules"], Syntax::Transformers);
    Some(Rules { may_skip_experts: true, ..rules })
}

fn four_bits(module: &Module) -> Option<Recognised> {
    let take = |ending| module.take_named(module.codes.name, ending);
    let nf4 = take(".quant_state.bitsandbytes__nf4").map(|state| (state, "NF4"));
    let (state, format) = nf4.or_else(|| Some((take(".quant_state.bitsandbytes__fp4")?, "FP4 (bitsandbytes)"))).unzip();
    state.or_else(|| take(".absmax"))?;
    let parts = [".absmax", ".quant_map", ".nested_absmax", ".nested_quant_map"].map(take);
    module.is(format.unwrap_or("NF4"), decode_four_bits(module, state, parts))
}

fn decode_four_bits(
    module: &Module,
    state: Option<&Stored>,
    [absmax, map, nested_absmax, nested_map]: [Option<&Stored>; 4],
) -> Reading<Decodable> {
    let list = |stored: Option<&Stored>, role, length| {
        let stored = stored.ok_or_else(|| missing(role))?;
        stored.expect_shape(&[length]).and_then(|()| stored.values([1, length]))
    };
    let state = module.data(state.ok_or_else(|| missing("quant_state"))?)?;
    let state: State = json::read(state).map_err(|error| misfit(format!("its quant_state cannot be read: {error}")))?;
    let size = matrix(&state.shape);
    let count = size[0].saturating_mul(size[1]);
    if count.div_ceil(2) != module.codes.bytes {
        return Err(misfit(format!(
            "quant_state gives the shape {:?}, but it has {} bytes of codes",
            state.shape, module.codes.bytes
        )));
    }
    let length = u64::from(state.blocksize.get());
    let blocks = count.div_ceil(length);
    let mut scale = list(absmax, "absmax", blocks)?;
    match state.nested_blocksize.map(|length| u64::from(length.get())).zip(state.nested_offset) {
        Some((length, offset)) if scale.layout.bits == 8 => {
            scale.levels = Codebook::Stored(list(nested_map, "nested_quant_map", 256)?.into());
            let outer =
                Scaling::new(Groups::in_rows(length), list(nested_absmax, "nested_absmax", blocks.div_ceil(length))?);
            scale = scale.scaled(Scaling { bias: Some(Bias::Constant(offset)), ..outer });
        }
        None if scale.layout.bits > 8 => {}
        _ => return Err(misfit("quant_state and the dtype of absmax disagree on whether the scales are nested")),
    }
    let layout = Layout { high_nibble_first: true, ..Layout::in_rows(4, size[1] * 4) };
    let codes = Recipe::new(size, module.codes.part, layout, Codebook::Stored(list(map, "quant_map", 16)?.into()));
    Ok(Decodable { recipe: codes.scaled(Scaling::new(Groups::Flat(length), scale)), shape: state.shape })
}

fn int8(module: &Module) -> Option<Recognised> {
    if !module.codes.is(DType::I8) || module.role != "weight" {
        return None;
    }
    module.has("SCB").or(module.has(ORDER))?;
    module.is("INT8 (bitsandbytes)", decode_int8(module))
}

fn decode_int8(module: &Module) -> Reading<Decodable> {
    let order = module.take(ORDER);
    let [maxima] = module.need(["SCB"])?;
    if let Some(order) = order
        && module.data(order)? != [0]
    {
        return Err(unknown(format!("its {ORDER} says that the codes are in a GPU's tiled order")));
    }
    let [rows, columns] = module.codes.shape[..] else {
        return Err(unknown("it has an SCB, but is no matrix"));
    };
    maxima.expect_shape(&[rows])?;
    let levels = Codebook::Listed((0..=u8::MAX).map(|code| f32::from(code as i8) / 127.0).collect());
    let scaling = Scaling::new(Groups::in_rows(columns), maxima.values([rows, 1])?);
    Ok(Decodable {
        shape: vec![rows, columns],
        recipe: module.codes.codes(&[rows, columns], 8, levels).scaled(scaling),
    })
}
