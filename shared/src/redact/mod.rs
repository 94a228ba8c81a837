//! Decides which text may leave the sender's machine. Each kind of text has one rule:
//!
//! | text | rule |
//! | --- | --- |
//! | the name of a tensor | is never touched |
//! | the place of a file | loses the credentials and query of a URL, and on request its folders |
//! | a message of ours | the same, and loses what it quotes from a file |
//! | a field of a manifest or of metadata | leaves only if it is understood, or the sender adds it |
//!
//! Only what the sender adds is searched for secrets, since no list of patterns is complete.

mod allowed;
mod paths;
mod quotes;
mod secrets;

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};
use regex_lite::Regex;

pub(crate) use self::allowed::{is_plain_name, is_understood, is_word};
use self::paths::Folders;
use crate::table::{Cell, Table};
use crate::{human, manifest};

/// Beside the names of fields, a sender may include these.
pub const ALL: &str = "all";
pub const DOCUMENT: &str = "document";
pub const QUOTES: &str = "quotes";

const SAMPLE_CHARACTERS: usize = 80;

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// What the sender asks for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Choices {
    /// The fields of free text that are to leave too.
    pub include: Vec<String>,
    /// Each absolute path keeps only its last part.
    pub strip_paths: bool,
}

/// Text that Shardlens does not understand, which stays at home unless it is included.
#[derive(Clone, Debug, PartialEq)]
pub struct FreeText {
    /// What [`Choices::include`] calls it.
    pub field: String,
    /// Its start, for the sender to judge it by.
    pub sample: String,
    pub is_included: bool,
}

impl FreeText {
    pub fn description(&self) -> String {
        match self.field.as_str() {
            DOCUMENT => "the document as written".to_owned(),
            QUOTES => "the text that findings quote".to_owned(),
            field => format!("the value of {}", human::clip(field, 100)),
        }
    }
}

/// The secrets and folders that were taken out, each in a few words.
type Removed = IndexSet<String>;

/// The words in the names of a source's tensors. Text that has no others tells nothing more than those names do.
#[derive(Default)]
struct TensorWords(HashSet<String>);

impl TensorWords {
    fn split(text: &str) -> impl Iterator<Item = &str> {
        let is_layer_number = |word: &str| word.len() <= 3 && word.bytes().all(|byte| byte.is_ascii_digit());
        text.split(|letter: char| !letter.is_alphanumeric()).filter(move |word| !is_layer_number(word))
    }

    fn cover(&self, text: &str) -> bool {
        Self::split(text).all(|word| self.0.contains(word))
    }
}

/// Cleans what is about to leave, and keeps an account of that for the sender.
#[derive(Default)]
pub struct Redactor {
    include: HashSet<String>,
    /// `None` if paths stay.
    folders: Option<Folders>,
    tensor_words: TensorWords,
    /// Whether any tensor is named like an absolute path, as those of Flax and ONNX are.
    has_rooted_tensors: bool,
    free_text: IndexMap<String, FreeText>,
    removed: Removed,
}

impl Redactor {
    pub fn new(choices: &Choices) -> Self {
        let include = choices.include.iter().cloned().collect();
        Self { include, folders: choices.strip_paths.then(Folders::default), ..Self::default() }
    }

    /// All free text that it has met, and the secrets and folders that it took out. Neither must be shared.
    pub(crate) fn finish(self) -> (Vec<FreeText>, Vec<String>) {
        (self.free_text.into_values().collect(), self.removed.into_iter().collect())
    }

    /// Keeps the name of this tensor whole in the messages that follow.
    pub(crate) fn spare_tensor(&mut self, name: &str) {
        self.has_rooted_tensors |= name.contains('/');
        for word in TensorWords::split(name) {
            if !self.tensor_words.0.contains(word) {
                self.tensor_words.0.insert(word.to_owned());
            }
        }
    }

    /// The address of a file or folder.
    pub(crate) fn place(&mut self, place: &mut String) {
        secrets::remove_from_urls(place, &mut self.removed);
        if let Some(folders) = &mut self.folders {
            folders.strip(place, |_| false, &mut self.removed);
        }
    }

    /// A sentence of ours, which may name tensors and places, and has any other text from files in double quotes.
    pub(crate) fn message(&mut self, message: &mut String) {
        quotes::replace(message, |quoted| self.quotation(quoted));
        secrets::remove_from_urls(message, &mut self.removed);
        if let Some(folders) = &mut self.folders {
            let is_tensor = |path: &str| self.has_rooted_tensors && self.tensor_words.cover(path);
            folders.strip(message, is_tensor, &mut self.removed);
        }
    }

    fn quotation(&mut self, quoted: &str) -> String {
        const TOO_SHORT_TO_TELL: usize = 3;
        if quoted.chars().count() <= TOO_SHORT_TO_TELL || self.tensor_words.cover(quoted) {
            return quoted.to_owned();
        }
        if self.admits(QUOTES, quoted) { self.added(quoted) } else { "…".to_owned() }
    }

    /// Whether a field of a manifest or of metadata may leave, with its `value` as that is afterwards.
    pub fn field(&mut self, name: &str, value: &mut String) -> bool {
        if is_understood(name, value) {
            return true;
        }
        // The items of a list such as `id2label.7` are chosen together.
        let list = name.rsplit_once('.').filter(|(_, index)| index.parse::<u64>().is_ok());
        if !self.admits(list.map_or(name, |(list, _)| list), value) {
            return false;
        }
        secrets::blank_if_named(name, value, &mut self.removed);
        *value = self.added(value);
        true
    }

    /// A manifest as it was written, if that is included. JSON, YAML and tables are written anew as JSON.
    pub(crate) fn document(&mut self, text: &str) -> Option<String> {
        if !self.admits(DOCUMENT, "") {
            return None;
        }
        Some(self.added(&manifest::tree_of(text).map_or_else(|| text.to_owned(), |tree| format!("{tree:#}"))))
    }

    fn admits(&mut self, field: &str, text: &str) -> bool {
        let is_included = self.include.contains(ALL) || self.include.contains(field);
        let sample = human::clip(text, SAMPLE_CHARACTERS).into_owned();
        self.free_text.entry(field.to_owned()).or_insert(FreeText { field: field.to_owned(), sample, is_included });
        is_included
    }

    /// Free text that the sender has included, less all that looks like a secret.
    fn added(&mut self, text: &str) -> String {
        let mut text = text.to_owned();
        secrets::remove_all(&mut text, &mut self.removed);
        self.place(&mut text);
        text
    }
}

/// `table` as it may leave a page. Its text is taken for messages, and its names for those of tensors and files.
pub fn table(mut table: Table, choices: &Choices) -> Table {
    let mut redactor = Redactor::new(choices);
    for cell in table.rows.iter_mut().flatten() {
        match cell {
            Cell::Name(name) => {
                redactor.spare_tensor(name);
                redactor.place(name);
            }
            Cell::Text(text) | Cell::Verdict(_, text) => redactor.message(text),
            _ => {}
        }
    }
    table
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redactor(include: &str) -> Redactor {
        Redactor::new(&Choices { include: vec![include.to_owned()], strip_paths: true })
    }

    fn message(redactor: &mut Redactor, text: &str) -> String {
        let mut text = text.to_owned();
        redactor.message(&mut text);
        text
    }

    #[test]
    fn a_message_keeps_its_tensors_and_loses_its_quotations_and_folders() {
        let mut redactor = redactor("nothing");
        redactor.spare_tensor("/params/layer_0/kernel");
        for (text, cleaned) in [
            ("/params/layer_12/kernel is not in /params/me/a.bin", "/params/layer_12/kernel is not in folder-1/a.bin"),
            (r#"it starts "a \"secret\"". Download it"#, r#"it starts "…". Download it"#),
            (r#"its size, {"note":"cut off…, is wrong"#, r#"its size, {"…":"…""#),
            (r#"the prefix "params." became "" in a"b.weight"#, r#"the prefix "params." became "" in a"b.weight"#),
            ("https://me:p@ss@h.test/a?sig=1: not found", "https://h.test/a: not found"),
        ] {
            assert_eq!(message(&mut redactor, text), cleaned);
        }
    }

    #[test]
    fn included_text_loses_only_its_secrets() {
        let mut redactor = redactor(ALL);
        assert_eq!(message(&mut redactor, r#"it starts "run HF_TOKEN=x""#), r#"it starts "run HF_TOKEN=REDACTED""#);
        for (name, value, cleaned) in [
            ("argv", "[train.py, --hub-token, x, --fast]", "[train.py, --hub-token, REDACTED, --fast]"),
            ("env", r#"[{"name":"DB_PASSWORD","value":"y"}]"#, r#"[{"name":"DB_PASSWORD","value":"REDACTED"}]"#),
            ("wandb_key", "k", "REDACTED"),
            ("eos_token", "</s>", "</s>"),
        ] {
            let mut value = value.to_owned();
            assert!(redactor.field(name, &mut value));
            assert_eq!(value, cleaned);
        }
    }

    #[test]
    fn secrets_and_paths_are_found_in_any_setting_of_an_included_document() {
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
            r#"{"yaml": "model: vit\nhub_token: S3CRET\n", "ini": "aws_secret_access_key = S3CRET", "HF_TOKEN_WRITE": "S3CRET"}"#,
            r#"{"command": "export.py --db-password \"my S3CRET phrase\" >/home/S3CRET/log.txt"}"#,
        ] {
            let cleaned = redactor(DOCUMENT).document(text).unwrap();
            assert!(!cleaned.contains("S3CRET"), "{cleaned}");
        }
    }

    #[test]
    fn paths_keep_their_last_part_and_stay_apart() {
        let stripped = |text: &str| message(&mut redactor(ALL), text);
        assert_eq!(
            stripped(r"/home/a b/x.pt, /scratch/x.pt, C:\w\y.pt, /scratch/z, sub/x, https://h.test/p/q"),
            "folder-1/x.pt, folder-2/x.pt, folder-3/y.pt, folder-2/z, sub/x, https://h.test/p/q"
        );
        assert_eq!(stripped("shardlens diff /a/base /b/out"), "shardlens diff folder-1/base folder-2/out");
        assert_eq!(
            stripped("in=/data/one,/data/two/f;/home/a/g cd /home/a"),
            "in=folder-1/one,folder-2/f;folder-3/g cd folder-3"
        );
    }
}
