//! A signer's certificate, against the roots that the user trusts.

use rustls_pki_types::{CertificateDer, SignatureVerificationAlgorithm, TrustAnchor, UnixTime};
use webpki::{EndEntityCert, Error};
use x509_cert::Certificate;
use x509_cert::der::oid::db::rfc5280::ID_KP_CODE_SIGNING;
use x509_cert::der::{DateTime, Decode};
use x509_cert::ext::pkix::{ExtendedKeyUsage, KeyUsage};

use crate::keys::PublicKey;
use crate::{Refusal, algorithms};

/// The key and the subject of the first of `chain`, if the others lead from it to one of `roots` at the time `now`.
pub(crate) fn certified_key(
    chain: &[CertificateDer],
    roots: &[TrustAnchor],
    now: &str,
) -> Result<(PublicKey, String), Refusal> {
    let damaged = |cause: String| Refusal::Unknown(format!("the signer's certificate cannot be read: {cause}"));
    let (first, issuers) = chain.split_first().ok_or_else(|| damaged("the bundle has none".to_owned()))?;
    let certificate = Certificate::from_der(first).map_err(|error| damaged(error.to_string()))?;
    let subject = certificate.tbs_certificate().subject().to_string();
    let now: DateTime = now.parse().map_err(|_| Refusal::Unknown("today's date is not known here".to_owned()))?;

    let algorithms = algorithms::all();
    let algorithms = Vec::from_iter(algorithms.iter().map(|it| it as &dyn SignatureVerificationAlgorithm));
    let usage = webpki::KeyUsage::required_if_present(const { &ID_KP_CODE_SIGNING }.as_bytes());
    let time = UnixTime::since_unix_epoch(now.unix_duration());
    let signer = EndEntityCert::try_from(first).map_err(|error| damaged(error.to_string()))?;
    let path = signer.verify_for_usage(&algorithms, roots, issuers, time, usage, None, None);
    path.map_err(|error| explain(&error, &subject))?;
    if !may_sign(&certificate) {
        return Err(explain(&Error::EmptyEkuExtension, &subject));
    }
    let key = PublicKey::from_der(&signer.subject_public_key_info());
    Ok((key.map_err(|why| Refusal::Unknown(format!("the key of {subject:?}: {why}")))?, subject))
}

/// The path has been tested for code signing wherever it names extended usages. Without any, the plain usage decides.
fn may_sign(certificate: &Certificate) -> bool {
    let content = certificate.tbs_certificate();
    let has_extended_usage = matches!(content.get_extension::<ExtendedKeyUsage>(), Ok(Some(_)));
    let usage = content.get_extension::<KeyUsage>();
    has_extended_usage || matches!(usage, Ok(Some((_, usage))) if usage.digital_signature())
}

fn explain(error: &Error, subject: &str) -> Refusal {
    let date = |time: &UnixTime| {
        let date = DateTime::from_unix_duration(std::time::Duration::from_secs(time.as_secs()));
        date.map(|date| date.to_string()).unwrap_or_default()
    };
    let wrong = |cause: &str| Refusal::Wrong(format!("the certificate of {subject:?} {cause}"));
    let unknown = |cause: &str| Refusal::Unknown(format!("the certificate of {subject:?} {cause}"));
    match error {
        Error::CertExpired { not_after, .. } => wrong(&format!("or an issuer of it expired at {}", date(not_after))),
        Error::CertNotValidYet { not_before, .. } => {
            wrong(&format!("or an issuer of it is not valid before {}", date(not_before)))
        }
        Error::UnknownIssuer | Error::InvalidSignatureForPublicKey => wrong("was not issued under any trusted root"),
        Error::RequiredEkuNotFoundContext(_) | Error::EmptyEkuExtension => wrong("is not one for signing code"),
        Error::EndEntityUsedAsCa | Error::PathLenConstraintViolated | Error::NameConstraintViolation => {
            wrong("comes from an issuer that may not issue it")
        }
        Error::CaUsedAsEndEntity => unknown("is an authority's own; to trust it, give its public key"),
        Error::UnsupportedSignatureAlgorithmContext(_) | Error::UnsupportedSignatureAlgorithmForPublicKeyContext(_) => {
            unknown("was issued by another root, or with neither ECDSA nor RSA PKCS #1 over SHA-2")
        }
        other => unknown(&format!("cannot be traced to a trusted root: {other}")),
    }
}
