//! Computing several digests of one stream in one pass.

use sha2::Digest as _;
use sha2::digest::DynDigest;

use super::{Algorithm, Digests};

enum State {
    Classic(Box<dyn DynDigest + Send>),
    Blake3(Box<blake3::Hasher>),
}

/// A running computation of any set of algorithms.
pub struct Hasher(Vec<(Algorithm, State)>);

impl Hasher {
    /// `size` is the length of the content, which a git blob id covers.
    pub fn new(algorithms: &[Algorithm], size: u64) -> Self {
        let start = |algorithm| match algorithm {
            Algorithm::Sha256 => State::Classic(Box::new(sha2::Sha256::new())),
            Algorithm::Sha512 => State::Classic(Box::new(sha2::Sha512::new())),
            Algorithm::Sha1 => State::Classic(Box::new(sha1::Sha1::new())),
            Algorithm::Md5 => State::Classic(Box::new(md5::Md5::new())),
            Algorithm::GitBlob => State::Classic(Box::new(sha1::Sha1::new_with_prefix(format!("blob {size}\0")))),
            Algorithm::Blake3 => State::Blake3(Box::default()),
        };
        Self(algorithms.iter().map(|&algorithm| (algorithm, start(algorithm))).collect())
    }

    pub fn update(&mut self, bytes: &[u8]) {
        for (_, state) in &mut self.0 {
            match state {
                State::Classic(state) => state.update(bytes),
                State::Blake3(state) => _ = state.update(bytes),
            }
        }
    }

    pub fn finish(self) -> Digests {
        let value = |state| match state {
            State::Classic(state) => hex::encode(state.finalize()),
            State::Blake3(state) => state.finalize().to_string(),
        };
        self.0.into_iter().map(|(algorithm, state)| (algorithm, value(state))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_answers() {
        let starts = [
            (Algorithm::Sha256, "ba7816bf8f01cfea"),
            (Algorithm::Sha512, "ddaf35a193617aba"),
            (Algorithm::Sha1, "a9993e364706816a"),
            (Algorithm::Md5, "900150983cd24fb0"),
            (Algorithm::Blake3, "6437b3ac38465133"),
            (Algorithm::GitBlob, "f2ba8f84ab5c1bce"),
        ];
        let mut hasher = Hasher::new(&starts.map(|(algorithm, _)| algorithm), 3);
        hasher.update(b"a");
        hasher.update(b"bc");
        let digests = hasher.finish();
        for (algorithm, start) in starts {
            assert!(digests[&algorithm].starts_with(start), "{algorithm}");
        }
    }
}
