//! All that a source's headers and configs show, as plain data that a link can carry.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Item, Listing, LongArrays, MetadataEntry, family_table};
use crate::check::PeekCheck;
use crate::checkpoint::FileLookup;
use crate::model::Checkpoint;
use crate::profile::{FormatShare, ModelProfile, Totals};
use crate::report::FileResult;
use crate::source::Source;
use crate::table::{Cell, Table};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Contents {
    /// The main one first.
    pub models: Vec<ModelProfile>,
    /// Of all files together.
    pub totals: Totals,
    pub files: Vec<FileRow>,
    pub metadata: Vec<MetadataEntry>,
    pub stored: Listing,
    /// `None` if every weight is stored as just itself.
    pub logical: Option<Listing>,
}

/// A weights file, and how its header fared.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FileRow {
    pub result: FileResult,
    pub format: Option<String>,
    pub tensors: Option<u64>,
    pub size: Option<u64>,
}

impl Contents {
    /// `peek` is the check of its headers. Nothing is read; `source` only lets a page draw between the steps.
    pub async fn read(source: &dyn Source, checkpoint: &Checkpoint, peek: &PeekCheck<'_>) -> Self {
        let Checkpoint { survey, weights, .. } = checkpoint;
        let stored = Listing::stored_in_steps(source, &prefixed_files(checkpoint)).await;
        source.yield_now().await;
        let logical = checkpoint.has_composed_weights().then(|| Listing::logical(&weights.all));
        source.yield_now().await;
        Self {
            models: ModelProfile::all(checkpoint),
            totals: Totals::of(&Vec::from_iter(&survey.files), &weights.all),
            files: FileRow::all(peek),
            metadata: MetadataEntry::all(checkpoint),
            stored,
            logical,
        }
    }

    /// The logical weights, which for a plain checkpoint are its stored tensors.
    pub fn weights(&self) -> &Listing {
        self.logical.as_ref().unwrap_or(&self.stored)
    }

    /// What is known of one of its files. That is no model, and may hold only parts of weights.
    pub fn only(&self, file: &str) -> Self {
        let stored = self.stored.only(file);
        let files: Vec<FileRow> = self.files.iter().filter(|row| row.result.name == file).cloned().collect();
        let formats = FormatShare::all(stored.items().map(|item| (item.format, item.count, item.bytes)));
        let bytes = formats.iter().map(|share| share.bytes).fold(0, u64::saturating_add);
        let totals =
            Totals { files: files.len() as u64, tensors: stored.len() as u64, parameters: None, bytes, formats };
        let metadata = self.metadata.iter().filter(|entry| entry.origin == file).cloned().collect();
        Self { models: Vec::new(), totals, files, metadata, stored, logical: None }
    }

    /// Each part but the files, under its title, for a document. Tables without rows are left out.
    pub fn tables(&self) -> Vec<(&'static str, Table)> {
        let weights = self.weights();
        let tables = [
            ("Model", self.models.first().map(ModelProfile::fact_table).unwrap_or_default()),
            ("Models", if self.models.len() > 1 { ModelProfile::table(&self.models) } else { Table::default() }),
            ("Formats", self.totals.format_table()),
            ("Families", family_table(weights.items())),
            ("Tensors", Table::new(Item::titles(weights.is_logical()), weights.items().map(|item| item.cells()))),
            ("Metadata", MetadataEntry::table(&self.metadata, &LongArrays::default())),
        ];
        tables.into_iter().filter(|(_, table)| !table.rows.is_empty()).collect()
    }
}

impl Listing {
    pub fn of_stored_tensors(checkpoint: &Checkpoint) -> Self {
        Self::stored(prefixed_files(checkpoint))
    }
}

/// Stored tensors are named as their weights are, so that two models' tensors of one name stay apart.
fn prefixed_files(checkpoint: &Checkpoint) -> Vec<(&str, &FileLookup)> {
    let models = checkpoint.models();
    models.iter().flat_map(|model| model.files.iter().map(|file| (model.prefix, *file))).collect()
}

impl FileRow {
    pub fn all(peek: &PeekCheck) -> Vec<Self> {
        let rows = peek.files.iter().map(|file| Self {
            result: file.result.clone(),
            format: file.format.map(|format| format.to_string()),
            tensors: file.tensor_count.map(|count| count as u64),
            size: file.size,
        });
        rows.collect()
    }

    pub fn table(files: &[Self]) -> Table {
        let cells = |file: &Self| {
            [
                Cell::of_name(&file.result.name),
                file.format.as_ref().map(Cell::of_text).into(),
                file.tensors.map(Cell::Number).into(),
                file.size.map(Cell::Bytes).into(),
                file.result.verdict(),
                file.result.reason.as_ref().map(Cell::of_text).into(),
            ]
        };
        Table::new(["file", "format", "tensors", "size", "header", "reason"], files.iter().map(cells))
    }
}
