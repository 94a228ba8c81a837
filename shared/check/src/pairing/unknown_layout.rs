//! Two sides may hold one model under names that no rule pairs. A weight is then not known to be missing.
//!
//! A family of which some members are paired is understood, so a member that is left over is lost. Any other
//! weight may be among what the opposite side has left over, if that is large enough to hold it.

use foldhash::HashSet;

use super::{Doubt, Pair, Pairing};
use crate::human;
use crate::ids::Side;
use crate::model::TensorRef;
use crate::name::{Kind, family, path};
use crate::verdict::Finding;

const DOUBT: &str = "the two sides name their weights in different ways, so it may be there under another name";

/// An export may leave out a part of its source, such as a safety checker or a tied head, but not more than this.
const SMALLEST_SHARE: f64 = 0.5;

/// With fewer weights left over on a side, `diff` just lists them as removed and added.
const FEWEST_FOR_DIFF: usize = 3;

/// For `diff`, in which either side may have parts of its own. The layouts differ if most of both is left over.
pub fn apply_to_diff(pairing: &mut Pairing) {
    let left_over = Side::BOTH.map(|side| left_over(pairing, side));
    let is_most_of_side = |side: Side| {
        let (own, all) = (&left_over[side as usize], Vec::from_iter(pairing.checkpoint(side).tensors(side)));
        own.len() >= FEWEST_FOR_DIFF && size(own) >= SMALLEST_SHARE * size(&all)
    };
    let [base, other] = left_over.each_ref().map(|tensors| size(tensors));
    if Side::BOTH.into_iter().all(is_most_of_side) && base.min(other) >= SMALLEST_SHARE * base.max(other) {
        doubt(pairing, left_over);
    }
}

/// For a conversion or a merge, which must have all of its source.
pub fn apply_to_proof(pairing: &mut Pairing) {
    let [mut sources, converted] = Side::BOTH.map(|side| left_over(pairing, side));
    let has_unknown_size = converted.iter().any(|tensor| tensor.parameters.is_none());
    if size(&converted) < SMALLEST_SHARE * size(&sources) && !has_unknown_size {
        // Much is surely lost. What was kept under another name would still have its size.
        let sizes: HashSet<Option<u64>> = converted.iter().map(|tensor| tensor.parameters).collect();
        sources.retain(|tensor| sizes.contains(&tensor.parameters));
    }
    if !sources.is_empty() && !converted.is_empty() {
        doubt(pairing, [sources, converted]);
    }
}

/// The unpaired weights of `side` that belong to nothing that is paired.
fn left_over<'a>(pairing: &Pairing<'a>, side: Side) -> Vec<TensorRef<'a>> {
    let mut unpaired = pairing.unpaired(side);
    if unpaired.is_empty() || pairing.unpaired(side.opposite()).is_empty() {
        return Vec::new();
    }
    let matches = pairing.pairs.iter().flat_map(Pair::matches);
    let paired: Vec<&str> = matches.map(|both| both.operand(side).tensor.name()).collect();
    let families: HashSet<String> = paired.iter().map(|name| family::family(name)).collect();
    let modules: HashSet<&str> = paired.iter().map(|name| path::parent(name)).collect();
    let is_understood = |tensor: &TensorRef| {
        let is_part_of_module = matches!(tensor.role.kind, Kind::Bias | Kind::Scale | Kind::Mask);
        families.contains(&family::family(tensor.name()))
            || is_part_of_module && modules.contains(path::parent(tensor.name()))
    };
    unpaired.retain(|tensor| !is_understood(tensor));
    unpaired
}

/// In values, or in bytes where the packing is unknown.
fn size(tensors: &[TensorRef]) -> f64 {
    tensors.iter().map(|tensor| tensor.parameters.unwrap_or(tensor.bytes) as f64).sum()
}

fn doubt<'a>(pairing: &mut Pairing<'a>, left_over: [Vec<TensorRef<'a>>; 2]) {
    let [base, other] = left_over.each_ref().map(|tensors| {
        format!("{} such as {}", human::count(tensors.len(), "weight"), human::clip(tensors[0].name(), 200))
    });
    pairing.findings.push(Finding::not_checked(format!(
        "the layouts differ: the base has {base}, and the other side {other}, which no rule pairs though their \
         sizes suggest one model; --rename OLD=NEW can pair them"
    )));
    for tensor in left_over.into_iter().flatten() {
        pairing.add(Pair::Unsure(tensor, DOUBT.to_owned()));
    }
    // In a layout that is not known, names may also end alike by chance.
    for pair in &mut pairing.pairs {
        if let Pair::Matched(both) = pair
            && both.is_renamed_by_guess
        {
            both.doubt = Some(Doubt::GuessedName);
        }
    }
}
