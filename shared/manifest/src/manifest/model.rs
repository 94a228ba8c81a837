//! The one model that every manifest family is read into.

use std::fmt;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{Cache, Conversion, Index, Merge};
use crate::digest::{Algorithm, Digest, DigestError};
use crate::human;
use crate::verdict::{self, Code, Finding, Severity, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Family {
    Conversion,
    Cache,
    Merge,
    Shardlens,
    WeightIndex,
    ChecksumList,
    LfsPointer,
    Oci,
    Mlc,
    Tfjs,
    Mds,
    WebDataset,
    DatasetInfo,
    Dvc,
    Croissant,
    Sigstore,
    FileList,
    /// A document in which no list of files was found.
    Document,
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Conversion => "Conversion report",
            Self::Cache => "Cache manifest",
            Self::Merge => "Merge report",
            Self::Shardlens => "Shardlens manifest",
            Self::WeightIndex => "Weight index",
            Self::ChecksumList => "Checksum list",
            Self::LfsPointer => "Git LFS pointer",
            Self::Oci => "OCI or Ollama manifest",
            Self::Mlc => "MLC tensor cache",
            Self::Tfjs => "TensorFlow.js weights manifest",
            Self::Mds => "MosaicML streaming index",
            Self::WebDataset => "WebDataset index",
            Self::DatasetInfo => "Hugging Face dataset info",
            Self::Dvc => "DVC file",
            Self::Croissant => "Croissant dataset",
            Self::Sigstore => "Sigstore model bundle",
            Self::FileList => "File list",
            Self::Document => "Document",
        })
    }
}

/// What a listed file is to the checkpoint, which decides what its absence means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// Part of the checkpoint: it fails if absent.
    #[default]
    Shard,
    /// A file that must lie beside the shards.
    Companion,
    /// An input that may live on another machine: it is not checked if absent.
    Pinned,
    /// A whole folder under one entry.
    Folder,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CountKind {
    Keys,
    Rows,
    Tokens,
}

impl CountKind {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Keys => "key",
            Self::Rows => "row",
            Self::Tokens => "token",
        }
    }
}

/// How many things a file is said to hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Count {
    pub kind: CountKind,
    pub value: u64,
}

/// What the one array in a file is inferred to look like, after its first dimension.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    pub dtype: Option<String>,
    pub row_shape: Option<Vec<u64>>,
}

/// What a manifest says about one file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Claim {
    /// As written. An LFS pointer has none, nor has a digest that is alone in its file.
    pub name: Option<String>,
    /// Other relative paths under which the family stores this file.
    pub aliases: Vec<String>,
    pub role: Role,
    pub size: Option<u64>,
    pub count: Option<Count>,
    pub digests: Vec<Digest>,
    pub layout: Option<Layout>,
    /// What is checked in its place if it is absent, such as the same shard unpacked.
    pub instead: Option<Box<Claim>>,
    /// Why something that the manifest says about the file cannot be checked.
    pub unusable: Vec<String>,
}

impl Claim {
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..Self::default() }
    }

    pub fn label(&self) -> &str {
        self.name.as_deref().unwrap_or("(unnamed)")
    }

    pub fn sha256(&self) -> Option<&str> {
        let is_it = |digest: &&Digest| digest.algorithm == Algorithm::Sha256 && digest.is_whole();
        self.digests.iter().find(is_it).map(|digest| digest.value.as_str())
    }

    /// Adds the digest in `text`, or the reason that it cannot be used.
    pub(crate) fn add_digest(&mut self, text: &str, algorithm: Option<&str>) {
        match Digest::parse(text, algorithm) {
            Ok(digest) => self.add(digest),
            // Another digest of the same file makes up for one that we cannot compute.
            Err(DigestError::Unsupported(_)) if !self.digests.is_empty() => {}
            Err(error) => self.unusable.push(error.to_string()),
        }
    }

    /// Adds a digest once, preferring a stated algorithm to a guess.
    pub fn add(&mut self, digest: Digest) {
        match self.digests.iter_mut().find(|known| known.value == digest.value) {
            Some(known) if known.guessed => *known = digest,
            Some(_) => {}
            None => self.digests.push(digest),
        }
    }

    /// Takes in what `other` says about the same file, unless the two disagree.
    pub(crate) fn absorb(&mut self, other: &Self) -> bool {
        fn differ<T: PartialEq>(a: Option<T>, b: Option<T>) -> bool {
            a.zip(b).is_some_and(|(a, b)| a != b)
        }
        let clash = |a: &Digest| other.digests.iter().any(|b| a.algorithm == b.algorithm && a.value != b.value);
        if differ(self.size, other.size) || differ(self.count, other.count) || self.digests.iter().any(clash) {
            return false;
        }
        self.size = self.size.or(other.size);
        self.count = self.count.or(other.count);
        other.digests.iter().cloned().for_each(|digest| self.add(digest));
        self.unusable.extend(other.unusable.iter().cloned());
        true
    }
}

/// How a field of the document was understood.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Column {
    pub field: String,
    pub meaning: String,
}

impl Column {
    pub(crate) fn new(field: impl Into<String>, meaning: impl Into<String>) -> Self {
        Self { field: field.into(), meaning: meaning.into() }
    }
}

/// A total that the document declares, beside what its own list gives.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Total {
    pub field: String,
    pub declared: u64,
    pub actual: u64,
    /// How `actual` was reached, such as "the sum of the listed sizes".
    pub basis: String,
    /// The total clearly describes the list, so that disagreeing is an error.
    pub binding: bool,
}

impl Total {
    pub fn agrees(&self) -> bool {
        self.declared == self.actual
    }

    fn finding(&self) -> Finding {
        let (severity, doubt) =
            if self.binding { (Severity::Error, "") } else { (Severity::Warning, "; it may describe something else") };
        let message = format!(
            "{} is {}, but {} is {} ({} {}){doubt}",
            self.field,
            human::number(self.declared),
            self.basis,
            human::number(self.actual),
            human::number(self.declared.abs_diff(self.actual)),
            if self.actual < self.declared { "fewer" } else { "more" },
        );
        Finding::new(Code::TotalMismatch, severity, message)
    }
}

/// What only some families have.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Detail {
    #[default]
    None,
    Conversion(Conversion),
    Cache(Cache),
    Merge(Merge),
    Index(Index),
}

/// A document that makes claims about files.
#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    pub family: Family,
    /// In document order, each file once.
    pub files: Vec<Claim>,
    pub columns: Vec<Column>,
    pub totals: Vec<Total>,
    pub facts: Vec<(String, String)>,
    pub detail: Detail,
    /// What the document shows about itself.
    pub findings: Vec<Finding>,
}

impl Manifest {
    /// `columns` pairs each field that the reader used with its meaning.
    pub(super) fn new(family: Family, files: Vec<Claim>, columns: &[(&str, &str)]) -> Self {
        let columns = columns.iter().map(|&(field, meaning)| Column::new(field, meaning)).collect();
        Self {
            family,
            files,
            columns,
            totals: Vec::new(),
            facts: Vec::new(),
            detail: Detail::None,
            findings: Vec::new(),
        }
    }

    pub fn status(&self) -> Status {
        Status::allowed_by(&self.findings)
    }

    /// The sum of the sizes listed, if there are any.
    pub fn listed_bytes(&self) -> Option<u64> {
        self.files.iter().filter_map(|claim| claim.size).reduce(u64::saturating_add)
    }

    /// The verdict in a sentence.
    pub fn summary(&self) -> String {
        let size = self.listed_bytes().map(|bytes| format!(" ({})", human::bytes(bytes))).unwrap_or_default();
        let files = human::count(self.files.len(), "file");
        let warnings = self.findings.iter().filter(|finding| finding.severity == Severity::Warning).count();
        match (self.status(), warnings) {
            _ if self.files.is_empty() => "No list of files was found in this document.".to_owned(),
            (Status::Failed, _) => format!("Lists {files}{size}, and contradicts itself."),
            (Status::Incomplete, _) => format!("Lists {files}{size}; part of it cannot be used."),
            (Status::Passed, 0) => format!("Lists {files}{size}, and agrees with itself."),
            (Status::Passed, _) => format!("Lists {files}{size}, with {}.", human::count(warnings, "warning")),
        }
    }

    /// The checks that hold for every family.
    pub(super) fn finish(mut self) -> Self {
        self.merge_repeats();
        self.findings.extend(self.totals.iter().filter(|total| !total.agrees()).map(Total::finding));
        for claim in &self.files {
            self.findings.extend(claim.unusable.iter().map(|cause| Finding::unusable(cause).about(claim.label())));
        }
        if let Some(guess) = self.files.iter().flat_map(|claim| &claim.digests).find(|digest| digest.guessed) {
            let message =
                format!("no algorithm is stated for the digests; {} is a guess from their length", guess.algorithm);
            self.findings.push(Finding::note(Code::GuessedDigest, message));
        }
        if self.files.is_empty() {
            self.findings
                .push(Finding::warning(Code::NoFileList, "no list of files was found, so there is nothing to check"));
        }
        self.findings = verdict::fold_files(self.findings, self.files.len());
        self
    }

    /// Lists each file once. Entries that disagree both stay, so that both are checked.
    fn merge_repeats(&mut self) {
        let mut first_at: IndexMap<String, usize> = IndexMap::new();
        let mut files: Vec<Claim> = Vec::with_capacity(self.files.len());
        for claim in std::mem::take(&mut self.files) {
            let first = *first_at.entry(claim.label().to_owned()).or_insert(files.len());
            match files.get_mut(first).map(|earlier| earlier.absorb(&claim)) {
                Some(true) => continue,
                Some(false) => {
                    let message = "listed more than once, with different sizes, counts or digests";
                    self.findings.push(Finding::warning(Code::DuplicateEntry, message).about(claim.label()));
                }
                None => {}
            }
            files.push(claim);
        }
        self.files = files;
    }
}
