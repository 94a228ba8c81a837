//! Reading the config that lies beside each model's files.

use futures::future::join_all;
use indexmap::IndexMap;
use serde_json::Value;

use crate::checkpoint::{ExpectedFiles, FileLookup};
use crate::header::Format;
use crate::quant::read_json;
use crate::source::{Location, Source, split_name};

const FILE_NAME: &str = "config.json";

/// A pipeline has about ten components, and a training run as many checkpoints.
const MOST_FOLDERS: usize = 64;

/// The `config.json` of each folder that holds a model. Those that cannot be read are left out.
#[derive(Debug, Default)]
pub struct Configs(Vec<Config>);

#[derive(Debug)]
struct Config {
    at: Location,
    /// Its name within the source.
    name: String,
    root: Value,
}

impl Configs {
    /// Needs no header, so it can run while the headers are read.
    pub async fn read(source: &dyn Source, subject: &ExpectedFiles) -> Self {
        let mut wanted: IndexMap<Location, String> = IndexMap::new();
        for entry in subject.entries.iter().filter(|entry| entry.model.is_some()) {
            // GGUF describes itself, and npy files hold data.
            if !matches!(Format::of_name(&entry.name), Some(Format::Gguf | Format::Npy)) {
                for at in &entry.places {
                    wanted
                        .entry(config_beside(at))
                        .or_insert_with(|| format!("{}{FILE_NAME}", split_name(&entry.name).0));
                }
            }
        }
        let read = async |(at, name): (Location, String)| {
            let root = read_json(source, &at).await.ok().filter(Value::is_object)?;
            Some(Config { at, name, root })
        };
        let wanted = wanted.into_iter().take(MOST_FOLDERS).filter(|(at, _)| subject.may_have(at));
        Self(join_all(wanted.map(read)).await.into_iter().flatten().collect())
    }

    /// The name and content of each.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().map(|config| (config.name.as_str(), &config.root))
    }

    pub(super) fn beside(&self, file: &FileLookup) -> Option<(&str, &Value)> {
        let place = file.sighting.as_ref().map(|found| &found.at).ok().or(file.entry.places.first())?;
        let wanted = config_beside(place);
        self.0.iter().find(|config| config.at == wanted).map(|config| (config.name.as_str(), &config.root))
    }
}

fn config_beside(file: &Location) -> Location {
    file.parent().join(FILE_NAME)
}
