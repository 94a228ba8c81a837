//! PyTorch's format before 1.6: five pickles in a row, and then each storage after its length.

use foldhash::HashMap;

use super::tensor::StorageRef;
use crate::container::archive::placement::Buffer;
use crate::container::archive::{Draft, Ranges, Stop};
use crate::container::pickle::{Node, Pickle, PickleError};
use crate::format::Format;
use crate::verdict::Code;
use crate::{human, limits};

/// Nothing states the length of the pickles, so they are read in growing steps from this.
const FIRST_READ: u64 = 256_000;

/// Reads a file that starts with a pickle. Of one that PyTorch did not write, only the imports near
/// its start are listed.
pub async fn read(file: &Ranges<'_>, draft: &mut Draft) -> Result<(), Stop> {
    let mut bytes = file.start(FIRST_READ).await?;
    if !Format::starts_weights(&bytes) {
        draft.unusual_imports.extend(Pickle::parse(&bytes).unusual_imports());
        return Ok(());
    }
    loop {
        let (pickles, length) = (five_pickles(&bytes), bytes.len() as u64);
        let is_cut = pickles.iter().any(|pickle| pickle.root().is_err_and(|error| *error == PickleError::Cut));
        if !is_cut || length == file.size() {
            return add_contents(&pickles, file.size(), draft);
        }
        if length >= limits::PICKLE_BYTES {
            return Err(Stop::over_limit("its pickle", limits::PICKLE_BYTES));
        }
        drop(pickles);
        bytes = file.start(limits::PICKLE_BYTES.min(8 * length)).await?;
    }
}

/// A magic number, a version, facts about the machine, the object, and the keys of its storages.
/// The last of fewer than five is the one that could not be read.
fn five_pickles(mut bytes: &[u8]) -> Vec<Pickle<'_>> {
    let mut pickles: Vec<Pickle> = Vec::new();
    while pickles.len() < 5 && pickles.last().is_none_or(|last| last.root().is_ok()) {
        let pickle = Pickle::parse(bytes);
        bytes = &bytes[pickle.length..];
        pickles.push(pickle);
    }
    pickles
}

fn add_contents(pickles: &[Pickle], file_size: u64, draft: &mut Draft) -> Result<(), Stop> {
    draft.unusual_imports.extend(pickles.iter().flat_map(Pickle::unusual_imports));
    let roots: Vec<Node> = pickles.iter().map(Pickle::root).collect::<Result<_, _>>()?;
    let (object, keys) = (&pickles[3], roots[4]);
    let size_of = |storage: StorageRef| storage.elements.saturating_mul(storage.width);
    let sizes: HashMap<&str, u64> =
        object.nodes().filter_map(StorageRef::of).map(|storage| (storage.key, size_of(storage))).collect();

    let mut end: u64 = pickles.iter().map(|pickle| pickle.length as u64).sum();
    let mut storages = HashMap::default();
    for key in keys.items() {
        let Some((key, size)) = key.text().and_then(|key| sizes.get_key_value(key)) else {
            return Err(Stop::not_read("it has a storage of a kind that is not known"));
        };
        let start = end.saturating_add(8);
        end = start.saturating_add(*size);
        if end <= file_size {
            storages.insert(*key, Buffer { data: start..end, inflated_size: None });
        }
    }
    // Storages are always written little-endian, whatever the machine.
    let added = super::add_tensors(object, "", &storages, false, draft);
    let difference = human::count(end.abs_diff(file_size), "byte");
    match end.cmp(&file_size) {
        std::cmp::Ordering::Greater => Err(Stop::error(Code::Truncated, format!("the last {difference} are missing"))),
        std::cmp::Ordering::Less => {
            Err(Stop::error(Code::TrailingBytes, format!("{difference} follow its last tensor")))
        }
        std::cmp::Ordering::Equal => added,
    }
}
