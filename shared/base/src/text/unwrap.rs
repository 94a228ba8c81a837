//! Removes what chat tools and Markdown put around a document: table pipes and code fences.

use std::borrow::Cow;

use super::TextError;

/// The document inside `text`, on the same lines and columns.
pub fn unwrap(text: &str) -> Result<Cow<'_, str>, TextError> {
    let mut text = Cow::Borrowed(text);
    if text.contains('\r') && !text.contains('\n') {
        text = text.replace('\r', "\n").into();
    }
    // Either wrapper may hold the other.
    for _ in 0..2 {
        if let Some(inner) = without_fence(&text)? {
            text = inner.into();
        }
        if let Some(inner) = without_pipes(&text) {
            text = inner.into();
        }
    }
    Ok(text)
}

/// Keeps only what lies inside the code fence, if there is one.
fn without_fence(text: &str) -> Result<Option<String>, TextError> {
    let is_fence = |line: &str| ["```", "~~~"].iter().any(|mark| line.trim_start().starts_with(mark));
    let fences: Vec<usize> = text.lines().enumerate().filter(|(_, line)| is_fence(line)).map(|(n, _)| n).collect();
    let inside = match fences[..] {
        [] => return Ok(None),
        [last] if text.lines().skip(last + 1).all(|line| line.trim().is_empty()) => 0..last,
        [open] => open + 1..usize::MAX,
        [open, close] => open + 1..close,
        [_, _, second, ..] => {
            let cause = "a second code block starts here; open one document at a time".into();
            return Err(TextError::At { line: second + 1, column: 1, cause });
        }
    };
    let lines = text.lines().enumerate().map(|(number, line)| if inside.contains(&number) { line } else { "" });
    Ok(Some(lines.collect::<Vec<_>>().join("\n")))
}

/// Unwraps a one-column table, if most lines are rows of one.
fn without_pipes(text: &str) -> Option<String> {
    let filled = || text.lines().map(str::trim).filter(|line| !line.is_empty());
    let rows = filled().filter(|line| line.starts_with('|')).count();
    if rows == 0 || rows * 2 < filled().count() {
        return None;
    }
    let cell = |line: &str| {
        let Some(cell) = line.trim().strip_prefix('|') else { return line.to_owned() };
        if cell.chars().all(|c| " -:|".contains(c)) {
            return String::new();
        }
        let cell = cell.strip_suffix('|').unwrap_or(cell).trim_end();
        let indent = line.len() - line.trim_start().len() + 1;
        " ".repeat(indent) + &cell.replace("\\|", "|")
    };
    Some(text.lines().map(cell).collect::<Vec<_>>().join("\n"))
}
