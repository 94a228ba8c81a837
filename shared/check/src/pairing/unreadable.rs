//! A weight is not known to be lost while the opposite side may hold it where it cannot be seen.

use foldhash::HashSet;

use super::{Pair, Pairing};
use crate::ids::Side;
use crate::model::{Checkpoint, TensorRef};
use crate::name::path;
use crate::source::split_name;

pub fn apply(pairing: &mut Pairing) {
    let unpaired = Side::BOTH.map(|side| pairing.unpaired(side));
    let unknown_modules = modules_of_unknown_packing(&unpaired);
    for (side, tensors) in Side::BOTH.into_iter().zip(&unpaired) {
        let opposite = pairing.checkpoint(side.opposite());
        let unread_files = unread_only_opposite(pairing, side);
        // No format takes less than a bit for each value.
        let room = unread_files
            .iter()
            .map(|file| file.bytes.unwrap_or(u64::MAX))
            .fold(0, u64::saturating_add)
            .saturating_mul(8);
        for &tensor in tensors {
            let doubt = if opposite.weights.hidden.may_hold(tensor.name()) {
                "it may be in a shard that could not be read".to_owned()
            } else if let Some(file) = likeliest(&unread_files, tensor).filter(|_| tensor.parameters <= Some(room)) {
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
    let unknown = unpaired.iter().flatten().filter(|tensor| tensor.has_unknown_packing()).map(module);
    unknown.filter(|module| modules.iter().all(|of_side| of_side.contains(module))).collect()
}

/// A file that may hold weights, and whose tensors are not read.
struct Unread<'a> {
    name: &'a str,
    bytes: Option<u64>,
}

/// Those that are in scope, and that only the side opposite to `side` has.
fn unread_only_opposite<'a>(pairing: &Pairing<'a>, side: Side) -> Vec<Unread<'a>> {
    let own: HashSet<&str> = unread(pairing.checkpoint(side)).iter().map(|file| file.name).collect();
    let mut opposite = unread(pairing.checkpoint(side.opposite()));
    opposite.retain(|file| !own.contains(file.name));
    opposite.sort_by_key(|file| std::cmp::Reverse(file.bytes));
    opposite
}

fn unread(checkpoint: &Checkpoint) -> Vec<Unread<'_>> {
    let in_scope = checkpoint.unread_files().into_iter().filter(|file| file.exclusion.is_none());
    let known = in_scope.map(|file| Unread { name: file.name(), bytes: file.file.inspection().and_then(|it| it.size) });
    // Where no weights are read at all, they may well be in a file of no known kind.
    let unrecognised = checkpoint.expected.unrecognised().filter(|_| checkpoint.weights.all.is_empty());
    known.chain(unrecognised.map(|entry| Unread { name: &entry.name, bytes: None })).collect()
}

/// The largest of `files` in the folder of `tensor`, or else the largest of all.
fn likeliest<'a>(files: &[Unread<'a>], tensor: TensorRef) -> Option<&'a str> {
    let is_beside = |file: &&Unread| split_name(file.name).0 == split_name(&tensor.file).0;
    Some(files.iter().find(is_beside).or(files.first())?.name)
}
