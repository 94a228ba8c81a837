//! Replaces the folders of absolute paths by numbered stand-ins.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

use super::{Removed, regex};

/// The groups are: what precedes an absolute path, its folders in the Unix or the Windows way,
/// and its last part. On Windows no name holds a colon or ends in a space.
/// JSON may spell a slash as `\/`, and a backslash as `\\`.
const PATH: &str = concat!(
    r#"(^|file://|[\s"'`(=|*,;:<>\[])"#,
    r#"((?:(?:~[\w.-]*)?(?:\\?/(?:[^\s"'`/\\:,→]+ ){0,3}[^\s"'`/\\]+)+\\?/)|~[\w.-]+\\?/"#,
    r#"|(?:[A-Za-z]:(?:\\{1,2}|/)(?:[^"'/\\\n:]*[^\s"'/\\:](?:\\{1,2}|/))*))"#,
    r#"([^\s"'`/\\,;:|=)\]]*)"#
);

/// In a list of paths, a separator and the start of the next path.
const NEXT_IN_LIST: &str = r"[,;:|](?:~?\\?/[^/\\]|[A-Za-z]:[\\/])";

/// What lies directly in a folder of one of these names is called after a user.
const HOMES: [&str; 4] = ["home", "homes", "users", "user"];

/// Numbers each folder, so that files of one name in different folders stay apart.
#[derive(Default)]
pub(super) struct Folders(HashMap<String, usize>);

impl Folders {
    /// Leaves the paths that `is_spared`.
    pub fn strip(&mut self, text: &mut String, is_spared: impl Fn(&str) -> bool, removed: &mut Removed) {
        static PATTERN: LazyLock<Regex> = LazyLock::new(|| regex(PATH));
        if !text.contains(['/', '\\']) {
            return;
        }
        let mut replacement = |found: &Captures| {
            if is_spared(&found[2]) && is_spared(&found[3]) {
                return found[0].to_owned();
            }
            format!("{}{}", &found[1], self.stand_in(&found[2], &found[3], removed))
        };
        *text = split_lists(text).into_iter().map(|piece| PATTERN.replace_all(piece, &mut replacement)).collect();
    }

    fn stand_in(&mut self, folder: &str, last_part: &str, removed: &mut Removed) -> String {
        let parts: Vec<&str> = folder.split(['/', '\\']).filter(|part| !part.is_empty()).collect();
        let start = if folder.starts_with(['/', '\\']) { "/" } else { "" };
        let folder = format!("{start}{}", parts.join("/"));
        let holds_homes = parts.last().is_some_and(|part| HOMES.contains(&part.to_ascii_lowercase().as_str()));
        if holds_homes && !last_part.is_empty() {
            format!("folder-{}", self.number(format!("{folder}/{last_part}"), removed))
        } else {
            format!("folder-{}/{last_part}", self.number(folder, removed))
        }
    }

    fn number(&mut self, folder: String, removed: &mut Removed) -> usize {
        let next = self.0.len() + 1;
        *self.0.entry(folder).or_insert_with_key(|folder| {
            removed.insert(format!("the folder {folder} (now folder-{next})"));
            next
        })
    }
}

/// Cuts `text` before each later path of a list such as `/a/b,/c/d`. A folder's own name may hold
/// these separators, but never just before a slash.
fn split_lists(text: &str) -> Vec<&str> {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| regex(NEXT_IN_LIST));
    let mut pieces = Vec::new();
    let mut start = 0;
    for found in PATTERN.find_iter(text) {
        if !(found.as_str().starts_with(':') && ends_in_drive(&text[..found.start()])) {
            pieces.push(&text[start..found.start()]);
            start = found.start();
        }
    }
    pieces.push(&text[start..]);
    pieces
}

/// Whether `text` ends in a lone letter, as the text before the colon of `C:/data` does.
fn ends_in_drive(text: &str) -> bool {
    let mut backwards = text.chars().rev();
    let is_letter = backwards.next().is_some_and(|last| last.is_ascii_alphabetic());
    is_letter && backwards.next().is_none_or(|before| !before.is_alphanumeric() && !"/._-".contains(before))
}
