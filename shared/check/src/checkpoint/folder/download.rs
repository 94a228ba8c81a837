//! Tells a download that is unfinished from one that left files out on purpose.

use std::collections::HashSet;

use super::Folder;
use crate::checkpoint::IfAbsent;
use crate::checkpoint::sets::{has_weights_name, holds_model};
use crate::human;
use crate::source::split_name;
use crate::verdict::{Code, Finding};

const UNFINISHED_ENDINGS: [&str; 7] =
    [".incomplete", ".part", ".partial", ".crdownload", ".aria2", ".download", ".filepart"];

/// Folders of a repository that hold the same model for other runtimes, or earlier states of it.
const OPTIONAL_FOLDERS: [&str; 7] = ["onnx", "openvino", "coreml", "original", "gguf", "mlx", "checkpoint"];

/// The name that a file will have when its download ends.
fn finished_name(name: &str) -> Option<&str> {
    UNFINISHED_ENDINGS.iter().find_map(|ending| name.strip_suffix(ending))
}

pub(super) fn is_unfinished(name: &str) -> bool {
    finished_name(name).is_some()
}

impl Folder {
    /// Warns of unfinished downloads, here or among the cache's `blobs`, and needs their files.
    pub(super) fn add_unfinished(&mut self, blobs: &[String]) {
        let leftovers: Vec<String> =
            self.present.iter().chain(blobs).filter(|name| is_unfinished(name)).cloned().collect();
        for leftover in &leftovers {
            let message = "left by a download that has not finished; finish the download, or delete this file";
            self.findings.push(Finding::warning(Code::PartialDownload, message).about(leftover));
            if let Some(weights) = finished_name(leftover).filter(|name| has_weights_name(name)) {
                self.need(weights, "an unfinished download");
            }
        }
        // The Hub's client puts a file's digest in the name of its unfinished download.
        let words: HashSet<&str> = leftovers.iter().flat_map(|leftover| leftover.split(['/', '.'])).collect();
        let started =
            self.claims.iter().filter(|(_, claim)| claim.digests.iter().any(|digest| words.contains(&*digest.value)));
        for name in started.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.need(&name, "an unfinished download");
        }
    }

    /// A copy may leave out files that nothing in it needs, as long as it has its weights.
    /// `is_unlisted_download` says that it came from the Hub with no record of what the Hub has.
    pub(super) fn settle_absent_files(&mut self, is_unlisted_download: bool) {
        let lists = |kind: fn(&str) -> bool| self.claims.keys().any(|name| kind(name));
        if is_unlisted_download && !lists(holds_model) && self.has_config("") {
            let message = "this download has a model's config but no weights; download them";
            self.findings.push(Finding::warning(Code::PartialCopy, message));
            self.findings.push(Finding::not_checked("the weights are not here, so they are not checked"));
        }
        // The copy needs a file of the first of these kinds that the source has.
        let kinds: [fn(&str) -> bool; 3] = [holds_model, has_weights_name, |_| true];
        let Some(is_essential) = kinds.into_iter().find(|&kind| lists(kind)) else { return };
        if !self.claims.keys().any(|name| is_essential(name) && self.present.contains(name)) {
            // Every absent file stays expected, and so fails.
            return;
        }
        self.doubt_parts_without_weights();

        let is_absent = |name: &String| !self.present.contains(name);
        let is_spared = |name: &String| is_absent(name) && !matches!(self.needed.get(name), Some(IfAbsent::Fail(_)));
        let left_out: Vec<String> = self.claims.keys().filter(|name| is_spared(name)).cloned().collect();
        self.claims.retain(|name, _| !is_absent(name) || self.needed.contains_key(name));
        if !left_out.is_empty() {
            let (count, names) = (human::count(left_out.len(), "file"), human::short_list(&left_out));
            let finding =
                Finding::warning(Code::PartialCopy, format!("the copy is partial: it lacks {count}: {names}"));
            self.findings.push(Finding { files: left_out, ..finding });
        }
    }

    /// Where a part of a model has its config and none of its weights, nothing tells an unfinished
    /// download from a filtered one. So those weights count as not checked.
    fn doubt_parts_without_weights(&mut self) {
        let weights = || self.claims.keys().filter(|name| holds_model(name));
        let with_weights: HashSet<&str> =
            weights().filter(|name| self.present.contains(*name)).map(|name| split_name(name).0).collect();
        let is_pipeline = self.present.contains("model_index.json");
        let is_doubtful = |name: &&String| {
            let folder = split_name(name).0;
            let is_optional = OPTIONAL_FOLDERS.iter().any(|optional| folder.to_ascii_lowercase().contains(optional));
            let is_component =
                is_pipeline && !folder.is_empty() && self.claims.contains_key(&format!("{folder}config.json"));
            !with_weights.contains(folder) && !is_optional && (is_component || self.has_config(folder))
        };
        for name in weights().filter(is_doubtful).cloned().collect::<Vec<_>>() {
            let why = "not found, and no other weights are in its folder; finish the download, unless that is meant";
            self.needed.entry(name).or_insert_with(|| IfAbsent::NotChecked(why.to_owned()));
        }
    }

    /// `folder` is empty or ends in a slash.
    fn has_config(&self, folder: &str) -> bool {
        ["config.json", "adapter_config.json"].iter().any(|config| self.present.contains(&format!("{folder}{config}")))
    }
}
