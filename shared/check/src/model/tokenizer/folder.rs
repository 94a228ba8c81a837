//! The tokenizer that lies beside a model, as Transformers 4 or 5 saves it.

use foldhash::HashMap;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::json::{self, AddedToken, Affix, TokenizerJson};
use super::{
    Algorithm, Choice, Origin, Special, Token, TokenKind, Tokenizer, TokenizerReading, Vocabulary, sentencepiece,
};
use crate::checkpoint::ExpectedFiles;
use crate::model::config::token_text;
use crate::source::{Fault, Location, Source, read_all, split_name};
use crate::{lfs, limits, text};

const JSON: &str = "tokenizer.json";
const CONFIG: &str = "tokenizer_config.json";
const SPECIAL_TOKENS: &str = "special_tokens_map.json";
const ADDED_TOKENS: &str = "added_tokens.json";
const FAIRSEQ_MODEL: &str = "sentencepiece.bpe.model";
const SENTENCEPIECE_MODELS: [&str; 3] = ["tokenizer.model", "spiece.model", FAIRSEQ_MODEL];

/// These count only without [`JSON`].
const LISTS: [&str; 3] = ["vocab.json", "merges.txt", "vocab.txt"];

/// Formats that are not read. `tokenizer.model` is among them if it is tiktoken's list.
#[rustfmt::skip]
const FOREIGN: [&str; 9] = [
    "tokenizer.model", "tekken.json", "tiktoken.model", "qwen.tiktoken", "hy.tiktoken", "tokenizer.jsonl",
    "tokenizer.model.v3", "tokenizer.model.v7", "rwkv_vocab_v20230424.txt",
];

/// The file that cannot be read, and why.
type Damage = (&'static str, String);

/// `weights` is the name of the file `at` within the source.
pub async fn read(source: &dyn Source, expected: &ExpectedFiles, weights: &str, at: &Location) -> TokenizerReading {
    if !expected.can_seek(at) {
        return TokenizerReading::NotSought;
    }
    let mut folder =
        Folder { source, expected, at: at.parent(), name: split_name(weights).0, files: HashMap::default() };
    folder.read().await.unwrap_or_else(|(file, why)| TokenizerReading::Damaged { file: folder.name_of(file), why })
}

struct Folder<'a> {
    source: &'a dyn Source,
    expected: &'a ExpectedFiles,
    at: Location,
    name: &'a str,
    /// Those that were fetched, and are there.
    files: HashMap<&'static str, Vec<u8>>,
}

impl Folder<'_> {
    async fn read(&mut self) -> Result<TokenizerReading, Damage> {
        self.fetch(&[&[JSON, CONFIG, SPECIAL_TOKENS, ADDED_TOKENS][..], &SENTENCEPIECE_MODELS].concat()).await?;
        if !self.files.contains_key(JSON) {
            self.fetch(&LISTS).await?;
        }
        if let Some(tokenizer) = self.parse()? {
            return Ok(TokenizerReading::Read(tokenizer.into()));
        }
        self.fetch(&FOREIGN).await?;
        let foreign = FOREIGN.into_iter().find_map(|file| Some((file, self.files.get(file)?)));
        Ok(foreign.map_or(TokenizerReading::Absent, |(file, bytes)| TokenizerReading::Foreign {
            file: self.name_of(file),
            sha256: Sha256::digest(bytes).into(),
        }))
    }

    async fn fetch(&mut self, names: &[&'static str]) -> Result<(), Damage> {
        let fetch_one = async |&name: &&'static str| {
            let at = self.at.join(name);
            if !self.expected.may_have(&at) {
                return Ok(None);
            }
            match read_all(self.source, &at, limits::MANIFEST_BYTES).await {
                Ok(bytes) if str::from_utf8(&bytes[..bytes.len().min(1024)]).is_ok_and(lfs::is_pointer) => {
                    Err((name, "it is a Git LFS pointer; run `git lfs pull`".to_owned()))
                }
                Ok(bytes) => Ok(Some((name, bytes))),
                Err(error) if matches!(error.fault, Fault::Missing | Fault::Outside) => Ok(None),
                Err(error) => Err((name, error.message)),
            }
        };
        let fetched = futures::future::try_join_all(names.iter().map(fetch_one)).await?;
        self.files.extend(fetched.into_iter().flatten());
        Ok(())
    }

    fn name_of(&self, file: &str) -> String {
        format!("{}{file}", self.name)
    }

    /// Takes the file out of memory.
    fn text(&mut self, file: &'static str) -> Result<Option<String>, Damage> {
        let decode = |bytes: Vec<u8>| text::decode(&bytes).map_err(|error| (file, error.to_string()));
        self.files.remove(file).map(decode).transpose()
    }

    /// Null if the file is absent.
    fn small_json(&mut self, file: &'static str) -> Result<Value, Damage> {
        let parse = |text: String| text::parse_json(&text).map_err(|error| (file, error.to_string()));
        self.text(file)?.map_or(Ok(Value::Null), parse)
    }

    /// `None` if no file has a vocabulary in a known format.
    fn parse(&mut self) -> Result<Option<Tokenizer>, Damage> {
        let json = self.text(JSON)?.map(|text| TokenizerJson::parse(&text).map_err(|why| (JSON, why))).transpose()?;
        let affixes = json.as_ref().map(TokenizerJson::affixes);
        let lowercases = json.as_ref().and_then(TokenizerJson::lowercases);
        let in_json = json.as_ref().map(|json| json.added_tokens.clone()).unwrap_or_default();
        let listed = match json {
            Some(json) => Some(json.into_vocabulary(&self.name_of(JSON))),
            None => self.lists()?,
        };
        let (pieces, adds_space) = self.pieces()?.unzip();
        let mut vocabularies = Vec::from_iter(listed.into_iter().chain(pieces));
        if vocabularies.is_empty() {
            return Ok(None);
        }

        let settings = Settings { config: self.small_json(CONFIG)?, special_tokens: self.small_json(SPECIAL_TOKENS)? };
        let (in_list, in_config) = (listed_additions(&self.small_json(ADDED_TOKENS)?), settings.additions());
        let named = settings.named_tokens();
        for vocabulary in &mut vocabularies {
            if vocabulary.origin == Origin::SentencePiece {
                // tokenizer.json repeats the model's own special pieces among its added tokens.
                let is_new = |added: &&AddedToken| {
                    vocabulary.tokens.get(added.id as usize).is_none_or(|piece| *piece.text != added.content)
                };
                let new: Vec<AddedToken> = in_json.iter().filter(is_new).cloned().collect();
                add_tokens(vocabulary, [(JSON, &new), (ADDED_TOKENS, &in_list), (CONFIG, &in_config)])?;
            } else {
                add_tokens(vocabulary, [(ADDED_TOKENS, &in_list), (JSON, &in_json), (CONFIG, &in_config)])?;
                // Transformers makes each token that a config names a special one.
                for token in vocabulary.tokens.iter_mut().filter(|token| named.contains(&*token.text)) {
                    (token.kind, token.is_added) = (TokenKind::Control, true);
                }
            }
        }
        // A class may turn the space of a SentencePiece model off, but never on.
        let adds_space =
            settings.config["add_prefix_space"].as_bool().or(adds_space.filter(|adds| !adds)).map(Choice::stated);
        let is_word_piece = vocabularies[0].algorithm == Algorithm::WordPiece;
        let lowercases = lowercases.or(settings.config["do_lower_case"].as_bool()).filter(|_| is_word_piece);
        let lowercases = lowercases.map(Choice::stated);
        let mut tokenizer = Tokenizer { vocabularies, named, adds_space, lowercases, ..Tokenizer::default() };
        settings.choose_special_tokens(&mut tokenizer, affixes);
        Ok(Some(tokenizer))
    }

    fn lists(&mut self) -> Result<Option<Vocabulary>, Damage> {
        let [ids, merges, words] = LISTS;
        if let (Some(of_ids), Some(of_merges)) = (self.text(ids)?, self.text(merges)?) {
            return json::parse_bpe_lists(&self.name_of(ids), &of_ids, &of_merges).map(Some).map_err(|why| (ids, why));
        }
        Ok(self.text(words)?.map(|text| json::parse_word_list(&self.name_of(words), &text)))
    }

    /// With whether the model puts a space before each text.
    fn pieces(&self) -> Result<Option<(Vocabulary, bool)>, Damage> {
        let mut models = SENTENCEPIECE_MODELS.into_iter().filter_map(|file| Some((file, self.files.get(file)?)));
        let Some((file, bytes)) = models.find(|(_, bytes)| !is_list_of_tiktoken(bytes)) else { return Ok(None) };
        let (mut pieces, adds_space) = sentencepiece::parse(&self.name_of(file), bytes).map_err(|why| (file, why))?;
        if file == FAIRSEQ_MODEL {
            sentencepiece::shift_as_fairseq(&mut pieces);
        }
        Ok(Some((pieces, adds_space)))
    }
}

/// Each of its lines is a token in Base64 and its rank.
fn is_list_of_tiktoken(bytes: &[u8]) -> bool {
    let first_line = bytes.split(|&byte| byte == b'\n').next().unwrap_or_default();
    first_line.trim_ascii_end().ends_with(b" 0")
}

fn listed_additions(ids_by_text: &Value) -> Vec<AddedToken> {
    let entries = ids_by_text.as_object().into_iter().flatten();
    entries
        .filter_map(|(text, id)| Some(AddedToken { id: id.as_u64()?, content: text.clone(), special: false }))
        .collect()
}

/// What a later file says of an id overrules an earlier one.
fn add_tokens(vocabulary: &mut Vocabulary, by_file: [(&'static str, &[AddedToken]); 3]) -> Result<(), Damage> {
    for (file, additions) in by_file {
        for added in additions {
            let kind = if added.special { TokenKind::Control } else { TokenKind::UserDefined };
            let place = json::place_for(&mut vocabulary.tokens, added.id).map_err(|why| (file, why))?;
            *place = Token { is_added: true, ..Token::new(added.content.as_str(), kind, None) };
        }
    }
    Ok(())
}

/// The contents of [`CONFIG`] and [`SPECIAL_TOKENS`].
struct Settings {
    config: Value,
    special_tokens: Value,
}

impl Settings {
    /// Transformers 5 no longer writes these.
    fn additions(&self) -> Vec<AddedToken> {
        let addition = |(id, token): (&String, &Value)| {
            let content = token_text(token)?.to_owned();
            Some(AddedToken { id: id.parse().ok()?, content, special: token["special"] == true })
        };
        self.config["added_tokens_decoder"].as_object().into_iter().flatten().filter_map(addition).collect()
    }

    fn token(&self, short_name: &str) -> Option<&str> {
        let key = format!("{short_name}_token");
        token_text(self.config.get(&key).unwrap_or(&self.special_tokens[&key]))
    }

    fn named_tokens(&self) -> foldhash::HashSet<String> {
        let mut named = Vec::new();
        for (key, value) in [&self.config, &self.special_tokens].into_iter().filter_map(Value::as_object).flatten() {
            match value {
                _ if key.ends_with("_token") => named.push(value),
                Value::Array(tokens) if key.ends_with("_special_tokens") => named.extend(tokens),
                Value::Object(tokens) if key.ends_with("_special_tokens") => named.extend(tokens.values()),
                _ => {}
            }
        }
        named.into_iter().filter_map(token_text).map(str::to_owned).collect()
    }

    /// `affixes` are those of tokenizer.json, which go before what the config says.
    fn choose_special_tokens(&self, tokenizer: &mut Tokenizer, affixes: Option<[Affix; 2]>) {
        let has_json = affixes.is_some();
        let [before, after] = affixes.unwrap_or_default();
        let adds = |affix: &Affix, key: &str| match (affix, self.config[key].as_bool()) {
            (Affix::Token(_), _) => Some(Choice::stated(true)),
            (Affix::Nothing, _) => Some(Choice::stated(false)),
            (Affix::Unstated, Some(is_added)) => Some(Choice::stated(is_added)),
            (Affix::Unstated, None) => has_json.then_some(Choice::by_default(false)),
        };
        tokenizer.adds_start = adds(&before, "add_bos_token");
        tokenizer.adds_end = adds(&after, "add_eos_token");

        for special in Special::ALL {
            let own = self.token(special.short_name());
            let text = match (special, &before, &after) {
                (Special::Start, Affix::Token(first), _) => own.or(self.token("cls")).or(Some(first)),
                (Special::Start, ..) => own.or(self.token("cls")),
                (Special::End, _, Affix::Token(last)) => Some(last.as_str()),
                (Special::End, ..) => own.or(self.token("sep")),
                _ => own,
            };
            if special == Special::Start && matches!(&before, Affix::Token(first) if Some(first.as_str()) != text) {
                // What it adds is not the start token, and no setting of another format says as much.
                tokenizer.adds_start = None;
            }
            if let Some(id) = text.and_then(|text| tokenizer.vocabulary().id_of(text)) {
                tokenizer.ids.insert(special, Choice::stated(id));
            }
        }
    }
}
