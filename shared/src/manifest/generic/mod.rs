//! The general reader: finds the records that describe files, wherever they lie.
//!
//! Records are judged together with their siblings. `{"name": "LICENSE", "size": 9}` is a file
//! among other files, but `{"name": "train", "num_bytes": 9}` among dataset splits is not.

mod record;
mod spelling;
mod totals;

use indexmap::IndexSet;
use serde_json::{Map, Value};

use self::record::{Evidence, Record};
pub(super) use self::record::{add_digests, add_size};
pub(crate) use self::spelling::looks_like_file;
use super::{Claim, Column, Family, Manifest};
use crate::finding::Finding;

/// Reads any JSON. The manifest has no files if none were found.
pub(super) fn read(root: &Value) -> Manifest {
    // Names with nothing said about them count only in a document that has nothing better.
    let mut found = Search::run(root, Evidence::Weak);
    if found.files.is_empty() {
        found = Search::run(root, Evidence::NameOnly);
    }
    let totals = totals::check(root, &found.lists);
    let family = if found.files.is_empty() { Family::Document } else { family(root) };
    let unread = format!("these stand among its files, but name none: {}", crate::human::some(&found.unread));
    let findings = (!found.unread.is_empty()).then(|| Finding::unusable(unread)).into_iter().collect();
    Manifest {
        columns: found.columns.into_iter().collect(),
        totals,
        findings,
        ..Manifest::new(family, found.files, &[])
    }
}

/// Families that the general reader reads whole, and only has to name.
fn family(root: &Value) -> Family {
    match root {
        _ if root["records"][0]["dataPath"].is_string() => Family::Mlc,
        _ if root["shardlist"].is_array() => Family::WebDataset,
        _ if root["download_checksums"].is_object() => Family::DatasetInfo,
        _ => Family::FileList,
    }
}

/// A collection of file records, summed for checking the totals declared around it.
struct List<'a> {
    key: &'a str,
    /// The object that holds the collection, and the path to it.
    parent: Option<&'a Map<String, Value>>,
    parent_path: String,
    claims: Vec<Claim>,
}

/// Where the search is.
#[derive(Clone)]
struct Place<'a> {
    key: &'a str,
    path: String,
    parent: Option<&'a Map<String, Value>>,
    parent_path: String,
    /// The digest algorithm that an enclosing object states.
    algorithm: Option<&'a str>,
}

struct Search<'a> {
    /// The least evidence that a record needs.
    least: Evidence,
    files: Vec<Claim>,
    columns: IndexSet<Column>,
    lists: Vec<List<'a>>,
    /// Members of file lists that could not be read.
    unread: Vec<String>,
}

impl<'a> Search<'a> {
    fn run(root: &'a Value, least: Evidence) -> Self {
        let mut search =
            Self { least, files: Vec::new(), columns: IndexSet::new(), lists: Vec::new(), unread: Vec::new() };
        let top = Place { key: "", path: String::new(), parent: None, parent_path: String::new(), algorithm: None };
        search.visit(root, top.clone());
        if search.files.is_empty() {
            // The document may itself be the only record.
            let own = Record::read(None, root, "", None).filter(|record| record.evidence == Evidence::Sure);
            own.into_iter().chain(record::pairs(root).filter(|_| least == Evidence::NameOnly)).for_each(|record| {
                search.keep(record, "");
            });
        }
        search
    }

    fn visit(&mut self, collection: &'a Value, mut place: Place<'a>) {
        let members: Vec<(Option<&str>, &Value)> = match collection {
            Value::Array(items) => items.iter().map(|item| (None, item)).collect(),
            Value::Object(fields) => fields.iter().map(|(key, value)| (Some(key.as_str()), value)).collect(),
            _ => return,
        };
        let stated = collection.as_object().and_then(spelling::stated_algorithm);
        place.algorithm = stated.or(spelling::algorithm_in(place.key)).or(place.algorithm);
        let records = members.iter().map(|&(key, value)| Record::read(key, value, place.key, place.algorithm));
        let records = self.accept(records.collect(), place.key);

        let members_path = if collection.is_array() { format!("{}[]", place.path) } else { dotted(&place.path, "*") };
        let mut claims = Vec::new();
        let is_file_list =
            records.iter().flatten().filter(|record| record.evidence == Evidence::Sure).count() * 2 >= records.len();
        for (n, ((key, value), record)) in members.into_iter().zip(records).enumerate() {
            let before = self.files.len();
            let is_container = record.as_ref().is_none_or(|record| !record.is_named_like_a_file());
            if is_container && (value.is_array() || value.is_object()) {
                let path = key.map_or_else(|| members_path.clone(), |key| dotted(&place.path, key));
                let (key, parent) = (key.unwrap_or(place.key), collection.as_object());
                self.visit(value, Place { key, path, parent, parent_path: place.path.clone(), ..place });
            }
            // A record that holds files of its own is a group, and its size their total.
            if let Some(record) = record.filter(|_| self.files.len() == before) {
                claims.push(record.claim.clone());
                self.keep(record, &members_path);
            } else if is_file_list && key.is_none() && self.files.len() == before && record::states_digest(value) {
                self.unread.push(format!("{}[{n}]", place.path));
            }
        }
        if !claims.is_empty() {
            self.lists.push(List { key: place.key, parent: place.parent, parent_path: place.parent_path, claims });
        }
    }

    /// Clears the records of one collection that are not files after all.
    fn accept(&self, mut records: Vec<Option<Record<'a>>>, key: &str) -> Vec<Option<Record<'a>>> {
        let with = |evidence| records.iter().flatten().filter(|record| record.evidence == evidence).count();
        let (sure, weak) = (with(Evidence::Sure), with(Evidence::Weak));
        let least = match self.least {
            _ if record::are_tensors(&records) => return records.iter().map(|_| None).collect(),
            // Among files, one about which nothing is said is still a file.
            _ if sure > 0 && sure >= weak && sure * 2 >= records.len() => Evidence::NameOnly,
            _ if spelling::holds_files(key) => self.least,
            _ if sure > 0 && sure >= weak => Evidence::Weak,
            Evidence::NameOnly if key.is_empty() && records.iter().all(Option::is_some) => Evidence::NameOnly,
            _ => Evidence::Sure,
        };
        for record in &mut records {
            record.take_if(|record| record.evidence < least);
        }
        records
    }

    fn keep(&mut self, record: Record, path: &str) {
        let column = |(field, meaning): (&str, String)| Column::new(dotted(path, field), meaning);
        self.columns.extend(record.fields.into_iter().map(column));
        self.files.push(record.claim);
    }
}

fn dotted(path: &str, key: &str) -> String {
    if path.is_empty() || key.is_empty() { format!("{path}{key}") } else { format!("{path}.{key}") }
}
