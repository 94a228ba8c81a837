//! The address of a file or folder.

use std::fmt;
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use super::{HubPath, SourceError};

/// Displays without credentials or query, so that a signed URL stays out of reports and links.
/// [`Location::address`] keeps them.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Location {
    /// On the machine that runs the command or the server.
    Path(String),
    Url(Url),
    Hub(HubPath),
    S3 {
        bucket: String,
        key: String,
    },
    /// Among the files dropped on the page.
    Dropped(String),
}

const DROPPED: &str = "dropped://";

impl FromStr for Location {
    type Err = SourceError;

    fn from_str(text: &str) -> Result<Self, SourceError> {
        let is_scheme = |scheme: &str| scheme.len() > 1 && scheme.bytes().all(|b| b.is_ascii_alphanumeric());
        let Some((scheme, rest)) = text.split_once("://").filter(|(scheme, _)| is_scheme(scheme)) else {
            return match text {
                "" => Err(SourceError::other("the source is empty")),
                path => Ok(Self::Path(path.to_owned())),
            };
        };
        match scheme.to_ascii_lowercase().as_str() {
            "http" | "https" => {
                Url::parse(text).map(Self::Url).map_err(|error| SourceError::other(format!("not a URL: {error}")))
            }
            "hf" => HubPath::parse(rest).map(Self::Hub),
            "s3" => match rest.split_once('/').unwrap_or((rest, "")) {
                ("", _) => Err(SourceError::other("an S3 source is s3://bucket/prefix")),
                (bucket, key) => Ok(Self::S3 { bucket: bucket.to_owned(), key: key.trim_matches('/').to_owned() }),
            },
            "file" => Ok(Self::Path(percent_decode_str(rest).decode_utf8_lossy().into_owned())),
            "dropped" => Ok(Self::Dropped(rest.to_owned())),
            other => Err(SourceError::other(format!("{other}:// is not supported; use a path, http(s), hf or s3"))),
        }
    }
}

impl Location {
    /// The text that parses back to this location, secrets included.
    pub fn address(&self) -> String {
        match self {
            Self::Url(url) => url.to_string(),
            other => other.to_string(),
        }
    }

    /// Whether a read costs no request, so that small ones are as good as large ones.
    pub fn is_local(&self) -> bool {
        matches!(self, Self::Path(_))
    }

    /// The commit of a file on the Hub, which fixes its content.
    pub fn pinned_commit(&self) -> Option<String> {
        match self {
            Self::Hub(path) if path.is_pinned() => Some(path.revision.clone()),
            _ => None,
        }
    }

    /// The last part of the path.
    pub fn file_name(&self) -> String {
        let last = |path: &str| path.trim_end_matches('/').rsplit('/').next().unwrap_or_default().to_owned();
        match self {
            Self::Path(path) | Self::Dropped(path) | Self::S3 { key: path, .. } => last(path),
            Self::Hub(hub) => last(&hub.path),
            Self::Url(url) => percent_decode_str(&last(url.path())).decode_utf8_lossy().into_owned(),
        }
    }

    /// The folder that holds this file.
    pub fn parent(&self) -> Self {
        match self {
            Self::Path(path) => Self::Path(match path.trim_end_matches('/').rsplit_once('/') {
                Some(("", _)) => "/".to_owned(),
                Some((folder, _)) => folder.to_owned(),
                None => ".".to_owned(),
            }),
            other => other.join(".."),
        }
    }

    /// The file at the relative path `name` in this folder.
    pub fn join(&self, name: &str) -> Self {
        match self {
            // The file system resolves `..`: after a symbolic link it is not the lexical parent.
            Self::Path(path) => Self::Path(format!("{}/{name}", path.trim_end_matches('/'))),
            Self::Dropped(path) => Self::Dropped(join_parts(path, name)),
            Self::S3 { bucket, key } => Self::S3 { bucket: bucket.clone(), key: join_parts(key, name) },
            Self::Hub(hub) => Self::Hub(HubPath { path: join_parts(&hub.path, name), ..hub.clone() }),
            Self::Url(url) => {
                let mut url = url.clone();
                // A signature is good for one file only.
                url.set_query(None);
                url.set_fragment(None);
                if let Ok(mut segments) = url.path_segments_mut() {
                    segments.pop_if_empty();
                    for part in name.split('/').filter(|part| !matches!(*part, "" | ".")) {
                        if part == ".." {
                            segments.pop()
                        } else {
                            segments.push(part)
                        };
                    }
                }
                Self::Url(url)
            }
        }
    }
}

fn join_parts(folder: &str, name: &str) -> String {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(name.split('/')) {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop(),
            part => parts.push(part),
        }
    }
    parts.join("/")
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Path(path) => f.write_str(path),
            Self::Url(url) => write!(f, "{}{}", url.origin().ascii_serialization(), url.path()),
            Self::Hub(hub) => hub.fmt(f),
            Self::S3 { bucket, key } => write!(f, "s3://{bucket}/{key}"),
            Self::Dropped(path) => write!(f, "{DROPPED}{path}"),
        }
    }
}

impl JsonSchema for Location {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Location".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "type": "string", "description": "A path, or an http(s), hf or s3 address" })
    }
}

impl TryFrom<String> for Location {
    type Error = SourceError;

    fn try_from(text: String) -> Result<Self, SourceError> {
        text.parse()
    }
}

impl From<Location> for String {
    fn from(location: Location) -> Self {
        location.address()
    }
}

/// The folder part of `name`, with its slash, and the rest.
pub fn split_name(name: &str) -> (&str, &str) {
    name.split_at(name.rfind('/').map_or(0, |slash| slash + 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sibling(of: &str, name: &str) -> String {
        of.parse::<Location>().unwrap().parent().join(name).address()
    }

    #[test]
    fn siblings_in_every_kind_of_place() {
        assert_eq!(sibling("m.json", "a"), "./a");
        assert_eq!(sibling("/m.json", "a"), "/a");
        assert_eq!(sibling("s3://b/p/m.json", "../a"), "s3://b/a");
        assert_eq!(sibling("hf://o/r@v/m.json", "./d/a"), "hf://o/r@v/d/a");
        assert_eq!(sibling("https://h/p/m.json?sig=1", "a b#?.bin"), "https://h/p/a%20b%23%3F.bin");
    }

    #[test]
    fn secrets_are_not_displayed() {
        let signed: Location = "https://me:pw@h:8/p/a?sig=1".parse().unwrap();
        assert_eq!(signed.to_string(), "https://h:8/p/a");
    }
}
