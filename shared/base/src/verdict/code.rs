//! The kinds of finding. `docs/findings.md` gives the cause and the fix of each.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What kind of thing was found. The kebab-case names are a stable interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    TotalMismatch,
    NotChecked,
    Resharded,
    SizeChanged,
    MissingFile,
    SizeMismatch,
    CountMismatch,
    DigestMismatch,
    LfsPointer,
    WrongFormat,
    Truncated,
    TrailingBytes,
    InvalidHeader,
    IndexMissingTensor,
    IndexUnlistedTensor,
    DuplicateTensor,
    UnusableInput,
    NoFileList,
    DuplicateEntry,
    GuessedDigest,
    SizeMeaning,
    LayoutMismatch,
    UnknownDtype,
    StaleIndex,
    PartialDownload,
    PartialCopy,
    Reused,
    Unfinished,
    ReportedUnchanged,
    WindowMismatch,
    WindowsAgree,
    NextStep,
    ScaleMissing,
    ScaleShape,
    UnknownPacking,
    NonFinite,
    AllZero,
    ZeroScale,
    ActivationScale,
    Outlier,
    TensorAdded,
    TensorRemoved,
    TensorChanged,
    TensorUnchanged,
    FormatChanged,
    Renamed,
    Tied,
    SizeExplained,
    FileChanged,
    UnusedPattern,
    MergeUnchanged,
    MergeTargetUnchanged,
    MergeDeltaMismatch,
    MergeRoundedAway,
    AdapterUnmatched,
    UnusedClaim,
    AmbiguousModel,
    AssumedDtype,
    PickleImports,
    SettingChanged,
    ConversionMismatch,
    Strict,
    Failed,
    ConfigMismatch,
    QuantConfigMismatch,
    EmptyTensor,
    WrapperPrefix,
    ImplausibleValues,
    UnlistedFile,
    OtherSource,
    OnlyClose,
    TokenizerMismatch,
    UntrainedToken,
    FolderReport,
    NoDigests,
    Signed,
    BadSignature,
    StepMismatch,
    OptimizerMismatch,
    RanksDiffer,
}

impl Code {
    /// Whether a warning with this code means that something in scope was not checked.
    pub(super) fn is_doubt(self) -> bool {
        matches!(self, Self::NotChecked | Self::UnusableInput | Self::NoFileList | Self::UnusedClaim)
    }

    /// Completes "12 of 48 files …" when findings of this code fold into one.
    pub(super) fn of_many(self) -> &'static str {
        match self {
            Self::NotChecked => "were not checked",
            Self::MissingFile => "are missing",
            Self::SizeMismatch => "have the wrong size",
            Self::CountMismatch => "have the wrong number of keys or rows",
            Self::DigestMismatch => "have the wrong digest",
            Self::UnlistedFile => "are not listed",
            Self::LfsPointer => "are Git LFS pointers; run `git lfs pull`",
            Self::WrongFormat => "are not what their names say",
            Self::Truncated => "are truncated",
            Self::TrailingBytes => "have trailing bytes",
            Self::InvalidHeader => "have an invalid header",
            Self::PartialDownload => "are leftovers of unfinished downloads",
            _ => "have this fault",
        }
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}
