//! `--top` and `--sort`, which list the tensors of a scan or comparison in place of their families.

use std::convert::Infallible;

use anyhow::{Result, ensure};
use shardlens_shared::api::Kind;
use shardlens_shared::report::{Report, sort_keys};
use shardlens_shared::table::Table;

#[derive(Default, clap::Args)]
pub struct Ranking {
    /// List the N worst tensors in place of the families: faults first, then the largest values or errors
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// List tensors in this order, the most extreme first: worst or name; for a scan also min, max,
    /// mean, std, nan or inf; for a comparison changed, largest, relative-l2 or cosine
    #[arg(long, value_name = "KEY", value_parser = key)]
    sort: Option<String>,
}

/// A column's heading, such as `RELATIVE L2`, names its key too.
fn key(typed: &str) -> Result<String, Infallible> {
    Ok(typed.to_lowercase().replace([' ', '_'], "-"))
}

impl Ranking {
    /// Call this before the job runs, which may take hours.
    pub fn check(&self, kind: Kind) -> Result<()> {
        let keys = sort_keys(kind);
        if let Some(key) = &self.sort {
            ensure!(keys.contains(&key.as_str()), "{kind} cannot sort by {key}; --sort takes {}", keys.join(", "));
        }
        Ok(())
    }

    /// The table to print. `all` asks for every tensor, where the families would do.
    pub fn table(&self, report: &Report, all: bool) -> Table {
        if self.top.is_none() && self.sort.is_none() {
            return if all { report.table() } else { report.folded_table() };
        }
        let mut rows = report.ranked_rows(self.sort.as_deref().unwrap_or("worst"));
        rows.truncate(self.top.unwrap_or(usize::MAX));
        report.table().select(&rows)
    }
}
