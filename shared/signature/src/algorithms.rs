//! The signatures that certificates may have. `rustls-webpki` builds the path, and asks these to test each link, since
//! its own providers are written in C and do not compile for the browser.

use p256::ecdsa::signature::hazmat::PrehashVerifier;
use rsa::Pkcs1v15Sign;
use rsa::pkcs1::DecodeRsaPublicKey;
use rsa::traits::PublicKeyParts;
use rustls_pki_types::{AlgorithmIdentifier, InvalidSignature, SignatureVerificationAlgorithm, alg_id};
use sha2::{Digest, Sha256, Sha384, Sha512};

/// Shorter keys can be broken.
const FEWEST_RSA_BYTES: usize = 2048 / 8;

#[derive(Clone, Copy, Debug)]
enum KeyKind {
    P256,
    P384,
    P521,
    Rsa,
}

#[derive(Clone, Copy, Debug)]
enum Hash {
    Sha256,
    Sha384,
    Sha512,
}

#[derive(Debug)]
pub(crate) struct Algorithm(KeyKind, Hash);

pub(crate) fn all() -> Vec<Algorithm> {
    let with_each_hash = |key| [Hash::Sha256, Hash::Sha384, Hash::Sha512].map(|hash| Algorithm(key, hash));
    [KeyKind::P256, KeyKind::P384, KeyKind::P521, KeyKind::Rsa].into_iter().flat_map(with_each_hash).collect()
}

impl Algorithm {
    fn verify(&self, key: &[u8], message: &[u8], signature: &[u8]) -> Option<()> {
        let (digest, padding) = match self.1 {
            Hash::Sha256 => (Sha256::digest(message).to_vec(), Pkcs1v15Sign::new::<Sha256>()),
            Hash::Sha384 => (Sha384::digest(message).to_vec(), Pkcs1v15Sign::new::<Sha384>()),
            Hash::Sha512 => (Sha512::digest(message).to_vec(), Pkcs1v15Sign::new::<Sha512>()),
        };
        macro_rules! on_curve {
            ($curve:ident) => {{
                let key = $curve::ecdsa::VerifyingKey::from_sec1_bytes(key).ok()?;
                key.verify_prehash(&digest, &$curve::ecdsa::Signature::from_der(signature).ok()?).ok()
            }};
        }
        match self.0 {
            KeyKind::P256 => on_curve!(p256),
            KeyKind::P384 => on_curve!(p384),
            KeyKind::P521 => on_curve!(p521),
            KeyKind::Rsa => {
                let key = rsa::PublicKey::from_pkcs1_der(key).ok().filter(|key| key.size() >= FEWEST_RSA_BYTES)?;
                key.verify(padding, &digest, signature).ok()
            }
        }
    }
}

impl SignatureVerificationAlgorithm for Algorithm {
    fn verify_signature(&self, key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), InvalidSignature> {
        self.verify(key, message, signature).ok_or(InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        match self.0 {
            KeyKind::P256 => alg_id::ECDSA_P256,
            KeyKind::P384 => alg_id::ECDSA_P384,
            KeyKind::P521 => alg_id::ECDSA_P521,
            KeyKind::Rsa => alg_id::RSA_ENCRYPTION,
        }
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        match self {
            Self(KeyKind::Rsa, Hash::Sha256) => alg_id::RSA_PKCS1_SHA256,
            Self(KeyKind::Rsa, Hash::Sha384) => alg_id::RSA_PKCS1_SHA384,
            Self(KeyKind::Rsa, Hash::Sha512) => alg_id::RSA_PKCS1_SHA512,
            Self(_, Hash::Sha256) => alg_id::ECDSA_SHA256,
            Self(_, Hash::Sha384) => alg_id::ECDSA_SHA384,
            Self(_, Hash::Sha512) => alg_id::ECDSA_SHA512,
        }
    }
}
