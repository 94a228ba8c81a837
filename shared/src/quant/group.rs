//! Groups the stored tensors of one model into weights, module by module.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;

use super::module::{Context, Decodable, Module, Recognised, Refusal, Stored, missing};
use super::{Axis, Levels, Recipe, UNKNOWN, Values, Weight, formats, matrix};
use crate::dtype::DType;
use crate::finding::{Code, Finding};
use crate::source::Source;

pub const ACTIVATION_SCALES: [&str; 5] =
    ["input_scale", "input_global_scale", "output_scale", "activation_scale", "scale_input"];

/// Neighbours that show a narrow tensor to be packed, whatever its format.
const SIGNS_OF_PACKING: [&str; 11] = [
    "weight_scale",
    "weight_scale_inv",
    "weight_scale_2",
    "scale",
    "scales",
    "qzeros",
    "zero",
    "SCB",
    "Scales",
    "w_scales",
    "codebooks",
];

/// Tensors grouped between two pauses for the page.
const BETWEEN_PAUSES: usize = 8192;

/// Whether a tensor could be the codes of a quantized weight.
pub fn may_hold_codes(stored: &Stored) -> bool {
    let is_matrix = stored.shape.len() > 1 && !stored.shape.contains(&0);
    let is_narrow_matrix = stored.dtype.may_hold_codes() && is_matrix && !stored.role().contains("scale");
    // bitsandbytes may store its bytes under any dtype, as one column.
    let is_one_column = matches!(stored.shape[..], [(2..), 1]) && stored.role() == "weight";
    is_narrow_matrix || is_one_column || formats::gguf::may_have_global_scale(stored)
}

/// What is taken for granted about a model.
#[derive(Clone, Copy)]
pub struct Assumptions {
    /// No shard is unread, so a scale that is not seen is missing.
    pub is_complete: bool,
    /// The manifest says that its `U16` arrays hold bfloat16.
    pub u16_is_bf16: bool,
}

pub async fn group(source: &dyn Source, context: &Context<'_>, assumptions: Assumptions) -> Vec<Weight> {
    let count = context.stored.len();
    let (mut weights, mut taken) = (Vec::with_capacity(count), vec![false; count]);
    let mut scaled_dtypes = HashSet::new();
    // Formats go first, so that what they make of a dtype is known to the second round.
    for is_first_round in [true, false] {
        for (n, codes) in context.stored.iter().enumerate() {
            if n % BETWEEN_PAUSES == BETWEEN_PAUSES - 1 {
                source.yield_now().await;
            }
            if taken[n] || !may_hold_codes(codes) {
                continue;
            }
            let module = Module { context, codes, claimed: RefCell::new(vec![n]), used_config: Cell::new(false) };
            let recognised = match is_first_round {
                true => formats::ALL.iter().find_map(|recognise| recognise(&module)),
                false => unrecognised(&module, scaled_dtypes.contains(&codes.dtype)),
            };
            if let Some(recognised) = recognised {
                scaled_dtypes.insert(&codes.dtype);
                weights.extend(quantized(&module, recognised, assumptions));
                module.claimed.into_inner().into_iter().for_each(|claimed| taken[claimed] = true);
            }
        }
    }
    for (n, stored) in context.stored.iter().enumerate().filter(|(n, _)| !taken[*n]) {
        if n % BETWEEN_PAUSES == BETWEEN_PAUSES - 1 {
            source.yield_now().await;
        }
        weights.push(plain(stored, assumptions));
    }
    weights
}

/// Codes that no format knows are packed in an unknown way, or have lost their scales.
fn unrecognised(module: &Module, others_are_scaled: bool) -> Option<Recognised> {
    let codes = module.codes;
    let is_packed = matches!(codes.role(), "weight_packed" | "qweight" | "W_q" | "trellis");
    if !codes.dtype.may_hold_codes() {
        return None;
    }
    let signs = SIGNS_OF_PACKING.iter().filter(|role| module.take(role).is_some()).count();
    let is_known_method = |method: &str| matches!(method, "fp8" | "compressed-tensors" | "modelopt" | "mxfp4");
    let config = module.config();
    let wants_scale = others_are_scaled
        || config.is_quantized() && config.text("quant_method").is_none_or(|method| is_known_method(&method));
    let refusal = if signs == 0 && (codes.role() == "weight_packed" || codes.role() == "weight" && wants_scale) {
        missing("scales")
    } else if signs > 0 || is_packed || codes.role() == "weight" && config.is_quantized() {
        Refusal::Unknown("no known format stores these tensors".to_owned())
    } else {
        return None;
    };
    module.is("quantized", || Err(refusal))
}

fn quantized(
    module: &Module,
    Recognised { format, name, reading }: Recognised,
    assumptions: Assumptions,
) -> Vec<Weight> {
    let scale = |role: &str| {
        let stored = module.take(role)?;
        Some((role.to_owned(), stored.values(matrix(&stored.shape)).ok()?))
    };
    let activation_scales = ACTIVATION_SCALES.into_iter().filter_map(scale).collect();
    let parts: Vec<&Stored> = module.claimed.borrow().iter().map(|&n| &module.context.stored[n]).collect();
    let is_guess = module.used_config.get() && module.context.config.is_unreadable;
    let reading =
        if is_guess { Err(Refusal::Unknown("it depends on a config that cannot be read".to_owned())) } else { reading };
    let (shape, parameters, mut values) = match reading {
        Ok(Decodable { shape, recipe }) => (shape, Some(recipe.size[0] * recipe.size[1]), Values::Decodable(recipe)),
        Err(Refusal::Unknown(why)) => {
            let opaque = |stored: &Stored| Values::Opaque(stored.part(), format!("its packing is unknown: {why}"));
            return parts
                .into_iter()
                .map(|stored| Weight { format: UNKNOWN.into(), parameters: None, ..single(stored, opaque(stored)) })
                .collect();
        }
        Err(Refusal::Broken(finding)) if finding.code == Code::ScaleMissing && !assumptions.is_complete => {
            let elsewhere =
                Finding::note(Code::NotChecked, "its scales are not here, and may be in a shard that was not read");
            (module.codes.shape.clone(), None, Values::Broken(elsewhere.into()))
        }
        Err(Refusal::Broken(finding)) => (module.codes.shape.clone(), None, Values::Broken(finding.into())),
    };
    if let Some(damaged) = parts.iter().find_map(|stored| damage(stored)) {
        values = damaged;
    }
    vec![Weight {
        name,
        format: format.into(),
        shape,
        parameters,
        bytes: parts.iter().map(|stored| stored.bytes()).fold(0, u64::saturating_add),
        file: module.codes.file.clone(),
        stored: parts.iter().map(|stored| stored.name.clone()).collect(),
        activation_scales,
        values,
    }]
}

/// The file's own findings tell of the damage, so here it is only a reason.
fn damage(stored: &Stored) -> Option<Values> {
    Some(Values::Broken(Finding::note(Code::UnusableInput, stored.damage?).into()))
}

fn single(stored: &Stored, values: Values) -> Weight {
    Weight {
        name: stored.name.clone(),
        format: stored.tensor.dtype.clone(),
        shape: stored.shape.clone(),
        parameters: stored.elements(),
        bytes: stored.bytes(),
        file: stored.file.clone(),
        stored: Vec::new(),
        activation_scales: Vec::new(),
        values: damage(stored).unwrap_or(values),
    }
}

pub fn plain(stored: &Stored, assumptions: Assumptions) -> Weight {
    let opaque = |why: String| Values::Opaque(stored.part(), why);
    let holds_bf16 = assumptions.u16_is_bf16 && stored.is(DType::U16);
    let size = matrix(&stored.shape);
    let recipe = match stored.damage {
        Some(_) => None,
        None => stored.values(size).ok().or_else(|| formats::gguf::recipe(stored)),
    };
    let values = match recipe {
        None => opaque(format!("the dtype {} is not decoded", stored.tensor.dtype)),
        Some(_) if stored.header.is_big_endian => opaque("big-endian data is not decoded".to_owned()),
        Some(_) if stored.header.is_column_major && stored.shape.len() > 2 => {
            opaque("Fortran order is decoded only for matrices".to_owned())
        }
        Some(mut recipe) => {
            if stored.header.is_column_major {
                let bits = u64::from(recipe.layout.bits);
                (recipe.layout.rows, recipe.layout.columns) = (Axis::every(bits), Axis::every(size[0] * bits));
            }
            Values::Decodable(if holds_bf16 { Recipe { levels: Levels::BF16, ..recipe } } else { recipe })
        }
    };
    let weight = single(stored, values);
    if holds_bf16 { Weight { format: "BF16".into(), ..weight } } else { weight }
}
