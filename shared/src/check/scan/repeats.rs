//! Values that should differ and do not, as when one rank's were saved for all, and the reverse in a tied head.
//!
//! Equal tensors have the same statistics to the last bit, and unequal ones as good as never do, so
//! this needs no second reading.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::{Sample, roles};
use crate::human;
use crate::model::Tie;
use crate::name::{layouts, split_at_expert};
use crate::values::Stats;
use crate::verdict::{Code, Finding};

/// Fewer values than this could agree by chance.
const FEWEST_VALUES: u64 = 64;

/// A cast to BF16 or to eight bits moves a large matrix's statistics by less than this share.
const CAST_TOLERANCE: f64 = 0.02;

type Signature = [u64; 5];

/// `None` for values that are too few or too alike to be told apart by their statistics.
fn signature(stats: &Stats) -> Option<Signature> {
    let is_telling = stats.finite >= FEWEST_VALUES && stats.squares > 0.0;
    is_telling.then(|| {
        [stats.finite, stats.min.to_bits(), stats.max.to_bits(), stats.mean.to_bits(), stats.squares.to_bits()]
    })
}

const REPEATED_RANK: &str = "unless they were copied on purpose and not yet trained, one rank's were saved for all, so \
                             save the model again";

/// Experts of one layer that have the same values, whether they are stacked or stored apart.
pub(super) fn repeated_experts(model: &[Sample]) -> Vec<(usize, Finding)> {
    let mut findings: Vec<_> = model.iter().filter_map(repeats_in_stack).collect();
    let mut first_by_values: HashMap<(&str, &str, Signature), &str> = HashMap::default();
    for sample in model {
        let name = &sample.weight.name;
        let Some(expert) = split_at_expert(name).filter(|_| roles::is_learned_matrix(sample.weight)) else { continue };
        let Some(signature) = signature(&sample.measured.values) else { continue };
        let first = *first_by_values.entry((expert.list, expert.rest, signature)).or_insert(name);
        if first != name {
            let message = format!("it has the same values as {first}; {REPEATED_RANK}");
            findings.push((sample.position, Finding::warning(Code::DuplicateTensor, message)));
        }
    }
    findings
}

fn repeats_in_stack(sample: &Sample) -> Option<(usize, Finding)> {
    let experts = Some(&sample.measured.matrices).filter(|experts| experts.len() > 1)?;
    let mut first_by_values: HashMap<Signature, usize> = HashMap::default();
    let repeats = experts.iter().enumerate().filter_map(|(expert, measured)| {
        let first = *first_by_values.entry(signature(&measured.stats)?).or_insert(expert);
        (first != expert).then(|| format!("{expert} as {first}"))
    });
    let repeats: Vec<String> = repeats.collect();
    let message = format!(
        "{} of its {} have the same values as an earlier one ({}); {REPEATED_RANK}",
        repeats.len(),
        human::count(experts.len(), "expert"),
        human::short_list(&repeats),
    );
    (!repeats.is_empty()).then(|| (sample.position, Finding::warning(Code::DuplicateTensor, message)))
}

/// Those of the shards that hold `samples` whose values are all in one earlier shard, under other names.
pub(super) fn repeated_shards<'a>(samples: impl Iterator<Item = &'a Sample<'a>>) -> Vec<Finding> {
    let mut by_file: IndexMap<&str, Vec<Signature>, RandomState> = IndexMap::default();
    // A tied head repeats its embedding by design, and large ones fill a shard each.
    let is_telling = |sample: &&Sample| {
        sample.weight.shape.len() > 1 && !sample.weight.role.is_head() || roles::is_data(sample.weight)
    };
    for sample in samples.filter(is_telling).filter(|sample| !sample.weight.role.is_embedding()) {
        by_file.entry(&sample.weight.file).or_default().extend(signature(&sample.measured.values));
    }
    let mut findings = Vec::new();
    let mut homes: HashMap<Signature, &str> = HashMap::default();
    for (file, signatures) in by_file {
        let mut earlier_homes = signatures.iter().map(|signature| homes.get(signature));
        if let Some(Some(&home)) = earlier_homes.next()
            && earlier_homes.all(|other| other == Some(&home))
        {
            let message = format!(
                "the values of its {} are those in {home}; one shard was written or copied in place of another, so \
                 write it again",
                human::count(signatures.len(), "array"),
            );
            findings.push(Finding::warning(Code::DuplicateTensor, message).about(file));
        }
        signatures.into_iter().for_each(|signature| _ = homes.entry(signature).or_insert(file));
    }
    findings
}

/// The shards of a cache are separate files, alike in their names but for a number.
pub(super) fn repeated_arrays(all: &[Sample]) -> Vec<Finding> {
    let mut by_series: IndexMap<String, Vec<&Sample>> = IndexMap::new();
    for sample in all.iter().filter(|sample| sample.weight.file.ends_with(".npy")) {
        // Masks and lengths are often the same in every shard.
        if !roles::is_integer(sample.weight) {
            let series = sample.weight.file.replace(|letter: char| letter.is_ascii_digit(), "");
            by_series.entry(series).or_default().push(sample);
        }
    }
    by_series.into_values().flat_map(|series| repeated_shards(series.into_iter())).collect()
}

/// A head that is stored though the config ties it. Loaders then keep one of the two, and not all the same one.
pub(super) fn untied_head(model: &[Sample], tie: Tie) -> Option<(usize, Finding)> {
    if tie != Tie::Tied {
        return None;
    }
    let head =
        model.iter().find(|sample| sample.weight.role.is_head() && layouts::is_sure_head(&sample.weight.name))?;
    let mut embeddings =
        model.iter().filter(|sample| sample.weight.role.is_embedding() && sample.weight.shape == head.weight.shape);
    let embedding = embeddings.clone().next()?;
    if embeddings.any(|embedding| may_be_equal(head, embedding)) {
        return None;
    }
    let describe = |sample: &Sample| {
        let [min, max, mean, _] = sample.measured.values.summary().unwrap_or_default().map(human::real);
        format!("{min} to {max}, mean {mean}")
    };
    let message = format!(
        "the config has tie_word_embeddings = true, but this ({}) differs from {} ({}); a loader that ties them drops \
         this head, so set it to false if the head was trained apart",
        describe(head),
        embedding.weight.name,
        describe(embedding),
    );
    Some((head.position, Finding::warning(Code::ConfigMismatch, message)))
}

fn may_be_equal(head: &Sample, embedding: &Sample) -> bool {
    let summaries = head.measured.values.summary().zip(embedding.measured.values.summary());
    let Some((of_head, of_embedding)) =
        summaries.filter(|_| !head.weight.is_quantized() && !embedding.weight.is_quantized())
    else {
        return true;
    };
    // Sums in another order differ in their last digits.
    let tolerance = if head.weight.format == embedding.weight.format { 1e-6 } else { CAST_TOLERANCE };
    let [.., deviation] = of_embedding;
    of_head.iter().zip(of_embedding).all(|(own, other)| (own - other).abs() <= tolerance * other.abs().max(deviation))
}
