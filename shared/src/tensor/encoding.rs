//! The ways in which a stored matrix can hold its values.

use serde::{Deserialize, Serialize};

use super::assembled::AssembledMatrix;
use super::blocks::BlockMatrix;
use super::rotated::RotatedMatrix;
use crate::quant::{ByteRange, Fetcher, LONGEST_READ, Recipe, Tile, Window};
use crate::source::SourceError;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Encoding {
    Recipe(Recipe),
    /// Plain values in a deflate stream. The recipe's byte range counts in what `member` inflates to.
    Deflated {
        member: ByteRange,
        recipe: Recipe,
    },
    Blocks(BlockMatrix),
    Rotated(RotatedMatrix),
    Assembled(AssembledMatrix),
}

impl Encoding {
    /// What describes its codes, unless a code gives several values.
    pub fn recipe(&self) -> Option<&Recipe> {
        match self {
            Self::Recipe(recipe) | Self::Deflated { recipe, .. } => Some(recipe),
            Self::Assembled(matrix) => matrix.encoding.recipe(),
            Self::Blocks(_) | Self::Rotated(_) => None,
        }
    }

    /// The bytes in files that hold its values and their scales.
    pub fn byte_ranges(&self) -> Vec<&ByteRange> {
        match self {
            Self::Recipe(recipe) => recipe.byte_ranges(),
            Self::Deflated { member, .. } => vec![member],
            Self::Assembled(matrix) => matrix.byte_ranges(),
            Self::Blocks(blocks) => vec![&blocks.bytes],
            Self::Rotated(rotated) => rotated.recipe.byte_ranges(),
        }
    }

    /// About how many bytes `window` takes to read. Deflated ones count as they are once inflated.
    pub fn bytes_in(&self, window: &Window) -> u64 {
        match self {
            Self::Recipe(recipe) | Self::Deflated { recipe, .. } => recipe.bytes_in(window),
            Self::Assembled(matrix) => matrix.encoding.bytes_in(window),
            Self::Blocks(blocks) => blocks.bytes_in(window),
            Self::Rotated(rotated) => rotated.recipe.bytes_in(window),
        }
    }

    /// Whether the codes of a `window` that is not empty lie close enough to be read at once.
    pub fn is_one_read(&self, window: &Window) -> bool {
        match self {
            Self::Recipe(recipe) | Self::Deflated { recipe, .. } => recipe.is_one_read(window),
            Self::Assembled(matrix) => matrix.encoding.is_one_read(window),
            Self::Blocks(blocks) => {
                let cover = blocks.cover(window);
                cover.end - cover.start <= LONGEST_READ
            }
            Self::Rotated(rotated) => rotated.recipe.is_one_read(&rotated.cover(window)),
        }
    }

    /// Whether it can only be read front to back.
    pub fn is_sequential(&self) -> bool {
        match self {
            Self::Assembled(matrix) => matrix.stand_ins.iter().any(|stand_in| stand_in.view.is_sequential()),
            _ => matches!(self, Self::Deflated { .. }),
        }
    }

    /// The values of a `window` that is one read, row by row.
    pub async fn values(&self, fetcher: &mut Fetcher<'_>, window: &Window) -> Result<Vec<f32>, SourceError> {
        if let Self::Assembled(matrix) = self {
            return matrix.values(fetcher, window).await;
        }
        if let Self::Blocks(blocks) = self {
            return blocks.values(fetcher, window).await;
        }
        if let Self::Rotated(rotated) = self {
            return rotated.values(fetcher, window).await;
        }
        let mut values = Vec::new();
        self.tile(fetcher, window).await?.decode(window.rows.clone(), &mut values);
        Ok(values)
    }

    /// The same as codes, for values that `f32` would round.
    pub async fn codes(&self, fetcher: &mut Fetcher<'_>, window: &Window) -> Result<Vec<u64>, SourceError> {
        let tile = self.tile(fetcher, window).await?;
        Ok(window.rows.clone().flat_map(|row| tile.codes(row)).collect())
    }

    pub async fn tile(&self, fetcher: &mut Fetcher<'_>, window: &Window) -> Result<Tile<'_>, SourceError> {
        match self {
            Self::Recipe(recipe) => fetcher.tile(recipe, window.clone()).await,
            Self::Deflated { member, recipe } => fetcher.inflated_tile(member, recipe, window.clone()).await,
            Self::Blocks(_) | Self::Rotated(_) | Self::Assembled(_) => {
                Err(SourceError::other("its values have no codes of their own"))
            }
        }
    }
}
