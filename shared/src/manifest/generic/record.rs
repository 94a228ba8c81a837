//! Reads one JSON value as a record of a file, and weighs how likely it is to be one.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::spelling::{self, Meaning, looks_like_file};
use crate::digest::Digest;
use crate::human;
use crate::manifest::{Claim, Count, whole_number};

/// How surely a record describes a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Evidence {
    /// A file's name, and nothing about it.
    NameOnly,
    /// A size, count or digest, under a name that could be anything's.
    Weak,
    Sure,
}

pub(super) struct Record<'a> {
    pub claim: Claim,
    pub evidence: Evidence,
    /// The fields used, with their meanings. An empty field is the member itself.
    pub fields: Vec<(&'a str, String)>,
    has_shape: bool,
    has_offset: bool,
}

impl<'a> Record<'a> {
    /// Reads a member of the collection called `collection`; `key` is its key, in a map.
    pub fn read(key: Option<&str>, value: &'a Value, collection: &str, algorithm: Option<&str>) -> Option<Self> {
        match (key, value) {
            (_, Value::Object(fields)) => Self::of_object(key, fields, algorithm),
            (None, Value::String(name)) if looks_like_file(name) || spelling::holds_files(collection) => {
                Some(Self::new(Claim::named(name), Evidence::NameOnly, "", "name"))
            }
            (Some(key), Value::String(text)) if spelling::meaning(key).is_none() => {
                // Base64 is not enough here: too many other strings decode.
                let digest_like =
                    algorithm.is_some() || text.contains(':') || text.bytes().all(|b| b.is_ascii_hexdigit());
                let sure = looks_like_file(key) && (digest_like || text.ends_with('='));
                let mut claim = Claim::named(key);
                match Digest::parse(text, algorithm) {
                    Ok(digest) if sure || digest_like && may_be_path(key) => claim.add(digest),
                    Err(_) if sure && text.len() >= 16 && !text.contains('/') => claim.add_digest(text, algorithm),
                    Err(_) if looks_like_file(key) && !looks_like_file(text) => return Some(Self::of_bare_key(key)),
                    _ => return None,
                }
                let meaning = claim.digests.first().map_or("digest".to_owned(), Digest::label);
                let evidence = if sure { Evidence::Sure } else { Evidence::Weak };
                Some(Self::new(claim, evidence, "", &format!("name (the key) and {meaning}")))
            }
            (Some(key), Value::Number(_)) if looks_like_file(key) && is_about_sizes(collection) => {
                let claim = Claim { size: Some(whole_number(value)?), ..Claim::named(key) };
                Some(Self::new(claim, Evidence::Sure, "", "name (the key) and size"))
            }
            (Some(key), Value::Null) if looks_like_file(key) => Some(Self::of_bare_key(key)),
            (None, Value::Array(items)) => Self::of_tuple(items, algorithm),
            _ => None,
        }
    }

    /// A file whose digest is blank, or a word such as "ERROR".
    fn of_bare_key(key: &str) -> Self {
        Self::new(Claim::named(key), Evidence::NameOnly, "", "name (the key)")
    }

    /// A name, a digest and perhaps a size, in any order.
    fn of_tuple(items: &[Value], algorithm: Option<&str>) -> Option<Self> {
        let texts = || items.iter().take(4).filter_map(Value::as_str);
        let mut claim = Claim::named(texts().find(|text| looks_like_file(text))?);
        claim.add(texts().filter(|text| !looks_like_file(text)).find_map(|text| Digest::parse(text, algorithm).ok())?);
        claim.size = items.iter().find_map(Value::as_u64);
        (items.len() == 2 + usize::from(claim.size.is_some()))
            .then(|| Self::new(claim, Evidence::Sure, "", "name, digest and any size"))
    }

    fn new(claim: Claim, evidence: Evidence, field: &'a str, meaning: &str) -> Self {
        Self { claim, evidence, fields: vec![(field, meaning.to_owned())], has_shape: false, has_offset: false }
    }

    fn of_object(key: Option<&str>, object: &'a Map<String, Value>, algorithm: Option<&str>) -> Option<Self> {
        let known: Vec<Field> =
            object.iter().filter_map(|(key, value)| Some((key.as_str(), value, spelling::meaning(key)?))).collect();
        let (name, field, says_file) = name(key, &known)?;
        let meaning = if field.is_empty() { "name (the key)" } else { "name" };
        let mut record = Self::new(Claim::named(name), Evidence::NameOnly, field, meaning);
        let folder = ["path", "dir", "directory", "folder"]
            .iter()
            .filter(|key| **key != field)
            .find_map(|key| object.get(*key)?.as_str());
        record
            .claim
            .aliases
            .extend(folder.filter(|folder| !looks_like_file(folder)).map(|folder| format!("{folder}/{name}")));
        record.has_shape = object.get("shape").is_some_and(Value::is_array);
        record.has_offset = object.keys().any(|key| key.to_ascii_lowercase().contains("offset"));
        record.read_facts(object, &known, spelling::stated_algorithm(object).or(algorithm));

        record.evidence = match (record.fields.len() > 1, looks_like_file(name)) {
            (true, true) => Evidence::Sure,
            (true, false) if says_file && !record.claim.digests.is_empty() => Evidence::Sure,
            (true, false) => Evidence::Weak,
            (false, false) if !says_file => return None,
            (false, _) => Evidence::NameOnly,
        };
        Some(record)
    }

    fn read_facts(&mut self, object: &'a Map<String, Value>, known: &[Field<'a>], algorithm: Option<&str>) {
        let scalar = |value: &Value| value.is_number() || value.is_string();
        let sizes = known.iter().filter_map(|(key, value, meaning)| match meaning {
            Meaning::Size(rank) if scalar(value) => Some((whole_number(value).is_none(), rank, *key, *value)),
            _ => None,
        });
        if let Some((_, _, key, value)) = sizes.min_by_key(|&(inexact, rank, ..)| (inexact, rank)) {
            let meaning = if add_size(&mut self.claim, value) { "size" } else { "rounded size, not checked" };
            self.fields.push((key, meaning.to_owned()));
        }
        for (key, value, meaning) in known {
            if let (Meaning::Count(kind), Some(value), None) = (meaning, whole_number(value), self.claim.count) {
                self.claim.count = Some(Count { kind: *kind, value });
                self.fields.push((key, format!("number of {}s", kind.noun())));
            }
        }
        let mut digests: Vec<(&str, &Value, Option<&str>)> = (known.iter())
            .filter_map(|(key, value, meaning)| match meaning {
                Meaning::Digest(named) => Some((*key, *value, named.as_deref().or(algorithm))),
                _ => None,
            })
            .collect();
        if let Some(lfs) = object.get("lfs").filter(|lfs| lfs.is_object()) {
            digests.push(("lfs", lfs.get("sha256").unwrap_or(&lfs["oid"]), Some("sha256")));
        }
        // Digests that we can compute go first, as they excuse those that we cannot.
        digests.sort_by_key(|(.., named)| named.is_some_and(|name| crate::digest::Algorithm::named(name).is_none()));
        for (key, value, algorithm) in digests {
            let mut alone = Claim::default();
            add_digests(&mut alone, value, algorithm);
            add_digests(&mut self.claim, value, algorithm);
            let labels: Vec<String> = alone.digests.iter().map(Digest::label).collect();
            match (labels.is_empty(), alone.unusable.is_empty()) {
                (false, _) => self.fields.push((key, labels.join(", "))),
                (true, false) => self.fields.push((key, "digest, not checked".to_owned())),
                (true, true) => {}
            }
        }
    }

    pub fn is_named_like_a_file(&self) -> bool {
        self.evidence != Evidence::NameOnly && looks_like_file(self.claim.label())
    }
}

pub(super) fn states_digest(value: &Value) -> bool {
    value
        .as_object()
        .is_some_and(|fields| fields.keys().any(|key| matches!(spelling::meaning(key), Some(Meaning::Digest(_)))))
}

type Field<'a> = (&'a str, &'a Value, Meaning);

/// The record's name, the field that gave it, and whether that field says it names a file.
fn name<'a: 'k, 'k>(key: Option<&'k str>, known: &[Field<'a>]) -> Option<(&'k str, &'a str, bool)> {
    const KEY_RANK: usize = 100;
    let fields = known.iter().filter_map(|(field, value, meaning)| {
        let name = value.as_str().filter(|name| !name.trim().is_empty())?;
        match meaning {
            Meaning::FileName(rank) => Some((*rank, name, *field)),
            Meaning::Label(rank) => Some((KEY_RANK + 1 + rank, name, *field)),
            _ => None,
        }
    });
    let candidates = fields.chain(key.map(|key| (KEY_RANK, key, "")));
    // `path` may be the folder that `filename` lies in, and `name` a title.
    let (rank, name, field) = candidates.min_by_key(|&(rank, name, _)| (!looks_like_file(name), rank))?;
    Some((name, field, rank < KEY_RANK))
}

/// Whether `key` could be a file without an extension, unlike `source_revision` or `config_hash`.
fn may_be_path(key: &str) -> bool {
    const NOT_FILES: &[&str] =
        &["revision", "commit", "hash", "digest", "checksum", "id", "sha", "fingerprint", "version"];
    let named_digest = spelling::algorithm_in(key).is_some();
    !named_digest && !spelling::words(key).iter().any(|word| NOT_FILES.contains(&word.as_str()))
}

fn is_about_sizes(collection: &str) -> bool {
    spelling::words(collection).iter().any(|word| matches!(word.as_str(), "size" | "sizes" | "bytes"))
}

/// Whether the records place tensors inside files: they have shapes, and offsets or shared files.
pub(super) fn are_tensors(records: &[Option<Record>]) -> bool {
    let shaped: Vec<&Record> = records.iter().flatten().filter(|record| record.has_shape).collect();
    let mut names = HashSet::new();
    shaped.len() * 2 > records.iter().flatten().count()
        && shaped.iter().any(|r| r.has_offset || r.evidence != Evidence::Sure || !names.insert(r.claim.label()))
}

/// Files given by flat fields with a common prefix: `model_path` beside `model_sha256`.
pub(super) fn pairs(root: &Value) -> impl Iterator<Item = Record<'_>> {
    let fields = || root.as_object().into_iter().flatten();
    fields().filter(|(_, value)| value.as_str().is_some_and(looks_like_file)).take(100).filter_map(
        move |(key, value)| {
            let mut prefix = spelling::words(key);
            prefix.pop_if(|last| matches!(last.as_str(), "path" | "file" | "filename" | "name" | "url"));
            let known: Vec<Field> = fields()
                .filter_map(|(key, value)| {
                    let rest = spelling::words(key).strip_prefix(&prefix[..])?.join("_");
                    Some((key.as_str(), value, spelling::meaning(&rest)?))
                })
                .collect();
            let mut record = Record::new(Claim::named(value.as_str()?), Evidence::Sure, key, "name");
            record.read_facts(root.as_object()?, &known, None);
            (record.fields.len() > 1).then_some(record)
        },
    )
}

/// Sets the size, unless it is rounded ("1.2 GB"), for which it returns false.
pub(in crate::manifest) fn add_size(claim: &mut Claim, value: &Value) -> bool {
    claim.size = whole_number(value);
    let text = value.as_str().map(str::trim);
    let rounded =
        text.is_some_and(|text| text.starts_with(|c: char| c.is_ascii_digit()) && text.ends_with(char::is_alphabetic));
    match claim.size {
        None if rounded => return false,
        None if !value.is_null() && text != Some("") => {
            claim.unusable.push(format!("its size, {}, is not a number of bytes", human::clip(&value.to_string(), 60)));
        }
        _ => {}
    }
    true
}

/// Adds the digests in a string, a list, `{"sha256": …}` or `{"algorithm": …, "value": …}`.
pub(in crate::manifest) fn add_digests(claim: &mut Claim, value: &Value, algorithm: Option<&str>) {
    match value {
        // `"hash": "md5"` names an algorithm.
        Value::String(text) if text.trim().is_empty() || crate::digest::Algorithm::named(text).is_some() => {}
        Value::String(text) => claim.add_digest(text, algorithm),
        Value::Array(items) => items.iter().for_each(|item| add_digests(claim, item, algorithm)),
        Value::Object(fields) => {
            let algorithm = spelling::stated_algorithm(fields).or(algorithm);
            let mut found: Vec<(Option<String>, &Value)> = (fields.iter())
                .filter_map(|(key, value)| match spelling::meaning(key) {
                    Some(Meaning::Digest(named)) => Some((named, value)),
                    _ => matches!(key.as_str(), "value" | "hex" | "content" | "checksumValue").then_some((None, value)),
                })
                .collect();
            found.sort_by_key(|(named, _)| {
                named.as_deref().is_some_and(|n| crate::digest::Algorithm::named(n).is_none())
            });
            found.iter().for_each(|(named, value)| add_digests(claim, value, named.as_deref().or(algorithm)));
        }
        Value::Number(number) if claim.digests.is_empty() => {
            claim.unusable.push(format!("its digest, {number}, is a number"))
        }
        _ => {}
    }
}
