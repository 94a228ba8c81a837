//! Makes weights of stored tensors. Like weights share their format, shape and recipe.

use std::mem::{Discriminant, discriminant};
use std::sync::Arc;

use arcstr::ArcStr;
use foldhash::HashMap;

use super::weight::Undecoded;
use super::{Codebook, Part, Recipe, StoredMatrix, UNKNOWN, Weight, formats, matrix};
use crate::container::Holds;
use crate::dtype::{DType, element_count};
use crate::name::{Kind, Role};
use crate::pool::Pool;
use crate::tensor::{Stored, TensorView, Unread};

#[derive(Default)]
pub struct Builder {
    pub formats: Pool<ArcStr>,
    pub shapes: Pool<Arc<[u64]>>,
    /// The latest recipe for each size and kind of code. The next one is nearly always equal to it.
    recipes: HashMap<([u64; 2], Discriminant<Codebook>), Arc<Recipe>>,
}

impl Builder {
    /// `stored` as a weight of its own, even if it is only the scales of another.
    pub fn plain(&mut self, stored: &Stored) -> Weight {
        let values = self.plain_values(stored).map_err(|why| Undecoded::from_stored(stored, why));
        single(stored, values)
    }

    fn plain_values(&mut self, stored: &Stored) -> Result<TensorView, Unread> {
        let part = stored.elements.clone()?;
        if stored.is_big_endian() {
            return Err(Unread::BigEndian);
        }
        match (stored.values(matrix(&stored.shape)).ok().or_else(|| formats::gguf::recipe(stored)), part) {
            (Some(_), Part::Gathered { view, .. }) if stored.dtype.bits().is_some() => Ok(view),
            (Some(recipe), _) => {
                let own = self.matrix(recipe, |_| stored)?;
                Ok(TensorView::stored(stored.shape.clone(), own)?)
            }
            (None, part) => TensorView::from_blocks(stored.dtype, &stored.shape, part)
                .ok_or_else(|| Unread::UnknownDtype(stored.dtype_name())),
        }
    }

    /// `find` gives the stored tensor that each part of `recipe` stands for.
    pub fn matrix<'a>(
        &mut self,
        recipe: Recipe,
        find: impl Fn(usize) -> &'a Stored<'a>,
    ) -> Result<StoredMatrix, Unread> {
        let mut made = StoredMatrix::new(recipe, |part| match find(part) {
            stored if stored.is_big_endian() => Err(Unread::BigEndian),
            stored => stored.elements.clone(),
        })?;
        let key = (made.recipe.size, discriminant(&made.recipe.levels));
        match self.recipes.get(&key) {
            Some(latest) if *latest == made.recipe => made.recipe = latest.clone(),
            _ => _ = self.recipes.insert(key, made.recipe.clone()),
        }
        Ok(made)
    }
}

/// One of the tensors of a module that is packed in an unknown way.
pub fn of_unknown_packing(stored: &Stored, why: &ArcStr) -> Weight {
    let values = Err(Undecoded::from_stored(stored, Unread::UnknownPacking(why.clone())));
    Weight { format: arcstr::literal!(UNKNOWN), dtype: DType::Other, parameters: None, ..single(stored, values) }
}

/// A weight with these `values`, which is like `stored` in all else.
fn single(stored: &Stored, values: Result<TensorView, Box<Undecoded>>) -> Weight {
    let mut role = Role::from_name(stored.name);
    if stored.file.listing.holds == Holds::OptimizerState {
        role.kind = Kind::OptimizerState;
    }
    Weight {
        name: stored.name.clone(),
        role,
        format: stored.dtype_name(),
        dtype: stored.dtype,
        shape: stored.shape.clone(),
        parameters: element_count(&stored.shape).filter(|_| stored.dtype != DType::Unknown),
        bytes: stored.bytes,
        file: stored.file.name.clone(),
        holds: stored.file.listing.holds,
        stored: Default::default(),
        activation_scales: Default::default(),
        values,
    }
}
