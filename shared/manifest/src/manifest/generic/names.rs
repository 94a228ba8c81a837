//! What looks like a file's name, and what kind of file it names.

use serde_json::{Map, Value};

use super::spelling;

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

pub fn extension(name: &str) -> Option<String> {
    Some(base_name(name).rsplit_once('.')?.1.to_ascii_lowercase())
}

/// Whether `name` ends as file names do, unlike tensor names, model ids and versions.
pub fn looks_like_file(name: &str) -> bool {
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

/// The position of the extension of `name` among those of weights and data.
pub fn data_rank(name: &str) -> Option<usize> {
    let extension = extension(name)?;
    DATA_EXTENSIONS.iter().position(|known| *known == extension)
}

/// Whether `name` is plainly that of weights or data, so that it counts under any key.
pub fn is_data(name: &str) -> bool {
    data_rank(name).is_some()
}

/// Whether `name` is that of source code.
pub fn is_script(name: &str) -> bool {
    const SCRIPTS: &[&str] = &["py", "sh", "ipynb", "js", "ts", "rs", "c", "cpp", "cu", "wgsl", "sbatch", "slurm"];
    extension(name).is_some_and(|extension| SCRIPTS.contains(&extension.as_str()))
}

/// Whether the field `key` gives `name` as that of a log.
pub fn is_log(key: &str, name: &str) -> bool {
    spelling::is_about_logs(key) || extension(name).is_some_and(|extension| extension == "log")
}

/// Whether the field `key` gives `name` as that of a log, a script or an input, and so not as the
/// name of the file that its record is about.
pub fn is_mention(key: &str, name: &str) -> bool {
    is_log(key, name) || is_script(name) || spelling::is_about_input(key)
}

/// Whether a field of `record` names a file that is more than a mention.
pub fn has_own_name(record: &Map<String, Value>) -> bool {
    let mut texts = record.iter().filter_map(|(key, value)| Some((key, value.as_str()?)));
    texts.any(|(key, text)| looks_like_file(text) && !is_mention(key, text))
}

/// The last part of a path or URL.
pub fn base_name(name: &str) -> &str {
    let path = if name.contains("://") { name.split(['?', '#']).next().unwrap_or(name) } else { name };
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// The folder that a field of `object`, other than `except`, puts its files in.
pub fn folder_in<'a>(object: &'a Map<String, Value>, except: &str) -> Option<&'a str> {
    let keys = ["path", "dir", "directory", "folder", "subfolder", "filename"].into_iter().filter(|key| *key != except);
    keys.filter_map(|key| object.get(key)?.as_str()).find(|folder| !folder.is_empty() && !looks_like_file(folder))
}
