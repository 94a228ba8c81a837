//! The options that say whose signature a source must have.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use shardlens_engine::system::io_error;
use shardlens_shared::human;
use shardlens_shared::signature::Trust;

/// A system's whole store of roots is a fraction of this.
const MOST_PEM_BYTES: u64 = 1_000_000;

#[derive(clap::Args)]
pub struct TrustOptions {
    /// Fail unless model.sig was made with this key; may be repeated
    #[arg(long, value_name = "PEM")]
    public_key: Vec<PathBuf>,
    /// Or with a certificate that was issued under one of these roots; may be repeated
    #[arg(long, value_name = "PEM")]
    trusted_roots: Vec<PathBuf>,
}

impl TrustOptions {
    /// The text of all keys and roots, if any are given.
    pub fn read(&self) -> Result<Option<String>> {
        let mut texts = Vec::new();
        for path in &self.public_key {
            let (text, trust) = read_trust(path)?;
            ensure!(!trust.has_roots(), "{}: it has a certificate, which goes with --trusted-roots", path.display());
            texts.push(text);
        }
        for path in &self.trusted_roots {
            let (text, trust) = read_trust(path)?;
            ensure!(!trust.has_keys(), "{}: it has a bare key, which goes with --public-key", path.display());
            texts.push(text);
        }
        Ok((!texts.is_empty()).then(|| texts.join("\n")))
    }
}

fn read_trust(path: &Path) -> Result<(String, Trust)> {
    let text = read_pem(path)?;
    let trust = Trust::from_pem(&text).map_err(|why| anyhow!("{}: {why}", path.display()))?;
    Ok((text, trust))
}

/// `path` may be a pipe.
pub fn read_pem(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(MOST_PEM_BYTES + 1).read_to_end(&mut bytes));
    let length = read.map_err(io_error).with_context(|| path.display().to_string())?;
    let limit = human::bytes(MOST_PEM_BYTES);
    ensure!(length as u64 <= MOST_PEM_BYTES, "{}: it is over the limit of {limit} for keys", path.display());
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
}
