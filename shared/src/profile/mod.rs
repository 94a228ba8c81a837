//! What a model is: its name, architecture, dimensions, formats and size.
//!
//! The dimensions come from GGUF metadata, else from `config.json`, else from the tensors. A profile
//! leaves out whatever is in doubt, and never affects a verdict.

mod cache;
mod config;
mod name;
mod tensors;
mod totals;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use totals::bits_per_weight;
pub use totals::{FormatShare, Totals};

use self::tensors::Shapes;
use crate::format::Format;
use crate::human;
use crate::model::{Checkpoint, DataCache, ModelPart};
use crate::quant::Weight;
use crate::table::{Cell, Table};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ModelProfile {
    pub name: String,
    pub architecture: Option<String>,
    /// Layers, widths, experts and the like, each as a label and a value.
    pub facts: Vec<(String, String)>,
    /// Where the architecture and the facts are from.
    pub basis: String,
    pub totals: Totals,
    /// Some of its files were not read, so `totals` covers only the others.
    pub is_partial: bool,
}

/// What one kind of evidence says of a model.
#[derive(Debug, Default, PartialEq)]
struct Description {
    name: Option<String>,
    architecture: Option<String>,
    facts: Vec<(String, String)>,
}

impl ModelProfile {
    /// Every model of which a header was read, the main one first, and then each cache of data.
    pub fn all(checkpoint: &Checkpoint) -> Vec<Self> {
        let mut profiles = Vec::new();
        for model in checkpoint.models() {
            if matches!(model.format(), None | Some(Format::Npy)) {
                continue;
            }
            let is_partial = !model.is_whole();
            let own_weights = &checkpoint.weights.all[model.weights.clone()];
            let (description, basis) = describe(&model, own_weights);
            let ModelPart { files, prefix, .. } = model;
            let name = match prefix.trim_end_matches([':', '/']) {
                "" => description.name.unwrap_or_else(|| name::of_source(&checkpoint.expected, files[0])),
                part => part.to_owned(),
            };
            let Description { architecture, facts, .. } = description;
            let profile =
                Self { name, architecture, facts, basis, totals: Totals::of(&files, own_weights), is_partial };
            profiles.push((prefix.is_empty(), profile));
        }
        // The model that a library would load leads; where there is none, the largest does.
        let main = (0..profiles.len()).max_by_key(|&n| (profiles[n].0, profiles[n].1.totals.bytes));
        if let Some(main) = main {
            profiles[..=main].rotate_right(1);
        }
        let caches = checkpoint.data_caches().into_iter().filter(DataCache::is_sharded);
        profiles.into_iter().map(|(_, profile)| profile).chain(caches.map(|cache| cache::profile(&cache))).collect()
    }

    /// All that is known of it, as labels and values.
    pub fn summary(&self) -> Vec<(String, String)> {
        let Totals { files, tensors, parameters, bytes, formats } = &self.totals;
        let scope = if self.is_partial { ", of the files that were read" } else { "" };
        let mut size = format!(
            "{} in {}, {}",
            human::bytes(*bytes),
            human::count(*tensors, "tensor"),
            human::count(*files, "file")
        );
        if let Some(bits) = self.totals.bits_per_weight().filter(|_| formats.len() > 1) {
            size += &format!(", {bits:.2} bits per weight");
        }
        let parameters =
            parameters.zip(self.totals.rounded_parameters()).map(|(exact, rounded)| match human::number(exact) {
                exact if exact == rounded => exact + scope,
                exact => format!("{rounded} ({exact}){scope}"),
            });
        let labelled = |label: &str, value: Option<String>| Some((label.to_owned(), value?));
        let first = [labelled("Name", Some(self.name.clone())), labelled("Architecture", self.architecture.clone())];
        let last = [labelled("Parameters", parameters), labelled("Size", Some(size + scope))];
        first.into_iter().flatten().chain(self.facts.clone()).chain(last.into_iter().flatten()).collect()
    }

    pub fn fact_table(&self) -> Table {
        Table::new(
            ["model", "value"],
            self.summary().into_iter().map(|(label, value)| [Cell::Text(label), Cell::Text(value)]),
        )
    }

    /// A row for each of several models.
    pub fn table(models: &[Self]) -> Table {
        let cells = |Self { name, architecture, totals, .. }: &Self| {
            let formats: Vec<&str> = totals.formats.iter().map(|share| share.format.as_str()).collect();
            [
                Cell::of_name(name),
                architecture.as_ref().map(Cell::of_text).into(),
                Cell::Number(totals.files),
                Cell::Number(totals.tensors),
                totals.parameters.map(Cell::Number).into(),
                Cell::Text(human::short_list(&formats)),
                totals.bits_per_weight().map(Cell::Real).into(),
                Cell::Bytes(totals.bytes),
            ]
        };
        let titles = ["model", "architecture", "files", "tensors", "parameters", "formats", "bits per weight", "size"];
        Table::new(titles, models.iter().map(cells))
    }
}

/// The best description of one model, and what it rests on.
fn describe(model: &ModelPart, weights: &[Weight]) -> (Description, String) {
    let tensors = weights.iter().map(|weight| (&*weight.name, weight.role, &weight.shape[..]));
    let shapes = Shapes::new(tensors, !model.is_whole());
    let stated = model.config.and_then(|config| {
        let basis = if config.is_gguf { "GGUF metadata" } else { &config.file };
        Some((config::describe(config, &shapes, model.own_config().is_some())?, basis))
    });
    match stated {
        Some((description, basis)) if !description.facts.is_empty() => (description, basis.to_owned()),
        Some((description, basis)) => {
            (Description { facts: shapes.facts(), ..description }, format!("{basis} and the tensors"))
        }
        None => (shapes.describe(), "the tensors' names and shapes".to_owned()),
    }
}
