//! What digests prove of each pair of weights.

use super::side::Recorded;
use crate::check::compare::Row;
use crate::model::TensorRef;
use crate::pairing::{Match, Pair};
use crate::receipt::TensorDigest;

const OTHER_LAYOUT: &str = "the two sides lay it out differently, so their digests prove nothing";
const OTHER_FORMAT: &str = "its dtype or format differs, so its digests prove nothing";
const OTHER_NAMES: &str = "GGUF has other names and layouts, so digests cannot tell whether the other side has it";
const NO_DIGEST: &str = "it was not hashed";

pub struct Judge<'a> {
    pub sides: [&'a Recorded<'a>; 2],
    /// For each side, whether it may have weights that it does not list.
    pub may_hide: [bool; 2],
}

impl Judge<'_> {
    pub fn rows<'t>(&self, pair: &Pair<'t>) -> Vec<Row<'t>> {
        let doubted = |tensor: TensorRef<'t>, why: &str| Row::lone(tensor).not_checked(why);
        match pair {
            Pair::Matched(both) => vec![self.matched(both)],
            Pair::Group { .. } => pair.tensors().into_iter().map(|tensor| doubted(tensor, OTHER_LAYOUT)).collect(),
            Pair::Tied { copy, twin, .. } if self.are_equal(*copy, *twin) != Ok(false) => {
                let why = format!("it may be tied to {}, which only a config tells", twin.name);
                vec![doubted(*copy, &why)]
            }
            Pair::Tied { copy: tensor, .. } | Pair::Lone(tensor) => vec![self.lone(*tensor)],
            Pair::Unsure(tensor, why) => vec![doubted(*tensor, why)],
            Pair::Excluded(..) => Vec::new(),
        }
    }

    fn lone<'t>(&self, tensor: TensorRef<'t>) -> Row<'t> {
        let row = Row::lone(tensor);
        if self.sides[0].is_gguf != self.sides[1].is_gguf {
            row.not_checked(OTHER_NAMES)
        } else if self.may_hide[tensor.id.side.opposite() as usize] {
            row.not_checked("it may be in a file whose tensors were not read")
        } else {
            row
        }
    }

    fn matched<'t>(&self, both: &Match<'t>) -> Row<'t> {
        if !both.base.steps.is_empty() || !both.other.steps.is_empty() {
            return Row::changed(both).not_checked(OTHER_LAYOUT);
        }
        if both.is_reshaped() {
            return Row::reshaped(both);
        }
        match self.are_equal(both.base.tensor, both.other.tensor) {
            Ok(true) => Row::changed(both).identical(),
            Ok(false) => Row::changed(both).with_remark("its digest differs"),
            Err(why) => Row::changed(both).not_checked(why),
        }
    }

    /// Or why their digests cannot tell.
    fn are_equal(&self, a: TensorRef, b: TensorRef) -> Result<bool, &'static str> {
        let [own, others] = [a, b].map(|tensor| self.sides[tensor.id.side as usize].parts(tensor));
        let pairs = || own.iter().zip(others);
        let is_stored_alike = |(a, b): (&&TensorDigest, &&TensorDigest)| {
            a.dtype == b.dtype && a.shape == b.shape && (own.len() == 1 || role(a) == role(b))
        };
        if a.format != b.format || own.len() != others.len() || !pairs().all(is_stored_alike) {
            return Err(OTHER_FORMAT);
        }
        if pairs().any(|(a, b)| a.digest.is_none() || b.digest.is_none()) {
            return Err(NO_DIGEST);
        }
        Ok(pairs().all(|(a, b)| a.digest == b.digest))
    }
}

/// Such as `weight_scale`.
fn role(tensor: &TensorDigest) -> &str {
    tensor.name.rsplit('.').next().unwrap_or_default()
}
