//! Files that an object describes in fields of its own, with no record for each.

use serde_json::Value;

use super::fields::{self, Field, MOST_FIELDS, Object};
use super::names::{self, looks_like_file};
use super::record::Record;
use super::spelling;
use crate::manifest::{Claim, Role};

/// A file that a field names, and the facts that share that field's prefix.
pub(super) struct Prefixed<'a> {
    pub key: &'a str,
    pub name: &'a str,
    pub facts: Vec<Field<'a>>,
}

impl Prefixed<'_> {
    pub fn has_digest(&self) -> bool {
        self.facts.iter().any(Field::is_digest)
    }

    /// What the file is to the checkpoint, or `None` if the document only refers to it.
    /// `is_beside_list` says that the document lists other files properly.
    pub fn role(&self, is_beside_list: bool) -> Option<Role> {
        let is_input = spelling::is_about_input(self.key);
        if names::is_log(self.key, self.name) {
            self.has_digest().then_some(Role::Pinned)
        } else if !is_beside_list || names::is_data(self.name) {
            Some(if is_input { Role::Pinned } else { Role::Shard })
        } else {
            (!self.is_part_of_recipe()).then_some(Role::Pinned)
        }
    }

    /// Whether it is a script or settings that the checkpoint was made with, and does not ship with.
    fn is_part_of_recipe(&self) -> bool {
        // A `config_hash` is as often of the parsed settings as of their file.
        let is_of_nearby_file = self.facts.iter().any(Field::names_algorithm) && !self.name.contains('/');
        names::is_script(self.name) || spelling::is_about_settings(self.key) && !is_of_nearby_file
    }

    /// `None` if the facts hold neither a size nor a digest.
    pub fn record(&self, role: Role, algorithm: Option<&str>) -> Option<Record> {
        let record = Record::of_fields(Claim { role, ..Claim::named(self.name) }, self.key, &self.facts, algorithm);
        let Claim { size, digests, unusable, .. } = &record.claim;
        (size.is_some() || !digests.is_empty() || !unusable.is_empty()).then_some(record)
    }
}

/// The key and text of each field whose text looks like a file's name.
pub(super) fn file_names(object: &Object) -> impl Iterator<Item = (&str, &str)> {
    let texts = object.iter().filter_map(|(key, value)| Some((key.as_str(), value.as_str()?)));
    texts.filter(|(_, text)| object.len() <= MOST_FIELDS && looks_like_file(text))
}

/// A record for each name that has facts under its prefix, as `model_path` has in `model_sha256`.
pub(super) fn prefixed(object: &Object, algorithm: Option<&str>, is_beside_list: bool) -> Vec<Record> {
    let record = |(key, name)| {
        let file = Prefixed { key, name, facts: fields::prefixed_like(key, object) };
        file.record(file.role(is_beside_list)?, algorithm)
    };
    file_names(object).filter_map(record).collect()
}

/// The records of a list of names beside lists of their facts. The error is the key of a list
/// whose length differs.
pub(super) fn parallel<'a>(object: &'a Object, algorithm: Option<&str>) -> Result<Vec<Record>, &'a str> {
    let arrays = object.iter().filter_map(|(key, value)| Some((key.as_str(), value.as_array()?)));
    let lists: Vec<(&str, &Vec<Value>)> = arrays.filter(|(_, items)| !items.is_empty()).collect();
    let is_name = |item: &Value| item.as_str().is_some_and(looks_like_file);
    let mut name_lists = lists.iter().filter(|(_, items)| items.iter().all(is_name));
    let (Some(&(names_key, names)), None) = (name_lists.next(), name_lists.next()) else { return Ok(Vec::new()) };

    let mut fact_lists = Vec::new();
    for &(key, items) in &lists {
        let meaning = spelling::meaning(key).or_else(|| spelling::meaning(key.trim_end_matches('s')));
        let are_scalars = items.iter().all(|item| !item.is_object() && !item.is_array());
        match meaning.filter(|meaning| meaning.is_fact() && are_scalars) {
            Some(_) if items.len() != names.len() => return Err(key),
            Some(meaning) => fact_lists.push((key, items, meaning)),
            None => {}
        }
    }
    if fact_lists.is_empty() {
        return Ok(Vec::new());
    }
    let record = |(position, name): (usize, &Value)| {
        let facts = fact_lists.iter().map(|(key, items, meaning)| Field::new(key, &items[position], meaning.clone()));
        let claim = Claim::named(name.as_str().unwrap_or_default());
        Record::of_fields(claim, names_key, &facts.collect::<Vec<_>>(), algorithm)
    };
    Ok(names.iter().enumerate().map(record).collect())
}
