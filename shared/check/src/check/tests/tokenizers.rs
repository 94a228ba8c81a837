//! Tokenizers in folders and in GGUF, against each other.

use serde_json::{Value, json};

use super::gguf::{changed, gguf_file};
use super::support::*;
use crate::report::Change;
use crate::request::PairingOptions;
use crate::verdict::Code::{NotChecked, SettingChanged, TokenizerMismatch};
use crate::verdict::Severity::{Error, Note, Warning};
use crate::verdict::Status::{Failed, Incomplete, Passed};

const BPE: [(&str, &str); 8] = [
    ("general.architecture", "qwen2"),
    ("tokenizer.ggml.model", "gpt2"),
    ("tokenizer.ggml.pre", "qwen2"),
    ("tokenizer.ggml.tokens", r#"["a", "b", "ab", "<|end|>", "[PAD4]"]"#),
    ("tokenizer.ggml.token_type", "[1, 1, 1, 3, 5]"),
    ("tokenizer.ggml.merges", r#"["a b"]"#),
    ("tokenizer.ggml.eos_token_id", "3"),
    ("tokenizer.chat_template", "one\ntwo\nthree"),
];

fn tokenizer_json() -> Value {
    json!({
        "added_tokens": [{ "id": 3, "content": "<|end|>", "special": true }],
        "post_processor": { "type": "ByteLevel" },
        "model": { "type": "BPE", "vocab": { "a": 0, "b": 1, "ab": 2 }, "merges": [["a", "b"]] },
    })
}

fn with_folder(files: Files, folder: &str, tokenizer: impl ToString) -> Files {
    files
        .with_model(folder, &[weight("model.norm.weight", &[2], 0)])
        .with(&format!("{folder}/config.json"), "{}")
        .with(&format!("{folder}/tokenizer.json"), tokenizer.to_string())
        .with(&format!("{folder}/tokenizer_config.json"), r#"{"eos_token": "<|end|>"}"#)
        .with(&format!("{folder}/chat_template.jinja"), "one\ntwo\nthree\n")
}

fn with_gguf(files: Files, folder: &str, metadata: &[(&str, &str)]) -> Files {
    files.with(&format!("{folder}/model.gguf"), gguf_file(metadata, &[weight("output_norm.weight", &[2], 0)]))
}

fn converted(changes: &[(&str, &str)]) -> Files {
    with_gguf(with_folder(Files::default(), "a", tokenizer_json()), "b", &changed(&BPE, changes))
}

#[test]
fn each_difference_from_the_source_or_from_another_file_fails_with_its_first_tokens() {
    converted(&[]).check_conversion().verdict.is(Passed).is_quiet();
    for (key, value, words) in [
        ("tokens", r#"["b", "a", "ab", "<|end|>", "[PAD4]"]"#, r#"at 2 ids: id 0 is "a" in the base and "b""#),
        ("token_type", "[1, 1, 1, 1, 5]", "is a control token in the base and a normal token"),
        ("merges", r#"["b a"]"#, r#"from number 1 on, which is "a b""#),
        ("eos_token_id", "2", r#"the end token has the id 3 ("<|end|>") in the base and 2"#),
        ("eos_token_id", "", "11 by default"),
        ("add_bos_token", "true", "only the other side puts the start token"),
        ("pre", "", "names no pre-tokenizer"),
        ("model", "none", "has no tokenizer"),
    ] {
        let key = format!("tokenizer.ggml.{key}");
        converted(&[(&key, value)]).check_conversion().verdict.is(Failed).finds(Error, TokenizerMismatch, words);
        let files = with_gguf(with_gguf(Files::default(), "a", &BPE), "b", &changed(&BPE, &[(&key, value)]));
        files.diff(&[]).verdict.is(Failed).finds(Error, TokenizerMismatch, words);
    }
}

#[test]
fn a_difference_that_is_meant_can_be_ignored() {
    let options = PairingOptions { ignore: vec!["tokenizer".to_owned()], ..PairingOptions::default() };
    let report = converted(&[("tokenizer.ggml.eos_token_id", "2")]).check_conversion_with(options);
    report.verdict.is(Passed).is_quiet().finds(Note, TokenizerMismatch, "ignored as asked");
}

#[test]
fn a_changed_template_warns_with_its_lines() {
    let verdict = converted(&[("tokenizer.chat_template", "one\r\n2\r\nthree")]).check_conversion().verdict;
    verdict.is(Passed).finds(Warning, SettingChanged, r#"from line 2 on: the base has "two", and the other side "2""#);
    converted(&[("tokenizer.chat_template", "one\r\ntwo\r\nthree")]).check_conversion().verdict.is_quiet();
    converted(&[("tokenizer.chat_template", "")]).check_conversion().verdict.finds(Warning, SettingChanged, "absent");
}

#[test]
fn two_folders_are_compared_however_they_spell_their_merges() {
    let against = |change: fn(&mut Value)| {
        let mut other = tokenizer_json();
        change(&mut other);
        with_folder(with_folder(Files::default(), "a", tokenizer_json()), "b", other).diff(&[]).verdict
    };
    against(|other| other["model"]["merges"] = json!(["a b"])).is(Passed).is_quiet();
    against(|other| other["model"]["vocab"] = json!({ "a": 1, "b": 0, "ab": 2 })).is(Failed);
    against(|other| other["model"]["merges"] = json!([])).is(Failed);
}

#[test]
fn a_damaged_tokenizer_leaves_the_result_incomplete_and_the_weights_checked() {
    let whole = tokenizer_json().to_string();
    for (damaged, cause) in
        [(&whole[..whole.len() - 9], "EOF"), (r#"{"model": {"vocab": {"a": 4000000000}}}"#, "past any")]
    {
        let report = with_gguf(with_folder(Files::default(), "a", damaged), "b", &BPE).check_conversion();
        report.verdict.is(Incomplete).finds(Warning, NotChecked, "tokenizer.json").finds(Warning, NotChecked, cause);
        assert_eq!(rows(&report)[0].change, Change::Identical);
    }
}

/// Each piece is its text, its score and its type.
fn sentencepiece_model(pieces: &[(&str, f32, u8)]) -> Vec<u8> {
    let field = |tag: u8, content: &[u8]| [&[tag << 3 | 2, content.len() as u8], content].concat();
    let piece = |(text, score, kind): &(&str, f32, u8)| {
        field(1, &[&field(1, text.as_bytes())[..], &[2 << 3 | 5], &score.to_le_bytes(), &[3 << 3, *kind]].concat())
    };
    [pieces.iter().flat_map(piece).collect(), field(2, &[3 << 3, 2])].concat()
}

#[test]
fn a_sentencepiece_model_gives_the_scores() {
    let model =
        sentencepiece_model(&[("<unk>", 0.0, 2), ("<s>", 0.0, 3), ("</s>", 0.0, 3), ("▁a", -1.5, 1), ("<b>", 0.0, 4)]);
    let check = |model: &[u8], scores| {
        let metadata = [
            ("general.architecture", "llama"),
            ("tokenizer.ggml.model", "llama"),
            ("tokenizer.ggml.tokens", r#"["<unk>", "<s>", "</s>", "▁a", "<b>", "<new>"]"#),
            ("tokenizer.ggml.token_type", "[2, 3, 3, 1, 1, 4]"),
            ("tokenizer.ggml.scores", scores),
        ];
        let files = Files::default().with_model("a", &[weight("model.norm.weight", &[2], 0)]);
        let files = files.with("a/tokenizer.model", model).with("a/added_tokens.json", r#"{"<new>": 5}"#);
        with_gguf(files, "b", &metadata).check_conversion().verdict
    };
    let right = "[0.0, 0.0, 0.0, -1.5, 0.0, -1000.0]";
    check(&model, right).is(Passed).is_quiet();
    check(&model, "[0.0, 0.0, 0.0, -2.5, 0.0, -1000.0]").is(Failed).finds(
        Error,
        TokenizerMismatch,
        "-1.5 in the base and -2.5",
    );
    for length in 0..model.len() {
        check(&model[..length], right).is(Incomplete).finds(Warning, NotChecked, "cut off");
    }
}

#[test]
fn two_files_are_compared_by_all_keys_of_their_tokenizers() {
    let with_end_of_turn = |id| changed(&BPE, &[("tokenizer.ggml.eot_token_id", id)]);
    let compare = |id| {
        let files = with_gguf(with_gguf(Files::default(), "a", &with_end_of_turn("3")), "b", &with_end_of_turn(id));
        files.check_conversion().verdict
    };
    compare("1").is(Failed).finds(Error, TokenizerMismatch, "eot_token_id is 3 in the base and 1");
    compare("").is(Passed).finds(Warning, TokenizerMismatch, "not stated on the other side");
}

#[test]
fn a_folder_that_has_lost_its_end_token_fails() {
    let files = with_folder(with_folder(Files::default(), "a", tokenizer_json()), "b", tokenizer_json());
    let verdict = files.with("b/tokenizer_config.json", "{}").check_conversion().verdict;
    verdict.is(Failed).finds(Error, TokenizerMismatch, "names no end token");
}
