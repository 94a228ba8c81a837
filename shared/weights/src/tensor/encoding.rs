//! The ways in which a stored matrix can hold its values.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::blocks::BlockMatrix;
use super::rotated::RotatedMatrix;
use crate::quant::{Fetcher, LONGEST_READ, Part, Recipe, StoredMatrix, Window};
use crate::source::SourceError;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Encoding {
    Recipe(StoredMatrix),
    Blocks(BlockMatrix),
    Rotated(RotatedMatrix),
}

impl Encoding {
    /// What describes its codes, unless a code gives several values.
    pub fn recipe(&self) -> Option<&Recipe> {
        match self {
            Self::Recipe(matrix) => Some(&matrix.recipe),
            Self::Blocks(_) | Self::Rotated(_) => None,
        }
    }

    /// The stored tensors that hold its values and their scales.
    pub fn parts(&self) -> &[Part] {
        match self {
            Self::Recipe(matrix) | Self::Rotated(RotatedMatrix { matrix, .. }) => &matrix.parts,
            Self::Blocks(blocks) => std::slice::from_ref(&blocks.part),
        }
    }

    /// About how many bytes `window` takes to read. Deflated ones count as they are once inflated.
    pub fn bytes_in(&self, window: &Window) -> u64 {
        match self {
            Self::Recipe(matrix) | Self::Rotated(RotatedMatrix { matrix, .. }) => matrix.recipe.bytes_in(window),
            Self::Blocks(blocks) => blocks.bytes_in(window),
        }
    }

    /// Whether the codes of a `window` that is not empty lie close enough to be read at once.
    pub fn is_one_read(&self, window: &Window) -> bool {
        match self {
            Self::Recipe(matrix) => matrix.recipe.is_one_read(window),
            Self::Blocks(blocks) => {
                let cover = blocks.cover(window);
                cover.end - cover.start <= LONGEST_READ
            }
            Self::Rotated(rotated) => rotated.matrix.recipe.is_one_read(&rotated.cover(window)),
        }
    }

    /// The values of a `window` that is one read, row by row.
    pub async fn values(&self, fetcher: &mut Fetcher<'_>, window: &Window) -> Result<Vec<f32>, SourceError> {
        match self {
            Self::Recipe(matrix) => matrix.values(fetcher, window.clone()).await,
            Self::Blocks(blocks) => blocks.values(fetcher, window).await,
            Self::Rotated(rotated) => rotated.values(fetcher, window).await,
        }
    }

    /// The same as codes, for values that `f32` would round.
    pub async fn codes(&self, fetcher: &mut Fetcher<'_>, window: &Window) -> Result<Vec<u64>, SourceError> {
        let tile = self.matrix()?.tile(fetcher, window.clone()).await?;
        Ok(window.rows.clone().flat_map(|row| tile.codes(row)).collect())
    }

    /// The same as bytes, for a plain matrix in rows, with how far apart those start.
    pub async fn rows(&self, fetcher: &mut Fetcher<'_>, window: &Window) -> Result<(Bytes, u64), SourceError> {
        self.matrix()?.rows(fetcher, window).await
    }

    fn matrix(&self) -> Result<&StoredMatrix, SourceError> {
        match self {
            Self::Recipe(matrix) => Ok(matrix),
            Self::Blocks(_) | Self::Rotated(_) => Err(SourceError::other("its values have no codes of their own")),
        }
    }
}
