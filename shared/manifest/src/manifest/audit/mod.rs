//! Finds the digests and sizes in a document that its reader made no use of.
//!
//! The audit knows nothing of how a family is read. It walks the whole document, and asks of each
//! digest and size whether some claim holds it. So no reader can drop one unnoticed.

mod purpose;
#[cfg(test)]
mod tests;
mod used;
mod walk;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::purpose::Purpose;
use self::used::Used;
use super::{Detail, Family, Manifest, Syntax, Understood, index, native, sigstore};
use crate::human;

/// Fields that are named one by one, for each purpose. Any more are counted together.
const FIELDS_NAMED: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    Digest,
    Size,
}

/// The values in one field of a document that are checked against no file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnusedClaim {
    /// Where they are, such as `captures[].sha256`.
    pub field: String,
    pub count: usize,
    /// The list that holds the field, if it was found in a folder and not opened itself.
    pub list: Option<String>,
    kind: Kind,
    purpose: Purpose,
}

impl UnusedClaim {
    /// Digests in `field` that belong to no file that could be named.
    pub fn nameless_digests(field: &str, count: usize) -> Self {
        Self { field: field.to_owned(), count, list: None, kind: Kind::Digest, purpose: Purpose::File }
    }

    /// Whether a file may have gone unchecked. If not, the values plainly describe something else.
    pub fn may_be_of_file(&self) -> bool {
        self.purpose == Purpose::File
    }

    pub fn is_digest(&self) -> bool {
        self.kind == Kind::Digest
    }

    pub fn reason(&self) -> &'static str {
        self.purpose.reason()
    }

    pub fn message(&self) -> String {
        let list = self.list.as_ref().map(|list| format!("{list}: ")).unwrap_or_default();
        let values = human::count(self.count, if self.is_digest() { "digest" } else { "size" });
        let verb = if self.count == 1 { "is" } else { "are" };
        let advice = if self.may_be_of_file() { "; list each beside its file's `path`" } else { "" };
        format!("{list}{values} in {} {verb} not checked: {}{advice}", self.field, self.reason())
    }
}

/// The unused values that have been found, counted by field.
#[derive(Default)]
struct Tally(IndexMap<(Purpose, Kind), IndexMap<String, usize>>);

impl Tally {
    fn add(&mut self, field: String, kind: Kind, purpose: Purpose) {
        let fields = self.0.entry((purpose, kind)).or_default();
        let has_room = fields.len() < FIELDS_NAMED || fields.contains_key(&field);
        *fields.entry(if has_room { field } else { "other fields".to_owned() }).or_default() += 1;
    }

    /// Those that may be of files come first.
    fn finish(self) -> Vec<UnusedClaim> {
        let mut claims = Vec::new();
        for ((purpose, kind), fields) in self.0 {
            claims.extend(fields.into_iter().map(|(field, count)| UnusedClaim {
                field,
                count,
                list: None,
                kind,
                purpose,
            }));
        }
        claims.sort_by_key(|claim| !claim.may_be_of_file());
        claims
    }
}

impl Manifest {
    /// The digests and sizes in `text`, which this was read from, that none of its claims holds.
    pub fn unused_claims(&self, text: &str) -> Vec<UnusedClaim> {
        if let Some(Ok(understood)) = Understood::from_text(text) {
            return understood.unused;
        }
        let (used, mut tally) = (Used::of(self), Tally::default());
        match self.content(text) {
            Some(root) => walk::tree(&root, &used, &mut tally),
            None => walk::lines(text, &used, &mut tally),
        }
        tally.finish()
    }

    /// The part of the document that may hold claims, unless it is a list of lines.
    fn content(&self, text: &str) -> Option<Value> {
        // An index with no findings has only file names in its map, which may be huge.
        if let Detail::Index(_) = self.detail
            && self.findings.is_empty()
            && let Some(rest) = index::without_weight_map(text)
        {
            return Some(rest);
        }
        match super::parse(text) {
            Ok(Syntax::Tree(root)) if self.family == Family::Sigstore => Some(sigstore::opened(root)),
            Ok(Syntax::Tree(root)) if self.family == Family::Shardlens => Some(native::about_files(&root)),
            Ok(Syntax::Tree(root)) => Some(root),
            Ok(Syntax::Lines(_)) | Err(_) => None,
        }
    }
}
