//! The files of all ranks of one save, while a layout joins them.

use bytes::Bytes;

use crate::container::{Listing, Storage, StoredTensor};
use crate::source::{Location, Source};
use crate::verdict::{Code, Finding};

/// What the name of a tensor starts with that only resuming needs, and of one whose place in the whole is not known.
/// The number of its rank follows.
const OPTIMIZER_STATE: &str = "optimizer.rank_";
const SLICE: &str = "slice_of_rank_";

/// A file whose tensors are listed.
pub struct RankFile {
    pub name: String,
    pub at: Location,
    pub listing: Listing,
}

pub struct Save<'a> {
    pub source: &'a dyn Source,
    /// Never empty.
    pub files: Vec<RankFile>,
    /// The names of those that are there and could not be listed. They have their findings already.
    pub unread: Vec<String>,
    /// The names of those that should be there, and are not.
    pub lost: Vec<String>,
    /// Each names its file.
    pub findings: Vec<Finding>,
}

impl RankFile {
    /// A whole number in its rank record. Of a list, that is the first.
    pub(super) fn number(&self, key: &str) -> Option<u64> {
        let value = self.listing.rank_record.get(key)?;
        value.as_u64().or(value[0].as_u64())
    }
}

impl Save<'_> {
    /// Enough to tell two ranks' values apart.
    pub(super) const SAMPLE_BYTES: u64 = 4096;
    /// The position of the file called `name`, which is lost if it is not there.
    pub(super) fn need(&mut self, name: String) -> Option<usize> {
        let position = self.files.iter().position(|file| file.name == name);
        if position.is_none() && !self.unread.contains(&name) {
            self.lost.push(name);
        }
        position
    }

    /// Up to `most` bytes from the middle of a plain `tensor` of the file at `position`.
    pub(super) async fn sample(&self, position: usize, tensor: &StoredTensor, most: u64) -> Option<Bytes> {
        let RankFile { at, listing, .. } = &self.files[position];
        let length = Some(most.min(tensor.bytes())).filter(|&length| length > 0 && tensor.storage == Storage::Plain)?;
        let start = listing.offset_of(tensor) + (tensor.bytes() - length) / 2;
        self.source.read(at, start..start + length).await.ok()
    }

    /// Fails each file whose step is not that of most. `steps` has them with the positions of their files.
    pub(super) fn expect_one_step(&mut self, mut steps: Vec<(u64, usize)>) {
        steps.sort_unstable();
        let Some(&(usual, example)) = steps.get(steps.len() / 2) else { return };
        for &(step, position) in steps.iter().filter(|(step, _)| *step != usual) {
            let message = format!(
                "it is of step {step}, but {} is of step {usual}; the ranks' files are of different saves, so copy \
                 them again or take another checkpoint",
                self.files[example].name
            );
            self.findings.push(Finding::error(Code::StepMismatch, message).about(&self.files[position].name));
        }
    }

    /// Leaves all tensors as they are stored, for the reason `why`.
    pub(super) fn keep_apart(&mut self, why: &str) {
        for (rank, file) in self.files.iter_mut().enumerate() {
            file.listing.tensors.iter_mut().for_each(|tensor| name_as_slice(tensor, rank));
        }
        self.note_slices(why);
    }

    pub(super) fn note_slices(&mut self, why: &str) {
        let message = format!("{why}, so each rank's part is read by itself, and is not compared with a whole model");
        self.findings.push(Finding::note(Code::PartialCopy, message).about(&self.files[0].name));
    }
}

pub(super) fn name_as_optimizer_state(tensor: &mut StoredTensor, rank: usize) {
    let is_wrapper = |segment: &&str| segment.contains("optimizer");
    let own: Vec<&str> = tensor.name.split('.').skip_while(is_wrapper).collect();
    tensor.name = format!("{OPTIMIZER_STATE}{rank}.{}", own.join(".")).into();
}

pub(super) fn name_as_slice(tensor: &mut StoredTensor, rank: usize) {
    tensor.name = format!("{SLICE}{rank}.{}", tensor.name).into();
}

/// Whether a layout has called a tensor so because only resuming needs it.
pub fn is_optimizer_state(name: &str) -> bool {
    name.starts_with(OPTIMIZER_STATE)
}

/// The name in its own file of a tensor that a layout could not join. `None` for any other.
pub fn slice_of(name: &str) -> Option<&str> {
    Some(name.split_once(SLICE)?.1.split_once('.')?.1)
}
