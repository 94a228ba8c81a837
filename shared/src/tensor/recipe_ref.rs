//! A recipe that a view owns, or borrows from a checkpoint's weights.
//!
//! A check has a view of every weight at once, and with its scales a recipe takes over a kilobyte.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::quant::{Recipe, Weights};

/// It is compared, shown and serialised as the recipe itself.
pub enum RecipeRef {
    Own(Box<Recipe>),
    /// The weight at this position has a recipe.
    OfWeight(Arc<Weights>, usize),
}

impl Deref for RecipeRef {
    type Target = Recipe;

    fn deref(&self) -> &Recipe {
        match self {
            Self::Own(recipe) => recipe,
            Self::OfWeight(weights, position) => weights.all[*position].recipe().expect("the weight has a recipe"),
        }
    }
}

impl From<Recipe> for RecipeRef {
    fn from(recipe: Recipe) -> Self {
        Self::Own(recipe.into())
    }
}

impl PartialEq for RecipeRef {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl fmt::Debug for RecipeRef {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        Recipe::fmt(self, f)
    }
}

impl Serialize for RecipeRef {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Recipe::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for RecipeRef {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Recipe::deserialize(deserializer).map(Self::from)
    }
}
