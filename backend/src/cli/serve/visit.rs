//! Getting the user to the viewer: by a tunnel, or in a browser here.

use std::path::Path;

use anyhow::Result;
use shardlens_engine::system::{self, variable};
use url::Url;

/// The command that makes `port` reachable from the user's own machine, if this is not it.
pub fn tunnel(port: u16) -> Option<String> {
    let (forward, here) = (format!("ssh -N -L {port}:127.0.0.1:{port}"), system::host_name());
    if variable("SLURM_JOB_ID").is_some() {
        let login = variable("SLURM_SUBMIT_HOST").unwrap_or("LOGIN_NODE".to_owned());
        return Some(format!("{forward} -J {login} {here}"));
    }
    variable("SSH_CONNECTION").map(|_| format!("{forward} {here}"))
}

/// Does nothing without a display. Goes by way of a private file, since other users can read a
/// command line, token and all.
pub fn open_browser(url: &Url, state_dir: &Path) -> Result<()> {
    if variable("DISPLAY").or(variable("WAYLAND_DISPLAY")).is_none() {
        return Ok(());
    }
    let page = state_dir.join(format!("open-{}.html", url.port().unwrap_or_default()));
    let target = html_escape::encode_double_quoted_attribute(url.as_str());
    system::write_private_file(&page, |file| {
        write!(file, r#"<!doctype html><meta http-equiv="refresh" content="0;url={target}">"#)
    })?;
    Ok(opener::open(page)?)
}
