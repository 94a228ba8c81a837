//! What looks like a file's name, and which of a record's fields is its own.

use serde_json::{Map, Value};

use super::flat;
use super::record::Field;
use super::spelling::{self, Meaning};

/// Those of weights and data, most telling first.
#[rustfmt::skip]
const DATA_EXTENSIONS: &[&str] = &[
    "safetensors", "gguf", "pt", "pth", "ckpt", "bin", "onnx", "npy", "npz", "tflite", "h5", "keras", "pb", "engine",
    "joblib", "pkl", "pickle", "msgpack", "mlmodel", "nemo", "parquet", "arrow", "feather", "tfrecord", "jsonl", "csv",
    "tar", "zip", "gz", "zst",
];

#[rustfmt::skip]
const OTHER_LONG_EXTENSIONS: &[&str] = &[
    "tfrecords", "sqlite", "tiktoken", "distcp", "metadata", "gitattributes", "gitignore", "onnx_data", "ndjson",
    "params", "pdparams", "torchscript", "llamafile", "litertlm", "weights",
];

/// Endings of tensor and module names that could pass for extensions.
const TENSOR_ENDINGS: &[&str] = &[
    "bias", "scale", "gamma", "beta", "alpha", "mean", "var", "w", "b", "mlp", "attn", "norm", "proj", "gate", "ffn",
    "zeros",
];

pub(super) fn extension(name: &str) -> Option<String> {
    let path = if name.contains("://") { name.split(['?', '#']).next().unwrap_or(name) } else { name };
    Some(path.rsplit(['/', '\\']).next()?.rsplit_once('.')?.1.to_ascii_lowercase())
}

/// Whether `name` ends as file names do, unlike tensor names, model ids and versions.
pub(crate) fn looks_like_file(name: &str) -> bool {
    let Some(extension) = extension(name) else { return false };
    let extension = extension.as_str();
    let is_short = extension.len() <= 5
        && extension.bytes().all(|byte| byte.is_ascii_alphanumeric())
        && (extension.starts_with(char::is_alphabetic) || extension == "7z")
        && !TENSOR_ENDINGS.contains(&extension);
    is_short
        || DATA_EXTENSIONS.contains(&extension)
        || OTHER_LONG_EXTENSIONS.contains(&extension)
        || extension.starts_with("data-")
}

fn data_rank(name: &str) -> Option<usize> {
    let extension = extension(name)?;
    DATA_EXTENSIONS.iter().position(|known| *known == extension)
}

/// Whether `name` is plainly that of weights or data, so that it counts under any key.
pub(super) fn is_data(name: &str) -> bool {
    data_rank(name).is_some()
}

/// Why a text is taken for a record's name, best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Ground {
    FileField(usize),
    Key,
    Label(usize),
    /// It is the name of data, in an object with a digest or a size.
    Extension(usize),
    /// It may be what the record's file was made from.
    Input,
}

pub(super) struct Name<'a, 'k> {
    pub text: &'k str,
    /// Empty for the record's key in a map.
    pub field: &'a str,
    /// Whether that field says it names a file.
    pub says_file: bool,
}

/// The name of `object`, whose `key` it is in a map and whose `known` fields have a meaning.
pub(super) fn of<'a: 'k, 'k>(
    key: Option<&'k str>,
    object: &'a Map<String, Value>,
    known: &[Field<'a>],
) -> Option<Name<'a, 'k>> {
    let has_facts = known.iter().any(|(.., meaning)| matches!(meaning, Meaning::Digest(_) | Meaning::Size(_)));
    let fields = object.iter().filter_map(|(field, value)| {
        let text = value.as_str().filter(|text| !text.trim().is_empty())?;
        let ground = match known.iter().find(|(key, ..)| key == field).map(|(.., meaning)| meaning) {
            Some(Meaning::FileName(rank)) => Ground::FileField(*rank),
            Some(Meaning::Label(_)) if spelling::is_about_input(field) => Ground::Input,
            Some(Meaning::Label(rank)) => Ground::Label(*rank),
            None if has_facts => {
                let is_free = |_: &usize| !spelling::is_about_input(field) && flat::facts_of(field, object).is_empty();
                Ground::Extension(data_rank(text).filter(is_free)?)
            }
            _ => return None,
        };
        Some((ground, text, field.as_str()))
    });
    // `path` may be the folder that `filename` lies in, and `name` a title.
    let candidates = fields.chain(key.map(|key| (Ground::Key, key, "")));
    let (ground, text, field) =
        candidates.min_by_key(|&(ground, text, _)| (!looks_like_file(text), text.contains("://"), ground))?;
    Some(Name { text, field, says_file: matches!(ground, Ground::FileField(_)) })
}

/// The folder that a field of `object`, other than `except`, puts its files in.
pub(super) fn folder_in<'a>(object: &'a Map<String, Value>, except: &str) -> Option<&'a str> {
    let keys = ["path", "dir", "directory", "folder", "subfolder", "filename"].into_iter().filter(|key| *key != except);
    keys.filter_map(|key| object.get(key)?.as_str()).find(|folder| !folder.is_empty() && !looks_like_file(folder))
}
