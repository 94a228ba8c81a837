//! Reads a document part by part: each family's fields by that family's reader, and the rest by
//! the general one. So a list that no family owns is still read.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::{
    Family, Manifest, Total, cache, conversion, croissant, dvc, generic, index, mds, merge, native, oci, sigstore, tfjs,
};

/// The reader of a family that needs its own.
struct Reader {
    /// `None` unless the document is of its family.
    read: fn(&Value) -> Option<Manifest>,
    /// Whether it reads the top-level field with this key and value.
    owns: fn(&str, &Value) -> bool,
}

/// The first to recognise a document gives it its family.
const READERS: [Reader; 11] = [
    Reader { read: native::read, owns: |_, _| true },
    Reader { read: index::read, owns: |key, _| key == "weight_map" },
    Reader { read: merge::read, owns: |key, _| key == "shard_windows" },
    Reader { read: cache::read, owns: |key, _| key == "shards" },
    Reader { read: conversion::read, owns: |_, _| true },
    Reader { read: sigstore::read, owns: sigstore::owns },
    Reader { read: oci::read, owns: |key, _| oci::FIELDS.contains(&key) },
    Reader { read: croissant::read, owns: |key, _| key == "distribution" },
    Reader { read: mds::read, owns: |key, _| key == "shards" },
    Reader { read: tfjs::read, owns: |key, _| key == "weightsManifest" },
    Reader { read: dvc::read, owns: dvc::owns },
];

pub(super) fn read(root: &Value) -> Manifest {
    read_family(root).unwrap_or_else(|| generic::read(root))
}

fn read_family(root: &Value) -> Option<Manifest> {
    let (reader, mut manifest) = READERS.iter().find_map(|reader| Some((reader, (reader.read)(root)?)))?;
    let fields = root.as_object().into_iter().flatten();
    let rest: Map<String, Value> =
        fields.clone().filter(|(key, value)| !(reader.owns)(key, value)).map(|(k, v)| (k.clone(), v.clone())).collect();
    // A reader that took no field would recognise the same document for ever.
    if rest.is_empty() || rest.len() == fields.clone().count() {
        return Some(manifest);
    }
    let other = read_rest(&rest.into());
    let earlier_keys = fields.take_while(|(key, value)| !(reader.owns)(key, value)).map(|(key, _)| key.as_str());
    let first_key = other.columns.first().and_then(|column| column.field.split(['.', '[']).next());
    let comes_first = earlier_keys.into_iter().any(|key| Some(key) == first_key);
    join(&mut manifest, other, comes_first);
    Some(manifest)
}

/// Reads the fields that a family's reader left.
pub(super) fn read_rest(rest: &Value) -> Manifest {
    read_family(rest).unwrap_or_else(|| generic::read_beside_list(rest))
}

/// Adds what `other` found to `manifest`. `comes_first` keeps the files in document order.
pub(super) fn join(manifest: &mut Manifest, other: Manifest, comes_first: bool) {
    // When a file is listed twice its first claim sets its role, and that should be the family's.
    let known: HashSet<&str> = manifest.files.iter().map(|claim| claim.label()).collect();
    let (repeated, new): (Vec<_>, Vec<_>) = other.files.into_iter().partition(|claim| known.contains(claim.label()));
    let position = if comes_first { 0 } else { manifest.files.len() };
    manifest.files.splice(position..position, new);
    manifest.files.extend(repeated);
    manifest.columns.extend(other.columns);
    manifest.findings.extend(other.findings);

    for total in other.totals {
        let is_known = manifest.totals.iter().any(|known| known.field == total.field);
        // An index's total counts tensor data, not files.
        if !is_known && manifest.family != Family::WeightIndex {
            // With two lists, it is unclear which of them a total describes.
            manifest.totals.push(Total { binding: false, ..total });
        }
    }
}
