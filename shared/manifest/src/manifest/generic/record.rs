//! Reads one JSON value as a record of a file, and weighs how likely it is to be one.

use std::collections::HashSet;
use std::rc::Rc;

use serde_json::Value;

use super::facts::{add_digests, add_size};
use super::fields::Field;
use super::names::{is_data, looks_like_file};
use super::spelling::{self, Meaning};
use super::{dotted, object};
use crate::digest::{Algorithm, Digest};
use crate::manifest::{Claim, Count, Role, whole_number};

/// How surely a record describes a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Evidence {
    /// A file's name, and nothing about it.
    NameOnly,
    /// A size, count or digest, under a name that could be anything's.
    Weak,
    Sure,
}

pub(super) struct Record {
    pub claim: Claim,
    pub evidence: Evidence,
    /// The fields used, with their meanings. An empty field is the member itself. Like records share one list.
    pub fields: Rc<Vec<(String, String)>>,
    /// The first of each kind. The claim has the first of all.
    pub counts: Vec<Count>,
    /// Whether the field of its name says that it names a file.
    pub says_file: bool,
    pub has_shape: bool,
    pub has_offset: bool,
    /// Further files that the same record speaks of.
    pub others: Vec<Record>,
}

impl Record {
    /// Reads a member of the collection called `collection`; `key` is its key, in a map.
    pub fn read(key: Option<&str>, value: &Value, collection: &str, algorithm: Option<&str>) -> Option<Self> {
        match (key, value) {
            (_, Value::Object(fields)) => object::read(key, fields, algorithm),
            (None, Value::String(name)) if looks_like_file(name) || spelling::holds_files(collection) => {
                Some(Self::new(Claim::named(name), Evidence::NameOnly, "", "name"))
            }
            // `"checkpoint_files": {"left": "l.pt"}`
            (Some(role), Value::String(name))
                if spelling::holds_files(collection) && looks_like_file(name) && !looks_like_file(role) =>
            {
                Some(Self::new(Claim::named(name), Evidence::NameOnly, "", "name"))
            }
            (Some(digest), Value::String(name)) if looks_like_file(name) && is_sha256(digest) => {
                let mut claim = Claim::named(name);
                claim.add_digest(digest, algorithm);
                Some(Self::new(claim, Evidence::Sure, "", "digest (the key) and name"))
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
            (Some(key), Value::Number(_)) if looks_like_file(key) && spelling::is_about_sizes(collection) => {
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

    fn new(claim: Claim, evidence: Evidence, field: &str, meaning: &str) -> Self {
        Self {
            claim,
            evidence,
            fields: vec![(field.to_owned(), meaning.to_owned())].into(),
            counts: Vec::new(),
            says_file: false,
            has_shape: false,
            has_offset: false,
            others: Vec::new(),
        }
    }

    /// The file that `field` names, with the `facts` about it. An empty `field` is the record's key in a map.
    pub fn of_fields(claim: Claim, field: &str, facts: &[Field], algorithm: Option<&str>) -> Self {
        let meaning = if field.is_empty() { "name (the key)" } else { "name" };
        let mut record = Self::new(claim, Evidence::Sure, field, meaning);
        record.read_size(facts);
        record.read_counts(facts);
        record.read_digests(facts, algorithm);
        record
    }

    /// Takes the exact size with the best-known key, or else a rounded one.
    fn read_size(&mut self, facts: &[Field]) {
        let sizes = facts.iter().filter_map(|fact| match fact.meaning {
            Meaning::Size(rank) if fact.value.is_number() || fact.value.is_string() => Some((rank, fact)),
            _ => None,
        });
        if let Some((_, best)) = sizes.min_by_key(|(rank, fact)| (whole_number(fact.value).is_none(), *rank)) {
            let meaning = if add_size(&mut self.claim, best.value) { "size" } else { "rounded size, not checked" };
            Rc::make_mut(&mut self.fields).push((best.key.clone(), meaning.to_owned()));
        }
    }

    fn read_counts(&mut self, facts: &[Field]) {
        for fact in facts {
            if let (&Meaning::Count(kind), Some(value)) = (&fact.meaning, whole_number(fact.value))
                && self.counts.iter().all(|count| count.kind != kind)
            {
                self.counts.push(Count { kind, value });
                Rc::make_mut(&mut self.fields).push((fact.key.clone(), format!("number of {}s", kind.noun())));
            }
        }
        self.claim.count = self.counts.first().copied();
    }

    fn read_digests(&mut self, facts: &[Field], algorithm: Option<&str>) {
        let mut digests = Vec::new();
        for fact in facts {
            if let Meaning::Digest(named) = &fact.meaning {
                digests.push((fact, named.as_deref().or(algorithm)));
            }
        }
        // Digests that we can compute go first, as they excuse those that we cannot.
        digests.sort_by_key(|(_, algorithm)| algorithm.is_some_and(|name| Algorithm::named(name).is_none()));
        for (fact, algorithm) in digests {
            add_digests(&mut self.claim, fact.value, algorithm);
            // Read it once more on its own, to tell how this one field was understood.
            let mut alone = Claim::default();
            add_digests(&mut alone, fact.value, algorithm);
            let labels: Vec<String> = alone.digests.iter().map(Digest::label).collect();
            if !labels.is_empty() {
                Rc::make_mut(&mut self.fields).push((fact.key.clone(), labels.join(", ")));
            } else if !alone.unusable.is_empty() {
                Rc::make_mut(&mut self.fields).push((fact.key.clone(), "digest, not checked".to_owned()));
            }
        }
    }

    /// This record as a pinned input, which the field `parent` of another record holds.
    pub fn pinned_below(mut self, parent: &str) -> Self {
        self.claim.role = Role::Pinned;
        let parent = if looks_like_file(parent) { "*" } else { parent };
        for (field, _) in Rc::make_mut(&mut self.fields) {
            *field = dotted(parent, field);
        }
        self
    }

    pub fn is_named_like_a_file(&self) -> bool {
        self.evidence != Evidence::NameOnly && looks_like_file(self.claim.label())
    }
}

fn is_sha256(text: &str) -> bool {
    Digest::parse(text, None).is_ok_and(|digest| digest.algorithm == Algorithm::Sha256 && text.ends_with(&digest.value))
}

pub(super) fn states_digest(value: &Value) -> bool {
    value
        .as_object()
        .is_some_and(|fields| fields.keys().any(|key| matches!(spelling::meaning(key), Some(Meaning::Digest(_)))))
}

/// Whether `key` could be a file without an extension, unlike `source_revision` or `config_hash`.
fn may_be_path(key: &str) -> bool {
    const NOT_FILES: &[&str] =
        &["revision", "commit", "hash", "digest", "checksum", "id", "sha", "fingerprint", "version"];
    let named_digest = spelling::algorithm_in(key).is_some();
    !named_digest && !spelling::words(key).iter().any(|word| NOT_FILES.contains(&word.as_str()))
}

/// Whether the records of the collection `key` are parts of files or of a dataset, and not files.
pub(super) fn are_parts(records: &[Option<Record>], key: &str) -> bool {
    let says_so = spelling::words(key)
        .last()
        .is_some_and(|last| matches!(last.as_str(), "tensors" | "splits" | "layers" | "modules"));
    let is_file = |record: &Record| record.says_file || is_data(record.claim.label());
    says_so && !records.iter().flatten().any(is_file) || are_tensors(records) || are_ranges(records)
}

/// Whether the records are ranges of files: they have offsets, and several name the same file.
fn are_ranges(records: &[Option<Record>]) -> bool {
    let mut names = HashSet::new();
    records.iter().flatten().any(|record| record.has_offset && !names.insert(record.claim.label()))
}

/// Whether the records place tensors inside files: they have shapes, and offsets or shared files.
fn are_tensors(records: &[Option<Record>]) -> bool {
    let shaped: Vec<&Record> = records.iter().flatten().filter(|record| record.has_shape).collect();
    let mut names = HashSet::new();
    shaped.len() * 2 > records.iter().flatten().count()
        && shaped.iter().any(|r| r.has_offset || r.evidence != Evidence::Sure || !names.insert(r.claim.label()))
}
