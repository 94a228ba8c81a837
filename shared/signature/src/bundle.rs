//! The file `model.sig`: a Sigstore bundle around a DSSE envelope.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls_pki_types::CertificateDer;
use serde_json::{Value, json};
use shardlens_base::json;

use crate::keys::PublicKey;
use crate::{PrivateKey, Statement};

const MEDIA_TYPE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";
const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";

/// What a bundle says of its own signer.
pub(crate) enum Material {
    Key {
        hint: Option<String>,
    },
    /// The signer's, and then those of its issuers.
    Certificates(Vec<CertificateDer<'static>>),
    Keyless,
}

pub struct Bundle {
    /// Parsed from the very bytes that the signatures are tested on.
    pub statement: Statement,
    pub(crate) material: Material,
    message: Vec<u8>,
    signatures: Vec<Vec<u8>>,
}

impl Bundle {
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let root: Value = json::read(bytes).map_err(|error| format!("it is not a Sigstore bundle in JSON: {error}"))?;
        let envelope = &root["dsseEnvelope"];
        expect(&root, "mediaType", MEDIA_TYPE)?;
        expect(envelope, "payloadType", PAYLOAD_TYPE)?;
        let signatures = decode_each(&envelope["signatures"], "sig")?;
        let payload = decode(envelope, "payload")?;
        let material = material(&root["verificationMaterial"])?;
        Ok(Self { statement: Statement::parse(&payload)?, material, message: message(&payload), signatures })
    }

    /// The text of a bundle in which `key` signs the statement in `payload`.
    pub fn write(payload: &[u8], key: &PrivateKey) -> String {
        let bundle = json!({
            "mediaType": MEDIA_TYPE,
            "verificationMaterial": { "publicKey": { "hint": key.public().hint() }, "tlogEntries": [] },
            "dsseEnvelope": {
                "payload": STANDARD.encode(payload),
                "payloadType": PAYLOAD_TYPE,
                "signatures": [{ "sig": STANDARD.encode(key.sign(&message(payload))), "keyid": "" }],
            },
        });
        format!("{bundle}\n")
    }

    pub fn is_keyless(&self) -> bool {
        matches!(self.material, Material::Keyless)
    }

    pub(crate) fn is_signed_by(&self, key: &PublicKey) -> bool {
        // A test takes milliseconds, so a bundle may not ask for any number of them.
        const MOST_TRIED: usize = 16;
        self.signatures.iter().take(MOST_TRIED).any(|signature| key.has_signed(&self.message, signature))
    }
}

/// The bytes that are signed: DSSE's pre-authentication encoding.
fn message(payload: &[u8]) -> Vec<u8> {
    [format!("DSSEv1 {} {PAYLOAD_TYPE} {} ", PAYLOAD_TYPE.len(), payload.len()).as_bytes(), payload].concat()
}

fn material(fields: &Value) -> Result<Material, String> {
    if let Some(key) = fields.get("publicKey") {
        Ok(Material::Key { hint: key["hint"].as_str().map(str::to_owned) })
    } else if let Some(chain) = fields.get("x509CertificateChain") {
        let certificates = decode_each(&chain["certificates"], "rawBytes")?;
        Ok(Material::Certificates(certificates.into_iter().map(CertificateDer::from).collect()))
    } else if fields.get("certificate").is_some() {
        Ok(Material::Keyless)
    } else {
        Err("its verificationMaterial has neither a key's hint nor a certificate".to_owned())
    }
}

pub(crate) fn expect(fields: &Value, name: &str, wanted: &str) -> Result<(), String> {
    match fields[name].as_str() {
        Some(value) if value == wanted => Ok(()),
        Some(value) => {
            Err(format!("its {name} is {:?}, and only {wanted} is read", shardlens_base::human::clip(value, 80)))
        }
        None => Err(format!("it has no {name}")),
    }
}

fn decode(fields: &Value, name: &str) -> Result<Vec<u8>, String> {
    let text = fields[name].as_str().filter(|text| !text.is_empty()).ok_or_else(|| format!("it has no {name}"))?;
    STANDARD.decode(text).map_err(|_| format!("its {name} is not base64"))
}

/// The field `name` of each item in `list`, which must have one at least.
fn decode_each(list: &Value, name: &str) -> Result<Vec<Vec<u8>>, String> {
    let items = list.as_array().filter(|items| !items.is_empty()).ok_or_else(|| format!("it has no {name}"))?;
    items.iter().map(|item| decode(item, name)).collect()
}
