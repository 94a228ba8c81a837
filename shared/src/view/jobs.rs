//! The jobs that an address follows: one for each page that can start one.

use std::ops::{Index, IndexMut};

use crate::request::Kind;

/// The id of each job, or an empty text. Kinds that share a page, as all comparisons do, share one job.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Jobs(pub [String; Jobs::KINDS.len()]);

impl Jobs {
    /// Each with its field in the address. With no source, `job` is one of any kind that was opened from the history.
    pub const KINDS: [(Kind, &str); 4] = [
        (Kind::Check, "job"),
        (Kind::Scan, "scan_job"),
        (Kind::Diff, "diff_job"),
        (Kind::Fingerprint, "fingerprint_job"),
    ];

    fn position(kind: Kind) -> usize {
        Self::KINDS.iter().position(|(own, _)| own.tab() == kind.tab()).unwrap_or_default()
    }
}

impl Index<Kind> for Jobs {
    type Output = String;

    fn index(&self, kind: Kind) -> &String {
        &self.0[Self::position(kind)]
    }
}

impl IndexMut<Kind> for Jobs {
    fn index_mut(&mut self, kind: Kind) -> &mut String {
        &mut self.0[Self::position(kind)]
    }
}
