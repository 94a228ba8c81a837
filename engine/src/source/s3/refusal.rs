//! What S3 means by an answer that is no success.

use object_store::Error;
use object_store::client::{HttpError, HttpResponse};
use shardlens_shared::source::{Fault, SourceError, may_pass};

use crate::source::root_cause;

#[derive(Debug, thiserror::Error)]
#[error("HTTP {status} {code}")]
pub struct Refusal {
    status: u16,
    /// Such as `SlowDown`. The answer to a HEAD has none.
    code: String,
    region: Option<String>,
}

/// The text of the first element of this `name`.
fn element<'a>(document: &'a str, name: &str) -> Option<&'a str> {
    Some(document.split_once(&format!("<{name}>"))?.1.split_once('<')?.0)
}

/// A region becomes part of a host's name, and a code part of a message.
fn is_plain_word(text: &&str) -> bool {
    (1..=64).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

fn cause_of_kind<T: std::error::Error + 'static>(error: &Error) -> Option<&T> {
    let mut causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    causes.find_map(|cause| cause.downcast_ref())
}

impl Refusal {
    pub async fn read(response: HttpResponse) -> Result<Self, HttpError> {
        let (head, body) = response.into_parts();
        let body = body.bytes().await?;
        let document = String::from_utf8_lossy(&body);
        let in_header = head.headers.get("x-amz-bucket-region").and_then(|value| value.to_str().ok());
        Ok(Self {
            status: head.status.as_u16(),
            code: element(&document, "Code").filter(is_plain_word).unwrap_or_default().to_owned(),
            region: in_header.or(element(&document, "Region")).filter(is_plain_word).map(str::to_owned),
        })
    }

    pub fn behind(error: &Error) -> Option<&Self> {
        cause_of_kind(error)
    }

    /// The bucket's region, if the request may have been refused for going to another.
    pub fn right_region(&self) -> Option<&str> {
        self.region.as_deref().filter(|_| matches!(self.status, 301 | 307 | 400))
    }

    fn explain(&self) -> SourceError {
        let (fault, cause) = match (self.code.as_str(), self.status) {
            ("NoSuchBucket", _) => (Fault::Other, "there is no such bucket; check its name and AWS_ENDPOINT_URL"),
            (_, 404) => return SourceError::missing(),
            ("InvalidObjectState", _) => {
                (Fault::Other, "the object is archived; restore it first, as with `aws s3api restore-object`")
            }
            ("RequestTimeTooSkewed", _) => (Fault::Other, "this machine's clock is too far from S3's; set it right"),
            ("ExpiredToken" | "InvalidToken" | "TokenRefreshRequired", _) => {
                (Fault::Denied, "S3 denies access, as the session token has expired or is wrong; get a new one")
            }
            ("InvalidAccessKeyId" | "SignatureDoesNotMatch", _) => (
                Fault::Denied,
                "S3 denies access, as the keys are wrong; check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or the profile",
            ),
            (_, 401 | 403) => (
                Fault::Denied,
                "S3 denies access; set AWS_PROFILE, or the AWS_ACCESS_KEY_ID of someone who may read it",
            ),
            ("AuthorizationHeaderMalformed", _) | (_, 301) => {
                (Fault::Other, "the bucket is in another region; check AWS_REGION and AWS_ENDPOINT_URL")
            }
            (code, status) if may_pass(status) || code == "RequestTimeout" => {
                (Fault::Interrupted, "S3 cannot answer now")
            }
            _ => (Fault::Other, "the S3 request failed"),
        };
        SourceError::new(fault, format!("{cause} ({})", self.to_string().trim_end()))
    }
}

/// Some stores refuse a range that has no bytes, and some answer with one that the library refuses.
pub fn may_be_of_range(error: &Error) -> bool {
    Refusal::behind(error).map_or(cause_of_kind::<HttpError>(error).is_none(), |refusal| refusal.status == 416)
}

pub fn failure(error: Error) -> SourceError {
    if let Some(refusal) = Refusal::behind(&error) {
        return refusal.explain();
    }
    let fault = if cause_of_kind::<HttpError>(&error).is_some() { Fault::Interrupted } else { Fault::Other };
    SourceError::new(fault, format!("the S3 request failed: {}", root_cause(&error)))
}
