//! The difference in size between two checkpoints, explained to the byte.

use indexmap::IndexMap;

use super::CheckpointPair;
use crate::checkpoint::FileLookup;
use crate::human;
use crate::ids::Side;
use crate::model::{Checkpoint, TensorRef};
use crate::pairing::Pair;
use crate::report::Sizes;
use crate::verdict::{Code, Finding, Status};

/// `None` if a shard is absent or damaged, which leaves the size unknown.
pub fn explain(checkpoints: &CheckpointPair, pairs: &[Pair]) -> Option<Sizes> {
    let (base, other) = (size_of_read_files(&checkpoints.base)?, size_of_read_files(&checkpoints.other)?);
    let growth =
        |tensor: &TensorRef| if tensor.id.side == Side::Base { -i128::from(tensor.bytes) } else { tensor.bytes.into() };
    let mut causes = IndexMap::<&str, i128>::new();
    for pair in pairs {
        *causes.entry(cause(pair)).or_default() += pair.tensors().iter().map(growth).sum::<i128>();
    }
    let in_tensors: i128 = causes.values().sum();
    causes.insert("headers and padding", i128::from(other) - i128::from(base) - in_tensors);
    causes.retain(|_, bytes| *bytes != 0);
    let causes = causes.into_iter().map(|(cause, bytes)| Some((cause.to_owned(), bytes.try_into().ok()?)));
    Some(Sizes { base, other, causes: causes.collect::<Option<_>>()? })
}

fn size_of_read_files(checkpoint: &Checkpoint) -> Option<u64> {
    let size = |file: &FileLookup| {
        let sound = file.inspection().filter(|found| Status::allowed_by(&found.findings) == Status::Passed)?;
        if sound.header.is_some() { sound.size } else { Some(0) }
    };
    checkpoint.survey.files.iter().try_fold(0u64, |total, file| total.checked_add(size(file)?))
}

fn cause(pair: &Pair) -> &'static str {
    match pair {
        Pair::Matched(both) if both.base.shape() != both.other.shape() => "reshaped tensors",
        Pair::Matched(_) => "changes of format",
        Pair::Group { .. } => "tensors that one side fuses",
        Pair::Tied { .. } => "a head or embedding saved on one side only",
        Pair::Unsure(..) => "tensors that could not be paired",
        Pair::Excluded(..) => "tensors that were left out",
        Pair::Lone(tensor) if tensor.id.side == Side::Base => "removed tensors",
        Pair::Lone(_) => "added tensors",
    }
}

pub fn finding(sizes: &Sizes) -> Option<Finding> {
    let describe = |(cause, bytes): &(String, i64)| {
        format!("{}{} from {cause}", if *bytes < 0 { "-" } else { "+" }, human::number(bytes.unsigned_abs()))
    };
    let causes: Vec<String> = sizes.causes.iter().map(describe).collect();
    let gap = human::count(sizes.base.abs_diff(sizes.other), "byte");
    let direction = if sizes.other < sizes.base { "smaller" } else { "larger" };
    let message = format!("the other side is {gap} {direction} than the base: {}", causes.join(", "));
    (!causes.is_empty()).then(|| Finding::note(Code::SizeExplained, message))
}
