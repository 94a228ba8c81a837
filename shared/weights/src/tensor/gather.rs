//! Puts the values of one window together from the chunks that hold them.

use bytes::Bytes;

use super::TensorView;
use super::chunk::Chunk;
use super::pieces::{Piece, pieces};
use crate::quant::{Codebook, Fetcher, Layout, Order, Recipe, Window};
use crate::source::SourceError;

/// What is copied from a view's chunks.
pub enum Gathering {
    /// Plain numbers of one dtype, which are copied as they are stored.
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

/// Whether its values are its codes, which are whole bytes and mean zero if those are zero, as padding is.
pub fn is_copied_as_bytes(recipe: &Recipe) -> bool {
    let has_other_zero = matches!(recipe.levels, Codebook::E8M0 | Codebook::Listed(_) | Codebook::Stored(_))
        || matches!(recipe.levels, Codebook::Unsigned(offset) if offset != 0);
    matches!(recipe.plain_width(), Some(1 | 2 | 4 | 8)) && !has_other_zero
}

/// The recipe of `chunk`, if its elements can be copied as they are stored.
fn plain_numbers(chunk: &Chunk) -> Option<&Recipe> {
    let is_plain = |recipe: &&Recipe| is_copied_as_bytes(recipe) && recipe.layout.order() == Order::ByRows;
    chunk.encoding.recipe().filter(is_plain).filter(|_| chunk.arithmetic.is_empty())
}

impl Gathering {
    pub fn of(view: &TensorView, chunks: &[Chunk]) -> Self {
        let is_like = |first: &Recipe, chunk| {
            plain_numbers(chunk).is_some_and(|own| own.levels == first.levels && own.layout.bits == first.layout.bits)
        };
        let common = chunks.first().and_then(plain_numbers).filter(|first| chunks.iter().all(|it| is_like(first, it)));
        if let Some(common) = common {
            return Self::Bytes { levels: common.levels.clone(), bits: common.layout.bits };
        }
        match view.recipes().into_iter().find(|recipe| recipe.exceeds_f32()) {
            Some(wide) => Self::Codes { levels: wide.levels.clone(), bits: view.bits_per_value() },
            None => Self::Values,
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
                let (bytes, pitch) = only.chunk.encoding.rows(fetcher, &only.stored).await?;
                Gathered { bytes, layout: Layout::in_rows(*bits, 8 * pitch), levels: levels.clone() }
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
) -> Result<Vec<u8>, SourceError>
where
    [u8; N]: bytemuck::Pod,
{
    let mut gathered = vec![[0; N]; window.elements() as usize];
    for piece in pieces {
        let (bytes, pitch) = piece.chunk.encoding.rows(fetcher, &piece.stored).await?;
        piece.land(bytes.as_chunks().0, pitch / N as u64, &mut gathered, window.width() as usize);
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
