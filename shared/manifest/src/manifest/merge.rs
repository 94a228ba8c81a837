//! Reports of an adapter merge, which compare windows of the base's files with the output's.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Claim, Detail, Family, Manifest, whole_number};
use crate::human;
use crate::verdict::{Code, Finding};

/// Whether each 1 MiB window was equal in the two files; `None` where the report is silent.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Windows {
    pub head: Option<bool>,
    pub mid: Option<bool>,
    pub tail: Option<bool>,
}

impl Windows {
    /// The head, mid and tail windows, each in the base's file and in the output's. Both take their
    /// mid from the base's size, and a window that would overrun its file is moved back.
    pub fn spans(size_base: u64, size_out: u64) -> [[Range<u64>; 2]; 3] {
        const LENGTH: u64 = 1 << 20;
        [0, size_base / 2, u64::MAX].map(|start| {
            [size_base, size_out].map(|size| {
                let start = start.min(size.saturating_sub(LENGTH));
                start..size.min(start + LENGTH)
            })
        })
    }

    pub fn all(self) -> [Option<bool>; 3] {
        [self.head, self.mid, self.tail]
    }
}

/// A shard of the base, and the output's shard of the same name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MergeShard {
    pub name: String,
    pub size_base: Option<u64>,
    pub size_out: Option<u64>,
    pub out_missing: bool,
    pub equal: Windows,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Merge {
    pub base: Option<String>,
    pub adapter: Option<String>,
    pub out: Option<String>,
    /// What the report itself concludes.
    pub weight_identical: Option<bool>,
    pub shards: Vec<MergeShard>,
}

impl Merge {
    /// The sizes of the base and the output, if the report gives every shard's.
    pub fn sizes(&self) -> Option<(u64, u64)> {
        self.shards.iter().try_fold((0u64, 0u64), |(base, out), shard| {
            Some((base.saturating_add(shard.size_base?), out.saturating_add(shard.size_out?)))
        })
    }

    fn findings(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        let differs = |shard: &&MergeShard| shard.size_base.zip(shard.size_out).is_some_and(|(base, out)| base != out);
        let unpaired = self.shards.iter().filter(|shard| shard.out_missing || differs(shard)).count();
        if unpaired > 0 {
            let message = format!(
                "{} of {} differ in size or are absent from the output, so it was re-sharded or its headers rewritten. \
                 Their windows would differ even if no weight had changed, and prove nothing",
                human::number(unpaired as u64),
                human::count(self.shards.len(), "shard"),
            );
            findings.push(Finding::warning(Code::Resharded, message));
        }
        if let Some((base, out)) = self.sizes().filter(|&(base, out)| base.abs_diff(out) > self.header_slack(base)) {
            let (direction, suspect) =
                if out < base { ("smaller", "dropped or narrowed") } else { ("larger", "added or widened") };
            let message = format!(
                "the output is {} ({:.2}%) {direction} than the base: {} against {}. \
                 A merge keeps every shape, so tensors were probably {suspect}",
                human::count(base.abs_diff(out), "byte"),
                base.abs_diff(out) as f64 / base.max(1) as f64 * 100.0,
                human::number(out),
                human::number(base),
            );
            findings.push(Finding::warning(Code::SizeChanged, message));
        }
        if self.weight_identical == Some(true) {
            let message = "the report found the output identical to the base: the merge may have changed nothing";
            findings.push(Finding::warning(Code::ReportedUnchanged, message));
        }
        findings
    }

    /// The difference that rewritten headers explain: offsets gain or lose a few digits a tensor.
    fn header_slack(&self, base: u64) -> u64 {
        (base / 1_000_000).max(128 * self.shards.len() as u64)
    }
}

pub(super) fn read(root: &Value) -> Option<Manifest> {
    let text = |key: &str| root[key].as_str().map(str::to_owned);
    let mut files = Vec::new();
    let mut shards = Vec::new();
    for (name, shard) in root["shard_windows"].as_object()? {
        let mut claim = Claim::named(name);
        let mut size = |key: &str| {
            let size = whole_number(&shard[key]);
            if size.is_none() && !shard[key].is_null() {
                claim.unusable.push(format!("its {key} is not a number of bytes"));
            }
            size
        };
        let window = |key: &str| shard["equal"][key].as_bool();
        shards.push(MergeShard {
            name: name.clone(),
            size_base: size("size_base"),
            size_out: size("size_out"),
            out_missing: shard["out_missing"] == true,
            equal: Windows { head: window("head"), mid: window("mid"), tail: window("tail") },
        });
        files.push(claim);
    }
    let weight_identical = root["weight_identical"].as_bool();
    let merge = Merge { base: text("base"), adapter: text("adapter"), out: text("out"), weight_identical, shards };
    let columns = [
        ("shard_windows.*", "name (the key), in both the base and the output"),
        ("shard_windows.*.size_base", "size in the base"),
        ("shard_windows.*.size_out", "size in the output"),
        ("shard_windows.*.equal", "whether 1 MiB windows of the two files were equal"),
    ];
    Some(Manifest {
        findings: merge.findings(),
        detail: Detail::Merge(merge),
        ..Manifest::new(Family::Merge, files, &columns)
    })
}
