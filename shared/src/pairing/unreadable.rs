//! A weight is not known to be lost while the opposite side may hold it where it cannot be seen.

use foldhash::{HashMap, HashSet};

use super::{Pair, Pairing};
use crate::ids::Side;
use crate::model::TensorRef;
use crate::name::path;
use crate::quant::UNKNOWN;
use crate::source::split_name;

pub fn apply(pairing: &mut Pairing) {
    let unpaired = Side::BOTH.map(|side| pairing.unpaired(side));
    let unknown_modules = modules_of_unknown_packing(&unpaired);
    for (side, tensors) in Side::BOTH.into_iter().zip(&unpaired) {
        let opposite = pairing.checkpoint(side.opposite());
        let unread_files = unread_only_opposite(pairing, side);
        for &tensor in tensors {
            let doubt = if opposite.weights.hidden.may_hold(tensor.name()) {
                "it may be in a shard that could not be read".to_owned()
            } else if let Some(file) = unread_files.get(split_name(&tensor.file).0) {
                format!("it may be in {file}, whose tensors are not read")
            } else if unknown_modules.contains(path::parent(tensor.name())) {
                "one side packs this module in an unknown way".to_owned()
            } else {
                continue;
            };
            pairing.add(Pair::Unsure(tensor, doubt));
        }
    }
}

/// The modules in which both sides have unpaired tensors, and either packs some in an unknown way.
fn modules_of_unknown_packing<'a>(unpaired: &[Vec<TensorRef<'a>>; 2]) -> HashSet<&'a str> {
    let module = |tensor: &TensorRef<'a>| path::parent(tensor.name());
    let modules: [HashSet<&str>; 2] = unpaired.each_ref().map(|tensors| tensors.iter().map(module).collect());
    let unknown = unpaired.iter().flatten().filter(|tensor| tensor.format == UNKNOWN).map(module);
    unknown.filter(|module| modules.iter().all(|of_side| of_side.contains(module))).collect()
}

/// By folder, an unread file that is in scope and that only the side opposite to `side` has.
fn unread_only_opposite<'a>(pairing: &Pairing<'a>, side: Side) -> HashMap<&'a str, &'a str> {
    let in_scope = |side| pairing.checkpoint(side).unread_files().into_iter().filter(|file| file.exclusion.is_none());
    let own: HashSet<&str> = in_scope(side).map(|file| file.name()).collect();
    let only_opposite = in_scope(side.opposite()).filter(|file| !own.contains(file.name()));
    only_opposite.map(|file| (file.folder(), file.name())).collect()
}
