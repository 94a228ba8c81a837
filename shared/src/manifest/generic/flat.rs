//! Files that an object describes in fields of its own, with no record for each.

use serde_json::{Map, Value};

use super::names::{is_data, looks_like_file};
use super::record::{Field, Record};
use super::spelling::{self, Meaning};
use crate::manifest::{Claim, Role};

/// Each field is tried against all others, so larger objects, which are maps, are left alone.
const MOST_FIELDS: usize = 200;

/// The facts that start as the key `field` does: `model_sha256` for `model` or `model_path`.
pub(super) fn facts_of<'a>(field: &str, object: &'a Map<String, Value>) -> Vec<Field<'a>> {
    let mut prefix = spelling::words(field);
    prefix.pop_if(|last| matches!(last.as_str(), "path" | "relpath" | "file" | "filename" | "name" | "url"));
    if prefix.is_empty() { Vec::new() } else { facts_after(&prefix, object) }
}

pub(super) fn facts_after<'a>(prefix: &[String], object: &'a Map<String, Value>) -> Vec<Field<'a>> {
    let fact = |(key, value): (&'a String, &'a Value)| {
        let rest = spelling::words(key).strip_prefix(prefix)?.join("_");
        Some((key.as_str(), value, spelling::meaning(&rest).filter(Meaning::is_fact)?))
    };
    object.iter().filter(|_| object.len() <= MOST_FIELDS).filter_map(fact).collect()
}

/// A record for each name that has facts under its prefix. Unless `takes_any`, an input, config or
/// script that is named so is only a reference, and is left out.
pub(super) fn prefixed<'a>(
    object: &'a Map<String, Value>,
    algorithm: Option<&str>,
    takes_any: bool,
) -> Vec<Record<'a>> {
    let record = |(key, value): (&'a String, &'a Value)| {
        let name = value.as_str().filter(|name| looks_like_file(name))?;
        let is_input = spelling::is_about_input(key);
        if !takes_any && (is_input || !is_data(name)) {
            return None;
        }
        let role = if is_input { Role::Pinned } else { Role::Shard };
        let record = Record::of_fields(Claim { role, ..Claim::named(name) }, key, &facts_of(key, object), algorithm);
        (record.claim.size.is_some() || !record.claim.digests.is_empty() || !record.claim.unusable.is_empty())
            .then_some(record)
    };
    object.iter().filter(|_| object.len() <= MOST_FIELDS).filter_map(record).collect()
}

/// The records of a list of names beside lists of their facts. The error is the key of a list
/// whose length differs.
pub(super) fn parallel<'a>(
    object: &'a Map<String, Value>,
    algorithm: Option<&str>,
) -> Result<Vec<Record<'a>>, &'a str> {
    let lists = || {
        object
            .iter()
            .filter_map(|(key, value)| Some((key.as_str(), value.as_array().filter(|items| !items.is_empty())?)))
    };
    let mut of_names = lists().filter(|(_, items)| items.iter().all(|item| item.as_str().is_some_and(looks_like_file)));
    let (Some((field, names)), None) = (of_names.next(), of_names.next()) else { return Ok(Vec::new()) };
    let meaning =
        |key: &str| [key, key.trim_end_matches('s')].into_iter().find_map(spelling::meaning).filter(Meaning::is_fact);
    let are_scalars = |items: &[Value]| items.iter().all(|item| !item.is_object() && !item.is_array());
    let facts: Vec<_> = lists()
        .filter(|(_, items)| are_scalars(items))
        .filter_map(|(key, items)| Some((key, items, meaning(key)?)))
        .collect();
    if let Some((key, ..)) = facts.iter().find(|(_, items, _)| items.len() != names.len()) {
        return Err(key);
    }
    let record = |(n, name): (usize, &Value)| {
        let own: Vec<Field> = facts.iter().map(|(key, items, meaning)| (*key, &items[n], meaning.clone())).collect();
        Record::of_fields(Claim::named(name.as_str().unwrap_or_default()), field, &own, algorithm)
    };
    Ok(names.iter().enumerate().filter(|_| !facts.is_empty()).map(record).collect())
}
