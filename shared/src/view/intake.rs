//! What someone means by the text that they paste, or the files that they drop.

use super::ViewState;
use crate::checkpoint::Document;
use crate::format::Format;
use crate::manifest::{Family, sums};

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
        if line.is_empty() {
            return Self::Nothing;
        } else if line.contains('\n') || line.starts_with(['{', '[', '|']) || is_checksum {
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

#[derive(Debug, PartialEq)]
pub enum Dropped<'a> {
    /// A manifest alone, and its text.
    Manifest(&'a str, &'a str),
    /// Files to check against the manifest that is open.
    ForOpenManifest,
    /// The one among them to open, or with an empty path, all as a folder.
    Open(&'a str),
}

impl<'a> Dropped<'a> {
    /// `documents` are those of `paths` that read as manifests. `listed` has the names in the open one.
    pub fn of(paths: &[&'a str], documents: &'a [(&'a str, Document)], listed: &[&str]) -> Self {
        let last_part = |name: &str| name.rsplit(['/', '\\']).next().unwrap_or(name).to_owned();
        let own: std::collections::HashSet<String> = paths.iter().map(|path| last_part(path)).collect();
        // An index says less about a folder than the folder does.
        let vouching = documents.iter().find(|(_, Document { manifest, .. })| {
            manifest.family != Family::WeightIndex
                && manifest.files.iter().any(|claim| own.contains(&last_part(claim.label())))
        });
        match (paths, documents, vouching) {
            ([_], [(name, document)], _) if document.manifest.family != Family::LfsPointer => {
                Self::Manifest(name, &document.text)
            }
            // A copy's own list would vouch for whatever the copy holds.
            _ if listed.iter().any(|name| own.contains(&last_part(name))) => Self::ForOpenManifest,
            (.., Some((path, _))) => Self::Open(path),
            ([only], ..) => Self::Open(only),
            _ => Self::Open(""),
        }
    }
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
    fn dropped_files_go_to_the_open_manifest_before_their_own() {
        let text = r#"[{"path": "/far/a.bin", "size": 1}]"#;
        let documents = [("m.json", Document::parse(text.to_owned()).unwrap())];
        assert_eq!(Dropped::of(&["m.json"], &documents, &[]), Dropped::Manifest("m.json", text));
        assert_eq!(Dropped::of(&["a.bin", "m.json"], &documents, &["a.bin"]), Dropped::ForOpenManifest);
        assert_eq!(Dropped::of(&["a.bin", "m.json"], &documents, &["c.bin"]), Dropped::Open("m.json"));
        assert_eq!(Dropped::of(&["a.bin"], &[], &[r"C:\w\a.bin"]), Dropped::ForOpenManifest);
        assert_eq!(Dropped::of(&["a.bin", "b.bin"], &[], &["c.bin"]), Dropped::Open(""));
    }
}
