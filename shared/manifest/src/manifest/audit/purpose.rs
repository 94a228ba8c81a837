//! What an unused digest or size is about, as far as the keys around it tell. Whatever is not
//! plainly about something else is taken to be about a file, so that a guess never leads to a pass.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::used::Used;
use super::walk::Place;
use crate::digest::Algorithm;
use crate::manifest::generic::names::{self, looks_like_file};
use crate::manifest::generic::spelling::{self, Meaning};

/// Where the words of a key suggest several, the earliest here holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Purpose {
    File,
    Identifier,
    Part,
    Recipe,
    Whole,
    Input,
    OtherMeasure,
}

impl Purpose {
    pub fn reason(self) -> &'static str {
        match self {
            Self::File => "no file could be named",
            Self::Identifier => "the field identifies a revision, a run or a key",
            Self::Recipe => "the field describes settings, code or a log",
            Self::Input => "the field describes an input that is not named",
            Self::Part => "the field describes tensors or other parts of files",
            Self::Whole => "the field describes several files together, or no file",
            Self::OtherMeasure => "the field measures a listed file in a way that Shardlens does not",
        }
    }

    /// What a word in a field's own key says about its value, as `commit` does in `commit_hash`.
    fn of_qualifier(word: &str) -> Option<Self> {
        Some(match word {
            "commit" | "revision" | "rev" | "git" | "id" | "uuid" | "guid" | "run" | "job" | "seed" | "key"
            | "keyid" | "signature" | "salt" | "nonce" | "fingerprint" => Self::Identifier,
            "code" | "script" | "kernel" | "prompt" | "schema" | "env" | "environment" | "docker" | "container"
            | "log" => Self::Recipe,
            word if spelling::is_about_settings(word) => Self::Recipe,
            word if spelling::is_about_input(word) => Self::Input,
            "tensor" | "header" | "payload" | "window" | "prefix" | "first" | "tail" | "pointer" => Self::Part,
            "total" | "combined" | "aggregate" | "overall" | "set" | "pack" | "root" | "tree" | "merkle"
            | "manifest" => Self::Whole,
            _ => return None,
        })
    }

    /// What a word in the key of an enclosing array or object says about everything in it.
    fn of_section(word: &str) -> Option<Self> {
        Some(match word {
            "git" | "commit" | "commits" | "signature" | "signatures" | "annotations" => Self::Identifier,
            "kernels" | "code" | "scripts" | "environment" | "packages" | "logs" => Self::Recipe,
            "merkle" | "subject" => Self::Whole,
            _ => return None,
        })
    }
}

pub(super) fn of_digest(text: &str, place: &Place, used: &Used) -> Purpose {
    let key = place.nearest_key();
    if let Some(purpose) = of_surroundings(place) {
        return purpose;
    }
    if looks_like_file(key) {
        return Purpose::File;
    }
    let is_of_listed_file = place.outwards().take(2).flat_map(Place::labels).any(|label| used.is_listed(label));
    if is_of_listed_file && is_uncomputable(key) {
        return Purpose::OtherMeasure;
    }
    // In a list of records that name no file, a `tensor_sha256` is all that is known of each.
    let stands_for_record = place.is_in_list() && !is_of_listed_file && spelling::algorithm_in(key).is_some();
    match of_qualifiers(place, used) {
        Some(Purpose::Part) if stands_for_record => return Purpose::File,
        Some(Purpose::Input) if may_name_its_input(place) => return Purpose::File,
        Some(purpose) => return purpose,
        None => {}
    }
    // Under a key that does not speak of digests, 32 hex digits are a UUID and 40 a commit.
    let is_id = matches!(text.len(), 32 | 40) && !place.is_announced_as_digest();
    // Git and the Hub call a commit a `sha`.
    let is_commit = text.len() == 40 && spelling::words(key).last().is_some_and(|word| word == "sha");
    let is_container_image = text.starts_with("sha256:") && key.starts_with("image");
    let is_identifier = is_id || is_commit || is_container_image;
    if is_identifier && !place.is_in_list() { Purpose::Identifier } else { Purpose::File }
}

/// Whether a key beside the digest's starts with the same word and names data, as `source_latents` may beside
/// `source_sha256`.
fn may_name_its_input(place: &Place) -> bool {
    let first_word = |key: &str| spelling::words(key).into_iter().next();
    let own = first_word(place.nearest_key());
    let names_data =
        |(key, value): (&String, &Value)| value.as_str().is_some_and(names::is_data) && first_word(key) == own;
    spelling::words(place.nearest_key()).len() == 2
        && place.record().is_some_and(|record| record.iter().any(names_data))
}

/// Whether the key of the value says that it counts bytes. `hidden_size` and `max_bytes` do not.
pub(super) fn is_size(place: &Place) -> bool {
    let key = place.nearest_key();
    if looks_like_file(key) {
        return place.outer.is_some_and(|outer| spelling::is_about_sizes(outer.nearest_key()));
    }
    let words = spelling::words(key);
    let has = |wanted: &[&str]| words.iter().any(|word| wanted.contains(&word.as_str()));
    let says_bytes = has(&["bytes", "nbytes", "filesize", "filesizes"]);
    let says_file_size = has(&["size", "sizes"]) && has(&["file", "total", "disk", "download", "kb", "mb", "gb"]);
    let is_setting = has(&["max", "min", "limit", "per", "peak", "memory", "batch", "buffer"]);
    (says_bytes || says_file_size || key == "sizes" || matches!(spelling::meaning(key), Some(Meaning::Size(_))))
        && !is_setting
}

/// `None` if it is no size of stored data after all, such as the `size` of an image.
pub(super) fn of_size(place: &Place, used: &Used) -> Option<Purpose> {
    let key = place.nearest_key();
    if let Some(purpose) = of_surroundings(place) {
        return Some(purpose);
    }
    if looks_like_file(key) {
        return Some(Purpose::File);
    }
    if place.outer.is_some() && place.labels().any(|label| used.is_listed(label)) {
        return Some(Purpose::OtherMeasure);
    }
    let is_among_files = place.outwards().take(3).skip(1).filter_map(|place| place.key).any(spelling::holds_files);
    let is_about_file = is_among_files || file_names(place).any(|name| !used.is_listed(name));
    if matches!(key, "size" | "sizes" | "shard_size") && !is_about_file {
        return None;
    }
    let is_plain = matches!(spelling::meaning(key), Some(Meaning::Size(_)));
    let holds_list = place.record().is_some_and(|record| record.values().any(|value| value[0].is_object()));
    let is_of_one_file = is_plain && !holds_list && (is_about_file || place.is_in_list());
    Some(of_qualifiers(place, used).unwrap_or(if is_of_one_file { Purpose::File } else { Purpose::Whole }))
}

fn file_names<'a>(place: &Place<'a>) -> impl Iterator<Item = &'a str> + use<'a> {
    place.labels().filter(|label| looks_like_file(label))
}

/// What the enclosing keys and the shape of the record say.
fn of_surroundings(place: &Place) -> Option<Purpose> {
    // Inside a list of files, what lies around that list no longer counts.
    let keys = place.outwards().skip(1).filter_map(|place| place.key).take_while(|key| !spelling::holds_files(key));
    let words: Vec<String> = keys.filter(|key| !looks_like_file(key)).flat_map(spelling::words).collect();
    let is_under_tensors = words.iter().any(|word| word == "tensors" || word == "tensor");
    if place.outwards().take(3).any(|place| is_tensor(place, is_under_tensors)) {
        return Some(Purpose::Part);
    }
    words.iter().find_map(|word| Purpose::of_section(word))
}

/// Whether the value is in the record of a named tensor.
fn is_tensor(place: &Place, is_under_tensors: bool) -> bool {
    let has_tensor_key = place.key.is_some_and(|key| key.contains('.') && !looks_like_file(key));
    let Some(record) = place.record() else { return is_under_tensors && has_tensor_key };
    let name = ["name", "key", "tensor"].iter().find_map(|key| record.get(*key)?.as_str());
    let name = name.or(place.outer.and_then(|outer| outer.key)).filter(|name| !names::is_data(name));
    let has_shape = record.get("shape").is_some_and(Value::is_array);
    match name {
        Some(name) if has_shape => is_under_tensors || name.contains('.') || spelling::has_offset(record),
        Some(name) => is_under_tensors && (has_tensor_key || name.contains('.')),
        None => false,
    }
}

/// What the value's own key says. For a plain `sha256`, the key of its object speaks instead.
fn of_qualifiers(place: &Place, used: &Used) -> Option<Purpose> {
    let of_key = |key: &str| spelling::words(key).iter().filter_map(|word| Purpose::of_qualifier(word)).min();
    let key = place.nearest_key();
    let Some(meaning) = spelling::meaning(key).filter(Meaning::is_fact) else { return of_key(key) };

    let unlisted: Vec<&str> = file_names(place).filter(|name| !used.is_listed(name)).collect();
    if !unlisted.is_empty() {
        // A digest beside the path of a log is more likely that of data whose name is not given.
        let is_log_size = |name| matches!(meaning, Meaning::Size(_)) && names::is_log("", name);
        let are_of_recipe = unlisted.into_iter().all(|name| names::is_script(name) || is_log_size(name));
        return are_of_recipe.then_some(Purpose::Recipe);
    }
    // In a map such as `{"run_1": {"sha256": …}}`, a key is a label and says nothing.
    of_key(place.outer?.key.filter(|key| !key.contains(|c: char| c.is_ascii_digit()))?)
}

/// Whether `key` names a kind of digest that Shardlens cannot compute.
fn is_uncomputable(key: &str) -> bool {
    match spelling::meaning(key) {
        Some(Meaning::Digest(Some(algorithm))) => Algorithm::named(&algorithm).is_none(),
        _ => spelling::words(key).iter().any(|word| {
            matches!(word.as_str(), "xet" | "etag" | "uncompressed" | "decompressed" | "unpacked" | "extracted" | "raw")
        }),
    }
}
