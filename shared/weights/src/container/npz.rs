//! NumPy's npz: a zip archive of npy files, stored or deflated.

use futures::{FutureExt, StreamExt};

use super::archive::placement::{Buffer, Described};
use super::archive::zip::{Archive, Member};
use super::archive::{Draft, Stop, list_zip};
use super::{Container, Holds, Lister, Listing, SNIFF_BYTES, StoredTensor, npy};
use crate::dtype::DType;
use crate::format::Format;
use crate::limits;

pub const CONTAINER: Container = Container {
    takes: |name, format| format == Format::Zip && name.ends_with(".npz"),
    holds: Holds::ModelOrData,
    lister: Lister::Archive(|file, draft| list_zip(file, draft).boxed_local()),
};

const AT_ONCE: usize = 16;

fn files<'a>(archive: &'a Archive) -> impl Iterator<Item = &'a Member> {
    archive.members.iter().filter(|member| !member.name.ends_with('/'))
}

pub fn is_npz(archive: &Archive) -> bool {
    files(archive).all(|member| member.name.ends_with(".npy"))
}

pub async fn read(archive: &Archive<'_>, draft: &mut Draft) -> Result<(), Stop> {
    let read = async |member| (member, read_header(archive, member).await);
    let mut headers = futures::stream::iter(files(archive)).map(read).buffered(AT_ONCE);
    let (mut faults, mut names) = (Vec::new(), foldhash::HashSet::default());
    while let Some((member, header)) = headers.next().await {
        let name = member.name.strip_suffix(".npy").unwrap_or(&member.name);
        if !names.insert(name) {
            faults.push(Stop::damaged(format!("it has two members called {}", member.label())));
            continue;
        }
        draft.tensors.push(match header {
            Ok((header, storage)) => place(name.to_owned(), &header, &storage, &mut faults),
            Err(fault) => {
                faults.push(fault);
                Described::unknown(name.to_owned(), Vec::new()).refused("its npy header cannot be read")
            }
        });
    }
    faults.into_iter().next().map_or(Ok(()), Err)
}

async fn read_header(archive: &Archive<'_>, member: &Member) -> Result<(Listing, Buffer), Stop> {
    let data = archive.locate(member).await?;
    let storage = Buffer::of_member(archive, member, &data)?;
    let mut header = npy::parse_member(&archive.content(member, &data, SNIFF_BYTES).await?);
    if header.is_err() {
        // Only the header of an array with very many fields is longer.
        header = npy::parse_member(&archive.content(member, &data, 2 * limits::NPY_HEADER_BYTES).await?);
    }
    let header = header.map_err(|cause| Stop::damaged(format!("in its member {}, {cause}", member.label())))?;
    Ok((header, storage))
}

fn place(name: String, header: &Listing, storage: &Buffer, faults: &mut Vec<Stop>) -> StoredTensor {
    let array = &header.tensors[0];
    let elements = array.elements().unwrap_or(u64::MAX);
    let described = Described {
        name,
        dtype: array.dtype_name.to_string().into(),
        width: array.bytes().checked_div(elements).unwrap_or(0),
        shape: array.shape.to_vec(),
        strides: array.placement().strides.clone(),
        offset: header.data_start,
    };
    if array.placement().is_big_endian {
        described.refused("big-endian data is not decoded")
    } else if array.dtype == DType::Records || described.width == 0 && elements > 0 {
        described.refused("arrays of records or of Python objects are not decoded")
    } else {
        described.placed_in(storage, faults)
    }
}
