//! The usual spellings of a file record's fields. Each list is in order of preference.

use serde_json::{Map, Value};

use crate::digest::Algorithm;
use crate::manifest::CountKind;

#[rustfmt::skip]
const FILE_NAMES: &[&str] = &[
    "relativepath", "relpath", "filepath", "path", "filename", "rfilename", "file", "fname", "shardpath",
    "shardfile", "shardname", "datapath", "localpath", "basename", "shard", "objectkey",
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
pub(super) fn words(key: &str) -> Vec<String> {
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

/// What a field means in a record, if anything.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Meaning {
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

pub(super) fn meaning(key: &str) -> Option<Meaning> {
    let words = words(key);
    let joined = words.concat();
    let rank = |list: &[&str]| list.iter().position(|known| *known == joined);
    let ends_as_name = words.last().is_some_and(|last| matches!(last.as_str(), "path" | "file" | "filename"));
    (rank(FILE_NAMES).map(Meaning::FileName))
        .or_else(|| rank(LABELS).map(Meaning::Label))
        .or_else(|| rank(SIZES).map(Meaning::Size))
        .or_else(|| count_kind(&joined).map(Meaning::Count))
        .or_else(|| digest(&words).map(Meaning::Digest))
        // `output_path` beats `source_path`, and both lose to a plain `name`.
        .or_else(|| ends_as_name.then(|| Meaning::Label(LABELS.len() + usize::from(!joined.starts_with("out")))))
}

/// Reads `rows`, `num_rows`, `nsamples`, `tensor_count` and the like.
pub(super) fn count_kind(joined: &str) -> Option<CountKind> {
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
pub(super) fn algorithm_in(key: &str) -> Option<&'static str> {
    let key = key.to_ascii_lowercase().replace(['-', '_'], "");
    if key == "downloadchecksums" {
        // Hugging Face's `datasets` writes no others there.
        return Some("sha256");
    }
    ["sha256", "sha512", "sha1", "md5", "blake3"].into_iter().find(|name| key.contains(name))
}

/// The algorithm that a field of `object` names for the digests in and below it.
pub(super) fn stated_algorithm(object: &Map<String, Value>) -> Option<&str> {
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
pub(super) fn holds_files(key: &str) -> bool {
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

/// Whether a key says that its file is one that the rest was made from.
pub(super) fn is_about_input(key: &str) -> bool {
    const INPUTS: &[&str] = &["source", "src", "input", "base", "original", "parent", "teacher", "upstream"];
    words(key).first().is_some_and(|first| INPUTS.contains(&first.as_str()))
}
