//! Text to [`Manifest`]: one reader per family that needs its own, and one general reader.

mod audit;
mod cache;
mod columns;
mod conversion;
mod croissant;
mod dvc;
mod generic;
mod index;
pub mod lfs;
mod mds;
mod merge;
mod model;
pub mod native;
mod oci;
mod parts;
pub mod sigstore;
pub mod sums;
mod tables;
mod tfjs;
mod understood;

use serde_json::Value;

pub use audit::UnusedClaim;
pub use cache::Cache;
pub use conversion::Conversion;
pub use generic::names::looks_like_file;
pub use index::Index;
pub use merge::{Merge, MergeShard, Windows};
pub use model::{Claim, Column, Count, CountKind, Detail, Family, Layout, Manifest, Role, Total};
pub use understood::Understood;

use crate::format::Format;
use crate::receipt::Receipt;
use crate::text::{self, TITLE_LINES, TextError};
use crate::{human, limits};

/// A document's content, before it is understood.
enum Syntax {
    Tree(Value),
    /// A family that was read without a tree.
    Lines(Box<Manifest>),
}

/// Reads a manifest, as saved or pasted, and checks it against itself.
pub fn read(text: &str) -> Result<Manifest, TextError> {
    if let Some(understood) = Understood::from_text(text) {
        return Ok(understood?.manifest);
    }
    let syntax = match index::read_strict(text) {
        Some(index) => Syntax::Lines(index.into()),
        None => parse(text)?,
    };
    let manifest = match syntax {
        Syntax::Lines(manifest) => *manifest,
        Syntax::Tree(root) => Manifest { facts: facts(&root), ..parts::read(&root) },
    };
    if manifest.files.len() > limits::FILES {
        return Err(TextError::whole(format!(
            "it lists more than the limit of {}",
            human::count(limits::FILES, "file")
        )));
    }
    Ok(manifest.finish())
}

impl Manifest {
    /// The tensors in the `text` that it was read from, if that is a receipt, or why they cannot be relied on.
    pub fn receipt(&self, text: &str) -> Option<Result<Receipt, String>> {
        if let Some(understood) = Understood::from_text(text) {
            return understood.ok()?.receipt.map(Ok);
        }
        native::receipt(&(self.family == Family::Shardlens).then(|| tree_of(text))??)
    }

    /// The content of the `text` that it was read from, if no list of files was found there.
    pub fn tree(&self, text: &str) -> Option<Value> {
        match (self.files.is_empty() && !Understood::is_text_of_one(text)).then(|| parse(text))? {
            Ok(Syntax::Tree(root)) => Some(root),
            _ => None,
        }
    }
}

/// The content of `text`, if it is JSON, YAML or a table.
pub fn tree_of(text: &str) -> Option<Value> {
    if let Ok(Syntax::Tree(root)) = parse(text) { Some(root) } else { None }
}

/// Finds out what syntax `text` is in, and parses it.
fn parse(text: &str) -> Result<Syntax, TextError> {
    if text.len() as u64 > limits::MANIFEST_BYTES {
        return Err(TextError::whole(format!(
            "it is larger than the limit of {}",
            human::bytes(limits::MANIFEST_BYTES)
        )));
    }
    let text = text::unwrap(text.trim_start_matches('\u{feff}'))?;
    if text.trim().is_empty() {
        return Err(TextError::whole("it is empty"));
    }
    if let Some(json) = from_first_bracket(&text) {
        // The bracket may be that of a list in YAML.
        let as_yaml = || is_yaml(&text).then(|| text::parse_yaml(&text).ok()).flatten().filter(Value::is_object);
        return text::parse_json(&json).or_else(|error| as_yaml().ok_or(error)).map(Syntax::Tree);
    }
    if crate::lfs::is_pointer(&text) {
        return lfs::read(&text).map(|manifest| Syntax::Lines(manifest.into()));
    }
    let table = text::parse_table(&text);
    let checksums = match table {
        Some(Ok(_)) => None,
        // What looked like headings may be the title of a list, but loose columns would misread a bad table.
        Some(Err(_)) => sums::read(&text, sums::Forms::Standard),
        None => sums::read(&text, sums::Forms::Any),
    };
    if let Some(manifest) = checksums {
        return Ok(Syntax::Lines(manifest.into()));
    }
    if Format::of_content(text.as_bytes(), None) == Format::WebPage {
        return Err(TextError::whole("it is a web page; use the address of the raw file"));
    }
    if let Some(table) = table {
        return table.map(Syntax::Tree);
    }
    match text::parse_yaml(&text) {
        Ok(root @ (Value::Object(_) | Value::Array(_))) => Ok(Syntax::Tree(root)),
        Err(error) if is_yaml(&text) => Err(error),
        _ => Err(TextError::whole("it is not JSON, YAML, a table, a checksum list or a Git LFS pointer")),
    }
}

/// Whether several lines start as the keys of a YAML document do, which a title's one does not.
fn is_yaml(text: &str) -> bool {
    let is_key = |key: &str| key.chars().all(|c| c.is_alphanumeric() || " _-.".contains(c));
    text.lines().filter_map(|line| line.split_once(':')).filter(|(key, _)| is_key(key)).nth(1).is_some()
}

/// The text from the line that opens the JSON, with any title above it blanked out.
fn from_first_bracket(text: &str) -> Option<std::borrow::Cow<'_, str>> {
    let (mut offset, mut titles) = (0, 0);
    for (number, line) in text.split_inclusive('\n').enumerate() {
        let start = line.trim_start();
        // `[user@host]$ cat manifest.json` is a title.
        let opens_array = start.strip_prefix('[').is_some_and(|rest| !rest.starts_with(char::is_alphabetic));
        if start.starts_with('{') || opens_array || start.starts_with("/*") {
            return Some(if titles == 0 { text.into() } else { ("\n".repeat(number) + &text[offset..]).into() });
        }
        titles += usize::from(!(start.is_empty() || start.starts_with("//") || start.starts_with('#')));
        if titles > TITLE_LINES {
            break;
        }
        offset += line.len();
    }
    None
}

/// The scalars at the top of a document, which say who made it, when and from what.
fn facts(root: &Value) -> Vec<(String, String)> {
    let fields = root.as_object().into_iter().flatten();
    let scalar = |value: &Value| match value {
        Value::String(text) => Some(human::clip(text, 400).into_owned()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    };
    fields.filter_map(|(key, value)| Some((key.clone(), scalar(value)?))).take(60).collect()
}

/// A whole, non-negative number, also when written as a float or in a string.
fn whole_number(value: &Value) -> Option<u64> {
    const EXACT_FLOATS: std::ops::RangeInclusive<f64> = 0.0..=9e15;
    const GROUP_MARKS: [char; 5] = [',', '_', ' ', '\u{a0}', '\u{202f}'];
    match value {
        Value::Number(number) => number.as_u64().or_else(|| {
            number
                .as_f64()
                .filter(|float| float.fract() == 0.0 && EXACT_FLOATS.contains(float))
                .map(|float| float as u64)
        }),
        Value::String(text) => {
            let text = text.trim();
            let digits = text.strip_suffix("bytes").or(text.strip_suffix('B')).unwrap_or(text).trim_end();
            let digits = digits.strip_suffix(".0").unwrap_or(digits);
            // "1,5" is not fifteen.
            let grouped = digits.split(GROUP_MARKS).skip(1).all(|group| group.len() == 3);
            digits.replace(GROUP_MARKS, "").parse().ok().filter(|_| grouped)
        }
        _ => None,
    }
}
