//! The wrong weights of a conversion: their causes, and the findings that name them.

use indexmap::IndexMap;

use crate::check::causes::intent::{self, Declared, Deviation, Intent};
use crate::check::causes::{self, Diagnosis, Matches, Tolerance};
use crate::check::compare::Row;
use crate::check::proof::{Flaw, Ruling, how_far};
use crate::human;
use crate::ids::Side;
use crate::name::family;
use crate::report::{Cause, Proof, WrongWeight};
use crate::source::Source;
use crate::values::{Comparison, ErrorBound};
use crate::verdict::{self, Code, Finding};

const AS_FAR_AS_A_FINE_TUNE: ErrorBound = ErrorBound(0.25);

/// A channel with a factor has at least so many misses.
const FEWEST_OF_A_CHANNEL: u64 = 8;

/// Most of the quantized weights have the codes of other values.
pub struct OtherSource {
    missing_all_over: usize,
    quantized: usize,
    /// That of the median weight, relative to its size.
    pub distance: Option<f64>,
}

impl OtherSource {
    pub fn find(rows: &[Row], rulings: &[Option<Ruling>], wrong: &[(usize, Diagnosis)]) -> Option<Self> {
        // A weight that is only close would be so to any near source, and has no say.
        let is_telling = |(row, ruling): &(&Row, &Option<Ruling>)| {
            row.found().and_then(Comparison::against_levels).is_some()
                && **ruling != Some(Ruling::Right(Proof::Close, None))
        };
        let quantized = rows.iter().zip(rulings).filter(is_telling).count();
        let mut distances = Vec::new();
        for (position, diagnosis) in wrong {
            if let Some(Ruling::Wrong(Flaw::OtherSource { distance })) = rulings[*position]
                && diagnosis.cause == Cause::OtherSource
            {
                distances.push(distance);
            }
        }
        let missing_all_over = distances.len();
        let mut known: Vec<f64> = distances.into_iter().flatten().collect();
        known.sort_by(f64::total_cmp);
        let distance = known.get(known.len() / 2).copied();
        let is_alone = missing_all_over == 1 && rows.len() > 1;
        (missing_all_over * 2 > quantized && !is_alone).then_some(Self { missing_all_over, quantized, distance })
    }

    /// Gives this cause to the other `wrong` weights that are merely near their source. Samples make much of a norm's
    /// small changes.
    pub fn adopt(&self, rows: &mut [Row], wrong: &mut [(usize, Diagnosis)]) {
        for (position, diagnosis) in wrong {
            let row = &mut rows[*position];
            let is_vague =
                matches!(diagnosis.cause, Cause::Noisy | Cause::ChannelsScaled | Cause::Offset | Cause::Scaled);
            if is_vague && row.compared.metrics.and_then(|it| it.relative_l2).is_some_and(|error| error < 0.5) {
                *diagnosis = Diagnosis::new(Cause::OtherSource, "it holds other values than its source");
                row.compared.remark = Some(diagnosis.words.clone());
            }
        }
    }

    fn finding(&self) -> Finding {
        let message = format!(
            "in {} of {}, the codes are those of other values all over, so this was made from another checkpoint{}. A merge \
             may have been skipped, or the base model or another step quantized",
            human::number(self.missing_all_over as u64),
            human::count(self.quantized, "quantized weight"),
            how_far(self.distance)
        );
        Finding::error(Code::OtherSource, message)
    }
}

/// Diagnoses the rows that are faults. Those whose change may be meant are left not checked, unless the rules for
/// smoothing have judged them already.
pub async fn find<'a>(
    source: &dyn Source,
    rows: &mut [Row<'a>],
    matches: &Matches<'_, 'a>,
    rulings: &[Option<Ruling>],
    declared: Declared,
    is_smoothed: impl Fn(usize) -> bool,
) -> Vec<(usize, Diagnosis)> {
    let flaw = |position: usize| if let Some(Ruling::Wrong(flaw)) = &rulings[position] { Some(flaw) } else { None };
    let is_near =
        |row: &Row| row.found().zip(matches.behind(row)).is_some_and(|(it, both)| Tolerance::of(both).admits(it));
    let is_alike = |row: &Row| row.found().is_some_and(|found| AS_FAR_AS_A_FINE_TUNE.admits(found));
    // Far from its source, a weight may be transposed, scaled or swapped. Only samples can tell.
    let evident = |position: usize| match flaw(position)? {
        Flaw::OtherSource { .. }
            if !is_near(&rows[position]) && !is_alike(&rows[position]) && !is_smoothed(position) =>
        {
            None
        }
        flaw => from_flaw(flaw),
    };
    let mut diagnoses = causes::diagnose(source, rows, matches, evident).await;
    for (position, diagnosis) in &mut diagnoses {
        if let (Cause::Noisy | Cause::Damaged, Some(of_flaw)) = (diagnosis.cause, flaw(*position).and_then(from_flaw)) {
            *diagnosis = of_flaw;
        }
    }

    let deviations: Vec<Deviation> = diagnoses.iter().map(|(row, it)| rows[*row].deviation(it.cause)).collect();
    let intent = Intent::gather(source, declared, matches, &deviations).await;
    diagnoses.retain(|(position, diagnosis)| {
        let row = &mut rows[*position];
        // A few changed channels look like damage, but keep a weight near its source.
        let is_wide =
            matches!(flaw(*position), Some(Flaw::Damage(damage)) if damage.spots.count >= FEWEST_OF_A_CHANNEL);
        let may_be_mild = is_wide && is_near(row);
        let cause = if may_be_mild { Cause::Noisy } else { diagnosis.cause };
        let by_evidence = intent.excuse(row.deviation(cause)).filter(|_| !is_smoothed(*position));
        let by_doubt = || intent::excuse_by_doubt(matches.behind(row)?.doubt?, diagnosis);
        if let Some(excuse) = by_evidence.map(str::to_owned).or_else(by_doubt) {
            row.leave_unchecked(excuse);
            return false;
        }
        row.compared.remark = Some(diagnosis.words.clone());
        if let Some(Flaw::Damage(damage)) = flaw(*position) {
            row.compared.damage = Some(damage.spots.extent.clone().into());
        }
        true
    });
    diagnoses
}

fn from_flaw(flaw: &Flaw) -> Option<Diagnosis> {
    Some(match flaw {
        Flaw::Damage(damage) => {
            Diagnosis::new(Cause::Damaged, format!("it is right but for {damage}; write or copy it again"))
        }
        Flaw::OtherSource { distance } => Diagnosis::new(
            Cause::OtherSource,
            format!("it was quantized from other values{}; a merge may have been skipped", how_far(*distance)),
        ),
        Flaw::Drift(steps) => Diagnosis::new(
            Cause::Offset,
            format!("its values are {steps:+.1} steps off; its zero points may be stored as another version does"),
        ),
        Flaw::UselessScales => Diagnosis::new(
            Cause::Damaged,
            "its codes fit its scales, but those clip some of its rows or round them to zero; quantize it again",
        ),
        Flaw::Unbalanced(words) => Diagnosis::new(Cause::ChannelsScaled, words),
        Flaw::TooFar => return None,
    })
}

fn source_name<'a>(row: &Row<'a>) -> &'a str {
    row.tensor_of(Side::Base).unwrap_or(row.tensor).name()
}

/// One for each name in the source, though several rows may compare parts of that weight.
pub fn by_name(rows: &[Row], wrong: &[(usize, Diagnosis)]) -> Vec<WrongWeight> {
    let by_name: IndexMap<&str, Cause> =
        wrong.iter().map(|(row, diagnosis)| (source_name(&rows[*row]), diagnosis.cause)).collect();
    by_name.into_iter().map(|(name, cause)| WrongWeight { name: name.to_owned(), cause }).collect()
}

/// One finding for the weights of a family that share a cause, or one for all that have an `other_source`.
pub fn explain(rows: &[Row], wrong: &[(usize, Diagnosis)], other_source: Option<&OtherSource>) -> Vec<Finding> {
    let mut groups: IndexMap<(String, Cause), Vec<(&str, &Diagnosis)>> = IndexMap::new();
    for (position, diagnosis) in wrong.iter().filter(|(_, it)| other_source.is_none() || it.cause != Cause::OtherSource)
    {
        let name = source_name(&rows[*position]);
        groups.entry((family::family(name), diagnosis.cause)).or_default().push((name, diagnosis));
    }
    let finding = |((family, _), members): ((String, Cause), Vec<(&str, &Diagnosis)>)| {
        let (name, first) = members[0];
        let likewise = match members.len() - 1 {
            0 => String::new(),
            more => format!(". Likewise {} more of {family}", human::number(more as u64)),
        };
        Finding::error(Code::ConversionMismatch, format!("{}{likewise}", first.words)).about_tensor(name)
    };
    let of_families = verdict::fold_tensors(groups.into_iter().map(finding).collect());
    other_source.map(OtherSource::finding).into_iter().chain(of_families).collect()
}
