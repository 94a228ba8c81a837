//! What a job is asked to do.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::checkpoint::{Input, PathMapping};
use crate::source::Location;
use crate::tab::SourceTab;

/// How far files are checked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Depth {
    /// Presence, size, header and counts.
    Headers,
    /// Those, and the digest of every byte.
    #[default]
    Hash,
    /// Those, and the health of every value. A verification stops before this.
    Values,
}

impl FromStr for Depth {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "headers" => Ok(Self::Headers),
            "hash" => Ok(Self::Hash),
            "values" => Ok(Self::Values),
            _ => Err("the depth is `headers`, `hash` or `values`".to_owned()),
        }
    }
}

impl fmt::Display for Depth {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// How much of the values is compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum DiffDepth {
    Headers,
    /// Can prove a difference, but never identity.
    Sample,
    #[default]
    Full,
}

impl fmt::Display for DiffDepth {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Headers => "headers only",
            Self::Sample => "values sampled",
            Self::Full => "values in full",
        })
    }
}

/// How to spread a job over a cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SlurmChoice {
    pub partition: Option<String>,
    pub account: Option<String>,
    pub time: Option<String>,
    /// Tasks in the job array; by default, one for every few gigabytes.
    pub tasks: Option<usize>,
    /// Further options for `sbatch`. They are left out of the JSON, since a server's clients must not choose them.
    #[serde(skip)]
    pub sbatch: Vec<String>,
}

/// What to check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CheckRequest {
    pub source: Input,
    #[serde(flatten)]
    pub placement: PathMapping,
    #[serde(default = "deepest")]
    pub depth: Depth,
    /// For a receipt: the files of the folder that it is to list, each with its size.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub receipt_files: Vec<(String, u64)>,
    /// The public keys and root certificates, in PEM, of which one must vouch for the source's signature.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trusted: Option<String>,
}

fn deepest() -> Depth {
    Depth::Values
}

impl CheckRequest {
    pub fn new(source: Input, placement: PathMapping, depth: Depth) -> Self {
        Self { source, placement, depth, receipt_files: Vec::new(), trusted: None }
    }
}

/// What to verify.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct VerifyRequest {
    pub source: Input,
    #[serde(flatten)]
    pub placement: PathMapping,
    #[serde(default)]
    pub depth: Depth,
    /// The public keys and root certificates, in PEM, of which one must vouch for the source's signature.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trusted: Option<String>,
}

impl VerifyRequest {
    pub fn new(source: Input, placement: PathMapping, depth: Depth) -> Self {
        Self { source, placement, depth, trusted: None }
    }
}

/// What to scan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ScanRequest {
    pub source: Input,
    #[serde(flatten)]
    pub placement: PathMapping,
}

/// What to take the fingerprint of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FingerprintRequest {
    pub source: Input,
    #[serde(flatten)]
    pub placement: PathMapping,
    /// For a receipt: the files of the folder to hash whole in the same pass, each with its rough size.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<(String, u64)>,
    /// Only those files are hashed, and no tensors.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_for_signing: bool,
}

impl FingerprintRequest {
    pub fn new(source: Input, placement: PathMapping) -> Self {
        Self { source, placement, files: Vec::new(), is_for_signing: false }
    }
}

/// What the user asks of the pairing of two checkpoints' weights.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PairingOptions {
    /// Patterns for weights that are left out, on either side.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignore: Vec<String>,
    /// Text in the base's names, and what the other side has in its place.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rename: Vec<(String, String)>,
    /// The part of a training checkpoint to compare, such as `ema`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub part: Option<String>,
}

impl PairingOptions {
    /// Reads `OLD=NEW`.
    pub fn parse_rename(text: &str) -> Result<(String, String), String> {
        match text.split_once('=') {
            Some((old, new)) => Ok((old.trim().to_owned(), new.trim().to_owned())),
            None => Err(format!("{text:?} is not of the form OLD=NEW")),
        }
    }
}

/// What to compare.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DiffRequest {
    pub base: Input,
    pub other: Location,
    /// Its root is the base's; its maps hold for both sides.
    #[serde(flatten)]
    pub placement: PathMapping,
    #[serde(default)]
    pub depth: DiffDepth,
    /// Patterns for the only weights that may differ.
    #[serde(default)]
    pub only_changed: Vec<String>,
    /// Patterns for weights that must differ.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub must_change: Vec<String>,
    #[serde(flatten)]
    pub pairing: PairingOptions,
}

/// Which merge to check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MergeRequest {
    pub base: Location,
    pub merged: Location,
    pub adapter: Location,
    /// What the adapter's delta was multiplied by, if not by one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub strength: Option<f32>,
    /// Its root is the base's; its maps hold for both sides.
    #[serde(flatten)]
    pub placement: PathMapping,
    #[serde(flatten)]
    pub pairing: PairingOptions,
    /// The user vouches that the output was quantized by a method that moves values on purpose.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub calibrated: bool,
}

impl MergeRequest {
    pub fn parse_strength(text: &str) -> Result<f32, String> {
        let strength = text.trim().parse().ok().filter(|strength: &f32| strength.is_normal());
        strength.ok_or_else(|| format!("{text:?} is no strength; that is a number other than zero, such as 0.8"))
    }
}

/// Which conversion to check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ConversionRequest {
    pub source: Location,
    pub converted: Location,
    /// Its root is the source's; its maps hold for both sides.
    #[serde(flatten)]
    pub placement: PathMapping,
    #[serde(flatten)]
    pub pairing: PairingOptions,
    /// The user vouches that the output was quantized by a method that moves values on purpose.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub calibrated: bool,
}

/// A kind of check. Those up to `Fingerprint` are jobs, named as their commands. A verdict lists checks in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Check,
    Verify,
    Scan,
    Diff,
    CheckMerge,
    CheckConversion,
    Fingerprint,
    Preview,
    Headers,
    Manifest,
}

impl Kind {
    pub fn label(self) -> &'static str {
        match self {
            Self::Check => "Check",
            Self::Verify => "Verification",
            Self::Scan => "Scan",
            Self::Diff => "Comparison",
            Self::CheckMerge => "Merge check",
            Self::CheckConversion => "Conversion check",
            Self::Fingerprint => "Fingerprint",
            Self::Preview => "Preview",
            Self::Headers => "Headers",
            Self::Manifest => "Manifest",
        }
    }

    /// The page that has its tables.
    pub fn tab(self) -> SourceTab {
        match self {
            Self::Check | Self::Verify | Self::Preview | Self::Manifest => SourceTab::Overview,
            Self::Scan => SourceTab::Scan,
            Self::Diff | Self::CheckMerge | Self::CheckConversion => SourceTab::Diff,
            Self::Fingerprint => SourceTab::Fingerprint,
            Self::Headers => SourceTab::Tensors,
        }
    }

    pub fn is_comparison(self) -> bool {
        self.tab() == SourceTab::Diff
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// What a job is to find out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Task {
    Check(CheckRequest),
    Verify(VerifyRequest),
    Scan(ScanRequest),
    Diff(DiffRequest),
    CheckMerge(MergeRequest),
    CheckConversion(ConversionRequest),
    Fingerprint(FingerprintRequest),
}

/// What any task is about, whatever its fields are called.
pub struct Sources<'a> {
    /// The only source, or the base of a comparison.
    pub first: Cow<'a, Input>,
    pub placement: &'a PathMapping,
    pub other: Option<&'a Location>,
    pub adapter: Option<&'a Location>,
}

impl Task {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Check(_) => Kind::Check,
            Self::Verify(_) => Kind::Verify,
            Self::Scan(_) => Kind::Scan,
            Self::Diff(_) => Kind::Diff,
            Self::CheckMerge(_) => Kind::CheckMerge,
            Self::CheckConversion(_) => Kind::CheckConversion,
            Self::Fingerprint(_) => Kind::Fingerprint,
        }
    }

    pub fn sources(&self) -> Sources<'_> {
        let input = |at: &Location| Cow::Owned(Input::At(at.clone()));
        match self {
            Self::Check(CheckRequest { source, placement, .. })
            | Self::Verify(VerifyRequest { source, placement, .. })
            | Self::Scan(ScanRequest { source, placement })
            | Self::Fingerprint(FingerprintRequest { source, placement, .. }) => {
                Sources { first: Cow::Borrowed(source), placement, other: None, adapter: None }
            }
            Self::Diff(DiffRequest { base, other, placement, .. }) => {
                Sources { first: Cow::Borrowed(base), placement, other: Some(other), adapter: None }
            }
            Self::CheckConversion(ConversionRequest { source: base, converted: other, placement, .. }) => {
                Sources { first: input(base), placement, other: Some(other), adapter: None }
            }
            Self::CheckMerge(MergeRequest { base, merged, adapter, placement, .. }) => {
                Sources { first: input(base), placement, other: Some(merged), adapter: Some(adapter) }
            }
        }
    }

    /// Whether it reads the content of the files, and not only their headers or a sample.
    pub fn reads_all(&self) -> bool {
        match self {
            Self::Check(CheckRequest { depth, .. }) | Self::Verify(VerifyRequest { depth, .. }) => {
                *depth != Depth::Headers
            }
            Self::Diff(request) => request.depth == DiffDepth::Full,
            Self::Scan(_) | Self::CheckMerge(_) | Self::CheckConversion(_) | Self::Fingerprint(_) => true,
        }
    }

    /// What it is about.
    pub fn name(&self) -> String {
        match self.sources() {
            Sources { first, other: Some(other), .. } => format!("{} → {other}", first.name()),
            Sources { first, .. } => first.name(),
        }
    }

    /// Every place that it names.
    pub fn places(&mut self) -> Vec<&mut Location> {
        let (mut named, placement) = match self {
            Self::Check(CheckRequest { source, placement, .. })
            | Self::Verify(VerifyRequest { source, placement, .. })
            | Self::Scan(ScanRequest { source, placement })
            | Self::Fingerprint(FingerprintRequest { source, placement, .. }) => {
                (Vec::from_iter(source.at_mut()), placement)
            }
            Self::Diff(DiffRequest { base, other, placement, .. }) => {
                (base.at_mut().into_iter().chain([other]).collect(), placement)
            }
            Self::CheckConversion(ConversionRequest { source: base, converted: other, placement, .. }) => {
                (vec![base, other], placement)
            }
            Self::CheckMerge(MergeRequest { base, merged, adapter, placement, .. }) => {
                (vec![base, merged, adapter], placement)
            }
        };
        named.extend(placement.places());
        named
    }
}

/// A task, and how to go about it. Job state holds this, so fields may be added but not changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Request {
    #[serde(flatten)]
    pub task: Task,
    /// Fail on warnings too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub strict: bool,
    /// Take results from earlier jobs for files that have not changed.
    #[serde(default)]
    pub reuse: bool,
    /// Do the work in a Slurm job array.
    #[serde(default)]
    pub slurm: Option<SlurmChoice>,
}

impl Request {
    pub fn new(task: Task) -> Self {
        Self { task, strict: false, reuse: false, slurm: None }
    }
}
