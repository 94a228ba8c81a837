//! Reads an object as a record: which file it is about, and which other files it speaks of.

use super::fields::{self, Field, Object};
use super::flat::{self, Prefixed};
use super::names::{self, base_name, is_data, looks_like_file};
use super::record::{Evidence, Record};
use super::spelling::{self, Meaning};
use crate::format::Format;
use crate::manifest::{Claim, Role};

/// Why a text is taken for a record's name, best first. Within a kind, a lower rank is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Ground {
    /// It says where the file is put, from the manifest's folder.
    Destination,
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
    let has_plain_digest = fields.iter().any(|field| field.is_digest() && !is_fact_of(field, &described));
    let (name, is_tied) = choose_name(candidates(map_key, object, &fields), &described, has_plain_digest)?;

    // A record may give its own file twice, as a name and as a path.
    let is_own = |file: &Prefixed| {
        let is_second_name =
            !has_plain_digest && !spelling::is_about_input(file.key) && may_be_same(file.name, name.text);
        file.key == name.key || is_second_name
    };
    let (own_described, others_described): (Vec<Prefixed>, Vec<Prefixed>) = described.into_iter().partition(is_own);
    fields.retain(|field| !is_fact_of(field, &others_described));

    // Facts that could be another file's are not given to this one on a guess. The audit reports them.
    if is_tied {
        fields.retain(|field| !field.is_digest() && !field.is_size());
    } else if !has_plain_digest
        && [&own_described, &others_described].iter().all(|files| files.iter().any(Prefixed::has_digest))
    {
        fields.retain(|field| !field.is_size() || is_fact_of(field, &own_described));
    } else if flat::file_names(object).any(|(_, other)| base_name(other) != base_name(name.text)) {
        drop_rival_digests(&mut fields);
    }
    if !is_tied && !fields.iter().any(Field::is_digest) && own_described.is_empty() {
        fields.extend(facts_by_kind(name.text, object));
    }

    let mut record = Record::of_fields(Claim::named(name.text), name.key, &fields, algorithm);
    let says_file = matches!(name.ground, Ground::Destination | Ground::FileField(_));
    let has_facts = record.fields.len() > 1;
    record.evidence = match (has_facts, looks_like_file(name.text)) {
        (true, true) => Evidence::Sure,
        (true, false) if says_file && !record.claim.digests.is_empty() => Evidence::Sure,
        (true, false) => Evidence::Weak,
        (false, false) if !says_file => return None,
        (false, _) => Evidence::NameOnly,
    };
    record.claim.aliases.extend(names::folder_in(object, name.key).map(|folder| format!("{folder}/{}", name.text)));
    record.claim.aliases.extend(destination_folder(object).map(|folder| format!("{folder}/{}", base_name(name.text))));
    record.says_file = says_file;
    record.has_shape = object.get("shape").is_some_and(|shape| shape.is_array());
    record.has_offset = spelling::has_offset(object);
    if looks_like_file(name.text) {
        // These are merged into the record's own claim later, as any repeated entry is.
        let as_own = |file: Prefixed| Prefixed { name: name.text, ..file }.record(Role::Shard, algorithm);
        record.others.extend(own_described.into_iter().filter_map(as_own));
        record
            .others
            .extend(others_described.iter().filter_map(|file| described_record(file, &record.claim, algorithm)));
        record.others.extend(second_paths(&name, object));
        record.others.extend(nested_records(&record.claim, object, algorithm));
    }
    Some(record)
}

/// An absolute path holds on one machine only, and so says less than any name from the manifest's folder.
fn is_relative(path: &str) -> bool {
    !path.starts_with(['/', '\\', '~', '$']) && !path.contains(':')
}

/// A destination that is a folder, in which the file keeps its name.
fn destination_folder(object: &Object) -> Option<&str> {
    let mut destinations = object.iter().filter(|(key, _)| spelling::is_destination(key));
    let folder =
        destinations.find_map(|(_, value)| value.as_str().filter(|text| !text.is_empty() && !looks_like_file(text)));
    folder.map(|folder| folder.trim_end_matches('/'))
}

/// The files in `object` that have facts under their own prefix.
fn described_files(object: &Object) -> Vec<Prefixed<'_>> {
    let names: Vec<(&str, &str)> = flat::file_names(object).collect();
    let describe = |&(key, name)| {
        // With several files in a record, even `file` is a prefix, that of `file_sha256`.
        let is_own_prefix = spelling::stem(key).is_empty() && names.len() > 1;
        let facts = if is_own_prefix {
            fields::with_prefix(&spelling::words(key), object)
        } else {
            fields::prefixed_like(key, object)
        };
        Prefixed { key, name, facts }
    };
    names.iter().map(describe).filter(|file| !file.facts.is_empty()).collect()
}

fn is_fact_of(field: &Field, files: &[Prefixed]) -> bool {
    files.iter().flat_map(|file| &file.facts).any(|fact| fact.key == field.key)
}

/// Whether one name is the end of the other, or is a URL with the same last part.
fn may_be_same(a: &str, b: &str) -> bool {
    base_name(a) == base_name(b) && (a.ends_with(b) || b.ends_with(a) || a.contains("://") || b.contains("://"))
}

/// Drops a digest such as `lfs_sha256` where a plain `sha256` beside it differs.
fn drop_rival_digests(fields: &mut Vec<Field>) {
    let is_plain = |field: &Field| field.is_digest() && spelling::words(&field.key).len() == 1;
    let plain: Vec<Field> = fields.iter().filter(|field| is_plain(field)).cloned().collect();
    let is_rival = |field: &Field| plain.iter().any(|own| own.meaning == field.meaning && own.value != field.value);
    fields.retain(|field| is_plain(field) || !is_rival(field));
}

/// The texts that could be the record's name.
fn candidates<'a>(map_key: Option<&'a str>, object: &'a Object, fields: &[Field]) -> Vec<Name<'a>> {
    let has_facts = fields.iter().any(|field| field.is_digest() || field.is_size());
    let ground_for = |key: &str, text: &str| {
        let is_input = || spelling::is_about_input(key);
        match fields.iter().find(|field| field.key == key).map(|field| &field.meaning) {
            Some(Meaning::FileName(_)) if spelling::is_destination(key) && is_relative(text) => {
                Some(Ground::Destination)
            }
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
    // `{"file": {"path": …}, "sha256": …}`
    let one_level_down = object.get("file").and_then(|file| file.as_object()).filter(|_| has_facts).and_then(|file| {
        let text = ["path", "name", "filename"].iter().find_map(|key| file.get(*key)?.as_str())?;
        Some(Name { text, key: "file", ground: Ground::FileField(usize::MAX) })
    });
    let as_key = map_key.map(|text| Name { text, key: "", ground: Ground::Key });
    in_fields.chain(one_level_down).chain(as_key).collect()
}

/// The best of the `candidates`, and whether another file's name is just as good.
fn choose_name<'a>(
    candidates: Vec<Name<'a>>,
    described: &[Prefixed],
    has_plain_digest: bool,
) -> Option<(Name<'a>, bool)> {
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

/// A further file in the record of `own`. If that has a digest, the other is probably its source,
/// which may live elsewhere.
fn described_record(file: &Prefixed, own: &Claim, algorithm: Option<&str>) -> Option<Record> {
    let role = file.role(true)?;
    file.record(if own.digests.is_empty() { role } else { Role::Pinned }, algorithm)
}

/// The files that a record names beside its `own`, as in `{"text_path": …, "tokens_path": …}`.
fn second_paths(own: &Name, object: &Object) -> Vec<Record> {
    let are_peers = matches!(own.ground, Ground::Label(_)) || spelling::stem(own.key) == ["data"];
    let mut records = Vec::new();
    for (key, text) in flat::file_names(object).filter(|&(key, text)| is_second_path(key, text)) {
        let is_namesake = base_name(text) == base_name(own.text);
        // Beside a plain `path`, a namesake is the same file at another place.
        if may_be_same(text, own.text) || is_namesake && !are_peers {
            continue;
        }
        let role = if are_peers && is_data(text) && !is_namesake { Role::Shard } else { Role::Pinned };
        records.push(Record::of_fields(Claim { role, ..Claim::named(text) }, key, &[], None));
    }
    records
}

/// The files that have records inside that of `own`, as in `{"path": …, "source": {"path": …}}`.
fn nested_records(own: &Claim, object: &Object, algorithm: Option<&str>) -> Vec<Record> {
    // With the outer record's digest, an inner one only says where the same file came from.
    let is_other_file = |inner: &Record| {
        inner.is_named_like_a_file() && inner.claim.digests.iter().any(|digest| !own.digests.contains(digest))
    };
    let read_child = |(key, value): (&String, &serde_json::Value)| {
        let file_key = Some(key.as_str()).filter(|key| looks_like_file(key));
        Some(read(file_key, value.as_object()?, algorithm).filter(is_other_file)?.pinned_below(key))
    };
    object.iter().filter_map(read_child).collect()
}

/// Whether a field such as `tokens_path` names a file that goes with its record's.
fn is_second_path(key: &str, text: &str) -> bool {
    let is_elsewhere = spelling::is_about_settings(key) || text.contains("://");
    spelling::is_qualified_path(key) && !names::is_mention(key, text) && !is_elsewhere
}
