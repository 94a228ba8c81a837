//! The predecessors of [`ViewState`], [`SourceTab`] and [`PastedText`].

use std::ops::Range;

use super::request::Kind;
use crate::checkpoint::Placement;
use crate::source::SourceError;
use crate::view::{PastedText, Sort, SourceTab, ViewState};

/// A [`SourceTab`] other than that of fingerprints, which counts as the overview.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Tab {
    #[default]
    Overview,
    Tensors,
    Structure,
    Scan,
    Diff,
    Raw,
}

impl From<Tab> for SourceTab {
    fn from(tab: Tab) -> Self {
        match tab {
            Tab::Overview => Self::Overview,
            Tab::Tensors => Self::Tensors,
            Tab::Structure => Self::Structure,
            Tab::Scan => Self::Scan,
            Tab::Diff => Self::Diff,
            Tab::Raw => Self::Raw,
        }
    }
}

impl Tab {
    pub const ALL: [Self; 6] = [Self::Overview, Self::Tensors, Self::Structure, Self::Scan, Self::Diff, Self::Raw];

    fn of(successor: SourceTab) -> Self {
        Self::ALL.into_iter().find(|&tab| successor == tab.into()).unwrap_or_default()
    }

    pub fn label(self) -> &'static str {
        SourceTab::from(self).label()
    }

    /// The same as [`SourceTab::shows`].
    pub fn takes(self, kind: Kind) -> bool {
        SourceTab::from(self).shows(kind.into())
    }
}

/// The fields of [`ViewState`] that have these names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct View {
    pub source: String,
    pub packed: String,
    pub saved: String,
    pub root: String,
    pub map: String,
    pub folder: String,
    pub tab: Tab,
    pub shard: String,
    pub filter: String,
    pub format: String,
    pub sort: Option<Sort>,
    pub stored: Option<bool>,
    pub other: String,
    pub adapter: String,
    pub job: String,
    pub scan_job: String,
    pub diff_job: String,
    pub tensor: String,
    pub renamed: String,
    pub slice: Option<u64>,
    pub rows: Option<Range<u64>>,
    pub columns: Option<Range<u64>>,
}

impl From<View> for ViewState {
    fn from(view: View) -> Self {
        Self {
            source: view.source,
            packed: view.packed,
            saved: view.saved,
            root: view.root,
            map: view.map,
            folder: view.folder,
            tab: view.tab.into(),
            shard: view.shard,
            filter: view.filter,
            format: view.format,
            sort: view.sort,
            stored: view.stored,
            other: view.other,
            adapter: view.adapter,
            job: view.job,
            scan_job: view.scan_job,
            diff_job: view.diff_job,
            tensor: view.tensor,
            renamed: view.renamed,
            slice: view.slice,
            rows: view.rows,
            columns: view.columns,
            ..Self::default()
        }
    }
}

impl View {
    fn of(view: ViewState) -> Self {
        Self {
            source: view.source,
            packed: view.packed,
            saved: view.saved,
            root: view.root,
            map: view.map,
            folder: view.folder,
            tab: Tab::of(view.tab),
            shard: view.shard,
            filter: view.filter,
            format: view.format,
            sort: view.sort,
            stored: view.stored,
            other: view.other,
            adapter: view.adapter,
            job: view.job,
            scan_job: view.scan_job,
            diff_job: view.diff_job,
            tensor: view.tensor,
            renamed: view.renamed,
            slice: view.slice,
            rows: view.rows,
            columns: view.columns,
        }
    }

    fn successor(&self) -> ViewState {
        self.clone().into()
    }

    pub fn of_source(source: impl Into<String>) -> Self {
        Self::of(ViewState::of_source(source))
    }

    pub fn placement(&self) -> Result<Placement, SourceError> {
        self.successor().placement()
    }

    pub fn placed(self, placement: &Placement) -> Self {
        Self::of(self.successor().placed(placement))
    }

    pub fn followed(&self) -> &str {
        let successor = self.successor();
        [&self.scan_job, &self.diff_job].into_iter().find(|id| *id == successor.followed()).unwrap_or(&self.job)
    }

    pub fn following(self, id: String) -> Self {
        Self::of(self.successor().following(id))
    }

    pub fn has_jobs(&self) -> bool {
        self.successor().has_jobs()
    }

    pub fn without_jobs(self) -> Self {
        Self::of(self.successor().without_jobs())
    }

    pub fn without_tensor(self) -> Self {
        Self::of(self.successor().without_tensor())
    }

    pub fn without_secrets(self) -> Self {
        Self::of(self.successor().without_secrets())
    }

    pub fn parse(fragment: &str) -> Self {
        Self::of(ViewState::parse(fragment))
    }

    pub fn at(&self, viewer: &url::Url) -> String {
        self.successor().at(viewer)
    }

    pub fn fragment(&self) -> String {
        self.successor().fragment()
    }
}

#[derive(Debug, PartialEq)]
pub enum Pasted {
    Nothing,
    Manifest,
    Place(Box<View>),
}

impl Pasted {
    pub fn of(text: &str) -> Self {
        match PastedText::of(text) {
            PastedText::Nothing => Self::Nothing,
            PastedText::Manifest => Self::Manifest,
            PastedText::Place(view) => Self::Place(View::of(*view).into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_field_survives_its_successor() {
        let fragment = "#source=a&saved=b&root=c&map=d&folder=e&tab=diff&shard=f&filter=g&format=h&sort=-i&stored=yes\
                        &other=j&adapter=k&job=l&scan_job=m&diff_job=n&tensor=o&renamed=p&slice=1&rows=2:3&columns=4:&r=q";
        let view = View::parse(fragment);
        assert_eq!((view.tab, view.followed(), &*view.fragment()), (Tab::Diff, "n", fragment));
        assert_eq!(Pasted::of(&format!("https://viewer/{fragment}")), Pasted::Place(view.into()));
        assert_eq!(View::parse("#tab=fingerprint&fingerprint_job=a"), View::default());
    }
}
