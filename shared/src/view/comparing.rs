//! How an address says that two checkpoints are to be compared, in the words of the page's form.

use super::{ViewState, label};
use crate::checkpoint::{Input, PathMapping};
use crate::request::{ConversionRequest, DiffDepth, DiffRequest, MergeRequest, PairingOptions, Sources, Task};
use crate::source::{Location, SourceError};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Comparing {
    pub is_conversion: bool,
    /// Patterns, with spaces between them.
    pub only_changed: String,
    pub must_change: String,
    pub ignore: String,
    /// `OLD=NEW`, with commas between them.
    pub rename: String,
    pub part: String,
    pub strength: String,
    pub is_sampled: bool,
    pub is_calibrated: bool,
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(str::to_owned).collect()
}

impl Comparing {
    fn pairing(&self) -> Result<PairingOptions, SourceError> {
        let renames = self.rename.split(',').filter(|rename| !rename.trim().is_empty());
        let rename = renames.map(PairingOptions::parse_rename).collect::<Result<_, _>>();
        Ok(PairingOptions {
            ignore: words(&self.ignore),
            rename: rename.map_err(|why| SourceError::other(why).about(label::RENAME))?,
            part: Some(self.part.clone()).filter(|part| !part.is_empty()),
        })
    }

    fn of_pairing(PairingOptions { ignore, rename, part }: &PairingOptions) -> Self {
        let renames: Vec<String> = rename.iter().map(|(old, new)| format!("{old}={new}")).collect();
        let part = part.clone().unwrap_or_default();
        Self { ignore: ignore.join(" "), rename: renames.join(", "), part, ..Self::default() }
    }
}

impl ViewState {
    /// The comparison of `base` that it asks for. An option that would have no effect is refused.
    pub fn comparison(&self, base: Input, placement: PathMapping) -> Result<Task, SourceError> {
        let (other, options): (Location, _) = (self.other.parse()?, &self.comparing);
        let (pairing, calibrated) = (options.pairing()?, options.is_calibrated);
        let refuse = |label: &str, why: &str| Err(SourceError::other(why).about(label));
        if self.adapter.is_empty() && !options.strength.is_empty() {
            return refuse(label::STRENGTH, "this is only for a merge");
        }
        if self.adapter.is_empty() && !options.is_conversion {
            if calibrated {
                return refuse(label::CALIBRATED, "this is only for a conversion or a merge");
            }
            let depth = if options.is_sampled { DiffDepth::Sample } else { DiffDepth::Full };
            let (only_changed, must_change) = (words(&options.only_changed), words(&options.must_change));
            return Ok(Task::Diff(DiffRequest { base, other, placement, depth, only_changed, must_change, pairing }));
        }
        let needs_all = "a conversion or a merge is proved by all values of all weights";
        let base = match base {
            _ if options.is_sampled => return refuse(label::SAMPLE, needs_all),
            _ if !options.only_changed.is_empty() => return refuse(label::ONLY_CHANGED, needs_all),
            _ if !options.must_change.is_empty() => return refuse(label::MUST_CHANGE, needs_all),
            Input::Text { name, .. } => return refuse(&name, needs_all),
            Input::At(base) => base,
        };
        Ok(match self.adapter.as_str() {
            "" => Task::CheckConversion(ConversionRequest {
                source: base,
                converted: other,
                placement,
                pairing,
                calibrated,
            }),
            adapter => {
                let adapter = adapter.parse()?;
                let strength = Some(&options.strength).filter(|text| !text.is_empty());
                let strength = strength.map(|text| MergeRequest::parse_strength(text)).transpose();
                let strength = strength.map_err(|why| SourceError::other(why).about(label::STRENGTH))?;
                Task::CheckMerge(MergeRequest {
                    base,
                    merged: other,
                    adapter,
                    strength,
                    placement,
                    pairing,
                    calibrated,
                })
            }
        })
    }

    /// The same view, asking for the comparison that `task` is, if it is one.
    pub fn comparing_as(self, task: &Task) -> Self {
        let comparing = match task {
            Task::Diff(request) => Comparing {
                only_changed: request.only_changed.join(" "),
                must_change: request.must_change.join(" "),
                is_sampled: request.depth == DiffDepth::Sample,
                ..Comparing::of_pairing(&request.pairing)
            },
            Task::CheckConversion(ConversionRequest { pairing, calibrated, .. }) => {
                Comparing { is_conversion: true, is_calibrated: *calibrated, ..Comparing::of_pairing(pairing) }
            }
            Task::CheckMerge(MergeRequest { pairing, calibrated, strength, .. }) => {
                let strength = strength.map(|strength| strength.to_string()).unwrap_or_default();
                Comparing { strength, is_calibrated: *calibrated, ..Comparing::of_pairing(pairing) }
            }
            _ => return self,
        };
        let Sources { other, adapter, .. } = task.sources();
        let [other, adapter] = [other, adapter].map(|at| at.map(Location::address).unwrap_or_default());
        Self { other, adapter, comparing, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn task(fragment: &str) -> Result<Task, SourceError> {
        ViewState::parse(fragment).comparison(Input::At("/a".parse()?), PathMapping::default())
    }

    #[test]
    fn an_address_gives_the_task_that_gives_that_address() {
        for fragment in
            ["#other=/b&only=x%20y&must=x&sample=yes", "#other=/b&conversion=yes&rename=a%3Db", "#other=/b&adapter=/c"]
        {
            assert_eq!(ViewState::default().comparing_as(&task(fragment).unwrap()).fragment(), fragment);
        }
    }

    #[test]
    fn an_option_that_would_be_ignored_is_refused() {
        for fragment in
            ["#other=/b&conversion=yes&sample=yes", "#other=/b&adapter=/c&only=x", "#other=/b&calibrated=yes"]
        {
            assert!(task(fragment).is_err(), "{fragment}");
        }
    }
}
