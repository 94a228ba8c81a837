//! Finds the text from files in a message. Messages put it in double quotes, as `{:?}` does.

/// Puts what `replacement` gives in place of each quotation. One that was clipped lasts to the end of `message`.
pub(super) fn replace(message: &mut String, mut replacement: impl FnMut(&str) -> String) {
    if !message.contains('"') {
        return;
    }
    let mut replaced = String::new();
    let mut rest = message.as_str();
    while let Some((before, after)) = rest.split_once('"') {
        replaced += before;
        replaced.push('"');
        rest = after;
        // A quote within a word belongs to a name.
        if !before.ends_with(char::is_alphanumeric) {
            let end = closing_quote(after).unwrap_or(after.len());
            replaced += &replacement(&after[..end]);
            replaced.push('"');
            rest = after.get(end + 1..).unwrap_or_default();
        }
    }
    *message = replaced + rest;
}

fn closing_quote(text: &str) -> Option<usize> {
    let mut is_escaped = false;
    for (position, letter) in text.char_indices() {
        if letter == '"' && !is_escaped {
            return Some(position);
        }
        is_escaped = letter == '\\' && !is_escaped;
    }
    None
}
