//! The table of a source's files, with what all its checks say about each.

use std::collections::HashMap;

use super::Bundle;
use crate::manifest::{Claim, Manifest, Role};
use crate::report::{Aspect, FileResult, Outcome};
use crate::table::{Cell, Column, Table, Tone};

/// What is known about one file.
#[derive(Clone, Copy)]
struct FileStatus<'a> {
    verified: Option<&'a FileResult>,
    header: Option<&'a FileResult>,
}

impl<'a> FileStatus<'a> {
    /// A failure in either check stands. Otherwise the verification knows more.
    fn result(self) -> Option<&'a FileResult> {
        let failed = [self.verified, self.header].into_iter().flatten().find(|file| file.status == Outcome::Failed);
        failed.or(self.verified).or(self.header)
    }

    fn badge(self) -> Cell {
        match self.result() {
            Some(file) if file.status != Outcome::Passed || file.passed.contains(&Aspect::Digest) => file.verdict(),
            _ => Cell::Verdict(Tone::Neutral, "not verified".to_owned()),
        }
    }

    fn reason(self) -> Cell {
        self.result().and_then(|file| file.reason.as_ref()).map(Cell::of_text).into()
    }

    /// The reason, or else what was found right.
    fn detail(self) -> Cell {
        self.result().map(|file| Cell::Text(file.detail())).into()
    }
}

impl Bundle {
    fn header_results(&self) -> HashMap<&str, &FileResult> {
        let files = self.contents().into_iter().flat_map(|contents| &contents.files);
        files.map(|file| (file.result.name.as_str(), &file.result)).collect()
    }

    /// A row for each claim of `manifest` whose role `is_wanted`, with its status and the reason for it.
    pub fn claim_table(&self, manifest: &Manifest, is_wanted: fn(Role) -> bool) -> Table {
        let verified = self.verification().map(|details| details.results_for(manifest)).unwrap_or_default();
        let headers = self.header_results();
        let mut rows: Vec<(&Claim, FileStatus)> = Vec::new();
        for (n, claim) in manifest.files.iter().enumerate().filter(|(_, claim)| is_wanted(claim.role)) {
            let header = headers.get(claim.label()).copied();
            rows.push((claim, FileStatus { verified: verified.get(n).copied().flatten(), header }));
        }
        let mut table = manifest.claim_table(rows.iter().map(|(claim, status)| (*claim, status.badge())));
        // On a narrow screen only the first columns show, and the status matters most.
        if let Some(from_second) = table.columns.get_mut(1..) {
            from_second.rotate_right(1);
            table.rows.iter_mut().for_each(|row| row[1..].rotate_right(1));
        }
        if rows.iter().any(|(_, status)| status.reason() != Cell::Empty) {
            table.columns.insert(2, Column { title: "reason".to_owned(), is_numeric: false });
            table.rows.iter_mut().zip(&rows).for_each(|(row, (_, status))| row.insert(2, status.reason()));
        }
        table
    }

    /// A row for each file that was verified or whose header was read. Each starts with its name.
    pub fn file_table(&self) -> Table {
        let verified = self.verification().map_or(&[][..], |details| &details.files);
        let read = self.contents().map_or(&[][..], |contents| &contents.files);
        let verified_by_name: HashMap<&str, _> = verified.iter().map(|file| (file.name.as_str(), file)).collect();
        let read_by_name: HashMap<&str, _> = read.iter().map(|file| (file.result.name.as_str(), file)).collect();
        let only_read = read.iter().map(|file| &file.result).filter(|file| !verified_by_name.contains_key(&*file.name));
        let all = verified.iter().map(|file| (&file.name, Some(file))).chain(only_read.map(|file| (&file.name, None)));
        let rows = all.map(|(name, verified)| {
            let read = read_by_name.get(name.as_str());
            let status = FileStatus { verified, header: read.map(|file| &file.result) };
            [
                Cell::of_name(name),
                status.badge(),
                status.detail(),
                read.and_then(|file| file.format.as_ref()).map(Cell::of_text).into(),
                read.and_then(|file| file.tensors).map(Cell::Number).into(),
                read.and_then(|file| file.size).map(Cell::Bytes).into(),
            ]
        });
        Table::new(["file", "status", "checked", "format", "tensors", "size"], rows)
    }
}
