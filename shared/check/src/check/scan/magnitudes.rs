//! Weights that are too large or too small: for any trained model, or beside their siblings.

use indexmap::IndexMap;

use super::{Sample, roles};
use crate::human;
use crate::name::{Kind, family};
use crate::values::Stats;
use crate::verdict::{Code, Finding};

/// No trained projection has a greater root mean square. Those of T5, which are unusually large, stay under 3.
const LARGEST_PROJECTION: f64 = 20.0;

/// The same for embeddings, convolutions and small matrices. T5's embedding has about 25.
const LARGEST_OTHER: f64 = 1000.0;

/// Weight decay can shrink an unused matrix to nothing, but not most of a model's to below this.
const SMALLEST_TYPICAL: f64 = 1e-5;

/// The largest codes of FP8, INT8 and NVFP4 with its block scales. Quantizers scale each tensor to reach them.
const LARGEST_CODES: [f64; 5] = [127.0, 240.0, 448.0, 2688.0, 57344.0];

/// A matrix with a shorter side than this says little by its statistics.
const SHORTEST_SIDE: u64 = 16;

/// A matrix is far from its siblings if its typical size is this many times theirs, or that much less.
const FAR: f64 = 10.0;
const FAR_FOR_VECTORS: f64 = 1000.0;
const FEWEST_SIBLINGS: usize = 4;

pub(super) fn root_mean_square(stats: &Stats) -> Option<f64> {
    let [_, _, mean, std] = stats.summary()?;
    Some(mean.hypot(std)).filter(|&size| size > 0.0)
}

/// The findings about one model's weights, each with the position of the weight.
pub(super) fn faults(model: &[Sample]) -> Vec<(usize, Finding)> {
    let sized: Vec<(&Sample, f64)> =
        model.iter().filter_map(|sample| Some((sample, root_mean_square(&sample.measured.values)?))).collect();
    let learned: Vec<(&Sample, f64)> =
        sized.iter().copied().filter(|(sample, _)| roles::is_learned_matrix(&sample.tensor)).collect();

    let mut findings: Vec<_> = learned.iter().filter_map(|&(sample, size)| too_large(sample, size)).collect();
    findings.extend(too_small(&learned));
    // Among weights that no training gives, which ones stand out says nothing more.
    if findings.is_empty() { outliers(sized) } else { findings }
}

fn is_projection(sample: &Sample) -> bool {
    let is_large =
        matches!(sample.tensor.shape[..], [rows, columns] | [_, rows, columns] if rows.min(columns) >= SHORTEST_SIDE);
    // A matrix that is not called a weight may hold activations, which are often far larger.
    let role = sample.tensor.role;
    is_large && !role.module.is_table() && (role.kind == Kind::Weight || role.module.is_essential())
}

fn too_large(sample: &Sample, size: f64) -> Option<(usize, Finding)> {
    let Stats { min, max, .. } = sample.measured.values;
    let holds_codes = is_projection(sample) && size > 1.0 && LARGEST_CODES.contains(&max.max(-min));
    let limit = if is_projection(sample) { LARGEST_PROJECTION } else { LARGEST_OTHER };
    let cause = match sample.tensor.is_quantized() {
        _ if holds_codes => "these are the codes of a quantized weight whose scale was dropped",
        true => "its scale was probably stored inverted, or dropped",
        false => "it was probably dequantized with an inverted scale or none, or its bytes are of another dtype",
    };
    let message = format!(
        "its root mean square is {} and it reaches {}, while trained weights stay far under {}; {cause}, so export it again",
        human::real(size),
        human::real(max.max(-min)),
        human::real(limit),
    );
    (holds_codes || size > limit).then(|| (sample.tensor.id.index, Finding::error(Code::ImplausibleValues, message)))
}

fn too_small(learned: &[(&Sample, f64)]) -> Vec<(usize, Finding)> {
    let projections = learned.iter().filter(|(sample, _)| is_projection(sample));
    let tiny: Vec<_> = projections.clone().filter(|(_, size)| *size < SMALLEST_TYPICAL).collect();
    if tiny.len() * 2 <= projections.count() {
        return Vec::new();
    }
    let finding = |&(sample, size): &(&Sample, f64)| {
        let message = format!(
            "its root mean square is {}, while trained weights are mostly far over {}; its scale was probably \
             inverted or applied twice, so export it again",
            human::real(size),
            human::real(SMALLEST_TYPICAL),
        );
        (sample.tensor.id.index, Finding::error(Code::ImplausibleValues, message))
    };
    tiny.into_iter().map(finding).collect()
}

fn outliers(sized: Vec<(&Sample, f64)>) -> Vec<(usize, Finding)> {
    let mut outliers = Vec::new();
    // In a `Sequential`, a norm and a convolution differ only in their number.
    let mut siblings: IndexMap<(String, usize), Vec<(&Sample, f64)>> = IndexMap::new();
    for (sample, size) in sized {
        siblings
            .entry((family::family(sample.tensor.name()), sample.tensor.shape.len()))
            .or_default()
            .push((sample, size));
    }
    for ((family, _), mut members) in siblings {
        if members.len() < FEWEST_SIBLINGS {
            continue;
        }
        members.sort_by(|(_, a), (_, b)| a.total_cmp(b));
        let (_, median) = members[members.len() / 2];
        for (sample, size) in members {
            let (ratio, far) = (size / median, if sample.tensor.shape.len() < 2 { FAR_FOR_VECTORS } else { FAR });
            if ratio > far || ratio < 1.0 / far {
                let (size, ratio) = (human::real(size), human::real(ratio));
                let message = format!("its root mean square, {size}, is {ratio} times the median of {family}");
                outliers.push((sample.tensor.id.index, Finding::warning(Code::Outlier, message)));
            }
        }
    }
    outliers
}
