//! A manifest as Shardlens understood it, which is shared in place of the document.
//!
//! It is written as version 3 of our own format, so a reader opens and verifies it like any other manifest,
//! and an earlier release asks for an upgrade. Links hold it, so fields may be added but not changed.

use std::collections::HashSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Cache, Claim, Column, Conversion, Detail, Family, Index, Manifest, Merge, Total, UnusedClaim};
use crate::digest::Digest;
use crate::receipt::Receipt;
use crate::text::TextError;
use crate::verdict::Finding;
use crate::{json, limits};

const START: &str = r#"{"format":"shardlens-manifest","version":3,"understood":"#;
const MOST_FIELDS: usize = 60;

#[derive(Serialize, Deserialize)]
pub struct Understood {
    /// The id of the document, by which a verification of that is known to be one of this too.
    pub id: String,
    #[serde(with = "StoredManifest")]
    pub manifest: Manifest,
    /// These keep a reader's verification as incomplete as the sender's was.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unused: Vec<UnusedClaim>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub receipt: Option<Receipt>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Manifest")]
struct StoredManifest {
    family: Family,
    files: Vec<Claim>,
    columns: Vec<Column>,
    totals: Vec<Total>,
    facts: Vec<(String, String)>,
    #[serde(with = "StoredDetail")]
    detail: Detail,
    findings: Vec<Finding>,
}

/// Unlike the JSON of `show`, this says which family it is of, and has the tensors of an index.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Detail", rename_all = "kebab-case")]
enum StoredDetail {
    None,
    Conversion(Conversion),
    Cache(Cache),
    Merge(Merge),
    Index(#[serde(with = "StoredIndex")] Index),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Index")]
struct StoredIndex {
    shards: indexmap::IndexMap<String, Arc<[String]>>,
    tensor_count: usize,
    total_size: Option<u64>,
}

impl Understood {
    pub fn is_text_of_one(text: &str) -> bool {
        text.chars().filter(|letter| !letter.is_whitespace()).take(START.len()).eq(START.chars())
    }

    /// `None` if `text` is any other document.
    pub fn from_text(text: &str) -> Option<Result<Self, TextError>> {
        #[derive(Deserialize)]
        struct Wrapped {
            understood: Understood,
        }
        if !Self::is_text_of_one(text) {
            return None;
        }
        Some(match json::read(text.as_bytes()) {
            Ok(Wrapped { understood }) if understood.is_sound() => Ok(understood),
            _ => Err(TextError::whole("this manifest from a link is damaged, or needs a newer Shardlens")),
        })
    }

    pub fn text(&self) -> String {
        format!("{START}{}}}", serde_json::to_string(self).expect("plain data serialises"))
    }

    /// Whether it keeps to what the readers of documents ensure. An empty digest would match any file.
    fn is_sound(&self) -> bool {
        let Manifest { files, detail, .. } = &self.manifest;
        let is_digest = |digest: &Digest| Digest::parse(&digest.value, Some(&digest.algorithm.to_string())).is_ok();
        let forms = files.iter().flat_map(|claim| std::iter::successors(Some(claim), |claim| claim.instead.as_deref()));
        files.len() <= limits::FILES
            && forms.flat_map(|claim| &claim.digests).all(is_digest)
            && !matches!(detail, Detail::Cache(Cache { stride: Some(0), .. }))
            && self.receipt.as_ref().is_none_or(|receipt| receipt.contradiction().is_none())
    }
}

impl Manifest {
    /// The fields at the top of the `text` that it was read from, whole, but for those that list its files.
    pub fn other_fields(&self, text: &str) -> Vec<(String, String)> {
        // These may be huge, and have nothing at the top but their facts and their lists.
        if matches!(self.family, Family::WeightIndex | Family::Shardlens) || Understood::is_text_of_one(text) {
            return self.facts.clone();
        }
        let Some(Value::Object(fields)) = super::tree_of(text) else { return Vec::new() };
        let lists: HashSet<&str> =
            self.columns.iter().filter_map(|column| column.field.split(['.', '[']).next()).collect();
        let files: HashSet<&str> = self.files.iter().map(Claim::label).collect();
        let spelled = |(key, value): (String, Value)| match value {
            _ if files.contains(key.as_str()) => None,
            Value::Array(_) | Value::Object(_) if lists.contains(key.as_str()) => None,
            Value::String(text) => Some((key, text)),
            other => Some((key, other.to_string())),
        };
        fields.into_iter().filter_map(spelled).take(MOST_FIELDS).collect()
    }
}
