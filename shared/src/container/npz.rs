//! NumPy's npz: a zip archive of npy files, stored or deflated.

use futures::StreamExt;

use crate::archive::placement::{Described, Storage};
use crate::archive::zip::{Archive, Member};
use crate::archive::{Listing, Placement, Stop};
use crate::header::{self, Header, Tensor};
use crate::limits;

const AT_ONCE: usize = 16;

fn files<'a>(archive: &'a Archive) -> impl Iterator<Item = &'a Member> {
    archive.members.iter().filter(|member| !member.name.ends_with('/'))
}

pub fn is_npz(archive: &Archive) -> bool {
    files(archive).all(|member| member.name.ends_with(".npy"))
}

pub async fn read(archive: &Archive<'_>, listing: &mut Listing) -> Result<(), Stop> {
    let read = async |member| (member, read_header(archive, member).await);
    let mut headers = futures::stream::iter(files(archive)).map(read).buffered(AT_ONCE);
    let (mut faults, mut names) = (Vec::new(), foldhash::HashSet::default());
    while let Some((member, header)) = headers.next().await {
        let name = member.name.strip_suffix(".npy").unwrap_or(&member.name);
        if !names.insert(name) {
            faults.push(Stop::damaged(format!("it has two members called {}", member.label())));
            continue;
        }
        listing.tensors.push(match header {
            Ok((header, storage)) => place(name.to_owned(), &header, &storage, &mut faults),
            Err(fault) => {
                faults.push(fault);
                Described::unknown(name.to_owned(), Vec::new()).refused("its npy header cannot be read")
            }
        });
    }
    faults.into_iter().next().map_or(Ok(()), Err)
}

async fn read_header(archive: &Archive<'_>, member: &Member) -> Result<(Header, Storage), Stop> {
    let data = archive.locate(member).await?;
    let storage = Storage::of_member(archive, member, &data)?;
    let mut header = header::parse_npy(&archive.content(member, &data, header::SNIFF_BYTES).await?);
    if header.is_err() {
        // Only the header of an array with very many fields is longer.
        header = header::parse_npy(&archive.content(member, &data, 2 * limits::NPY_HEADER_BYTES).await?);
    }
    let header = header.map_err(|cause| Stop::damaged(format!("in its member {}, {cause}", member.label())))?;
    Ok((header, storage))
}

fn place(name: String, header: &Header, storage: &Storage, faults: &mut Vec<Stop>) -> (Tensor, Placement) {
    let array = &header.tensors[0];
    let elements = array.elements().unwrap_or(u64::MAX);
    let stride = |axis: usize| array.shape[..axis].iter().fold(1u64, |product, &size| product.saturating_mul(size));
    let described = Described {
        name,
        dtype: array.dtype.clone(),
        width: array.bytes().checked_div(elements).unwrap_or(0),
        shape: array.shape.clone(),
        strides: header.is_column_major.then(|| (0..array.shape.len()).map(stride).collect()),
        offset: header.data_start,
    };
    if header.is_big_endian {
        described.refused("big-endian data is not decoded")
    } else if array.dtype == "structured" || described.width == 0 && elements > 0 {
        described.refused("arrays of records or of Python objects are not decoded")
    } else {
        described.placed_in(storage, faults)
    }
}
