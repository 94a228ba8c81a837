//! Sizes and digests, in the forms that any family may write them.

use serde_json::Value;

use super::spelling::{self, Meaning};
use crate::digest::Algorithm;
use crate::human;
use crate::manifest::{Claim, whole_number};

/// Sets the size, unless it is rounded ("1.2 GB"), for which it returns false.
pub(in crate::manifest) fn add_size(claim: &mut Claim, value: &Value) -> bool {
    claim.size = whole_number(value);
    let text = value.as_str().map(str::trim);
    let rounded =
        text.is_some_and(|text| text.starts_with(|c: char| c.is_ascii_digit()) && text.ends_with(char::is_alphabetic));
    match claim.size {
        None if rounded => return false,
        None if !value.is_null() && text != Some("") => {
            claim.unusable.push(format!("its size, {}, is not a number of bytes", human::clip(&value.to_string(), 60)));
        }
        _ => {}
    }
    true
}

/// Adds the digests in a string, a list, `{"sha256": …}` or `{"algorithm": …, "value": …}`.
pub(in crate::manifest) fn add_digests(claim: &mut Claim, value: &Value, algorithm: Option<&str>) {
    match value {
        // `"hash": "md5"` names an algorithm.
        Value::String(text) if text.trim().is_empty() || Algorithm::named(text).is_some() => {}
        Value::String(text) => claim.add_digest(text, algorithm),
        Value::Array(items) => items.iter().for_each(|item| add_digests(claim, item, algorithm)),
        Value::Object(fields) => {
            let algorithm = spelling::stated_algorithm(fields).or(algorithm);
            let mut found: Vec<(Option<String>, &Value)> = (fields.iter())
                .filter_map(|(key, value)| match spelling::meaning(key) {
                    Some(Meaning::Digest(named)) => Some((named, value)),
                    _ => matches!(key.as_str(), "value" | "hex" | "content" | "checksumValue").then_some((None, value)),
                })
                .collect();
            found.sort_by_key(|(named, _)| named.as_deref().is_some_and(|n| Algorithm::named(n).is_none()));
            found.iter().for_each(|(named, value)| add_digests(claim, value, named.as_deref().or(algorithm)));
        }
        Value::Number(number) if claim.digests.is_empty() => {
            claim.unusable.push(format!("its digest, {number}, is a number"))
        }
        _ => {}
    }
}
