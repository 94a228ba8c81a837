//! Git LFS pointers: the few lines that stand in for a file that was not pulled.

use super::{Claim, Family, Manifest};
use crate::text::TextError;

const VERSION: &str = "version https://git-lfs.github.com/spec/v1";

pub(crate) fn is_pointer(text: &str) -> bool {
    text.lines().filter(|line| !line.trim().is_empty()).take(3).any(|line| line.trim() == VERSION)
}

/// The pointer that git stores for a file with this digest and size.
pub(crate) fn pointer_text(sha256: &str, size: u64) -> String {
    format!("{VERSION}\noid sha256:{sha256}\nsize {size}\n")
}

pub(crate) fn read(text: &str) -> Result<Manifest, TextError> {
    let field = |name: &str| text.lines().find_map(|line| line.trim().strip_prefix(name));
    let (Some(oid), Some(Ok(size))) = (field("oid "), field("size ").map(str::parse)) else {
        return Err(TextError::whole("this Git LFS pointer lacks a valid oid or size line"));
    };
    let mut claim = Claim { size: Some(size), ..Claim::default() };
    claim.add_digest(oid, None);
    Ok(Manifest::new(Family::LfsPointer, vec![claim], &[("oid", "SHA-256"), ("size", "size")]))
}
