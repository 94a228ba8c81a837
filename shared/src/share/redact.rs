//! Takes secrets, and on request the folders of absolute paths, out of what is shared.

use std::collections::HashMap;

use regex_lite::{Captures, Regex};
use serde_json::Value;

use super::Shared;

struct Redactor {
    /// Each pattern, with what takes its place.
    secrets: Vec<(Regex, &'static str)>,
    paths: Option<Regex>,
    /// A number for each folder, so that files of one name in different folders stay apart.
    folders: HashMap<String, usize>,
}

impl Redactor {
    fn new(strip_paths: bool) -> Self {
        let regex = |pattern| Regex::new(pattern).expect("the pattern is valid");
        let secrets = [
            (r#"(https?:(?:\\?/){2})[^\s"'/@]+@"#, "$1"),
            (r#"(https?:(?:\\?/){2}[^\s"'?]+)\?(?:[^\s"'\\]|\\u0026|\\/)*"#, "$1"),
            (r"\b(hf_[A-Za-z0-9]{30,}|(?:AKIA|ASIA)[A-Z0-9]{16})\b", "REDACTED"),
            (
                r#"(?i)("(?:[\w-]*[_-])?(?:access_?token|auth_?token|hf_?token|api_?key|secret|secret_access_key|password|authorization)"\s*:\s*")[^"]*"#,
                "${1}REDACTED",
            ),
        ];
        let path = r#"(^|[\s"'(=|*,\[])((?:~?(?:\\?/[^\s"'/\\:,]+(?: [^\s"'/\\:,→]+)*)+\\?/)|(?:[A-Za-z]:(?:\\{1,2}|/)(?:[^"'/\\\n]+(?:\\{1,2}|/))*))"#;
        Self {
            secrets: secrets.map(|(pattern, with)| (regex(pattern), with)).into(),
            paths: strip_paths.then(|| regex(path)),
            folders: HashMap::new(),
        }
    }

    fn text(&mut self, text: &mut String) {
        // Most strings are tensor names, which these cheap tests rule out.
        if text.contains(['/', '"', '\\']) || text.contains("hf_") || text.contains("IA") {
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
        Redactor::new(strip_paths).value(&mut value);
        serde_json::from_value(value).expect("only free text was changed")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redacted(text: &str, strip_paths: bool) -> String {
        let mut text = text.to_owned();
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
    fn paths_keep_their_last_part_and_stay_apart() {
        let text = r#"["/home/a b/x.pt", "/scratch/x.pt", "C:\\w\\y.pt", "/scratch/z", "sub/x", "https://h.test/p/q"]"#;
        assert_eq!(
            redacted(text, true),
            r#"["folder-1/x.pt", "folder-2/x.pt", "folder-3/y.pt", "folder-2/z", "sub/x", "https://h.test/p/q"]"#
        );
        assert_eq!(redacted("shardlens diff /a/base /b/out", true), "shardlens diff folder-1/base folder-2/out");
    }
}
