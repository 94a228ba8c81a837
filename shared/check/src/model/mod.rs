//! A checkpoint that is open as far as its weights, which is where every check of values starts.

pub(crate) mod adapter;
pub mod config;
mod data_cache;
mod prefixes;
mod stored;
mod tensor;
pub(crate) mod tokenizer;
pub(crate) mod training;
mod unread;
mod weights;

use std::ops::Range;
use std::sync::Arc;

pub use config::config_files;
pub use config::{ConfigFiles, ModelConfig, Tie};
pub use data_cache::{DataCache, Numbering};
pub(crate) use stored::Elements;
pub use tensor::TensorRef;
pub(crate) use unread::UnreadFile;
pub(crate) use weights::DeclaredQuantization;
pub use weights::{RankCopy, UnreadTensors, Weights};

use crate::checkpoint::{
    ExpectedFiles, FileLookup, Input, Model, PathMapping, Scope, Survey, has_usual_name, is_optimizer_file, set_size,
    unsharded,
};
use crate::format::Format;
use crate::ids::{Side, TensorId};
use crate::quant::{Builder, Weight};
use crate::source::{Cost, Metered, Source, SourceError, split_name};
use crate::tensor::Stored;

/// The files that a source should have, the headers of those that hold weights, and those weights.
#[derive(Clone, Debug, PartialEq)]
pub struct Checkpoint {
    pub expected: ExpectedFiles,
    pub survey: Survey,
    pub weights: Weights,
    pub config_files: ConfigFiles,
    /// For each model: its config if it has one, or why that cannot be read.
    configs: Vec<Result<Option<Arc<ModelConfig>>, String>>,
    /// For each model, once they are read.
    pub(crate) tokenizers: Vec<tokenizer::TokenizerReading>,
    /// For each model, the quantization config that loaders would read with it.
    pub(crate) quantization: Vec<Option<DeclaredQuantization>>,
    pub(crate) trainer_states: Vec<training::TrainerState>,
    /// What it took to read all that is no header: indexes, configs and markers.
    pub(crate) cost_beside_headers: Cost,
}

/// One of the models in a checkpoint.
pub struct ModelPart<'a> {
    pub model: &'a Model,
    pub files: Vec<&'a FileLookup>,
    /// What the names of its weights start with.
    pub prefix: &'a str,
    /// The positions of its weights among those of the checkpoint.
    pub weights: Range<usize>,
    /// Its own metadata, or the config beside it. `None` too if that cannot be read.
    pub config: Option<&'a ModelConfig>,
}

impl<'a> ModelPart<'a> {
    /// The name that it would have as one file.
    pub fn file_name(&self) -> String {
        unsharded(&self.files[0].entry.name)
    }

    pub fn is_readable(&self) -> bool {
        self.format().is_some()
    }

    /// That of its files, if the header of any was read.
    pub fn format(&self) -> Option<Format> {
        self.files.iter().find_map(|file| file.header().and(file.inspection())).map(|found| found.format)
    }

    /// Whether all its files were asked for, and their headers read.
    pub fn is_whole(&self) -> bool {
        let needed = self.model.index.as_ref().map_or(set_size(&self.files[0].entry.name), |index| index.shards.len());
        self.files.len() >= needed && self.files.iter().all(|file| file.header().is_some())
    }

    /// The config with which a library would load it.
    pub fn own_config(&self) -> Option<&'a ModelConfig> {
        self.config.filter(|config| config.is_gguf || self.has_usual_name())
    }

    /// Whether a library would load it with the config beside it.
    pub fn has_usual_name(&self) -> bool {
        let name = if self.model.index.is_some() { &self.model.name } else { &self.files[0].entry.name };
        // Meta's `consolidated.00.pth` has names of its own, and an ONNX graph needs no config.
        has_usual_name(name) && !name.ends_with(".pth") && !name.ends_with(".onnx")
    }

    /// The folder of its first file. That is empty, or ends in a slash.
    pub fn folder(&self) -> &'a str {
        split_name(&self.files[0].entry.name).0
    }

    pub fn is_mlx(&self) -> bool {
        prefixes::is_mlx(self.files[0])
    }

    pub fn is_optimizer_state(&self) -> bool {
        is_optimizer_file(&self.files[0].entry.name)
    }

    pub fn is_adapter(&self) -> bool {
        config::is_adapter_file(split_name(&self.files[0].entry.name).1)
    }
}

impl Checkpoint {
    /// `progress` is that of [`Survey::run`].
    pub async fn open(
        source: &dyn Source,
        input: &Input,
        mapping: &PathMapping,
        scope: Scope,
        progress: impl FnMut(&FileLookup, usize, usize),
    ) -> Result<Self, SourceError> {
        let metered = Metered::new(source);
        let expected = ExpectedFiles::open(&metered, input, mapping).await?;
        let mut checkpoint = Self::of(source, expected, scope, progress).await;
        checkpoint.cost_beside_headers += metered.cost();
        Ok(checkpoint)
    }

    /// Reads the headers of the `expected` files, and the configs beside them.
    pub async fn of(
        source: &dyn Source,
        expected: ExpectedFiles,
        scope: Scope,
        progress: impl FnMut(&FileLookup, usize, usize),
    ) -> Self {
        let metered = Metered::new(source);
        let (survey, config_files) =
            futures::join!(Survey::run(source, &expected, scope, progress), ConfigFiles::read(&metered, &expected));
        let (weights, quantization) = Weights::read(&metered, &expected, &survey, &config_files).await;
        let configs = survey.by_model(&expected).iter().map(|(_, files)| config_files.model_config(files[0])).collect();
        let trainer_states = match scope {
            Scope::Training => training::TrainerState::read_all(&metered, &expected).await,
            Scope::Models | Scope::All => Vec::new(),
        };
        let cost_beside_headers = metered.cost();
        Self {
            expected,
            survey,
            weights,
            config_files,
            configs,
            tokenizers: Vec::new(),
            quantization,
            trainer_states,
            cost_beside_headers,
        }
    }

    /// One whose files are gone, and whose `weights` a receipt tells of.
    pub(crate) fn without_files(name: &str, weights: Weights) -> Self {
        Self {
            expected: ExpectedFiles::none(name),
            survey: Survey::default(),
            weights,
            config_files: ConfigFiles::default(),
            configs: Vec::new(),
            tokenizers: Vec::new(),
            quantization: Vec::new(),
            trainer_states: Vec::new(),
            cost_beside_headers: Cost::default(),
        }
    }

    /// Its address, or the name of the pasted manifest.
    pub fn name(&self) -> &str {
        &self.expected.name
    }

    /// Whether its weights differ from its stored tensors: some are quantized, or saved in chunks.
    pub fn has_composed_weights(&self) -> bool {
        let stored: usize = self.survey.files.iter().filter_map(FileLookup::header).map(|it| it.tensors.len()).sum();
        stored > self.weights.all.len() || self.weights.all.iter().any(|weight| !weight.stored.is_empty())
    }

    pub fn models(&self) -> Vec<ModelPart<'_>> {
        let models = self.survey.by_model(&self.expected).into_iter().zip(&self.weights.models);
        let mut parts = Vec::new();
        for (((model, files), (prefix, weights)), config) in models.zip(&self.configs) {
            let config = config.as_ref().ok().and_then(Option::as_deref);
            parts.push(ModelPart { model, files, prefix, weights: weights.clone(), config });
        }
        parts
    }

    /// The config of the model at this position, if it has one that can be read.
    pub(crate) fn config(&self, model: usize) -> Option<&ModelConfig> {
        self.configs.get(model)?.as_ref().ok()?.as_deref()
    }

    pub(crate) fn tie(&self, model: usize) -> Tie {
        match self.configs.get(model) {
            Some(Ok(Some(config))) => config.tie(),
            Some(Err(_)) => Tie::Unknown,
            _ => Tie::Unstated,
        }
    }

    /// The weight at `index`, for a check in which this checkpoint is `side`.
    pub(crate) fn tensor(&self, side: Side, index: usize) -> TensorRef<'_> {
        TensorRef { id: TensorId { side, index }, checkpoint: self }
    }

    pub(crate) fn tensors(&self, side: Side) -> impl Iterator<Item = TensorRef<'_>> {
        (0..self.weights.all.len()).map(move |index| self.tensor(side, index))
    }

    /// The weight that `name` means: a weight's name, a stored tensor's, or `FILE:NAME`. A stored
    /// scale or table is a weight of its own here, while codes mean the weight that they encode.
    /// A source with just one weight needs no name.
    pub fn find(&self, name: &str) -> Result<Weight, String> {
        if name.is_empty() {
            return match &self.weights.all[..] {
                [only] => Ok(only.clone()),
                all => {
                    Err(format!("it has {}, so name one; `peek` lists them", crate::human::count(all.len(), "tensor")))
                }
            };
        }
        let in_model = |model: &ModelPart| {
            let after_file = model.files.iter().find_map(|file| name.strip_prefix(&file.entry.name)?.strip_prefix(':'));
            self.find_in(model, after_file.or(name.strip_prefix(model.prefix))?)
        };
        match self.models().iter().find_map(in_model) {
            Some(weight) => Ok(weight),
            None => self.weights.find(name).cloned(),
        }
    }

    /// `name` is without the model's prefix.
    fn find_in(&self, model: &ModelPart, name: &str) -> Option<Weight> {
        let weights = &self.weights.all[model.weights.clone()];
        let is_it = |weight: &&Weight| {
            weight.name[model.prefix.len()..] == *name || weight.stored.first().is_some_and(|codes| codes == name)
        };
        let stored_in = |file: &&FileLookup| {
            let file = stored::listed_file(file)?;
            let tensor = file.listing.tensors.iter().find(|tensor| tensor.name == name)?;
            let mut weight = Builder::default().plain(&Stored::new(&file, tensor));
            weight.name = format!("{}{name}", model.prefix).into();
            Some(weight)
        };
        weights.iter().find(is_it).cloned().or_else(|| model.files.iter().find_map(stored_in))
    }

    /// Pairs of readable models that answer to one name, such as `model.safetensors` beside its
    /// shards. The first of each pair is the one whose weights have the plainer names.
    pub(crate) fn rival_models(&self) -> Vec<[usize; 2]> {
        rival_models(&self.survey.by_model(&self.expected))
    }
}

/// The same for models that are known only by their files.
pub(crate) fn rival_models(models: &[(&Model, Vec<&FileLookup>)]) -> Vec<[usize; 2]> {
    let mut by_name: indexmap::IndexMap<String, Vec<usize>> = indexmap::IndexMap::new();
    for (position, (_, files)) in models.iter().enumerate() {
        if files.iter().any(|file| file.header().is_some()) {
            by_name.entry(unsharded(&files[0].entry.name)).or_default().push(position);
        }
    }
    let mut rivals = Vec::new();
    for mut positions in by_name.into_values() {
        positions.sort_by_key(|&position| models[position].0.index.is_none());
        rivals.extend(positions[1..].iter().map(|&rival| [positions[0], rival]));
    }
    rivals
}
