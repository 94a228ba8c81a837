//! What the statistics of weights say about their health.

use crate::finding::{Code, Finding, Severity};
use crate::quant::{self, Values, Weight};
use crate::values::Stats;
use crate::{family, human};

/// A matrix is far from its siblings if its typical size is this many times theirs, or that much
/// less. Norms and biases vary more in healthy models.
const FAR: f64 = 10.0;
const FAR_FOR_VECTORS: f64 = 1000.0;
const FEWEST_SIBLINGS: usize = 4;

/// The findings about one weight, which do not name it yet.
pub fn faults(weight: &Weight, measured: &Result<Vec<Stats>, &str>) -> Vec<Finding> {
    let (values, scales, activations) = match (measured.as_deref(), &weight.values) {
        (Ok([values, scales, activations @ ..]), _) => (values, scales, activations),
        (_, Values::Broken(fault)) if fault.severity == Severity::Error => return vec![(**fault).clone()],
        (other, _) => return vec![Finding::not_checked(other.err().copied().unwrap_or_default())],
    };
    let role = weight.name.rsplit('.').next().unwrap_or_default();
    let mut findings = Vec::from_iter(non_finite(weight, values, scales));
    if quant::is_activation_scale(role) {
        findings.extend(calibration("it", values).filter(|_| findings.is_empty()));
    }
    findings.extend(
        weight
            .activation_scales
            .iter()
            .zip(activations)
            .filter_map(|((role, _), stats)| calibration(&format!("its {role}"), stats)),
    );
    // Biases, shifted norms and a fresh adapter's second factor start as zeros.
    let may_be_zero = weight.shape.len() < 2 || role.contains("bias") || weight.name.contains("lora_");
    if values.count() > 1 && values.zeros == values.count() && scales.zeros == 0 {
        let severity = if may_be_zero { Severity::Note } else { Severity::Warning };
        findings.push(Finding::new(
            Code::AllZero,
            severity,
            "all its values are zero; it may never have been loaded or written",
        ));
    }
    if scales.zeros > 0 {
        // GGUF's blocks, which are stored in one tensor, round small scales to zero as a rule.
        let severity = if weight.stored.is_empty() { Severity::Note } else { Severity::Warning };
        let message = format!(
            "{} of its {} are zero, which erases their blocks",
            human::number(scales.zeros),
            human::count(scales.count(), "scale")
        );
        findings.push(Finding::new(Code::ZeroScale, severity, message));
    }
    findings
}

fn non_finite(weight: &Weight, values: &Stats, scales: &Stats) -> Option<Finding> {
    let tally = |stats: &Stats| {
        let counts = [(stats.nan, "NaN"), (stats.inf, "infinite")].into_iter().filter(|(count, _)| *count > 0);
        counts.map(|(count, kind)| format!("{} {kind}", human::number(count))).collect::<Vec<_>>().join(" and ")
    };
    let of_values = values.first_bad.map(|position| {
        format!(
            "{} among its {}, the first at {}",
            tally(values),
            human::count(values.count(), "value"),
            human::shape(&quant::index_of(&weight.shape, position))
        )
    });
    let is_mask = weight.name.rsplit('.').next().is_some_and(|role| role.contains("mask") && !role.contains("token"))
        || [".attn.bias", ".attention.bias", "attn_bias"].iter().any(|end| weight.name.ends_with(end));
    Some(match (scales.first_bad, of_values) {
        (Some(position), of_values) => {
            let effect = of_values.map(|effect| format!("; that gives {effect}")).unwrap_or_default();
            let message = format!(
                "{} among its scales, the first at {}{effect}; export it again",
                tally(scales),
                human::shape(&position)
            );
            Finding::error(Code::NonFinite, message)
        }
        (None, Some(message)) if is_mask && values.nan == 0 => {
            Finding::note(Code::NonFinite, format!("{message}, as is usual in a mask"))
        }
        (None, message) => Finding::error(Code::NonFinite, message?),
    })
}

fn calibration(what: &str, stats: &Stats) -> Option<Finding> {
    let (code, fault) = match stats.min {
        _ if stats.first_bad.is_some() => (Code::NonFinite, "not finite".to_owned()),
        least if least <= 0.0 && stats.finite > 0 => (Code::ActivationScale, human::real(least)),
        _ => return None,
    };
    Some(Finding::error(
        code,
        format!("{what} is {fault}, so calibration failed for this module; calibrate again with data that reaches it"),
    ))
}

/// Weights that are far from their siblings, by their position in `weights`.
pub fn outliers(weights: &[Weight], measured: &[Result<Vec<Stats>, &str>]) -> Vec<(usize, Finding)> {
    let size = |n: usize| {
        measured[n].as_ref().ok()?[0].summary().map(|[_, _, mean, std]| mean.hypot(std)).filter(|&size| size > 0.0)
    };
    let sized = weights.iter().enumerate().filter_map(|(n, weight)| Some((n, weight, size(n)?)));
    let mut found = Vec::new();
    for (family, mut members) in family::by_family(sized, |(_, weight, _)| &weight.name) {
        members.sort_by(|a, b| a.2.total_cmp(&b.2));
        let median = members[members.len() / 2].2;
        for &(n, weight, size) in members.iter().filter(|_| members.len() >= FEWEST_SIBLINGS) {
            if (size / median).max(median / size) > if weight.shape.len() < 2 { FAR_FOR_VECTORS } else { FAR } {
                let (size, ratio) = (human::real(size), human::real(size / median));
                let message = format!("its root mean square, {size}, is {ratio} times the median of {family}");
                found.push((n, Finding::warning(Code::Outlier, message)));
            }
        }
    }
    found
}
