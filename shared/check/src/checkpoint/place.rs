//! Where to look for a file that a manifest names.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::source::{Location, SourceError};

/// `--map OLD=NEW`: paths that start with `old` are now under `new`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Mapping {
    pub old: String,
    pub new: Location,
}

impl FromStr for Mapping {
    type Err = SourceError;

    fn from_str(text: &str) -> Result<Self, SourceError> {
        match text.split_once('=').map(|(old, new)| (old.trim(), new.trim())) {
            Some((old, new)) if !old.is_empty() => Ok(Self { old: old.to_owned(), new: new.parse()? }),
            _ => Err(SourceError::other(format!("{text:?} is not of the form OLD=NEW"))),
        }
    }
}

impl fmt::Display for Mapping {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}={}", self.old, self.new.address())
    }
}

/// Where the user says that the files are: `--root` and `--map`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PathMapping {
    pub root: Option<Location>,
    pub maps: Vec<Mapping>,
}

impl PathMapping {
    /// What holds for a second source, whose files are not under this root.
    pub fn without_root(&self) -> Self {
        Self { root: None, maps: self.maps.clone() }
    }

    pub fn places(&mut self) -> impl Iterator<Item = &mut Location> {
        self.root.iter_mut().chain(self.maps.iter_mut().map(|mapping| &mut mapping.new))
    }

    /// The location of `name` under the longest prefix that is mapped.
    pub fn mapped(&self, name: &str) -> Option<Location> {
        let name = name.replace('\\', "/");
        let below = |mapping: &Mapping| {
            let rest = name.strip_prefix(mapping.old.replace('\\', "/").trim_end_matches('/'))?;
            let at = match rest {
                "" => mapping.new.clone(),
                rest => mapping.new.join(rest.strip_prefix('/')?),
            };
            Some((mapping.old.len(), at))
        };
        self.maps.iter().filter_map(below).max_by_key(|&(length, _)| length).map(|(_, at)| at)
    }

    /// The places of a file that belongs with the manifest, which lies in `folder`. Unless the
    /// manifest `is_at_home`, it has been copied, and so the files beside it are the ones meant.
    pub(super) fn of_shard(&self, name: &str, folder: Option<&Location>, is_at_home: bool) -> Vec<Location> {
        if let Some(mapped) = self.mapped(name) {
            return vec![mapped];
        }
        let root = self.root.as_ref().or(folder);
        let slashed = name.replace('\\', "/");
        let under_root = |name: &str| root.map(|root| root.join(name));
        let mut places: Vec<Location> = if let Ok(url @ Location::Url(_)) = name.parse() {
            under_root(&url.file_name()).into_iter().collect()
        } else if is_absolute(&slashed) {
            // The folder has probably moved, with the end of the path intact.
            let tails = slashed.rmatch_indices('/').take(3).map(|(at, _)| &slashed[at + 1..]).collect::<Vec<_>>();
            let as_written = (self.root.is_none() && name.starts_with('/')).then(|| Location::Path(name.to_owned()));
            let [first, last] = if is_at_home { [as_written, None] } else { [None, as_written] };
            first.into_iter().chain(tails.into_iter().rev().filter_map(under_root)).chain(last).collect()
        } else {
            [&slashed, name].into_iter().filter_map(under_root).collect()
        };
        places.dedup();
        places
    }

    /// The place of something that the manifest only refers to, which is never guessed at.
    pub(super) fn of_reference(&self, name: &str, folder: Option<&Location>) -> Option<Location> {
        self.mapped(name).or_else(|| match name.replace('\\', "/") {
            _ if name.starts_with('/') => Some(Location::Path(name.to_owned())),
            slashed if is_absolute(&slashed) => None,
            slashed => self.root.as_ref().or(folder).map(|root| root.join(&slashed)),
        })
    }
}

pub(super) fn is_absolute(slashed: &str) -> bool {
    slashed.starts_with('/') || slashed.contains(":/")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn places(name: &str, maps: &[&str]) -> Vec<String> {
        let placement = PathMapping { root: None, maps: maps.iter().map(|map| map.parse().unwrap()).collect() };
        placement.of_shard(name, Some(&Location::Path("/m".into())), false).iter().map(Location::address).collect()
    }

    #[test]
    fn the_longest_whole_prefix_is_mapped() {
        let maps = ["/a = /x", "/a/b/=/y", r"C:\w=/z"];
        assert_eq!(places("/a/b/f", &maps), ["/y/f"]);
        assert_eq!(places("/a/bb/f", &maps), ["/x/bb/f"]);
        assert_eq!(places(r"C:\w\d\f", &maps), ["/z/d/f"]);
    }

    #[test]
    fn foreign_paths_are_first_tried_beside_the_manifest() {
        assert_eq!(places("/a/f", &[]), ["/m/a/f", "/m/f", "/a/f"]);
        assert_eq!(places(r"C:\d\f", &[]), ["/m/d/f", "/m/f"]);
        assert_eq!(places("https://host.test/d/f.zip?x", &[]), ["/m/f.zip"]);
    }
}
