//! Puts the values of one window together from the chunks that hold them.

use bytes::Bytes;

use super::TensorView;
use super::chunk::Chunk;
use super::pieces::{Piece, pieces};
use crate::quant::{Axis, Codebook, Fetcher, Layout, Recipe, Window};
use crate::source::SourceError;

/// What is copied from a view's chunks.
pub enum Gathering {
    /// Plain floats of one dtype, which are copied as they are stored.
    Bytes { levels: Codebook, bits: u8 },
    /// Codes of one dtype, whose values `f32` would round.
    Codes { levels: Codebook, bits: u8 },
    /// Anything else is decoded first.
    Values,
}

/// The elements of a window, row by row, and how to read them.
pub struct Gathered {
    pub bytes: Bytes,
    pub layout: Layout,
    pub levels: Codebook,
}

/// The recipe of `chunk`, if its values are its codes, which are whole bytes in rows.
fn plain_floats(chunk: &Chunk) -> Option<&Recipe> {
    let recipe @ Recipe { layout, .. } = chunk.encoding.recipe()?;
    let bits = u64::from(layout.bits);
    let is_in_rows = layout.columns == Axis::every(bits) && layout.rows.pattern.is_empty();
    let is_aligned = layout.rows.stride.is_multiple_of(bits);
    let is_float = matches!(recipe.levels, Codebook::BF16 | Codebook::F16 | Codebook::F32);
    (is_in_rows && is_aligned && is_float && recipe.scaling.is_none() && chunk.arithmetic.is_empty()).then_some(recipe)
}

impl Gathering {
    pub fn of(view: &TensorView, chunks: &[Chunk]) -> Self {
        if let Some(wide) = view.recipes().into_iter().find(|recipe| recipe.exceeds_f32()) {
            return Self::Codes { levels: wide.levels.clone(), bits: view.bits_per_value() };
        }
        let is_like = |first: &Recipe, chunk| plain_floats(chunk).is_some_and(|own| own.levels == first.levels);
        match chunks.first().and_then(plain_floats) {
            Some(first) if chunks.iter().all(|chunk| is_like(first, chunk)) => {
                Self::Bytes { levels: first.levels.clone(), bits: first.layout.bits }
            }
            _ => Self::Values,
        }
    }

    /// `window` is one of a view of this `shape`.
    pub async fn gather(
        &self,
        fetcher: &mut Fetcher<'_>,
        chunks: &[Chunk],
        shape: &[u64],
        window: &Window,
    ) -> Result<Gathered, SourceError> {
        let pieces = pieces_of(chunks, shape, window);
        let dense = |bytes: Vec<u8>, levels: &Codebook, bits: u8| Gathered {
            bytes: bytes.into(),
            layout: Layout::in_rows(bits, window.width() * u64::from(bits)),
            levels: levels.clone(),
        };
        Ok(match (self, &pieces[..]) {
            // Most windows of a tensor in chunks lie within one of them, and need no copy at all.
            (Self::Bytes { levels, bits }, [only]) if only.is_all_of(window) => {
                let tile = only.chunk.encoding.tile(fetcher, &only.stored).await?;
                let layout = Layout::in_rows(*bits, tile.recipe.layout.rows.stride);
                Gathered { bytes: tile.bytes, layout, levels: levels.clone() }
            }
            (Self::Bytes { levels, bits }, _) => {
                dense(stored_bytes(fetcher, &pieces, window, u64::from(bits / 8)).await?, levels, *bits)
            }
            (Self::Codes { levels, bits }, _) => dense(codes(fetcher, &pieces, window, *bits).await?, levels, *bits),
            (Self::Values, _) => dense(values(fetcher, &pieces, window).await?, &Codebook::F32, 32),
        })
    }
}

pub fn pieces_of<'a>(chunks: &'a [Chunk], shape: &[u64], window: &Window) -> Vec<Piece<'a>> {
    chunks.iter().flat_map(|chunk| pieces(chunk, shape, window)).collect()
}

/// The elements of `window` as they are stored, for `pieces` of plain matrices in rows.
pub async fn stored_bytes(
    fetcher: &mut Fetcher<'_>,
    pieces: &[Piece<'_>],
    window: &Window,
    element_bytes: u64,
) -> Result<Vec<u8>, SourceError> {
    match element_bytes {
        1 => bytes::<1>(fetcher, pieces, window).await,
        2 => bytes::<2>(fetcher, pieces, window).await,
        4 => bytes::<4>(fetcher, pieces, window).await,
        _ => bytes::<8>(fetcher, pieces, window).await,
    }
}

/// For elements of `N` bytes.
async fn bytes<const N: usize>(
    fetcher: &mut Fetcher<'_>,
    pieces: &[Piece<'_>],
    window: &Window,
) -> Result<Vec<u8>, SourceError> {
    let mut gathered = vec![[0; N]; window.elements() as usize];
    for piece in pieces {
        let tile = piece.chunk.encoding.tile(fetcher, &piece.stored).await?;
        let pitch = tile.recipe.layout.rows.stride / 8 / N as u64;
        piece.land(tile.bytes.as_chunks().0, pitch, &mut gathered, window.width() as usize);
    }
    Ok(gathered.into_flattened())
}

async fn codes(
    fetcher: &mut Fetcher<'_>,
    pieces: &[Piece<'_>],
    window: &Window,
    bits: u8,
) -> Result<Vec<u8>, SourceError> {
    let mut gathered = vec![0; window.elements() as usize];
    for piece in pieces {
        let codes = piece.chunk.encoding.codes(fetcher, &piece.stored).await?;
        piece.land(&codes, piece.stored.width(), &mut gathered, window.width() as usize);
    }
    Ok(gathered.into_iter().flat_map(|code| code.to_le_bytes().into_iter().take(usize::from(bits / 8))).collect())
}

async fn values(fetcher: &mut Fetcher<'_>, pieces: &[Piece<'_>], window: &Window) -> Result<Vec<u8>, SourceError> {
    let mut gathered = Vec::new();
    for piece in pieces {
        let mut values = piece.chunk.encoding.values(fetcher, &piece.stored).await?;
        for arithmetic in &piece.chunk.arithmetic {
            arithmetic.apply_to(&mut values);
        }
        let values: Vec<[u8; 4]> = values.into_iter().map(f32::to_le_bytes).collect();
        if piece.is_all_of(window) {
            return Ok(values.into_flattened());
        }
        gathered.resize(window.elements() as usize, [0; 4]);
        piece.land(&values, piece.stored.width(), &mut gathered, window.width() as usize);
    }
    // A window of padding has no piece at all.
    gathered.resize(window.elements() as usize, [0; 4]);
    Ok(gathered.into_flattened())
}
