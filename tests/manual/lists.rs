//! Generates the manual's lists from the source code. `SHARDLENS_UPDATE_MANUAL=1 scripts/test manual::lists` writes them.

use shardlens_shared::verdict::Code;

use super::{files_in, in_checkout, read};

const MARKER: &str = "<!-- Generated from the code by tests/manual/lists.rs. Do not edit below. -->\n";

fn keep_in_step(page: &str, generated: &str) {
    let (path, text) = (in_checkout(page), read(in_checkout(page)));
    let (introduction, _) = text.split_once(MARKER).expect("the page has the marker");
    let wanted = [introduction, MARKER, generated].concat();
    if std::env::var_os("SHARDLENS_UPDATE_MANUAL").is_some() {
        return std::fs::write(path, wanted).unwrap();
    }
    assert!(text == wanted, "{page} is out of date; run this test again with SHARDLENS_UPDATE_MANUAL=1");
}

/// The trimmed lines of a source `file`, after the one that has `start` and before the end of that item.
fn lines_of_item(file: &str, start: &str) -> Vec<String> {
    let text = read(in_checkout(file));
    let lines = text.lines().skip_while(|line| !line.contains(start)).skip(1);
    let lines = Vec::from_iter(lines.take_while(|line| !line.starts_with(['}', ']'])).map(|it| it.trim().to_owned()));
    assert!(!lines.is_empty(), "{file} has no {start}");
    lines
}

fn quoted(line: &str) -> Option<&str> {
    line.split('"').nth(1)
}

/// What JSON calls the `variant` of [`Code`].
fn code(variant: &str) -> Code {
    let words = variant.chars().map(|c| if c.is_uppercase() { format!("-{c}").to_lowercase() } else { c.to_string() });
    serde_json::from_value(words.collect::<String>()[1..].into()).unwrap()
}

#[test]
fn findings() {
    let (mut tables, mut comment) = (String::new(), Vec::new());
    for line in &lines_of_item("shared/base/src/verdict/code.rs", "pub enum Code") {
        if let Some(words) = line.strip_prefix("/// ") {
            comment.push(words);
        } else if let Some(title) = line.strip_prefix("// ") {
            tables += &format!("\n## {title}\n\n| code | cause | fix |\n| --- | --- | --- |\n");
        } else if let Some(variant) = line.strip_suffix(',') {
            assert!(!comment.is_empty(), "{variant} needs a comment with its cause, and perhaps `Fix: …`");
            let comment = std::mem::take(&mut comment).join(" ");
            let (cause, fix) = comment.split_once(" Fix: ").unwrap_or((&comment, ""));
            tables += &format!("| `{}` | {cause} | {} |\n", code(variant), fix.trim_end_matches('.'));
        }
    }
    keep_in_step("docs/findings.md", &tables);
}

/// For each file below `folder` that defines the `constant`, an item with the first paragraph of its comment.
fn summaries(folder: &str, constant: &str) -> String {
    let mut items = String::new();
    for file in files_in(&in_checkout(folder), "rs") {
        let text = read(&file);
        if text.contains(&format!("const {constant}:")) {
            let summary = Vec::from_iter(text.lines().map_while(|line| line.strip_prefix("//! "))).join(" ");
            items += &format!("- {summary} ([code](../{}))\n", file.strip_prefix(in_checkout("")).unwrap().display());
        }
    }
    assert!(!items.is_empty(), "{folder} defines no {constant}");
    items
}

fn manifest_families() -> String {
    let lines = lines_of_item("shared/manifest/src/manifest/model.rs", "impl fmt::Display for Family");
    // That one stands for a document which is no manifest.
    let names = lines.iter().filter(|line| !line.contains("Self::Document")).filter_map(|line| quoted(line));
    names.map(|name| format!("- {name}\n")).collect()
}

fn architectures() -> String {
    let lines = lines_of_item("shared/check/src/llama_cpp/architectures.rs", "pub const ARCHITECTURES");
    let name = |line: &String| Some(format!("`{}`{}", quoted(line)?, if line.contains("Unproved") { "†" } else { "" }));
    let names = Vec::from_iter(lines.iter().filter(|line| line.starts_with("(\"")).filter_map(name));
    let rows = Vec::from_iter(names.chunks(8).map(|row| row.join(", ")));
    format!(
        "A [conversion by llama.cpp](gguf.md) is understood for these {} values of `general.architecture`. In those with a †,\n\
         the converter may change some weights by a rule that is not followed, and those are not checked.\n\n{}\n",
        names.len(),
        rows.join(",\n")
    )
}

#[test]
fn formats_and_architectures() {
    let sections = [
        ("Files of weights", summaries("shared/weights/src/container", "CONTAINER")),
        ("Quantized formats and their producers", summaries("shared/weights/src/quant/formats", "FORMAT")),
        ("Kinds of manifest", manifest_families()),
        ("GGUF architectures", architectures()),
    ];
    keep_in_step("docs/supported.md", &sections.map(|(title, list)| format!("\n## {title}\n\n{list}")).concat());
}
