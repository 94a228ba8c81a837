//! What the statistics of a weight say about its health.

use super::Measured;
use crate::dtype::DType;
use crate::quant::{self, Weight};
use crate::values::Stats;
use crate::verdict::{Code, Finding, Severity};
use crate::{family, human};

/// A matrix is far from its siblings if its typical size is this many times theirs, or that much
/// less. Norms and biases vary more in healthy models.
const FAR: f64 = 10.0;
const FAR_FOR_VECTORS: f64 = 1000.0;
const FEWEST_SIBLINGS: usize = 4;

/// The last segment of a name, such as `bias`.
fn role(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or_default()
}

/// Whether `name` is that of an attention mask, in which infinities are usual.
pub fn is_mask(name: &str) -> bool {
    let says_mask = role(name).contains("mask") && !role(name).contains("token");
    says_mask || [".attn.bias", ".attention.bias", "attn_bias"].iter().any(|ending| name.ends_with(ending))
}

/// The findings about one weight, which do not name it yet.
pub(super) fn faults(weight: &Weight, measured: &Measured) -> Vec<Finding> {
    let mut findings = Vec::from_iter(non_finite(weight, measured));
    if findings.is_empty() && quant::is_activation_scale(role(&weight.name)) {
        findings.extend(failed_calibration("it", &measured.values));
    }
    for ((role, _), stats) in weight.activation_scales.iter().zip(&measured.activation_scales) {
        findings.extend(failed_calibration(&format!("its {role}"), stats));
    }
    findings.extend(all_zero(weight, measured));
    findings.extend(zero_scales(weight, &measured.scales));
    findings.extend(assumed_dtype(weight));
    findings
}

fn non_finite(weight: &Weight, Measured { values, scales, .. }: &Measured) -> Option<Finding> {
    let among_values = values.first_bad.map(|position| {
        let first = human::shape(&quant::index_of(&weight.shape, position));
        format!("{} among its {}, the first at {first}", count_bad(values), human::count(values.count(), "value"))
    });
    if let Some(position) = scales.first_bad {
        let effect = among_values.map(|effect| format!("; that gives {effect}")).unwrap_or_default();
        let (bad, first) = (count_bad(scales), human::shape(&position));
        let message = format!("{bad} among its scales, the first at {first}{effect}; export it again");
        return Some(Finding::error(Code::NonFinite, message));
    }
    let message = among_values?;
    Some(match is_mask(&weight.name) && values.nan == 0 {
        true => Finding::note(Code::NonFinite, format!("{message}, as is usual in a mask")),
        false => Finding::error(Code::NonFinite, message),
    })
}

/// `3 NaN and 1 infinite`.
fn count_bad(stats: &Stats) -> String {
    let present = [(stats.nan, "NaN"), (stats.inf, "infinite")].into_iter().filter(|(count, _)| *count > 0);
    let parts: Vec<String> = present.map(|(count, kind)| format!("{} {kind}", human::number(count))).collect();
    parts.join(" and ")
}

/// `what` is an activation scale, which must be positive and finite.
fn failed_calibration(what: &str, stats: &Stats) -> Option<Finding> {
    let (code, fault) = if stats.first_bad.is_some() {
        (Code::NonFinite, "not finite".to_owned())
    } else if stats.finite > 0 && stats.min <= 0.0 {
        (Code::ActivationScale, human::real(stats.min))
    } else {
        return None;
    };
    let message =
        format!("{what} is {fault}, so calibration failed for this module; calibrate again with data that reaches it");
    Some(Finding::error(code, message))
}

fn all_zero(weight: &Weight, Measured { values, scales, .. }: &Measured) -> Option<Finding> {
    // Zero scales have a finding of their own, which names the cause.
    let is_all_zero = values.count() > 1 && values.zeros == values.count() && scales.zeros == 0;
    // Biases, shifted norms and a fresh adapter's second factor start as zeros.
    let may_be_zero = weight.shape.len() < 2 || role(&weight.name).contains("bias") || weight.name.contains("lora_");
    let severity = if may_be_zero { Severity::Note } else { Severity::Warning };
    is_all_zero.then(|| {
        Finding::new(Code::AllZero, severity, "all its values are zero; it may never have been loaded or written")
    })
}

fn zero_scales(weight: &Weight, scales: &Stats) -> Option<Finding> {
    // GGUF's blocks, which are stored in one tensor, round small scales to zero as a rule.
    let severity = if weight.stored.is_empty() { Severity::Note } else { Severity::Warning };
    (scales.zeros > 0).then(|| {
        let (zeros, all) = (human::number(scales.zeros), human::count(scales.count(), "scale"));
        Finding::new(Code::ZeroScale, severity, format!("{zeros} of its {all} are zero, which erases their blocks"))
    })
}

/// NumPy has no bfloat16, so scripts save its bits as 16-bit integers, among which no NaN shows.
fn assumed_dtype(weight: &Weight) -> Option<Finding> {
    let is_16_bit_integer = matches!(DType::named(&weight.format), DType::U16 | DType::I16);
    if !is_16_bit_integer || !weight.file.ends_with(".npy") {
        return None;
    }
    // Token ids are saved so too, so only a name that suggests bits is worth a warning.
    let name = weight.file.to_ascii_lowercase();
    let suggests_bits = ["u16", "bf16", "bfloat"].iter().any(|sign| name.contains(sign));
    let message = "it was read as 16-bit integers. If it holds the bits of bfloat16, its NaN and infinities were not \
                   looked for; scan the cache's manifest, or the folder that holds both";
    Some(Finding::new(Code::AssumedDtype, if suggests_bits { Severity::Warning } else { Severity::Note }, message))
}

/// The weights that are far from their siblings, by their position in `weights`.
pub(super) fn outliers(weights: &[Weight], measured: &[Result<Measured, String>]) -> Vec<(usize, Finding)> {
    let root_mean_square = |position: usize| {
        let [_, _, mean, std] = measured[position].as_ref().ok()?.values.summary()?;
        Some(mean.hypot(std)).filter(|&size| size > 0.0)
    };
    let sized = weights
        .iter()
        .enumerate()
        .filter_map(|(position, weight)| Some((position, weight, root_mean_square(position)?)));
    let mut outliers = Vec::new();
    for (family, mut members) in family::by_family(sized, |(_, weight, _)| &weight.name) {
        if members.len() < FEWEST_SIBLINGS {
            continue;
        }
        members.sort_by(|(_, _, a), (_, _, b)| a.total_cmp(b));
        let (_, _, median) = members[members.len() / 2];
        for (position, weight, size) in members {
            let (ratio, far) = (size / median, if weight.shape.len() < 2 { FAR_FOR_VECTORS } else { FAR });
            if ratio > far || ratio < 1.0 / far {
                let (size, ratio) = (human::real(size), human::real(ratio));
                let message = format!("its root mean square, {size}, is {ratio} times the median of {family}");
                outliers.push((position, Finding::warning(Code::Outlier, message)));
            }
        }
    }
    outliers
}
