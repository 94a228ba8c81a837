//! The address of a view. It is all in the URL fragment, which browsers send to no server.

mod advice;
mod comparing;
mod field;
mod intake;
mod jobs;
mod names;
mod places;

use std::ops::Range;

pub use advice::{in_page_words, label};
pub use comparing::Comparing;
pub use field::{Sort, SourceTab, parse_range};
pub use intake::{Dropped, PastedText};
pub use jobs::Jobs;
pub use names::{short_name, telling_name};
pub use places::{paths_moved_by, place_among_dropped, served_paths};

use self::field::Field;
use crate::checkpoint::PathMapping;
use crate::preview::PairSide;
use crate::quant::Window;
use crate::request::Kind;
use crate::source::{Location, SourceError};

/// Where a fragment differs from a form: `+` is not a space, and paths and URLs stay readable.
const RESPELLED: [(&str, &str); 4] = [("+", "%20"), ("%2F", "/"), ("%3A", ":"), ("%40", "@")];

/// Empty fields are left out of the address.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ViewState {
    /// The address of what is open.
    pub source: String,
    /// Or a packed [`crate::share::Bundle`].
    pub packed: String,
    /// Or the id of a saved report.
    pub saved: String,
    /// Where its files are, as `--root` says it, and as `--map` does with `;` between.
    pub root: String,
    pub map: String,
    /// The folder that the start page browses.
    pub folder: String,
    pub tab: SourceTab,
    /// The file whose header is open.
    pub shard: String,
    pub filter: String,
    /// The only dtype or format that is listed.
    pub format: String,
    pub sort: Option<Sort>,
    /// Whether tensors are listed as they are stored, or as logical weights.
    pub stored: Option<bool>,
    /// What the source is compared with, and the adapter that was merged into it.
    pub other: String,
    pub adapter: String,
    pub comparing: Comparing,
    pub jobs: Jobs,
    /// The weight that is previewed, and which part of it.
    pub tensor: String,
    /// Its name in the other checkpoint, if that differs.
    pub renamed: String,
    pub slice: Option<u64>,
    pub rows: Option<Range<u64>>,
    pub columns: Option<Range<u64>>,
    /// The only side of the comparison that has it, if the other lacks it.
    pub lone_side: Option<PairSide>,
    /// Where a check found it damaged, which the picture of its difference marks.
    pub damage: Option<Window>,
}

impl ViewState {
    pub fn of_source(source: impl Into<String>) -> Self {
        Self { source: source.into(), ..Self::default() }
    }

    fn fields(&mut self) -> Vec<(&'static str, &mut dyn Field)> {
        let mut fields: Vec<(_, &mut dyn Field)> = vec![
            ("source", &mut self.source),
            ("saved", &mut self.saved),
            ("root", &mut self.root),
            ("map", &mut self.map),
            ("folder", &mut self.folder),
            ("tab", &mut self.tab),
            ("shard", &mut self.shard),
            ("filter", &mut self.filter),
            ("format", &mut self.format),
            ("sort", &mut self.sort),
            ("stored", &mut self.stored),
            ("other", &mut self.other),
            ("adapter", &mut self.adapter),
            ("conversion", &mut self.comparing.is_conversion),
            ("only", &mut self.comparing.only_changed),
            ("must", &mut self.comparing.must_change),
            ("ignore", &mut self.comparing.ignore),
            ("rename", &mut self.comparing.rename),
            ("part", &mut self.comparing.part),
            ("strength", &mut self.comparing.strength),
            ("sample", &mut self.comparing.is_sampled),
            ("calibrated", &mut self.comparing.is_calibrated),
            ("tensor", &mut self.tensor),
            ("renamed", &mut self.renamed),
            ("side", &mut self.lone_side),
            ("slice", &mut self.slice),
            ("rows", &mut self.rows),
            ("columns", &mut self.columns),
            ("damage", &mut self.damage),
        ];
        for ((_, name), id) in Jobs::KINDS.into_iter().zip(&mut self.jobs.0) {
            fields.push((name, id));
        }
        fields.push(("r", &mut self.packed));
        fields
    }

    pub fn placement(&self) -> Result<PathMapping, SourceError> {
        let maps = self.map.split(';').map(str::trim).filter(|mapping| !mapping.is_empty()).map(str::parse);
        Ok(PathMapping {
            root: (!self.root.is_empty()).then(|| self.root.parse()).transpose()?,
            maps: maps.collect::<Result<_, _>>()?,
        })
    }

    pub fn placed(self, placement: &PathMapping) -> Self {
        let map = placement.maps.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ");
        Self { root: placement.root.as_ref().map(Location::address).unwrap_or_default(), map, ..self }
    }

    /// The same, following the job `id` of this `kind`.
    pub fn following(mut self, kind: Kind, id: String) -> Self {
        self.jobs[kind] = id;
        self
    }

    pub fn has_jobs(&self) -> bool {
        self.jobs != Jobs::default()
    }

    pub fn without_jobs(self) -> Self {
        Self { jobs: Jobs::default(), ..self }
    }

    pub fn with_comparison_of(self, view: &Self) -> Self {
        Self { other: view.other.clone(), adapter: view.adapter.clone(), comparing: view.comparing.clone(), ..self }
    }

    pub fn without_comparison(self) -> Self {
        self.with_comparison_of(&Self::default()).following(Kind::Diff, String::new())
    }

    /// Looks at the same thing, in the source that `other` has open and with its places and jobs.
    pub fn within(self, other: &Self) -> Self {
        let Self { source, packed, saved, root, map, folder, jobs, .. } = other.clone();
        Self { source, packed, saved, root, map, folder, jobs, ..self }
    }

    /// The view from which its weight was opened.
    pub fn without_tensor(self) -> Self {
        Self {
            tensor: String::new(),
            renamed: String::new(),
            lone_side: None,
            slice: None,
            rows: None,
            columns: None,
            damage: None,
            ..self
        }
    }

    /// The name and text of each field that is not empty.
    pub(crate) fn pairs(&self) -> Vec<(&'static str, String)> {
        let mut view = self.clone();
        let pairs = view.fields().into_iter().map(|(key, field)| (key, field.text()));
        pairs.filter(|(_, text)| !text.is_empty()).collect()
    }

    /// Unknown names are ignored, since they may come from a later release.
    pub(crate) fn from_pairs(pairs: &[(String, String)]) -> Self {
        let mut view = Self::default();
        for (key, field) in view.fields() {
            if let Some((_, text)) = pairs.iter().rfind(|(name, _)| name == key) {
                field.set(text);
            }
        }
        view
    }

    /// Reads a fragment, with or without its `#`.
    pub fn parse(fragment: &str) -> Self {
        // A form spells a space as `+`, but here it is itself, as in `#source=/data/c++`.
        let query = fragment.trim_start_matches('#').replace('+', "%2B");
        let pairs: Vec<(String, String)> = serde_urlencoded::from_str(&query).unwrap_or_default();
        Self::from_pairs(&pairs)
    }

    /// The address of this view in the viewer at `viewer`, whose query may hold a token and is dropped.
    pub fn at(&self, viewer: &url::Url) -> String {
        format!("{}{}", &viewer[..url::Position::AfterPath], self.fragment())
    }

    /// The fragment, with its `#`.
    pub fn fragment(&self) -> String {
        let mut query = serde_urlencoded::to_string(self.pairs()).expect("pairs of text serialise");
        for (in_form, in_fragment) in RESPELLED {
            query = query.replace(in_form, in_fragment);
        }
        format!("#{query}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_survives_the_address() {
        let view = ViewState {
            shard: "a&b=c#d %é+".into(),
            filter: "layers.0 F32".into(),
            ..ViewState::of_source("hf://o/r@v")
        };
        assert!(view.fragment().starts_with("#source=hf://o/r@v&shard=a%26b"));
        assert_eq!(ViewState::parse(&view.fragment()), view);
    }

    #[test]
    fn a_plus_is_never_a_space() {
        let view = ViewState::parse("#source=/data/c++/a%20b%2Bc%252F");
        assert_eq!(view.source, "/data/c++/a b+c%2F");
        assert_eq!(view.fragment(), "#source=/data/c%2B%2B/a%20b%2Bc%252F");
    }

    /// Users keep such addresses.
    #[test]
    fn each_typed_field_keeps_its_spelling() {
        let fragment = "#tab=diff&sort=-size&stored=yes&slice=2&rows=8:16&columns=4:";
        let view = ViewState::parse(fragment);
        assert_eq!(
            (view.tab, view.stored, view.slice, &view.rows),
            (SourceTab::Diff, Some(true), Some(2), &Some(8..16))
        );
        assert_eq!(view.fragment(), fragment);
        assert_eq!(ViewState::parse("#tab=other&rows=x"), ViewState::default());
    }
}
