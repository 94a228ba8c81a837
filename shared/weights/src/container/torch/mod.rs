//! What `torch.save` writes: a pickle that describes tensors, and the storages that they draw on.

pub mod dtypes;
mod legacy;
mod numpy;
mod tensor;
mod walk;

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use futures::{FutureExt, StreamExt, TryStreamExt};

use self::tensor::{Saved, StorageRef};
use crate::container::archive::placement::Buffer;
use crate::container::archive::zip::{self, Archive, Member, Method};
use crate::container::archive::{Draft, Ranges, Stop, list_zip};
use crate::container::pickle::Pickle;
use crate::container::{Container, Holds, Lister, ranks};
use crate::format::Format;
use crate::verdict::Finding;
use crate::{human, limits};

pub const CONTAINER: Container = Container {
    takes: |_, format| matches!(format, Format::Pytorch | Format::Zip),
    holds: Holds::Model,
    lister: Lister::Archive(|file, draft| list(file, draft).boxed_local()),
};

/// PyTorch starts each member's data at a multiple of this, or of a larger power of two.
const ALIGNMENT: u64 = 64;

const AT_ONCE: usize = 32;

async fn list(file: &Ranges<'_>, draft: &mut Draft) -> Result<(), Stop> {
    if zip::starts_archive(file).await? { list_zip(file, draft).await } else { legacy::read(file, draft).await }
}

/// Lists the tensors of an archive under the name `root`. Any other zip archive has none.
pub async fn read_zip(archive: &Archive<'_>, root: &str, draft: &mut Draft) -> Result<(), Stop> {
    let Some((folder, _)) = archive.members.first().and_then(|first| first.name.split_once('/')) else { return Ok(()) };
    let folder = format!("{folder}/");
    let find = |name: &str| archive.members.iter().position(|member| member.name.strip_prefix(&folder) == Some(name));
    let Some(position) = find("data.pkl") else { return Ok(()) };
    let member = &archive.members[position];
    if member.size > limits::PICKLE_BYTES {
        return Err(Stop::over_limit("its pickle", limits::PICKLE_BYTES));
    }
    // Loaders differ in which of two members of one name they take.
    let mut names = HashSet::default();
    if let Some(repeated) = archive.members.iter().find(|member| !names.insert(&member.name)) {
        return Err(Stop::damaged(format!("it has two members called {}", repeated.label())));
    }

    let places = locate_members(archive).await?;
    let bytes = archive.content(member, &places[position], member.size).await?;
    let pickle = Pickle::parse(&bytes);
    draft.unusual_imports.extend(pickle.unusual_imports());
    member.check_crc(crc32fast::hash(&bytes))?;

    let mut storages = HashMap::default();
    for (member, data) in archive.members.iter().zip(&places) {
        if let Some(key) = member.name.strip_prefix(&folder).and_then(|name| name.strip_prefix("data/")) {
            storages.insert(key, Buffer::of_member(archive, member, data)?);
        }
    }
    if find("constants.pkl").is_some() {
        let message = "it is a TorchScript archive, whose code and constants are not read";
        draft.findings.push(Finding::not_checked(message));
    }
    // The member says `little` or `big`, so its size tells which.
    let is_big_endian = find("byteorder").is_some_and(|position| archive.members[position].size == 3);
    add_tensors(&pickle, root, &storages, is_big_endian, draft)
}

/// Where each member's data is. PyTorch's own layout tells that without a read for each.
async fn locate_members(archive: &Archive<'_>) -> Result<Vec<Range<u64>>, Stop> {
    let starts = archive.members.iter().skip(1).map(|member| member.header_offset);
    let ends = starts.chain([archive.directory_offset]);
    let predicted: Option<Vec<_>> =
        archive.members.iter().zip(ends).map(|(member, end)| predict(member, end)).collect();
    // One member may fit by chance, but not all those that PyTorch always writes.
    if let Some(places) = predicted.filter(|places| places.iter().filter(|data| !data.is_empty()).count() >= 3) {
        return Ok(places);
    }
    futures::stream::iter(&archive.members).map(|member| archive.locate(member)).buffered(AT_ONCE).try_collect().await
}

/// The data of a member that ends at `end`, if it is laid out as PyTorch does it.
fn predict(member: &Member, end: u64) -> Option<Range<u64>> {
    if member.stored_size == 0 {
        return Some(end..end);
    }
    let descriptor_bytes = if member.size.max(member.header_offset) >= zip::IN_ZIP64 { 24 } else { 16 };
    let start = end.checked_sub(descriptor_bytes)?.checked_sub(member.size)?;
    let name_end = member.header_offset + zip::LOCAL_HEADER_BYTES + member.name.len() as u64;
    let fits = member.method == Method::Stored && member.has_descriptor && start > name_end;
    (fits && start.is_multiple_of(ALIGNMENT)).then(|| start..start + member.size)
}

/// Adds all that `pickle` describes. The error is the first fault; the other tensors are still added.
fn add_tensors(
    pickle: &Pickle,
    root: &str,
    storages: &HashMap<&str, Buffer>,
    is_big_endian: bool,
    draft: &mut Draft,
) -> Result<(), Stop> {
    let found = walk::walk(pickle.root()?, root)?;
    draft.metadata.extend(found.metadata);
    draft.rank_record = ranks::record(pickle.root()?);

    let (mut faults, mut used) = (Vec::new(), HashSet::default());
    for Saved { tensor, storage, chunk } in found.tensors {
        used.extend(storage.ok());
        let mut stored = match storage.map(|key| storages.get(key)) {
            Err(why) => tensor.refused(why),
            Ok(_) if is_big_endian => tensor.refused("big-endian data is not decoded"),
            Ok(Some(storage)) => tensor.placed_in(storage, &mut faults),
            Ok(None) => {
                faults.push(Stop::damaged(format!("the data of {} is not in it", human::clip(&tensor.name, 200))));
                tensor.refused("its data is not in the file")
            }
        };
        chunk.into_iter().for_each(|position| stored.set_chunk(position));
        draft.tensors.push(stored);
    }
    let has_refusal = draft.tensors.iter().any(|tensor| tensor.placement().refusal.is_some());
    // The mesh of a DTensor keeps the numbers of its ranks in a tensor.
    let has_mesh = draft.tensors.iter().any(|tensor| tensor.placement().chunk.is_some());
    let is_unused = |storage: StorageRef| !(used.contains(storage.key) || has_mesh && storage.dtype.starts_with('I'));
    if !has_refusal && pickle.nodes().filter_map(StorageRef::of).any(is_unused) {
        draft.findings.push(Finding::not_checked("it holds tensor data in objects that are not understood"));
    }
    faults.into_iter().next().map_or(Ok(()), Err)
}
