//! Checksum lists, in the GNU form (`digest  name`), the BSD form (`SHA256 (name) = digest`), or
//! as a script's columns in any order.

use std::borrow::Cow;

use super::{Claim, Column, Family, Manifest, columns};
use crate::digest::{Algorithm, Digest};
use crate::human;
use crate::verdict::Finding;

/// One line of a list. The name is bytes, as file names are.
#[derive(Debug, PartialEq)]
pub struct Line<'a> {
    /// The algorithm, or `SIZE`, in the BSD form.
    pub tag: Option<&'a str>,
    pub name: Cow<'a, [u8]>,
    pub value: &'a str,
}

impl<'a> Line<'a> {
    /// Reads a line without its ending.
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let line = line.trim_ascii_start();
        let (escaped, line) = line.strip_prefix(b"\\").map_or((false, line), |rest| (true, rest));
        let first_end = line.iter().position(|byte| b" \t(".contains(byte))?;
        let (first, rest) = (str::from_utf8(&line[..first_end]).ok()?, &line[first_end..]);
        let is_digest = first.len() >= 32 || first.bytes().all(|byte| byte.is_ascii_hexdigit());
        let (tag, name, value) = match rest.strip_prefix(b" ").unwrap_or(rest).strip_prefix(b"(") {
            Some(inside) if !is_digest => {
                let close = inside.iter().rposition(|&byte| byte == b')')?;
                let value = inside[close + 1..].trim_ascii_start().strip_prefix(b"=")?.trim_ascii_start();
                (Some(first), &inside[..close], str::from_utf8(value).ok()?)
            }
            // After the separator, a space marks text mode and a star binary mode.
            _ => match rest {
                [b' ' | b'\t', b' ' | b'*', name @ ..] if !name.is_empty() => (None, name, first),
                [b' ' | b'\t', name @ ..] => (None, name, first),
                _ => return None,
            },
        };
        let name = if escaped { Cow::Owned(unescape(name)?) } else { Cow::Borrowed(name) };
        (!name.is_empty()).then_some(Self { tag, name, value })
    }

    /// Writes the line as `sha256sum` does, without its ending.
    pub fn render(&self, binary: bool) -> Vec<u8> {
        let (mark, name) = escape(&self.name).map_or((&b""[..], self.name.clone()), |name| (b"\\", name.into()));
        [mark, &Line { name, ..*self }.render_raw(binary)].concat()
    }

    /// Writes the line with its name as it is, for lists whose lines end in a zero byte.
    pub fn render_raw(&self, binary: bool) -> Vec<u8> {
        match self.tag {
            Some(tag) => [tag.as_bytes(), b" (", &self.name, b") = ", self.value.as_bytes()].concat(),
            None => [self.value.as_bytes(), if binary { b" *" } else { b"  " }, &self.name].concat(),
        }
    }
}

/// The name with backslashes and line breaks escaped, if it has any.
pub fn escape(name: &[u8]) -> Option<Vec<u8>> {
    let mut escaped = Vec::with_capacity(name.len());
    for &byte in name {
        match byte {
            b'\\' => escaped.extend(b"\\\\"),
            b'\n' => escaped.extend(b"\\n"),
            b'\r' => escaped.extend(b"\\r"),
            _ => escaped.push(byte),
        }
    }
    (escaped.len() > name.len()).then_some(escaped)
}

fn unescape(name: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = name.iter().copied();
    let mut plain = Vec::with_capacity(name.len());
    while let Some(byte) = bytes.next() {
        plain.push(match (byte == b'\\').then(|| bytes.next()) {
            None => byte,
            Some(Some(b'\\')) => b'\\',
            Some(Some(b'n')) => b'\n',
            Some(Some(b'r')) => b'\r',
            Some(_) => return None,
        });
    }
    Some(plain)
}

/// The file that a list of this `name` lies beside: `a.bin` for `a.bin.sha256`.
pub fn summed_by(name: &str) -> Option<&str> {
    name.rsplit_once('.').filter(|(_, extension)| Algorithm::named(extension).is_some()).map(|(summed, _)| summed)
}

/// The forms of line that a list may have.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Forms {
    /// GNU and BSD.
    Standard,
    /// Those, and a script's [`columns`].
    Any,
}

/// `None` unless checksums are at least half of the lines.
pub(super) fn read(text: &str, forms: Forms) -> Option<Manifest> {
    // `sha256sum <file` prints a dash for the name.
    if let Some(Ok(digest)) = Some(text.trim().trim_end_matches([' ', '*', '-']))
        .filter(|text| is_hex(text))
        .map(|hex| Digest::parse(hex, None))
    {
        let columns = [("the only line", &*digest.label())];
        return Some(Manifest::new(
            Family::ChecksumList,
            vec![Claim { digests: vec![digest], ..Claim::default() }],
            &columns,
        ));
    }
    let mut manifest = Manifest::new(Family::ChecksumList, Vec::new(), &[]);
    let mut unread = Vec::new();
    // In the GNU form, a size after the digest would be taken for the start of the name.
    let has_sizes = content(text).filter(|(_, line)| has_digest(line)).all(|(_, line)| has_size_column(line));
    let counted = content(text).next().and_then(|(_, title)| columns::counted_in(title));
    for (number, line) in content(text) {
        let as_columns = || columns::claim(line, counted).filter(|_| forms == Forms::Any);
        match if has_sizes { as_columns() } else { claim(line).or_else(as_columns) } {
            Some((claim, column)) => {
                if !manifest.columns.contains(&column) && manifest.columns.len() < 20 {
                    manifest.columns.push(column);
                }
                manifest.files.push(claim);
            }
            // A title, unless it looks like a damaged digest.
            None if manifest.files.is_empty() && !has_digest(line) => {}
            None => unread.push(number.to_string()),
        }
    }
    if manifest.files.is_empty() || manifest.files.len() * 2 < content(text).count() {
        return None;
    }
    if !unread.is_empty() {
        let message = format!(
            "{} cannot be read as checksums: line {}",
            human::count(unread.len(), "line"),
            human::short_list(&unread)
        );
        manifest.findings.push(Finding::unusable(message));
    }
    Some(manifest)
}

/// The numbered lines that should be checksums: not comments, timestamps or PGP armour.
pub(super) fn content(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let signed = (1..).zip(text.lines()).take_while(|(_, line)| !line.starts_with("-----BEGIN PGP SIGNATURE"));
    signed.filter(|(_, line)| {
        let line = line.trim();
        !line.is_empty()
            && !["#", "//", "TIMESTAMP", "-----BEGIN PGP", "Hash: "].iter().any(|start| line.starts_with(start))
    })
}

fn has_size_column(line: &str) -> bool {
    // `digest  2024 report.pdf` is what `sha256sum` prints for a name that starts with a number.
    let is_gnu_form = line.split_once("  ").is_some_and(|(digest, name)| {
        !digest.contains(char::is_whitespace) && !name.contains("  ") && !name.contains('\t') && !name.starts_with(' ')
    });
    !is_gnu_form && columns::claim(line, None).is_some_and(|(claim, _)| claim.size.is_some())
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn has_digest(line: &str) -> bool {
    let starts_with_hex = line.split_whitespace().next().is_some_and(|word| word.len() >= 8 && is_hex(word));
    starts_with_hex || line.bytes().filter(u8::is_ascii_hexdigit).count() >= 24
}

fn claim(line: &str) -> Option<(Claim, Column)> {
    let Line { tag, name, value } = Line::parse(line.as_bytes())?;
    // A pipe is left between the columns of a pasted table.
    let mut claim = Claim::named(String::from_utf8_lossy(&name).trim_start_matches("| "));
    // A name may end in spaces, but an editor is more likely to have left them.
    claim.aliases.extend(claim.label().ends_with(' ').then(|| claim.label().trim_end().to_owned()));
    let value = value.trim();
    match tag {
        Some("SIZE") => claim.size = Some(value.trim_end_matches(" bytes").parse().ok()?),
        Some(_) if value.len() < 8 => return None,
        Some(tag) => claim.add_digest(value, Some(tag)),
        // A name may happen to be valid base64, so a digest in hex elsewhere on the line is preferred.
        None if !is_hex(value) && columns::claim(line, None).is_some() => return None,
        None => claim.add(Digest::parse(value, None).ok()?),
    }
    let meaning = if claim.size.is_some() {
        "size".to_owned()
    } else {
        claim.digests.first().map_or("digest, not checked".to_owned(), Digest::label)
    };
    Some((claim, Column::new(tag.unwrap_or("first column"), meaning)))
}
