//! Findings advise options of the command line. A page names the fields that stand for those.

/// The labels of the viewer's fields.
pub mod label {
    pub const ROOT: &str = "Folder of the files";
    pub const MAP: &str = "Moved paths";
    pub const HEADERS_ONLY: &str = "Check headers only";
    pub const ONLY_CHANGED: &str = "Pass if only these changed";
    pub const MUST_CHANGE: &str = "Fail unless these changed";
    pub const IGNORE: &str = "Weights to ignore";
    pub const RENAME: &str = "Renames";
    pub const SAMPLE: &str = "Only sample the values";
    pub const CALIBRATED: &str = "It was quantized by a method such as GPTQ";
    pub const STRENGTH: &str = "Strength of the LoRA";
    pub const ADAPTER: &str = "LoRA adapter";
    pub const KEY: &str = "Signer’s public key or root certificate";
}

/// Each option as messages spell it, the longer spellings first, and the field that stands for it.
const OPTIONS: [(&str, &str); 15] = [
    ("--map OLD=NEW", label::MAP),
    ("--map URL=PLACE", label::MAP),
    ("--map", label::MAP),
    ("--root", label::ROOT),
    ("--depth headers", label::HEADERS_ONLY),
    ("--only-changed", label::ONLY_CHANGED),
    ("--must-change", label::MUST_CHANGE),
    ("--ignore", label::IGNORE),
    ("--rename", label::RENAME),
    ("--calibrated", label::CALIBRATED),
    ("--adapter", label::ADAPTER),
    ("--strength", label::STRENGTH),
    ("--public-key or --trusted-roots", label::KEY),
    ("--public-key", label::KEY),
    ("--trusted-roots", label::KEY),
];

/// `message`, naming fields where it named options.
pub fn in_page_words(message: &str) -> String {
    let mut message = message.to_owned();
    for (option, label) in OPTIONS {
        message = replace_word(&message, option, &format!("“{label}”"));
    }
    message
}

/// Leaves `word` alone where it is only part of a name, such as `a--root.bin`.
fn replace_word(text: &str, word: &str, instead: &str) -> String {
    let mut replaced = String::new();
    let mut copied = 0;
    for (start, _) in text.match_indices(word) {
        let (before, after) = (&text[..start], &text[start + word.len()..]);
        let starts_word = before.is_empty() || before.ends_with([' ', '(']);
        if starts_word && (after.is_empty() || after.starts_with([' ', ',', ';', ')'])) {
            replaced += &text[copied..start];
            replaced += instead;
            copied = start + word.len();
        }
    }
    replaced + &text[copied..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_become_fields() {
        for (message, on_page) in [
            ("a--root: give it with --root or --map", "a--root: give it with “Folder of the files” or “Moved paths”"),
            ("point to it with --map OLD=NEW", "point to it with “Moved paths”"),
            ("run `shardlens serve` with --allow DIR", "run `shardlens serve` with --allow DIR"),
        ] {
            assert_eq!(in_page_words(message), on_page);
        }
    }
}
