//! Every setting of the engine, and the one place that reads settings from the environment.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use etcetera::BaseStrategy;

use url::Url;

use crate::error::{Error, Result};
use crate::hash::Kernel;
use crate::source::{Access, HubSettings, NetworkSettings, S3Settings, token_of_profile};
use crate::system::{self, variable};
use crate::values::DeviceChoice;

/// Login nodes are shared, so outside an allocation only this many threads work.
const POLITE_THREADS: usize = 8;

/// The settings of an [`Engine`](crate::Engine). Start from [`Config::from_env`] or [`Config::new`],
/// and change the fields that should differ.
///
/// Two things follow the environment whatever is set here: the HTTP client takes its proxy and
/// certificates from it, and Slurm's programs inherit it.
#[derive(Clone)]
pub struct Config {
    /// Where jobs and saved reports are kept. It is created when it is first needed.
    pub state_dir: PathBuf,
    /// What may be read.
    pub access: Access,
    /// Threads to work on. By default the cores granted, but at most 8 outside a Slurm allocation.
    pub threads: Option<NonZeroUsize>,
    /// Where values are decoded.
    pub device: DeviceChoice,
    /// The SHA-256 kernel. By default the fastest for the files at hand.
    pub kernel: Option<Kernel>,
    /// The `shardlens` binary that Slurm tasks run. By default the running program.
    pub slurm_binary: Option<PathBuf>,
    /// How long a network file system may take to show a new file.
    pub(crate) slurm_grace: Duration,
    /// The CPUs of the Slurm allocation that this process is in.
    pub(crate) granted_cpus: Option<usize>,
    pub(crate) network: NetworkSettings,
}

impl Config {
    /// The defaults, with no credentials and no regard for the environment.
    pub fn new(state_dir: impl Into<PathBuf>) -> Self {
        Self {
            state_dir: state_dir.into(),
            access: Access::Everything,
            threads: None,
            device: DeviceChoice::Auto,
            kernel: None,
            slurm_binary: None,
            slurm_grace: Duration::from_secs(60),
            granted_cpus: None,
            network: NetworkSettings::default(),
        }
    }

    /// The defaults, changed by the variables of Shardlens, the Hub, AWS and Slurm.
    pub fn from_env() -> Result<Self> {
        let defaults = Self::new(state_dir());
        let cpu_variables = ["SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"];
        Ok(Self {
            slurm_grace: seconds("SHARDLENS_SLURM_GRACE")?.unwrap_or(defaults.slurm_grace),
            granted_cpus: cpu_variables.iter().find_map(|name| variable(name)?.parse().ok()),
            network: NetworkSettings {
                timeout: seconds("SHARDLENS_TIMEOUT")?.unwrap_or(defaults.network.timeout),
                patience: seconds("SHARDLENS_PATIENCE")?.unwrap_or(defaults.network.patience),
                hub: hub_settings()?,
                s3: s3_settings(),
            },
            ..defaults
        })
    }

    /// The address that `hf://` stands for.
    pub fn hub_endpoint(&self) -> &Url {
        &self.network.hub.endpoint
    }

    pub(crate) fn thread_count(&self) -> usize {
        self.threads.map_or_else(|| usual_threads(system::cores(), self.granted_cpus), usize::from)
    }
}

fn usual_threads(cores: usize, granted_cpus: Option<usize>) -> usize {
    cores.min(granted_cpus.unwrap_or(POLITE_THREADS)).max(1)
}

fn state_dir() -> PathBuf {
    let of_platform = || {
        let folders = etcetera::choose_base_strategy().ok()?;
        Some(folders.state_dir().unwrap_or(folders.data_dir()).join("shardlens"))
    };
    path("SHARDLENS_STATE_DIR").or_else(of_platform).unwrap_or(".shardlens".into())
}

/// As the Hub's own clients read them.
fn hub_settings() -> Result<HubSettings> {
    let endpoint = match variable("HF_ENDPOINT") {
        Some(text) => {
            Url::parse(&text).map_err(|error| Error::Config(format!("HF_ENDPOINT is {text:?}, not a URL: {error}")))?
        }
        None => HubSettings::default().endpoint,
    };
    let caches = || path("XDG_CACHE_HOME").unwrap_or(std::env::home_dir().unwrap_or_default().join(".cache"));
    let home = path("HF_HOME").unwrap_or_else(|| caches().join("huggingface"));
    let token_file = path("HF_TOKEN_PATH").unwrap_or(home.join("token"));
    let stored_token = || {
        let token = std::fs::read_to_string(&token_file).ok()?;
        Some(token.trim().to_owned()).filter(|token| !token.is_empty())
    };
    let token = match variable("HF_PROFILE") {
        _ if flag("HF_HUB_DISABLE_IMPLICIT_TOKEN") => Ok(None),
        // Any other token may be another account's, so none stands in for a profile's.
        Some(profile) => token_of_profile(&token_file.with_file_name("stored_tokens"), &profile).map(Some),
        None => Ok(variable("HF_TOKEN").or_else(|| variable("HUGGING_FACE_HUB_TOKEN")).or_else(stored_token)),
    };
    let cache = path("HF_HUB_CACHE").or(path("HUGGINGFACE_HUB_CACHE")).unwrap_or(home.join("hub"));
    let is_offline = flag("HF_HUB_OFFLINE") || flag("TRANSFORMERS_OFFLINE");
    Ok(HubSettings {
        endpoint,
        token: token.clone().unwrap_or_default(),
        lacks_token_because: token.err(),
        offline_cache: is_offline.then_some(cache),
    })
}

/// As AWS's own clients read them. The files are opened only once a bucket is.
fn s3_settings() -> S3Settings {
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let with_value = |name: String| Some((name.to_ascii_lowercase(), variable(&name)?));
    let in_home = |name| Some(std::env::home_dir()?.join(".aws").join(name));
    S3Settings {
        variables: names.filter(|name| name.starts_with("AWS_")).filter_map(with_value).collect(),
        config_file: path("AWS_CONFIG_FILE").or_else(|| in_home("config")),
        credentials_file: path("AWS_SHARED_CREDENTIALS_FILE").or_else(|| in_home("credentials")),
        may_use_instance_role: flag("SHARDLENS_S3_INSTANCE_ROLE"),
    }
}

fn flag(name: &str) -> bool {
    variable(name).is_some_and(|value| matches!(value.to_ascii_uppercase().as_str(), "1" | "ON" | "YES" | "TRUE"))
}

/// A path, with `~` and variables expanded.
fn path(name: &str) -> Option<PathBuf> {
    let value = variable(name)?;
    Some(shellexpand::full(&value).as_deref().unwrap_or(&value).into())
}

fn seconds(name: &str) -> Result<Option<Duration>> {
    let Some(value) = variable(name) else { return Ok(None) };
    match value.parse().map(Duration::try_from_secs_f64) {
        Ok(Ok(duration)) => Ok(Some(duration)),
        _ => Err(Error::Config(format!("{name} is {value:?}, not a number of seconds"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_node_is_spared_and_an_allocation_is_used() {
        assert_eq!([None, Some(32), Some(500)].map(|granted| usual_threads(128, granted)), [8, 32, 128]);
    }
}
