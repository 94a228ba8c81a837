//! torchao's tensors, flattened for safetensors: `M.X` is stored as `M._X_qdata` and `M._X_scale`.

use super::{Format, mxfp4, scaled_bytes};
use crate::quant::Scaling;
use crate::quant::module::{Module, Recognised};
use crate::quant::stored::{Decodable, Reading, Stored, missing, unknown};

/// It also quantizes while it loads, so its config proves nothing about the tensors.
pub const FORMAT: Format = Format {
    codes: &["_weight_qdata"],
    by_marker,
    owns_config: |config| config.has_method(&["torchao"]),
    ..Format::NONE
};

fn by_marker(module: &Module) -> Option<Recognised> {
    let parameter = module.role.strip_prefix('_')?.strip_suffix("_qdata")?;
    let name = [module.stem(), parameter].concat();
    let take = |part| module.take_named(&module.codes.name[..module.codes.name.len() - "qdata".len()], part);
    let scale = take("scale");

    // Its other types have the same names, so without the header's word only FP8 with float scales is certain.
    let looks_like_fp8 = module.codes.dtype.is_fp8() && !scale.is_some_and(mxfp4::is_power);
    let class = module.metadata(&name).and_then(|entry| entry["_type"].as_str());
    let reading = match class {
        None | Some("Float8Tensor") if looks_like_fp8 => decode(module.codes, scale),
        Some(other) => Err(unknown(format!("it is torchao's {:?}", crate::human::clip(other, 60)))),
        None => Err(unknown("its header does not say which of torchao's types it is")),
    };
    Some(Recognised::new("FP8 (torchao)", name, reading))
}

fn decode(codes: &Stored, scale: Option<&Stored>) -> Reading<Decodable> {
    let (groups, scale) = scale.ok_or_else(|| missing("scale"))?.stretched(&codes.shape)?;
    Ok(scaled_bytes::bytes(codes)?.scaled(Scaling::new(groups, scale)))
}
