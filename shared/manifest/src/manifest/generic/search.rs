//! The walk through a document, which decides which records are its files.

use std::collections::HashMap;

use indexmap::IndexSet;
use serde_json::{Map, Value};

use super::record::{self, Evidence, Record};
use super::{dotted, flat, names, spelling};
use crate::human;
use crate::manifest::{Claim, Column, Count, Family, Manifest, Role};
use crate::verdict::Finding;

/// A collection of file records, summed for checking the totals declared around it.
pub(super) struct List<'a> {
    pub key: &'a str,
    /// The object that holds the collection, and the path to it.
    pub parent: Option<&'a Map<String, Value>>,
    pub parent_path: String,
    pub files: Vec<Summed>,
}

/// What a total may sum of one file.
pub(super) struct Summed {
    pub name: String,
    pub size: Option<u64>,
    pub counts: Vec<Count>,
}

impl Summed {
    fn of(record: &Record) -> Self {
        Self { name: record.claim.label().to_owned(), size: record.claim.size, counts: record.counts.clone() }
    }
}

/// Where the search is.
#[derive(Clone, Default)]
struct Place<'a> {
    key: &'a str,
    path: String,
    parent: Option<&'a Map<String, Value>>,
    parent_path: String,
    /// The digest algorithm and the folder that an enclosing object states.
    algorithm: Option<&'a str>,
    folder: Option<&'a str>,
}

/// Which files count. Each is tried only in a document that has nothing better.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    /// Those in lists, and data that is described beside them.
    Listed,
    /// Any of which a size, count or digest is given.
    Described,
    /// Even those of which nothing is said.
    Named,
}

pub(super) struct Search<'a> {
    reach: Reach,
    /// Each with the folder of its group.
    pub files: Vec<(Claim, Option<&'a str>)>,
    pub lists: Vec<List<'a>>,
    columns: IndexSet<Column>,
    /// Members of file lists that could not be read.
    unread: Vec<String>,
    findings: Vec<Finding>,
}

impl<'a> Search<'a> {
    pub fn run(root: &'a Value, reach: Reach) -> Self {
        let (files, lists, columns, unread, findings) = Default::default();
        let mut search = Self { reach, files, lists, columns, unread, findings };
        // The document may itself be a record.
        let own = Record::read(None, root, "", None).filter(|record| record.evidence == Evidence::Sure);
        search.visit(root, Place::default());
        search.settle(own, root, 0, "", None);
        search
    }

    fn visit(&mut self, collection: &'a Value, mut place: Place<'a>) {
        let members: Vec<(Option<&str>, &Value)> = match collection {
            Value::Array(items) => items.iter().map(|item| (None, item)).collect(),
            Value::Object(fields) => fields.iter().map(|(key, value)| (Some(key.as_str()), value)).collect(),
            _ => return,
        };
        let object = collection.as_object();
        place.algorithm =
            object.and_then(spelling::stated_algorithm).or(spelling::algorithm_in(place.key)).or(place.algorithm);
        // An absolute folder may be that of the original, when this is a copy.
        let folder = object.and_then(|object| names::folder_in(object, ""));
        place.folder = folder.filter(|folder| !folder.starts_with('/') && !folder.contains(':')).or(place.folder);
        if let Some(object) = object {
            self.add_flat(object, &place);
        }
        let mut last_fields = Default::default();
        let read = |&(key, value): &(Option<&str>, &Value)| {
            let mut record = Record::read(key, value, place.key, place.algorithm)?;
            if record.fields != last_fields {
                last_fields = record.fields;
            }
            record.fields = last_fields.clone();
            record.claim.digests.shrink_to_fit();
            let Claim { size, digests, .. } = &record.claim;
            let is_bare_log = size.is_none() && digests.is_empty() && names::is_log("", record.claim.label());
            let is_log = is_bare_log || is_key_of_log(place.key) || key.is_some_and(is_key_of_log);
            if is_log { as_log(record) } else { Some(record) }
        };
        let records = self.accept(members.iter().map(read).collect(), place.key);

        let members_path = if collection.is_array() { format!("{}[]", place.path) } else { dotted(&place.path, "*") };
        let sure = records.iter().flatten().filter(|record| record.evidence == Evidence::Sure).count();
        let (is_file_list, mut files) = (sure * 2 >= records.len(), Vec::new());
        for (n, ((key, value), mut record)) in members.into_iter().zip(records).enumerate() {
            let before = self.files.len();
            let is_leaf = record.as_ref().is_some_and(Record::is_named_like_a_file) && !has_file_list(value);
            if !is_leaf && (value.is_object() || value.is_array()) {
                let path = key.map_or_else(|| members_path.clone(), |key| dotted(&place.path, key));
                let key = key.unwrap_or(place.key);
                self.visit(value, Place { key, path, parent: object, parent_path: place.path.clone(), ..place });
            }
            let others = record.as_mut().map(|record| std::mem::take(&mut record.others));
            if let Some(summed) = self.settle(record, value, before, &members_path, place.folder) {
                files.push(summed);
                for other in others.into_iter().flatten() {
                    self.keep(other, &members_path, place.folder, self.files.len());
                }
            }
            if is_file_list && key.is_none() && self.files.len() == before && record::states_digest(value) {
                self.unread.push(format!("{}[{n}]", place.path));
            }
        }
        if !files.is_empty() {
            self.lists.push(List { key: place.key, parent: place.parent, parent_path: place.parent_path, files });
        }
    }

    /// Keeps the `record` of `value`, inside which the files `since` that position were found. A
    /// record that holds files is their group, and its size their total, unless it has a digest.
    fn settle(
        &mut self,
        record: Option<Record>,
        value: &Value,
        since: usize,
        path: &str,
        folder: Option<&'a str>,
    ) -> Option<Summed> {
        let holds_files = self.files.len() > since;
        let mut record = record.filter(|record| {
            !holds_files || names::is_data(record.claim.label()) && !record.claim.digests.is_empty()
        })?;
        // A file that was split into parts may exist only as those.
        if holds_files && has_file_list(value) {
            record.claim.role = Role::Pinned;
        }
        let summed = Summed::of(&record);
        self.keep(record, path, folder, since);
        Some(summed)
    }

    fn add_flat(&mut self, object: &'a Map<String, Value>, place: &Place<'a>) {
        for record in flat::prefixed(object, place.algorithm, self.reach == Reach::Listed) {
            self.keep(record, &place.path, place.folder, self.files.len());
        }
        match flat::parallel(object, place.algorithm) {
            Ok(records) if records.is_empty() => {}
            Ok(records) => {
                let files = records.iter().map(Summed::of).collect();
                self.lists.push(List { key: "", parent: Some(object), parent_path: place.path.clone(), files });
                records.into_iter().for_each(|record| self.keep(record, &place.path, place.folder, self.files.len()));
            }
            Err(key) => {
                let message = format!("{} is not as long as the list of names beside it", dotted(&place.path, key));
                self.findings.push(Finding::unusable(message));
            }
        }
    }

    /// Clears the records of one collection that are not files after all.
    fn accept(&self, mut records: Vec<Option<Record>>, key: &str) -> Vec<Option<Record>> {
        let with = |evidence| records.iter().flatten().filter(|record| record.evidence == evidence).count();
        let (sure, weak) = (with(Evidence::Sure), with(Evidence::Weak));
        let is_plain = |record: &Record| key.is_empty() || record.says_file && names::is_data(record.claim.label());
        let is_named_file =
            |record: &Option<Record>| record.as_ref().is_some_and(|record| names::is_data(record.claim.label()));
        let weakest = if self.reach == Reach::Named { Evidence::NameOnly } else { Evidence::Weak };
        let least = match weakest {
            _ if record::are_parts(&records, key) => return records.iter().map(|_| None).collect(),
            // Among files, one about which nothing is said is still a file.
            _ if sure > 0 && sure >= weak && sure * 2 >= records.len() => Evidence::NameOnly,
            _ if spelling::holds_own_files(key) && records.iter().all(is_named_file) => Evidence::NameOnly,
            _ if spelling::holds_files(key) => weakest,
            _ if sure > 0 && sure >= weak => Evidence::Weak,
            Evidence::NameOnly if records.iter().all(|record| record.as_ref().is_some_and(is_plain)) => {
                Evidence::NameOnly
            }
            _ => Evidence::Sure,
        };
        for record in &mut records {
            record.take_if(|record| record.evidence < least);
        }
        records
    }

    fn keep(&mut self, record: Record, path: &str, folder: Option<&'a str>, position: usize) {
        let column = |(field, meaning): &(String, String)| Column::new(dotted(path, field), meaning);
        self.columns.extend(record.fields.iter().map(column));
        self.files.insert(position, (record.claim, folder));
    }

    pub fn into_manifest(mut self, family: Family) -> Manifest {
        if !self.unread.is_empty() {
            let message = format!("these stand among its files, but name none: {}", human::short_list(&self.unread));
            self.findings.push(Finding::unusable(message));
        }
        let files = in_their_folders(self.files);
        Manifest {
            columns: self.columns.into_iter().collect(),
            findings: self.findings,
            ..Manifest::new(family, files, &[])
        }
    }
}

/// Whether a key in a map is like `log`. The key `train.log` is instead the name of a listed file.
fn is_key_of_log(key: &str) -> bool {
    !names::looks_like_file(key) && spelling::is_about_logs(key)
}

/// A log is no part of the checkpoint, so it counts only if the document pins its content.
fn as_log(mut record: Record) -> Option<Record> {
    record.claim.role = Role::Pinned;
    (!record.claim.digests.is_empty()).then_some(record)
}

/// Whether `value` has a field that says it lists files.
fn has_file_list(value: &Value) -> bool {
    let lists = |(key, value): (&String, &Value)| value[0].is_object() && spelling::holds_files(key);
    value.as_object().is_some_and(|object| object.iter().any(lists))
}

/// Names stay as written, unless only their groups' folders tell two files apart.
fn in_their_folders(files: Vec<(Claim, Option<&str>)>) -> Vec<Claim> {
    let mut first_folder = HashMap::new();
    let are_ambiguous =
        files.iter().any(|(claim, folder)| first_folder.entry(claim.label()).or_insert(folder) != &folder);
    let place = |(mut claim, folder): (Claim, Option<&str>)| {
        let Some(folder) = folder.map(|folder| format!("{}/", folder.trim_end_matches('/'))) else { return claim };
        let joined = format!("{folder}{}", claim.label());
        match are_ambiguous {
            _ if claim.label().starts_with(&folder) => {}
            true => claim.name = Some(joined),
            false => claim.aliases.push(joined),
        }
        claim
    };
    files.into_iter().map(place).collect()
}
