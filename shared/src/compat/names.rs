//! Earlier names of methods.

use crate::quant::Recipe;

impl Recipe {
    /// The same as [`Recipe::with_dependencies`].
    pub fn family(&self) -> Vec<&Self> {
        self.with_dependencies()
    }
}
