//! Visits every value of a document, and tallies the digests and sizes that are not used.

use serde_json::{Map, Value};

use super::purpose::{self, Purpose};
use super::used::{Fact, Used};
use super::{Kind, Tally};
use crate::digest::Digest;
use crate::human;
use crate::manifest::generic::fields::MOST_FIELDS;
use crate::manifest::generic::names::{has_own_name, looks_like_file};
use crate::manifest::generic::spelling;
use crate::manifest::whole_number;

/// Where a value lies. Each place refers to the one around it, up to the top of the document.
pub(super) struct Place<'a> {
    /// `None` for an item of an array.
    pub key: Option<&'a str>,
    /// The array or object that holds the value.
    pub holder: &'a Value,
    pub outer: Option<&'a Place<'a>>,
}

impl<'a> Place<'a> {
    /// This place and those around it, innermost first.
    pub fn outwards(&self) -> impl Iterator<Item = &Place<'a>> {
        std::iter::successors(Some(self), |place| place.outer)
    }

    /// The key of the value, or of the array that it is in.
    pub fn nearest_key(&self) -> &'a str {
        self.outwards().find_map(|place| place.key).unwrap_or_default()
    }

    /// Whether the value, or its record, is an item of an array.
    pub fn is_in_list(&self) -> bool {
        self.outwards().take(2).any(|place| place.key.is_none())
    }

    /// Whether its key, or the one before, speaks of digests.
    pub fn is_announced_as_digest(&self) -> bool {
        self.outwards().take(2).filter_map(|place| place.key).any(spelling::mentions_digest)
    }

    /// The object that holds the value, unless that is a map with an entry for each file or tensor.
    pub fn record(&self) -> Option<&'a Map<String, Value>> {
        self.holder.as_object().filter(|object| object.len() <= MOST_FIELDS && !self.key.is_some_and(looks_like_file))
    }

    /// The texts that could name what the value is about: those in its record, and the keys to it.
    pub fn labels(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let texts = self.record().into_iter().flat_map(Map::values).filter_map(Value::as_str);
        texts.chain(self.key).chain(self.outer.and_then(|outer| outer.key))
    }

    /// The way here, with `[]` for any item of an array and `*` for any key of a map.
    fn path(&self) -> String {
        let outer = self.outer.map(Place::path).unwrap_or_default();
        let Some(key) = self.key else { return format!("{outer}[]") };
        let is_name =
            key.contains(['.', '/', ' ']) || key.starts_with(|c: char| c.is_ascii_digit()) || is_bare_digest(key);
        let is_in_map =
            self.holder.as_object().is_some_and(|map| map.len() > 8 && map.values().take(9).all(Value::is_object));
        let step = if is_name || is_in_map { "*".into() } else { human::clip(key, 60) };
        if outer.is_empty() { step.into_owned() } else { format!("{outer}.{step}") }
    }

    /// Whether a claim holds `fact`. Two files may be equal in size or content, so where the record
    /// names a file, the claim must be about that file.
    fn is_used(&self, fact: Fact, used: &Used) -> bool {
        if !used.is_claimed(fact) {
            return false;
        }
        let mut labels_around = self.outwards().take(2).flat_map(Place::labels);
        labels_around.any(|label| used.is_claimed_of(fact, label)) || !self.names_file()
    }

    fn names_file(&self) -> bool {
        let mut keys = self.outwards().take(2).filter_map(|place| place.key);
        keys.any(looks_like_file) || self.record().is_some_and(has_own_name)
    }
}

pub(super) fn tree(root: &Value, used: &Used, tally: &mut Tally) {
    visit(root, None, used, tally);
}

fn visit(holder: &Value, outer: Option<&Place>, used: &Used, tally: &mut Tally) {
    let items = holder.as_array().into_iter().flatten().map(|item| (None, item));
    let fields = holder.as_object().into_iter().flatten().map(|(key, value)| (Some(key.as_str()), value));
    for (key, value) in items.chain(fields) {
        let place = Place { key, holder, outer };
        if let Some(digest) = key.filter(|key| is_bare_digest(key))
            && let Some(purpose) = unused_digest(digest, &place, used)
        {
            tally.add(place.path(), Kind::Digest, purpose);
        }
        if value.is_array() || value.is_object() {
            visit(value, Some(&place), used, tally);
        } else if let Some(text) = value.as_str().filter(|text| is_digest_like(text, &place)) {
            if let Some(purpose) = unused_digest(text, &place, used) {
                tally.add(place.path(), Kind::Digest, purpose);
            }
        } else if let Some(purpose) = unused_size(value, &place, used) {
            tally.add(place.path(), Kind::Size, purpose);
        }
    }
}

fn unused_digest(text: &str, place: &Place, used: &Used) -> Option<Purpose> {
    let is_used = as_claimed(text).is_some_and(|hex| place.is_used(Fact::Digest(&hex), used));
    (!is_used).then(|| purpose::of_digest(text, place, used))
}

fn unused_size(value: &Value, place: &Place, used: &Used) -> Option<Purpose> {
    let is_numeric = value.is_number() || value.as_str()?.trim().starts_with(|c: char| c.is_ascii_digit());
    if !is_numeric || !purpose::is_size(place) {
        return None;
    }
    let is_total = |size| used.is_total(size) && !place.is_in_list();
    let is_used = whole_number(value).is_some_and(|size| place.is_used(Fact::Size(size), used) || is_total(size));
    if is_used { None } else { purpose::of_size(place, used) }
}

/// In a list of checksums, every digest outside a comment should be a file's.
pub(super) fn lines(text: &str, used: &Used, tally: &mut Tally) {
    for (number, line) in crate::manifest::sums::content(text) {
        let words = line.split(|c: char| !c.is_ascii_alphanumeric());
        let mut digests = words.filter(|word| is_bare_digest(word)).peekable();
        let has_digest = digests.peek().is_some();
        let is_used = digests.any(|word| as_claimed(word).is_some_and(|hex| used.is_claimed(Fact::Digest(&hex))));
        // The BSD form names its file in brackets, and may give it a size or an unknown kind of digest.
        let is_tagged = line.split(['(', ')']).nth(1).is_some_and(|name| used.is_listed(name));
        if has_digest && !is_used && !is_tagged {
            tally.add(format!("line {number}"), Kind::Digest, Purpose::File);
        }
    }
}

/// The digest in `text`, in the form in which a claim would hold it.
fn as_claimed(text: &str) -> Option<String> {
    let hex =
        Digest::parse(text, None).map_or_else(|_| without_prefix(text).to_ascii_lowercase(), |digest| digest.value);
    (!hex.is_empty()).then_some(hex)
}

/// `abc` for `sha256:abc`.
fn without_prefix(text: &str) -> &str {
    text.trim().rsplit(':').next().unwrap_or(text)
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Hex digits, as many as MD5 or a member of the SHA family gives.
fn is_bare_digest(text: &str) -> bool {
    matches!(text.len(), 32 | 40 | 56 | 64 | 96 | 128) && is_hex(text)
}

fn is_digest_like(text: &str, place: &Place) -> bool {
    let body = without_prefix(text);
    if !(8..=140).contains(&body.len()) {
        return false;
    }
    let has_usual_form = text.len() - body.len() <= 12 && is_bare_digest(body);
    // Base64 and shortened digests look like many other things, so the keys to them must say so too.
    let is_encoded = || is_hex(body) || Digest::parse(text, None).is_ok() && body.contains(char::is_uppercase);
    has_usual_form || is_encoded() && place.is_announced_as_digest()
}
