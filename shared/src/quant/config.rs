//! What a model's config files say about its quantization.

use serde_json::Value;

use crate::source::{Fault, Location, Source, SourceError, read_all};
use crate::{limits, text};

/// The files that are read, in order, until one speaks of quantization.
pub const CONFIG_FILES: [&str; 3] = ["config.json", "quantize_config.json", "hf_quant_config.json"];

#[derive(Default)]
pub struct Config {
    /// The part about quantization; null if there is none.
    settings: Value,
    /// A config is there, but what it says is unknown. That is not the same as saying nothing.
    pub is_unreadable: bool,
}

impl Config {
    /// A folder without configs gives an empty one. Only files that `may_exist` are asked for.
    pub async fn read(
        source: &dyn Source,
        folder: &Location,
        may_exist: impl Fn(&Location) -> bool,
    ) -> Result<Self, SourceError> {
        let read = async |name| match folder.join(name) {
            at if may_exist(&at) => (name, read_json(source, &at).await),
            _ => (name, Err(SourceError::missing())),
        };
        for (name, root) in futures::future::join_all(CONFIG_FILES.map(read)).await {
            let root = match root {
                Err(error) if error.fault == Fault::Missing => continue,
                result => result.map_err(|error| error.about(name))?,
            };
            let inner =
                ["/quantization", "/quantization_config", "/text_config/quantization_config", "/compression_config"];
            match inner.iter().find_map(|pointer| root.pointer(pointer).filter(|settings| settings.is_object())) {
                Some(settings) => return Ok(Self { settings: settings.clone(), is_unreadable: false }),
                None if name == "quantize_config.json" => return Ok(Self { settings: root, is_unreadable: false }),
                None => {}
            }
        }
        Ok(Self::default())
    }

    pub fn unreadable() -> Self {
        Self { settings: Value::Null, is_unreadable: true }
    }

    pub fn is_quantized(&self) -> bool {
        !self.settings.is_null()
    }

    /// Whether its settings hold for some modules only.
    pub fn varies_by_module(&self) -> bool {
        ["dynamic", "extra_config"]
            .iter()
            .any(|key| self.settings[key].as_object().is_some_and(|rules| !rules.is_empty()))
    }

    pub fn text(&self, key: &str) -> Option<String> {
        self.settings[key].as_str().map(str::to_ascii_lowercase)
    }

    /// A positive setting, which `module` may override.
    pub fn number(&self, module: &str, key: &str) -> Option<u64> {
        self.settings[module][key].as_u64().or(self.settings[key].as_u64()).filter(|&number| number > 0)
    }

    /// The settings for weights in each of compressed-tensors' groups of modules.
    fn groups(&self) -> impl Iterator<Item = &Value> {
        self.settings["config_groups"]
            .as_object()
            .into_iter()
            .flat_map(|groups| groups.values())
            .map(|group| &group["weights"])
    }

    /// The positive values that `key` has in any group of modules.
    pub fn choices(&self, key: &str) -> Vec<u64> {
        self.groups().filter_map(|group| group[key].as_u64()).filter(|&number| number > 0).collect()
    }

    /// Whether every group of modules has zero points.
    pub fn is_asymmetric(&self) -> bool {
        self.groups().map(|group| group["symmetric"] == false).reduce(|a, b| a && b).unwrap_or(false)
    }

    /// The sizes of scale tiles that it names.
    pub fn tiles(&self) -> Vec<[u64; 2]> {
        let named = [&self.settings["weight_block_size"]]
            .into_iter()
            .chain(self.groups().map(|group| &group["block_structure"]));
        named
            .filter_map(|size| Some([size[0].as_u64()?, size[1].as_u64()?]))
            .filter(|size| !size.contains(&0))
            .collect()
    }
}

pub(crate) async fn read_json(source: &dyn Source, at: &Location) -> Result<Value, SourceError> {
    let bytes = read_all(source, at, limits::MANIFEST_BYTES).await?;
    text::decode(&bytes).and_then(|text| text::parse_json(&text)).map_err(|error| SourceError::other(error.to_string()))
}
