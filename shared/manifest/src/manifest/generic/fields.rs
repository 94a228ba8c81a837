//! The fields of an object that say something about a file, on its own level or one below.

use serde_json::{Map, Value};

use super::names::{self, looks_like_file};
use super::spelling::{self, Meaning};
use crate::digest::Digest;

pub type Object = Map<String, Value>;

/// Each field is tried against all others, so larger objects, which are maps, are left alone.
pub const MOST_FIELDS: usize = 200;

/// A field whose key has a known meaning.
#[derive(Clone)]
pub struct Field<'a> {
    /// `sha256`, or `metadata.sha256` one level down.
    pub key: String,
    pub value: &'a Value,
    pub meaning: Meaning,
}

impl<'a> Field<'a> {
    pub fn new(key: &str, value: &'a Value, meaning: Meaning) -> Self {
        Self { key: key.to_owned(), value, meaning }
    }

    pub fn is_digest(&self) -> bool {
        matches!(self.meaning, Meaning::Digest(_))
    }

    pub fn is_size(&self) -> bool {
        matches!(self.meaning, Meaning::Size(_))
    }

    /// Whether its key is like `sha256`, as opposed to `hash`.
    pub fn names_algorithm(&self) -> bool {
        matches!(self.meaning, Meaning::Digest(Some(_)))
    }

    fn names_file(&self) -> bool {
        !self.meaning.is_fact() && self.value.as_str().is_some_and(looks_like_file)
    }

    fn below(self, parent: &str) -> Self {
        Self { key: format!("{parent}.{}", self.key), ..self }
    }
}

fn own(object: &Object) -> Vec<Field<'_>> {
    object.iter().filter_map(|(key, value)| Some(Field::new(key, value, meaning_with(key, value)?))).collect()
}

fn meaning_with(key: &str, value: &Value) -> Option<Meaning> {
    let is_digest = || value.as_str().is_some_and(|text| Digest::parse(text, None).is_ok());
    spelling::meaning(key).or_else(|| is_digest().then(|| spelling::attested_digest(key))?)
}

/// The objects such as `metadata`, in which a record may keep some of its fields.
fn details(object: &Object) -> impl Iterator<Item = (&String, &Object)> {
    let children = object.iter().filter_map(|(key, value)| Some((key, value.as_object()?)));
    children.filter(|(key, child)| child.len() <= MOST_FIELDS && spelling::holds_details(key))
}

/// The known fields of a record, with the digests and size in its details.
pub fn of_record(object: &Object) -> Vec<Field<'_>> {
    let mut fields = own(object);
    if let Some(lfs) = object.get("lfs").filter(|lfs| lfs.is_object()) {
        let digest = lfs.get("sha256").unwrap_or(&lfs["oid"]);
        fields.push(Field::new("lfs", digest, Meaning::Digest(Some("sha256".to_owned()))));
    }
    for (key, child) in details(object) {
        let inner = own(child);
        if inner.iter().any(Field::names_file) {
            continue;
        }
        let (has_digest, has_size) = (fields.iter().any(Field::is_digest), fields.iter().any(Field::is_size));
        let is_about_bytes = inner.iter().any(Field::is_digest) || key.starts_with("stat");
        let is_wanted = |field: &Field| match field.meaning {
            // Beside the record's own digest, a bare `hash` is probably of something else.
            Meaning::Digest(_) => !has_digest || field.names_algorithm(),
            // A bare `size` may be that of an image or an embedding.
            Meaning::Size(_) => !has_size && (is_about_bytes || field.key != "size"),
            _ => false,
        };
        fields.extend(inner.into_iter().filter(is_wanted).map(|field| field.below(key)));
    }
    fields
}

/// The facts whose keys start as `key` does: `model_sha256` for `model` or `model_path`, and `source_sha256` for
/// `source_checkpoint`.
pub fn prefixed_like<'a>(key: &str, object: &'a Object) -> Vec<Field<'a>> {
    let facts = with_prefix(&spelling::stem(key), object);
    if facts.iter().any(Field::is_digest) {
        return facts;
    }
    let Some(subject) = subject_of_file(key, object) else { return facts };
    let is_rival = |other: &String| other != key && subject_of_file(other, object).as_ref() == Some(&subject);
    let of_subject = with_prefix(&subject, object);
    if !of_subject.iter().any(Field::is_digest) || object.keys().any(is_rival) {
        return facts;
    }
    // A bare `source_size` may count parameters.
    let is_of_file = |field: &Field| field.is_digest() || field.is_size() && field.key.ends_with("bytes");
    facts.into_iter().chain(of_subject.into_iter().filter(is_of_file)).collect()
}

/// The [`spelling::subject`] of the field `key`, if that names weights, data or an input.
fn subject_of_file(key: &str, object: &Object) -> Option<Vec<String>> {
    let name = object.get(key)?.as_str().filter(|name| object.len() <= MOST_FIELDS && looks_like_file(name))?;
    let is_recipe = names::is_script(name) || names::is_log(key, name) || spelling::is_about_settings(key);
    let is_input = spelling::is_about_input(key) && !is_recipe;
    (names::is_data(name) || is_input).then(|| spelling::subject(key))
}

/// The facts whose keys start with the words of `prefix`, in `object` or in its details.
pub fn with_prefix<'a>(prefix: &[String], object: &'a Object) -> Vec<Field<'a>> {
    if prefix.is_empty() || object.len() > MOST_FIELDS {
        return Vec::new();
    }
    let as_fact = |(key, value): (&'a String, &'a Value)| {
        let rest = spelling::words(key).strip_prefix(prefix)?.join("_");
        Some(Field::new(key, value, meaning_with(&rest, value).filter(Meaning::is_fact)?))
    };
    let names_own_file =
        |(key, value): (&String, &Value)| value.as_str().is_some_and(looks_like_file) && spelling::stem(key) == prefix;

    let mut facts: Vec<Field> = object.iter().filter_map(as_fact).collect();
    for (key, child) in details(object).filter(|(_, child)| !child.iter().any(names_own_file)) {
        facts.extend(child.iter().filter_map(as_fact).map(|fact| fact.below(key)));
    }
    facts
}
