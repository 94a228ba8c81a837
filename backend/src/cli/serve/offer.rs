//! What a server offers: its sources, and all that it may read for them.

use std::path::PathBuf;

use anyhow::{Context, Result};
use shardlens_engine::Confinement;
use shardlens_engine::system::{io_error, make_absolute};
use shardlens_shared::checkpoint::{Content, ExpectedFiles, Input, PathMapping};
use shardlens_shared::model::config_files;
use shardlens_shared::source::Location;

/// Its paths are absolute.
pub struct Offer {
    pub sources: Vec<Location>,
    pub placement: PathMapping,
    allowed: Vec<Location>,
}

impl Offer {
    pub async fn new(
        mut sources: Vec<Location>,
        mut allowed: Vec<Location>,
        mut placement: PathMapping,
    ) -> Result<Self> {
        sources.iter_mut().chain(&mut allowed).chain(placement.places()).for_each(make_absolute);
        for source in &sources {
            allowed.extend(brought_by(source).await?);
        }
        Ok(Self { sources, placement, allowed })
    }

    /// To the offer, and to these further `hosts`.
    pub fn confinement(&self, hosts: &[String]) -> Result<Confinement> {
        let mut confinement = Confinement::default();
        let mapped = self.placement.maps.iter().map(|mapping| &mapping.new);
        self.allowed.iter().chain(&self.placement.root).chain(mapped).try_for_each(|at| confinement.allow(at))?;
        hosts.iter().for_each(|host| confinement.allow_host(host));
        Ok(confinement)
    }

    /// The outermost folders, from which the start page browses.
    pub fn folders(&self) -> Vec<String> {
        let paths = self.allowed.iter().map(|at| PathBuf::from(at.address()));
        let mut folders: Vec<PathBuf> = paths.filter(|path| path.is_dir()).collect();
        folders.sort();
        folders.dedup_by(|inner, outer| inner.starts_with(outer));
        folders.iter().map(|folder| folder.display().to_string()).collect()
    }
}

/// What serving `source` takes: a folder itself, weights and their configs, or a manifest's folder.
async fn brought_by(source: &Location) -> Result<Vec<Location>> {
    if let Location::Path(path) = source {
        if std::fs::metadata(path).map_err(io_error).context(path.clone())?.is_dir() {
            return Ok(vec![source.clone()]);
        }
    } else if !matches!(source, Location::S3 { .. }) {
        return Ok(vec![source.clone()]);
    }
    let engine = crate::cli::engine()?;
    Ok(match ExpectedFiles::open(engine.source(), &Input::At(source.clone()), &PathMapping::default()).await {
        Ok(ExpectedFiles { content: Content::Weights, entries, .. }) => entries
            .into_iter()
            .flat_map(|entry| entry.places)
            .chain(config_files(&source.file_name()).iter().map(|name| source.parent().join(name)))
            .collect(),
        Ok(ExpectedFiles { content: Content::Document(_), .. }) => vec![source.parent()],
        // The page will say what is wrong with the manifest, and can go on once it is mended.
        Err(_) if matches!(source, Location::Path(_)) => vec![source.parent()],
        _ => vec![source.clone()],
    })
}
