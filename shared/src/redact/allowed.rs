//! The fields of manifests and metadata that are understood: numbers, times, digests, revisions and known settings.

use super::secrets::{is_secret_name, words};

/// Settings whose value is a word, or a list of words, by the last segments of their names.
#[rustfmt::skip]
const KNOWN_SETTINGS: &[&str] = &[
    "architecture", "architectures", "model_type", "_class_name", "format", "dtype", "torch_dtype",
    "hidden_act", "hidden_activation", "activation_function", "rope_type", "rope_scaling.type", "layer_types",
    "quant_method", "quant_algo", "kv_cache_quant_algo", "checkpoint_format", "activation_scheme", "bnb_4bit_quant_type",
    "peft_type", "task_type", "target_modules",
    "general.type", "rope.scaling.type", "tokenizer.ggml.model", "tokenizer.ggml.pre",
];

/// Hex digits are a digest only under such a name, since many keys are hex too.
const DIGEST_WORDS: &[&str] =
    &["sha", "sha1", "sha256", "sha512", "md5", "blake3", "digest", "checksum", "hash", "fingerprint"];
const REVISION_WORDS: &[&str] = &["revision", "commit", "version"];
const RELEASE_WORDS: &[&str] = &["v", "dev", "rc", "alpha", "beta", "post", "cu", "cpu", "rocm", "git"];

/// `value` is one value or a list of them, in any of the ways in which formats spell lists.
pub(crate) fn is_understood(name: &str, value: &str) -> bool {
    // The keys of `label2id` are the user's own labels.
    if !is_plain_name(name) || name.split('.').any(|segment| is_secret_name(segment) || segment == "label2id") {
        return false;
    }
    let has_word = |wanted: &[&str]| words(name).iter().any(|word| wanted.contains(&word.as_str()));
    let is_setting = |known: &&str| name.strip_suffix(known).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    let is_allowed = |item: &str| {
        is_number_or_flag(item)
            || is_time(item)
            || is_hex(item) && has_word(DIGEST_WORDS)
            || is_revision(item) && has_word(REVISION_WORDS)
            || is_word(item) && KNOWN_SETTINGS.iter().any(is_setting)
    };
    value.split(',').map(|item| item.trim_matches([' ', '[', ']', '"'])).all(is_allowed)
}

/// Whether `name` looks chosen by a program, as `hidden_size` and `totalBytes` do. A name can be free text too,
/// and those in capitals are mostly variables of the environment.
pub(crate) fn is_plain_name(name: &str) -> bool {
    const LONGEST_WORD: usize = 24;
    let has_capitals_in_a_row = name.as_bytes().windows(2).any(|pair| pair.iter().all(u8::is_ascii_uppercase));
    let has_short_words = name.split(['_', '.', '-']).all(|word| word.len() <= LONGEST_WORD);
    has_only(name, "_.-") && has_short_words && !has_capitals_in_a_row
}

fn has_only(text: &str, marks: &str) -> bool {
    text.chars().all(|letter| letter.is_ascii_alphanumeric() || marks.contains(letter))
}

/// A name that a program chose, such as `silu` or `Qwen2ForCausalLM`, and not a token or a key.
pub(crate) fn is_word(text: &str) -> bool {
    const LONGEST_OF_ANY_LETTERS: usize = 16;
    let looks_random = |part: &str| {
        let (capitals, digits) = (part.matches(char::is_uppercase).count(), part.matches(char::is_numeric).count());
        let is_in_camel_case = capitals > 0 && 3 * capitals <= part.len() && digits <= 3;
        part.len() > LONGEST_OF_ANY_LETTERS && !is_in_camel_case
    };
    text.len() <= 64 && has_only(text, "_.-+") && !text.split(['_', '.', '-', '+']).any(looks_random)
}

fn is_number_or_flag(text: &str) -> bool {
    let is_flag = ["", "{}", "true", "false", "null", "none"].iter().any(|flag| text.eq_ignore_ascii_case(flag));
    is_flag || text.len() <= 24 && text.parse::<f64>().is_ok()
}

/// As in ISO 8601.
fn is_time(text: &str) -> bool {
    let has_year = text.split_once('-').is_some_and(|(year, _)| year.len() == 4);
    has_year && text.len() <= 35 && text.chars().all(|letter| letter.is_ascii_digit() || "-:.+ TZ".contains(letter))
}

fn is_hex(text: &str) -> bool {
    text.trim_start_matches("sha256:").bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// A commit, the main branch, or a release such as `v4.57.0.dev0`.
fn is_revision(text: &str) -> bool {
    let first_number = text.trim_start_matches('v').split('.').next().unwrap_or_default();
    let mut letters = text.split(|letter: char| !letter.is_ascii_alphabetic());
    let has_no_text = letters.all(|run| is_hex(run.trim_start_matches('g')) || RELEASE_WORDS.contains(&run));
    let is_release = is_word(text) && first_number.parse::<u16>().is_ok() && has_no_text;
    is_hex(text) || ["main", "master"].contains(&text) || is_release
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_times_digests_revisions_and_known_settings_are_understood() {
        for (name, value) in [
            ("text_config.rms_norm_eps", "1e-6"),
            ("eos_token_id", "[1, 2]"),
            ("first_1MiB_identical", "false"),
            ("created_utc", "2026-08-14T01:18:10.483652+00:00"),
            ("source_revision", "9e165c30e2704aec5d9d593cce3eebd58bbef1cb"),
            ("transformers_version", "4.57.0.dev0"),
            ("architectures", r#"["LlamaForCausalLM"]"#),
        ] {
            assert!(is_understood(name, value), "{name}");
        }
    }

    #[test]
    fn all_else_is_free_text() {
        for (name, value) in [
            ("note", "hello"),
            ("wandb", "9e165c30e2704aec5d9d593cce3eebd58bbef1cb"),
            ("password_hash", "9e165c30"),
            ("db.password", "123456"),
            ("credentials.pin", "1234"),
            ("a note to self", "1"),
            ("SLURM_JOB_ID", "7"),
            ("model_type", "two words"),
            ("date_format", "word"),
            ("version", "secret"),
            ("argv", "[--seed, 1]"),
        ] {
            assert!(!is_understood(name, value), "{name}");
        }
    }

    #[test]
    fn a_known_setting_carries_no_token_and_a_version_no_text() {
        assert!(is_understood("architectures", "XLMRobertaForSequenceClassification"));
        assert!(is_understood("torch_version", "2.9.0.dev20250101+cu128"));
        for (name, value) in [
            ("format", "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"),
            ("model_type", "k3f9a7c1e5b2d8f4a6c0e9b7"),
            ("version", "1.acme-secret"),
            ("label2id.jane_doe", "0"),
        ] {
            assert!(!is_understood(name, value), "{name}");
        }
    }
}
