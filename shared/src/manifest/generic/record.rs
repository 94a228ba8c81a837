//! Reads one JSON value as a record of a file, and weighs how likely it is to be one.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::facts::{add_digests, add_size};
use super::flat;
use super::names::{self, is_data, looks_like_file};
use super::spelling::{self, Meaning};
use crate::digest::{Algorithm, Digest};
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
    /// The first of each kind. The claim has the first of all.
    pub counts: Vec<Count>,
    /// Whether the field of its name says that it names a file.
    pub says_file: bool,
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
            // `"checkpoint_files": {"left": "l.pt"}`
            (Some(role), Value::String(name))
                if spelling::holds_files(collection) && looks_like_file(name) && !looks_like_file(role) =>
            {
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
            // The number may be its bytes or its rows.
            (Some(key), Value::Number(_)) if is_data(key) => Some(Self::of_bare_key(key)),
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
        Self {
            claim,
            evidence,
            fields: vec![(field, meaning.to_owned())],
            counts: Vec::new(),
            says_file: false,
            has_shape: false,
            has_offset: false,
        }
    }

    /// A file that `field` names, and of which the `facts` are.
    pub fn of_fields(claim: Claim, field: &'a str, facts: &[Field<'a>], algorithm: Option<&str>) -> Self {
        let mut record = Self::new(claim, Evidence::Sure, field, "name");
        record.read_facts(facts, algorithm);
        record
    }

    fn of_object(key: Option<&str>, object: &'a Map<String, Value>, algorithm: Option<&str>) -> Option<Self> {
        let mut known: Vec<Field> =
            object.iter().filter_map(|(key, value)| Some((key.as_str(), value, spelling::meaning(key)?))).collect();
        let names::Name { text: name, field, says_file } = names::of(key, object, &known)?;
        let meaning = if field.is_empty() { "name (the key)" } else { "name" };
        let mut record = Self::new(Claim::named(name), Evidence::NameOnly, field, meaning);
        record.claim.aliases.extend(names::folder_in(object, field).map(|folder| format!("{folder}/{name}")));
        record.says_file = says_file;
        record.has_shape = object.get("shape").is_some_and(Value::is_array);
        record.has_offset = object.keys().any(|key| key.to_ascii_lowercase().contains("offset"));
        if let Some(lfs) = object.get("lfs").filter(|lfs| lfs.is_object()) {
            known.push(("lfs", lfs.get("sha256").unwrap_or(&lfs["oid"]), Meaning::Digest(Some("sha256".to_owned()))));
        }
        if !known.iter().any(|(.., meaning)| matches!(meaning, Meaning::Digest(_)))
            && flat::facts_of(field, object).is_empty()
        {
            known.extend(facts_by_kind(name, object));
        }
        record.read_facts(&known, spelling::stated_algorithm(object).or(algorithm));

        record.evidence = match (record.fields.len() > 1, looks_like_file(name)) {
            (true, true) => Evidence::Sure,
            (true, false) if says_file && !record.claim.digests.is_empty() => Evidence::Sure,
            (true, false) => Evidence::Weak,
            (false, false) if !says_file => return None,
            (false, _) => Evidence::NameOnly,
        };
        Some(record)
    }

    fn read_facts(&mut self, known: &[Field<'a>], algorithm: Option<&str>) {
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
            if let (&Meaning::Count(kind), Some(value)) = (meaning, whole_number(value))
                && self.counts.iter().all(|count| count.kind != kind)
            {
                self.counts.push(Count { kind, value });
                self.fields.push((key, format!("number of {}s", kind.noun())));
            }
        }
        self.claim.count = self.counts.first().copied();
        let mut digests: Vec<(&str, &Value, Option<&str>)> = (known.iter())
            .filter_map(|(key, value, meaning)| match meaning {
                Meaning::Digest(named) => Some((*key, *value, named.as_deref().or(algorithm))),
                _ => None,
            })
            .collect();
        // Digests that we can compute go first, as they excuse those that we cannot.
        digests.sort_by_key(|(.., named)| named.is_some_and(|name| Algorithm::named(name).is_none()));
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

/// Facts that are keyed by the kind of file, as `onnx_sha256` is, if `name` is the object's only file.
fn facts_by_kind<'a>(name: &str, object: &'a Map<String, Value>) -> Vec<Field<'a>> {
    if !is_data(name) || object.values().filter_map(Value::as_str).any(|other| other != name && is_data(other)) {
        return Vec::new();
    }
    let is_weights = crate::header::Format::of_name(name).is_some();
    let of_weights = ["model", "weights", "checkpoint"].into_iter().filter(|_| is_weights).map(str::to_owned);
    let kinds = names::extension(name).into_iter().chain(of_weights);
    let facts = kinds.flat_map(|kind| flat::facts_after(&[kind], object));
    // `model_size` counts parameters as often as bytes.
    facts.filter(|(.., meaning)| matches!(meaning, Meaning::Digest(_))).collect()
}

pub(super) fn states_digest(value: &Value) -> bool {
    value
        .as_object()
        .is_some_and(|fields| fields.keys().any(|key| matches!(spelling::meaning(key), Some(Meaning::Digest(_)))))
}

/// A key, its value, and what the key means.
pub(super) type Field<'a> = (&'a str, &'a Value, Meaning);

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

/// Whether the records of the collection `key` are parts of files or of a dataset, and not files.
pub(super) fn are_parts(records: &[Option<Record>], key: &str) -> bool {
    let says_so = spelling::words(key)
        .last()
        .is_some_and(|last| matches!(last.as_str(), "tensors" | "splits" | "layers" | "modules"));
    let is_file = |record: &Record| record.says_file || is_data(record.claim.label());
    says_so && !records.iter().flatten().any(is_file) || are_tensors(records)
}

/// Whether the records place tensors inside files: they have shapes, and offsets or shared files.
fn are_tensors(records: &[Option<Record>]) -> bool {
    let shaped: Vec<&Record> = records.iter().flatten().filter(|record| record.has_shape).collect();
    let mut names = HashSet::new();
    shaped.len() * 2 > records.iter().flatten().count()
        && shaped.iter().any(|r| r.has_offset || r.evidence != Evidence::Sure || !names.insert(r.claim.label()))
}
