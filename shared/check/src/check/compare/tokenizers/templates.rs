//! Chat templates. A changed one is often meant, so it is a warning, with the lines that differ.

use std::collections::BTreeSet;

use crate::human;
use crate::model::config::{DEFAULT_TEMPLATE, TokenizerSummary};
use crate::verdict::{Code, Finding};

const LINES_SHOWN: usize = 3;

/// Many templates are one long line. Of that, this many characters are shown, and a few before the first difference.
const CHARACTERS_SHOWN: usize = 80;
const CHARACTERS_BEFORE: usize = 20;

pub fn compare([base, other]: [&TokenizerSummary; 2]) -> Vec<Finding> {
    let (Some(before), Some(after)) = (&base.templates, &other.templates) else { return Vec::new() };
    let compare_one = |name: &String| {
        let label = match name.as_str() {
            DEFAULT_TEMPLATE => "the chat template".to_owned(),
            _ => format!("the chat template {:?}", human::clip(name, 60)),
        };
        let how = match [before, after].map(|templates| templates.get(name).map(|text| text.trim())) {
            [Some(before), Some(after)] => differing_lines(before, after)?,
            [Some(_), None] => "is absent on the other side".to_owned(),
            // It is used only when it is asked for.
            _ if name != DEFAULT_TEMPLATE => {
                return Some(Finding::note(Code::SettingChanged, format!("only the other side has {label}")));
            }
            _ => "is absent in the base".to_owned(),
        };
        Some(Finding::warning(Code::SettingChanged, format!("{label} {how}, which changes the model's output")))
    };
    let names: BTreeSet<&String> = before.keys().chain(after.keys()).collect();
    names.into_iter().filter_map(compare_one).collect()
}

/// `None` if only the ends of their lines differ, which Jinja reads alike.
fn differing_lines(before: &str, after: &str) -> Option<String> {
    let [before, after] = [before, after].map(|text| text.lines().collect::<Vec<_>>());
    let first = before.iter().zip(&after).take_while(|(old, new)| old == new).count();
    let [before, after] = [&before[first..], &after[first..]];
    let same_at_end = before.iter().rev().zip(after.iter().rev()).take_while(|(old, new)| old == new).count();
    let [before, after] = [before, after].map(|lines| &lines[..lines.len() - same_at_end]);
    if before.is_empty() && after.is_empty() {
        return None;
    }
    let [old_line, new_line] = [before, after].map(|lines| lines.first().copied().unwrap_or_default());
    let same_characters = old_line.chars().zip(new_line.chars()).take_while(|(old, new)| old == new).count();
    let skipped = same_characters.saturating_sub(CHARACTERS_BEFORE);
    let [old, new] = [excerpt(before, after, skipped), excerpt(after, before, skipped)];
    Some(format!("differs from line {} on: the base has {old}, and the other side {new}", first + 1))
}

/// The first of `lines` that `others` lack. Of the very first, `skipped` characters are left out.
fn excerpt(lines: &[&str], others: &[&str], skipped: usize) -> String {
    let own: Vec<(usize, &&str)> =
        lines.iter().enumerate().filter(|(at, line)| *at == 0 || !others.contains(line)).collect();
    let quote = |&(at, line): &(usize, &&str)| {
        let rest: String = line.chars().skip(if at == 0 { skipped } else { 0 }).collect();
        format!("{:?}", human::clip(rest.trim_start(), CHARACTERS_SHOWN))
    };
    let shown = own.iter().take(LINES_SHOWN).map(quote).collect::<Vec<_>>().join(", ");
    match own.len() {
        0 => "nothing there".to_owned(),
        1..=LINES_SHOWN => shown,
        count => format!("{shown} and {}", human::count(count - LINES_SHOWN, "more line")),
    }
}
