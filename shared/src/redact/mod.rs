//! Takes secrets, and on request the folders of absolute paths, out of all that is shared.
//!
//! A secret is told by where it stands: under a field's name, after an option, or as the value of
//! a name and value pair. Each string is then searched too, for URLs, commands and paths.

mod paths;
mod secrets;

use indexmap::IndexSet;
use regex_lite::Regex;
use serde_json::{Map, Value};

use self::paths::Folders;
use self::secrets::{REDACTED, Secrecy, is_secret};
use crate::table::{Cell, Table};
use crate::{human, json, manifest};

/// The fields of an object that stands for one name and its value.
const NAME_FIELDS: [&str; 2] = ["name", "key"];
const VALUE_FIELD: &str = "value";

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// What was taken out, each in a few words.
#[derive(Default)]
struct Removed(IndexSet<String>);

impl Removed {
    fn note(&mut self, what: String) {
        self.0.insert(what);
    }

    fn value_of(&mut self, name: &str) {
        self.note(format!("the value of {}", human::clip(name, 100)));
    }
}

/// Cleans what is about to leave, and keeps a list of what it took out for the sender to see.
pub struct Redactor {
    /// `None` if paths stay.
    folders: Option<Folders>,
    removed: Removed,
    /// The values that were replaced whole, and what took their place.
    replaced: Vec<(String, String)>,
}

impl Redactor {
    /// With `strip_paths`, each absolute path keeps only its last part.
    pub fn new(strip_paths: bool) -> Self {
        Self { folders: strip_paths.then(Folders::default), removed: Removed::default(), replaced: Vec::new() }
    }

    /// What was taken out so far. This names folders, though never a secret, so it must not be shared.
    pub fn removed(&self) -> Vec<String> {
        self.removed.0.iter().cloned().collect()
    }

    pub fn table(&mut self, mut table: Table) -> Table {
        for row in &mut table.rows {
            let mut previous = String::new();
            for (column, cell) in table.columns.iter().zip(row) {
                let (Cell::Text(text) | Cell::Name(text)) = cell else { continue };
                let name = if column.title == VALUE_FIELD { &previous } else { &column.title };
                if is_secret(name, text) {
                    self.removed.value_of(name);
                    REDACTED.clone_into(text);
                }
                self.string(text);
                previous.clone_from(text);
            }
        }
        table
    }

    /// Free text, such as a message, an address or a command.
    pub(crate) fn text(&mut self, text: &mut String) {
        secrets::from_text(text, &mut self.removed);
        if let Some(folders) = self.folders.as_mut().filter(|_| text.contains(['/', '\\'])) {
            *text = folders.strip(text, &mut self.removed);
        }
    }

    /// A manifest. It stays as it was written, unless that cannot be done safely; then it is
    /// written anew as JSON.
    pub(crate) fn document(&mut self, document: &str) -> String {
        let outer = std::mem::take(&mut self.replaced);
        let mut tree = manifest::tree_of(document);
        tree.iter_mut().for_each(|tree| self.value(tree));
        let replaced = std::mem::replace(&mut self.replaced, outer);

        let mut edited = String::with_capacity(document.len());
        for mut line in document.split_inclusive('\n').map(str::to_owned) {
            secrets::from_line(&mut line, &mut self.removed);
            self.text(&mut line);
            edited += &line;
        }
        let is_as_cleaned = |edited: &str| manifest::tree_of(edited) == tree;
        if tree.is_none() || is_as_cleaned(&edited) {
            return edited;
        }
        let edited = replaced.iter().fold(edited, |text, (old, new)| replace_value(&text, old, new));
        if is_as_cleaned(&edited) { edited } else { format!("{:#}", tree.unwrap_or_default()) }
    }

    pub(crate) fn value(&mut self, value: &mut Value) {
        match value {
            Value::String(text) => self.string(text),
            Value::Array(items) => self.array(items),
            Value::Object(fields) => self.object(fields),
            _ => {}
        }
    }

    /// Metadata often holds a whole JSON document in one string.
    fn string(&mut self, text: &mut String) {
        let may_be_json = text.starts_with(['{', '[']) && text.contains('"');
        let Some(tree) = may_be_json.then(|| json::read::<Value>(text.as_bytes()).ok()).flatten() else {
            return self.text(text);
        };
        let mut cleaned = tree.clone();
        self.value(&mut cleaned);
        if cleaned != tree {
            let old = std::mem::replace(text, cleaned.to_string());
            self.replaced.push((old, text.clone()));
        }
    }

    /// An item is the value of the one before it in `["--token", "x"]` and `["PASSWORD", "x"]`.
    fn array(&mut self, items: &mut [Value]) {
        let is_pair = items.len() == 2;
        for n in 1..items.len() {
            let (before, rest) = items.split_at_mut(n);
            let Value::String(name) = &before[n - 1] else { continue };
            let is_option = name.starts_with('-') && !name.contains(['=', ' ']);
            // Two tensor names, which have dots, are no name and value.
            let is_variable = is_pair && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
            let is_next_option = rest[0].as_str().is_some_and(|next| next.starts_with("--"));
            if (is_option || is_variable) && !is_next_option {
                self.blank(name, Secrecy::of(name), &mut rest[0]);
            }
        }
        items.iter_mut().for_each(|item| self.value(item));
    }

    fn object(&mut self, fields: &mut Map<String, Value>) {
        let is_name_field = |field: &str| NAME_FIELDS.iter().any(|name| field.eq_ignore_ascii_case(name));
        let name = fields.iter().find(|(field, _)| is_name_field(field)).and_then(|(_, name)| name.as_str());
        let name = name.map(str::to_owned);
        for (mut field, mut value) in std::mem::take(fields) {
            let label = name.as_ref().filter(|_| field.eq_ignore_ascii_case(VALUE_FIELD)).unwrap_or(&field);
            self.blank(label, Secrecy::of(label), &mut value);
            // Lists of digests often have paths for keys.
            self.text(&mut field);
            self.value(&mut value);
            fields.insert(field, value);
        }
    }

    /// Blanks all that is secret in `value`, which stands under `name`.
    fn blank(&mut self, name: &str, secrecy: Secrecy, value: &mut Value) {
        let (old, new) = match value {
            _ if secrecy == Secrecy::None => return,
            Value::String(text) if secrecy.covers(text) => (std::mem::replace(text, REDACTED.to_owned()), REDACTED),
            // A number stays a number, so that what held it can still be read.
            Value::Number(number) if secrecy == Secrecy::OfAll => {
                (std::mem::replace(number, 0.into()).to_string(), "0")
            }
            Value::Array(items) => return items.iter_mut().for_each(|item| self.blank(name, secrecy, item)),
            Value::Object(fields) => return fields.values_mut().for_each(|field| self.blank(name, secrecy, field)),
            _ => return,
        };
        self.removed.value_of(name);
        self.replaced.push((old, new.to_owned()));
    }
}

/// Replaces a value in a document, where it is quoted as in JSON or else bare.
fn replace_value(document: &str, old: &str, new: &str) -> String {
    let [quoted_old, quoted_new] = [old, new].map(|text| Value::from(text).to_string());
    if document.contains(&quoted_old) { document.replace(&quoted_old, &quoted_new) } else { document.replace(old, new) }
}

impl Table {
    /// As [`Redactor::table`] leaves it.
    pub fn redacted(self, strip_paths: bool) -> Self {
        Redactor::new(strip_paths).table(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redacted(text: &str, strip_paths: bool) -> String {
        Redactor::new(strip_paths).document(text)
    }

    #[test]
    fn a_document_stays_as_written_but_for_its_secrets() {
        let token = format!("hf_{}", "a".repeat(34));
        let text = format!(
            r#"{{"url": "https://me:pw@h.test/a?X-Amz-Signature=1\u0026b=2", "cmd": "x {token}", "api_key": "k", "eos_token": "e"}}"#
        );
        assert_eq!(
            redacted(&text, false),
            r#"{"url": "https://h.test/a", "cmd": "x REDACTED", "api_key": "REDACTED", "eos_token": "e"}"#
        );
        let text = r#"{"argv": ["--hub-token", "x"],   "env": [{"name": "DB_PASSWORD", "value": "y"}], "n": 1.50}"#;
        assert_eq!(redacted(text, false), text.replace(r#""x""#, r#""REDACTED""#).replace(r#""y""#, r#""REDACTED""#));
    }

    #[test]
    fn a_value_that_only_equals_a_secret_is_kept() {
        let cleaned = redacted(r#"{"argv": ["--token", "a.txt"], "path": "a.txt"}"#, false);
        let expected = serde_json::json!({ "argv": ["--token", "REDACTED"], "path": "a.txt" });
        assert_eq!(serde_json::from_str::<Value>(&cleaned).unwrap(), expected);
    }

    #[test]
    fn what_is_no_secret_is_untouched() {
        for text in [
            r#"{"weight_map": {"vit.register_token": "a.safetensors", "attn.key": "a.safetensors"}}"#,
            r#"{"files": [{"key": "a/b.txt", "size": 1}], "max_token": 512, "argv": ["--use-token", "--fast"]}"#,
            "# made today\nfiles:\n  - path: a.bin\n    s3_key: b/a.bin\n",
        ] {
            let mut redactor = Redactor::new(true);
            assert_eq!((redactor.document(text), redactor.removed()), (text.to_owned(), Vec::new()));
        }
    }

    #[test]
    fn secrets_and_paths_are_found_in_any_setting() {
        for text in [
            r#"{"token": "S3CRET", "aws_session_token": "a\"S3CRET", "secretKey": "S3CRET", "wandb_key": "S3CRET"}"#,
            r#"{"env": [{"Value": "S3CRET", "Key": "API_TOKEN"}, ["PASSWORD", "S3CRET"]], "secrets": {"db": ["S3CRET"]}}"#,
            r#"{"args": "{\"argv\": [\"--hub-token\", \"S3CRET\"]}", "repr": "Args(hub_token='S3CRET', n=1)"}"#,
            r#"{"cmd": "run --token \"S3CRET\" PASSWORD=\"S3CRET\"", "argv": "['--token', 'S3CRET']"}"#,
            r#"{"/home/S3CRET/a.bin": 1, "token": "S3CRET", "token": "b"}"#,
            "api_key: S3CRET\n  - password: 'S3CRET'",
            "env:\n  - name: DB_PASSWORD\n    value: S3CRET\nargs:\n  - --token\n  - S3CRET\npassword: |\n  S3CRET\n",
            "path,size,api_token\na.bin,1,S3CRET\n",
            "run --api-key S3CRET HF_TOKEN=S3CRET -H 'Authorization: Bearer S3CRET'",
            r#"{"cmd": "DB_PASS=S3CRET curl -H 'Authorization: Basic S3CRET' -H 'X-Api-Key: S3CRET' --auth S3CRET"}"#,
            r#"{"note": "-----BEGIN RSA PRIVATE KEY-----\nS3CRET\n-----END RSA PRIVATE KEY-----"}"#,
            &["ghp_", "glpat-", "sk-", "eyJhbGciOiJ.eyJzdWIiOiI."]
                .map(|start| start.to_owned() + &"S3CRET".repeat(6))
                .join(" "),
            "s3://me:S3CRET@b/k?X-Amz-Signature=S3CRET abfss://c@a.test/p?sig=S3CRET",
            "file:///home/S3CRET/m login1:/home/S3CRET/m /lib:/S3CRET/lib `/S3CRET/x` /a/10:00,2/S3CRET/y",
            r"/home/S3CRET, /Users/S3CRET/, ~S3CRET/m, C:\Users\S3CRET",
            "C:/S3CRET/m",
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
        assert_eq!(
            redacted("in=/data/one,/data/two/f;/home/a/g cd /home/a", true),
            "in=folder-1/one,folder-2/f;folder-3/g cd folder-3"
        );
    }

    #[test]
    fn a_table_is_cleaned_by_its_names_and_says_what_went() {
        let row = |name, value| [Cell::of_name(name), Cell::of_text(value)];
        let table = Table::new(["field", "value"], [row("wandb_key", "k"), row("out", "/a/b/c")]);
        let mut redactor = Redactor::new(true);
        assert_eq!(redactor.table(table).rows, [row("wandb_key", "REDACTED"), row("out", "folder-1/c")]);
        assert_eq!(redactor.removed(), ["the value of wandb_key", "the folder /a/b (now folder-1)"]);
    }
}
