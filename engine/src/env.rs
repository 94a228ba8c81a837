//! Settings from the environment. An empty variable counts as unset.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;

pub fn text(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

pub fn flag(name: &str) -> bool {
    text(name).is_some_and(|value| matches!(value.to_ascii_uppercase().as_str(), "1" | "ON" | "YES" | "TRUE"))
}

/// A path, with `~` and variables expanded.
pub fn path(name: &str) -> Option<PathBuf> {
    let value = text(name)?;
    Some(shellexpand::full(&value).as_deref().unwrap_or(&value).into())
}

pub fn seconds(name: &str) -> anyhow::Result<Option<Duration>> {
    let parse = |value: &str| Duration::try_from_secs_f64(value.parse().ok()?).ok();
    let setting =
        |value: String| parse(&value).with_context(|| format!("{name} is {value:?}, not a number of seconds"));
    text(name).map(setting).transpose()
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Whether `program` is on the `PATH`.
pub fn has_program(program: &str) -> bool {
    std::env::var_os("PATH").is_some_and(|path| std::env::split_paths(&path).any(|dir| dir.join(program).is_file()))
}
