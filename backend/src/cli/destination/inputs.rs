//! The local files that a command's arguments lead to.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use clap::ArgMatches;
use shardlens_shared::checkpoint::{ExpectedFiles, Input, Mapping, PathMapping};
use shardlens_shared::source::Location;

use super::{FileId, real_path};

/// Those of the configs, recipes, tokenizers and templates that loaders read beside a weights file.
const CONFIG_EXTENSIONS: [&str; 6] = ["json", "yaml", "yml", "jinja", "model", "txt"];

/// The values of type `T` among all `arguments`, so that no new option is overlooked.
pub fn values<T: Clone + Send + Sync + 'static>(arguments: &ArgMatches) -> Vec<T> {
    let of_each = arguments.ids().filter_map(|id| arguments.try_get_many::<T>(id.as_str()).ok().flatten());
    of_each.flatten().cloned().collect()
}

#[derive(Default)]
pub struct Inputs {
    /// The files that are arguments themselves.
    named: Vec<FileId>,
    /// The files that a manifest or index lists.
    listed: Vec<FileId>,
    /// The other files of sources, and those beside their weights.
    others: Vec<FileId>,
    /// Without symbolic links.
    folders: Vec<PathBuf>,
}

impl Inputs {
    /// Sources are opened only if an output is to replace one of the `existing` files.
    pub async fn find(arguments: &ArgMatches, existing: &[FileId], checks_digests: bool) -> Self {
        let mut inputs = Self::default();
        if existing.is_empty() {
            return inputs;
        }
        let root = arguments.try_get_one::<Location>("root").ok().flatten().cloned();
        let mapping = PathMapping { root, maps: values::<Mapping>(arguments) };
        let engine = crate::cli::engine().ok();
        let mut places: Vec<Location> = values(arguments);
        // A job's id stands for its sources.
        if let Some(job) =
            engine.as_ref().zip(places.first()).and_then(|(engine, id)| engine.job(&id.to_string()).ok()?)
        {
            places.extend(job.request().task.clone().places().into_iter().map(|place| place.clone()));
        }
        inputs.named.extend(FileId::at("/dev/stdin"));
        places.extend(mapping.maps.iter().map(|map| map.new.clone()));
        for path in places.iter().filter_map(local_path) {
            if path.is_dir() {
                inputs.folders.push(real_path(path));
            }
            inputs.named.extend(FileId::at(path));
        }

        // A pipe can be read only once, and that is left to the command.
        places.retain(|place| local_path(place).is_some_and(|path| path.is_file() || path.is_dir()));
        let Some(engine) = engine else { return inputs };
        // In a comparison, the root is that of only one side.
        let mut mappings = vec![mapping.without_root(), mapping];
        mappings.dedup();
        for place in places {
            for mapping in &mappings {
                // The command itself reports a source that cannot be opened.
                if let Ok(files) = ExpectedFiles::open(engine.source(), &Input::At(place.clone()), mapping).await {
                    inputs.add_source(&files, existing, checks_digests);
                }
            }
        }
        inputs
    }

    /// Keeps those of its `files` that are among the `existing` ones.
    fn add_source(&mut self, files: &ExpectedFiles, existing: &[FileId], checks_digests: bool) {
        let if_existing = |path: &Path| FileId::at(path).filter(|file| existing.contains(file));
        let mut weights_folders = HashSet::new();
        for entry in files.entries.iter().flat_map(|entry| [Some(entry), entry.instead.as_deref()]).flatten() {
            let is_listed = files.document().is_some() || checks_digests && !entry.claim.digests.is_empty();
            let found = entry.places.iter().filter_map(local_path).filter_map(if_existing);
            if is_listed {
                self.listed.extend(found);
            } else {
                self.others.extend(found);
            }
            if entry.model.is_some() {
                weights_folders.extend(entry.places.iter().map(Location::parent));
            }
        }
        for folder in weights_folders.iter().filter_map(local_path) {
            let neighbours = folder.read_dir().into_iter().flatten().flatten().map(|neighbour| neighbour.path());
            self.others.extend(neighbours.filter(|path| may_be_config(path)).filter_map(|path| if_existing(&path)));
        }
    }

    pub fn names(&self, path: &Path) -> bool {
        FileId::at(path).is_some_and(|file| self.named.contains(&file))
    }

    pub fn lists(&self, path: &Path) -> bool {
        FileId::at(path).is_some_and(|file| self.listed.contains(&file))
    }

    /// Whether the file at `path` belongs to a source, though nothing names or lists it.
    pub fn includes(&self, path: &Path) -> bool {
        let real = real_path(path);
        let is_in_folder = self.folders.iter().any(|folder| real.starts_with(folder));
        is_in_folder || FileId::at(path).is_some_and(|file| self.others.contains(&file))
    }
}

pub fn local_path(place: &Location) -> Option<&Path> {
    if let Location::Path(path) = place { Some(Path::new(path)) } else { None }
}

fn may_be_config(path: &Path) -> bool {
    path.extension().is_some_and(|extension| CONFIG_EXTENSIONS.iter().any(|known| extension == *known))
}
