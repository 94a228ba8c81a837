//! What a model's tokenizer files say, as far as their starts tell.
//!
//! A `tokenizer.json` takes tens of megabytes, but it lists the added tokens first, and those have
//! the highest ids.

use serde_json::Value;

use super::ModelConfig;

/// This holds the added tokens of all but the few tokenizers that reserve many thousands.
pub(super) const START_BYTES: u64 = 256_000;

pub(super) const CONFIG: &str = "tokenizer_config.json";

/// The files of which only the start is read.
pub(super) const TEXT_FILES: [&str; 3] = ["tokenizer.json", "added_tokens.json", "chat_template.jinja"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tokenizer {
    /// The number of all tokens, which only GGUF states.
    pub size: Option<u64>,
    /// The tokens whose ids were cheap to learn.
    pub added: Vec<Token>,
    /// The ids of the start, end and padding token. A model may allow several for each.
    pub special_ids: [Vec<u64>; 3],
    /// For each of those: no tokenizer that was not read could overrule it.
    pub are_ids_certain: [bool; 3],
    /// The chat template: empty if there is none, and `None` if that is not known.
    pub template: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Token {
    pub id: u64,
    pub text: String,
    pub file: &'static str,
}

impl Tokenizer {
    /// `config` is the content of [`CONFIG`], and `starts` are those of the [`TEXT_FILES`].
    pub(super) fn from_files(
        model: &ModelConfig,
        config: Option<&Value>,
        starts: &[Option<String>],
        were_files_sought: bool,
    ) -> Self {
        let config = config.unwrap_or(&Value::Null);
        let start_of = |position: usize| starts[position].as_deref().unwrap_or_default().trim_start_matches('\u{feff}');
        let mut tokenizer = Self { added: tokens_of_config(config), ..Self::default() };
        tokenizer.added.extend(tokens_of_tokenizer(start_of(0)));
        tokenizer.added.extend(tokens_by_text(&first_value(start_of(1)), TEXT_FILES[1]));

        for (position, name) in ["bos", "eos", "pad"].into_iter().enumerate() {
            // The tokenizer's own choice goes before the model's, and converters follow it.
            let chosen = &config[format!("{name}_token")];
            let chosen = chosen.as_str().or(chosen["content"].as_str());
            let own_id = tokenizer.added.iter().find(|token| Some(token.text.as_str()) == chosen).map(|token| token.id);
            tokenizer.are_ids_certain[position] = were_files_sought && (chosen.is_none() || own_id.is_some());
            let others = ids_in_config(model, name).into_iter().filter(|&id| Some(id) != own_id);
            tokenizer.special_ids[position] = own_id.into_iter().chain(others).collect();
        }
        // A list of named templates is not compared.
        let inline = &config["chat_template"];
        let template = starts[2].as_deref().or(inline.as_str());
        if template.is_some() || config.is_object() && !inline.is_array() {
            tokenizer.template = Some(template.unwrap_or_default().trim().to_owned());
        }
        tokenizer
    }
}

/// A model's config gives a special token one id, or a list of them.
fn ids_in_config(model: &ModelConfig, token: &str) -> Vec<u64> {
    let stated = [model.main(), model.whole()].map(|part| &part.settings[format!("{token}_token_id")]);
    let Some(ids) = stated.into_iter().find(|ids| !ids.is_null()) else { return Vec::new() };
    let ids = ids.as_array().map_or(std::slice::from_ref(ids), Vec::as_slice);
    ids.iter().filter_map(Value::as_u64).collect()
}

fn token(id: Option<u64>, text: Option<&str>, file: &'static str) -> Option<Token> {
    Some(Token { id: id?, text: text?.to_owned(), file })
}

fn tokens_of_config(config: &Value) -> Vec<Token> {
    let added = config["added_tokens_decoder"].as_object().into_iter().flatten();
    added.filter_map(|(id, added)| token(id.parse().ok(), added["content"].as_str(), CONFIG)).collect()
}

fn tokens_of_tokenizer(start: &str) -> Vec<Token> {
    let file = TEXT_FILES[0];
    let added = value_of("added_tokens", start);
    let added = added.as_array().into_iter().flatten();
    let added = added.filter_map(|added| token(added["id"].as_u64(), added["content"].as_str(), file));
    added.chain(tokens_by_text(&value_of("vocab", start), file)).collect()
}

fn tokens_by_text(ids: &Value, file: &'static str) -> Vec<Token> {
    ids.as_object().into_iter().flatten().filter_map(|(text, id)| token(id.as_u64(), Some(text), file)).collect()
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
        let ids = |start: &str| tokens_of_tokenizer(start).iter().map(|token| token.id).collect::<Vec<_>>();
        assert_eq!(ids(start), [7, 0, 1]);
        assert_eq!(ids(&start[..start.len() - 6]), [7]);
    }
}
