//! Opens the adapter of a merge.

use super::lora_file::{DIFFUSERS_FILE, LoraFile};
use crate::check::{check_headers, load};
use crate::checkpoint::{Input, PathMapping, Scope};
use crate::format::Format;
use crate::ids::Side;
use crate::model::Checkpoint;
use crate::model::adapter::{AdapterConfig, Contents};
use crate::model::config::read_config;
use crate::source::{Fault, Located, Location, Source, SourceError};
use crate::verdict::{Code, Finding, Status};

const CONFIG: &str = AdapterConfig::FILE;

pub struct LoraAdapter {
    pub checkpoint: Checkpoint,
    pub config: AdapterConfig,
    /// If it is one file, which then stands in for the config.
    file: Option<LoraFile>,
}

impl LoraAdapter {
    /// `at` is its folder, or a file in it.
    pub async fn read(source: &dyn Source, at: &Location) -> Result<Self, SourceError> {
        let is_tensor_file = Format::of_name(&at.file_name()).is_some();
        let folder = if is_tensor_file || at.file_name() == CONFIG { at.parent() } else { at.clone() };
        // Locating the folder pins a moving revision, so that both files are of one commit.
        let (Located::Folder { at: folder, .. } | Located::File { at: folder, .. }) =
            source.locate(&folder).await.map_err(|error| error.about(at))?;
        let tensors = if is_tensor_file { folder.join(&at.file_name()) } else { tensor_file(source, &folder).await };
        let mut checkpoint =
            Checkpoint::open(source, &Input::At(tensors.clone()), &PathMapping::default(), Scope::Models, |_, _, _| ())
                .await?;
        checkpoint.read_tokenizers(source).await;
        let (verdict, _) = check_headers(&checkpoint);
        // Factors that do not fit the config can still be read, and the check judges each module by its own.
        let mut faults = verdict.findings().iter().filter(|finding| finding.status() != Status::Passed);
        if let Some(fault) = faults.find(|fault| fault.code != Code::ConfigMismatch) {
            return Err(SourceError::other(&fault.message).about(folder));
        }
        if checkpoint.weights.all.is_empty() {
            return Err(SourceError::other("it has no tensors").about(tensors));
        }
        let settings = match checkpoint.config(0).filter(|config| config.file == CONFIG) {
            Some(config) => Some(config.whole().settings.clone()),
            None if LoraFile::is_of_kohya(&checkpoint) => None,
            // The tensors are in a file of another name, which is not known to be an adapter's.
            None => match read_config(source, &folder.join(CONFIG)).await {
                Err(error) if error.fault == Fault::Missing && LoraFile::is_of_diffusers(&checkpoint) => None,
                settings => Some(settings?),
            },
        };
        let file = match settings {
            Some(_) => None,
            None => Some(LoraFile::read(source, &checkpoint).await.map_err(|error| error.about(tensors))?),
        };
        Ok(Self { checkpoint, config: AdapterConfig::from_settings(&settings.unwrap_or_default()), file })
    }

    pub(super) fn contents<'a>(&'a self, base: &'a Checkpoint) -> Contents<'a> {
        match &self.file {
            Some(file) => file.contents(&self.checkpoint, base),
            None => Contents::from_tensors(self.checkpoint.tensors(Side::Adapter), ""),
        }
    }

    /// What `peek` finds. No merge by PEFT comes from an adapter that is at odds with its config.
    pub(super) fn findings(&self, contents: &Contents) -> Vec<Finding> {
        if self.file.is_some() {
            return Vec::new();
        }
        let findings = load::check_adapter(contents, &self.config, CONFIG).into_iter();
        findings.map(|finding| Finding { message: format!("in the adapter, {}", finding.message), ..finding }).collect()
    }
}

/// PEFT loads the safetensors file of a `folder`, or else the PyTorch file that old versions wrote. Diffusers has its own.
async fn tensor_file(source: &dyn Source, folder: &Location) -> Location {
    let places = ["adapter_model.safetensors", "adapter_model.bin", DIFFUSERS_FILE].map(|name| folder.join(name));
    for at in &places {
        if !source.read(at, 0..1).await.is_err_and(|error| error.fault == Fault::Missing) {
            return at.clone();
        }
    }
    places[0].clone()
}
