//! Finds weights files whose names do not say so, such as a PyTorch checkpoint saved as `.tar`.

use futures::StreamExt;
use indexmap::IndexMap;

use super::{Entry, ExpectedFiles, sets};
use crate::container::SNIFF_BYTES;
use crate::format::{Format, is_first_piece};
use crate::human;
use crate::manifest::Role;
use crate::source::{Fault, Reader, Source, SourceError, split_name};
use crate::verdict::{Code, Finding};

/// Files looked into among those whose names differ only in their digits. A dataset has thousands.
const SAMPLES_PER_SERIES: usize = 8;

/// Series looked into in one source.
const MOST_SERIES: usize = 500;

/// Extensions, and names without one, that say plainly enough that a file is something else.
#[rustfmt::skip]
const NOT_WEIGHTS: &[&str] = &[
    "json", "jsonl", "yaml", "yml", "toml", "ini", "cfg", "xml", "txt", "md", "rst", "html", "css", "csv", "tsv", "log",
    "lock", "jinja", "tiktoken", "vocab", "py", "pyc", "ipynb", "sh", "js", "c", "h", "cpp", "cu", "rs", "png", "jpg",
    "jpeg", "gif", "webp", "svg", "wav", "mp3", "flac", "ogg", "mp4", "webm", "pdf", "docx", "xlsx", "pptx", "whl",
    "jar", "parquet", "arrow", "mds", "tfrecord", "gz", "zst", "zstd", "xz", "bz2", "sig", "asc", "chk", "sha256", "md5",
    "metadata", "gitattributes", "gitignore", "ds_store", "license", "notice", "readme", "sha256sums", "md5sums",
    "latest",
];

fn may_be_weights(entry: &Entry) -> bool {
    let base = split_name(&entry.name).1.to_ascii_lowercase();
    let is_tokenizer = ["tokenizer", "spiece", "sentencepiece"].iter().any(|start| base.starts_with(start));
    let is_known = is_tokenizer || NOT_WEIGHTS.contains(&base.rsplit('.').next().unwrap_or_default());
    entry.model.is_none() && entry.claim.role == Role::Shard && !is_known && !is_first_piece(&base)
}

impl ExpectedFiles {
    /// The files of no known kind in which no weights were found.
    pub(crate) fn unrecognised(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| may_be_weights(entry))
    }
}

/// Puts each such file in a model. One file of weights speaks for its whole series, so that a
/// damaged sibling is checked too.
pub(super) async fn add_to_models(source: &dyn Source, expected: &mut ExpectedFiles) {
    let mut by_series: IndexMap<String, Vec<usize>> = IndexMap::new();
    for (position, entry) in expected.entries.iter().enumerate().filter(|(_, entry)| may_be_weights(entry)) {
        by_series.entry(entry.name.replace(|c: char| c.is_ascii_digit(), "")).or_default().push(position);
    }
    if by_series.len() > MOST_SERIES {
        let skipped: usize = by_series.drain(MOST_SERIES..).map(|(_, files)| files.len()).sum();
        let message = format!("{} of unknown kinds were not looked into for weights", human::count(skipped, "file"));
        expected.findings.push(Finding::note(Code::NotChecked, message));
    }

    let entries = &expected.entries;
    let samples =
        by_series.values().flat_map(|series| series.iter().take(SAMPLES_PER_SERIES).map(move |&n| (n, series)));
    let look = async |(position, series)| (holds_weights(source, &entries[position]).await, position, series);
    let results: Vec<(_, usize, &Vec<usize>)> = futures::stream::iter(samples).map(look).buffered(32).collect().await;

    let mut weights = Vec::new();
    for (result, position, series) in results {
        match result {
            Ok(true) => weights.extend(series),
            Ok(false) => {}
            Err(error) => {
                let message = format!("it could not be looked into for weights: {error}");
                expected
                    .findings
                    .push(Finding::note(Code::NotChecked, message).about(&expected.entries[position].name));
            }
        }
    }
    weights.sort();
    weights.dedup();
    sets::add_models(expected, weights);
}

async fn holds_weights(source: &dyn Source, entry: &Entry) -> Result<bool, SourceError> {
    for at in &entry.places {
        let mut start = Vec::new();
        match Reader::new(source, at).fill(&mut start, SNIFF_BYTES).await {
            Ok(()) => return Ok(Format::starts_weights(&start)),
            Err(error) if error.fault == Fault::Missing => {}
            Err(error) => return Err(error),
        }
    }
    Ok(false)
}
