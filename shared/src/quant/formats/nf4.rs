//! bitsandbytes' four-bit formats: a flat list of codes into a stored table, scaled in blocks.

use serde::Deserialize;

use crate::quant::module::{Decodable, Module, Reading, Recognised, Stored, misfit, missing};
use crate::quant::{Bias, Groups, Layout, Levels, Recipe, Scaling, matrix};

/// With `nf4` or `fp4` after it, this names the tensor that holds [`State`] as JSON.
pub const STATE: &str = ".quant_state.bitsandbytes__";

#[derive(Deserialize)]
struct State {
    shape: Vec<u64>,
    blocksize: std::num::NonZeroU16,
    nested_blocksize: Option<std::num::NonZeroU16>,
    nested_offset: Option<f32>,
}

pub fn recognise(module: &Module) -> Option<Recognised> {
    let take = |ending: &str| module.take_named(&format!("{}{ending}", module.codes.name));
    let state = |kind, format| Some((take(&format!("{STATE}{kind}"))?, format));
    let (state, format) = state("nf4", "NF4").or_else(|| state("fp4", "FP4 (bitsandbytes)")).unzip();
    let parts = [".absmax", ".quant_map", ".nested_absmax", ".nested_quant_map"].map(take);
    (state.is_some() || parts[0].is_some())
        .then(|| module.is(format.unwrap_or("NF4"), || decode(module, state, parts)))?
}

fn decode(
    module: &Module,
    state: Option<&Stored>,
    [absmax, map, nested_absmax, nested_map]: [Option<&Stored>; 4],
) -> Reading<Decodable> {
    let list = |stored: Option<&Stored>, role, length| {
        let stored = stored.ok_or_else(|| missing(role))?;
        stored.expect_shape(&[length]).and_then(|()| stored.values([1, length]))
    };
    let state = module.data(state.ok_or_else(|| missing("quant_state"))?)?;
    let state: State =
        serde_json::from_slice(state).map_err(|error| misfit(format!("its quant_state cannot be read: {error}")))?;
    let size = matrix(&state.shape);
    let count = size[0].saturating_mul(size[1]);
    if count.div_ceil(2) != module.codes.bytes() {
        return Err(misfit(format!(
            "quant_state gives the shape {:?}, but it has {} bytes of codes",
            state.shape,
            module.codes.bytes()
        )));
    }
    let length = u64::from(state.blocksize.get());
    let blocks = count.div_ceil(length);
    let mut scale = list(absmax, "absmax", blocks)?;
    match state.nested_blocksize.map(|length| u64::from(length.get())).zip(state.nested_offset) {
        Some((length, offset)) if scale.layout.bits == 8 => {
            scale.levels = Levels::Stored(list(nested_map, "nested_quant_map", 256)?.into());
            let outer =
                Scaling::new(Groups::in_rows(length), list(nested_absmax, "nested_absmax", blocks.div_ceil(length))?);
            scale = scale.scaled(Scaling { bias: Some(Bias::Constant(offset)), ..outer });
        }
        None if scale.layout.bits > 8 => {}
        _ => return Err(misfit("quant_state and the dtype of absmax disagree on whether the scales are nested")),
    }
    let layout = Layout { high_nibble_first: true, ..Layout::in_rows(4, size[1] * 4) };
    let codes = Recipe::new(size, module.codes.part(), layout, Levels::Stored(list(map, "quant_map", 16)?.into()));
    Ok(Decodable { recipe: codes.scaled(Scaling::new(Groups::Flat(length), scale)), shape: state.shape })
}
