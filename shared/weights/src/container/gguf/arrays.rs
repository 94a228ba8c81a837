//! The long arrays of GGUF metadata, such as a vocabulary. A [`Listing`] keeps only their first
//! items, so that `peek` stays quick and small; the rest is read when someone asks for it.

use super::{ARRAY, Cursor};
use crate::container::header::Stop;
use crate::container::{Listing, MetaValue};
use crate::source::{Location, Source, SourceError};

/// All items of each array whose key `is_wanted`, with that key. `header` is that of the file at `at`.
pub async fn read_arrays(
    source: &dyn Source,
    at: &Location,
    header: &Listing,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<Vec<(String, Vec<MetaValue>)>, SourceError> {
    // A file without tensors may end before the padding that would precede their data.
    let mut bytes = Vec::new();
    crate::source::Reader::new(source, at).fill(&mut bytes, header.data_start).await?;
    arrays(&bytes, is_wanted).map_err(|_| SourceError::other("the file has changed since its header was read"))
}

fn arrays(bytes: &[u8], is_wanted: impl Fn(&str) -> bool) -> Result<Vec<(String, Vec<MetaValue>)>, Stop> {
    let (mut cursor, _, key_count) = Cursor::at_metadata(bytes)?;
    let mut arrays = Vec::new();
    for _ in 0..key_count {
        let (key, kind) = (cursor.text()?, cursor.integer(4)?);
        if kind == ARRAY && is_wanted(&key) {
            let (item_kind, length) = (cursor.integer(4)?, cursor.integer(8)?);
            let items = (0..length).map(|_| cursor.value(item_kind, 1)).collect::<Result<_, _>>()?;
            arrays.push((key.into_owned(), items));
        } else {
            cursor.value(kind, 0)?;
        }
    }
    Ok(arrays)
}
