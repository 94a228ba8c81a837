//! A quantized matrix whose codes or scales are themselves strided, deflated or saved in chunks.
//!
//! Its recipe is made as if each such tensor lay in one piece past the end of its file. Reads of
//! those places are answered by gathering the tensor's bytes from where they really are.

use std::ops::Range;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::lock::Mutex;
use serde::{Deserialize, Serialize};

use super::TensorView;
use super::encoding::Encoding;
use crate::quant::{ByteRange, Fetcher, Window};
use crate::source::{Located, Location, Reading, Source, SourceError, Span};

/// A stored tensor, and the place at which recipes take it to lie.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StandIn {
    pub place: ByteRange,
    /// Its elements are plain, and of whole bytes.
    pub view: TensorView,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AssembledMatrix {
    pub encoding: Box<Encoding>,
    pub stand_ins: Vec<StandIn>,
}

impl StandIn {
    /// The bytes in `range` of its place, which is not empty.
    async fn read(&self, fetcher: &mut Fetcher<'_>, range: Range<u64>) -> Result<Bytes, SourceError> {
        let whole = self.view.whole();
        let element_bytes = self.place.bytes / whole.elements();
        let [first, last] = [range.start, range.end - 1].map(|byte| (byte - self.place.offset) / element_bytes);
        let (rows, width) = (first / whole.width()..last / whole.width() + 1, whole.width());
        let columns = if rows.end - rows.start == 1 { first % width..last % width + 1 } else { 0..width };
        let start = self.place.offset + (rows.start * width + columns.start) * element_bytes;
        let bytes = self.view.stored_bytes(fetcher, &Window { rows, columns }, element_bytes).await?;
        Ok(Bytes::from(bytes).slice((range.start - start) as usize..(range.end - start) as usize))
    }
}

impl AssembledMatrix {
    /// A stand-in's place is in a file that holds some of its tensor, so these name the right files.
    pub fn byte_ranges(&self) -> Vec<&ByteRange> {
        let gathered = self.stand_ins.iter().flat_map(|stand_in| stand_in.view.byte_ranges());
        self.encoding.byte_ranges().into_iter().chain(gathered).collect()
    }

    /// The values of a `window` that is one read, row by row.
    pub async fn values(&self, fetcher: &mut Fetcher<'_>, window: &Window) -> Result<Vec<f32>, SourceError> {
        let source = WithStandIns { stand_ins: &self.stand_ins, fetcher: Mutex::new(fetcher) };
        Box::pin(self.encoding.values(&mut Fetcher::new(&source), window)).await
    }
}

/// Serves only the ranged reads that a [`Fetcher`] makes.
struct WithStandIns<'a, 's> {
    stand_ins: &'a [StandIn],
    fetcher: Mutex<&'a mut Fetcher<'s>>,
}

#[async_trait(?Send)]
impl Source for WithStandIns<'_, '_> {
    async fn locate(&self, _: &Location) -> Result<Located, SourceError> {
        Err(SourceError::missing())
    }

    async fn open(&self, _: &Location, _: Span) -> Result<Reading, SourceError> {
        Err(SourceError::missing())
    }

    async fn pause(&self, _: Duration) {}

    async fn read(&self, at: &Location, range: Range<u64>) -> Result<Bytes, SourceError> {
        let mut fetcher = self.fetcher.lock().await;
        let holds = |StandIn { place, .. }: &&StandIn| {
            *place.at == *at && (place.offset..place.offset + place.bytes).contains(&range.start)
        };
        match self.stand_ins.iter().find(holds) {
            Some(stand_in) => stand_in.read(&mut fetcher, range).await,
            None => {
                let bytes = range.end - range.start;
                fetcher.read(&ByteRange { at: at.clone().into(), offset: range.start, bytes }, 0..bytes).await
            }
        }
    }
}
