//! Git LFS pointers: the few lines that stand in for a file that was not pulled.

const VERSION: &str = "version https://git-lfs.github.com/spec/v1";

/// What a pointer says about the real file.
pub struct Pointer<'a> {
    /// The digest with its algorithm, as in `sha256:…`.
    pub oid: &'a str,
    pub size: u64,
}

impl<'a> Pointer<'a> {
    /// `None` if the `oid` or `size` line is absent or invalid.
    pub fn parse(text: &'a str) -> Option<Self> {
        let field = |name: &str| text.lines().find_map(|line| line.trim().strip_prefix(name));
        Some(Self { oid: field("oid ")?, size: field("size ")?.parse().ok()? })
    }
}

pub fn is_pointer(text: &str) -> bool {
    text.lines().filter(|line| !line.trim().is_empty()).take(3).any(|line| line.trim() == VERSION)
}

/// The pointer that git stores for a file with this digest and size.
pub fn pointer_text(sha256: &str, size: u64) -> String {
    format!("{VERSION}\noid sha256:{sha256}\nsize {size}\n")
}
