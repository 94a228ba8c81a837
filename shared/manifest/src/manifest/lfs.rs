//! A Git LFS pointer, read as a manifest of the one file that it stands for.

use super::{Claim, Family, Manifest};
use crate::lfs::Pointer;
use crate::text::TextError;

pub(super) fn read(text: &str) -> Result<Manifest, TextError> {
    let pointer =
        Pointer::parse(text).ok_or_else(|| TextError::whole("this Git LFS pointer lacks a valid oid or size line"))?;
    let mut claim = Claim { size: Some(pointer.size), ..Claim::default() };
    claim.add_digest(pointer.oid, None);
    Ok(Manifest::new(Family::LfsPointer, vec![claim], &[("oid", "SHA-256"), ("size", "size")]))
}
