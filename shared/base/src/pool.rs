//! Lets equal values share their memory. A checkpoint has many tensors, but few shapes and formats.

use std::borrow::Borrow;
use std::hash::Hash;

/// One copy of each value that was asked for. `T` is cheap to clone.
pub struct Pool<T>(foldhash::HashSet<T>);

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self(foldhash::HashSet::default())
    }
}

impl<T: Clone + Eq + Hash> Pool<T> {
    pub fn share<Q: Eq + Hash + ?Sized>(&mut self, value: &Q) -> T
    where
        T: Borrow<Q> + for<'a> From<&'a Q>,
    {
        if let Some(shared) = self.0.get(value) {
            return shared.clone();
        }
        let shared = T::from(value);
        self.0.insert(shared.clone());
        shared
    }
}
