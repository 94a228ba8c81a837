//! What counts as a secret in the free text that a sender includes: a value under a telling name, or text of a telling shape.

use std::sync::LazyLock;

use regex_lite::{Captures, Regex};
use serde_json::{Map, Value};

use super::{Removed, regex};
use crate::{human, json};

const REDACTED: &str = "REDACTED";

/// A name with a word that ends in one of these names a secret.
#[rustfmt::skip]
const SECRET_ENDINGS: &[&str] = &[
    "secret", "password", "passwd", "passphrase", "authorization", "credential", "cookie", "bearer",
    "apikey", "accesskey", "secretkey", "privatekey",
];

/// These name a secret as the last word of a name.
const SECRET_WORDS: &[&str] = &["auth", "creds", "pat", "pwd", "pass", "key"];

/// After these words, `token` is a tokenizer's or a model's.
const HARMLESS_TOKENS: &[&str] =
    &["bos", "eos", "pad", "unk", "sep", "cls", "mask", "class", "image", "video", "audio", "special", "per"];

/// The lower-case words of `wandbApiKey`, `--hub-token` or `DB_PASSWORD_2`, without numbers.
pub(super) fn words(name: &str) -> Vec<String> {
    let mut spaced = String::with_capacity(name.len());
    let mut previous = ' ';
    for letter in name.chars() {
        if letter.is_ascii_uppercase() && previous.is_ascii_lowercase() {
            spaced.push(' ');
        }
        spaced.push(if letter.is_ascii_alphanumeric() { letter.to_ascii_lowercase() } else { ' ' });
        previous = letter;
    }
    let has_letters = |word: &&str| word.contains(char::is_alphabetic);
    spaced.split(' ').filter(has_letters).map(str::to_owned).collect()
}

pub(super) fn is_secret_name(name: &str) -> bool {
    let words = words(name);
    let Some((last, earlier)) = words.split_last() else { return false };
    let is_telling = |word: &String| SECRET_ENDINGS.iter().any(|ending| word.trim_end_matches('s').ends_with(ending));
    let qualifier = earlier.last().map_or("", String::as_str);
    match last.trim_end_matches(char::is_numeric) {
        _ if words.iter().any(is_telling) || name.contains("TOKEN") => true,
        // A field called just `key` is how buckets list their files; an option `--key` is not.
        "key" if qualifier.is_empty() => name.starts_with('-'),
        "keys" | "tokens" => ["api", "access"].contains(&qualifier),
        word if word.ends_with("token") => !HARMLESS_TOKENS.contains(&qualifier),
        word => SECRET_WORDS.contains(&word),
    }
}

/// Blanks a `value` that stands under the `name` of a secret.
pub(super) fn blank_if_named(name: &str, value: &mut String, removed: &mut Removed) {
    let says_nothing = ["", "true", "false", "null", "None", REDACTED].contains(&value.as_str());
    if !says_nothing && is_secret_name(name) {
        REDACTED.clone_into(value);
        removed.insert(format!("the value of {}", human::clip(name, 100)));
    }
}

/// A secret that shows by its shape.
struct Shape {
    /// Only text with one of these is searched, since patterns are slow.
    signs: &'static [&'static str],
    pattern: &'static str,
    replacement: &'static str,
    what: &'static str,
}

/// The first two are those of URLs.
const SHAPES: [Shape; 7] = [
    Shape {
        signs: &["@"],
        pattern: r#"(\w://)[^\s"'/@:]*:[^\s"/]*@|(https?://)[^\s"/]+@"#,
        replacement: "$1$2",
        what: "the credentials in a URL",
    },
    Shape {
        signs: &["?", "#"],
        pattern: r#"(?:(https?://[^\s"?#]+)#|(\w://[^\s"?]+)\?)(?:[^\s"]*[^\s"':,;)])?"#,
        replacement: "$1$2",
        what: "the query of a URL",
    },
    Shape {
        signs: &["hf_", "AKIA", "ASIA"],
        pattern: r"\b(hf_[A-Za-z0-9]{30,}|(?:AKIA|ASIA)[A-Z0-9]{16})\b",
        replacement: REDACTED,
        what: "a Hub token or AWS key",
    },
    Shape {
        signs: &["ghp_", "gho_", "ghs_", "github_pat_", "glpat-", "xox", "sk-", "eyJ"],
        pattern: concat!(
            r"\b(gh[pos]_[A-Za-z0-9]{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}|xox[abp]-[\w-]{20,}",
            r"|sk-(?:(?:proj|ant)-[\w-]{30,}|[A-Za-z0-9]{32,})|eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]+)"
        ),
        replacement: REDACTED,
        what: "an access token",
    },
    Shape {
        signs: &["PRIVATE KEY-----"],
        pattern: r"-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]+-----END [A-Z ]*PRIVATE KEY-----",
        replacement: REDACTED,
        what: "a private key",
    },
    Shape {
        signs: &["-H ", "--header ", "uthorization: "],
        pattern: r#"((?i:authorization: +(?:basic|token)|x-[\w-]*(?:key|token):) +)[^\s"'\\]+"#,
        replacement: "${1}REDACTED",
        what: "the credentials in a request's header",
    },
    Shape {
        signs: &["Bearer "],
        pattern: r"\b(Bearer )[\w.~+/=-]+",
        replacement: "${1}REDACTED",
        what: "a bearer token",
    },
];

/// Any name that may be a secret's. [`is_secret_name`] has the last word.
const NAME: &str = concat!(
    r"[\w.-]*(?i:token|secret|password|passwd|passphrase|authorization|credential|key|cookie|bearer",
    r"|auth|cred|pat|pwd|pass)\w*"
);

/// The ways in which text gives a name a value. The groups are: all before the value, the name,
/// and the value.
static ASSIGNMENTS: LazyLock<[Regex; 7]> = LazyLock::new(|| {
    [
        format!(r#"("({NAME})"\s*:\s*")((?:[^"\\]|\\.)*)"#),
        format!(r#"('?({NAME})(?:'\s*:\s*|\s*=\s*)')([^'"\\]*)"#),
        format!(r#"(\b({NAME})\s*=\s*\\?")([^"\\\s,:\]}}][^"\\\n]*)"#),
        format!(r#"((--{NAME}) +\\?["'])([^"'\\\n]+)"#),
        format!(r#"((--{NAME})(?:,? +|['"], ?['"]))([^\s"'\\,-][^\s"'\\,\]]*)"#),
        format!(r#"(({NAME})=)([^\s"'\\]+)"#),
        format!(r"(?m)^([ #-]*({NAME})(?::| +=) +)([^\s|>][^\r\n]*)"),
    ]
    .map(|pattern| regex(&pattern))
});

fn remove_shapes(count: usize, text: &mut String, removed: &mut Removed) {
    static PATTERNS: LazyLock<[Regex; SHAPES.len()]> = LazyLock::new(|| SHAPES.map(|shape| regex(shape.pattern)));
    for (n, shape) in SHAPES.iter().enumerate().take(count) {
        if shape.signs.iter().any(|sign| text.contains(sign)) && PATTERNS[n].is_match(text) {
            *text = PATTERNS[n].replace_all(text, shape.replacement).into_owned();
            removed.insert(shape.what.to_owned());
        }
    }
}

/// Takes the credentials and the query out of each URL in `text`.
pub(super) fn remove_from_urls(text: &mut String, removed: &mut Removed) {
    if text.contains("://") {
        remove_shapes(2, text, removed);
    }
}

/// Takes all that looks like a secret out of `text`, which may be JSON.
pub(super) fn remove_all(text: &mut String, removed: &mut Removed) {
    if let Ok(mut cleaned @ (Value::Object(_) | Value::Array(_))) = json::read(text.as_bytes()) {
        remove_from_value(&mut cleaned, removed);
        *text = if text.contains('\n') { format!("{cleaned:#}") } else { cleaned.to_string() };
        return;
    }
    remove_shapes(SHAPES.len(), text, removed);
    // This quick test spares most text the slow patterns.
    if !text.split(|letter: char| !letter.is_ascii_alphanumeric() && !"_.-".contains(letter)).any(is_secret_name) {
        return;
    }
    for pattern in ASSIGNMENTS.iter() {
        let blanked = pattern.replace_all(text, |found: &Captures| {
            let mut value = found[3].to_owned();
            blank_if_named(&found[2], &mut value, removed);
            format!("{}{value}", &found[1])
        });
        *text = blanked.into_owned();
    }
}

fn remove_from_value(value: &mut Value, removed: &mut Removed) {
    match value {
        Value::String(text) => remove_all(text, removed),
        Value::Array(items) => remove_from_list(items, removed),
        Value::Object(fields) => remove_from_object(fields, removed),
        _ => {}
    }
}

/// An item is the value of the one before it in `["--token", "x"]` and `["PASSWORD", "x"]`.
fn remove_from_list(items: &mut [Value], removed: &mut Removed) {
    let is_pair = items.len() == 2;
    let mut name = String::new();
    for item in items {
        let text = item.as_str().unwrap_or_default().to_owned();
        let follows_option = name.starts_with('-') && !name.contains('=');
        let label = if (is_pair || follows_option) && !text.starts_with("--") { name.as_str() } else { "" };
        remove_from_named(label, item, removed);
        name = text;
    }
}

/// In `{"name": "PASSWORD", "value": "x"}`, the value goes by that name.
fn remove_from_object(fields: &mut Map<String, Value>, removed: &mut Removed) {
    let is_name_field = |field: &str| field.eq_ignore_ascii_case("name") || field.eq_ignore_ascii_case("key");
    let name = fields.iter().find(|(field, _)| is_name_field(field)).and_then(|(_, name)| name.as_str());
    let name = name.unwrap_or_default().to_owned();
    for (mut field, mut value) in std::mem::take(fields) {
        remove_from_named(if field.eq_ignore_ascii_case("value") { &name } else { &field }, &mut value, removed);
        remove_all(&mut field, removed);
        fields.insert(field, value);
    }
}

fn remove_from_named(name: &str, value: &mut Value, removed: &mut Removed) {
    if !is_secret_name(name) {
        return remove_from_value(value, removed);
    }
    let mut text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    blank_if_named(name, &mut text, removed);
    if text == REDACTED {
        *value = REDACTED.into();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_judged_by_their_words() {
        for name in ["wandb_key", "--hub-token", "DB_PASS", "secretKey", "HF_TOKEN_WRITE", "api_keys", "token", "--key"]
        {
            assert!(is_secret_name(name), "{name}");
        }
        for name in
            ["key", "keys", "eos_token", "tokens", "tokenizer", "bos_token_id", "num_key_value_heads", "compat", ""]
        {
            assert!(!is_secret_name(name), "{name}");
        }
    }
}
