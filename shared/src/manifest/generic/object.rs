//! Reads an object as a record: which file it is about, and which other files it speaks of.

use super::fields::{self, Field, Object};
use super::flat::{self, Prefixed};
use super::names::{self, base_name, is_data, looks_like_file};
use super::record::{Evidence, Record};
use super::spelling::{self, Meaning};
use crate::header::Format;
use crate::manifest::{Claim, Role};

/// Why a text is taken for a record's name, best first. Within a kind, a lower rank is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Ground {
    /// Its key says that it names a file, as `path` does.
    FileField(usize),
    /// It is the record's key in a map.
    Key,
    /// Its key may name a file, as `name` or `tokens_path` may.
    Label(usize),
    /// It is the name of data, in an object with a digest or a size.
    Extension(usize),
    /// It may be what the record's file was made from.
    Input,
}

struct Name<'a> {
    text: &'a str,
    /// Empty for the record's key in a map.
    key: &'a str,
    ground: Ground,
}

/// Reads `object`, whose key is `map_key` if it lies in a map.
pub(super) fn read(map_key: Option<&str>, object: &Object, algorithm: Option<&str>) -> Option<Record> {
    let algorithm = spelling::stated_algorithm(object).or(algorithm);
    let mut fields = fields::of_record(object);
    let described = described_files(object);
    let (name, is_tied) = choose_name(candidates(map_key, object, &fields), &fields, &described)?;

    let is_of_other_file = |field: &Field| {
        let mut others = described.iter().filter(|file| base_name(file.name) != base_name(name.text));
        others.any(|file| file.facts.iter().any(|fact| fact.key == field.key))
    };
    fields.retain(|field| !is_of_other_file(field));
    if is_tied {
        // To give them to either file would be a guess, so they are left to be reported as unused.
        fields.retain(|field| !field.is_digest() && !field.is_size());
    } else if !fields.iter().any(Field::is_digest) && fields::prefixed_like(name.key, object).is_empty() {
        fields.extend(facts_by_kind(name.text, object));
    }

    let mut record = Record::of_fields(Claim::named(name.text), name.key, &fields, algorithm);
    let says_file = matches!(name.ground, Ground::FileField(_));
    let has_facts = record.fields.len() > 1;
    record.evidence = match (has_facts, looks_like_file(name.text)) {
        (true, true) => Evidence::Sure,
        (true, false) if says_file && !record.claim.digests.is_empty() => Evidence::Sure,
        (true, false) => Evidence::Weak,
        (false, false) if !says_file => return None,
        (false, _) => Evidence::NameOnly,
    };
    record.claim.aliases.extend(names::folder_in(object, name.key).map(|folder| format!("{folder}/{}", name.text)));
    record.says_file = says_file;
    record.has_shape = object.get("shape").is_some_and(|shape| shape.is_array());
    record.has_offset = spelling::has_offset(object);
    if record.is_named_like_a_file() {
        record.others = other_files(&record.claim, &name, object, &described, algorithm);
    }
    Some(record)
}

/// The files in `object` that have facts under their own prefix.
fn described_files(object: &Object) -> Vec<Prefixed<'_>> {
    let describe = |(key, name)| {
        // With several files in a record, even `file` is a prefix, that of `file_sha256`.
        let prefix = Some(spelling::stem(key)).filter(|stem| !stem.is_empty()).unwrap_or_else(|| spelling::words(key));
        Prefixed { key, name, facts: fields::with_prefix(&prefix, object) }
    };
    flat::file_names(object).map(describe).filter(|file| !file.facts.is_empty()).collect()
}

/// The texts that could be the record's name.
fn candidates<'a>(map_key: Option<&'a str>, object: &'a Object, fields: &[Field]) -> Vec<Name<'a>> {
    let has_facts = fields.iter().any(|field| field.is_digest() || field.is_size());
    let ground_for = |key: &str, text: &str| {
        let is_input = || spelling::is_about_input(key);
        match fields.iter().find(|field| field.key == key).map(|field| &field.meaning) {
            Some(Meaning::FileName(rank)) => Some(Ground::FileField(*rank)),
            Some(Meaning::Label(_)) if key != "name" && names::is_log(key, text) => None,
            Some(Meaning::Label(_)) if is_input() => Some(Ground::Input),
            Some(Meaning::Label(rank)) => Some(Ground::Label(*rank)),
            None if has_facts => {
                let rank = names::data_rank(text)?;
                let is_free = !is_input() && !names::is_log(key, text) && fields::prefixed_like(key, object).is_empty();
                is_free.then_some(Ground::Extension(rank))
            }
            _ => None,
        }
    };
    let in_fields = object.iter().filter_map(|(key, value)| {
        let text = value.as_str().filter(|text| !text.trim().is_empty())?;
        Some(Name { text, key, ground: ground_for(key, text)? })
    });
    in_fields.chain(map_key.map(|text| Name { text, key: "", ground: Ground::Key })).collect()
}

/// The best of the `candidates`, and whether another file's name is just as good.
fn choose_name<'a>(candidates: Vec<Name<'a>>, fields: &[Field], described: &[Prefixed]) -> Option<(Name<'a>, bool)> {
    let has_prefix = |field: &Field| described.iter().flat_map(|file| &file.facts).any(|fact| fact.key == field.key);
    let has_plain_digest = fields.iter().any(|field| field.is_digest() && !has_prefix(field));
    let demerits = |name: &Name| {
        // `path` may be the folder that `filename` lies in, and `name` a title.
        let is_no_file = !looks_like_file(name.text);
        let is_url = name.text.contains("://");
        // The plain digest is not of a file that has another under its prefix.
        let has_other_digest =
            has_plain_digest && described.iter().any(|file| file.key == name.key && file.has_digest());
        (is_no_file, is_url, has_other_digest, name.ground, !is_data(name.text))
    };
    let mut ranked: Vec<_> = candidates.into_iter().map(|name| (demerits(&name), name)).collect();
    ranked.sort_by_key(|(demerits, _)| *demerits);
    let mut ranked = ranked.into_iter();
    let (fewest, best) = ranked.next()?;
    let is_rival = |(demerits, other): (_, Name)| demerits == fewest && base_name(other.text) != base_name(best.text);
    let is_tied = matches!(best.ground, Ground::Label(_)) && ranked.next().is_some_and(is_rival);
    Some((best, is_tied))
}

/// Facts that are keyed by the kind of file, as `onnx_sha256` is, if `name` is the object's only file.
fn facts_by_kind<'a>(name: &str, object: &'a Object) -> Vec<Field<'a>> {
    if !is_data(name) || flat::file_names(object).any(|(_, other)| other != name && is_data(other)) {
        return Vec::new();
    }
    let mut kinds = Vec::from_iter(names::extension(name));
    if Format::of_name(name).is_some() {
        kinds.extend(["model", "weights", "checkpoint"].map(str::to_owned));
    }
    let facts = kinds.into_iter().flat_map(|kind| fields::with_prefix(&[kind], object));
    // `model_size` counts parameters as often as bytes.
    facts.filter(|fact| fact.is_digest() || fact.is_size() && fact.key.ends_with("bytes")).collect()
}

/// What the record of `own` says about further files. Most are pinned, as they may be sources that
/// live elsewhere.
fn other_files(
    own: &Claim,
    name: &Name,
    object: &Object,
    described: &[Prefixed],
    algorithm: Option<&str>,
) -> Vec<Record> {
    let is_own = |other: &str| base_name(other) == base_name(name.text);
    let mut others = Vec::new();
    for (key, text) in flat::file_names(object) {
        let with_facts = described.iter().find(|file| file.key == key).and_then(|file| match file.role(true) {
            // Facts under the prefix of the record's own name are merged into its claim later.
            _ if is_own(text) => {
                Prefixed { name: name.text, facts: file.facts.clone(), key }.record(own.role, algorithm)
            }
            Some(_) if !own.digests.is_empty() => file.record(Role::Pinned, algorithm),
            role => file.record(role?, algorithm),
        });
        if with_facts.is_some() {
            others.extend(with_facts);
        } else if !is_own(text) && is_second_path(key, text) {
            let is_peer = matches!(name.ground, Ground::Label(_)) && is_data(text);
            let role = if is_peer { Role::Shard } else { Role::Pinned };
            others.push(Record::of_fields(Claim { role, ..Claim::named(text) }, key, &[], None));
        }
    }
    for (key, child) in object.iter().filter_map(|(key, value)| Some((key, value.as_object()?))) {
        // With the record's own digest, it only says where the same file came from.
        let is_other_file = |inner: &Record| {
            let is_new = |digest| !own.digests.contains(digest);
            inner.is_named_like_a_file() && inner.claim.digests.iter().any(is_new)
        };
        let file_key = Some(key.as_str()).filter(|key| looks_like_file(key));
        others.extend(read(file_key, child, algorithm).filter(is_other_file).map(|inner| inner.pinned_below(key)));
    }
    others
}

/// Whether a field such as `tokens_path` names a file that goes with its record's.
fn is_second_path(key: &str, text: &str) -> bool {
    let is_mention = spelling::is_about_input(key)
        || spelling::is_about_settings(key)
        || names::is_log(key, text)
        || names::is_script(text)
        || text.contains("://");
    spelling::is_qualified_path(key) && !is_mention
}
