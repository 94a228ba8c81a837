//! Whose credentials a bucket is read with, and where it is sought.
//!
//! `object_store` asks the cloud's metadata service whenever it lacks a whole set of credentials. So the choice is
//! made here, and the library is given one whole set, or is told that there is none.

use std::path::PathBuf;
use std::sync::Arc;

use object_store::StaticCredentialProvider;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential};

use crate::source::ini::{self, Section};

/// A way to get credentials, by the settings that it takes. The first of them asks for it.
struct Method {
    needs: &'static [Key],
    may_have: &'static [Key],
}

/// In the order of AWS's own clients, which put a profile after the first two.
const METHODS: [Method; 4] = [
    Method { needs: &[Key::AccessKeyId, Key::SecretAccessKey], may_have: &[Key::Token] },
    Method { needs: &[Key::WebIdentityTokenFile, Key::RoleArn], may_have: &[Key::RoleSessionName] },
    Method { needs: &[Key::ContainerCredentialsRelativeUri], may_have: &[] },
    Method { needs: &[Key::ContainerCredentialsFullUri, Key::ContainerAuthorizationTokenFile], may_have: &[] },
];
const BEFORE_PROFILE: usize = 2;

/// A profile with one of these gets its credentials by running a program, or by asking a service that we do not.
const UNSUPPORTED: [&str; 5] =
    ["credential_process", "credential_source", "source_profile", "sso_session", "sso_start_url"];

/// The same for every bucket.
#[derive(Clone, Default)]
pub struct S3Settings {
    /// The `AWS_*` variables, with their names in lower case.
    pub variables: Section,
    pub config_file: Option<PathBuf>,
    pub credentials_file: Option<PathBuf>,
    /// Whether credentials may come from the role of a cloud instance.
    pub may_use_instance_role: bool,
}

type Settings = Vec<(Key, String)>;

#[derive(Debug, PartialEq)]
enum Credentials {
    Anonymous,
    /// All the settings of one method.
    Whole(Settings),
    InstanceRole,
}

/// Those that the library knows.
fn known(section: &Section) -> Settings {
    section.iter().filter_map(|(name, value)| Some((name.parse().ok()?, value.clone()))).collect()
}

fn value_of(settings: &Settings, key: Key) -> Option<&str> {
    settings.iter().find(|(own, _)| *own == key).map(|(_, value)| value.as_str())
}

impl Method {
    fn takes(&self, key: &Key) -> bool {
        self.needs.contains(key) || self.may_have.contains(key)
    }
}

/// The settings of the first of `methods` that is asked for. It is an error if some of them are lacking.
fn first_asked_for(methods: &[Method], settings: &Settings, place: &str) -> Result<Option<Settings>, String> {
    let Some(method) = methods.iter().find(|method| value_of(settings, method.needs[0]).is_some()) else {
        return Ok(None);
    };
    if let Some(lacking) = method.needs.iter().find(|key| value_of(settings, **key).is_none()) {
        let [given, lacking] = [&method.needs[0], lacking].map(|key| key.as_ref().to_ascii_uppercase());
        return Err(format!("{place} has {given} without {lacking}; set both or neither"));
    }
    Ok(Some(settings.iter().filter(|(key, _)| method.takes(key)).cloned().collect()))
}

impl S3Settings {
    fn named_profile(&self) -> Option<&str> {
        self.variables.get("aws_profile").or(self.variables.get("aws_default_profile")).map(String::as_str)
    }

    /// Its settings in both files, of which that of credentials has the last word.
    fn profile(&self) -> Result<Section, String> {
        let name = self.named_profile().unwrap_or("default");
        let prefixed = format!("profile {name}");
        let places = [
            (self.config_file.as_ref().filter(|_| name == "default"), name),
            (self.config_file.as_ref(), &prefixed),
            (self.credentials_file.as_ref(), name),
        ];
        let mut sections = Vec::new();
        for (file, section) in places {
            sections.extend(file.map_or(Ok(None), |file| ini::section(file, section))?);
        }
        if sections.is_empty() && name != "default" {
            return Err(format!("AWS_PROFILE is {name:?}, which is in neither ~/.aws/config nor ~/.aws/credentials"));
        }
        Ok(sections.into_iter().flatten().collect())
    }

    fn credentials_of_profile(&self, profile: &Section) -> Result<Option<Settings>, String> {
        let place = format!("the AWS profile {}", self.named_profile().unwrap_or("default"));
        let Some(setting) = UNSUPPORTED.iter().find(|name| profile.contains_key(**name)) else {
            return first_asked_for(&METHODS[..BEFORE_PROFILE], &known(profile), &place);
        };
        let cause = format!(
            "{place} has {setting}, which is not followed; `aws configure export-credentials --format env` prints \
             variables that do the same"
        );
        if self.named_profile().is_some() {
            return Err(cause);
        }
        // Nobody asked for this profile, and the bucket may be public.
        tracing::warn!("{cause}");
        Ok(None)
    }

    fn credentials(&self, profile: &Section) -> Result<Credentials, String> {
        let is_true = |value: &String| matches!(&*value.to_ascii_lowercase(), "1" | "true" | "on" | "yes" | "y");
        if self.variables.get("aws_skip_signature").is_some_and(is_true) {
            return Ok(Credentials::Anonymous);
        }
        let (variables, place) = (known(&self.variables), "the environment");
        let mut whole = first_asked_for(&METHODS[..BEFORE_PROFILE], &variables, place)?;
        if whole.is_none() {
            whole = self.credentials_of_profile(profile)?;
        }
        if whole.is_none() {
            whole = first_asked_for(&METHODS[BEFORE_PROFILE..], &variables, place)?;
        }
        // Off the cloud, asking for an instance's role ends only in a long wait, so it is opt-in.
        let otherwise = if self.may_use_instance_role { Credentials::InstanceRole } else { Credentials::Anonymous };
        Ok(whole.map_or(otherwise, Credentials::Whole))
    }

    /// A builder that lacks only its bucket.
    pub fn builder(&self) -> Result<AmazonS3Builder, String> {
        let profile = self.profile()?;
        let with_all = |builder: AmazonS3Builder, settings: Settings| {
            settings.into_iter().fold(builder, |builder, (key, value)| builder.with_config(key, value))
        };
        let mut others = known(&self.variables);
        others.retain(|(key, _)| !METHODS.iter().any(|method| method.takes(key)));
        let mut builder = with_all(AmazonS3Builder::new(), others);
        let mut of_profile = known(&profile);
        of_profile
            .retain(|(key, _)| matches!(key, Key::Region | Key::Endpoint) && builder.get_config_value(key).is_none());
        builder = with_all(builder, of_profile);
        Ok(match self.credentials(&profile)? {
            Credentials::Whole(settings) => with_all(builder, settings),
            Credentials::InstanceRole => builder,
            Credentials::Anonymous => {
                // These are never used, but with them the library has no reason to look for others.
                let blank = AwsCredential { key_id: String::new(), secret_key: String::new(), token: None };
                builder.with_skip_signature(true).with_credentials(Arc::new(StaticCredentialProvider::new(blank)))
            }
        })
    }
}

/// These test the choice alone. They build no client, and so can send no request.
#[cfg(test)]
mod tests {
    use super::*;

    fn section(names: &[&str]) -> Section {
        names.iter().map(|name| ((*name).to_owned(), format!("value of {name}"))).collect()
    }

    fn choice(variables: &[&str], profile: &[&str]) -> Result<Credentials, String> {
        S3Settings { variables: section(variables), ..S3Settings::default() }.credentials(&section(profile))
    }

    #[test]
    fn no_mix_of_variables_leads_to_the_instance_role() {
        let whole_sets: [&[&str]; 4] = [
            &["aws_access_key_id", "aws_secret_access_key"],
            &["aws_web_identity_token_file", "aws_role_arn"],
            &["aws_container_credentials_relative_uri"],
            &["aws_container_credentials_full_uri", "aws_container_authorization_token_file"],
        ];
        let all = whole_sets.concat();
        for mask in 0..1 << all.len() {
            let names: Vec<&str> = (0..all.len()).filter(|n| mask >> n & 1 == 1).map(|n| all[n]).collect();
            let Ok(builder) = (S3Settings { variables: section(&names), ..S3Settings::default() }).builder() else {
                continue;
            };
            let value = |name: &str| builder.get_config_value(&name.parse().unwrap());
            let given: Vec<&str> = all.iter().copied().filter(|name| value(name).is_some()).collect();
            let is_anonymous = given.is_empty() && value("aws_skip_signature").as_deref() == Some("true");
            assert!(is_anonymous || whole_sets.contains(&&given[..]), "{names:?} gave {given:?}");
        }
    }

    #[test]
    fn half_a_set_is_named_and_the_instance_role_is_opt_in() {
        assert!(choice(&["aws_web_identity_token_file"], &[]).unwrap_err().contains("without AWS_ROLE_ARN"));
        let error = choice(&["aws_container_credentials_full_uri"], &[]).unwrap_err();
        assert!(error.contains("without AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"));
        assert_eq!(choice(&[], &[]), Ok(Credentials::Anonymous));
        let opted_in = S3Settings { may_use_instance_role: true, ..S3Settings::default() };
        assert_eq!(opted_in.credentials(&Section::new()), Ok(Credentials::InstanceRole));
    }

    #[test]
    fn a_profile_is_never_mixed_with_variables_or_passed_over_if_named() {
        let keys = ["aws_access_key_id", "aws_secret_access_key"];
        assert!(
            matches!(choice(&["aws_session_token"], &keys), Ok(Credentials::Whole(settings)) if settings.len() == 2)
        );
        assert!(choice(&["aws_profile"], &["sso_session"]).unwrap_err().contains("export-credentials"));
        assert_eq!(choice(&[], &["sso_session"]), Ok(Credentials::Anonymous));
    }
}
