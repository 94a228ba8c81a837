//! The keys and roots that the user trusts. Nothing that comes with a bundle ever joins them.

use rustls_pki_types::pem::{PemObject, SectionKind};
use rustls_pki_types::{CertificateDer, TrustAnchor};

use crate::bundle::{Bundle, Material};
use crate::certificates;
use crate::keys::PublicKey;

#[derive(Default)]
pub struct Trust {
    keys: Vec<PublicKey>,
    roots: Vec<TrustAnchor<'static>>,
}

/// Why a bundle has no trusted signer.
#[derive(Debug, PartialEq)]
pub enum Refusal {
    /// The signature was tested, and does not hold.
    Wrong(String),
    /// It could not be tested.
    Unknown(String),
}

impl Trust {
    /// Reads any number of public keys and root certificates, but at least one.
    pub fn from_pem(pem: &str) -> Result<Self, String> {
        if pem.contains("PRIVATE KEY") {
            return Err("it is a private key; `openssl pkey -in FILE -pubout` prints the public one".to_owned());
        }
        let mut trust = Self::default();
        for section in <(SectionKind, Vec<u8>)>::pem_slice_iter(pem.as_bytes()) {
            match section.map_err(|_| "its PEM text is damaged or cut short")? {
                (SectionKind::PublicKey, der) => trust.keys.push(PublicKey::from_der(&der)?),
                (SectionKind::Certificate, der) => {
                    let certificate = CertificateDer::from(der);
                    let root = webpki::anchor_from_trusted_cert(&certificate);
                    trust.roots.push(root.map_err(|error| format!("a certificate is damaged: {error}"))?.to_owned());
                }
                _ => {}
            }
        }
        if !trust.has_keys() && !trust.has_roots() {
            return Err("it holds no public key or certificate in PEM form".to_owned());
        }
        Ok(trust)
    }

    pub fn has_keys(&self) -> bool {
        !self.keys.is_empty()
    }

    pub fn has_roots(&self) -> bool {
        !self.roots.is_empty()
    }

    /// Names who signed `bundle`. Certificates must be valid `now`, which is in RFC 3339.
    pub fn signer_of(&self, bundle: &Bundle, now: &str) -> Result<String, Refusal> {
        if let Some(key) = self.keys.iter().find(|key| bundle.is_signed_by(key)) {
            return Ok(key.name());
        }
        let changed = |signer| Refusal::Wrong(format!("it names {signer}, but has been changed since it was signed"));
        match &bundle.material {
            Material::Keyless => Err(Refusal::Unknown(
                "it is keyless, and Shardlens consults neither Sigstore's roots nor its transparency log".to_owned(),
            )),
            Material::Certificates(chain) if self.has_roots() => {
                let (key, subject) = certificates::certified_key(chain, &self.roots, now)?;
                let signer = format!("the holder of the certificate {subject:?}");
                if bundle.is_signed_by(&key) { Ok(signer) } else { Err(changed(signer)) }
            }
            Material::Certificates(_) => Err(Refusal::Wrong(
                "it was not made with the given key; it has a certificate, which --trusted-roots tests".to_owned(),
            )),
            Material::Key { .. } if !self.has_keys() => Err(Refusal::Wrong(
                "it has no certificate under the trusted roots; it names a key, which --public-key tests".to_owned(),
            )),
            // The hint is not signed, so it only words the error.
            Material::Key { hint } => Err(match self.keys.iter().find(|key| Some(key.hint()) == *hint) {
                Some(key) => changed(key.name()),
                None => Refusal::Wrong("it was not made with the given key".to_owned()),
            }),
        }
    }
}
