//! The kinds of finding. The tables of `docs/findings.md` are generated from the comments here.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What kind of thing was found. The kebab-case names are a stable interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    // Input
    /// The source, or part of it, cannot be read or used.
    /// Fix: see the message, which has the line and column for JSON.
    UnusableInput,
    /// As a warning, something in scope was left unchecked; as a note, it is excluded or was compared only as bytes.
    /// Fix: see the message; often `--root`, `--map` or `--allow`.
    NotChecked,
    /// The check has warnings, and `--strict` was given.
    /// Fix: fix their causes.
    Strict,
    /// An item failed, and no other finding says why.
    /// Fix: report it: that is a fault in Shardlens.
    Failed,
    /// The document lists no files.
    /// Fix: open the right file.
    NoFileList,
    /// Some files or pieces could not be read, or their Slurm task failed.
    /// Fix: resume the job, which does only those.
    Unfinished,
    /// Results were taken from an earlier run.
    /// Fix: run without `--resume` and `--reuse` to read every byte.
    Reused,

    // Manifests
    /// A declared total disagrees with its list, or a receipt's fingerprint with its tensors.
    /// Fix: write the manifest again.
    TotalMismatch,
    /// A digest or size belongs to no file that could be named; only a note if it is plainly of something else, such
    /// as a commit.
    /// Fix: give it a record with the file's name.
    UnusedClaim,
    /// A file is listed twice with different claims; both are checked.
    /// Fix: remove the stale one.
    DuplicateEntry,
    /// A note: `check` holds a folder's files against the report in it.
    FolderReport,
    /// A note: nothing lists digests of the weights, so `check` cannot show that they are the ones meant.
    /// Fix: write a receipt.
    NoDigests,
    /// No algorithm is stated.
    /// Fix: state it, if the guess is wrong.
    GuessedDigest,
    /// Sizes are tensor data, not file sizes.
    SizeMeaning,
    /// A merge report's shards differ in size, so its windows prove nothing; or a receipt's model is all there, in
    /// other files.
    /// Fix: run `diff`; or write a new receipt.
    Resharded,
    /// A merge's output is smaller or larger than its base.
    /// Fix: run `diff` to see which tensors.
    SizeChanged,
    /// A merge report found its output identical.
    /// Fix: run `check-merge`.
    ReportedUnchanged,
    /// A merge report's window, computed again, is not as listed.
    /// Fix: a file has changed since the report, so check the merge again.
    WindowMismatch,
    /// A note: a merge report's windows, computed again, are as listed.
    WindowsAgree,
    /// The command that proves more.
    /// Fix: run it.
    NextStep,

    // Files
    /// A listed file, or a shard that an index or set needs, is absent.
    /// Fix: restore it, or give `--root` or `--map`.
    MissingFile,
    /// A folder has files that its Shardlens manifest (a warning) or its signature (an error) does not list.
    /// Fix: remove them, or write the list again.
    UnlistedFile,
    /// No trusted key or root vouches for the signature, or it was changed.
    /// Fix: get the model and the key from their publisher again.
    BadSignature,
    /// A note that names the trusted signer of the list of files.
    Signed,
    /// A file's size is not as listed.
    /// Fix: copy the file again, or find the right manifest.
    SizeMismatch,
    /// A file's number of keys or rows is not as listed.
    /// Fix: copy the file again, or find the right manifest.
    CountMismatch,
    /// A file's content is not as listed.
    /// Fix: copy the file again, or find the right manifest.
    DigestMismatch,
    /// A cache shard's rows are not of the shape that its manifest suggests.
    /// Fix: check the manifest; the shape is inferred.
    LayoutMismatch,
    /// A Git LFS pointer stands in for the content.
    /// Fix: `git lfs pull`.
    LfsPointer,
    /// A web page or other file has a weights name.
    /// Fix: download the raw file, signed in if need be.
    WrongFormat,
    /// A file is shorter than its header says.
    /// Fix: download or copy it again.
    Truncated,
    /// A file is longer than its header says.
    /// Fix: download or copy it again.
    TrailingBytes,
    /// A start of zeros, a gap, an overlap, a shape that disagrees with its bytes, or a header past the reference
    /// loader's limit of 100 MB.
    /// Fix: copy or write it again; for a long header, in more shards.
    InvalidHeader,
    /// A dtype is newer than this release.
    /// Fix: upgrade.
    UnknownDtype,
    /// A download left a temporary file.
    /// Fix: finish the download, or delete the file.
    PartialDownload,
    /// A copy lacks files that nothing in it needs, has a config but no weights, keeps shards of an earlier save, or
    /// may hold only some ranks' slices; files that nothing needs are a warning only in `verify`.
    /// Fix: none, if that is intended.
    PartialCopy,
    /// The index lists a tensor that its shard lacks, so they are from different saves.
    /// Fix: fetch or write both again.
    IndexMissingTensor,
    /// A shard has a tensor that the index lacks, so they are from different saves.
    /// Fix: fetch or write both again.
    IndexUnlistedTensor,
    /// None of an index's shards is there, or a `.distcp` file is not in its `.metadata`.
    /// Fix: delete it, or write it again.
    StaleIndex,
    /// A folder has two saves of one model, such as `model.safetensors` beside its shards.
    /// Fix: delete the old one.
    AmbiguousModel,
    /// A tensor is in two shards; as a warning in `scan`, two experts or shards have the same values.
    /// Fix: save the model again.
    DuplicateTensor,

    // Loading
    /// The layers, experts, widths, vocabulary or head, or an adapter's targets, ranks or tokens, are not those of
    /// the config or the GGUF metadata.
    /// Fix: save the whole, gathered model, or correct the config.
    ConfigMismatch,
    /// The optimizer's moments have shapes that the model lacks.
    /// Fix: use the state that was saved with the model.
    OptimizerMismatch,
    /// The files of one checkpoint are of different steps.
    /// Fix: copy them again, or take another checkpoint.
    StepMismatch,
    /// What each rank holds whole is not the same on all.
    /// Fix: take another checkpoint.
    RanksDiffer,
    /// The model has no tensors, or only placeholders.
    /// Fix: gather the weights from all ranks, and save again.
    EmptyTensor,
    /// The names have a prefix from `torch.compile`, DDP, FSDP or PEFT.
    /// Fix: unwrap the model before saving.
    WrapperPrefix,

    // Weights
    /// A quantized weight lacks a scale.
    /// Fix: export it again.
    ScaleMissing,
    /// A quantized weight's scales do not fit its shape or its config.
    /// Fix: export it again.
    ScaleShape,
    /// A marker, config or neighbouring tensor is of no known format, or the config that it needs is absent.
    /// Fix: if it is absent, put `config.json` beside it.
    UnknownPacking,
    /// The tensors are not quantized, or not rotated, as the config says.
    /// Fix: correct the config, or quantize again.
    QuantConfigMismatch,
    /// Loading a pickle would import code that tensors do not need.
    /// Fix: load it only if you trust its author.
    PickleImports,
    /// An npy array of 16-bit integers may hold bfloat16; a warning if its name has `u16` or `bf16`.
    /// Fix: put a cache manifest that names it beside it.
    AssumedDtype,
    /// NaN or an infinity in a weight or scale, in a comparison a new one; infinities in masks are only a note.
    /// Fix: export it again, and scan its source.
    NonFinite,
    /// In `scan`, an activation scale is zero or negative; in a comparison, such scales changed or were lost.
    /// Fix: calibrate with data that reaches the module.
    ActivationScale,
    /// A matrix, an expert or a run of rows is zero; only a note where that may be by design.
    /// Fix: check that it was loaded and gathered before saving.
    AllZero,
    /// A matrix is far larger or smaller than training makes it, has blown up in a run, or is a cache shard unlike
    /// its siblings.
    /// Fix: look for a scale that was inverted, dropped or applied twice.
    ImplausibleValues,
    /// The chat template uses a token whose embedding was never trained.
    /// Fix: train the embedding and the head too, or use other tokens.
    UntrainedToken,
    /// Some scales are zero; only a note in GGUF, where that is usual.
    /// Fix: check that those blocks were zero before.
    ZeroScale,
    /// A matrix's root mean square is over 10 times its family's median, or under a tenth; 1,000 for vectors.
    /// Fix: preview it beside its siblings.
    Outlier,

    // Comparisons
    /// A weight differs from the base's or the receipt's; inside `--only-changed`, a huge error is a warning.
    /// Fix: if that is meant, allow it with `--only-changed`.
    TensorChanged,
    /// A weight is there that the base or the receipt lacks.
    /// Fix: if that is meant, allow it with `--only-changed`.
    TensorAdded,
    /// A weight of the base or the receipt is gone; inside `--only-changed`, that is a warning.
    /// Fix: check that it was loaded before the model was saved.
    TensorRemoved,
    /// A weight that matches `--must-change` kept its values, or is gone; as a warning, one never changed in a run.
    /// Fix: check that it was not frozen, and that the optimizer had it.
    TensorUnchanged,
    /// A family has another dtype or format; an error only outside `--only-changed`.
    /// Fix: none, or exclude it from the conversion.
    FormatChanged,
    /// A config or tokenizer differs, which is a note; or a weights file that is compared as bytes does, which is an
    /// error.
    /// Fix: compare the two in a format that is read.
    FileChanged,
    /// A note: weights were paired under other names.
    Renamed,
    /// A note: a weight that only one side stores equals its twin there.
    Tied,
    /// A note: what the difference in size comes from.
    SizeExplained,
    /// `--only-changed`, `--must-change`, `--ignore` or `--rename` matches nothing.
    /// Fix: match from the start of a name, or begin with `**.`.
    UnusedPattern,
    /// The sides differ in the number of heads, the RoPE base or a like setting, or one has no config.
    /// Fix: correct the config; if the change is meant, name the setting with `--ignore`.
    SettingChanged,
    /// The sides' tokenizers differ in tokens, merges or special tokens, or one has none.
    /// Fix: export again with the right tokenizer; if the change is meant, `--ignore tokenizer`.
    TokenizerMismatch,
    /// Most quantized weights have the codes of other values; the message estimates how far away those are.
    /// Fix: quantize the right checkpoint, after its merge; for a calibrated method that left no mark,
    /// `--calibrated`.
    OtherSource,
    /// A note: some weights have no exact rule, so only their error was judged.
    OnlyClose,
    /// A weight is further from its source than its format explains; the message gives the cause, if one fits.
    /// Fix: convert again, and preview the difference.
    ConversionMismatch,
    /// No target changed.
    /// Fix: load the adapter, and merge before saving.
    MergeUnchanged,
    /// Some targets were skipped.
    /// Fix: check that the merge script reaches that family.
    MergeTargetUnchanged,
    /// A target has wrong values; the message gives the factor, if one explains them.
    /// Fix: check alpha, rank and rsLoRA, and that it was merged once.
    MergeDeltaMismatch,
    /// Most of a target's delta is too small for the stored dtype.
    /// Fix: merge and save in F32.
    MergeRoundedAway,
    /// The adapter's names are not the base's; the message gives a prefix that would match.
    /// Fix: rename them, or use the right base.
    AdapterUnmatched,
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
