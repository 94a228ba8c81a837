//! The ids that a tokenizer gives out, as far as the starts of its files tell.
//!
//! A `tokenizer.json` takes tens of megabytes, but it lists the added tokens first, and those have
//! the highest ids.

use serde_json::Value;

use crate::source::{Location, Reader, Source};

/// This holds the added tokens of all but the few tokenizers that reserve many thousands.
const START_BYTES: u64 = 256_000;

const FILES: [&str; 3] = ["tokenizer.json", "tokenizer_config.json", "added_tokens.json"];

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Token {
    pub id: u64,
    pub text: String,
    pub file: &'static str,
}

/// The tokens in those files of `folder` that `exist`. A file that cannot be read gives none.
pub(super) async fn read(source: &dyn Source, folder: &Location, exist: impl Fn(&Location) -> bool) -> Vec<Token> {
    let read_start = async |file: &'static str| {
        let (at, mut start) = (folder.join(file), Vec::new());
        if exist(&at) {
            Reader::new(source, &at).fill(&mut start, START_BYTES).await.ok()?;
        }
        Some(tokens(file, &String::from_utf8_lossy(&start)))
    };
    futures::future::join_all(FILES.map(read_start)).await.into_iter().flatten().flatten().collect()
}

fn tokens(file: &'static str, start: &str) -> Vec<Token> {
    let token = |id: Option<u64>, text: Option<&str>| Some(Token { id: id?, text: text?.to_owned(), file });
    let by_text = |ids: Value| -> Vec<Token> {
        ids.as_object().into_iter().flatten().filter_map(|(text, id)| token(id.as_u64(), Some(text))).collect()
    };
    match file {
        "tokenizer.json" => {
            let added = value_of("added_tokens", start);
            let added = added.as_array().into_iter().flatten();
            let added = added.filter_map(|added| token(added["id"].as_u64(), added["content"].as_str()));
            added.chain(by_text(value_of("vocab", start))).collect()
        }
        "tokenizer_config.json" => {
            let added = value_of("added_tokens_decoder", start);
            let added = added.as_object().into_iter().flatten();
            added.filter_map(|(id, added)| token(id.parse().ok(), added["content"].as_str())).collect()
        }
        _ => by_text(first_value(start.trim_start_matches('\u{feff}'))),
    }
}

/// The value of the first `key` in the `start` of a JSON document, or null if it is absent or cut off.
fn value_of(key: &str, start: &str) -> Value {
    start.split_once(&format!("\"{key}\":")).map(|(_, rest)| first_value(rest)).unwrap_or_default()
}

fn first_value(text: &str) -> Value {
    serde_json::Deserializer::from_str(text).into_iter().next().and_then(Result::ok).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn added_tokens_are_read_though_the_vocabulary_is_cut_off() {
        let start = r#"{"added_tokens": [{"id": 7, "content": "<pad>"}], "model": {"vocab": {"a": 0, "b": 1}}}"#;
        let ids = |start: &str| tokens("tokenizer.json", start).iter().map(|token| token.id).collect::<Vec<_>>();
        assert_eq!(ids(start), [7, 0, 1]);
        assert_eq!(ids(&start[..start.len() - 6]), [7]);
    }
}
