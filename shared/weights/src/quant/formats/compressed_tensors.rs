//! The config of compressed-tensors. Once its `format` is a known one, the tensors tell the rest.

use serde_json::Value;

use super::Format;
use crate::quant::config::Config;
use crate::quant::module::{Module, Recognised};
use crate::quant::patterns::{ModuleList, Syntax};
use crate::quant::rules::Rules;

pub const FORMAT: Format = Format {
    codes: &["weight", "weight_packed"],
    activation_scales: &["input_global_scale"],
    owns_config: |config| config.has_method(&["compressed-tensors", "compressed_tensors", "sparseml"]),
    by_config,
    rules,
    ..Format::NONE
};

/// Each `format` that stores codes in a known way.
const PACKED: [&str; 8] = [
    "int-quantized",
    "float-quantized",
    "naive-quantized",
    "pack-quantized",
    "nvfp4-pack-quantized",
    "mxfp4-pack-quantized",
    "mxfp8-quantized",
    "mixed-precision",
];

/// A group's own format goes before the general one.
fn format_of<'a>(config: &'a Config, group: &'a Value) -> Option<&'a str> {
    group["format"].as_str().or(config["format"].as_str())
}

fn by_config(module: &Module) -> Option<Recognised> {
    let (config, schemes) = (module.config(), module.schemes());
    let of_groups = schemes.0.iter().filter_map(|group| format_of(config, group));
    let mut formats = of_groups.chain(config["format"].as_str().filter(|_| schemes.0.is_empty()));
    module.has_unknown("format", formats.find(|&format| format != "dense" && !PACKED.contains(&format))?)
}

/// That is the library's default.
fn is_symmetric(group: &Value) -> bool {
    group["weights"].is_object() && group["weights"]["symmetric"] != false
}

/// The other activation order, `weight` or `static`, changes only how the codes were chosen.
fn reorders_groups(group: &Value) -> Option<bool> {
    let order = group["weights"].get("actorder")?;
    let name = order.as_str().map(str::to_ascii_lowercase);
    Some(*order == true || matches!(name.as_deref(), Some("group" | "dynamic")))
}

fn rules(config: &Config) -> Option<Rules<'_>> {
    // At any other status, weights are saved as they were, with their scales beside them.
    if config.text("quantization_status").is_some_and(|status| status != "compressed") {
        return None;
    }
    // A group may quantize only activations, or the cache.
    let packs =
        |group: &Value| group["weights"].is_object() && format_of(config, group).is_some_and(|it| PACKED.contains(&it));
    let (packing, others): (Vec<_>, Vec<_>) = config.groups().0.into_iter().partition(|(group, _)| packs(group));
    let scheme = format_of(config, packing.first()?.0)?;

    // A group that names a module goes before one that names its class.
    let expects_codes = move |module: &str| {
        let names_it = |(_, targets): &(&Value, ModuleList)| targets.find(module).is_some();
        let has_class = packing.iter().any(|(_, targets)| targets.has_name("Linear"));
        packing.iter().any(names_it) || has_class && !others.iter().any(names_it)
    };
    let [for_inputs, for_zero_points, for_order] = [(); 3].map(|()| config.groups());
    let is_calibrated = |group: &Value| {
        let inputs = &group["input_activations"];
        inputs["dynamic"] == false || inputs["dynamic"] == "local"
    };
    let formats = ["INT", "FP8", "NVFP4 (compressed-tensors)", "MXFP4 (compressed-tensors)"];
    Some(Rules {
        may_skip_experts: true,
        expects_codes: Box::new(expects_codes),
        expects_input_scale: Box::new(move |module| for_inputs.of(module).all(is_calibrated)),
        is_symmetric: Box::new(move |module| for_zero_points.of(module).all(is_symmetric)),
        reorders_groups: Box::new(move |module| {
            let schemes = for_order.of(module);
            [true, false].into_iter().find(|&answer| schemes.all(|group| reorders_groups(group) == Some(answer)))
        }),
        ..Rules::new(scheme, &formats).all_but(config, &["ignore"], Syntax::NamesOrRegex)
    })
}
