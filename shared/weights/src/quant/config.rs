//! What a model's config files say about its quantization.

use std::ops::Index;

use serde_json::Value;

use super::patterns::{ModuleList, Syntax, entries};

/// GPTQ's own file, which is all about quantization.
pub const GPTQ_CONFIG: &str = "quantize_config.json";

/// ModelOpt's own file adds to what `config.json` says.
pub const MODELOPT_CONFIG: &str = "hf_quant_config.json";

/// Where a config file may have its part about quantization.
const PLACES: [&str; 4] =
    ["/quantization", "/quantization_config", "/text_config/quantization_config", "/compression_config"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Config {
    /// The part about quantization; null if there is none.
    settings: Value,
    /// The name of the file that has that part.
    pub file: &'static str,
    /// A config is there, but what it says is unknown. That is not the same as saying nothing.
    pub is_unreadable: bool,
}

/// A setting; null if it is absent.
impl Index<&str> for Config {
    type Output = Value;

    fn index(&self, key: &str) -> &Value {
        &self.settings[key]
    }
}

impl Config {
    /// Takes in the file called `name`, unless an earlier one has spoken of quantization. `root` is its content, or
    /// `None` if it cannot be read.
    pub fn add(&mut self, name: &'static str, root: Option<Value>) {
        let Some(root) = root.filter(|_| !self.is_unreadable) else {
            self.is_unreadable = !self.is_quantized();
            return;
        };
        let inner = PLACES.iter().find_map(|place| root.pointer(place)?.as_object());
        let Some(stated) = inner.or(root.as_object().filter(|_| name == GPTQ_CONFIG)) else { return };
        match &mut self.settings {
            Value::Object(settings) if name == MODELOPT_CONFIG => {
                stated.iter().for_each(|(key, value)| _ = settings.entry(key).or_insert_with(|| value.clone()));
            }
            Value::Object(_) => {}
            _ => (self.settings, self.file) = (stated.clone().into(), name),
        }
    }

    pub fn is_quantized(&self) -> bool {
        !self.settings.is_null()
    }

    pub fn has(&self, key: &str) -> bool {
        self.settings.get(key).is_some()
    }

    /// Whether its settings hold for some modules only.
    pub fn varies_by_module(&self) -> bool {
        ["dynamic", "extra_config"].iter().any(|&key| self[key].as_object().is_some_and(|rules| !rules.is_empty()))
    }

    /// In lower case.
    pub fn text(&self, key: &str) -> Option<String> {
        self[key].as_str().map(str::to_ascii_lowercase)
    }

    pub fn method(&self) -> Option<String> {
        self.text("quant_method")
    }

    pub fn has_method(&self, methods: &[&str]) -> bool {
        self["quant_method"].as_str().is_some_and(|own| methods.iter().any(|method| own.eq_ignore_ascii_case(method)))
    }

    /// A positive setting, which `module` may override.
    pub fn number(&self, module: &str, key: &str) -> Option<u64> {
        self[module][key].as_u64().or(self[key].as_u64()).filter(|&number| number > 0)
    }

    /// The entry for `module`, or for its nearest parent, in the map of modules called `key`.
    pub fn entry(&self, key: &str, module: &str) -> Option<&Value> {
        let by_module = self[key].as_object()?;
        let parents = module.rmatch_indices('.').map(|(dot, _)| &module[..dot]);
        [module].into_iter().chain(parents).find_map(|name| by_module.get(name))
    }

    pub fn groups(&self) -> ConfigGroups<'_> {
        let all = self["config_groups"].as_object().into_iter().flat_map(|groups| groups.values());
        ConfigGroups(
            all.map(|group| (group, ModuleList::new(Syntax::NamesOrRegex, entries(&group["targets"])))).collect(),
        )
    }
}

/// The `config_groups` of compressed-tensors and ModelOpt: settings, and the modules that they target.
pub struct ConfigGroups<'a>(pub Vec<(&'a Value, ModuleList<'a>)>);

impl<'a> ConfigGroups<'a> {
    /// Those that name `module`. If none does, it may be in any: by its class, or under its name in memory.
    pub fn of(&self, module: &str) -> Schemes<'a> {
        if self.0.len() > 1 {
            let naming = self.0.iter().filter(|(_, targets)| targets.find(module).is_some());
            let naming: Vec<&Value> = naming.map(|(group, _)| *group).collect();
            if !naming.is_empty() {
                return Schemes(naming);
            }
        }
        Schemes(self.0.iter().map(|(group, _)| *group).collect())
    }
}

/// The settings of the groups that one module may be in.
pub struct Schemes<'a>(pub Vec<&'a Value>);

impl Schemes<'_> {
    /// The positive values that a setting for weights has in any of them.
    pub fn choices(&self, key: &str) -> Vec<u64> {
        self.0.iter().filter_map(|group| group["weights"][key].as_u64()).filter(|&number| number > 0).collect()
    }

    /// Whether there are some, and all are so.
    pub fn all(&self, is_so: impl Fn(&Value) -> bool) -> bool {
        !self.0.is_empty() && self.0.iter().all(|group| is_so(group))
    }

    pub fn have_zero_points(&self) -> bool {
        self.all(|group| group["weights"]["symmetric"] == false)
    }
}
