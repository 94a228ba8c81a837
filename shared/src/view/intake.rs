//! What someone means by the text that they paste, or the files that they drop.

use std::collections::HashSet;

use super::ViewState;
use crate::checkpoint::unsharded;
use crate::format::Format;
use crate::manifest::sums;

#[derive(Debug, PartialEq)]
pub enum PastedText {
    Nothing,
    Manifest,
    /// A path, an address, a Hub repository or a link of ours.
    Place(Box<ViewState>),
}

impl PastedText {
    pub fn of(text: &str) -> Self {
        let line = text.trim();
        let is_digest = |text: &str| text.len() >= 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        let is_checksum = sums::Line::parse(line.as_bytes()).is_some_and(|sum| is_digest(sum.value));
        // Mail wraps a long link over many lines.
        let first_line = line.lines().next().unwrap_or_default();
        let is_link = first_line.starts_with("http") && first_line.contains("#r=");
        if line.is_empty() {
            return Self::Nothing;
        } else if line.contains('\n') && !is_link || line.starts_with(['{', '[', '|']) || is_checksum {
            return Self::Manifest;
        }
        let view = match line.split_once('#').map(|(_, fragment)| ViewState::parse(fragment)) {
            Some(ours) if [&ours.packed, &ours.saved, &ours.source].iter().any(|field| !field.is_empty()) => ours,
            _ if is_repository(line) => ViewState::of_source(format!("hf://{line}")),
            _ => ViewState::of_source(line.trim_matches(['"', '\''])),
        };
        Self::Place(view.into())
    }
}

fn is_repository(text: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(char::is_alphanumeric)
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    };
    let is_file = Format::of_name(text).is_some() || [".json", ".txt"].iter().any(|ending| text.ends_with(ending));
    !is_file && text.split_once('/').is_some_and(|(owner, name)| is_part(owner) && is_part(name))
}

/// Whatever is opened is then resolved as the command's argument is.
#[derive(Debug, PartialEq)]
pub enum Dropped<'a> {
    /// Files to check against the manifest that is open.
    ForOpenManifest,
    File(&'a str),
    /// One folder, or loose files that count as one.
    Folder(&'a str),
    /// A folder, and a GGUF file beside it that was made from it.
    Conversion {
        source: &'a str,
        converted: &'a str,
    },
}

impl<'a> Dropped<'a> {
    /// `paths` are in order, and all start with the name of their drop. `listed` has the names in the open manifest.
    pub fn of(paths: &[&'a str], listed: &[&str]) -> Self {
        let last_part = |name: &str| name.rsplit(['/', '\\']).next().unwrap_or(name).to_owned();
        let own: HashSet<String> = paths.iter().map(|path| last_part(path)).collect();
        // A copy's own list would vouch for whatever the copy holds.
        if listed.iter().any(|name| own.contains(&last_part(name))) {
            return Self::ForOpenManifest;
        }
        let (files, in_folders): (Vec<&str>, Vec<&str>) = paths.iter().partition(|path| leading(path, 2) == **path);
        let mut folders: Vec<&str> = in_folders.iter().map(|path| leading(path, 2)).collect();
        folders.dedup();
        let is_one_gguf = |first: &str| {
            Format::of_name(first) == Some(Format::Gguf) && files.iter().all(|file| unsharded(file) == unsharded(first))
        };
        match (&folders[..], &files[..]) {
            ([], [only]) => Self::File(only),
            ([only], []) => Self::Folder(only),
            ([source], [converted, ..]) if is_one_gguf(converted) => Self::Conversion { source, converted },
            _ => Self::Folder(paths.first().map_or("", |path| leading(path, 1))),
        }
    }
}

/// The first `count` parts of `path`.
fn leading(path: &str, count: usize) -> &str {
    path.match_indices('/').nth(count - 1).map_or(path, |(end, _)| &path[..end])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pasted_text_is_a_place_or_a_manifest() {
        for (text, source) in [
            (" org/repo\n", "hf://org/repo"),
            ("out/report.json", "out/report.json"),
            ("'/my models/a'", "/my models/a"),
            ("http://127.0.0.1:7420/?token=t#source=/m", "/m"),
        ] {
            assert_eq!(PastedText::of(text), PastedText::Place(ViewState::of_source(source).into()));
        }
        for text in ["{}", "title\n[]", &format!("{}  a.bin", "0".repeat(64))] {
            assert_eq!(PastedText::of(text), PastedText::Manifest);
        }
    }

    #[test]
    fn a_drop_is_what_was_dropped_unless_the_open_manifest_lists_it() {
        assert_eq!(Dropped::of(&["1/m.json"], &[]), Dropped::File("1/m.json"));
        assert_eq!(Dropped::of(&["1/a.bin", "1/m.json"], &["c.bin"]), Dropped::Folder("1"));
        assert_eq!(Dropped::of(&["1/m/a.bin", "1/m/d/m.json"], &[]), Dropped::Folder("1/m"));
        assert_eq!(Dropped::of(&["1/a.bin"], &[r"C:\w\a.bin"]), Dropped::ForOpenManifest);
        let converted = "1/q-00001-of-00002.gguf";
        let paths = ["1/m/a.bin", converted, "1/q-00002-of-00002.gguf"];
        assert_eq!(Dropped::of(&paths, &[]), Dropped::Conversion { source: "1/m", converted });
        assert_eq!(Dropped::of(&["1/m/a.bin", "1/p.gguf", "1/q.gguf"], &[]), Dropped::Folder("1"));
    }
}
