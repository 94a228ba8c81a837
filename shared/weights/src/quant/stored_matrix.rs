//! A recipe, and the stored tensors that it is applied to.

use std::convert::Infallible;
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Axis, Codebook, Fetcher, Groups, Layout, Part, Recipe, Scaling, Tile, Window};
use crate::source::SourceError;

/// All that it takes to decode one matrix. Like matrices share their recipe, so each takes little memory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredMatrix {
    pub recipe: Arc<Recipe>,
    /// What [`Recipe::part`] counts in. Each is used, and its codes come first.
    pub parts: Parts,
}

/// Most matrices have one part, which then needs no allocation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Parts {
    One(Part),
    Several(Box<[Part]>),
}

impl From<Vec<Part>> for Parts {
    fn from(parts: Vec<Part>) -> Self {
        match <[Part; 1]>::try_from(parts) {
            Ok([only]) => Self::One(only),
            Err(several) => Self::Several(several.into()),
        }
    }
}

impl Deref for Parts {
    type Target = [Part];

    fn deref(&self) -> &[Part] {
        match self {
            Self::One(only) => std::slice::from_ref(only),
            Self::Several(several) => several,
        }
    }
}

impl StoredMatrix {
    /// `find_part` gives the part that each number in `recipe` stands for.
    pub fn new<E>(mut recipe: Recipe, find_part: impl Fn(usize) -> Result<Part, E>) -> Result<Self, E> {
        let mut numbers = Vec::new();
        recipe.renumber_parts(&mut numbers);
        let mut parts = Vec::with_capacity(numbers.len());
        for number in numbers {
            parts.push(find_part(number)?);
        }
        Ok(Self { recipe: recipe.into(), parts: parts.into() })
    }

    /// One without scales, whose codes of `bits` each follow one another in `part`.
    pub fn plain(size: [u64; 2], part: Part, levels: Codebook, bits: u8) -> Self {
        let recipe = Recipe::new(size, 0, Layout::in_rows(bits, size[1] * u64::from(bits)), levels);
        Self { recipe: recipe.into(), parts: Parts::One(part) }
    }

    /// The matrix of its scales, if it has any.
    pub fn scales(&self) -> Option<Self> {
        Some(self.operand(&self.recipe.scaling.as_ref()?.scale))
    }

    /// The matrix of its zero points, if it has any. An offset in their levels does not carry here.
    pub fn zero_points(&self) -> Option<Self> {
        Some(self.operand(self.recipe.scaling.as_ref()?.zero.as_ref()?))
    }

    /// The row that gives each column's group, if one is stored.
    pub fn group_index(&self) -> Option<Self> {
        let Groups::Indexed(index) = &self.recipe.scaling.as_ref()?.groups else { return None };
        Some(self.operand(index))
    }

    /// The matrix of a `recipe` within its own.
    fn operand(&self, recipe: &Recipe) -> Self {
        let Ok(operand) = Self::new(recipe.clone(), |number| Ok::<_, Infallible>(self.parts[number].clone()));
        operand
    }

    /// The same with each column multiplied by one of `factors`, which are one plain row.
    pub(super) fn times_columns(&self, factors: &Self) -> Option<Self> {
        let mut recipe = Recipe::clone(&self.recipe);
        let scaling = recipe.scaling.take().filter(|scaling| scaling.zero.is_none() && scaling.bias.is_none())?;
        if factors.recipe.size != [1, recipe.size[1]] {
            return None;
        }
        // The factors, the same in every row, become a scale for each value. The matrix's own scales go on those.
        let layout = Layout { rows: Axis::every(0), ..factors.recipe.layout.clone() };
        let each = Recipe::new(recipe.size, self.parts.len(), layout, factors.recipe.levels.clone()).scaled(*scaling);
        let recipe = recipe.scaled(Scaling::new(Groups::in_rows(1), each));
        Some(Self { recipe: recipe.into(), parts: [&self.parts[..], &factors.parts[..]].concat().into() })
    }

    /// Whether `other` differs in nothing but where its bytes are, so that equal bytes give equal values.
    pub fn decodes_like(&self, other: &Self) -> bool {
        self.recipe == other.recipe && self.parts.iter().map(Part::bytes).eq(other.parts.iter().map(Part::bytes))
    }

    /// The codes of `window`, which is not empty, with their scales decoded.
    pub async fn tile(&self, fetcher: &mut Fetcher<'_>, window: Window) -> Result<Tile<'_>, SourceError> {
        fetcher.tile(&self.parts, &self.recipe, window).await
    }

    /// The values of a `window` that fits in memory, row by row.
    pub async fn values(&self, fetcher: &mut Fetcher<'_>, window: Window) -> Result<Vec<f32>, SourceError> {
        fetcher.values(&self.parts, &self.recipe, window).await
    }
}
