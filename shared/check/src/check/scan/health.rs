//! What the statistics of one weight say about its health.

use super::{Measured, optimizer, zeros};
use crate::human;
use crate::name::{Kind, path};
use crate::quant::{self, Weight};
use crate::values::Stats;
use crate::verdict::{Code, Finding, Severity};

/// The findings about one weight, which do not name it yet.
pub(super) fn faults(weight: &Weight, measured: &Measured) -> Vec<Finding> {
    let mut findings = Vec::from_iter(non_finite(weight, measured));
    if findings.is_empty() && quant::is_activation_scale(path::last_segment(&weight.name)) {
        findings.extend(failed_calibration("it", &measured.values));
    }
    for ((role, _), stats) in weight.activation_scales.iter().zip(&measured.activation_scales) {
        findings.extend(failed_calibration(&format!("its {role}"), stats));
    }
    findings.extend(optimizer::negative_moment(weight, &measured.values));
    findings.extend(zeros::fault(weight, measured));
    findings.extend(zero_scales(weight, measured.bad_scales().zeros));
    findings
}

fn non_finite(weight: &Weight, measured: &Measured) -> Option<Finding> {
    let (values, scales) = (&measured.values, &measured.bad_scales());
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
    Some(match weight.role.kind == Kind::Mask && values.nan == 0 {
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

fn zero_scales(weight: &Weight, zeros: u64) -> Option<Finding> {
    let scales = &weight.recipe()?.scaling.as_ref()?.scale;
    // GGUF's blocks, which are stored in one tensor, round small scales to zero as a rule.
    let severity = if weight.stored.is_empty() { Severity::Note } else { Severity::Warning };
    (zeros > 0).then(|| {
        let (zeros, all) = (human::number(zeros), human::count(scales.whole().elements(), "scale"));
        Finding::new(Code::ZeroScale, severity, format!("{zeros} of its {all} are zero, which erases their blocks"))
    })
}
