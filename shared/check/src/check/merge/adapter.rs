//! A PEFT LoRA adapter: its config, and what each of its tensors is for.

use indexmap::IndexMap;
use serde_json::Value;

use super::alphas::AlphaPatterns;
use crate::check::check_headers;
use crate::checkpoint::{Input, PathMapping};
use crate::format::Format;
use crate::human;
use crate::ids::{Side, TensorId};
use crate::model::config::read_config;
use crate::model::{Checkpoint, TensorRef};
use crate::name::path;
use crate::source::{Fault, Located, Location, Source, SourceError};
use crate::verdict::{Code, Status};

const CONFIG: &str = "adapter_config.json";

/// Settings that change how an adapter is trained, but not what merging it does.
const HARMLESS: [&str; 2] = ["eva_config", "megatron_config"];

/// The variants of LoRA that are computed.
const COMPUTED: [&str; 2] = ["use_rslora", "use_dora"];

/// What PEFT puts in the name of a whole tensor that it saves, and which the base's name lacks.
const WRAPPERS: [&str; 3] = [".base_layer", ".modules_to_save.default", ".modules_to_save"];

/// What follows a module's name in those of the tensors that adapt it.
const MARKERS: [&str; 3] = [".lora_", ".token_adapter.", ".trainable_tokens"];

pub struct LoraAdapter {
    pub checkpoint: Checkpoint,
    config: Value,
    alphas: AlphaPatterns,
}

/// The tensors that an adapter has for one module.
#[derive(Default)]
pub(super) struct Lora<'a> {
    pub a: Option<TensorRef<'a>>,
    pub b: Option<TensorRef<'a>>,
    /// For DoRA: the norm of each output.
    pub magnitudes: Option<TensorRef<'a>>,
    pub is_embedding: bool,
    /// Its bias is adapted too.
    pub has_bias: bool,
    /// The role of a tensor that neither LoRA nor DoRA has.
    pub foreign: Option<&'a str>,
    /// All of them, whatever their role.
    pub tensors: Vec<TensorId>,
}

/// Every tensor of an adapter, under the names that the base model has.
#[derive(Default)]
pub(super) struct Contents<'a> {
    /// By module. One with several adapted parameters has `.base_layer` after its name for each inner one.
    pub loras: IndexMap<&'a str, Lora<'a>>,
    /// Whole tensors that replace the base's.
    pub saved: IndexMap<String, TensorRef<'a>>,
    /// The untrained originals of those, which no merge uses.
    pub originals: Vec<TensorId>,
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
        let checkpoint =
            Checkpoint::open(source, &Input::At(tensors.clone()), &PathMapping::default(), |_, _, _| ()).await?;
        let (verdict, _) = check_headers(&checkpoint);
        // Factors that do not fit the config can still be read, and the check judges each module by its own.
        let mut faults = verdict.findings().iter().filter(|finding| finding.status() != Status::Passed);
        if let Some(fault) = faults.find(|fault| fault.code != Code::ConfigMismatch) {
            return Err(SourceError::other(&fault.message).about(folder));
        }
        if checkpoint.weights.all.is_empty() {
            return Err(SourceError::other("it has no tensors").about(tensors));
        }
        let config = match checkpoint.config(0).filter(|config| config.file == CONFIG) {
            Some(config) => config.whole().settings.clone(),
            // The tensors are in a file of another name, which is not known to be an adapter's.
            None => read_config(source, &folder.join(CONFIG)).await?,
        };
        Ok(Self { checkpoint, alphas: AlphaPatterns::of(&config), config })
    }

    /// The setting that makes this something other than LoRA or DoRA, if any does.
    pub(super) fn variant(&self) -> Option<String> {
        let (key, value) = self.config.as_object()?.iter().find(|(key, value)| changes_the_merge(key, value))?;
        Some(format!("{key} = {}", human::clip(&value.to_string(), 60)))
    }

    pub(super) fn is_dora(&self) -> bool {
        self.config["use_dora"] == true
    }

    pub(super) fn says_transposed(&self) -> bool {
        self.config["fan_in_fan_out"] == true
    }

    /// Whether `name` is one of its `target_parameters`.
    pub(super) fn targets_parameter(&self, name: &str) -> bool {
        self.lists("target_parameters", name)
    }

    /// Whether the weight `name` is in one of its `modules_to_save`.
    pub(super) fn trains_whole(&self, name: &str) -> bool {
        self.lists("modules_to_save", path::parent(name))
    }

    /// PEFT matches the entries of such a list against the last segments of a name.
    fn lists(&self, setting: &str, name: &str) -> bool {
        let ends_name =
            |entry: &str| name.strip_suffix(entry).is_some_and(|before| before.is_empty() || before.ends_with('.'));
        self.config[setting].as_array().into_iter().flatten().filter_map(Value::as_str).any(ends_name)
    }

    /// The scale of the delta for the module or parameter `name`. Its rank is that of its tensors,
    /// which is what `rank_pattern` gave it.
    pub(super) fn scale(&self, name: &str, rank: u64) -> Result<f32, String> {
        let alpha = self.alphas.alpha(name)?.unwrap_or(&self.config["lora_alpha"]);
        let alpha = alpha.as_f64().ok_or_else(|| format!("{CONFIG} gives no lora_alpha"))?;
        let divisor = if self.config["use_rslora"] == true { (rank as f64).sqrt() } else { rank as f64 };
        Ok((alpha / divisor) as f32)
    }

    pub(super) fn contents(&self) -> Contents<'_> {
        let mut contents = Contents::default();
        for tensor in self.checkpoint.tensors(Side::Adapter) {
            let name = tensor.name().strip_prefix("base_model.model.").unwrap_or(tensor.name());
            if let Some(at) = MARKERS.iter().find_map(|marker| name.find(marker)) {
                contents.loras.entry(&name[..at]).or_default().add(&name[at + 1..], tensor);
            } else if name.contains(".original_module") {
                contents.originals.push(tensor.id);
            } else {
                let unwrapped = WRAPPERS.iter().fold(name.to_owned(), |name, wrapper| name.replace(wrapper, ""));
                contents.saved.insert(unwrapped, tensor);
            }
        }
        contents
    }
}

impl<'a> Lora<'a> {
    /// `role` is what follows the module's name, such as `lora_A.weight`.
    fn add(&mut self, role: &'a str, tensor: TensorRef<'a>) {
        self.tensors.push(tensor.id);
        self.is_embedding |= role.starts_with("lora_embedding_");
        match role.split('.').next() {
            Some("lora_B") if role.ends_with(".bias") => self.has_bias = true,
            Some("lora_A" | "lora_embedding_A") if self.a.is_none() => self.a = Some(tensor),
            Some("lora_B" | "lora_embedding_B") if self.b.is_none() => self.b = Some(tensor),
            Some("lora_magnitude_vector") if self.magnitudes.is_none() => self.magnitudes = Some(tensor),
            _ => self.foreign = Some(role),
        }
    }
}

/// PEFT loads the safetensors file of a `folder`, or else the PyTorch file that old versions wrote.
async fn tensor_file(source: &dyn Source, folder: &Location) -> Location {
    let [safetensors, pytorch] = ["adapter_model.safetensors", "adapter_model.bin"].map(|name| folder.join(name));
    let is_missing =
        async |at: &Location| source.read(at, 0..1).await.is_err_and(|error| error.fault == Fault::Missing);
    if is_missing(&safetensors).await && !is_missing(&pytorch).await { pytorch } else { safetensors }
}

/// PEFT names its variants `use_*` or `*_config`, so an unknown one of those counts too.
fn changes_the_merge(key: &str, value: &Value) -> bool {
    let is_set = !(value.is_null() || *value == false || value.as_object().is_some_and(|object| object.is_empty()));
    match key {
        "peft_type" => !value.as_str().is_some_and(|kind| kind.eq_ignore_ascii_case("lora")),
        // The other initialisations alter the base while the adapter is made.
        "init_lora_weights" => value.as_str().is_some_and(|how| !matches!(how, "gaussian" | "eva" | "orthogonal")),
        "alora_invocation_tokens" | "layer_replication" => is_set,
        _ if HARMLESS.contains(&key) || COMPUTED.contains(&key) => false,
        _ => (key.starts_with("use_") || key.ends_with("_config")) && is_set,
    }
}
