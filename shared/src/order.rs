//! Sorting that adds little code.
//!
//! The standard library compiles 4 kB anew for every place that sorts, and the viewer has to download
//! it all. These sort positions with one copy, and then move each item once.

use std::cmp::Ordering;

/// Sorts positions, and keeps the order of ties.
pub fn sort(positions: &mut [usize], is_descending: bool, order: &dyn Fn(usize, usize) -> Ordering) {
    positions.sort_by(|&a, &b| if is_descending { order(b, a) } else { order(a, b) });
}

/// Stable sorts, for use in place of `sort_by` and `sort_by_key` in code that the viewer runs.
pub trait Order<T> {
    fn order_by(&mut self, order: impl Fn(&T, &T) -> Ordering);

    /// For a `key` that takes time to work out.
    fn order_by_cached_key<K: Ord>(&mut self, key: impl Fn(&T) -> K);

    fn order_by_key<K: Ord>(&mut self, key: impl Fn(&T) -> K) {
        self.order_by(|a, b| key(a).cmp(&key(b)));
    }
}

impl<T> Order<T> for [T] {
    fn order_by(&mut self, order: impl Fn(&T, &T) -> Ordering) {
        let positions = sorted_positions(self.len(), &|a, b| order(&self[a], &self[b]));
        arrange(positions, &mut |a, b| self.swap(a, b));
    }

    fn order_by_cached_key<K: Ord>(&mut self, key: impl Fn(&T) -> K) {
        let keys: Vec<K> = self.iter().map(key).collect();
        let positions = sorted_positions(self.len(), &|a, b| keys[a].cmp(&keys[b]));
        arrange(positions, &mut |a, b| self.swap(a, b));
    }
}

fn sorted_positions(count: usize, order: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut positions: Vec<usize> = (0..count).collect();
    sort(&mut positions, false, order);
    positions
}

/// Brings the item at `origins[n]` to place `n`, by following each cycle of moves.
fn arrange(mut origins: Vec<usize>, swap: &mut dyn FnMut(usize, usize)) {
    for start in 0..origins.len() {
        let mut place = start;
        loop {
            // A place that is its own origin is done.
            let origin = std::mem::replace(&mut origins[place], place);
            if origin == start {
                break;
            }
            swap(place, origin);
            place = origin;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn it_agrees_with_the_standard_library(mut items in prop::collection::vec((0..9u8, any::<u8>()), 0..60)) {
            let mut expected = items.clone();
            expected.sort_by_key(|item| item.0);
            items.order_by_key(|item| item.0);
            prop_assert_eq!(items, expected);
        }
    }
}
