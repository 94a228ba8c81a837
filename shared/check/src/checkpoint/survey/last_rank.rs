//! Whether a save by the Hugging Face writer has all of its ranks.
//!
//! That writer records neither how many ranks there were nor the full shapes, so a lost last rank
//! leaves no gap. But PyTorch gives each rank an equal chunk, rounded up, until the tensor is used
//! up. So one tensor whose full length is known tells how many ranks it was cut for.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use crate::checkpoint::{FileLookup, split_rank};
use crate::container::Placement;
use crate::human;
use crate::name::layouts::FINAL_NORMS;
use crate::name::{Role, path};
use crate::verdict::{Code, Finding};

struct Chunk<'a> {
    offsets: &'a [u64],
    shape: &'a [u64],
}

/// The chunks of one tensor, rank by rank.
struct Chunks<'a>(Vec<Chunk<'a>>);

impl Chunks<'_> {
    /// How far they reach along `axis`.
    fn length(&self, axis: usize) -> u64 {
        let end = |chunk: &Chunk| Some(chunk.offsets.get(axis)?.saturating_add(*chunk.shape.get(axis)?));
        self.0.iter().filter_map(end).max().unwrap_or(0)
    }

    fn is_cut_along(&self, axis: usize) -> bool {
        self.0.iter().any(|chunk| chunk.offsets.get(axis).is_some_and(|&offset| offset > 0))
    }

    /// The one axis along which each of `ranks` has a chunk, if there is one.
    fn axis_shared_by(&self, ranks: usize) -> Option<usize> {
        let mut axes = (0..self.0[0].shape.len()).filter(|&axis| self.is_cut_along(axis));
        axes.next().filter(|_| axes.next().is_none() && self.0.len() == ranks)
    }

    /// Whether these can only be the chunks of all ranks. A short last chunk ends its tensor, and
    /// `known_length` tells where any other ends.
    fn rule_out_more_than(&self, ranks: usize, known_length: Option<u64>) -> bool {
        let Some(axis) = self.axis_shared_by(ranks) else { return false };
        let (length, first) = (self.length(axis), self.0[0].shape[axis]);
        let is_whole = length < first.saturating_mul(ranks as u64) || known_length == Some(length);
        // One more rank would have made each chunk smaller.
        is_whole && length.div_ceil(ranks as u64 + 1) < first
    }
}

/// `None` unless `files` are such a save, and may lack a rank. It is an error where that is known.
pub fn finding(files: &[&FileLookup]) -> Option<Finding> {
    let mut files_by_rank: BTreeMap<u32, usize> = BTreeMap::new();
    let mut tensors: IndexMap<&str, Chunks> = IndexMap::new();
    for file in files {
        *files_by_rank.entry(split_rank(&file.entry.name)?.1).or_default() += 1;
        for tensor in file.header().into_iter().flat_map(|listing| &listing.tensors) {
            if let Placement { chunk: Some(position), refusal: None, .. } = tensor.placement() {
                let chunk = Chunk { offsets: &position.offsets, shape: &tensor.shape };
                tensors.entry(&tensor.name).or_insert(Chunks(Vec::new())).0.push(chunk);
            }
        }
    }
    let (&last, &files_of_last) = files_by_rank.last_key_value().filter(|_| !tensors.is_empty())?;
    let first = &files[0].entry.name;
    if let Some(lost) = (1..last).find(|rank| !files_by_rank.contains_key(rank)) {
        let message =
            format!("its save has files up to shard-{last:05}, but none for shard-{lost:05}; copy that rank's again");
        return Some(Finding::error(Code::MissingFile, message).about(first));
    }
    // A file that cannot be read has its own finding, and may hold any chunk.
    if files.iter().any(|file| file.header().is_none()) {
        return None;
    }

    let norm = final_norm(&tensors);
    if let Some((name, width)) = norm.filter(|(name, width)| tensors[name].length(0) < *width) {
        let (length, width) = (human::number(tensors[name].length(0)), human::number(width));
        let message = format!(
            "the chunks of {name} hold {length} values, but the embedding is {width} wide, so a file of the last \
             rank is lost; copy what follows shard-{last:05} again"
        );
        return Some(Finding::error(Code::MissingFile, message).about(first));
    }
    let ranks = files_by_rank.len();
    let is_proof = |(name, chunks): (&&str, &Chunks)| {
        chunks.rule_out_more_than(ranks, norm.filter(|(norm, _)| norm == name).map(|(_, width)| width))
    };
    let has_all_files = files_by_rank.values().all(|&count| count <= files_of_last);
    let message = format!(
        "{first}: this format records neither shapes nor the number of ranks, and the chunks of these {} do not \
         show that no later one is lost; compare it with another copy, or check the shapes that `peek` lists",
        human::count(ranks, "rank")
    );
    (!has_all_files || !tensors.iter().any(is_proof)).then(|| Finding::not_checked(message))
}

/// The name of the model's last norm, and the length that its embedding shows it to have.
fn final_norm<'a>(tensors: &IndexMap<&'a str, Chunks>) -> Option<(&'a str, u64)> {
    let is_uncut_embedding =
        |(name, chunks): &(&&str, &Chunks)| Role::from_name(name).is_embedding() && !chunks.is_cut_along(1);
    let (embedding, chunks) = tensors.iter().find(is_uncut_embedding)?;
    let module = path::parent(embedding);
    let parent = &module[..module.rfind('.').map_or(0, |dot| dot + 1)];
    let find = |norm: &&str| tensors.get_key_value(format!("{parent}{norm}.weight").as_str());
    Some((FINAL_NORMS.iter().find_map(find)?.0, chunks.length(1)))
}
