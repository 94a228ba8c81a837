//! Which modules a config gives factors: `target_modules`, and the settings that narrow it.

use foldhash::HashSet;
use regex_lite::Regex;
use serde_json::Value;

use super::{endings, not_understood};
use crate::name::path;

/// A setting that is either a list of the ends of names, or one regular expression for whole names.
enum Names {
    Endings(HashSet<String>),
    /// The error says that it is not understood.
    Expression(Result<Regex, String>),
}

impl Names {
    /// `None` if the setting is absent.
    fn from_setting(settings: &Value, setting: &str) -> Option<Self> {
        match &settings[setting] {
            Value::Array(_) => Some(Self::Endings(texts(&settings[setting]).map(str::to_owned).collect())),
            Value::String(expression) => {
                let regex = Regex::new(&format!("^(?:{expression})$"));
                Some(Self::Expression(regex.map_err(|_| not_understood(setting, expression))))
            }
            _ => None,
        }
    }

    fn has(&self, module: &str) -> Result<bool, String> {
        match self {
            Self::Endings(entries) => Ok(endings(module).any(|ending| entries.contains(ending))),
            Self::Expression(regex) => Ok(regex.as_ref()?.is_match(module)),
        }
    }
}

pub struct Selection {
    /// `None` where PEFT asks the model: for the usual targets of its architecture, or for all its linear layers.
    targets: Option<Names>,
    excluded: Option<Names>,
    /// `layers_to_transform`; empty for all.
    layers: Vec<u64>,
    /// `layers_pattern`: the names of the lists that those count in; empty for the outermost.
    lists: Vec<String>,
}

impl Selection {
    pub fn from_settings(settings: &Value) -> Self {
        let is_all_linear = settings["target_modules"].as_str().is_some_and(|it| it.eq_ignore_ascii_case("all-linear"));
        let targets = match Names::from_setting(settings, "target_modules") {
            _ if is_all_linear => None,
            None if settings["target_parameters"].is_array() => Some(Names::Endings(HashSet::default())),
            stated => stated,
        };
        Self {
            targets,
            excluded: Names::from_setting(settings, "exclude_modules"),
            layers: one_or_several(&settings["layers_to_transform"]).iter().filter_map(Value::as_u64).collect(),
            lists: texts(&settings["layers_pattern"]).filter(|list| !list.is_empty()).map(str::to_owned).collect(),
        }
    }

    /// Whether the config itself says which modules are targets.
    pub fn is_explicit(&self) -> bool {
        self.targets.is_some()
    }

    /// Whether a name with another prefix may be matched otherwise.
    pub fn depends_on_prefix(&self) -> bool {
        let depends = |names: &Names| match names {
            Names::Endings(entries) => entries.iter().any(|entry| path::split_at_layer(entry).is_some()),
            Names::Expression(_) => true,
        };
        self.targets.iter().chain(&self.excluded).any(depends)
    }

    /// The setting that keeps `module` from being a target, if one does. The error says what is not understood.
    pub fn left_out_by(&self, module: &str) -> Result<Option<&'static str>, String> {
        if let Some(excluded) = &self.excluded
            && excluded.has(module)?
        {
            return Ok(Some("exclude_modules"));
        }
        match &self.targets {
            Some(targets) if !targets.has(module)? => Ok(Some("target_modules")),
            // A module that is listed by its whole name is a target in any layer.
            Some(Names::Endings(entries)) if !entries.contains(module) && !self.is_in_chosen_layer(module)? => {
                Ok(Some("layers_to_transform"))
            }
            _ => Ok(None),
        }
    }

    fn is_in_chosen_layer(&self, module: &str) -> Result<bool, String> {
        if self.layers.is_empty() {
            return Ok(true);
        }
        let is_plain = |list: &&String| list.chars().all(|letter| letter.is_alphanumeric() || "._".contains(letter));
        if let Some(list) = self.lists.iter().find(|list| !is_plain(list)) {
            return Err(not_understood("layers_pattern", list));
        }
        // Releases of PEFT disagree on which of several numbers in a name is the layer's, so any may be.
        let is_chosen = |(dot, _): (usize, &str)| {
            let number = module[dot + 1..].split('.').next().and_then(|segment| segment.parse().ok());
            let is_in_list = self.lists.is_empty() || self.lists.iter().any(|it| path::ends_with(&module[..dot], it));
            is_in_list && number.is_some_and(|number| self.layers.contains(&number))
        };
        Ok(module.match_indices('.').any(is_chosen))
    }
}

fn one_or_several(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// The strings of a list, or a string on its own.
pub fn texts(value: &Value) -> impl Iterator<Item = &str> {
    one_or_several(value).iter().filter_map(Value::as_str)
}
