//! The colour scale of a layer map.

/// Divides the amounts of one map into steps, so that the colours rank its cells.
///
/// A scale from zero would give a quantization, whose errors are all alike, one colour. Ranks
/// alone would hide how far an outlier stands out. A cell's place is therefore the mean of its
/// rank and of its logarithmic place between the smallest and the largest.
#[derive(Debug)]
pub struct RankScale {
    /// The positive amounts, in order and each once.
    amounts: Vec<f64>,
}

impl RankScale {
    pub const STEPS: usize = 7;

    pub fn new(amounts: impl IntoIterator<Item = f64>) -> Self {
        let mut amounts: Vec<f64> = amounts.into_iter().filter(|amount| amount.is_finite() && *amount > 0.0).collect();
        amounts.sort_by(f64::total_cmp);
        amounts.dedup();
        Self { amounts }
    }

    /// Zero for no amount, and else from one to [`Self::STEPS`].
    pub fn step(&self, amount: f64) -> usize {
        let [smallest, .., largest] = self.amounts[..] else {
            return if amount > 0.0 { Self::STEPS.div_ceil(2) } else { 0 };
        };
        if amount <= 0.0 {
            return 0;
        }
        let by_rank = self.amounts.partition_point(|other| *other < amount) as f64 / (self.amounts.len() - 1) as f64;
        let by_size = (amount / smallest).ln() / (largest / smallest).ln();
        let place = (by_rank + by_size) / 2.0;
        ((place * Self::STEPS as f64) as usize + 1).min(Self::STEPS)
    }

    /// Each step that is in use, with its largest amount: the legend.
    pub fn largest_of_each_step(&self) -> Vec<(usize, f64)> {
        let steps = self.amounts.chunk_by(|a, b| self.step(*a) == self.step(*b));
        steps.filter_map(<[f64]>::last).map(|&largest| (self.step(largest), largest)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn steps(amounts: &[f64]) -> Vec<usize> {
        let scale = RankScale::new(amounts.iter().copied());
        amounts.iter().map(|&amount| scale.step(amount)).collect()
    }

    #[test]
    fn errors_that_are_all_alike_still_get_every_colour() {
        assert_eq!(steps(&[0.0, 0.091, 0.092, 0.093, 0.094, 0.095, 0.096, 0.097]), [0, 1, 2, 3, 4, 5, 6, 7]);
    }

    #[test]
    fn an_outlier_stands_alone_and_leaves_the_others_ranked() {
        assert_eq!(steps(&[0.091, 0.092, 0.093, 0.094, 0.095, 0.096, 9.0]), [1, 1, 2, 2, 3, 3, 7]);
        assert_eq!(RankScale::new([0.1, 0.11, 0.11, 9.0]).largest_of_each_step(), [(1, 0.1), (2, 0.11), (7, 9.0)]);
    }

    #[test]
    fn one_amount_ranks_nothing() {
        assert_eq!(steps(&[0.5, 0.0, 0.5]), [4, 0, 4]);
    }
}
