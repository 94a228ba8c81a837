//! The fingerprint: the SHA-256 of `{name: [dtype, shape, digest]}` as canonical JSON (RFC 8785).

use sha2::{Digest, Sha256};

use super::TensorDigest;

pub fn fingerprint(tensors: &[TensorDigest]) -> Option<String> {
    let mut sorted: Vec<&TensorDigest> = tensors.iter().collect();
    // The standard orders keys by their UTF-16 code units, which differs from byte order beyond U+FFFF.
    sorted.sort_by(|a, b| a.name.encode_utf16().cmp(b.name.encode_utf16()));
    if sorted.windows(2).any(|pair| pair[0].name == pair[1].name) {
        return None;
    }
    // For strings and whole numbers, compact JSON is canonical as it is.
    let mut hasher = Sha256::new_with_prefix("{");
    for (position, tensor) in sorted.into_iter().enumerate() {
        let key = serde_json::to_string(&tensor.name).ok()?;
        let value = serde_json::to_string(&(&tensor.dtype, &tensor.shape, tensor.digest.as_ref()?)).ok()?;
        hasher.update(format!("{}{key}:{value}", if position == 0 { "" } else { "," }));
    }
    hasher.update("}");
    Some(hex::encode(hasher.finalize()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tensor(name: &str) -> TensorDigest {
        let (name, dtype, digest) = (name.to_owned(), "F32".to_owned(), Some("00".to_owned()));
        TensorDigest { name, dtype, shape: vec![2, 3], digest, files: Vec::new() }
    }

    #[test]
    fn keys_are_escaped_and_ordered_as_the_standard_says() {
        let entry = r#":["F32",[2,3],"00"]"#;
        let canonical = format!("{{\"\\u001f\\n\\\"\"{entry},\"é\"{entry},\"😀\"{entry},\"\u{fb33}\"{entry}}}");
        let tensors = ["\u{fb33}", "😀", "é", "\u{1f}\n\""].map(tensor);
        assert_eq!(fingerprint(&tensors), Some(hex::encode(Sha256::digest(canonical))));
    }

    #[test]
    fn a_repeated_name_or_a_missing_digest_gives_none() {
        assert_eq!(fingerprint(&[tensor("a"), tensor("a")]), None);
        assert_eq!(fingerprint(&[TensorDigest { digest: None, ..tensor("a") }]), None);
    }
}
