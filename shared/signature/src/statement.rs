//! What is signed: an in-toto statement with the digest of each file.

use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};
use shardlens_base::digest::{Algorithm, Digest};
use shardlens_base::{human, json, limits};
use shardlens_manifest::manifest::{native, sigstore};

use crate::bundle::expect;

const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";
const PREDICATE_TYPE: &str = "https://model_signing/signature/v1.0";

/// No signature covers these, at the top of its folder.
const ALWAYS_LEFT_OUT: [&str; 5] = [".git", ".gitattributes", ".github", ".gitignore", sigstore::FILE_NAME];

pub struct SignedFile {
    pub name: String,
    pub digest: Digest,
}

pub struct Statement {
    /// The files, or why their digests are of a kind that cannot be computed.
    pub files: Result<Vec<SignedFile>, String>,
    /// It is of one file, and not of a folder.
    pub is_of_one_file: bool,
    left_out: Vec<String>,
}

fn is_within(name: &str, path: &str) -> bool {
    name.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub fn is_always_left_out(name: &str) -> bool {
    ALWAYS_LEFT_OUT.iter().any(|path| is_within(name, path))
}

impl Statement {
    pub(crate) fn parse(payload: &[u8]) -> Result<Self, String> {
        let root: Value = json::read(payload).map_err(|error| format!("its payload is not JSON: {error}"))?;
        expect(&root, "_type", STATEMENT_TYPE)?;
        expect(&root, "predicateType", PREDICATE_TYPE)?;
        let resources = root["predicate"]["resources"].as_array().filter(|all| !all.is_empty());
        let resources = resources.ok_or("it lists no files")?;
        if resources.len() > limits::FILES {
            return Err(format!("it lists more than the limit of {}", human::count(limits::FILES, "file")));
        }
        let digests = resources.iter().map(|resource| resource["digest"].as_str().unwrap_or_default());
        if root["subject"][0]["digest"]["sha256"] != model_digest(digests)? {
            return Err("its digest of the whole model is not that of the files it lists".to_owned());
        }
        let names = resources.iter().map(|resource| sigstore::name_of(resource, &root));
        let names = names.collect::<Result<Vec<&str>, String>>()?;

        let serialization = &root["predicate"]["serialization"];
        let left_out = serialization["ignore_paths"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let files = match serialization["method"].as_str() {
            Some("files") => names.into_iter().zip(resources).map(signed_file).collect(),
            Some("shards") => Err(sigstore::IN_PIECES.to_owned()),
            _ => Err("it names no known method of hashing".to_owned()),
        };
        let is_of_one_file = matches!(&resources[..], [only] if only["name"] == ".");
        Ok(Self { files, is_of_one_file, left_out: left_out.map(str::to_owned).collect() })
    }

    /// The payload for the `files` of the folder `name`. It leaves out what is below the paths in `left_out`.
    pub fn write(name: &str, files: &[native::File], left_out: &[&str], has_links: bool) -> Result<Vec<u8>, String> {
        let mut files = Vec::from_iter(files);
        files.sort_by_key(|file| &file.path);
        if let Some(odd) = files.iter().find(|file| !sigstore::is_plain_path(&file.path)) {
            return Err(format!("a signature cannot list the name {:?}", odd.path));
        }
        let resource =
            |file: &&native::File| json!({ "name": file.path, "algorithm": "sha256", "digest": file.sha256 });
        let statement = json!({
            "_type": STATEMENT_TYPE,
            "subject": [{ "name": name, "digest": { "sha256": model_digest(files.iter().map(|file| &*file.sha256))? } }],
            "predicateType": PREDICATE_TYPE,
            "predicate": {
                "serialization": {
                    "method": "files",
                    "hash_type": "sha256",
                    "allow_symlinks": has_links,
                    "ignore_paths": ([&ALWAYS_LEFT_OUT, left_out].concat()),
                },
                "resources": files.iter().map(resource).collect::<Value>(),
            },
        });
        Ok(statement.to_string().into_bytes())
    }

    /// Whether the signer allows an unlisted file of this `name`.
    pub fn leaves_out(&self, name: &str) -> bool {
        is_always_left_out(name) || self.left_out.iter().any(|path| is_within(name, path))
    }
}

/// The SHA-256 of all `digests`, as bytes and in their order.
fn model_digest<'a>(digests: impl Iterator<Item = &'a str>) -> Result<String, String> {
    let mut hasher = Sha256::new();
    for digest in digests {
        hasher.update(hex::decode(digest).map_err(|_| "a digest in it is not in hex")?);
    }
    Ok(hex::encode(hasher.finalize()))
}

/// Only a whole digest by a strong algorithm will do, though other lists may have less.
fn signed_file((name, resource): (&str, &Value)) -> Result<SignedFile, String> {
    let algorithm = match resource["algorithm"].as_str().unwrap_or_default() {
        "sha256" => Algorithm::Sha256,
        "blake3" => Algorithm::Blake3,
        other => return Err(format!("its digests use {:?}, which Shardlens cannot compute", human::clip(other, 40))),
    };
    let value = resource["digest"].as_str().unwrap_or_default().to_ascii_lowercase();
    let digest = Digest { algorithm, value, guessed: false };
    if !digest.is_whole() {
        return Err(format!("its digest of {name} is not a whole {algorithm}"));
    }
    Ok(SignedFile { name: name.to_owned(), digest })
}
