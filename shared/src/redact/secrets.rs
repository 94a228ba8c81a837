//! What counts as a secret: a value under a telling name, or text of a telling shape.

use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

use super::{Removed, regex};
use crate::header::Format;

pub(super) const REDACTED: &str = "REDACTED";

/// A name that ends in one of these always names a secret.
const SECRET_ENDINGS: [&str; 13] = [
    "secret",
    "secrets",
    "password",
    "passwords",
    "passwd",
    "passphrase",
    "authorization",
    "credential",
    "credentials",
    "apikey",
    "cookie",
    "cookies",
    "bearer",
];

/// These name a secret only as a whole word. `PWD` alone is a folder.
const SECRET_WORDS: [&str; 5] = ["auth", "creds", "pat", "pwd", "pass"];

/// Only after these words is a `pass` a password, and no pass over the data.
const HAVE_PASSWORDS: [&str; 10] = ["db", "sql", "mysql", "redis", "smtp", "ftp", "proxy", "user", "admin", "root"];

/// After these words, `token` is a tokenizer's or a model's.
const HARMLESS_TOKENS: [&str; 16] = [
    "bos", "eos", "pad", "unk", "sep", "cls", "mask", "class", "dist", "image", "video", "audio", "start", "end",
    "special", "per",
];

/// After these words, `key` names an object, a column or a tensor.
const HARMLESS_KEYS: [&str; 22] = [
    "s3", "object", "file", "path", "shard", "tensor", "weight", "state", "dict", "sort", "primary", "public", "text",
    "image", "caption", "label", "input", "output", "column", "first", "last", "per",
];

/// The lower-case words of `wandbApiKey`, `--hub-token` or `DB_PASSWORD_2`, without numbers.
fn words(name: &str) -> Vec<String> {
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

/// How much a name says about what is stored under it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Secrecy {
    None,
    /// Text is secret, but a small number is a count, as under `max_token`.
    OfText,
    /// Numbers are secret too, since a password may be all digits.
    OfAll,
}

impl Secrecy {
    pub fn of(name: &str) -> Self {
        // Most names are ruled out by their last letters, without being split into words.
        let ending = name.trim_end_matches(|letter: char| !letter.is_alphabetic()).to_ascii_lowercase();
        let mut endings = SECRET_ENDINGS.iter().chain(&SECRET_WORDS).chain(&["key", "keys", "token", "tokens"]);
        if !endings.any(|telling| ending.ends_with(telling)) {
            return Self::None;
        }
        let words = words(name);
        let (qualifier, last) = match &words[..] {
            [] => return Self::None,
            [last] => ("", last.as_str()),
            [.., qualifier, last] => (qualifier.as_str(), last.trim_end_matches(char::is_numeric)),
        };
        if SECRET_ENDINGS.iter().any(|ending| last.ends_with(ending)) {
            return Self::OfAll;
        }
        let is_secret = match last {
            // A field called just `key` is how buckets list their files; an option `--key` is not.
            "key" if qualifier.is_empty() => name.starts_with('-'),
            "key" => !HARMLESS_KEYS.contains(&qualifier),
            "keys" | "tokens" => ["api", "access", "secret"].contains(&qualifier),
            "token" => !HARMLESS_TOKENS.contains(&qualifier),
            "pass" => HAVE_PASSWORDS.contains(&qualifier),
            "pwd" => !qualifier.is_empty(),
            word if SECRET_WORDS.contains(&word) => true,
            _ => ["token", "accesskey", "secretkey", "privatekey"].iter().any(|ending| last.ends_with(ending)),
        };
        if is_secret { Self::OfText } else { Self::None }
    }

    /// Whether `value` is a secret under such a name.
    pub fn covers(self, value: &str) -> bool {
        if self == Self::None {
            return false;
        }
        let is_count = self == Self::OfText && value.parse::<f64>().is_ok_and(|number| number.abs() < 1e6);
        // An index maps tensors such as `register_token` to the shards that hold them.
        let is_shard = Format::of_name(value).is_some();
        let is_special_token = value.starts_with('<') && value.ends_with('>');
        let says_nothing = ["", "true", "false", "null", "None", REDACTED].contains(&value);
        !(is_count || is_shard || is_special_token || says_nothing)
    }
}

pub(super) fn is_secret(name: &str, value: &str) -> bool {
    Secrecy::of(name).covers(value)
}

/// A secret that shows by its shape.
struct Shape {
    /// Only text with one of these is searched, since patterns are slow.
    signs: &'static [&'static str],
    pattern: &'static str,
    replacement: &'static str,
    what: &'static str,
}

/// JSON may spell a slash as `\/`.
const SHAPES: [Shape; 7] = [
    Shape {
        signs: &["@"],
        pattern: r#"(\w:(?:\\?/){2})[^\s"'/@:]*:[^\s"'/@]*@|(https?:(?:\\?/){2})[^\s"'/@]+@"#,
        replacement: "$1$2",
        what: "the credentials in a URL",
    },
    Shape {
        signs: &["?"],
        pattern: r#"(\w:(?:\\?/){2}[^\s"'?]+)\?(?:[^\s"'\\]|\\u0026|\\/)*"#,
        replacement: "$1",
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

/// Any name that may be a secret's. [`Secrecy::of`] has the last word.
const NAME: &str = concat!(
    r"[\w.-]*(?i:token|secret|password|passwd|passphrase|authorization|credential|key|cookie|bearer",
    r"|auth|cred|pat|pwd|pass)s?[_\d]*"
);

/// The ways in which text gives a name a value. The groups are: all before the value, the name,
/// and the value.
static ASSIGNMENTS: LazyLock<[Regex; 5]> = LazyLock::new(|| {
    [
        format!(r#"("({NAME})"\s*:\s*")((?:[^"\\]|\\.)*)"#),
        format!(r#"('?({NAME})(?:'\s*:\s*|\s*=\s*)')([^'"\\]*)"#),
        format!(r#"(\b({NAME})\s*=\s*\\?")([^"\\\s,:\]}}][^"\\\n]*)"#),
        format!(r#"((--{NAME})(?: +\\?["']?|['"], ?['"]))([^\s"'\\,-][^\s"'\\]*)"#),
        format!(r#"(({NAME})=)([^\s"'\\]+)"#),
    ]
    .map(|pattern| regex(&pattern))
});

fn blank_values(pattern: &Regex, text: &str, removed: &mut Removed) -> String {
    let blank = |found: &Captures| {
        if !is_secret(&found[2], &found[3]) {
            return found[0].to_owned();
        }
        removed.value_of(&found[2]);
        format!("{}{REDACTED}", &found[1])
    };
    pattern.replace_all(text, blank).into_owned()
}

/// A quick test that spares most text the slow patterns.
fn has_secret_name(text: &str) -> bool {
    let gives_values = text.contains([':', '=']) || text.contains("--");
    let mut names = text.split(|letter: char| !letter.is_ascii_alphanumeric() && !"_.-".contains(letter));
    gives_values && names.any(|name| !name.is_empty() && Secrecy::of(name) != Secrecy::None)
}

/// Takes the secrets out of the URLs, commands and assignments in `text`.
pub(super) fn from_text(text: &mut String, removed: &mut Removed) {
    static PATTERNS: LazyLock<[Regex; SHAPES.len()]> = LazyLock::new(|| SHAPES.map(|shape| regex(shape.pattern)));
    for (n, shape) in SHAPES.iter().enumerate() {
        if !shape.signs.iter().any(|sign| text.contains(sign)) {
            continue;
        }
        let cleaned = PATTERNS[n].replace_all(text, shape.replacement).into_owned();
        if cleaned != *text {
            removed.note(shape.what.to_owned());
            *text = cleaned;
        }
    }
    if has_secret_name(text) {
        ASSIGNMENTS.iter().for_each(|pattern| *text = blank_values(pattern, text, removed));
    }
}

/// Takes the secret out of a document's `line` such as `password: x`, in a comment too. This is
/// not for all text, since a finding about a tensor starts in the same way.
pub(super) fn from_line(line: &mut String, removed: &mut Removed) {
    static LINE: LazyLock<Regex> = LazyLock::new(|| regex(&format!(r"^([ #-]*({NAME}): +)([^\s|>][^\r\n]*)")));
    if has_secret_name(line) {
        *line = blank_values(&LINE, line, removed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_judged_by_their_last_words() {
        for name in ["wandb_key", "--hub-token", "DB_PASSWORD_2", "secretKey", "HFTOKEN", "api_keys", "token", "--key"]
        {
            assert!(is_secret(name, "x"), "{name}");
        }
        for name in ["key", "s3_key", "keys", "eos_token", "tokens", "tokenizer", "bos_token_id", "secret.bin", ""] {
            assert!(!is_secret(name, "x"), "{name}");
        }
        let short_names = ["DB_PASS", "mysql_pwd", "auth", "GITHUB_PAT", "forward_pass", "PWD", "compat", "oauth"];
        assert_eq!(short_names.map(|name| is_secret(name, "x")), [true, true, true, true, false, false, false, false]);
        assert!(!is_secret("vit.register_token", "model-00001-of-00002.safetensors"));
    }
}
