//! The metadata of a source's headers and configs, as one searchable list.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::checkpoint::Survey;
use crate::container;
use crate::model::Checkpoint;
use crate::source::{Source, SourceError};
use crate::table::{Cell, Table};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MetadataEntry {
    /// The first file that has it.
    pub origin: String,
    pub name: String,
    pub value: String,
    /// The length of a GGUF array, such as a vocabulary, of which `value` holds only the start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cut_from: Option<u64>,
}

impl MetadataEntry {
    /// The entries of all headers, then of the configs.
    pub fn all(checkpoint: &Checkpoint) -> Vec<Self> {
        let mut entries = Self::of_headers(&checkpoint.survey);
        for (origin, settings) in checkpoint.config_files.of_models() {
            flatten(origin, "", settings, &mut entries);
        }
        entries
    }

    /// What several shards repeat is listed once.
    pub fn of_headers(survey: &Survey) -> Vec<Self> {
        let mut of_headers: IndexMap<(&str, String), Self> = IndexMap::new();
        for file in &survey.files {
            for (name, value) in file.header().iter().flat_map(|listing| &listing.metadata.0) {
                let entry =
                    || Self { cut_from: value.cut_length(), ..Self::new(&file.entry.name, name, value.to_string()) };
                of_headers.entry((name, value.to_string())).or_insert_with(entry);
            }
        }
        of_headers.into_values().collect()
    }

    fn new(origin: &str, name: &str, value: String) -> Self {
        Self { origin: origin.to_owned(), name: name.to_owned(), value, cut_from: None }
    }

    /// Its value with nothing cut, where `arrays` has it. A long array is then written as JSON strings.
    pub fn whole_value(&self, arrays: &LongArrays) -> String {
        arrays.items_of(self).map_or_else(|| self.value.clone(), |items| Value::from(items).to_string())
    }

    /// Whether each of the `words` is in its name or its value, in any letter case.
    pub fn matches(&self, words: &str) -> bool {
        let text = format!("{} {}", self.name, self.value).to_lowercase();
        words.to_lowercase().split_whitespace().all(|word| text.contains(word))
    }

    pub fn table<'a>(entries: impl IntoIterator<Item = &'a Self>, arrays: &LongArrays) -> Table {
        let cells = |entry: &Self| [Cell::of_name(&entry.name), Cell::Text(entry.whole_value(arrays))];
        Table::new(["metadata", "value"], entries.into_iter().map(cells))
    }
}

/// The items of the arrays that [`MetadataEntry::cut_from`] marks, by file and name.
#[derive(Debug, Default)]
pub struct LongArrays(Vec<(String, String, Vec<String>)>);

impl LongArrays {
    /// Reads the headers that hold the cut ones among `entries` once more. The entries are of `survey`.
    pub async fn read(source: &dyn Source, survey: &Survey, entries: &[MetadataEntry]) -> Result<Self, SourceError> {
        let mut all = Vec::new();
        for file in &survey.files {
            let origin = &file.entry.name;
            let is_needed = entries.iter().any(|entry| entry.origin == *origin && entry.cut_from.is_some());
            if let (true, Ok(found), Some(header)) = (is_needed, &file.sighting, file.header()) {
                let is_cut = |key: &str| header.metadata.get(key).is_some_and(|value| value.cut_length().is_some());
                let arrays = container::read_arrays(source, &found.at, header, is_cut).await;
                for (name, items) in arrays.map_err(|error| error.about(origin))? {
                    all.push((origin.clone(), name, items.iter().map(ToString::to_string).collect()));
                }
            }
        }
        Ok(Self(all))
    }

    /// The positions of the items that have each of the `words` that the entry's name lacks.
    /// `None` if `entry` is no long array.
    pub fn search(&self, entry: &MetadataEntry, words: &str) -> Option<Vec<usize>> {
        let (items, name, words) = (self.items_of(entry)?, entry.name.to_lowercase(), words.to_lowercase());
        let wanted: Vec<&str> = words.split_whitespace().filter(|word| !name.contains(word)).collect();
        let has_all = |&n: &usize| wanted.iter().all(|word| items[n].to_lowercase().contains(word));
        Some((0..items.len()).filter(has_all).collect())
    }

    pub fn items_of(&self, entry: &MetadataEntry) -> Option<&[String]> {
        let found = self.0.iter().find(|(origin, name, _)| *origin == entry.origin && *name == entry.name);
        found.map(|(.., items)| items.as_slice())
    }
}

/// Adds an entry for each setting in `value`, under its dotted path.
fn flatten(origin: &str, path: &str, value: &Value, entries: &mut Vec<MetadataEntry>) {
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            for (key, field) in fields {
                let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
                flatten(origin, &path, field, entries);
            }
        }
        Value::String(text) => entries.push(MetadataEntry::new(origin, path, text.clone())),
        other => entries.push(MetadataEntry::new(origin, path, other.to_string())),
    }
}
