//! Takes secrets, and on request the folders of absolute paths, out of what is shared.

use std::collections::HashMap;

use regex_lite::{Captures, Regex};
use serde_json::Value;

use super::Shared;
use crate::table::{Cell, Table};

/// Each pattern, with what takes its place.
const SECRETS: [(&str, &str); 5] = [
    (r#"(\w:(?:\\?/){2})[^\s"'/@:]*:[^\s"'/@]*@|(https?:(?:\\?/){2})[^\s"'/@]+@"#, "$1$2"),
    (r#"(\w:(?:\\?/){2}[^\s"'?]+)\?(?:[^\s"'\\]|\\u0026|\\/)*"#, "$1"),
    (r"\b(hf_[A-Za-z0-9]{30,}|(?:AKIA|ASIA)[A-Z0-9]{16})\b", "REDACTED"),
    (r"\b(Bearer )[\w.~+/=-]+", "${1}REDACTED"),
    (
        r#"(?i)((?:--[\w-]*(?:token|secret|password|[_-]key)[ =])|\b\w*(?:token|secret|password|_key)=)[^\s"'\\]+"#,
        "${1}REDACTED",
    ),
];

/// A JSON or YAML field whose name suggests a secret: all up to its value, and the name.
const SECRET_FIELD: &str = concat!(
    r#"(?im)("([\w-]*(?:token|secret|password|authorization|(?:api|secret|access|private)[_-]?key))"\s*:\s*")(?:[^"\\]|\\.)*"#,
    r#"|^([ -]*([\w-]*(?:token|secret|password|authorization|(?:api|secret|access|private)[_-]?key)): +)\S.*"#
);

/// These tokens are a tokenizer's.
const VOCABULARY: [&str; 7] = ["bos_", "eos_", "pad_", "unk_", "sep_", "cls_", "mask_"];

/// What precedes an absolute path, and its folders, in the Unix or the Windows way.
const FOLDERS: &str = concat!(
    r#"(^|file://|[\s"'`(=|*,:\[])"#,
    r#"((?:~?(?:\\?/(?:[^\s"'`/\\:,→]+ ){0,3}[^\s"'`/\\]+)+\\?/)"#,
    r#"|(?:[A-Za-z]:(?:\\{1,2}|/)(?:[^"'/\\\n]+(?:\\{1,2}|/))*))"#
);

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

struct Redactor {
    secrets: [(Regex, &'static str); SECRETS.len()],
    paths: Option<Regex>,
    /// A number for each folder, so that files of one name in different folders stay apart.
    folders: HashMap<String, usize>,
}

fn without_secret_fields(document: &str) -> String {
    let blank = |found: &Captures| {
        let [before, name] =
            [[1, 3], [2, 4]].map(|groups| groups.iter().find_map(|&n| found.get(n)).map_or("", |part| part.as_str()));
        if VOCABULARY.iter().any(|start| name.starts_with(start)) {
            found[0].to_owned()
        } else {
            format!("{before}REDACTED")
        }
    };
    regex(SECRET_FIELD).replace_all(document, blank).into_owned()
}

impl Redactor {
    fn new(strip_paths: bool) -> Self {
        Self {
            secrets: SECRETS.map(|(pattern, with)| (regex(pattern), with)),
            paths: strip_paths.then(|| regex(FOLDERS)),
            folders: HashMap::new(),
        }
    }

    fn text(&mut self, text: &mut String) {
        // Most strings are tensor names, which these cheap tests rule out.
        if text.contains(['/', '\\', '=']) || ["hf_", "IA", "Bearer", "--"].iter().any(|sign| text.contains(sign)) {
            for (pattern, with) in &self.secrets {
                *text = pattern.replace_all(text, *with).into_owned();
            }
            let stand_in = |found: &Captures| {
                let next = self.folders.len() + 1;
                format!("{}folder-{}/", &found[1], self.folders.entry(found[2].replace('\\', "")).or_insert(next))
            };
            if let Some(paths) = &self.paths {
                *text = paths.replace_all(text, stand_in).into_owned();
            }
        }
    }

    fn value(&mut self, value: &mut Value) {
        match value {
            Value::String(text) => self.text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.value(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.value(field)),
            _ => {}
        }
    }
}

pub fn remove_secrets(text: &mut String) {
    Redactor::new(false).text(text);
}

impl Shared {
    /// Without the credentials and queries of URLs, or anything that looks like a key. With
    /// `strip_paths`, each absolute path keeps only its last part.
    pub fn redacted(&self, strip_paths: bool) -> Self {
        let mut value = serde_json::to_value(self).expect("plain data serialises");
        if let Some(manifest) = &self.manifest {
            value["manifest"] = without_secret_fields(manifest).into();
        }
        Redactor::new(strip_paths).value(&mut value);
        serde_json::from_value(value).expect("only free text was changed")
    }
}

impl Table {
    /// As for [`Shared::redacted`].
    pub fn redacted(mut self, strip_paths: bool) -> Self {
        let mut redactor = Redactor::new(strip_paths);
        for cell in self.rows.iter_mut().flatten() {
            if let Cell::Text(text) | Cell::Name(text) = cell {
                redactor.text(text);
            }
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redacted(text: &str, strip_paths: bool) -> String {
        let mut text = without_secret_fields(text);
        Redactor::new(strip_paths).text(&mut text);
        text
    }

    #[test]
    fn secrets_never_travel() {
        let token = format!("hf_{}", "a".repeat(34));
        let text = format!(
            r#"{{"url": "https://me:pw@h.test/a?X-Amz-Signature=1\u0026b=2", "cmd": "x {token}", "api_key": "k", "eos_token": "e"}}"#
        );
        assert_eq!(
            redacted(&text, false),
            r#"{"url": "https://h.test/a", "cmd": "x REDACTED", "api_key": "REDACTED", "eos_token": "e"}"#
        );
    }

    #[test]
    fn secrets_and_paths_are_found_in_any_setting() {
        for text in [
            r#"{"token": "S3CRET", "aws_session_token": "a\"S3CRET", "secretKey": "S3CRET"}"#,
            "api_key: S3CRET\n  - password: 'S3CRET'",
            "run --api-key S3CRET HF_TOKEN=S3CRET -H 'Authorization: Bearer S3CRET'",
            "s3://me:S3CRET@b/k?X-Amz-Signature=S3CRET abfss://c@a.test/p?sig=S3CRET",
            "file:///home/S3CRET/m login1:/home/S3CRET/m /lib:/S3CRET/lib `/S3CRET/x` /a/10:00,2/S3CRET/y",
        ] {
            assert!(!redacted(text, true).contains("S3CRET"), "{}", redacted(text, true));
        }
    }

    #[test]
    fn paths_keep_their_last_part_and_stay_apart() {
        let text = r#"["/home/a b/x.pt", "/scratch/x.pt", "C:\\w\\y.pt", "/scratch/z", "sub/x", "https://h.test/p/q"]"#;
        assert_eq!(
            redacted(text, true),
            r#"["folder-1/x.pt", "folder-2/x.pt", "folder-3/y.pt", "folder-2/z", "sub/x", "https://h.test/p/q"]"#
        );
        assert_eq!(redacted("shardlens diff /a/base /b/out", true), "shardlens diff folder-1/base folder-2/out");
    }
}
