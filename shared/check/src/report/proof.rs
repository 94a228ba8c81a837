//! What was proved of the weights that are right.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::human;

/// From the strongest to the weakest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Proof {
    /// It has the same values, or their exact cast.
    Equal,
    /// Each value has the code that its stored scale gives it.
    Rounded,
    /// Only its error is plausible.
    Close,
}

impl fmt::Display for Proof {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ProofCounts {
    pub equal: usize,
    pub rounded: usize,
    pub close: usize,
}

impl FromIterator<Proof> for ProofCounts {
    fn from_iter<I: IntoIterator<Item = Proof>>(proofs: I) -> Self {
        let mut counts = Self::default();
        for proof in proofs {
            match proof {
                Proof::Equal => counts.equal += 1,
                Proof::Rounded => counts.rounded += 1,
                Proof::Close => counts.close += 1,
            }
        }
        counts
    }
}

impl ProofCounts {
    /// Those that are not zero.
    pub fn listed(self) -> impl Iterator<Item = (usize, Proof)> {
        let all = [(self.equal, Proof::Equal), (self.rounded, Proof::Rounded), (self.close, Proof::Close)];
        all.into_iter().filter(|(count, _)| *count > 0)
    }
}

impl fmt::Display for ProofCounts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let words = |(count, proof)| format!("{} {proof}", human::number(count as u64));
        f.write_str(&self.listed().map(words).collect::<Vec<_>>().join(", "))
    }
}

/// What is left of an adapter's delta in the quantized weights that are right.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DeltaSurvival {
    /// The multiple of the delta that the weights hold, and its standard error.
    pub kept: f64,
    pub standard_error: f64,
    /// The size of the error of quantizing, over that of the delta.
    pub noise: f64,
}

impl fmt::Display for DeltaSurvival {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [kept, error] = [self.kept, self.standard_error].map(|share| 100.0 * share);
        write!(
            f,
            "Quantizing kept {kept:.0}% (± {error:.0}%) of the delta, under an error of {:.1} times its size",
            self.noise
        )
    }
}
