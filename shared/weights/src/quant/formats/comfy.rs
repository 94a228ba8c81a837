//! ComfyUI's formats. They have no config file: each module has a marker, in the header or as a tensor.

use serde_json::Value;

use super::{Format, nvfp4, scaled_bytes};
use crate::dtype::DType;
use crate::json;
use crate::quant::module::{Module, Recognised};
use crate::quant::stored::{Decodable, Reading, missing, unknown};
use crate::quant::{Codebook, Groups, Scaling};

pub const FORMAT: Format = Format {
    scales: &[OLD_SCALE],
    activation_scales: &["scale_input"],
    markers: &[MARKER],
    flags: &[OLD_FLAG],
    by_marker,
    by_tensors: |module| scaled_bytes::scaled_by(module, OLD_SCALE),
    ..Format::NONE
};

const MARKER: &str = "comfy_quant";
const HEADER_KEY: &str = "_quantization_metadata";

/// Older files have one flag for each model in them, and another name for the scale.
const OLD_FLAG: &str = "scaled_fp8";
const OLD_SCALE: &str = "scale_weight";

/// The most inputs that are rotated together, so that a damaged marker cannot ask for any amount of memory.
const LONGEST_ROTATION: u64 = 1 << 16;

fn by_marker(module: &Module) -> Option<Recognised> {
    if module.role != "weight" || !module.codes.dtype.may_hold_codes() {
        return None;
    }
    let (header, tensor) = (module.metadata(HEADER_KEY), module.take(MARKER));
    // The header may name modules without the prefix that they have in a file of several models.
    let name = module.name();
    let mut names = [name].into_iter().chain(name.match_indices('.').map(|(dot, _)| &name[dot + 1..]));
    let of_header = |name| header?["layers"].get(name);
    match (of_header(name), tensor) {
        (Some(marker), _) => marked(module, marker),
        (None, Some(tensor)) => match module.data(tensor).ok().and_then(|data| json::read(data).ok()) {
            Some(marker) => marked(module, &marker),
            None => module.is_unknown(format!("its {MARKER} cannot be read")),
        },
        (None, None) if header.is_some() && module.has("weight_scale").is_some() => match names.find_map(of_header) {
            Some(marker) => marked(module, marker),
            None => module.is_unknown(format!("the file's {HEADER_KEY} does not list it")),
        },
        (None, None) => flagged(module),
    }
}

fn flagged(module: &Module) -> Option<Recognised> {
    let mut prefixes = module.context.flags.iter().filter_map(|flag| flag.strip_suffix(OLD_FLAG));
    if !module.codes.dtype.is_fp8() || !prefixes.any(|prefix| module.codes.name.starts_with(prefix)) {
        return None;
    }
    // Convolutions are only cast.
    let is_linear = module.codes.shape.len() == 2 && module.has("weight_scale").is_none();
    scaled_bytes::scaled_by(module, OLD_SCALE)
        .or_else(|| is_linear.then(|| module.is("FP8", Err(missing(OLD_SCALE))))?)
}

fn marked(module: &Module, marker: &Value) -> Option<Recognised> {
    let codes = module.codes;
    let (format, reading) = match marker["format"].as_str().unwrap_or("not stated") {
        "nvfp4" if nvfp4::has_nibbles(module) => ("NVFP4 (ComfyUI)", high_nibble_first(module)),
        "mxfp8" if codes.is(DType::F8E4M3) => ("MXFP8 (ComfyUI)", mxfp8(module)),
        "float8_e4m3fn" | "float8_e5m2" if codes.dtype.is_fp8() => ("FP8 (tensor)", by_tensor_or_row(module)),
        "int8_tensorwise" if codes.is(DType::I8) => ("INT8", by_tensor_or_row(module)),
        other => return module.has_unknown("format", &format!("{other}, in {}", codes.dtype_name())),
    };
    let setting = |key| marker.get(key).unwrap_or(&marker["params"][key]);
    if setting("convrot") != true {
        return module.is(format, reading);
    }
    let length = setting("convrot_groupsize").as_u64().unwrap_or(256);
    let is_power_of_four = length.is_power_of_two() && length.trailing_zeros().is_multiple_of(2);
    let is_known = format == "INT8" && is_power_of_four && length <= LONGEST_ROTATION;
    if !is_known || !matches!(codes.shape[..], [_, inputs] if inputs.is_multiple_of(length)) {
        return module.is_unknown(format!("it is {format}, rotated in runs of {length}"));
    }
    Some(Recognised { rotation: Some(length), ..module.is("INT8, rotated (ComfyUI)", reading)? })
}

fn high_nibble_first(module: &Module) -> Reading<Decodable> {
    let mut weight = nvfp4::decode_tiled(module)?;
    weight.recipe.layout.high_nibble_first = true;
    Ok(weight)
}

fn mxfp8(module: &Module) -> Reading<Decodable> {
    let ([scales], weight) = (module.need(["weight_scale"])?, scaled_bytes::bytes(module.codes)?);
    let scale = nvfp4::tiled_scales(scales, &weight.shape, 32, Codebook::E8M0)?;
    Ok(weight.scaled(Scaling::new(Groups::in_rows(32), scale)))
}

fn by_tensor_or_row(module: &Module) -> Reading<Decodable> {
    let ([scale], weight) = (module.need(["weight_scale"])?, scaled_bytes::bytes(module.codes)?);
    if scale.is(DType::U8) {
        return Err(unknown("its scale is stored as bytes"));
    }
    let [rows, columns] = weight.recipe.size;
    if scale.count() != 1 && (scale.count() != rows || scale.shape[0] != rows) {
        return Err(scale.wrong_shape(&format!("one scale, or one for each of {rows} rows")));
    }
    let (groups, scale) = scale.per_slice([rows, columns], rows)?;
    Ok(weight.scaled(Scaling::new(groups, scale)))
}
