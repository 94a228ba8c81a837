//! Findings give their advice in the command line's terms. A page says it in its own.

/// The labels of the viewer's fields.
pub mod label {
    pub const ROOT: &str = "Folder of the files";
    pub const MAP: &str = "Moved paths";
    pub const HEADERS_ONLY: &str = "Check headers only";
    pub const ONLY_CHANGED: &str = "Pass if only these changed";
    pub const ADAPTER: &str = "LoRA adapter";
}

/// Each option as messages spell it, the longer spellings first, and the field that stands for it.
const OPTIONS: [(&str, &str); 7] = [
    ("--map OLD=NEW", label::MAP),
    ("--map URL=PLACE", label::MAP),
    ("--map", label::MAP),
    ("--root", label::ROOT),
    ("--depth headers", label::HEADERS_ONLY),
    ("--only-changed", label::ONLY_CHANGED),
    ("--adapter", label::ADAPTER),
];

/// Each command that a message may advise, up to its arguments, and what to do on a page.
const COMMANDS: [(&str, &str); 3] = [
    ("run: shardlens diff ", "use the Compare tab"),
    ("run: shardlens check-merge ", "check the merge on the Compare tab"),
    ("`shardlens ", "Resume does only those"),
];

const PHRASES: [(&str, &str); 3] = [
    ("run: shardlens verify ", "open "),
    ("`peek` lists them", "the list of tensors has their names"),
    ("no “Moved paths” matches", "nothing in “Moved paths” matches"),
];

/// `message`, naming fields and tabs where it named options and commands.
pub fn in_page_words(message: &str) -> String {
    let mut message = message.to_owned();
    for (command, instead) in COMMANDS {
        let is_advice = |start: &usize| !command.starts_with('`') || message[*start..].contains(" --resume ");
        if let Some(start) = message.find(command).filter(is_advice) {
            message.replace_range(start.., instead);
        }
    }
    for (option, label) in OPTIONS {
        message = replace_word(&message, option, &format!("“{label}”"));
    }
    PHRASES.iter().fold(message, |message, (phrase, instead)| message.replace(phrase, instead))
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
    fn options_and_commands_become_fields_and_tabs() {
        for (message, on_page) in [
            ("a--root: give it with --root or --map", "a--root: give it with “Folder of the files” or “Moved paths”"),
            ("point to it with --map OLD=NEW", "point to it with “Moved paths”"),
            (
                "to be sure, run: shardlens check-merge a b --adapter c",
                "to be sure, check the merge on the Compare tab",
            ),
            ("2 left undone; `shardlens scan --resume 1` does only those", "2 left undone; Resume does only those"),
            ("run `shardlens serve` with --allow DIR", "run `shardlens serve` with --allow DIR"),
        ] {
            assert_eq!(in_page_words(message), on_page);
        }
    }
}
