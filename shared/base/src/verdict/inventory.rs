//! The list of all that a check must account for.

use std::collections::BTreeMap;

use indexmap::{IndexMap, IndexSet};

use super::{CheckDepth, Code, Coverage, Finding, ItemKind, Skipped, Status, Verdict};
use crate::human;
use crate::ids::{ClaimId, FileId, Side, TensorId};

/// A coverage lists this many reasons, each with this many names, so that a report fits in a link.
const MOST_REASONS: usize = 20;
const MOST_NAMES: usize = 20;

const FORGOTTEN: &str = "no check reached it";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Item {
    Tensor(TensorId),
    File(FileId),
    Claim(ClaimId),
}

impl From<TensorId> for Item {
    fn from(id: TensorId) -> Self {
        Self::Tensor(id)
    }
}

impl From<FileId> for Item {
    fn from(id: FileId) -> Self {
        Self::File(id)
    }
}

impl From<ClaimId> for Item {
    fn from(id: ClaimId) -> Self {
        Self::Claim(id)
    }
}

/// How an item ended. Of two states the greater is the worse, and the one that stands.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum State {
    /// Out of scope, for this reason.
    Excluded(String),
    Passed,
    /// In scope but not checked, for this reason.
    NotChecked(String),
    /// A finding gives the reason.
    Failed,
}

impl State {
    /// The state of an item that was checked, and about which these are all the findings.
    pub fn after(findings: &[Finding]) -> Self {
        let worst = findings.iter().rev().max_by_key(|finding| finding.status());
        match worst.map(|finding| (finding.status(), finding.cause())) {
            Some((Status::Failed, _)) => Self::Failed,
            Some((Status::Incomplete, reason)) => Self::NotChecked(reason.to_owned()),
            Some((Status::Passed, _)) | None => Self::Passed,
        }
    }
}

struct Entry<'a> {
    name: &'a str,
    /// Its position among the inventory's states. `None` until the check records it.
    state: Option<u32>,
    /// It was judged together with another item, which stands for both in the counts.
    is_counted_elsewhere: bool,
}

#[derive(Default)]
pub struct Inventory<'a> {
    tensors: BTreeMap<Side, Vec<Entry<'a>>>,
    files: BTreeMap<Side, Vec<Entry<'a>>>,
    claims: Vec<Entry<'a>>,
    /// Each state once, since a million items end in a handful of ways.
    states: IndexSet<State>,
}

impl<'a> Entry<'a> {
    fn new(name: &'a str) -> Self {
        Self { name, state: None, is_counted_elsewhere: false }
    }
}

impl<'a> Inventory<'a> {
    /// Lists all weights of `side`, in the order of their ids.
    pub fn list_tensors(&mut self, side: Side, names: impl Iterator<Item = &'a str>) {
        self.tensors.insert(side, names.map(Entry::new).collect());
    }

    /// Lists all files of `side`, in the order of their ids.
    pub fn list_files(&mut self, side: Side, names: impl Iterator<Item = &'a str>) {
        self.files.insert(side, names.map(Entry::new).collect());
    }

    pub fn list_claim(&mut self) -> ClaimId {
        self.claims.push(Entry::new(""));
        ClaimId(self.claims.len() - 1)
    }

    fn entry(&mut self, item: Item) -> &mut Entry<'a> {
        let entry = match item {
            Item::Tensor(id) => self.tensors.get_mut(&id.side).and_then(|all| all.get_mut(id.index)),
            Item::File(id) => self.files.get_mut(&id.side).and_then(|all| all.get_mut(id.index)),
            Item::Claim(id) => self.claims.get_mut(id.0),
        };
        entry.expect("a check lists its items before it records them")
    }

    /// Records how `item` ended. If it is recorded again, the worse state stands.
    pub fn record(&mut self, item: impl Into<Item>, state: State) {
        let item = item.into();
        if self.entry(item).state.is_none_or(|earlier| self.states[earlier as usize] < state) {
            self.entry(item).state = Some(self.states.insert_full(state).0 as u32);
        }
    }

    /// Records `item` as judged together with `counted`, so that the two count as one.
    pub fn record_with(&mut self, item: impl Into<Item>, counted: impl Into<Item>, state: State) {
        let (item, counted) = (item.into(), counted.into());
        self.record(item, state.clone());
        self.record(counted, state);
        self.entry(item).is_counted_elsewhere = item != counted;
        self.entry(counted).is_counted_elsewhere = false;
    }

    /// The verdict of a check that reached `depth`. Where `findings` do not explain its status,
    /// it gains those that do.
    pub fn finish(self, depth: CheckDepth, mut findings: Vec<Finding>) -> Verdict {
        let coverage = self.coverage(depth);
        let (explained, earned) = (Status::allowed_by(&findings), coverage.status());
        if earned == Status::Failed && explained != Status::Failed {
            findings.push(Finding::error(Code::Failed, "an item failed without a stated cause; please report this"));
        }
        for skipped in &coverage.not_checked {
            if explained == Status::Passed || skipped.reason == FORGOTTEN {
                findings.push(Finding::not_checked(describe(skipped, "not checked")));
            }
        }
        if earned == Status::Incomplete && Status::allowed_by(&findings) == Status::Passed {
            findings.push(Finding::not_checked("there was nothing to check"));
        }
        // Claims are excluded only by the depth that was asked for, which needs no note.
        for skipped in coverage.excluded.iter().filter(|skipped| skipped.kind != ItemKind::Claim) {
            let files = if skipped.kind == ItemKind::File { skipped.names.clone() } else { Vec::new() };
            findings.push(Finding { files, ..Finding::note(Code::NotChecked, describe(skipped, "excluded")) });
        }
        findings.sort_by_key(|finding| finding.severity);
        Verdict::new(findings, Some(coverage))
    }

    fn coverage(&self, depth: CheckDepth) -> Coverage {
        let tensors = self.tensors.values().flatten().map(|entry| (ItemKind::Tensor, entry));
        let files = self.files.values().flatten().map(|entry| (ItemKind::File, entry));
        let claims = self.claims.iter().map(|entry| (ItemKind::Claim, entry));

        let mut coverage = Coverage { depth, ..Coverage::nothing() };
        let (mut not_checked, mut excluded) = (Reasons::default(), Reasons::default());
        for (kind, entry) in files.chain(tensors).chain(claims) {
            let tally = coverage.tally_mut(kind);
            match entry.state.map(|position| &self.states[position as usize]) {
                _ if entry.is_counted_elsewhere => {}
                Some(State::Passed) => tally.passed += 1,
                Some(State::Failed) => tally.failed += 1,
                Some(State::Excluded(reason)) => {
                    tally.excluded += 1;
                    excluded.add(kind, reason, entry.name);
                }
                Some(State::NotChecked(reason)) => {
                    tally.not_checked += 1;
                    not_checked.add(kind, reason, entry.name);
                }
                None => {
                    tally.not_checked += 1;
                    not_checked.add(kind, FORGOTTEN, entry.name);
                }
            }
        }
        Coverage { not_checked: not_checked.into_list(), excluded: excluded.into_list(), ..coverage }
    }
}

/// Skipped items, gathered by their kind and reason.
#[derive(Default)]
struct Reasons<'a>(IndexMap<(ItemKind, &'a str), Skipped>);

impl<'a> Reasons<'a> {
    fn add(&mut self, kind: ItemKind, reason: &'a str, name: &str) {
        let new = || Skipped { kind, reason: reason.to_owned(), count: 0, names: Vec::new() };
        let skipped = self.0.entry((kind, reason)).or_insert_with(new);
        skipped.count += 1;
        // A claim has no name of its own, and the finding about its file or field has that one.
        if kind != ItemKind::Claim && skipped.names.len() < MOST_NAMES {
            skipped.names.push(name.to_owned());
        }
    }

    fn into_list(self) -> Vec<Skipped> {
        self.0.into_values().take(MOST_REASONS).collect()
    }
}

/// `2 files excluded (a.h5, b.onnx): the reason`.
fn describe(skipped: &Skipped, what: &str) -> String {
    let more = if skipped.count > skipped.names.len() as u64 { ", …" } else { "" };
    let names = if skipped.names.is_empty() { String::new() } else { format!(" ({}{more})", skipped.names.join(", ")) };
    format!("{} {what}{names}: {}", human::count(skipped.count, skipped.kind.noun()), skipped.reason)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tensor(side: Side, index: usize) -> TensorId {
        TensorId { side, index }
    }

    /// The verdict for weights `a` and `b`, of which the first `states.len()` are recorded.
    fn verdict(states: &[State]) -> Verdict {
        let mut inventory = Inventory::default();
        inventory.list_tensors(Side::Base, ["a", "b"].into_iter());
        for (index, state) in states.iter().enumerate() {
            inventory.record(tensor(Side::Base, index), state.clone());
        }
        inventory.finish(CheckDepth::Values, Vec::new())
    }

    #[test]
    fn a_forgotten_item_leaves_the_check_incomplete_and_is_named() {
        let verdict = verdict(&[State::Passed]);
        assert_eq!(verdict.status(), Status::Incomplete);
        assert_eq!(verdict.findings()[0].message, "1 weight not checked (b): no check reached it");
        assert_eq!(verdict.coverage().unwrap().to_string(), "1 of 2 weights, 1 not checked; values in full");
    }

    #[test]
    fn a_pass_needs_something_that_passed() {
        let excluded = || State::Excluded("a copy".to_owned());
        assert_eq!(verdict(&[State::Passed, excluded()]).status(), Status::Passed);
        assert_eq!(verdict(&[excluded(), excluded()]).status(), Status::Incomplete);
        assert_eq!(Inventory::default().finish(CheckDepth::Values, Vec::new()).status(), Status::Incomplete);
    }

    #[test]
    fn the_findings_alone_give_the_same_status() {
        for state in [State::Passed, State::Failed, State::NotChecked("unreadable".to_owned())] {
            let verdict = verdict(&[State::Passed, state]);
            assert_eq!(Status::allowed_by(verdict.findings()), verdict.status());
        }
    }

    #[test]
    fn paired_items_count_once_and_the_worse_state_stands() {
        let mut inventory = Inventory::default();
        inventory.list_tensors(Side::Base, ["a"].into_iter());
        inventory.list_tensors(Side::Other, ["a"].into_iter());
        inventory.record_with(tensor(Side::Other, 0), tensor(Side::Base, 0), State::Failed);
        inventory.record(tensor(Side::Base, 0), State::Passed);
        let tally = inventory.finish(CheckDepth::Values, Vec::new()).coverage().unwrap().tensors;
        assert_eq!((tally.failed, tally.in_scope()), (1, 1));
    }
}
