//! Values that should differ and do not, as when one rank's were saved for all, and the reverse in a tied head.
//!
//! Equal tensors have the same statistics to the last bit, and so do tensors that hold the same values in another
//! order. So statistics only pick the suspects, and those are then compared value by value.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use foldhash::quality::FixedState;
use indexmap::IndexMap;

use super::{Sample, roles};
use crate::check::compare::{Planner, Results, UnitRange};
use crate::container::Holds;
use crate::human;
use crate::model::TensorRef;
use crate::name::{layouts, split_at_expert};
use crate::pairing::Operand;
use crate::request::DiffDepth;
use crate::tensor::Step;
use crate::values::{CompareUnit, Comparison, Difference, Stats};
use crate::verdict::{Code, Finding, Severity};

/// Fewer values than this could be equal by chance.
const FEWEST_VALUES: u64 = 64;

/// The relative error by which a head may differ from its embedding if either is cast, and if either is quantized.
const CAST_ERROR: f64 = 0.01;
const QUANTIZATION_ERROR: f64 = 0.85;

const REPEATED_RANK: &str = "unless they were copied on purpose and not yet trained, one rank's were saved for all, so \
                             save the model again";

/// A hash of a tensor's statistics.
type Signature = u64;

/// `None` for values that are too few or too alike to say anything by being equal.
fn signature(stats: &Stats) -> Option<Signature> {
    let is_telling = stats.finite >= FEWEST_VALUES && stats.squares > 0.0;
    let moments = [stats.min, stats.max, stats.mean, stats.squares].map(f64::to_bits);
    is_telling.then(|| FixedState::default().hash_one((stats.finite, moments)))
}

/// What may be wrong, with the comparisons that decide it.
enum Suspect<'a> {
    Expert {
        tensor: TensorRef<'a>,
        first: TensorRef<'a>,
        units: UnitRange,
    },
    /// Each repeat is an expert, the earlier one that it may equal, and their comparison.
    Stack {
        tensor: TensorRef<'a>,
        repeats: Vec<(u64, u64, UnitRange)>,
    },
    Shard {
        file: &'a str,
        earlier: &'a str,
        /// A model's shards may be equal before it is trained, but those of a cache never are.
        severity: Severity,
        arrays: Vec<UnitRange>,
    },
    TiedHead {
        head: TensorRef<'a>,
        embeddings: Vec<(TensorRef<'a>, UnitRange)>,
    },
}

pub(super) struct Repeats<'a> {
    planner: Planner,
    suspects: Vec<Suspect<'a>>,
}

/// Findings about weights, each with the position of its weight, and about shards.
#[derive(Default)]
pub(super) struct Found {
    pub of_weights: Vec<(usize, Finding)>,
    pub of_shards: Vec<Finding>,
}

impl<'a> Repeats<'a> {
    pub fn new() -> Self {
        Self { planner: Planner::new(DiffDepth::Full), suspects: Vec::new() }
    }

    pub fn units(&self) -> &[CompareUnit] {
        &self.planner.units
    }

    fn compare(&mut self, first: TensorRef, second: TensorRef) -> UnitRange {
        self.planner.compare_unless_equal(&first.into(), &second.into())
    }

    /// Experts of one layer that may have the same values, whether they are stacked or stored apart.
    pub fn add_experts(&mut self, model: &[Sample<'a>]) {
        let mut first_by_values: HashMap<(&str, &str, Signature), TensorRef> = HashMap::default();
        for &Sample { tensor, measured } in model.iter().filter(|sample| roles::is_learned_matrix(&sample.tensor)) {
            if measured.matrices.len() > 1 {
                self.add_stack(tensor, measured.matrices.iter().map(|expert| signature(&expert.stats)));
            } else if tensor.role.is_routed_expert()
                && let Some((expert, signature)) = split_at_expert(tensor.name()).zip(signature(&measured.values))
            {
                let first = *first_by_values.entry((expert.list, expert.rest, signature)).or_insert(tensor);
                if first.id != tensor.id {
                    let units = self.compare(first, tensor);
                    self.suspects.push(Suspect::Expert { tensor, first, units });
                }
            }
        }
    }

    fn add_stack(&mut self, tensor: TensorRef<'a>, signatures: impl Iterator<Item = Option<Signature>>) {
        let one_expert = |index: u64| Operand { tensor, steps: [Step::Select { axis: 0, index }].into() };
        let mut first_by_values: HashMap<Signature, u64> = HashMap::default();
        let mut repeats = Vec::new();
        for (expert, signature) in (0..).zip(signatures) {
            let first = signature.map_or(expert, |signature| *first_by_values.entry(signature).or_insert(expert));
            if first != expert {
                repeats.push((expert, first, self.planner.compare(&one_expert(first), &one_expert(expert))));
            }
        }
        if !repeats.is_empty() {
            self.suspects.push(Suspect::Stack { tensor, repeats });
        }
    }

    /// Those of the shards that hold `samples` whose values may all be in one earlier shard, under other names.
    pub fn add_shards<'s>(&mut self, samples: impl Iterator<Item = &'s Sample<'a>>)
    where
        'a: 's,
    {
        let mut by_file: IndexMap<&'a str, Vec<(Signature, TensorRef)>, RandomState> = IndexMap::default();
        for &Sample { tensor, measured } in samples {
            // A tied head repeats its embedding by design, and large ones fill a shard each.
            let may_be_tied = tensor.role.is_head() || tensor.role.is_embedding();
            if roles::is_data(&tensor) || tensor.shape.len() > 1 && !may_be_tied {
                let arrays = by_file.entry(&tensor.weight().file).or_default();
                arrays.extend(signature(&measured.values).map(|signature| (signature, tensor)));
            }
        }
        let mut first_by_values: HashMap<Signature, TensorRef> = HashMap::default();
        for (file, arrays) in by_file {
            let twins: Option<Vec<TensorRef>> =
                arrays.iter().map(|(signature, _)| first_by_values.get(signature).copied()).collect();
            if let Some(twins @ [first, ..]) = twins.as_deref()
                && twins.iter().all(|twin| twin.file == first.file)
            {
                let compared = twins.iter().zip(&arrays).map(|(&twin, &(_, own))| self.compare(twin, own)).collect();
                let severity = if first.holds == Holds::Data { Severity::Error } else { Severity::Warning };
                self.suspects.push(Suspect::Shard { file, earlier: &first.weight().file, severity, arrays: compared });
            }
            for (signature, tensor) in arrays {
                first_by_values.entry(signature).or_insert(tensor);
            }
        }
    }

    /// For a model whose config ties the head. If it stores one all the same, loaders keep one of the two, and not
    /// all the same one.
    pub fn add_tied_head(&mut self, model: &[Sample<'a>]) {
        let tensors = || model.iter().map(|sample| sample.tensor);
        let Some(head) = tensors().find(|tensor| tensor.role.is_head() && layouts::is_sure_head(tensor.name())) else {
            return;
        };
        let embeddings = tensors().filter(|tensor| tensor.role.is_embedding() && tensor.shape == head.shape);
        let embeddings = embeddings.map(|embedding| (embedding, self.compare(embedding, head))).collect();
        self.suspects.push(Suspect::TiedHead { head, embeddings });
    }

    /// `outcomes` has one for each unit.
    pub fn findings(&self, outcomes: &[Result<Comparison, String>]) -> Found {
        let results = self.planner.results(outcomes);
        let mut found = Found::default();
        for suspect in &self.suspects {
            let Some(finding) = suspect.finding(results) else { continue };
            match suspect {
                Suspect::Shard { file, .. } => found.of_shards.push(finding.about(file)),
                Suspect::Expert { tensor, .. }
                | Suspect::Stack { tensor, .. }
                | Suspect::TiedHead { head: tensor, .. } => {
                    found.of_weights.push((tensor.id.index, finding));
                }
            }
        }
        if let Some(why) = outcomes.iter().find_map(|outcome| outcome.as_ref().err()) {
            found.of_shards.push(Finding::not_checked(format!("weights that may be equal were not compared: {why}")));
        }
        found
    }
}

impl Suspect<'_> {
    fn finding(&self, results: Results) -> Option<Finding> {
        let are_equal = |units: &UnitRange| results.total(units).is_ok_and(|found| found.difference.changed == 0);
        let repeated = |message: String| Finding::warning(Code::DuplicateTensor, message);
        match self {
            Self::Expert { first, units, .. } => {
                are_equal(units).then(|| repeated(format!("it has the same values as {}; {REPEATED_RANK}", first.name)))
            }
            Self::Stack { tensor, repeats } => {
                let equal = repeats.iter().filter(|(.., units)| are_equal(units));
                let equal: Vec<String> = equal.map(|(expert, first, _)| format!("{expert} as {first}")).collect();
                let message = format!(
                    "{} of its {} have the same values as an earlier one ({}); {REPEATED_RANK}",
                    equal.len(),
                    human::count(tensor.shape[0], "expert"),
                    human::short_list(&equal),
                );
                (!equal.is_empty()).then(|| repeated(message))
            }
            Self::Shard { earlier, severity, arrays, .. } => {
                let message = format!(
                    "the values of its {} are those in {earlier}; one shard was written or copied in place of another, \
                     so write it again",
                    human::count(arrays.len(), "array"),
                );
                arrays.iter().all(are_equal).then(|| Finding::new(Code::DuplicateTensor, *severity, message))
            }
            Self::TiedHead { head, embeddings } => {
                let differs = |(embedding, units): &(TensorRef, UnitRange)| {
                    results.total(units).is_ok_and(|found| !is_copy(*head, *embedding, &found.difference))
                };
                let (embedding, _) = embeddings.first().filter(|_| embeddings.iter().all(differs))?;
                let message = format!(
                    "the config has tie_word_embeddings = true, but this differs from {}; a loader that ties them \
                     drops this head, so set it to false if the head was trained apart",
                    embedding.name,
                );
                Some(Finding::warning(Code::ConfigMismatch, message))
            }
        }
    }
}

/// Whether `head` differs from `embedding` by no more than their formats explain.
fn is_copy(head: TensorRef, embedding: TensorRef, difference: &Difference) -> bool {
    let allowed = if head.is_quantized() || embedding.is_quantized() {
        QUANTIZATION_ERROR
    } else if head.format != embedding.format {
        CAST_ERROR
    } else {
        0.0
    };
    difference.changed == 0 || difference.relative_error().is_some_and(|error| error < allowed)
}
