//! AWQ and SmoothQuant divide each column of a weight by a factor, and multiply its input by that.

use super::formats::SMOOTHING;
use super::{Axis, Groups, Layout, Recipe, Scaling, Weight};

impl Weight {
    /// Its values times the factors that are stored for its inputs, if any are. That is what the
    /// layer computes with, and so what has to agree with another checkpoint.
    pub(crate) fn unsmoothed(&self) -> Option<Recipe> {
        let (_, factors) = self.activation_scales.iter().find(|(role, _)| role == SMOOTHING)?;
        let mut recipe = self.recipe().ok()?.clone();
        let scaling = recipe.scaling.take().filter(|scaling| scaling.zero.is_none() && scaling.bias.is_none())?;
        if factors.size != [1, recipe.size[1]] {
            return None;
        }
        // The factors, the same in every row, become a scale for each value. The weight's own scales go on those.
        let layout = Layout { rows: Axis::every(0), ..factors.layout.clone() };
        let each = Recipe { size: recipe.size, layout, scaling: Some(scaling), ..factors.clone() };
        Some(recipe.scaled(Scaling::new(Groups::in_rows(1), each)))
    }
}
