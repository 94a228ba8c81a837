//! The usual spellings of a file record's fields. Each list is in order of preference.

use serde_json::{Map, Value};

use crate::digest::Algorithm;
use crate::manifest::CountKind;

#[rustfmt::skip]
const FILE_NAMES: &[&str] = &[
    "relativepath", "relpath", "filepath", "path", "filename", "rfilename", "file", "fname", "shardpath",
    "shardfile", "shardname", "datapath", "basename", "shard", "objectkey",
];

/// Where a download is put. The record's `path` is then the file's name at its origin.
#[rustfmt::skip]
const DESTINATIONS: &[&str] = &[
    "destination", "dest", "dst", "destinationpath", "destpath", "dstpath", "localpath", "localfile", "localfilename",
    "localname", "saveas", "savepath", "saveto", "installpath",
];

/// These hold a file's name as often as a title.
const LABELS: &[&str] = &["name", "key", "url", "uri", "downloadurl", "contenturl", "href", "source", "location", "id"];

#[rustfmt::skip]
const SIZES: &[&str] = &[
    "filesize", "filesizebytes", "filebytes", "sizebytes", "bytes", "nbytes", "numbytes", "bytesize",
    "sizeinbytes", "bytecount", "bytelength", "contentlength", "contentsize", "shardsize", "shardbytes",
    "sizeondisk", "disksize", "expectedsize", "expectedbytes", "expectedsizebytes", "outputbytes",
    "outputsize", "chunkbytes", "size", "payloadbytes", "tensorbytes",
];

/// Words that may surround an algorithm's name in the key of a whole file's digest.
#[rustfmt::skip]
const DIGEST_WORDS: &[&str] = &[
    "hash", "hashes", "digest", "digests", "hexdigest", "checksum", "checksums", "sum", "sums", "oid",
    "integrity", "sha",
];
const FILLER: &[&str] = &[
    "file", "files", "shard", "content", "lfs", "hex", "base64", "b64", "expected", "output", "out", "local",
    "artifact",
];

/// The lower-case words of a snake, kebab or camel case key.
pub fn words(key: &str) -> Vec<String> {
    let mut spaced = String::with_capacity(key.len() + 4);
    let mut after_lower = false;
    for c in key.chars() {
        if c.is_uppercase() && after_lower {
            spaced.push(' ');
        }
        after_lower = c.is_lowercase() || c.is_ascii_digit();
        spaced.push(if c.is_alphanumeric() { c.to_ascii_lowercase() } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

/// Words that end the key of a file's name.
const NAME_ENDINGS: &[&str] = &["path", "relpath", "file", "filename", "name", "url"];

/// The words of `key` that the keys of its file's facts start with: `model` for `model_path`.
pub fn stem(key: &str) -> Vec<String> {
    let mut words = words(key);
    words.pop_if(|last| NAME_ENDINGS.contains(&last.as_str()));
    words
}

/// The stem of `key` without the words that only say what kind of file it names: `source` for `source_checkpoint`.
pub fn subject(key: &str) -> Vec<String> {
    #[rustfmt::skip]
    const KINDS: &[&str] = &[
        "checkpoint", "ckpt", "model", "weight", "weights", "state", "dict", "data", "dataset", "archive", "artifact",
        "shard", "safetensors", "gguf", "onnx", "pt", "pth", "bin", "npy", "npz", "uri", "location",
    ];
    let mut words = stem(key);
    while words.len() > 1 && words.pop_if(|last| KINDS.contains(&last.as_str())).is_some() {}
    words
}

/// What a field means in a record, if anything.
#[derive(Clone, Debug, PartialEq)]
pub enum Meaning {
    /// With its rank: lower is better.
    FileName(usize),
    Label(usize),
    Size(usize),
    Count(CountKind),
    /// With the algorithm that the key names.
    Digest(Option<String>),
}

impl Meaning {
    /// Whether it says something about a file, beyond naming it.
    pub fn is_fact(&self) -> bool {
        matches!(self, Self::Size(_) | Self::Count(_) | Self::Digest(_))
    }
}

pub fn meaning(key: &str) -> Option<Meaning> {
    let words = words(key);
    let joined = words.concat();
    let rank = |list: &[&str]| list.iter().position(|known| *known == joined);
    let ends_as_name = words.last().is_some_and(|last| matches!(last.as_str(), "path" | "file" | "filename"));
    (rank(FILE_NAMES).map(Meaning::FileName))
        .or_else(|| rank(DESTINATIONS).map(|rank| Meaning::FileName(FILE_NAMES.len() + rank)))
        .or_else(|| rank(LABELS).map(Meaning::Label))
        .or_else(|| rank(SIZES).map(Meaning::Size))
        .or_else(|| count_kind(&joined).map(Meaning::Count))
        .or_else(|| digest(&words).map(Meaning::Digest))
        // `output_path` beats `source_path`, and both lose to a plain `name`.
        .or_else(|| ends_as_name.then(|| Meaning::Label(LABELS.len() + usize::from(!joined.starts_with("out")))))
}

pub fn is_destination(key: &str) -> bool {
    DESTINATIONS.contains(&words(key).concat().as_str())
}

/// The meaning of a key such as `sha256_verified` if its value is a digest. As often, that is a date or a yes.
pub fn attested_digest(key: &str) -> Option<Meaning> {
    #[rustfmt::skip]
    const ATTESTATIONS: &[&str] = &[
        "verified", "validated", "confirmed", "checked", "pinned", "locked", "known", "trusted", "official", "published",
        "recorded", "computed", "calculated", "measured", "observed", "actual", "final", "full", "value",
    ];
    let mut words = words(key);
    words.retain(|word| !ATTESTATIONS.contains(&word.as_str()));
    digest(&words).map(Meaning::Digest)
}

/// Reads `rows`, `num_rows`, `nsamples`, `tensor_count` and the like.
pub fn count_kind(joined: &str) -> Option<CountKind> {
    let stems = [Some(joined), joined.strip_prefix("num"), joined.strip_prefix('n'), joined.strip_suffix("count")];
    stems.into_iter().flatten().find_map(|stem| match stem.strip_suffix('s').unwrap_or(stem) {
        _ if stem == joined && !stem.ends_with('s') => None,
        "key" | "tensor" => Some(CountKind::Keys),
        "row" | "sample" | "example" | "record" | "line" | "document" | "doc" | "item" => Some(CountKind::Rows),
        "token" => Some(CountKind::Tokens),
        _ => None,
    })
}

/// `Some` if the words spell the digest of a whole file, which `first_1MiB_sha256` does not.
fn digest(words: &[String]) -> Option<Option<String>> {
    let said: Vec<&str> = words.iter().map(String::as_str).filter(|word| !FILLER.contains(word)).collect();
    if !said.is_empty() && said.iter().all(|word| DIGEST_WORDS.contains(word)) {
        return Some(None);
    }
    let name: String =
        said.into_iter().filter(|word| *word == "sha" || *word == "oid" || !DIGEST_WORDS.contains(word)).collect();
    let other =
        ["sha3", "sha224", "sha384", "blake2", "xxh", "crc", "adler"].iter().any(|start| name.starts_with(start));
    (other || Algorithm::named(&name).is_some()).then_some(Some(name))
}

/// The algorithm in a collection's key, as in `"sha256": {"a.bin": "…"}`.
pub fn algorithm_in(key: &str) -> Option<&'static str> {
    let key = key.to_ascii_lowercase().replace(['-', '_'], "");
    if key == "downloadchecksums" {
        // Hugging Face's `datasets` writes no others there.
        return Some("sha256");
    }
    ["sha256", "sha512", "sha1", "md5", "blake3"].into_iter().find(|name| key.contains(name))
}

/// The algorithm that a field of `object` names for the digests in and below it.
pub fn stated_algorithm(object: &Map<String, Value>) -> Option<&str> {
    object.iter().find_map(|(key, value)| {
        let name = value.as_str().filter(|name| (2..=16).contains(&name.len()))?;
        let words = words(key);
        let about_digests = words.iter().any(|word| DIGEST_WORDS.contains(&word.as_str()));
        let names_method =
            matches!(words.last()?.as_str(), "algorithm" | "algo" | "alg" | "type" | "function" | "method");
        // A bare `algorithm` may be that of the quantizer or the optimiser.
        let known = || matches!(digest(&self::words(name)), Some(Some(_)));
        (about_digests && names_method || (about_digests || names_method) && known()).then_some(name)
    })
}

/// Whether a collection's key says that it lists files.
pub fn holds_files(key: &str) -> bool {
    const NOUNS: &[&str] = &[
        "files",
        "shards",
        "shardlist",
        "filelist",
        "artifacts",
        "siblings",
        "filenames",
        "checksums",
        "blobs",
        "parts",
        "chunks",
    ];
    words(key).last().is_some_and(|last| NOUNS.contains(&last.as_str()))
}

/// Whether a collection's key says that it lists the checkpoint's own files, unlike `source_files`.
pub fn holds_own_files(key: &str) -> bool {
    const QUALIFIERS: &[&str] = &["output", "model", "weight", "weights", "shard", "extra", "required", "train", "val"];
    let mut words = words(key);
    let noun = words.pop().unwrap_or_default();
    matches!(noun.as_str(), "files" | "shards") && words.iter().all(|word| QUALIFIERS.contains(&word.as_str()))
}

/// Whether the object under `key` only holds more fields of the record around it.
pub fn holds_details(key: &str) -> bool {
    #[rustfmt::skip]
    const DETAILS: &[&str] = &[
        "metadata", "meta", "info", "details", "attributes", "attrs", "properties", "props", "stat", "stats", "extra",
        "verification", "verify", "expected", "download", "storage", "artifact", "blob", "content", "file", "data",
        "card", "check", "checks", "integrity", "checksums", "hashes", "digests",
    ];
    words(key).iter().all(|word| DETAILS.contains(&word.as_str()))
}

/// Whether `key` is like `tokens_path`, which says which of a record's files it names.
pub fn is_qualified_path(key: &str) -> bool {
    matches!(meaning(key), Some(Meaning::Label(rank)) if rank >= LABELS.len())
}

/// Whether any word of `key` speaks of a digest, of whatever thing.
pub fn mentions_digest(key: &str) -> bool {
    let is_algorithm = |word: &String| digest(std::slice::from_ref(word)).is_some();
    algorithm_in(key).is_some() || words(key).iter().any(is_algorithm)
}

pub fn is_about_sizes(key: &str) -> bool {
    words(key).iter().any(|word| matches!(word.as_str(), "size" | "sizes" | "bytes"))
}

pub fn is_about_settings(key: &str) -> bool {
    const SETTINGS: &[&str] = &["config", "configuration", "cfg", "settings", "args", "options", "hparams", "recipe"];
    words(key).iter().any(|word| SETTINGS.contains(&word.as_str()))
}

/// Whether `key` is like `log_path` or `train_logs`. `log_probs_path` is not.
pub fn is_about_logs(key: &str) -> bool {
    let mut words = stem(key);
    words.pop_if(|last| matches!(last.as_str(), "files" | "paths"));
    words
        .last()
        .is_some_and(|last| matches!(last.as_str(), "log" | "logs" | "logfile" | "logging" | "stdout" | "stderr"))
}

/// Whether a record says where inside a file its subject lies.
pub fn has_offset(record: &Map<String, Value>) -> bool {
    record.keys().any(|key| key.to_ascii_lowercase().contains("offset"))
}

/// Whether a key says that its file is one that the rest was made from.
pub fn is_about_input(key: &str) -> bool {
    const INPUTS: &[&str] = &["source", "src", "input", "base", "original", "parent", "teacher", "upstream"];
    words(key).first().is_some_and(|first| INPUTS.contains(&first.as_str()))
}
